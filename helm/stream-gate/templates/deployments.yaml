{{- range $component := include "stream-gate.components" . | splitList " " }}
{{- $context := dict "root" $ "component" $component }}
{{- $own := get $.Values $component }}
{{- $inputs := include "stream-gate.inputs" $context | fromYaml }}
{{- $isGate := eq $component "gate" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stream-gate.componentMetadata" $context | nindent 2 }}
spec:
  {{- if not (and $isGate $.Values.keda.enabled) }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "stream-gate.componentSelector" $context | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "stream-gate.componentSelector" $context | fromYaml) $own.podLabels | toYaml | nindent 8 }}
      {{- /* No checksum of the policy here: workers reload it, and a restart would rebalance. */}}
      {{- with $own.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with $.Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      securityContext: {{ toJson $.Values.podSecurityContext }}
      {{- if $isGate }}
      # A worker exits within five seconds of the drain's end.
      terminationGracePeriodSeconds: {{ add $own.drainSeconds 10 }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $name, $value := pick $own "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $name }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "stream-gate.componentSelector" $context | nindent 14 }}
      containers:
        - name: {{ $component }}
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - {{ ternary "serve" "review" $isGate }}
            {{- range $name, $value := $inputs.options }}
            {{- if and $value (kindIs "bool" $value) }}
            - --{{ $name }}
            {{- else if $value }}
            {{- /* Kubernetes would expand $(NAME), and reads $$ as $. */}}
            - {{ printf "--%s=%s" $name (join "," $value) | replace "$" "$$" | toJson }}
            {{- end }}
            {{- end }}
            {{- range $own.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          {{- with $own.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ int $own.port }}}
          # Not /readyz, which waits for Kafka. Restarting the pod would not fix a Kafka outage.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: {{ div (add $own.startupSeconds 4) 5 }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          # Mount whole directories, because a file mounted with subPath is never updated.
          volumeMounts:
            {{- range $name, $_ := $inputs.volumes }}
            - {name: {{ $name }}, mountPath: /etc/stream-gate/{{ $name }}, readOnly: true}
            {{- end }}
            {{- if $isGate }}
            - {name: scratch, mountPath: /tmp}  # For the document state and the duplicate index.
            {{- else }}
            - {name: cache, mountPath: /var/cache/stream-gate}
            {{- end }}
      volumes:
        {{- range $name, $source := $inputs.volumes }}
        - {{ set $source "name" $name | toJson }}
        {{- end }}
        {{- if $isGate }}
        - {name: scratch, emptyDir: {}}
        {{- else }}
        - {name: cache, emptyDir: {sizeLimit: {{ quote $own.cacheSize }}}}
        {{- end }}
{{- end }}
