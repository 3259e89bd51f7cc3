# Prometheus loads this file as it is, for targets scraped as the job below. The chart narrows that
# selector to its own release, so write it the same way in every rule.
groups:
  - name: stream-gate
    rules:
      - alert: StreamGateDown
        expr: |
          max by (namespace, job) (stream_gate_ready{job="stream-gate"}) == 0
          or absent(stream_gate_ready{job="stream-gate"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is in the consumer group, so nothing is being judged.
          runbook_url: docs/runbook.md#streamgatedown

      # A stalled worker is restarted within about a minute, which clears its gauge.
      - alert: StreamGateStalled
        expr: max by (namespace, job) (max_over_time(stream_gate_stalled{job="stream-gate"}[10m])) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: A worker has a backlog and makes no progress, and restarts have not helped.
          runbook_url: docs/runbook.md#streamgatestalled

      # A failing worker reports no lag, so the next alert cannot see this.
      - alert: StreamGateDeliveryFailing
        expr: sum by (namespace, job) (rate(stream_gate_delivery_failures_total{job="stream-gate"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Workers keep failing to deliver and restarting from their committed offsets.
          runbook_url: docs/runbook.md#streamgatedeliveryfailing

      # Take the max for each partition first: after a rebalance, two workers' series overlap for a while.
      - alert: StreamGateLagGrowing
        expr: |
          sum by (namespace, job) (max without (instance, pod) (avg_over_time(stream_gate_consumer_lag{job="stream-gate"}[5m])))
          >
          1000 + sum by (namespace, job) (max without (instance, pod) (avg_over_time(stream_gate_consumer_lag{job="stream-gate"}[5m] offset 10m)))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The backlog keeps growing, and is now {{ $value | humanize }} records.
          runbook_url: docs/runbook.md#streamgatelaggrowing

      # The loss is often found at start-up, before the first scrape, where increase() would miss it.
      - alert: StreamGateOffsetsLost
        expr: |
          sum by (namespace, job, topic) (
            (stream_gate_offsets_lost_total{job="stream-gate"} unless last_over_time(stream_gate_offsets_lost_total{job="stream-gate"}[1h] offset 1h))
            or increase(stream_gate_offsets_lost_total{job="stream-gate"}[1h])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: Retention deleted records of {{ $labels.topic }} before they were judged.
          runbook_url: docs/runbook.md#streamgateoffsetslost

      - alert: StreamGateInputUnusable
        expr: |
          sum by (namespace, job) (increase(stream_gate_unusable_documents_total{job="stream-gate"}[15m]))
          / sum by (namespace, job) (increase(stream_gate_documents_total{job="stream-gate"}[15m])) > 0.5
          and sum by (namespace, job) (increase(stream_gate_unusable_documents_total{job="stream-gate"}[15m])) > 50
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of input records have no usable document, so the index is going stale."
          runbook_url: docs/runbook.md#streamgateinputunusable

      - alert: StreamGateTopicRecreated
        expr: |
          sum by (namespace, job, topic) (
            (stream_gate_topics_recreated_total{job="stream-gate"} unless last_over_time(stream_gate_topics_recreated_total{job="stream-gate"}[1h] offset 1h))
            or increase(stream_gate_topics_recreated_total{job="stream-gate"}[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: The topic {{ $labels.topic }} was deleted and created again.
          runbook_url: docs/runbook.md#streamgatetopicrecreated

      - alert: StreamGateSharedKeys
        expr: |
          sum by (namespace, job) (
            (stream_gate_shared_keys_total{job="stream-gate"} unless last_over_time(stream_gate_shared_keys_total{job="stream-gate"}[1h] offset 1h))
            or increase(stream_gate_shared_keys_total{job="stream-gate"}[1h])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: Documents with different ids or URLs share a Kafka key, so they replace each other in the index.
          runbook_url: docs/runbook.md#streamgatesharedkeys

      - alert: StreamGateKeyCollision
        expr: |
          sum by (namespace, job) (
            (stream_gate_key_collisions_total{job="stream-gate"} unless last_over_time(stream_gate_key_collisions_total{job="stream-gate"}[1h] offset 1h))
            or increase(stream_gate_key_collisions_total{job="stream-gate"}[1h])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: Two input topics have the same key, so their documents replace each other in the index.
          runbook_url: docs/runbook.md#streamgatekeycollision

      - alert: StreamGateIndexRemovals
        expr: |
          sum by (namespace, job, reason) (increase(stream_gate_index_removals_total{job="stream-gate", reason=~"fields_changed|expired"}[1h])) > 100
          unless
          sum by (namespace, job, reason) (increase(stream_gate_index_removals_total{job="stream-gate"}[1h]))
          <= on (namespace, job) group_left 0.01 * sum by (namespace, job) (stream_gate_indexed_documents{job="stream-gate"})
        labels: {severity: warning}
        annotations:
          summary: Failed updates are removing many documents from the index ({{ $labels.reason }}).
          runbook_url: docs/runbook.md#streamgateindexremovals

      - alert: StreamGateStateDamaged
        expr: |
          sum by (namespace, job) (
            (stream_gate_state_damaged_total{job="stream-gate"} unless last_over_time(stream_gate_state_damaged_total{job="stream-gate"}[1h] offset 1h))
            or increase(stream_gate_state_damaged_total{job="stream-gate"}[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Some rows of the state topic could not be read, and were built again.
          runbook_url: docs/runbook.md#streamgatestatedamaged

      - alert: StreamGatePurgeFailing
        expr: max by (namespace, job) (stream_gate_purge_failing{job="stream-gate"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A worker cannot delete forwarded records, which are not redacted.
          runbook_url: docs/runbook.md#streamgatepurgefailing

      - alert: StreamGateDecisionsUnreadable
        expr: max by (namespace, job) (stream_gate_decisions_unreadable{job="stream-gate"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A worker cannot read reviewers' decisions, so it does not apply them again.
          runbook_url: docs/runbook.md#streamgatedecisionsunreadable

      - alert: StreamGateDuplicatesFull
        expr: |
          max by (namespace, job) (
            stream_gate_duplicates_remembered{job="stream-gate"} / stream_gate_duplicates_capacity{job="stream-gate"}
          ) >= 0.95
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The duplicate index is at least 95% full. Once it is full, new documents are kept without a duplicate check.
          runbook_url: docs/runbook.md#streamgateduplicatesfull

      - alert: StreamGateRejectRateOffProfile
        expr: |
          abs(
            sum by (namespace, job) (rate(stream_gate_documents_total{job="stream-gate", action="reject"}[15m]))
            / sum by (namespace, job) (rate(stream_gate_documents_total{job="stream-gate"}[15m]))
            - max by (namespace, job) (stream_gate_profile_action_share{job="stream-gate", action="reject"})
          ) > 0.15
          and sum by (namespace, job) (increase(stream_gate_documents_total{job="stream-gate"}[15m])) > 200
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The reject rate differs from the profile's by {{ $value | humanizePercentage }} of all documents.
          runbook_url: docs/runbook.md#streamgaterejectrateoffprofile

      - alert: StreamGateDrift
        expr: |
          max by (namespace, job, rule, signal) (
            stream_gate_drift_distance{job="stream-gate"} > stream_gate_drift_limit{job="stream-gate"}
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.signal }} has drifted from the approved profile."
          runbook_url: docs/runbook.md#streamgatedrift

      - alert: StreamGateUnapprovedPolicy
        expr: max by (namespace, job, status) (stream_gate_policy_info{job="stream-gate", role="active", status!="approved"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Documents are routed by a policy that is {{ $labels.status }}.
          runbook_url: docs/runbook.md#streamgateunapprovedpolicy

      - alert: StreamGateReloadFailed
        expr: max by (namespace, job, role) (stream_gate_policy_reload_failing{job="stream-gate"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.role }} policy file fails to load. Workers keep the last good policy, but cannot restart.
          runbook_url: docs/runbook.md#streamgatereloadfailed

      - alert: StreamGateQuarantineAgeing
        expr: max by (namespace, job) (stream_gate_review_oldest_age_seconds{job="stream-gate"}) > 3 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A quarantined document has waited {{ $value | humanizeDuration }} for a reviewer.
          runbook_url: docs/runbook.md#streamgatequarantineageing

      - alert: StreamGateQuarantineExpires
        expr: max by (namespace, job) (stream_gate_review_quarantine_expires{job="stream-gate"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The quarantine topic's retention can delete documents before they are reviewed.
          runbook_url: docs/runbook.md#streamgatequarantineexpires
