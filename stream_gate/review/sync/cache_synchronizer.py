"""Synchronizes the cache with Kafka: the decisions, then the topic's records, then the input."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager

from aiokafka import ConsumerRecord, TopicPartition
from pydantic import ValidationError

from stream_gate.kafka.reader import OffsetRanges
from stream_gate.kafka.topic_tailer import get_unread_ranges
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.review.scope import QUEUE_SCOPE, Scope
from stream_gate.review.store.record_store import RecordStore
from stream_gate.review.sync.cluster import ClusterClient, InputPartition
from stream_gate.review.sync.input_watcher import InputWatcher
from stream_gate.review.sync.record_importer import RecordImporter
from stream_gate.review.sync.sync_progress import SyncProgress
from stream_gate.review.sync.version_tracker import DocumentVersion, VersionEffect, VersionTracker
from stream_gate.topics.commit_metadata import is_topic_recreated
from stream_gate.topics.routing import Envelope
from stream_gate.topics.state.decision_record import CHECKPOINT_KEY, Checkpoint, Decision

log = logging.getLogger(__name__)

_STALE_AFTER_SECONDS = 20.0
_INITIAL_COMMIT_INTERVAL_SECONDS = 2.0


class CacheSynchronizer:
    """Reads Kafka into the cache. Each batch and its offset commit in one SQLite transaction."""

    def __init__(
        self,
        cluster: ClusterClient,
        store: RecordStore,
        scope: Scope,
        get_pipeline: Callable[[], Pipeline],
    ) -> None:
        self.synced_at: float | None = None
        self._next_commit_time = 0.0
        self._cluster = cluster
        self._store = store
        self._scope = scope
        self._database = store.database
        self._version_tracker = VersionTracker(store, cluster.settings.topics.identity)
        self._input_watcher = InputWatcher(store, self._version_tracker, get_pipeline)
        self._importer = RecordImporter(
            cluster, store, scope, self._version_tracker, self._input_watcher
        )
        self.progress = SyncProgress(cluster, store.database, self._input_watcher)
        self._decisions_partition = TopicPartition(cluster.settings.topics.decisions, 0)

    @property
    def is_stale(self) -> bool:
        return time.time() - (self.synced_at or 0) > _STALE_AFTER_SECONDS

    async def sync_cache(self) -> None:
        cluster, store = self._cluster, self._store
        partitions = await cluster.list_partitions(store.topic)
        full_ranges = await cluster.fetch_offset_ranges([self._decisions_partition, *partitions])
        if await self._has_recreated_topic(full_ranges):
            log.warning("The topics were re-created. Rebuilding the cache.")
            with self._database:
                store.clear()
        await self._read_decision_range(full_ranges[self._decisions_partition])
        offset_ranges = self._scope.restrict_ranges(
            {topic_partition: full_ranges[topic_partition] for topic_partition in partitions}
        )
        with self._database:
            if self._scope is QUEUE_SCOPE:
                self.progress.import_checkpoint()
            expired_count = sum(
                store.expire_items(topic_partition.partition, offset_range.start)
                for topic_partition, offset_range in offset_ranges.items()
            )
        if expired_count and self._scope is QUEUE_SCOPE:
            log.warning("%d quarantined documents expired from %s.", expired_count, store.topic)
        await self._read_records(offset_ranges)
        await self.read_inputs()
        self.synced_at = time.time()

    async def read_decisions(self) -> int:
        """Read the decisions topic to its end, and return the end offset."""
        (offset_range,) = (
            await self._cluster.fetch_offset_ranges([self._decisions_partition])
        ).values()
        await self._read_decision_range(offset_range)
        return offset_range.stop

    async def read_inputs(self) -> None:
        """Read the watched input partitions to their ends, and apply newer versions."""
        cluster, watcher = self._cluster, self._input_watcher
        with self._database:
            watcher.remove_idle_watches()
        for topic_partition, offset in watcher.get_pending_rechecks():
            record = await cluster.reader.read_record(topic_partition, offset)
            await cluster.decode_registry_records([record] if record else [])
            with self._database:
                watcher.recheck_record(topic_partition, offset, record)
        input_partitions = await cluster.fetch_input_partitions(watcher.get_positions())
        with self._database:
            unread_ranges = {
                topic_partition: watcher.resume_watch(topic_partition, input_partition)
                for topic_partition, input_partition in input_partitions.items()
            }
        async with aclosing(cluster.reader.iter_chunks(unread_ranges)) as chunks:
            async for topic_partition, records, next_offset in chunks:
                await cluster.decode_registry_records(records)
                with self._batch_transaction():
                    watcher.scan_records(topic_partition, records, next_offset)
        self._database.commit()

    async def _read_decision_range(self, offset_range: range) -> None:
        def apply_batch(
            topic_partition: TopicPartition, records: list[ConsumerRecord], next_offset: int
        ) -> None:
            with self._database:
                for record in records:
                    try:
                        if record.key == CHECKPOINT_KEY:
                            self.progress.save_checkpoint(
                                "latest", Checkpoint.model_validate_json(record.value)
                            )
                        else:
                            self._apply_decision(Decision.model_validate_json(record.value))
                    except ValidationError:
                        log.warning(
                            "%s offset %d is not a valid decision. Skipping it.",
                            topic_partition.topic,
                            record.offset,
                        )
                self.progress.save_position(topic_partition, [], next_offset)

        await self._cluster.reader.read_ranges(
            get_unread_ranges(
                {self._decisions_partition: offset_range}, self.progress.load_positions()
            ),
            apply_batch,
        )

    def _apply_decision(self, decision: Decision) -> None:
        self._store.apply_decision(decision, is_published=True)
        if decision.replaces and (subject := decision.subject):
            version = DocumentVersion(subject.source, subject.key, subject.own_id)
            self._version_tracker.persist_version(version, VersionEffect.REPLACES)

    async def _read_records(self, offset_ranges: OffsetRanges) -> None:
        """Read `offset_ranges`, pausing to fetch the offsets of each newly referenced input."""
        input_partitions: dict[TopicPartition, InputPartition] = {}
        while unknown_partitions := await self._read_until_unknown_input(
            get_unread_ranges(offset_ranges, self.progress.load_positions()), input_partitions
        ):
            topics = {topic_partition.topic for topic_partition in unknown_partitions}
            sibling_partitions = [
                topic_partition
                for topic in topics
                for topic_partition in await self._cluster.list_partitions(topic)
            ]
            input_partitions |= await self._cluster.fetch_input_partitions(
                {*unknown_partitions, *sibling_partitions}
            )

    async def _read_until_unknown_input(
        self, unread_ranges: OffsetRanges, input_partitions: dict[TopicPartition, InputPartition]
    ) -> set[TopicPartition]:
        async with aclosing(self._cluster.reader.iter_chunks(unread_ranges)) as chunks:
            async for topic_partition, records, next_offset in chunks:
                judged_records = JudgedRecord.from_messages(records, self._store.settings)
                envelopes = [
                    judged_record.envelope if judged_record else Envelope.from_output(record)
                    for record, judged_record in zip(records, judged_records, strict=True)
                ]
                source_partitions = {TopicPartition(*envelope.source[:2]) for envelope in envelopes}
                if unknown_partitions := source_partitions - input_partitions.keys():
                    return unknown_partitions
                with self._batch_transaction():
                    verified_end_offset = self.progress.load_checkpoint("adopted").held.get(
                        topic_partition.partition, 0
                    )
                    self._importer.apply_records(
                        records, judged_records, input_partitions, verified_end_offset
                    )
                    self.progress.save_index_topic(records)
                    self.progress.save_position(topic_partition, records, next_offset)
        return set()

    @contextmanager
    def _batch_transaction(self) -> Iterator[None]:
        """Commit after the block, or roll back if it raises.

        During the initial sync the cache has no readers, so several batches share a transaction. A
        commit writes every changed index page, and each document changes several.
        """
        try:
            yield
        except BaseException:
            self._database.rollback()
            raise
        if self.synced_at or time.monotonic() > self._next_commit_time:
            self._database.commit()
            self._next_commit_time = time.monotonic() + _INITIAL_COMMIT_INTERVAL_SECONDS

    async def _has_recreated_topic(self, offset_ranges: OffsetRanges) -> bool:
        """Return whether a topic was deleted and recreated since the cache was built."""
        rows = self._database.execute("SELECT * FROM positions").fetchall()
        for topic, partition, position, last_offset, last_time, topic_id in rows:
            topic_partition = TopicPartition(topic, partition)
            has_new_topic_id = is_topic_recreated(topic_id, self._cluster.get_topic_id(topic))
            if has_new_topic_id or position > offset_ranges.get(topic_partition, range(0)).stop:
                return True
            if not topic_id and self.synced_at is None and last_offset is not None:
                last_record = await self._cluster.reader.read_record(topic_partition, last_offset)
                if last_record and last_record.timestamp != last_time:
                    return True
        return False
