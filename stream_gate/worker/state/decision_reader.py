"""Tailing of the decisions topic, whose unavailability must not stop routing."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from aiokafka import AIOKafkaConsumer, ConsumerRecord, errors

from stream_gate.core.errors import RefusalError
from stream_gate.kafka.admin import describe_topics
from stream_gate.kafka.failures import TRANSIENT_ERRORS
from stream_gate.kafka.private import metadata
from stream_gate.kafka.reader import RangeReader
from stream_gate.kafka.topic_tailer import TopicTailer
from stream_gate.runtime.tasks import run_until_first_completed
from stream_gate.worker.metrics.worker_metrics import WorkerMetrics
from stream_gate.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

_AUTHORIZATION_RETRY_SECONDS = 60.0
# After this long without an answer, the topic is checked for a leader.
_LEADER_CHECK_SECONDS = 3.0


class DecisionReader:
    """Passes each new record to `apply_records`. `tailer` is None until the topic is readable."""

    def __init__(
        self,
        settings: WorkerSettings,
        apply_records: Callable[[list[ConsumerRecord]], Awaitable[None]],
        metrics: WorkerMetrics,
    ) -> None:
        self.tailer: TopicTailer | None = None
        self.has_leader = True
        self._connection, self._topic_name = settings.connection, settings.topics.decisions
        self._apply_records = apply_records
        self._metrics = metrics
        self._retry_at = 0.0
        self._lock = asyncio.Lock()

    async def read_decisions(self, reader: RangeReader, probe_consumer: AIOKafkaConsumer) -> None:
        """Read new decisions, unless the topic has no leader or the account may not read it."""

        async def wait_for_leader_loss() -> None:
            while self.has_leader:
                await asyncio.sleep(_LEADER_CHECK_SECONDS)
                await self.check_leader()

        async with self._lock:
            if self.has_leader and time.monotonic() >= self._retry_at:
                await run_until_first_completed(
                    self._tail_decisions(reader, probe_consumer), wait_for_leader_loss()
                )
        is_unreadable = bool(self._retry_at) or not self.has_leader
        self._metrics.decisions_unreadable.set(is_unreadable)

    async def check_leader(self) -> None:
        topic_name = self._topic_name
        try:
            async with self._connection.open_admin_client() as admin:
                (topic,) = await metadata.fetch_topic_metadata(admin, [topic_name])
        except TRANSIENT_ERRORS:
            return  # The whole cluster is unavailable, so nothing can be routed.
        has_leader = all(partition["leader"] >= 0 for partition in topic["partitions"])
        if self.has_leader and not has_leader:
            log.warning(
                "decisions_unreadable: %s has no leader. Until it has one, routing continues "
                "without the decisions that this worker has not read.",
                topic_name,
            )
        self.has_leader = has_leader

    async def _tail_decisions(self, reader: RangeReader, probe_consumer: AIOKafkaConsumer) -> None:
        topic_name = self._topic_name
        try:
            if not self.tailer:
                if topic_name not in (
                    topic_ids := await metadata.fetch_topic_ids(probe_consumer, [topic_name])
                ):
                    return
                async with self._connection.open_admin_client() as admin:
                    await describe_topics(admin, [topic_name])  # Raises unless authorized.
                self.tailer = TopicTailer(topic_name, topic_ids[topic_name], has_tombstones=False)
            topic_partition = self.tailer.topic_partition
            has_lag = (await probe_consumer.end_offsets([topic_partition]))[
                topic_partition
            ] > self.tailer.position
            if has_lag and not await self.tailer.read_new_records(reader, self._apply_records):
                # The log start offset has passed our position, so restart from it.
                self.tailer = None
                await self._tail_decisions(reader, probe_consumer)
        except RefusalError, errors.TopicAuthorizationFailedError:
            if not self._retry_at:
                log.warning(
                    "decisions_unreadable: this account may not read %s, so reviewers' decisions "
                    "are not reapplied when a document arrives again. Grant it Read on that topic.",
                    topic_name,
                )
            self.tailer = None
            self._retry_at = time.monotonic() + _AUTHORIZATION_RETRY_SECONDS
        else:
            self._retry_at = 0.0
