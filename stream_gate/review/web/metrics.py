"""Queue metrics. They derive from Kafka's state, so all replicas report the same values."""

import time
from collections.abc import Callable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_gate.review.service import ReviewService
from stream_gate.topics.state.decision_record import Outcome

_METRIC_PREFIX = "stream_gate_review_"


class QueueCollector(Collector):
    """Reports no metrics until the cache is built, because a rising count would distort rates."""

    def __init__(self, get_service: Callable[[], ReviewService | None]) -> None:
        self._get_service = get_service

    def collect(self) -> Iterator[Metric]:
        if not (service := self._get_service()):
            return
        oldest_timestamp = service.store.get_oldest_timestamp()
        age_seconds = (
            0 if oldest_timestamp is None else max(time.time() - oldest_timestamp / 1000, 0)
        )
        quarantine_expires = service.cluster.quarantine_expires
        synced_at = service.synchronizer.synced_at
        for name, help_text, value in (
            ("queue_depth", "Documents waiting for a decision.", len(service.store)),
            ("oldest_age_seconds", "How long the oldest document has waited.", age_seconds),
            (
                "quarantine_expires",
                "1 if retention can delete unreviewed documents.",
                quarantine_expires,
            ),
            ("last_sync_timestamp_seconds", "When Kafka was last read to its end.", synced_at),
        ):
            yield GaugeMetricFamily(_METRIC_PREFIX + name, help_text, value)
        help_text = "Decisions on the decisions topic."
        decision_counter = CounterMetricFamily(
            f"{_METRIC_PREFIX}decisions", help_text, labels=["outcome"]
        )
        counts = service.store.decisions.count_by_outcome()
        for outcome in Outcome:
            if outcome is not Outcome.UNVERIFIED:
                decision_counter.add_metric([outcome], counts.get(outcome, 0))
        yield decision_counter
