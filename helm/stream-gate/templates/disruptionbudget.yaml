{{- if .Values.gate.disruptionBudget.enabled }}
{{- $context := dict "root" . "component" "gate" }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "stream-gate.componentMetadata" $context | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.gate.disruptionBudget.maxUnavailable }}
  # While Kafka is down no worker is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "stream-gate.componentSelector" $context | nindent 6 }}
{{- end }}
