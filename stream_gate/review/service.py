"""The service that lists documents and commits decisions, for the page, commands and replays."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Self

from aiokafka import errors
from platformdirs import user_cache_path

from stream_gate.core.errors import GateError
from stream_gate.gate import Gate
from stream_gate.kafka import failures
from stream_gate.kafka.reader import open_reader
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.review.decisions.requests import (
    DecisionBatcher,
    DecisionRequest,
    DecisionVerb,
    get_allowed_verbs,
)
from stream_gate.review.decisions.results import DecisionResult
from stream_gate.review.decisions.transaction import TransactionRunner
from stream_gate.review.field_filter import FieldFilter
from stream_gate.review.scope import QUEUE_SCOPE, Scope
from stream_gate.review.settings import ReviewSettings
from stream_gate.review.store.cache import open_cache
from stream_gate.review.store.queue_query import KEEPS_PREVIOUS_FACET_VALUE, QueueFilter
from stream_gate.review.store.record_store import RecordStore
from stream_gate.review.sync.cache_synchronizer import CacheSynchronizer
from stream_gate.review.sync.cluster import ClusterClient


class BulkSelection(NamedTuple):
    """The `item_ids` of a bulk decision, and the number of matches that it leaves out."""

    item_ids: list[str]
    left_out_count: int = 0


class ReviewService:
    """Queries and decisions on the records in one `Scope`.

    `gate` scores later input records, to distinguish a new version from a failed fetch.
    """

    def __init__(
        self, cluster: ClusterClient, store: RecordStore, scope: Scope, gate: Gate | None
    ) -> None:
        get_pipeline: Callable[[], Pipeline] = cache(lambda: (gate or Gate()).pipeline)
        self.cluster = cluster
        self.store = store
        self.scope = scope
        self.synchronizer = CacheSynchronizer(cluster, store, scope, get_pipeline)
        self.transaction_runner = TransactionRunner(cluster, store, self.synchronizer)
        # Guards writes to the cache. Reads need no lock.
        self.write_lock = asyncio.Lock()

    def restrict(self, field_limit: FieldFilter) -> Self:
        """Return a view of this service in which only records that match `field_limit` exist."""
        service = copy.copy(self)
        service.store = self.store.restrict(field_limit)
        return service

    async def sync_cache(self) -> None:
        async with self.write_lock:
            await self.synchronizer.sync_cache()

    async def build_index(self, timeout: float = float("inf")) -> None:
        """Add documents to the search index until it is complete or `timeout` seconds pass."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + timeout
        while not self.store.search_index.is_complete and clock() < deadline:
            with self.store.database:
                self.store.search_index.index_next_batch()
            await asyncio.sleep(0)

    async def find_matching_ids(self, queue_filter: QueueFilter) -> list[str]:
        """Return the ids of all open documents that match `queue_filter`."""
        if queue_filter.search:
            await self.build_index()
        return self.store.query_items(queue_filter).fetch_ids()

    async def select_for_bulk_decision(
        self, queue_filter: QueueFilter, verb: DecisionVerb
    ) -> BulkSelection:
        """Return the documents matching `queue_filter` that a bulk `verb` applies to.

        Releasing a record that kept the previous version, such as a blocked page, would replace
        that version in the index. It is left out unless `queue_filter` asks for it.
        """
        item_ids = await self.find_matching_ids(queue_filter)
        if verb != "release" or queue_filter.index or queue_filter.id:
            return BulkSelection(item_ids)
        left_out_filter = replace(queue_filter, index=KEEPS_PREVIOUS_FACET_VALUE)
        left_out_ids = set(self.store.query_items(left_out_filter).fetch_ids())
        selected_ids = [item_id for item_id in item_ids if item_id not in left_out_ids]
        return BulkSelection(selected_ids, len(left_out_ids))

    def get_document_status(self, item_id: str) -> dict[str, Any] | None:
        """Return a document's topic, decisions and allowed verbs, or None if erased or expired."""
        state, record = self.store.get_state(item_id), self.store.get_record(item_id)
        if not (state and record):
            return None
        history = state.history
        return {
            "stands": history.current_action,
            "choices": get_allowed_verbs(history.current_action, record) if state.is_open else [],
            "decision": history.last_decision and history.last_decision.to_public_dict(),
            "decisions": [decision.to_public_dict() for decision in history.decisions],
        }

    async def commit_decisions(
        self, item_ids: Sequence[str], request: DecisionRequest
    ) -> list[DecisionResult]:
        """Apply `request` to `item_ids`, and return one result per distinct id.

        Documents that are no longer on `request.origin` are skipped.
        """
        batcher = DecisionBatcher(self.store, self.cluster, request, item_ids)
        while batcher.pending_ids:
            async with self.write_lock:
                await self.transaction_runner.run_transaction(
                    batcher, include_markers=self.scope is QUEUE_SCOPE
                )
        return batcher.results

    async def publish_markers(self) -> None:
        """Write all pending superseded and unverified markers to the decisions topic."""
        while True:
            async with self.write_lock:
                await self.transaction_runner.run_transaction(None, include_markers=True)
                if not self.store.decisions.get_pending_markers(1):
                    return


@asynccontextmanager
async def open_service(
    settings: ReviewSettings, scope: Scope = QUEUE_SCOPE, gate: Gate | None = None
) -> AsyncIterator[ReviewService]:
    """Open a `ReviewService` for `scope`. The caller must call `sync_cache` before using it."""
    await settings.connection.check_connectivity()
    cache_directory = settings.cache_dir or user_cache_path("stream-gate") / "review"
    try:
        cluster_id = await settings.connection.fetch_cluster_id()
        async with open_reader(settings.connection) as reader:
            cluster = ClusterClient(settings, reader)
            await cluster.ensure_decisions_topic()
            topic_key = cluster_id, settings.topics.get_action_topic(scope.action)
            settings_key = settings.fields, settings.topics.identity, settings.searches
            with open_cache(
                cache_directory, topic_key, settings_key, temporary=scope is not QUEUE_SCOPE
            ) as database:
                store = RecordStore(
                    database,
                    settings,
                    scope.action,
                    include_moved=scope.include_moved,
                    topic=settings.topics.index if scope.is_index else None,
                )
                try:
                    yield ReviewService(cluster, store, scope, gate)
                finally:
                    store.purge_erased_text()
    except (errors.KafkaError, TimeoutError) as error:
        raise failures.get_fatal_error(error) or make_unavailable_error(error) from error


def make_unavailable_error(error: BaseException) -> GateError:
    cause = f"Kafka cannot be read: {failures.describe_error(error)[1]}."
    return GateError("kafka_unavailable", cause, "Check the brokers, then try again.")
