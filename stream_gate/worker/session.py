"""A session: one consumer and one producer, from connection until the first failure.

The commit protocol:

- Consume. `BatchConsumer` fetches a batch, and the session sends it to the Faust agent.
- Process. The agent runs `BatchProcessor` on the processor thread, which returns an `OutputBatch`.
- Produce. `BatchProducer` verifies that the input topic has not been re-created, writes the batch's
  `outputs`, and waits for the broker's acknowledgement. Rows and `state_outputs` are written after
  `outputs`, so the state describes only delivered records. With exactly-once, they and the batch's
  offsets are in one transaction.
- Commit. Only then is each Faust event acknowledged, in order, and `BatchConsumer` commits the
  offsets of its `Checkpoint`.

There is one recovery path. Any failure ends the session and discards the in-flight batches. The
next session starts from the committed offsets, as it would after a crash.
"""

import asyncio
import concurrent.futures
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord

from stream_gate.kafka.private import internals
from stream_gate.runtime.tasks import run_until_first_completed
from stream_gate.topics.routing import Router
from stream_gate.topics.state.row import Location
from stream_gate.worker.app import GateApp
from stream_gate.worker.batch import (
    BatchContext,
    Checkpoint,
    ConsumedBatch,
    DueBatch,
    InputBatch,
    OrphanBatch,
    OutputBatch,
)
from stream_gate.worker.batch_consumer import BatchConsumer
from stream_gate.worker.batch_producer import BatchProducer
from stream_gate.worker.consumer_group import create_group_consumer
from stream_gate.worker.metrics.worker_metrics import WorkerMetrics
from stream_gate.worker.repartition_purger import RepartitionPurger
from stream_gate.worker.settings import WorkerSettings
from stream_gate.worker.startup_check import StartupCheck
from stream_gate.worker.state.state_manager import StateManager
from stream_gate.worker.time_limit import BatchAbandonedError

_TOPIC_CHECK_INTERVAL_SECONDS = 1.0


# Runs `BatchProcessor.process_batch` on the processor thread.
type AsyncProcessor = Callable[
    [InputBatch | OrphanBatch | DueBatch, BatchContext], Awaitable[OutputBatch]
]


class _PendingDelivery(NamedTuple):
    """A processed batch. `ack` acknowledges its Faust event."""

    checkpoint: Checkpoint
    batch: OutputBatch
    ack: Callable[[], object]


