"""All Prometheus metrics of a worker. They are updated per batch, not per record."""

from collections import Counter as Counts
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import product
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
)

from stream_gate.core.verdict import QualityAction, Verdict
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.state.row import Status
from stream_gate.worker.metrics.document_metrics import DocumentMetrics, RoutedDocuments


@dataclass(slots=True)
class BatchCounts:
    """One batch's metric increments, which are applied only after the batch is delivered."""

    routed_documents: RoutedDocuments = field(default_factory=RoutedDocuments)
    stage_seconds: dict[str, float] = field(default_factory=dict)
    tombstone_count: int = 0
    # The verdict and the timestamp of each tombstone that was too large to write.
    oversized_tombstones: list[tuple[Verdict, int]] = field(default_factory=list)
    shared_keys: list[SourcePosition] = field(default_factory=list)
    key_collisions: list[SourcePosition] = field(default_factory=list)
    forwarded_count: int = 0
    superseded_count: int = 0
    unidentified_sources: list[SourcePosition] = field(default_factory=list)
    removal_counts: Counts[Status] = field(default_factory=Counts)
    reapplied_count: int = 0
    unchecked_count: int = 0
    reprocessed_count: int = 0
    shadow_action_counts: Counts[tuple[QualityAction, QualityAction]] = field(
        default_factory=Counts
    )


class WorkerMetrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._document_metrics = DocumentMetrics()
        self.registry.register(self._document_metrics)
        create_counter, create_gauge = self._create_counter, self._create_gauge

        create_gauge("build_info", "The version running.", "version").labels(
            version("stream-gate")
        ).set(1)
        self.ready_gauge = create_gauge("ready", "1 when /readyz answers 200.")
        self._stage_seconds = create_counter(
            "stage_seconds", "Time spent on delivered documents.", "stage"
        )
        self._tombstones = create_counter("tombstones", "Tombstones forwarded.")
        self._shared_keys = create_counter(
            "shared_keys", "Documents whose key was last seen with a different id or URL."
        )
        self._key_collisions = create_counter(
            "key_collisions", "Records whose key was last seen on another input topic."
        )
        self._forwarded = create_counter(
            "forwarded", "Records sent to the worker that has their row."
        )
        self.purge_failing = create_gauge(
            "purge_failing",
            "1 while forwarded records cannot be deleted after their commit.",
        )
        self._unidentified = create_counter(
            "unidentified_documents", "Documents with neither a key nor an id."
        )
        self._superseded = create_counter(
            "superseded", "Records that arrived after a later version."
        )
        self._index_removals = create_counter(
            "index_removals", "Documents removed from the index without a new version.", "reason"
        )
        for status in (Status.FIELDS_CHANGED, Status.EXPIRED):
            self._index_removals.labels(status.name.lower())
        self._state_rows = create_gauge("state_rows", "Rows in this worker's state partitions.")
        self._indexed_documents = create_gauge(
            "indexed_documents", "Indexed documents in this worker's state partitions.", "policy"
        )
        self.damaged_rows = create_counter("state_damaged", "Unreadable rows in the state topic.")
        self._lag = create_gauge("consumer_lag", "Offsets not yet delivered.", "topic", "partition")
        self.in_flight_bytes = create_gauge(
            "in_flight_bytes", "Size of the records being worked on."
        )
        self.delivery_failures = create_counter(
            "delivery_failures", "Restarts from the last commit.", "error"
        )
        self.offsets_lost = create_counter(
            "offsets_lost", "Offsets deleted before the gate read them.", "topic"
        )
        self.topics_recreated = create_counter(
            "topics_recreated", "Topics that were deleted and created again.", "topic"
        )
        self.stalled_gauge = create_gauge(
            "stalled", "1 when there is lag and Kafka is up, but nothing is delivered."
        )

        self._decisions_reapplied = create_counter(
            "decisions_reapplied", "Documents that got a reviewer's earlier decision again."
        )
        self.decisions_unreadable = create_gauge(
            "decisions_unreadable", "1 if the worker cannot read the decisions topic."
        )
        self.duplicate_index_size = create_gauge(
            "duplicates_remembered", "Originals and stopped duplicates in the duplicate index."
        )
        self.duplicate_index_capacity = create_gauge(
            "duplicates_capacity", "The most documents that the duplicate index can hold."
        )
        self._duplicates_unchecked = create_counter(
            "duplicates_unchecked", "Documents kept unchecked because the duplicate index was full."
        )
        self._duplicates_reprocessed = create_counter(
            "copies_judged_again",
            "Stopped duplicates judged again because their original changed or was deleted.",
        )
        self.corrupt_state_records = create_counter(
            "duplicates_damaged", "Unreadable records skipped in the duplicates topic."
        )

        self._policy_info = create_gauge(
            "policy_info", "The running policies.", "role", "digest", "status"
        )
        self._policy_labels_by_role: dict[str, tuple[str, str]] = {}
        self.reload_failures = create_counter(
            "policy_reload_failures", "Policy files that failed to load.", "role"
        )
        self.reload_failing = create_gauge(
            "policy_reload_failing", "1 while the policy file fails to load.", "role"
        )
        self._shadow_documents = create_counter(
            "shadow_documents", "Documents judged by both policies.", "action", "shadow_action"
        )
        self._shadow_disagreements = create_counter(
            "shadow_disagreements", "Documents to which the shadow policy gives a different action."
        )

        self._drift_distance = create_gauge(
            "drift_distance", "How far live traffic differs from the profile.", "rule", "signal"
        )
        self._drift_limit = create_gauge(
            "drift_limit", "The distance that counts as drift.", "rule", "signal"
        )
        self._keep_rate = create_gauge(
            "keep_rate", "Share of documents passed or flagged.", "rule", "basis"
        )
        self._profile_action_fractions = create_gauge(
            "profile_action_share", "Each action's share of the profiled corpus.", "action"
        )

    def record_batch(self, counts: BatchCounts) -> None:
        self._document_metrics.add_documents(counts.routed_documents)
        for stage, seconds in counts.stage_seconds.items():
            self._stage_seconds.labels(stage).inc(seconds)
        self._shared_keys.inc(len(counts.shared_keys))
        self._key_collisions.inc(len(counts.key_collisions))
        self._forwarded.inc(counts.forwarded_count)
        self._unidentified.inc(len(counts.unidentified_sources))
        self._superseded.inc(counts.superseded_count)
        for status, count in counts.removal_counts.items():
            self._index_removals.labels(status.name.lower()).inc(count)
        self._decisions_reapplied.inc(counts.reapplied_count)
        self._duplicates_unchecked.inc(counts.unchecked_count)
        self._duplicates_reprocessed.inc(counts.reprocessed_count)
        if counts.tombstone_count:
            self._tombstones.inc(counts.tombstone_count)
        for (action, shadow_action), count in counts.shadow_action_counts.items():
            self._shadow_documents.labels(action, shadow_action).inc(count)
            if action != shadow_action:
                self._shadow_disagreements.inc(count)

    def set_row_counts(self, row_count: int, indexed_counts: Mapping[str, int]) -> None:
        self._state_rows.set(row_count)
        self._indexed_documents.clear()
        for policy, count in indexed_counts.items():
            self._indexed_documents.labels(policy).set(count)

    def set_lag(self, lag: Mapping[tuple[str, int], int]) -> None:
        """Replace the lag gauges. `lag` must include every partition assigned to this worker."""
        self._lag.clear()
        for (topic, partition), offset_count in lag.items():
            self._lag.labels(topic, partition).set(offset_count)

    def set_policy(self, role: str, digest: str, status: str) -> None:
        if role in self._policy_labels_by_role:
            self._policy_info.remove(role, *self._policy_labels_by_role[role])
        self._policy_labels_by_role[role] = (digest, status)
        self._policy_info.labels(role, digest, status).set(1)
        # Initialize to zero, or rate() would miss the first batch of each action pair.
        if role == "shadow":
            for action_pair in product(QualityAction, repeat=2):
                self._shadow_documents.labels(*action_pair)

    def set_drift(self, rule: str, signal: str, distance: float, limit: float) -> None:
        self._drift_distance.labels(rule, signal).set(distance)
        self._drift_limit.labels(rule, signal).set(limit)

    def set_keep_rates(self, rule: str, live_rate: float, profile_rate: float) -> None:
        self._keep_rate.labels(rule, "live").set(live_rate)
        self._keep_rate.labels(rule, "profile").set(profile_rate)

    def set_profile_fractions(self, action_fractions: Mapping[Any, float]) -> None:
        for action in QualityAction:
            self._profile_action_fractions.labels(action).set(action_fractions.get(action, 0))

    def clear_drift(self) -> None:
        for gauge in (
            self._drift_distance,
            self._drift_limit,
            self._keep_rate,
            self._profile_action_fractions,
        ):
            gauge.clear()

    def _create_counter(self, name: str, help_text: str, *labels: str) -> Counter:
        return Counter(name, help_text, labels, namespace="stream_gate", registry=self.registry)

    def _create_gauge(self, name: str, help_text: str, *labels: str) -> Gauge:
        return Gauge(name, help_text, labels, namespace="stream_gate", registry=self.registry)
