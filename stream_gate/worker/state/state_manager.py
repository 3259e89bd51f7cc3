"""Restoration and tailing of a worker's state from the state, decisions and duplicates topics."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import QualityAction
from stream_gate.kafka.admin import TopicMetadata, describe_topics, ensure_topics, may_be_compacted
from stream_gate.kafka.failures import TopicRecreatedError
from stream_gate.kafka.output_records import OutputTopic
from stream_gate.kafka.private import metadata
from stream_gate.kafka.private.internals import run_client
from stream_gate.kafka.reader import RangeReader, open_reader
from stream_gate.kafka.topic_tailer import TopicTailer
from stream_gate.pipeline.steps.deduplication import Deduplicator
from stream_gate.policy.duplicates import DuplicatesConfig
from stream_gate.runtime.tasks import ThreadRunner, run_until_first_completed
from stream_gate.topics import provisioning
from stream_gate.topics.routing import Router
from stream_gate.topics.state.duplicate_record import DUPLICATES_TOPIC_CONFIG
from stream_gate.topics.state.field_digests import FieldDigester
from stream_gate.topics.state.restorer import StateRestorer
from stream_gate.topics.state.row import Location
from stream_gate.worker.batch import DueBatch
from stream_gate.worker.batch_consumer import BatchConsumer
from stream_gate.worker.metrics.worker_metrics import WorkerMetrics
from stream_gate.worker.settings import WorkerSettings
from stream_gate.worker.state import text_reader
from stream_gate.worker.state.decision_cache import DecisionCache
from stream_gate.worker.state.decision_reader import DecisionReader
from stream_gate.worker.state.document_store import DocumentStore
from stream_gate.worker.state.duplicate_reprocessor import (
    DuplicateReprocessor,
)
from stream_gate.worker.state.shared_index import SharedDuplicateIndex
from stream_gate.worker.state.state_lookup import StateLookup

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.5
_DEFAULT_DEDUP_CONFIG = DuplicatesConfig(scope="none")


class StateManager:
    """The owner of a worker's state.

    `get_deduplicator` returns the active policy's deduplicator, or None.
    """

    _router: Router
    _reader: RangeReader
    _uncommitted_reader: RangeReader
    # A `read_uncommitted` consumer for metadata and end offsets.
    _probe_consumer: AIOKafkaConsumer

    def __init__(
        self,
        settings: WorkerSettings,
        digester: FieldDigester,
        get_deduplicator: Callable[[], Deduplicator | None],
        metrics: WorkerMetrics,
        run_in_executor: ThreadRunner,
    ) -> None:
        self._store = DocumentStore(int(settings.max_stale * 1000))
        self.state_lookup = StateLookup(self._store, DecisionCache(settings.topics.identity))
        self._settings, self._digester = settings, digester
        self._topics, self._connection = settings.topics, settings.connection
        self._get_deduplicator = get_deduplicator
        self._metrics = metrics
        self._run_in_executor = run_in_executor
        self._decision_reader = DecisionReader(
            settings,
            lambda records: run_in_executor(partial(self.state_lookup.load_decisions, records)),
            metrics,
        )
        self._reprocessor: DuplicateReprocessor | None = None
        self._cached_duplicates_topic: tuple[TopicMetadata, OutputTopic] | None = None
        self._duplicates_topic_id: str | None = None
        self._can_describe_duplicates = True

    @asynccontextmanager
    async def restore_state(self, router: Router) -> AsyncIterator[Router]:
        """Restore the state for one session.

        Yield `router` with the duplicates topic, if it exists.
        """
        self._router = router
        open_cluster_reader = partial(open_reader, self._connection)
        probe_consumer = self._connection.create_consumer(isolation_level="read_uncommitted")
        async with (
            open_cluster_reader() as self._reader,
            open_cluster_reader(isolation_level="read_uncommitted") as self._uncommitted_reader,
            run_client(probe_consumer) as self._probe_consumer,
        ):
            await self._check_state_topics()
            await self.read_decisions()
            self._router = await self._restore_duplicates(router)
            yield self._router

    async def restore_partitions(
        self, partitions: Collection[int], verify_ownership: Callable[[], Awaitable[None]]
    ) -> None:
        """Load the rows of the state `partitions`, and rebuild those that are missing."""
        store, topic, started_at = self._store, self._topics.state, time.monotonic()
        await self._run_in_executor(partial(store.assign_partitions, self._router, partitions))
        timeout = self._settings.transaction_timeout + self._connection.request_timeout
        async with open_reader(self._connection, timeout=timeout) as reader:
            restorer = StateRestorer(
                connection=self._connection,
                router=self._router,
                fields=self._settings.fields,
                digester=self._digester,
                cache=store.cache,
                reader=reader,
                uncommitted_reader=self._uncommitted_reader,
                run_on_cache_thread=self._run_in_executor,
                verify_ownership=verify_ownership,
            )
            await restorer.load_partitions(partitions)
            if damaged_count := len(store.cache.damaged_keys):
                self._metrics.damaged_rows.inc(damaged_count)
                log.error(
                    "state_damaged: rebuilding %d unreadable rows of %s.", damaged_count, topic
                )
            if incomplete_partitions := restorer.find_incomplete_partitions(partitions):
                if rebuilt_count := await restorer.rebuild_partitions(incomplete_partitions):
                    log.warning("Built %d rows of %s from the output topics.", rebuilt_count, topic)
                await restorer.load_partitions(partitions)
        await self._run_in_executor(store.reset_review_writes)
        row_count, _ = await self._run_in_executor(store.cache.count_rows)
        log.info(
            "Loaded %d rows from %s in %.1f s.", row_count, topic, time.monotonic() - started_at
        )

    async def fetch_end_offsets(
        self, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, int]:
        offset_ranges = await self._uncommitted_reader.fetch_offset_ranges(partitions)
        return {partition: offsets.stop for partition, offsets in offset_ranges.items()}

    async def read_locations(
        self, locations: Sequence[Location]
    ) -> Mapping[tuple[int, int, int], ConsumerRecord]:
        # A row refers only to committed records, so no open transaction needs to be waited for.
        return await text_reader.read_locations(self._uncommitted_reader, self._router, locations)

    async def run(self, batch_consumer: BatchConsumer) -> None:
        """Tail the state topics until the session must restart, then drain `batch_consumer`."""
        await run_until_first_completed(
            self._tail_duplicates(batch_consumer), self._poll_rows(batch_consumer)
        )

    async def _poll_rows(self, batch_consumer: BatchConsumer) -> None:
        """Apply review's writes to the rows, and schedule the rows that are due."""

        def sync_rows() -> tuple[bool, tuple[int, dict[str, int]]]:
            now = int(time.time() * 1000)
            self._store.sync_rows(self._router, now)
            return bool(self._store.find_due_keys(now, 1)), self._store.cache.count_rows()

        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            if not self._decision_reader.has_leader:
                await self._decision_reader.check_leader()
            await self.read_decisions()
            if batch_consumer.is_consuming and (membership := batch_consumer.membership):
                has_due_rows, row_counts = await self._run_in_executor(sync_rows)
                self._metrics.set_row_counts(*row_counts)
                if has_due_rows:
                    batch_consumer.inject_batch(DueBatch(), membership)
            else:
                self._metrics.set_row_counts(0, {})

    async def _tail_duplicates(self, batch_consumer: BatchConsumer) -> None:
        while await self._check_state_topics() and (
            self._reprocessor or not self._get_deduplicator()
        ):
            if reprocessor := self._reprocessor:
                deduplicator = self._get_deduplicator()
                reprocessor.shared_index.capacity = self._dedup_config.max_documents
                settings_hash = deduplicator.config_hash if deduplicator else 0
                if not await reprocessor.poll_once(
                    self._reader, self._probe_consumer, batch_consumer, settings_hash
                ):
                    break
                self._update_metrics(reprocessor.shared_index)
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        log.info("Reconnecting to load %s.", self._topics.duplicates)
        await batch_consumer.drain()

    async def read_decisions(self) -> None:
        """Read new decisions. Call it after each fetch, so that they apply to its records."""
        await self._decision_reader.read_decisions(self._reader, self._probe_consumer)

    @property
    def _dedup_config(self) -> DuplicatesConfig:
        return (
            deduplicator.config
            if (deduplicator := self._get_deduplicator())
            else _DEFAULT_DEDUP_CONFIG
        )

    async def _check_state_topics(self) -> bool:
        """Return False if the duplicates topic was created. Raise if a state topic was deleted."""
        decisions_topic, duplicates_topic = self._topics.decisions, self._topics.duplicates
        # Request only authorized topics, since the broker logs each denied request.
        topic_names = [decisions_topic] * bool(self._decision_reader.tailer) + [
            duplicates_topic
        ] * self._can_describe_duplicates
        topic_ids = (
            await metadata.fetch_topic_ids(self._probe_consumer, topic_names) if topic_names else {}
        )
        if (
            decisions_topic in topic_names
            and self._decision_reader.tailer
            and topic_ids.get(decisions_topic) != self._decision_reader.tailer.topic_id
        ):
            self._decision_reader.tailer = None
            await self._run_in_executor(self.state_lookup.decision_cache.clear_decisions)
            raise TopicRecreatedError(f"{decisions_topic} was deleted")
        if self._reprocessor and topic_ids.get(duplicates_topic) != self._duplicates_topic_id:
            self._reprocessor = None
            raise TopicRecreatedError(f"{duplicates_topic} was deleted")
        return (
            not self._can_describe_duplicates
            or topic_ids.get(duplicates_topic) == self._duplicates_topic_id
        )

    async def _describe_topic(self, topic_name: str) -> TopicMetadata | None:
        async with self._connection.open_admin_client() as admin:
            return (await describe_topics(admin, [topic_name])).get(topic_name)

    async def _restore_duplicates(self, router: Router) -> Router:
        topic_name, self._can_describe_duplicates = self._topics.duplicates, True
        self._duplicates_topic_id = (
            await metadata.fetch_topic_ids(self._probe_consumer, [topic_name])
        ).get(topic_name)
        if not (topic_metadata := await self._ensure_duplicates_topic()):
            self._reprocessor = self.state_lookup.shared_index = None
            return router
        self._duplicates_topic_id = topic_metadata.id
        if not (self._reprocessor and self._reprocessor.tailer.can_resume(topic_metadata.id)):
            # Free the old index before allocating a new one.
            self._reprocessor = self.state_lookup.shared_index = None
            shared_index = SharedDuplicateIndex(self._dedup_config.max_documents)
            self._reprocessor = DuplicateReprocessor(
                shared_index, TopicTailer(topic_name, topic_metadata.id), self._run_in_executor
            )
            self.state_lookup.shared_index = shared_index
        self._reprocessor.topic_config = {**DUPLICATES_TOPIC_CONFIG, **topic_metadata.config}
        started_at = time.monotonic()
        await self._reprocessor.sync_index(self._reader)
        document_count = len(self._reprocessor.shared_index.index)
        elapsed_seconds = time.monotonic() - started_at
        log.info(
            "Loaded %d documents from %s in %.1f s.", document_count, topic_name, elapsed_seconds
        )
        # If the configuration is unchanged, keep the size limits lowered after rejected writes.
        if (
            not self._cached_duplicates_topic
            or self._cached_duplicates_topic[0].config != topic_metadata.config
        ):
            max_request_bytes = self._connection.max_request_bytes
            self._cached_duplicates_topic = (
                topic_metadata,
                provisioning.build_output_topic(topic_name, topic_metadata, max_request_bytes),
            )
        outputs = {**router.outputs, topic_name: self._cached_duplicates_topic[1]}
        return replace(
            router, outputs=outputs, topic_ids={**router.topic_ids, topic_name: topic_metadata.id}
        )

    async def _ensure_duplicates_topic(self) -> TopicMetadata | None:
        """Return the duplicates topic's metadata, creating the topic if the policy needs it."""
        topic_name = self._topics.duplicates
        pass_topic = self._topics.get_action_topic(QualityAction.PASS)
        if not self._get_deduplicator():
            try:
                return (
                    None
                    if self._duplicates_topic_id is None
                    else await self._describe_topic(topic_name)
                )
            except RefusalError:
                # Authorization fails whether or not the topic exists.
                self._can_describe_duplicates = False
                return None
        async with self._connection.open_admin_client() as admin:
            template = (await describe_topics(admin, [pass_topic]))[pass_topic]._replace(
                partition_count=1
            )
            size_config = {
                key: value for key, value in template.config.items() if key == "max.message.bytes"
            }
            topic_metadata = (
                await ensure_topics(
                    admin, {topic_name: DUPLICATES_TOPIC_CONFIG | size_config}, template
                )
            )[topic_name]
        if provisioning.has_retention_limit(topic_metadata) or not may_be_compacted(topic_metadata):
            cause = (
                f"{topic_name} is not purely compacted, so it could lose stopped duplicates "
                "or keep "
                "deleted ones."
            )
            raise RefusalError("duplicates_topic_unfit", cause, "Set cleanup.policy to compact.")
        return topic_metadata

    def _update_metrics(self, shared_index: SharedDuplicateIndex) -> None:
        self._metrics.duplicate_index_size.set(len(shared_index.index))
        self._metrics.duplicate_index_capacity.set(shared_index.capacity)
        if corrupt_count := shared_index.pop_corrupt_count():
            self._metrics.corrupt_state_records.inc(corrupt_count)
            log.warning(
                "state_damaged: skipped %d unreadable records in %s.",
                corrupt_count,
                self._topics.duplicates,
            )
