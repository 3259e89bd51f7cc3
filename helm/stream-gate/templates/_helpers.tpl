{{/* Short enough for a suffix. It is also the `job` label of every metric. */}}
{{- define "stream-gate.name" -}}
{{- $name := ternary .Release.Name (printf "%s-stream-gate" .Release.Name) (contains "stream-gate" .Release.Name) -}}
{{- $name = $name | replace "." "-" -}}
{{- if gt (len $name) 56 -}}
{{- $name = printf "%s-%s" (trunc 47 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "stream-gate.selector" -}}
app.kubernetes.io/name: stream-gate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "stream-gate.labels" -}}
{{ include "stream-gate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The rest take {root, component}, where the component is "gate" or "review". */}}
{{- define "stream-gate.componentName" -}}
{{ include "stream-gate.name" .root }}{{ if eq .component "review" }}-review{{ end }}
{{- end }}

{{- define "stream-gate.componentSelector" -}}
{{ include "stream-gate.selector" .root }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "stream-gate.componentMetadata" -}}
name: {{ include "stream-gate.componentName" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "stream-gate.labels" .root | nindent 2 }}
  app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "stream-gate.components" -}}
gate{{ if .Values.review.enabled }} review{{ end }}
{{- end }}
