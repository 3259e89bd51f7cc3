{{- /* Checks across several values. The schema could express them, but without helpful messages. */ -}}
{{- with .Values -}}
{{- $faults := list -}}

{{- if not (or .policy.content .policy.existingConfigMap .policy.allowUnvalidated) -}}
{{- $faults = append $faults "The gate needs a policy. Give --set-file policy.content=approved_policy.yaml (from `stream-gate approve --as-sample`), or policy.existingConfigMap. To try the built-in gates, set policy.allowUnvalidated=true." -}}
{{- end -}}
{{- range $name, $policy := pick . "policy" "shadowPolicy" -}}
{{- if and $policy.content $policy.existingConfigMap -}}
{{- $faults = append $faults (printf "Set %s.content or %s.existingConfigMap, not both." $name $name) -}}
{{- end -}}
{{- if and $policy.content (hasKey (fromYaml $policy.content) "Error") -}}
{{- $faults = append $faults (printf "%s.content is not a policy's YAML. To give a file, use --set-file and not --set." $name) -}}
{{- else if and $policy.content (eq $name "policy") (not $policy.allowUnvalidated) (not (fromYaml $policy.content).approved) -}}
{{- $faults = append $faults "policy.content is not approved. Approve it with `stream-gate approve --as-sample`, or set policy.allowUnvalidated=true." -}}
{{- end -}}
{{- end -}}

{{- if not .image.repository -}}
{{- $faults = append $faults "Set image.repository to where you pushed the image of docker/Dockerfile." -}}
{{- end -}}
{{- if not .kafka.brokers -}}
{{- $faults = append $faults "Set kafka.brokers, as in --set 'kafka.brokers={kafka:9092}'." -}}
{{- end -}}

{{- $tls := .kafka.tls -}}
{{- $sasl := .kafka.sasl -}}
{{- if ne (empty $sasl.mechanism) (empty $sasl.existingSecret) -}}
{{- $faults = append $faults "kafka.sasl.mechanism and kafka.sasl.existingSecret must be set together." -}}
{{- end -}}
{{- if and $sasl.mechanism (not $sasl.username) (or (ne $sasl.mechanism "OAUTHBEARER") $sasl.tokenUrl) -}}
{{- $faults = append $faults "Set kafka.sasl.username." -}}
{{- end -}}
{{- if and (kindIs "bool" $tls.enabled) (not $tls.enabled) (or $tls.caSecret $tls.clientSecret) -}}
{{- $faults = append $faults "kafka.tls.enabled=false cannot be used with caSecret or clientSecret." -}}
{{- end -}}

{{- $registry := .schemaRegistry -}}
{{- if ne (empty $registry.username) (empty $registry.existingSecret) -}}
{{- $faults = append $faults "schemaRegistry.username and schemaRegistry.existingSecret must be set together." -}}
{{- end -}}
{{- if and $registry.username (not $registry.url) -}}
{{- $faults = append $faults "Set schemaRegistry.url." -}}
{{- end -}}
{{- if and (or $registry.caSecret $registry.mutualTls) (not (hasPrefix "https:" $registry.url)) -}}
{{- $faults = append $faults "The registry's TLS values need an https schemaRegistry.url." -}}
{{- end -}}
{{- if and $registry.mutualTls (not $tls.clientSecret) -}}
{{- $faults = append $faults "schemaRegistry.mutualTls needs kafka.tls.clientSecret." -}}
{{- end -}}

{{- if .review.enabled -}}
{{- if eq (empty .review.tokensSecret) (empty .review.identityHeader) -}}
{{- $faults = append $faults "The review page needs authentication. Set either review.tokensSecret or review.identityHeader." -}}
{{- end -}}
{{- if ne (empty .review.identityHeader) (empty .review.trustedProxies) -}}
{{- $faults = append $faults "review.identityHeader and review.trustedProxies must be set together." -}}
{{- end -}}
{{- end -}}

{{- if and .networkPolicy.enabled .serviceMonitor.enabled (not .networkPolicy.metricsFrom) -}}
{{- $faults = append $faults "The NetworkPolicy would block Prometheus. Add it to networkPolicy.metricsFrom." -}}
{{- end -}}

{{- if .keda.enabled -}}
{{- if gt (int .keda.minReplicas) (int .keda.maxReplicas) -}}
{{- $faults = append $faults "keda.minReplicas is above keda.maxReplicas." -}}
{{- end -}}
{{- if and (or $tls.enabled $tls.caSecret $tls.clientSecret $sasl.mechanism) (not .keda.triggerAuthentication) -}}
{{- $faults = append $faults "KEDA connects to Kafka itself. Set its credentials in keda.triggerAuthentication." -}}
{{- end -}}
{{- end -}}

{{- if $faults -}}
{{- fail (printf "\n- %s" (join "\n- " $faults)) -}}
{{- end -}}
{{- end -}}
