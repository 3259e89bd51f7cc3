"""A reader of offset ranges that uses one persistent consumer and joins no consumer group."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Mapping
from contextlib import aclosing, asynccontextmanager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors

from stream_gate.kafka.connection import Connection
from stream_gate.kafka.private import internals

OffsetRanges = Mapping[TopicPartition, range]
# A partition, consecutive records from it, and the next offset to read.
RecordChunk = tuple[TopicPartition, list[ConsumerRecord], int]
ChunkCallback = Callable[[TopicPartition, list[ConsumerRecord], int], None]

# Other tasks, such as review's HTTP handlers, run between chunks.
_MAX_CHUNK_BYTES = 2**19
_POLL_TIMEOUT_MS = 20
_MAX_OFFSET_GAP = 200  # Offsets with a smaller gap are read in one range.


class RangeReader:
    def __init__(self, consumer: AIOKafkaConsumer, timeout: float) -> None:
        self._consumer = consumer
        self._timeout = timeout
        self._lock = asyncio.Lock()

    async def fetch_offset_ranges(
        self, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, range]:
        """Return the current range of committed offsets of each of `partitions`."""
        if not partitions:
            return {}
        async with self._lock:
            self._assign_partitions(partitions)
            start_offsets = await self._consumer.beginning_offsets(list(partitions))
            end_offsets = await self._consumer.end_offsets(list(partitions))
        return {
            partition: range(start_offsets[partition], end_offsets[partition])
            for partition in partitions
        }

    async def iter_chunks(
        self, offset_ranges: OffsetRanges, max_chunk_bytes: int = _MAX_CHUNK_BYTES
    ) -> AsyncGenerator[RecordChunk]:
        """Yield every committed record in `offset_ranges`, in order within each partition.

        The caller must close the generator.
        """
        remaining_ranges = {
            partition: offset_range
            for partition, offset_range in offset_ranges.items()
            if offset_range
        }
        async with self._lock:
            self._assign_partitions(remaining_ranges)
            for partition, offset_range in remaining_ranges.items():
                self._consumer.seek(partition, offset_range.start)
            self._consumer.resume(*remaining_ranges)
            try:
                while remaining_ranges:
                    for chunk in await self._fetch_chunks(remaining_ranges, max_chunk_bytes):
                        yield chunk
            finally:
                self._consumer.pause(*remaining_ranges)

    async def read_ranges(self, offset_ranges: OffsetRanges, callback: ChunkCallback) -> None:
        async with aclosing(self.iter_chunks(offset_ranges)) as chunks:
            async for chunk in chunks:
                callback(*chunk)

    async def read_records(self, offset_ranges: OffsetRanges) -> list[ConsumerRecord]:
        all_records: list[ConsumerRecord] = []
        await self.read_ranges(
            offset_ranges, lambda _partition, records, _next_offset: all_records.extend(records)
        )
        return all_records

    async def read_record(self, partition: TopicPartition, offset: int) -> ConsumerRecord | None:
        """Return the record at `offset`, or None if `partition` does not contain that offset."""
        if offset not in (await self.fetch_offset_ranges([partition]))[partition]:
            return None
        return next(iter(await self.read_records({partition: range(offset, offset + 1)})), None)

    async def read_offsets(
        self, partition: TopicPartition, offsets: Collection[int], max_bytes: float = math.inf
    ) -> list[ConsumerRecord]:
        """Return the records that exist at `offsets`, in order, until they exceed `max_bytes`."""
        available_offsets = (await self.fetch_offset_ranges([partition]))[partition]
        requested_offsets = {offset for offset in offsets if offset in available_offsets}
        matches, total_bytes = list[ConsumerRecord](), 0
        for offset_range in _coalesce_offsets(sorted(requested_offsets)):
            async with aclosing(self.iter_chunks({partition: offset_range})) as chunks:
                async for _, records, _ in chunks:
                    for record in records:
                        if record.offset in requested_offsets:
                            matches.append(record)
                            total_bytes += len(record.value or b"")
                    if total_bytes > max_bytes:
                        return matches
        return matches

    async def _fetch_chunks(
        self, remaining_ranges: dict[TopicPartition, range], max_bytes: int
    ) -> list[RecordChunk]:
        """Wait until a partition advances, and remove the offsets read from `remaining_ranges`."""
        deadline = time.monotonic() + self._timeout
        chunks: list[RecordChunk] = []
        while not chunks:
            if time.monotonic() > deadline:
                (topic, partition_number), offset_range = next(iter(remaining_ranges.items()))
                cause = (
                    f"no answer for {topic} partition {partition_number}, offset "
                    f"{offset_range.start}"
                )
                raise errors.RequestTimedOutError(cause)
            await asyncio.sleep(0)
            records, _ = await internals.poll_records(self._consumer, max_bytes, _POLL_TIMEOUT_MS)
            for partition, offset_range in list(remaining_ranges.items()):
                # The position also advances past transaction markers, which are not records.
                position = min(internals.get_position(self._consumer, partition), offset_range.stop)
                if position == offset_range.start:
                    continue
                partition_records = [
                    record for record in records if (record.topic, record.partition) == partition
                ]
                chunks.append(
                    (
                        partition,
                        [record for record in partition_records if record.offset in offset_range],
                        position,
                    )
                )
                remaining_ranges[partition] = range(position, offset_range.stop)
                if position == offset_range.stop:
                    self._consumer.pause(partition)
                    del remaining_ranges[partition]
        return chunks

    def _assign_partitions(self, partitions: Collection[TopicPartition]) -> None:
        """Add `partitions` to the assignment, paused.

        Partitions are never unassigned, because each change costs a round trip.
        """
        current_assignment = self._consumer.assignment()
        if not current_assignment.issuperset(partitions):
            new_assignment = {*current_assignment, *partitions}
            self._consumer.assign(list(new_assignment))
            for partition in new_assignment:
                # aiokafka raises if there is no position.
                self._consumer.seek(partition, 0)
            self._consumer.pause(*new_assignment)


def _coalesce_offsets(offsets: list[int]) -> list[range]:
    offset_ranges: list[range] = []
    for offset in offsets:
        is_within_gap = offset_ranges and offset - offset_ranges[-1].stop < _MAX_OFFSET_GAP
        offset_ranges.append(
            range(offset_ranges.pop().start if is_within_gap else offset, offset + 1)
        )
    return offset_ranges


@asynccontextmanager
async def open_reader(
    connection: Connection,
    *,
    timeout: float | None = None,
    isolation_level: str = "read_committed",
) -> AsyncIterator[RangeReader]:
    """Open a reader whose reads fail after `timeout` seconds without progress.

    `timeout` defaults to the request timeout of `connection`.
    """
    # The demo's embedded broker writes transaction markers with invalid checksums.
    check_crcs = not (await connection.fetch_cluster_id()).startswith("mockCluster")
    # Without automatic offset reset, offsets that expire during a read raise an error instead of
    # being skipped.
    consumer = connection.create_consumer(
        auto_offset_reset="none",
        fetch_max_wait_ms=_POLL_TIMEOUT_MS // 2,
        check_crcs=check_crcs,
        isolation_level=isolation_level,
    )
    async with internals.run_client(consumer):
        yield RangeReader(consumer, timeout or connection.request_timeout)
