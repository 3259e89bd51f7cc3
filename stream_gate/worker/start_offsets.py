"""The offsets from which a worker starts to read its partitions."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition

from stream_gate.kafka.private import fencing, internals
from stream_gate.kafka.private.fencing import OffsetCommits
from stream_gate.topics.commit_metadata import filter_current_offsets
from stream_gate.worker.metrics.worker_metrics import WorkerMetrics
from stream_gate.worker.settings import WorkerSettings
from stream_gate.worker.startup_check import StartupCheck

log = logging.getLogger(__name__)

_OFFSETS_BLOCKED_MESSAGE = (
    "offsets_blocked: cannot start reading %s, because an open transaction blocks the offsets of "
    "the group %s. If the cluster is up, look for a hanging transaction with "
    "`kafka-transactions.sh find-hanging`, as docs/runbook.md describes."
)


class StartOffsetResolver:
    """`is_blocked` is set while a transaction has blocked the group's offsets past its timeout."""

    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        settings: WorkerSettings,
        topic_ids: Mapping[str, str],
        startup_check: StartupCheck,
        metrics: WorkerMetrics,
    ) -> None:
        self._consumer = consumer
        self._settings = settings
        self._topic_ids = topic_ids
        self._startup_check = startup_check
        self._metrics = metrics
        self.is_blocked = False

    async def fetch_start_offsets(
        self, topic: str, assigned_partitions: list[TopicPartition]
    ) -> dict[TopicPartition, int]:
        consumer, settings = self._consumer, self._settings
        if not assigned_partitions:
            return {}
        all_partitions = [
            TopicPartition(topic, partition_number)
            for partition_number in consumer.partitions_for_topic(topic) or ()
        ]
        offsets = filter_current_offsets(
            await internals.fetch_committed_offsets(
                consumer, {*all_partitions, *assigned_partitions}
            ),
            self._topic_ids,
        )
        if topic in settings.topics.inputs:
            await self._startup_check(
                topic, all_partitions or assigned_partitions, is_new=not offsets
            )
        if settings.exactly_once:
            stable_commits = await self._fetch_stable_offsets(
                topic, [partition.partition for partition in assigned_partitions]
            )
            offsets = filter_current_offsets(stable_commits, self._topic_ids)
        offsets |= await consumer.beginning_offsets(
            [partition for partition in assigned_partitions if partition not in offsets]
        )
        return {partition: offsets[partition] for partition in assigned_partitions}

    def report_lost_offsets(
        self, partition: TopicPartition, offset: int, start_offset: int
    ) -> None:
        """Report that `offset` is outside the log of `partition`, which has `start_offset`."""
        if offset < start_offset:
            self._metrics.offsets_lost.labels(partition.topic).inc(start_offset - offset)
            description = (
                f"offsets {offset} to {start_offset - 1} were deleted before they were judged"
            )
        else:
            description = f"offset {offset} is past the end, so the log was truncated or replaced"
        log.error(
            "offsets_lost: in %s partition %d, %s. Continuing from offset %d.",
            *partition,
            description,
            start_offset,
        )

    async def _fetch_stable_offsets(
        self, topic: str, partition_numbers: list[int]
    ) -> OffsetCommits:
        group, timeout = self._settings.group, self._settings.transaction_timeout + 30
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(timeout):
                        return await fencing.fetch_stable_offsets(
                            self._consumer, group, topic, partition_numbers
                        )
                self.is_blocked = True
                log.error(_OFFSETS_BLOCKED_MESSAGE, topic, group)
        finally:
            self.is_blocked = False
