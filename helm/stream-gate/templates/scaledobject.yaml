{{- with .Values.keda }}
{{- if .enabled }}
{{- /* KEDA resolves names in its own namespace, so add ours to a bare service name. */}}
{{- $brokers := list }}
{{- range $.Values.kafka.brokers }}
{{- $brokers = append $brokers (regexReplaceAll "^([\\w-]+):" . (printf "${1}.%s.svc:" $.Release.Namespace)) }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "stream-gate.componentMetadata" (dict "root" $ "component" "gate") | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "stream-gate.name" $ }}
  minReplicaCount: {{ int .minReplicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Workers that keep up have no lag, however busy they are. So scale down one at a time.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    {{- range $.Values.topics.inputs }}
    - type: kafka
      metadata:
        bootstrapServers: {{ join "," $brokers | quote }}
        consumerGroup: {{ quote $.Values.gate.group }}
        topic: {{ quote . }}
        lagThreshold: {{ int $.Values.keda.lagPerReplica | quote }}
        offsetResetPolicy: earliest
      {{- with $.Values.keda.triggerAuthentication }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
