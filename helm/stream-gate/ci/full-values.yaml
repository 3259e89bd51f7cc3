# Every optional part, on a cluster with mutual TLS and SCRAM.
image:
  repository: registry.example.com/stream-gate
  pullSecrets: [registry]
kafka:
  brokers: ["kafka-0.kafka:9093", "kafka-1.kafka:9093"]
  tls: {caSecret: kafka-ca, clientSecret: kafka-client}
  sasl: {mechanism: SCRAM-SHA-512, username: gate, existingSecret: kafka-user}
topics:
  inputs: [crawl.raw, uploads.raw]
  index: docs.index
  keyScope: topic
volatileFields: [crawl.id]
fields: {text: body.content, languageConfidence: lid.score}
policy: {existingConfigMap: approved-policy}
shadowPolicy: {existingConfigMap: next-policy}
models:
  volume: {persistentVolumeClaim: {claimName: models}}
gate:
  maxStale: 7d
  recordSeconds: 20
  extraArgs: [--strip-boilerplate]
  nodeSelector: {kubernetes.io/arch: amd64}
review:
  enabled: true
  tokensSecret: reviewers
  allowedHosts: [review.example.com]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule:
  enabled: true
  labels: {release: prometheus}
  runbookUrl: https://docs.example.com/stream-gate/runbook
dashboard: {enabled: true}
networkPolicy:
  enabled: true
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  reviewFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}
  egress:
    - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kafka}}}]
      ports: [{port: 9093}]
keda: {enabled: true, triggerAuthentication: kafka}
