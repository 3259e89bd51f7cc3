"""Stall detection: there is a backlog and the cluster is healthy, but nothing is delivered."""

import asyncio
import logging
import time
from collections.abc import Callable

from aiokafka import AIOKafkaConsumer, TopicPartition

from stream_gate.kafka.admin import describe_topics
from stream_gate.kafka.private import internals
from stream_gate.worker.metrics.worker_metrics import WorkerMetrics
from stream_gate.worker.session import Session
from stream_gate.worker.settings import WorkerSettings
from stream_gate.worker.time_limit import TimeLimiter

log = logging.getLogger(__name__)


class Watchdog:
    """A stall detector. `get_session` returns the latest session, or None before the first."""

    def __init__(
        self,
        settings: WorkerSettings,
        metrics: WorkerMetrics,
        get_session: Callable[[], Session | None],
        time_limiter: TimeLimiter,
    ) -> None:
        self._settings = settings
        self._metrics = metrics
        self._get_session = get_session
        self._time_limiter = time_limiter
        self.is_stalled = False
        self._stall_event = asyncio.Event()

    async def raise_on_stall(self) -> None:
        """Raise `TimeoutError` when a stall begins, since reconnecting may fix it."""
        self._stall_event.clear()
        await self._stall_event.wait()
        raise TimeoutError("no progress")

    async def run(self) -> None:
        timeout = self._settings.stall_timeout
        last_healthy_at = time.monotonic()
        while True:
            sleep_started_at = time.monotonic()
            await asyncio.sleep(timeout / 4)
            session = self._get_session()
            last_delivery_at = (session and session.last_delivery_at) or 0
            last_progress_at = max(last_delivery_at, self._time_limiter.last_progress_at)
            has_progress = last_progress_at > sleep_started_at - timeout / 4
            if session is None or has_progress or not await self._can_make_progress(session):
                last_healthy_at = time.monotonic()
            is_stalled = time.monotonic() - last_healthy_at > timeout
            if is_stalled and not self.is_stalled:
                log.error(
                    "stalled: there is a backlog, and nothing was delivered for %g s.", timeout
                )
                self._stall_event.set()
            self.is_stalled = is_stalled
            self._metrics.stalled_gauge.set(is_stalled)

    async def _can_make_progress(self, session: Session) -> bool:
        """Return whether a restarted worker could deliver records.

        It probes with new connections.
        """
        connection, topics = self._settings.connection, self._settings.topics
        if connection.registry_is_down:
            return False
        try:
            async with asyncio.timeout(connection.request_timeout):
                async with connection.open_admin_client() as admin:
                    metadata_by_topic = await describe_topics(
                        admin, [*topics.inputs, *topics.outputs, *topics.internal_topics]
                    )
                    # This fails unless the group has a coordinator.
                    probe_partitions = [TopicPartition(topics.inputs[0], 0)]
                    await admin.list_consumer_group_offsets(
                        self._settings.group, None, probe_partitions
                    )
                if not all(
                    name in metadata_by_topic and metadata_by_topic[name].is_writable
                    for name in (*topics.outputs, *topics.internal_topics)
                ):
                    return False
                if (
                    session.is_closed
                    or session.batch_consumer.in_flight_checkpoints
                    or not session.batch_consumer.membership
                ):
                    return all(name in metadata_by_topic for name in topics.inputs)
                async with internals.run_client(connection.create_consumer()) as consumer:
                    return await _has_lag(
                        consumer, dict(session.batch_consumer.acknowledged_offsets)
                    )
        except Exception:  # noqa: BLE001 (a new worker would get the same error)
            return False


async def _has_lag(
    consumer: AIOKafkaConsumer, acknowledged_offsets: dict[TopicPartition, int]
) -> bool:
    end_offsets = await consumer.end_offsets(list(acknowledged_offsets))
    return any(
        end_offset > acknowledged_offsets[partition]
        for partition, end_offset in end_offsets.items()
    )
