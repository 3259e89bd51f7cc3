image:
  # Required. No image is published: build docker/Dockerfile, and push it to your registry.
  repository: ""
  tag: ""  # The chart's appVersion, if empty.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

kafka:
  brokers: []  # Required: the bootstrap servers, each as HOST:PORT.
  compression: ""  # zstd if empty. Or snappy, lz4, gzip or none.
  maxRequestBytes: null  # Set it if the cluster's request limit is below Kafka's default of 100 MiB.
  tls:
    # null turns TLS on if SASL or any Secret below is set. false sends credentials unencrypted.
    enabled: null
    caSecret: ""  # A Secret with a certificate authority to trust instead of the system's.
    caKey: ca.crt
    clientSecret: ""  # A Secret with the client certificate and key, for mutual TLS.
    certKey: tls.crt
    keyKey: tls.key
    keyPasswordKey: ""  # Where that Secret has the key's password, if the key is encrypted.
  sasl:
    mechanism: ""  # PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER.
    username: ""  # Or the OAuth client id.
    # A Secret with the password. For OAUTHBEARER it holds the client secret if tokenUrl is set,
    # and otherwise the token.
    existingSecret: ""
    secretKey: password
    tokenUrl: ""
    scope: ""
    extensions: []  # For OAUTHBEARER: NAME=VALUE, such as logicalCluster=lkc-1.

topics:
  inputs: [docs.raw]
  outputPrefix: docs
  index: ""  # One ordered topic for indexers to read. Setting it turns on exactly-once.
  # What identifies a document: key, or id if different documents share a Kafka key.
  identity: ""
  # With several inputs: topic if each has its own documents, or global if they share their keys.
  keyScope: ""

# For reading Avro and JSON Schema records.
schemaRegistry:
  url: ""
  username: ""
  existingSecret: ""  # A Secret with the user's password.
  secretKey: password
  caSecret: ""  # A Secret with a certificate authority to trust instead of the system's.
  caKey: ca.crt
  mutualTls: false  # Present the certificate of kafka.tls.clientSecret.

format: ""  # langchain, llamaindex, firecrawl, elasticsearch, unstructured or debezium.
# The field names in your records, such as {text: body.content, id: uuid, status: http.code}.
fields: {}
# Fields that may change in a failed update without removing the indexed version, such as crawl.id.
volatileFields: []

# One of `content` and `existingConfigMap` is required. Workers reload it without a restart.
policy:
  content: ""  # --set-file policy.content=approved_policy.yaml
  existingConfigMap: ""
  key: policy.yaml
  # Allows a policy that is not approved, or no policy at all (only the built-in gates).
  # Every verdict records this in policy_status.
  allowUnvalidated: false

# A second policy to try. It routes nothing, and metrics count where it disagrees.
shadowPolicy:
  content: ""
  existingConfigMap: ""
  key: policy.yaml

models:
  # A volume source for your own detector or language pack, such as
  # {persistentVolumeClaim: {claimName: models}}. The policy names its files as ../models/NAME.
  volume: {}

listenAddress: 0.0.0.0  # "[::]" on an IPv6 cluster.
logLevel: info
serviceAccountName: ""  # No token is mounted: the pods never call Kubernetes.

gate:
  replicas: 2  # At most one for each input partition.
  group: stream-gate
  exactlyOnce: null  # null turns it on only if topics.index is set.
  textFormat: ""  # auto, text or html. Empty uses the policy's. An approved policy cannot be overridden.
  drainSeconds: 20  # Time to deliver in-flight records at shutdown. The grace period is 10 s longer.
  maxStale: ""  # How long a version stays indexed while its updates fail. 14d if empty.
  recordSeconds: null  # The CPU time after which a record is quarantined. 10 if null.
  startupSeconds: 300
  port: 6066
  extraArgs: []  # Any other option of `stream-gate serve`.
  extraEnv: []
  # A worker uses up to one core. docs/performance.md has the measurements.
  resources:
    requests: {cpu: 1, memory: 512Mi}
    limits: {memory: 1Gi}
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

review:
  enabled: false
  replicas: 1
  # One of these two is required: a Secret with a NAME:TOKEN line for each reviewer, which may end
  # with FIELD=VALUE conditions that limit that reviewer to the matching records,
  tokensSecret: ""
  tokensKey: tokens
  # or the header in which an authenticating proxy at these CIDRs sends the reviewer's name.
  identityHeader: ""
  trustedProxies: []
  allowedHosts: []  # The host names that browsers use to reach the page.
  cacheSize: 10Gi  # Allow about twice the size of the quarantined text.
  startupSeconds: 300
  port: 6067
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}

# These two need the Prometheus Operator. Set `labels` to match your Prometheus's selectors.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  runbookUrl: docs/runbook.md  # A URL where your on-call engineers can read the runbook.
  disabled: []  # Names of alerts to leave out.

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  # NetworkPolicy peers. An empty list allows no traffic.
  metricsFrom: []  # Who may reach every pod, such as Prometheus.
  reviewFrom: []  # Who may reach the review page, such as your ingress or proxy.
  # Egress rules for Kafka and any registry or token URL. If set, only they and DNS are allowed.
  egress: []

# Scales the gate on consumer lag, instead of gate.replicas. Needs KEDA.
keda:
  enabled: false
  minReplicas: 1
  maxReplicas: 12
  lagPerReplica: 20000
  triggerAuthentication: ""  # The name of an existing one. Required if Kafka needs TLS or SASL.
