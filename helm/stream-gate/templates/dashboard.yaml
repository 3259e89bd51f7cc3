{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "stream-gate.name" . }}-board
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (dict) .Values.dashboard.labels (include "stream-gate.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  stream-gate.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
