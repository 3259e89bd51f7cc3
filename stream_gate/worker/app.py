"""The Faust app, with all uses of Faust's private API. Faust's version is pinned.

Faust's Kafka driver creates one event per record, and commits offsets past failures. This one
creates one event per batch, and commits its offsets only after the event is acknowledged.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import faust
from faust.types import TP, ServiceT, StreamT
from faust.types.tuples import ConsumerMessage, Message
from mode import Service

from stream_gate.worker.batch import Checkpoint, ConsumedBatch
from stream_gate.worker.settings import WorkerSettings


class BatchSession(Protocol):
    """The session interface that the Faust agent and its consumer call."""

    is_closed: bool

    async def process_batch(
        self, checkpoint: Checkpoint, batch: ConsumedBatch, ack: Callable[[], object]
    ) -> None:
        """Process `batch`, and arrange for `ack` to be called once its outputs are delivered."""

    def commit_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Commit `checkpoint`, whose event is acknowledged."""


@dataclass(slots=True, repr=False)
class _EventValue:
    session: BatchSession
    checkpoint: Checkpoint
    batch: ConsumedBatch | None

    def pop_batch(self) -> ConsumedBatch:
        """Remove and return `batch`, because Faust retains the event after it is processed."""
        batch, self.batch = self.batch, None
        assert batch is not None
        return batch


class _PassthroughSchema(faust.Schema):  # type: ignore[misc]
    """A schema that skips decoding.

    Faust would ack, and so lose, a record that it cannot decode.
    """

    def loads_key(self, app: Any, message: Message, **_: Any) -> None:
        return None

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class _ConsumerAdapter(Service):  # type: ignore[misc]
    """The consumer interface that Faust's conductor and streams require. It outlives sessions."""

    logger = logging.getLogger("faust")

    def __init__(self) -> None:
        super().__init__()
        # Faust adds only untracked messages to this set, and all of ours are marked as tracked.
        self.unacked = self._unacked_messages = set[Message]()
        self.subscribed_event = asyncio.Event()

    async def subscribe(self, topics: Iterable[str]) -> None:
        self.subscribed_event.set()

    def ack(self, message: Message) -> bool:
        value: _EventValue = message.value
        if not value.session.is_closed:
            value.session.commit_checkpoint(value.checkpoint)
        return True

    def on_buffer_full(self, partition: TP) -> None:
        """Do nothing: the batch consumer's in-flight byte limit provides the back-pressure."""

    on_buffer_drop = on_buffer_full


class GateApp(faust.App):  # type: ignore[misc]
    """The Faust app. Its agent passes each batch to its session's `process_batch`, in order."""

    logger = logging.getLogger("faust")

    def __init__(self, settings: WorkerSettings) -> None:
        # The in-flight byte limit allows fewer batches than this, so Faust's queue never blocks or
        # drops one.
        super().__init__(
            "stream-gate", loop=asyncio.get_running_loop(), stream_buffer_maxsize=2**16
        )
        self._input_topics = settings.topics.inputs
        self._agent_failure: asyncio.Future[None] = asyncio.Future()

        @self.agent(self.topic(*self._input_topics, schema=_PassthroughSchema()), name="gate")  # type: ignore[untyped-decorator]
        async def process_stream(stream: StreamT[_EventValue]) -> None:
            try:
                async for event in stream.noack().events():
                    value: _EventValue = event.value
                    if not value.session.is_closed:
                        await value.session.process_batch(
                            value.checkpoint, value.pop_batch(), event.ack
                        )
            except Exception as error:  # noqa: BLE001 (Faust would continue with the next batch)
                self._agent_failure.set_exception(error)
                await asyncio.Future()

    async def run(self) -> None:
        """Run until cancelled, or re-raise the agent's exception. Never returns normally."""
        self.tables._tables_registered.set()
        try:
            await self.start()
            await self._agent_failure
        finally:
            await self.stop()

    async def dispatch_batch(
        self, session: BatchSession, checkpoint: Checkpoint, batch: ConsumedBatch
    ) -> None:
        """Send `batch` to the agent as one Faust event."""
        await self.consumer.subscribed_event.wait()
        if not self.flow_control.is_active():
            await self.topics.on_partitions_assigned({TP(topic, 0) for topic in self._input_topics})
            self.flow_control.resume()
        # Faust routes by partition, but a batch spans partitions, so it is sent as the first one.
        topic, offset = self._input_topics[0], next(iter(checkpoint.offsets.values()))
        unused_fields = dict.fromkeys(("timestamp", "timestamp_type", "headers", "key", "checksum"))
        value, generation = _EventValue(session, checkpoint, batch), self.consumer_generation_id
        message = ConsumerMessage(
            topic, 0, offset, value=value, generation_id=generation, **unused_fields
        )
        message.tracked = True  # The batch consumer tracks it until the session ends.
        await self.topics.on_message(message)

    def on_init_dependencies(self) -> list[ServiceT]:
        return [self.consumer, self.agents, self.topics]

    def _new_consumer(self) -> _ConsumerAdapter:
        return _ConsumerAdapter()

    async def on_first_start(self) -> None:
        """Do nothing. Faust would create a directory for tables, and this app has none."""

    async def on_started(self) -> None:
        """Do nothing: there is no table to recover."""

    async def on_stop(self) -> None:
        """Do nothing: the session has already drained or failed."""
