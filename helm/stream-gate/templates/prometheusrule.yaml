{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $scope := printf "namespace=%q, job=%q" $.Release.Namespace (include "stream-gate.name" $) }}
{{- $text := $.Files.Get "files/alerts.yaml" | replace `job="stream-gate"` $scope }}
{{- $group := first (fromYaml $text).groups }}
{{- $options := . }}
{{- $kept := list }}
{{- $unknown := .disabled }}
{{- range $group.rules }}
{{- $unknown = without $unknown .alert }}
{{- $_ := set .annotations "runbook_url" (replace "docs/runbook.md" $options.runbookUrl .annotations.runbook_url) }}
{{- if not (has .alert $options.disabled) }}
{{- $kept = append $kept . }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "prometheusRule.disabled lists unknown alerts: %s." (join ", " .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "stream-gate.name" $ }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- merge (dict) .labels (include "stream-gate.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    {{- list (set $group "rules" $kept) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
