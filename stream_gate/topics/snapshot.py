"""A synchronous iterator over a topic's current records, for code without an event loop."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Self

from aiokafka import TopicPartition, errors

from stream_gate.core.errors import GateError, RefusalError
from stream_gate.kafka.admin import describe_topics, may_be_compacted
from stream_gate.kafka.connection import Connection
from stream_gate.kafka.reader import open_reader


@dataclass(frozen=True, slots=True)
class TopicSnapshot:
    """Fixed offset ranges of a topic, so that repeated reads return the same records."""

    connection: Connection
    topic: str
    offsets: dict[int, range]
    topic_id: str = ""
    is_compacted: bool = False

    @classmethod
    def capture(cls, connection: Connection, topic: str) -> Self:
        try:
            return cls(connection, topic, *asyncio.run(_fetch_snapshot_bounds(connection, topic)))
        except errors.KafkaError as error:
            raise _build_read_error(topic, repr(error)) from error

    @property
    def size(self) -> int:
        return sum(map(len, self.offsets.values()))

    def iter_records(self, *, decode_schemas: bool = False) -> Iterator[tuple[Any, int]]:
        """Yield each committed record, by partition, with the number of offsets before it."""
        if not self.size:
            return
        with asyncio.Runner() as runner:
            chunk_iterator = self._iter_chunks(decode_schemas)
            try:
                while chunk := runner.run(_get_next_chunk(chunk_iterator)):
                    yield from chunk
            except errors.KafkaError as error:
                raise _build_read_error(self.topic, repr(error)) from error
            finally:
                runner.run(chunk_iterator.aclose())

    async def _iter_chunks(self, decode_schemas: bool) -> AsyncGenerator[list[tuple[Any, int]]]:
        # Long enough for a crashed worker's open transaction to time out.
        timeout = 2 * self.connection.request_timeout
        async with open_reader(self.connection, timeout=timeout) as reader:
            completed_offset_count = 0
            for partition, offset_range in self.offsets.items():
                offset_ranges = {TopicPartition(self.topic, partition): offset_range}
                async with aclosing(reader.iter_chunks(offset_ranges)) as chunks:
                    async for _, records, _ in chunks:
                        if decode_schemas and self.connection.registry:
                            await self.connection.registry.decode_records(records)
                        if records:
                            yield [
                                (
                                    record,
                                    completed_offset_count + record.offset - offset_range.start,
                                )
                                for record in records
                            ]
                completed_offset_count += len(offset_range)


async def _fetch_snapshot_bounds(
    connection: Connection, topic: str
) -> tuple[dict[int, range], str, bool]:
    await connection.check_connectivity()
    async with connection.open_admin_client() as admin:
        metadata = (await describe_topics(admin, [topic])).get(topic)
    if not metadata:
        cause = f"{connection.brokers} has no topic {topic!r} that this account may read."
        raise RefusalError("topic_not_found", cause, "Check --topic.")
    partitions = [TopicPartition(topic, partition) for partition in range(metadata.partition_count)]
    async with open_reader(connection) as reader:
        offset_ranges = await reader.fetch_offset_ranges(partitions)
    offsets = {
        topic_partition.partition: offset_range
        for topic_partition, offset_range in offset_ranges.items()
    }
    return offsets, metadata.id, may_be_compacted(metadata)


async def _get_next_chunk(
    chunk_iterator: AsyncGenerator[list[tuple[Any, int]]],
) -> list[tuple[Any, int]] | None:
    return await anext(chunk_iterator, None)


def _build_read_error(topic: str, cause: str) -> GateError:
    remedy = "Check the brokers, and the permission to read the topic, then try again."
    return GateError("topic_unreadable", f"cannot read {topic}: {cause}.", remedy)
