"""Deletion of forwarded records once their offsets are committed, since they are not redacted."""

import asyncio
import logging
import time
from collections.abc import Iterable, Mapping

from aiokafka import AIOKafkaProducer, ConsumerRecord, TopicPartition

from stream_gate.kafka import failures
from stream_gate.kafka.private.record_deletion import delete_records
from stream_gate.runtime.logs import LogThrottle
from stream_gate.topics.headers import GROUP_HEADER
from stream_gate.worker.metrics.worker_metrics import WorkerMetrics
from stream_gate.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

_PURGE_INTERVAL_SECONDS, _RETRY_SECONDS = 2.0, 10.0


class RepartitionPurger:
    """Sends DeleteRecords for one session. A failure is logged, and does not end the session."""

    def __init__(
        self, producer: AIOKafkaProducer, settings: WorkerSettings, metrics: WorkerMetrics
    ) -> None:
        self._producer, self._topic = producer, settings.topics.repartition
        self._group_header = GROUP_HEADER, settings.group.encode()
        self._failing_gauge = metrics.purge_failing
        self._started_at_ms = time.time() * 1000
        self._pending_offsets: dict[TopicPartition, int] = {}
        self._is_topic_shared = False
        self._log_throttle = LogThrottle()

    def add_committed_offsets(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._pending_offsets |= {
            partition: offset
            for partition, offset in offsets.items()
            if partition.topic == self._topic and offset
        }

    def check_groups(self, records: Iterable[ConsumerRecord]) -> None:
        """Stop purging if `records` show that another consumer group is forwarding records."""
        self._is_topic_shared |= any(
            record.timestamp > self._started_at_ms and self._group_header not in record.headers
            for record in records
            if record.topic == self._topic
        )

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PURGE_INTERVAL_SECONDS)
            is_purged = not self._pending_offsets or await self._purge_records()
            self._failing_gauge.set(not is_purged)
            if not is_purged:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _purge_records(self) -> bool:
        """Delete the records below `_pending_offsets`. Return whether that succeeded."""
        if self._is_topic_shared:
            self._log_failure("another group writes to it. Give each gate its own --output-prefix.")
            return False
        offsets = self._pending_offsets.copy()
        try:
            await delete_records(self._producer, offsets)
        except failures.TRANSIENT_ERRORS as error:
            if not getattr(error, "retriable", True):  # The clients log an outage themselves.
                self._log_failure(f"{failures.describe_error(error)[1]}. Grant Delete on it.")
            return False
        self._pending_offsets = dict(self._pending_offsets.items() - offsets.items())
        return True

    def _log_failure(self, cause: str) -> None:
        if self._log_throttle.should_log():
            message = "purge_failed: %s retains unredacted records until they expire: %s"
            log.warning(message, self._topic, cause)
