"""The producer side of a session: it writes batches and waits for the broker's acknowledgement."""

import time
from collections.abc import Collection, Mapping, Sequence

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors

from stream_gate.kafka.failures import TopicRecreatedError
from stream_gate.kafka.output_records import OutputRecord
from stream_gate.kafka.private import fencing, metadata
from stream_gate.kafka.private.internals import GroupMembership, get_transaction_error
from stream_gate.kafka.writer import write_outputs
from stream_gate.topics.commit_metadata import attach_commit_metadata, is_topic_recreated
from stream_gate.topics.routing import Router
from stream_gate.worker.batch import Checkpoint, OutputBatch
from stream_gate.worker.settings import WorkerSettings


class BatchProducer:
    """Writes output batches, in a transaction with their offsets if `exactly_once` is set."""

    def __init__(
        self,
        producer: AIOKafkaProducer,
        consumer: AIOKafkaConsumer,
        settings: WorkerSettings,
        router: Router,
    ) -> None:
        self._producer = producer
        self._consumer = consumer
        self._settings = settings
        self._router = router
        self._membership_valid_until = 0.0

    async def deliver_batches(self, checkpoints: Sequence[Checkpoint], batch: OutputBatch) -> None:
        """Write `batch`, and wait until the broker acknowledges it.

        Its `checkpoints` are in order and share one membership, since a rebalance waits for
        in-flight batches.
        """
        membership = checkpoints[0].membership
        offsets = {
            topic_partition: offset
            for checkpoint in checkpoints
            for topic_partition, offset in checkpoint.offsets.items()
        }
        # Fetches use the topic name, so verify that the topic has not been re-created since.
        *_, last_partition = checkpoints[-1].offsets
        leader_node = metadata.get_partition_leader(self._consumer, last_partition)
        await self.verify_topic_ids({topic for topic, _ in offsets}, leader_node)
        if self._settings.exactly_once:
            row_offsets = await self._write_in_transaction(batch, offsets, membership)
        else:
            # A worker that was paused or disconnected must not overwrite the new owner's outputs
            # with stale versions.
            if (now := time.monotonic()) > self._membership_valid_until:
                await fencing.verify_membership(self._consumer, membership)
                self._membership_valid_until = now + self._settings.session_timeout / 2
            row_offsets = await self._write_batch(batch)
        for updates in batch.row_updates:
            updates.mark_delivered(row_offsets)

    async def verify_topic_ids(self, names: Collection[str], node: int | None = None) -> None:
        """Raise if a topic in `names` was deleted or re-created since the session began."""
        topic_ids = await metadata.fetch_topic_ids(self._producer, names, node)
        for name in names:
            if name not in topic_ids or is_topic_recreated(
                topic_ids[name], self._router.topic_ids[name]
            ):
                raise TopicRecreatedError(f"{name} was deleted")

    async def _write_in_transaction(
        self,
        batch: OutputBatch,
        offsets: Mapping[TopicPartition, int],
        membership: GroupMembership,
    ) -> dict[int, int]:
        commits = attach_commit_metadata(
            offsets, self._settings.topics.prefix, self._router.topic_ids
        )
        try:
            await self._producer.begin_transaction()
            row_offsets = await self._write_batch(batch)
            # Add the offsets after the writes: a broker rejects writes while their transaction's
            # state is being updated.
            await fencing.add_offsets(self._producer, commits, membership)
            await self._producer.commit_transaction()
        except errors.KafkaError, AssertionError:
            # After a transaction fails, later calls raise errors that hide the root cause.
            if cause := get_transaction_error(self._producer):
                raise cause from cause.__cause__
            raise
        return row_offsets

    async def _write_batch(self, batch: OutputBatch) -> dict[int, int]:
        """Write the outputs of `batch`, then its state. Return the latter's offsets by `id`."""
        offsets = await self._write_records(batch.outputs)
        row_records = [
            record
            for updates in batch.row_updates
            for record in updates.build_records(self._router, offsets)
        ]
        return await self._write_records([*row_records, *batch.state_outputs])

    async def _write_records(self, records: Sequence[OutputRecord]) -> dict[int, int]:
        is_transactional = self._settings.exactly_once
        offsets = await write_outputs(
            self._producer, records, self._router, transactional=is_transactional
        )
        return dict(zip(map(id, records), offsets, strict=True))
