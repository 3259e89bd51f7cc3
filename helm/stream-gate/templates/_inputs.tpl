{{/*
What a container is given, as YAML: `options` by name, and `volumes` by the name of their directory in
/etc/stream-gate. An empty option is left out, true is a bare flag, and a list is joined by commas.
Each takes {root, component}.
*/}}
{{- define "stream-gate.inputs" -}}
{{- $values := .root.Values -}}
{{- $tls := $values.kafka.tls -}}
{{- $sasl := $values.kafka.sasl -}}
options:
  http: {{ printf "%s:%d" $values.listenAddress (int (get $values .component).port) | quote }}
  log-format: json
  log-level: {{ $values.logLevel }}
  broker: {{ toJson $values.kafka.brokers }}
  input-topic: {{ toJson $values.topics.inputs }}
  output-prefix: {{ toJson $values.topics.outputPrefix }}
  index-topic: {{ toJson $values.topics.index }}
  identity: {{ toJson $values.topics.identity }}
  key-scope: {{ toJson $values.topics.keyScope }}
  volatile-field: {{ toJson $values.volatileFields }}
  compression: {{ toJson $values.kafka.compression }}
  {{- with $values.kafka.maxRequestBytes }}
  max-request-bytes: {{ int . | quote }}
  {{- end }}
  {{- with $values.schemaRegistry }}
  schema-registry: {{ toJson .url }}
  schema-registry-username: {{ toJson .username }}
  schema-registry-mutual-tls: {{ .mutualTls }}
  {{- if .existingSecret }}
  schema-registry-password-file: /etc/stream-gate/registry-user/{{ .secretKey }}
  {{- end }}
  {{- if .caSecret }}
  schema-registry-ca-file: /etc/stream-gate/registry-ca/{{ .caKey }}
  {{- end }}
  {{- end }}
  format: {{ toJson $values.format }}
  {{- range $part, $name := $values.fields }}
  {{ kebabcase $part }}-field: {{ toJson $name }}
  {{- end }}
  {{- if kindIs "bool" $tls.enabled }}
  {{ ternary "tls" "no-tls" $tls.enabled }}: true
  {{- end }}
  {{- if $tls.caSecret }}
  tls-ca-file: /etc/stream-gate/kafka-ca/{{ $tls.caKey }}
  {{- end }}
  {{- if $tls.clientSecret }}
  tls-cert-file: /etc/stream-gate/kafka-client/{{ $tls.certKey }}
  tls-key-file: /etc/stream-gate/kafka-client/{{ $tls.keyKey }}
  {{- with $tls.keyPasswordKey }}
  tls-key-password-file: /etc/stream-gate/kafka-client/{{ . }}
  {{- end }}
  {{- end }}
  {{- if $sasl.mechanism }}
  {{- $isToken := and (eq $sasl.mechanism "OAUTHBEARER") (not $sasl.tokenUrl) }}
  sasl-mechanism: {{ $sasl.mechanism }}
  sasl-username: {{ toJson $sasl.username }}
  {{ ternary "oauth-token-file" "sasl-password-file" $isToken }}: /etc/stream-gate/kafka-sasl/{{ $sasl.secretKey }}
  oauth-token-url: {{ toJson $sasl.tokenUrl }}
  oauth-scope: {{ toJson $sasl.scope }}
  oauth-extension: {{ toJson $sasl.extensions }}
  {{- end }}
  {{- with $values.policy }}
  {{- if or .content .existingConfigMap }}
  policy: /etc/stream-gate/policy/{{ .key }}
  {{- end }}
  {{- end }}
  {{- include (printf "stream-gate.%sOptions" .component) $values | nindent 2 }}
volumes:
  {{- with $tls.caSecret }}
  kafka-ca: {{ include "stream-gate.secret" (list . $tls.caKey) }}
  {{- end }}
  {{- with $tls.clientSecret }}
  kafka-client: {{ include "stream-gate.secret" (list . $tls.certKey $tls.keyKey $tls.keyPasswordKey) }}
  {{- end }}
  {{- with $sasl.existingSecret }}
  kafka-sasl: {{ include "stream-gate.secret" (list . $sasl.secretKey) }}
  {{- end }}
  {{- with $values.schemaRegistry.existingSecret }}
  registry-user: {{ include "stream-gate.secret" (list . $values.schemaRegistry.secretKey) }}
  {{- end }}
  {{- with $values.schemaRegistry.caSecret }}
  registry-ca: {{ include "stream-gate.secret" (list . $values.schemaRegistry.caKey) }}
  {{- end }}
  {{- with $values.models.volume }}
  models: {{ toJson . }}
  {{- end }}
  {{- $policies := dict "policy" $values.policy }}
  {{- if eq .component "gate" }}
  {{- $_ := set $policies "shadow" $values.shadowPolicy }}
  {{- else if $values.review.tokensSecret }}
  reviewers: {{ include "stream-gate.secret" (list $values.review.tokensSecret $values.review.tokensKey) }}
  {{- end }}
  {{- range $role, $policy := $policies }}
  {{- if or $policy.content $policy.existingConfigMap }}
  {{ $role }}:
    configMap:
      name: {{ $policy.existingConfigMap | default (printf "%s-%s" (include "stream-gate.name" $.root) $role) | quote }}
  {{- end }}
  {{- end }}
{{- end }}

{{- define "stream-gate.gateOptions" -}}
group: {{ toJson .gate.group }}
text-format: {{ toJson .gate.textFormat }}
drain-timeout: {{ int .gate.drainSeconds | quote }}
max-stale: {{ toJson .gate.maxStale }}
{{- with .gate.recordSeconds }}
record-timeout: {{ int . | quote }}
{{- end }}
allow-unvalidated-policy: {{ .policy.allowUnvalidated }}
{{- if kindIs "bool" .gate.exactlyOnce }}
{{ ternary "exactly-once" "at-least-once" .gate.exactlyOnce }}: true
{{- end }}
{{- if or .shadowPolicy.content .shadowPolicy.existingConfigMap }}
shadow-policy: /etc/stream-gate/shadow/{{ .shadowPolicy.key }}
{{- end }}
{{- end }}

{{- define "stream-gate.reviewOptions" -}}
cache-dir: /var/cache/stream-gate
allowed-host: {{ toJson .review.allowedHosts }}
identity-header: {{ toJson .review.identityHeader }}
trusted-proxy: {{ toJson .review.trustedProxies }}
{{- if .review.tokensSecret }}
tokens-file: /etc/stream-gate/reviewers/{{ .review.tokensKey }}
{{- end }}
{{- end }}

{{/* Takes a Secret's name and then keys. Only those are mounted: a CA's Secret may hold its key. */}}
{{- define "stream-gate.secret" -}}
{{- $items := list -}}
{{- range rest . | compact | uniq -}}
{{- $items = append $items (dict "key" . "path" .) -}}
{{- end -}}
{{- dict "secret" (dict "secretName" (first .) "items" $items) | toJson -}}
{{- end }}
