"""Commits exactly one outcome per record, with Kafka as the only lock and the only durable store.

All review processes share one transactional id. Each attempt has five steps:

    1. Acquire the id. The broker fences the previous producer and ends its open transaction.
    2. Read the decisions topic to its end. Any later write to it would fence this producer.
    3. In one transaction, write the outputs and decisions of the documents that are still open.
    4. Read the input to its end, and abort if it has a newer version. A version that arrives
       after this read reaches every topic after this transaction's outputs.
    5. Commit, and wait until the decisions can be read back.

Any failure, including fencing, starts a new attempt. Step 2 shows whether the previous attempt
committed.
"""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from aiokafka import AIOKafkaProducer
from pydantic import BaseModel

from stream_gate.core.errors import GateError, RefusalError
from stream_gate.kafka import failures
from stream_gate.kafka.output_records import Header, OutputRecord
from stream_gate.kafka.private import internals
from stream_gate.kafka.writer import write_outputs
from stream_gate.review.store.record_store import RecordStore
from stream_gate.review.sync.cache_synchronizer import CacheSynchronizer
from stream_gate.review.sync.cluster import ClusterClient
from stream_gate.runtime.tasks import run_until_first_completed
from stream_gate.topics.routing import Router
from stream_gate.topics.state.decision_record import CHECKPOINT_KEY, Decision

# If a process is killed in step 3, consumers of its topics block until another producer acquires
# the transactional id or this timeout expires.
_TRANSACTION_TIMEOUT_SECONDS = 15
_MAX_MARKERS_PER_TRANSACTION = 5000
_MAX_BACKOFF_SECONDS, _MAX_COUNTED_ATTEMPT_SECONDS = 1.0, 2.0


class DecisionEntry(NamedTuple):
    """A decision and its outputs. `describe_write` takes their offsets, and gives its headers."""

    decision: Decision
    outputs: Sequence[OutputRecord]
    describe_write: Callable[[Sequence[int]], list[Header]]


class EntryBatcher(Protocol):
    async def prepare_entries(self, router: Router) -> list[DecisionEntry]:
        """Return the entries for the next transaction. Called in step 2 of each attempt."""

    def on_abort(self, entry_count: int) -> None: ...

    def on_commit(self, entries: Sequence[DecisionEntry]) -> None: ...


