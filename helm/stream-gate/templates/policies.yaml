{{- range $role, $policy := dict "policy" .Values.policy "shadow" .Values.shadowPolicy }}
{{- if $policy.content }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "stream-gate.name" $ }}-{{ $role }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "stream-gate.labels" $ | nindent 4 }}
data:
  {{- dict $policy.key $policy.content | toYaml | nindent 2 }}
{{- end }}
{{- end }}
