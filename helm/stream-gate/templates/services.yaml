{{- range $component := include "stream-gate.components" . | splitList " " }}
{{- $context := dict "root" $ "component" $component }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stream-gate.componentMetadata" $context | nindent 2 }}
spec:
  {{- if eq $component "gate" }}
  clusterIP: None  # It only lists the workers for Prometheus.
  {{- end }}
  selector:
    {{- include "stream-gate.componentSelector" $context | nindent 4 }}
  ports:
    - {name: http, port: {{ int (get $.Values $component).port }}, targetPort: http}
{{- end }}