class TransactionRunner:
    def __init__(
        self, cluster: ClusterClient, store: RecordStore, synchronizer: CacheSynchronizer
    ) -> None:
        self._cluster = cluster
        self._settings = cluster.settings
        self._store = store
        self._synchronizer = synchronizer

    async def run_transaction(self, batcher: EntryBatcher | None, *, include_markers: bool) -> None:
        """Commit one transaction with the entries of `batcher`, retrying transient errors."""
        backoff, deadline, router = 0.02, None, None
        while True:
            started_at = time.monotonic()
            try:
                router = router or await self._cluster.create_review_router()
                if await self._attempt_transaction(router, batcher, include_markers):
                    return
            except failures.TRANSIENT_ERRORS as error:
                deadline = deadline or time.monotonic() + self._settings.connection.request_timeout
                if fatal_error := failures.get_fatal_error(error):
                    raise fatal_error from error
                if time.monotonic() > deadline:
                    cause = (
                        f"Kafka did not confirm the decisions: {failures.describe_error(error)[1]}."
                    )
                    remedy = "Try again. Decisions that did go through are not sent twice."
                    raise GateError("decision_unconfirmed", cause, remedy) from error
                # Processes fence each other indefinitely unless one waits, with jitter, for about
                # as long as another's transaction takes.
                backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)
                attempt_seconds = min(time.monotonic() - started_at, _MAX_COUNTED_ATTEMPT_SECONDS)
                await asyncio.sleep(random.uniform(0, backoff + 4 * attempt_seconds))

    async def check_index_topic(self) -> None:
        """Raise `RefusalError` if the gate has an index topic and `--index-topic` is not set.

        The release would skip that topic, and cannot be repeated.
        """
        index_topic = self._synchronizer.progress.get_index_topic()
        if (
            index_topic
            and not self._settings.topics.index
            and await self._cluster.list_partitions(index_topic)
        ):
            cause = (
                f"{index_topic} is the gate's index topic, and released documents would not "
                "reach it."
            )
            raise RefusalError("index_topic_needed", cause, f"Set --index-topic {index_topic}.")

    async def _attempt_transaction(
        self, router: Router, batcher: EntryBatcher | None, include_markers: bool
    ) -> bool:
        producer = self._settings.connection.create_producer(
            transactional_id=self._settings.transactional_id,
            transaction_timeout_ms=1000 * _TRANSACTION_TIMEOUT_SECONDS,
            retry_backoff_ms=20,
        )
        async with self._create_timeout() as startup_timeout, internals.run_client(producer):
            startup_timeout.reschedule(None)
            await self._synchronizer.sync_cache()
            await self.check_index_topic()
            entries = await self._prepare_entries(batcher, router) if batcher else []
            markers = self._build_marker_outputs() if include_markers else []
            if (entries or markers) and not await self._commit_outputs(
                producer, router, entries, markers
            ):
                if batcher:
                    batcher.on_abort(len(entries))
                return False
        if batcher:
            batcher.on_commit(entries)
        return True

    async def _prepare_entries(self, batcher: EntryBatcher, router: Router) -> list[DecisionEntry]:
        """Return the entries of `batcher`, except those whose documents changed in the meantime."""
        entries = await batcher.prepare_entries(router)
        initial_decisions = self._get_stored_decisions(entries)
        await self._synchronizer.read_inputs()
        snapshots = zip(
            entries, initial_decisions, self._get_stored_decisions(entries), strict=True
        )
        return [
            entry
            for entry, old_decision, new_decision in snapshots
            if old_decision == new_decision and not (new_decision and new_decision.is_final)
        ]

    async def _commit_outputs(
        self,
        producer: AIOKafkaProducer,
        router: Router,
        entries: list[DecisionEntry],
        markers: list[OutputRecord],
    ) -> bool:
        async def write_and_commit() -> None:
            await producer.begin_transaction()
            outputs = [output for entry in entries for output in entry.outputs]
            offsets = iter(await write_outputs(producer, outputs, router, transactional=True))
            decision_outputs = [
                self._build_output(entry.decision.id.encode(), entry.decision)._replace(
                    headers=entry.describe_write(list(islice(offsets, len(entry.outputs))))
                )
                for entry in entries
            ]
            # Markers go first, because a decision replaces an "unverified" marker.
            await write_outputs(producer, markers + decision_outputs, router, transactional=True)
            await self._synchronizer.read_inputs()
            is_unchanged = self._get_stored_decisions(entries) == expected_decisions
            await (producer.commit_transaction if is_unchanged else producer.abort_transaction)()

        expected_decisions = self._get_stored_decisions(entries)
        end_offset = await self._synchronizer.read_decisions()
        async with self._create_timeout():
            await run_until_first_completed(write_and_commit(), internals.watch_producer(producer))
            if self._get_stored_decisions(entries) != expected_decisions:
                return False
            while await self._synchronizer.read_decisions() == end_offset:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        return True

    def _get_stored_decisions(self, entries: list[DecisionEntry]) -> list[Decision | None]:
        return [self._store.decisions.get_decision(entry.decision.id) for entry in entries]

    def _build_marker_outputs(self) -> list[OutputRecord]:
        markers = self._store.decisions.get_pending_markers(_MAX_MARKERS_PER_TRANSACTION)
        outputs = [self._build_output(marker.id.encode(), marker) for marker in markers]
        if (
            len(markers) < _MAX_MARKERS_PER_TRANSACTION
            and self._synchronizer.progress.has_unpublished_checkpoint()
        ):
            outputs.append(
                self._build_output(CHECKPOINT_KEY, self._synchronizer.progress.build_checkpoint())
            )
        return outputs

    def _build_output(self, key: bytes, value: BaseModel) -> OutputRecord:
        return OutputRecord(
            self._settings.topics.decisions, 0, key, value.model_dump_json().encode(), []
        )

    def _create_timeout(self) -> asyncio.Timeout:
        """Return a `request_timeout` context, because aiokafka's producer retries indefinitely."""
        return asyncio.timeout(self._settings.connection.request_timeout)
