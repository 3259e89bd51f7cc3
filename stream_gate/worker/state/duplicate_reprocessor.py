"""Reprocessing of orphaned duplicates: stopped duplicates whose original is no longer indexed.

Each poll tails the duplicates topic and scans the index for orphans. It depends on state and not on
events, so no crash or rebalance can cause one to be missed. Only the worker that has a
duplicate's row reprocesses it, as an injected batch.
"""

import time
from collections import deque
from functools import partial
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord

from stream_gate.kafka.private.internals import GroupMembership
from stream_gate.kafka.reader import RangeReader
from stream_gate.kafka.topic_tailer import TopicTailer
from stream_gate.runtime.tasks import ThreadRunner
from stream_gate.topics.erasure.idle_segments import IdleSegmentTracker
from stream_gate.topics.state.duplicate_record import (
    DUPLICATES_TOPIC_CONFIG,
    SEGMENT_ROLL_KEY,
    build_tombstone,
    compute_owner_id,
)
from stream_gate.worker.batch import OrphanBatch, OutputBatch
from stream_gate.worker.batch_consumer import BatchConsumer
from stream_gate.worker.state.shared_index import SharedDuplicateIndex

_MAX_BATCH_RECORDS, _MAX_BATCH_BYTES = 5000, 6 * 2**20
# Maximum fraction of the processor thread's time spent scanning for orphans.
_MAX_SCAN_TIME_FRACTION = 0.05


class _Watermark(NamedTuple):
    """An `end_offset` above all writes up to `sequence_number`, or before `membership`."""

    end_offset: int
    sequence_number: int
    membership: GroupMembership | None


class DuplicateReprocessor:
    def __init__(
        self,
        shared_index: SharedDuplicateIndex,
        tailer: TopicTailer,
        run_in_executor: ThreadRunner,
    ) -> None:
        self.shared_index = shared_index
        self.tailer = tailer
        self.topic_config = DUPLICATES_TOPIC_CONFIG
        self._run_in_executor = run_in_executor
        self._watermarks: deque[_Watermark] = deque()
        self._synced_membership: GroupMembership | None = None
        self._last_scanned_state: object = None
        self._next_scan_at = 0.0
        self._idle_segments = IdleSegmentTracker()

    async def sync_index(self, reader: RangeReader) -> bool:
        return await self.tailer.read_new_records(reader, self._apply_records) is not None

    async def poll_once(
        self,
        reader: RangeReader,
        uncommitted_consumer: AIOKafkaConsumer,
        batch_consumer: BatchConsumer,
        settings_hash: int,
    ) -> bool:
        """Sync the index and reprocess orphaned duplicates.

        Return False if the index is invalid.
        """
        # `last_sequence_number` is set on the processor thread, so it is also read there.
        checkpoints = batch_consumer.in_flight_checkpoints
        completed_sequence_number = await self._run_in_executor(
            lambda: min(
                (checkpoint.sequence_number - 1 for checkpoint in checkpoints.copy()),
                default=self.shared_index.last_sequence_number,
            )
        )
        membership, topic_partition = batch_consumer.membership, self.tailer.topic_partition
        # Use the high watermark: a committed record may follow another worker's open transaction.
        end_offset = (await uncommitted_consumer.end_offsets([topic_partition]))[topic_partition]
        self.tailer.check_truncation(end_offset)
        self._watermarks.append(_Watermark(end_offset, completed_sequence_number, membership))
        if not await self.sync_index(reader):
            return False
        reached_watermark = None
        while self._watermarks and self._watermarks[0].end_offset <= self.tailer.position:
            reached_watermark = self._watermarks.popleft()
        if reached_watermark:
            await self._run_in_executor(
                partial(self.shared_index.resolve_pending, reached_watermark.sequence_number)
            )
            self._synced_membership = reached_watermark.membership
        if membership and self._synced_membership is membership:
            await self._reprocess_orphans(reader, batch_consumer, membership, settings_hash)
            self._roll_idle_segment(batch_consumer, membership)
        return True

    async def _apply_records(self, records: list[ConsumerRecord]) -> None:
        await self._run_in_executor(partial(self.shared_index.load_records, records))
        if records:
            is_roll_record = records[-1].key == SEGMENT_ROLL_KEY
            self._idle_segments.track_record(records[-1], needs_compaction=not is_roll_record)

    async def _reprocess_orphans(
        self,
        reader: RangeReader,
        batch_consumer: BatchConsumer,
        membership: GroupMembership,
        settings_hash: int,
    ) -> None:
        state = (
            self.tailer.position,
            self.shared_index.last_sequence_number,
            self.shared_index.pending_count,
            membership,
            settings_hash,
        )
        if state == self._last_scanned_state or time.monotonic() < self._next_scan_at:
            return
        assigned_partitions, other_partitions = batch_consumer.get_partition_ownership()
        if not assigned_partitions:
            return
        # The worker with the first partition also reprocesses duplicates from partitions that no
        # longer exist.
        exclude_owners = min(assigned_partitions) == min([*assigned_partitions, *other_partitions])
        owner_ids = [
            compute_owner_id(*topic_partition)
            for topic_partition in (other_partitions if exclude_owners else assigned_partitions)
        ]

        def scan_for_orphans() -> list[int]:
            started_at = time.monotonic()
            offsets = self.shared_index.index.find_orphans(
                settings_hash, owner_ids, exclude_owners=exclude_owners
            )
            self._next_scan_at = (
                started_at + (time.monotonic() - started_at) / _MAX_SCAN_TIME_FRACTION
            )
            return offsets

        offsets = await self._run_in_executor(scan_for_orphans)
        self._last_scanned_state = None if offsets else state
        if duplicates := offsets and await reader.read_offsets(
            self.tailer.topic_partition, offsets[:_MAX_BATCH_RECORDS], _MAX_BATCH_BYTES
        ):
            batch_consumer.inject_batch(
                OrphanBatch(duplicates), membership, size=_sum_value_sizes(duplicates)
            )

    def _roll_idle_segment(
        self, batch_consumer: BatchConsumer, membership: GroupMembership
    ) -> None:
        """Roll an idle topic's active segment, which compaction never cleans."""
        if self._idle_segments.find_overdue_records(self.topic_config):
            tombstone = build_tombstone(self.tailer.topic_partition.topic, SEGMENT_ROLL_KEY)
            batch_consumer.inject_batch(OutputBatch(state_outputs=[tombstone]), membership)


def _sum_value_sizes(records: list[ConsumerRecord]) -> int:
    return sum(len(record.value or b"") for record in records)