class Session:
    """The four stages of the commit protocol. They run concurrently, on successive batches."""

    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        producer: AIOKafkaProducer,
        settings: WorkerSettings,
        router: Router,
        startup_check: StartupCheck,
        metrics: WorkerMetrics,
        processor: AsyncProcessor,
        state_manager: StateManager,
    ) -> None:
        self.router = router
        purger = RepartitionPurger(producer, settings, metrics)
        self.batch_consumer = BatchConsumer(
            consumer, settings, router.topic_ids, startup_check, state_manager, purger, metrics
        )
        self.is_closed = False
        self.last_delivery_at: float | None = None
        self._consumer = consumer
        self._producer = producer
        self._metrics = metrics
        self._processor = processor
        self._state_manager = state_manager
        self._group = settings.group
        self._loop = asyncio.get_running_loop()
        self._registry = settings.connection.registry
        self._batch_producer = BatchProducer(producer, consumer, settings, router)
        # Bounded by the batch consumer's in-flight byte limit.
        self._pending_deliveries: asyncio.Queue[_PendingDelivery] = asyncio.Queue()
        # One batch is processed while one waits. Records that arrive meanwhile are combined in one
        # later fetch, which avoids the fixed overhead of many small batches.
        self._processing_slots = asyncio.Semaphore(2)

    @property
    def is_ready(self) -> bool:
        is_consuming = self.batch_consumer.has_joined and not (
            self.batch_consumer.start_offset_resolver.is_blocked or self.is_closed
        )
        return is_consuming and internals.is_coordinator_known(self._consumer)

    async def run(self, app: GateApp) -> None:
        """Run the commit protocol until an error or cancellation. Never returns normally."""
        try:
            producer_watch = internals.watch_producer(self._producer)
            await run_until_first_completed(
                producer_watch,
                self.batch_consumer.run(),
                _repeat_forever(lambda: self._consume_batch(app)),
                _repeat_forever(self._produce_batches),
                self._watch_topics(),
            )
        finally:
            self.is_closed = True
            self._metrics.in_flight_bytes.set(0)

    async def _consume_batch(self, app: GateApp) -> None:
        """Fetch one batch and send it to the agent of `app`, which calls `process_batch`."""
        await self._processing_slots.acquire()
        checkpoint, batch = await self.batch_consumer.consume_batch()
        if self._registry and isinstance(batch, InputBatch):
            await self._registry.decode_with_retry(batch.records)
        if isinstance(batch, InputBatch | OrphanBatch) and batch.records:
            await self._state_manager.read_decisions()
        await app.dispatch_batch(self, checkpoint, batch)

    async def process_batch(
        self, checkpoint: Checkpoint, batch: ConsumedBatch, ack: Callable[[], object]
    ) -> None:
        """Compute the outputs of `batch`, and queue them for `_produce_batches`.

        The batch is discarded if its partitions are revoked first.
        """

        def is_abandoned() -> bool:
            return self.is_closed or checkpoint not in self.batch_consumer.unprocessed_checkpoints

        with suppress(BatchAbandonedError):
            if not isinstance(batch, OutputBatch) and not is_abandoned():
                context = BatchContext(
                    self.router,
                    self._group,
                    checkpoint.sequence_number,
                    int(time.time() * 1000),
                    is_abandoned,
                    partial(self._read_locations, is_abandoned),
                )
                batch = await self._processor(batch, context)
            if isinstance(batch, OutputBatch) and not is_abandoned():
                self.batch_consumer.unprocessed_checkpoints.remove(checkpoint)
                self._pending_deliveries.put_nowait(_PendingDelivery(checkpoint, batch, ack))
        self._processing_slots.release()

    def _read_locations(
        self, is_abandoned: Callable[[], bool], locations: Sequence[Location]
    ) -> Mapping[tuple[int, int, int], ConsumerRecord]:
        """Read `locations` for the processor thread. An error ends the session."""
        future = asyncio.run_coroutine_threadsafe(
            self._state_manager.read_locations(locations), self._loop
        )
        while not concurrent.futures.wait([future], timeout=0.1).done:
            if is_abandoned():
                future.cancel()
                raise BatchAbandonedError
        if error := future.exception():
            self._loop.call_soon_threadsafe(self.batch_consumer.fail_session, error)
            raise BatchAbandonedError
        return future.result()

    async def _produce_batches(self) -> None:
        """Deliver the queued batches and acknowledge their events, which calls `commit_checkpoint`.

        They are delivered together, so that higher latency results in fewer round trips.
        """
        deliveries = [await self._pending_deliveries.get()]
        while not self._pending_deliveries.empty():
            deliveries.append(self._pending_deliveries.get_nowait())
        checkpoints, batches, _ = zip(*deliveries, strict=True)
        await self._batch_producer.deliver_batches(checkpoints, OutputBatch.concatenate(batches))
        for delivery in deliveries:
            delivery.ack()
            for counts in delivery.batch.counts:
                self._metrics.record_batch(counts)

    def commit_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Pass the delivered `checkpoint` to the consumer, which commits its offsets."""
        self.batch_consumer.acknowledge_checkpoint(checkpoint)
        self.last_delivery_at = time.monotonic()

    async def _watch_topics(self) -> None:
        """Raise if an input or output topic is deleted. aiokafka would wait for it indefinitely."""
        topics = self.router.topics
        while True:
            await asyncio.sleep(_TOPIC_CHECK_INTERVAL_SECONDS)
            await self._batch_producer.verify_topic_ids(
                [*topics.inputs, *topics.outputs, *topics.internal_topics]
            )


async def _repeat_forever(function: Callable[[], Awaitable[None]]) -> None:
    """Await `function` in a loop. Each call frees its batches before the next one waits."""
    while True:
        await function()


@asynccontextmanager
async def open_session(
    settings: WorkerSettings,
    router: Router,
    startup_check: StartupCheck,
    metrics: WorkerMetrics,
    processor: AsyncProcessor,
    state_manager: StateManager,
    transactional_id: str | None,
) -> AsyncIterator[Session]:
    """Open a session. Reusing `transactional_id` aborts the previous session's open transaction."""
    async with internals.run_client(create_group_consumer(settings)) as consumer:
        # Nested in the consumer's context, so that the producer stops before we leave the group.
        producer = settings.connection.create_producer(
            transactional_id=transactional_id,
            transaction_timeout_ms=int(settings.transaction_timeout * 1000),
        )
        async with internals.run_client(producer):
            yield Session(
                consumer,
                producer,
                settings,
                router,
                startup_check,
                metrics,
                processor,
                state_manager,
            )
