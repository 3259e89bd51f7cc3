"""The consumer side of a session: partition assignment, batch fetching and offset commits."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple, Protocol

from aiokafka import (
    AIOKafkaConsumer,
    ConsumerRebalanceListener,
    ConsumerRecord,
    TopicPartition,
    errors,
)

from stream_gate.kafka.private import fencing, internals
from stream_gate.kafka.private.internals import GroupMembership
from stream_gate.runtime.tasks import gather_or_cancel, run_until_first_completed
from stream_gate.topics.commit_metadata import attach_commit_metadata
from stream_gate.worker.batch import MAX_BATCH_BYTES, Checkpoint, ConsumedBatch, InputBatch
from stream_gate.worker.consumer_group import check_group_ownership, wait_for_old_workers
from stream_gate.worker.metrics.worker_metrics import WorkerMetrics
from stream_gate.worker.repartition_purger import RepartitionPurger
from stream_gate.worker.settings import WorkerSettings
from stream_gate.worker.start_offsets import StartOffsetResolver
from stream_gate.worker.startup_check import StartupCheck

log = logging.getLogger(__name__)

# Enough to keep the batch processor busy during a transaction's round trips.
MAX_IN_FLIGHT_BYTES = 24 * 2**20
# Fetching pauses while a batch of this size is in flight, so the largest records are processed one
# at a time.
_LARGE_BATCH_BYTES = 8 * 2**20
# The size that is allowed for the text which a partial update is joined with.
_JOINED_TEXT_BYTES = 2**16
# A rebalance waits this long for batches to be judged, and then leaves them to the next owner.
_REVOKE_GRACE_SECONDS = 5.0
_COMMIT_INTERVAL_SECONDS = 0.1
_IDLE_CHECK_INTERVAL_SECONDS = 0.5


class PartitionState(Protocol):
    """The state that must be ready before the records of an assignment are consumed."""

    async def restore_partitions(
        self, partitions: Collection[int], verify_ownership: Callable[[], Awaitable[None]]
    ) -> None: ...

    async def fetch_end_offsets(
        self, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, int]:
        """Return the end offsets of `partitions`, including open transactions."""


class _InjectedBatch(NamedTuple):
    batch: ConsumedBatch
    membership: GroupMembership
    size: int


class BatchConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """A consumer of input batches, with a limit on the bytes in flight.

    Before a partition is revoked, every batch fetched from it is committed, or is discarded before
    it has any output.
    """

    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        settings: WorkerSettings,
        topic_ids: Mapping[str, str],
        startup_check: StartupCheck,
        state: PartitionState,
        purger: RepartitionPurger,
        metrics: WorkerMetrics,
    ) -> None:
        self.start_offset_resolver = StartOffsetResolver(
            consumer, settings, topic_ids, startup_check, metrics
        )
        self._state = state
        self._topic_ids = topic_ids
        self._topics = [*settings.topics.inputs, settings.topics.repartition]
        self._placeholder = (settings.fields.record_format.unchanged_placeholder or "").encode()
        self._consumer = consumer
        self._settings = settings
        self._metrics = metrics
        self.membership: GroupMembership | None = None
        self.has_joined = False
        self.in_flight_checkpoints: set[Checkpoint] = set()
        self.unprocessed_checkpoints: set[Checkpoint] = set()
        # For each active partition: the next offset to fetch, and the next offset to acknowledge.
        self._fetched_offsets: dict[TopicPartition, int] = {}
        self.acknowledged_offsets: dict[TopicPartition, int] = {}
        self._uncommitted_offsets: dict[TopicPartition, int] = {}
        self._purger = purger
        self._commit_lock = asyncio.Lock()
        self._state_changed = asyncio.Event()
        self._is_stopping = False
        self._next_idle_check_at = 0.0
        self._injected_batch: _InjectedBatch | None = None
        self._failure: asyncio.Future[None] = asyncio.Future()
        consumer.subscribe(self._topics, listener=self)

    async def run(self) -> None:
        """Start newly assigned partitions and commit offsets. Raise if the consumer fails."""
        await run_until_first_completed(
            self._start_partitions(),
            self._commit_periodically(),
            self._purger.run(),
            self._wait_for_failure(),
        )

    async def consume_batch(self) -> tuple[Checkpoint, ConsumedBatch]:
        """Return the next batch, once the bytes in flight are below `MAX_IN_FLIGHT_BYTES`."""
        while True:
            while self._is_stopping or self._is_at_capacity:
                await self._wait_for_state_change()
            injected, self._injected_batch = self._injected_batch, None
            if injected and injected.membership is self.membership and self._fetched_offsets:
                # An injected batch advances no offset. It recommits one, so that the group
                # coordinator can fence its transaction.
                offsets = dict([next(iter(self._fetched_offsets.items()))])
                checkpoint = Checkpoint(offsets, injected.size, injected.membership)
                return self._track_checkpoint(checkpoint), injected.batch
            try:
                records, size = await internals.poll_records(
                    self._consumer, MAX_BATCH_BYTES, 250, self._estimate_record_size
                )
            except errors.OffsetOutOfRangeError as error:
                await self._skip_lost_offsets(error.args[0])
                continue
            if self.membership is None:
                continue  # The next owner starts from the committed offsets.
            offsets = self._advance_offsets(
                {(record.topic, record.partition) for record in records}
            )
            if offsets:
                self._purger.check_groups(records)
                checkpoint = Checkpoint(offsets, size, self.membership)
                return self._track_checkpoint(checkpoint), InputBatch(records)

    def inject_batch(
        self, batch: ConsumedBatch, membership: GroupMembership, size: int = 0
    ) -> None:
        """Queue `batch`, of `size` bytes, which does not come from an input topic.

        It is discarded if a rebalance ends `membership` first.
        """
        self._injected_batch = _InjectedBatch(batch, membership, size)

    def get_partition_ownership(self) -> tuple[set[TopicPartition], set[TopicPartition]]:
        """Return the partitions that are assigned to this worker, and those that are not."""
        get_partition_numbers = self._consumer.partitions_for_topic
        assigned_partitions = self._consumer.assignment()
        all_partitions = {
            TopicPartition(topic, partition_number)
            for topic in self._topics
            for partition_number in get_partition_numbers(topic) or ()
        }
        return set(assigned_partitions), all_partitions - assigned_partitions

    def acknowledge_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Record that all outputs up to `checkpoint` are delivered, and schedule its commit."""
        self.in_flight_checkpoints.remove(checkpoint)
        self.acknowledged_offsets |= checkpoint.offsets
        # With exactly-once, the transaction has committed the offsets.
        if self._settings.exactly_once:
            self._purger.add_committed_offsets(checkpoint.offsets)
        else:
            self._uncommitted_offsets |= checkpoint.offsets
        self._metrics.in_flight_bytes.set(self._bytes_in_flight)
        self._state_changed.set()

    async def drain(self) -> None:
        """Stop fetching permanently, and wait until all fetched records are committed."""
        self._is_stopping = True
        await self._release_partitions()

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        try:
            async with asyncio.timeout(self._settings.rebalance_timeout):
                await run_until_first_completed(
                    self._release_partitions(), self._discard_slow_batches()
                )
        except (errors.KafkaError, TimeoutError) as error:
            self.fail_session(error)  # aiokafka would only log the error and continue.

    def fail_session(self, error: BaseException) -> None:
        """Stop fetching, and make `run` raise `error`."""
        self._is_stopping = True
        self._discard_unprocessed_batches()
        if not self._failure.done():
            self._failure.set_exception(error)

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        # This callback blocks heartbeats, so a separate task fetches the start offsets.
        for partition in assigned:
            self._consumer.seek(partition, 0)
        self._consumer.pause(*assigned)
        if not self._is_stopping:
            self.membership, self.has_joined = internals.get_membership(self._consumer), True
            self._state_changed.set()
            log.info(
                "Assigned %d input partitions in the group %s.",
                sum(topic in self._settings.topics.inputs for topic, _ in assigned),
                self._settings.group,
            )

    @property
    def _bytes_in_flight(self) -> int:
        return sum(checkpoint.size for checkpoint in self.in_flight_checkpoints)

    @property
    def _is_at_capacity(self) -> bool:
        has_large_batch = any(
            checkpoint.size >= _LARGE_BATCH_BYTES for checkpoint in self.in_flight_checkpoints
        )
        return has_large_batch or self._bytes_in_flight >= MAX_IN_FLIGHT_BYTES

    def _track_checkpoint(self, checkpoint: Checkpoint) -> Checkpoint:
        self.in_flight_checkpoints.add(checkpoint)
        self.unprocessed_checkpoints.add(checkpoint)
        self._metrics.in_flight_bytes.set(self._bytes_in_flight)
        return checkpoint

    def _estimate_record_size(self, record: ConsumerRecord) -> int:
        is_partial = self._placeholder and self._placeholder in (record.value or b"")
        return internals.estimate_record_size(record) + (_JOINED_TEXT_BYTES if is_partial else 0)

    async def _discard_slow_batches(self) -> None:
        await asyncio.sleep(_REVOKE_GRACE_SECONDS)
        self._discard_unprocessed_batches()
        await asyncio.Future()

    def _discard_unprocessed_batches(self) -> None:
        self.in_flight_checkpoints -= self.unprocessed_checkpoints
        self.unprocessed_checkpoints.clear()
        self._state_changed.set()

    async def _wait_for_state_change(self) -> None:
        self._state_changed.clear()
        await self._state_changed.wait()

    async def _wait_for_failure(self) -> None:
        await asyncio.shield(self._failure)

    async def _release_partitions(self) -> None:
        self.membership = None
        self._state_changed.set()
        while self.in_flight_checkpoints:
            await self._wait_for_state_change()
        await self._commit_offsets()
        self._fetched_offsets, self.acknowledged_offsets = {}, {}
        self._metrics.set_lag({})

    def _advance_offsets(
        self, fetched_partitions: Collection[tuple[str, int]]
    ) -> dict[TopicPartition, int]:
        """Update and return the offsets that have advanced since the last call.

        Idle partitions are also checked periodically, since transaction markers and aborted records
        advance an offset without returning a record.
        """
        partitions: Collection[TopicPartition] = [
            TopicPartition(*topic_partition) for topic_partition in fetched_partitions
        ]
        if time.monotonic() > self._next_idle_check_at:
            self._next_idle_check_at = time.monotonic() + _IDLE_CHECK_INTERVAL_SECONDS
            partitions = self._fetched_offsets
        positions = {
            partition: internals.get_position(self._consumer, partition) for partition in partitions
        }
        advanced_offsets = {
            partition: offset
            for partition, offset in positions.items()
            if offset != self._fetched_offsets[partition]
        }
        self._fetched_offsets |= advanced_offsets
        return advanced_offsets

    @property
    def is_consuming(self) -> bool:
        """Whether the state is restored, and at least one partition is started."""
        return bool(self.membership and self._fetched_offsets)

    def is_assigned(self, topic: str, partition: int) -> bool:
        return TopicPartition(topic, partition) in self._consumer.assignment()

    def get_lag(self) -> dict[tuple[str, int], int]:
        """Return each partition's lag, as of the last fetch."""
        offsets = self.acknowledged_offsets if self.membership else {}
        end_offsets = {
            partition: self._consumer.last_stable_offset(partition) or 0 for partition in offsets
        }
        return {
            partition: max(end_offset - offsets[partition], 0)
            for partition, end_offset in end_offsets.items()
        }

    async def _start_partitions(self) -> None:
        while True:
            if membership := self.membership:
                await run_until_first_completed(
                    self._start_topics(membership), self._wait_for_membership_change(membership)
                )
            await self._wait_for_membership_change(membership)

    async def _wait_for_membership_change(self, membership: GroupMembership | None) -> None:
        while self.membership is membership:
            await self._wait_for_state_change()

    async def _start_topics(self, membership: GroupMembership) -> None:
        await check_group_ownership(self._settings)
        await wait_for_old_workers(self._settings)
        assignment = self._consumer.assignment()
        repartition_topic = self._settings.topics.repartition
        partitions_by_topic = {
            topic: [partition for partition in assignment if partition.topic == topic]
            for topic in self._topics
        }
        state_partitions = partitions_by_topic.pop(repartition_topic)
        restored_event = asyncio.Event()

        async def start_state() -> None:
            offsets = await self.start_offset_resolver.fetch_start_offsets(
                repartition_topic, state_partitions
            )
            await self._state.restore_partitions(
                [partition for _, partition in state_partitions],
                partial(fencing.verify_membership, self._consumer, membership),
            )
            self._resume_partitions(membership, offsets)
            restored_event.set()

        async def start_input(topic: str, partitions: list[TopicPartition]) -> None:
            offsets = await self.start_offset_resolver.fetch_start_offsets(topic, partitions)
            await restored_event.wait()
            # The previous owner may have forwarded earlier versions of the same documents.
            end_offsets = await self._state.fetch_end_offsets(state_partitions)
            for partition, end_offset in end_offsets.items():
                while self._fetched_offsets.get(partition, 0) < end_offset:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
            self._resume_partitions(membership, offsets)

        await gather_or_cancel(
            start_state(),
            *(start_input(*entry) for entry in partitions_by_topic.items() if entry[1]),
        )

    def _resume_partitions(
        self, membership: GroupMembership, offsets: Mapping[TopicPartition, int]
    ) -> None:
        if self.membership is membership:
            self._purger.add_committed_offsets(offsets)
            for partition, offset in offsets.items():
                self._fetched_offsets[partition] = self.acknowledged_offsets[partition] = offset
                self._consumer.seek(partition, offset)
            self._consumer.resume(*offsets)

    async def _skip_lost_offsets(self, requested_offsets: dict[TopicPartition, int]) -> None:
        membership = self.membership
        start_offsets = await self._consumer.beginning_offsets(list(requested_offsets))
        if membership is None or self.membership is not membership:
            return
        for partition, offset in requested_offsets.items():
            self.start_offset_resolver.report_lost_offsets(
                partition, offset, start_offsets[partition]
            )
            self._consumer.seek(partition, start_offsets[partition])

    async def _commit_periodically(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_INTERVAL_SECONDS)
            await self._commit_offsets()

    async def _commit_offsets(self) -> None:
        async with self._commit_lock:
            if offsets := self._uncommitted_offsets.copy():
                prefix = self._settings.topics.prefix
                await self._consumer.commit(
                    attach_commit_metadata(offsets, prefix, self._topic_ids)
                )
                self._purger.add_committed_offsets(offsets)
                self._uncommitted_offsets = dict(
                    self._uncommitted_offsets.items() - offsets.items()
                )
