{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "stream-gate.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (dict) .Values.serviceMonitor.labels (include "stream-gate.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "stream-gate.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        # The workers and the review page are one job to the alerts and the dashboard.
        - {action: replace, targetLabel: job, replacement: {{ include "stream-gate.name" . }}}
{{- end }}
