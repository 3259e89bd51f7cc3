{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $rules := . }}
{{- range $component := include "stream-gate.components" $ | splitList " " }}
{{- $context := dict "root" $ "component" $component }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stream-gate.componentMetadata" $context | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "stream-gate.componentSelector" $context | nindent 6 }}
  policyTypes: [Ingress{{ if $rules.egress }}, Egress{{ end }}]
  {{- /* A rule with no peers would admit everyone, so then there is no rule. */}}
  {{- with concat $rules.metricsFrom (ternary $rules.reviewFrom (list) (eq $component "review")) }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: http}]
  {{- end }}
  {{- with $rules.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
