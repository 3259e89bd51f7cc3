"""The writer of output records, used by the worker and by review."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from typing import Protocol

from aiokafka import AIOKafkaProducer, errors

from stream_gate.kafka.output_records import REQUEST_OVERHEAD_BYTES, OutputRecord, OutputTopic
from stream_gate.runtime.tasks import gather_or_cancel


class OutputConfig(Protocol):
    """The output topics by name, and the producer's settings."""

    @property
    def outputs(self) -> Mapping[str, OutputTopic]: ...

    @property
    def compression(self) -> str: ...

    @property
    def max_request_bytes(self) -> int: ...


async def write_outputs(
    producer: AIOKafkaProducer,
    outputs: Sequence[OutputRecord],
    config: OutputConfig,
    *,
    transactional: bool,
) -> list[int]:
    """Produce `outputs` in order within each partition, and return their offsets.

    An offset is -1 if the broker acknowledged a retried batch without one.
    """
    semaphore, offsets = _ByteSemaphore(config.max_request_bytes), [-1] * len(outputs)

    async def write_partition(topic_name: str, partition: int, indices: list[int]) -> None:
        topic, remaining_indices = config.outputs[topic_name], iter(indices)
        for batch in topic.pack_batches(
            map(outputs.__getitem__, indices), config.compression, transactional=transactional
        ):
            try:
                # Compression can expand a batch slightly.
                async with semaphore.reserve_bytes(
                    batch.size() * 17 // 16 + REQUEST_OVERHEAD_BYTES
                ):
                    response = await (
                        await producer.send_batch(batch, topic_name, partition=partition)
                    )
            except errors.MessageSizeTooLargeError, errors.RecordListTooLargeError:
                topic.reduce_size_limits(batch)
                raise
            except errors.KafkaError as error:
                error.__notes__ = [f"while writing to {topic_name} partition {partition}"]
                raise
            for position, index in enumerate(islice(remaining_indices, batch.record_count())):
                offsets[index] = response.offset + position if response.offset >= 0 else -1

    indices_by_partition = defaultdict(list)
    for index, output in enumerate(outputs):
        indices_by_partition[output.topic, output.partition].append(index)
    await gather_or_cancel(
        *(
            write_partition(*topic_partition, indices)
            for topic_partition, indices in indices_by_partition.items()
        )
    )
    return offsets


class _ByteSemaphore:
    """A limit on bytes in flight, since aiokafka sends all of a broker's batches in one request."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._available_bytes = capacity
        self._release_event = asyncio.Event()

    @asynccontextmanager
    async def reserve_bytes(self, size: int) -> AsyncIterator[None]:
        # An oversized batch fits once compressed, so it reserves the full capacity.
        size = min(size, self._capacity)
        while size > self._available_bytes:
            self._release_event.clear()
            await self._release_event.wait()
        self._available_bytes -= size
        try:
            yield
        finally:
            self._available_bytes += size
            self._release_event.set()
