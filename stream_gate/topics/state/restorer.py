"""Restoration of state partitions into a `RowCache`, with a rebuild of what is lost or damaged."""

import logging
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from functools import partial
from itertools import batched

from aiokafka import ConsumerRecord, TopicPartition, errors

from stream_gate.core.errors import RefusalError
from stream_gate.kafka.connection import Connection
from stream_gate.kafka.output_records import OutputRecord
from stream_gate.kafka.private.internals import run_client
from stream_gate.kafka.reader import OffsetRanges, RangeReader
from stream_gate.kafka.writer import write_outputs
from stream_gate.pipeline.records import Fields
from stream_gate.runtime.tasks import ThreadRunner
from stream_gate.topics.headers import ROW_KEY_HEADER
from stream_gate.topics.identity import KeyScope
from stream_gate.topics.provisioning import build_state_access_error
from stream_gate.topics.routing import Envelope, Router, resolve_row_key
from stream_gate.topics.state.field_digests import FieldDigester
from stream_gate.topics.state.rebuild import RowBuilder
from stream_gate.topics.state.row import HEADER_KEY, PartitionHeader, encode_state
from stream_gate.topics.state.row_cache import RowCache

log = logging.getLogger(__name__)

_WRITE_BATCH_ROWS = 5000
# About 5,000 rows. Each chunk has the fixed cost of a poll and of a switch of threads.
_RESTORE_CHUNK_BYTES = 12 * 2**20


@dataclass(frozen=True, kw_only=True)
class StateRestorer:
    """Reads and repairs the state topic of `router`.

    `reader` reads committed records up to the end offsets that `uncommitted_reader` reports, so it
    waits for the open transactions of a partition's previous owner. `verify_ownership` is awaited
    before each write, and raises if the partitions have a new owner.
    """

    connection: Connection
    router: Router
    fields: Fields
    digester: FieldDigester
    cache: RowCache
    reader: RangeReader
    uncommitted_reader: RangeReader
    run_on_cache_thread: ThreadRunner
    verify_ownership: Callable[[], Awaitable[None]] | None = None

    async def load_partitions(self, partitions: Collection[int]) -> None:
        """Read `partitions` to their end."""
        topics, cache = self.router.topics, self.cache
        offset_ranges = await self.uncommitted_reader.fetch_offset_ranges(
            [TopicPartition(topics.state, partition) for partition in partitions]
        )
        # A position outside the log means that records were deleted, so the cache is invalid.
        resumable_partitions = {
            partition
            for (_, partition), offsets in offset_ranges.items()
            if offsets.start <= cache.positions.get(partition, -1) <= offsets.stop
        }
        await self.run_on_cache_thread(partial(cache.retain_partitions, resumable_partitions))
        unread_ranges = {
            entry: range(cache.positions.setdefault(entry.partition, offsets.start), offsets.stop)
            for entry, offsets in offset_ranges.items()
        }
        try:
            async with aclosing(
                self.reader.iter_chunks(unread_ranges, _RESTORE_CHUNK_BYTES)
            ) as chunks:
                async for (_, partition), records, position in chunks:
                    await self.run_on_cache_thread(partial(cache.load_records, records))
                    cache.positions[partition] = position
        except errors.TopicAuthorizationFailedError as error:
            raise build_state_access_error(topics) from error
        if any(header != self._header for header in cache.headers.values()):
            cause = f"{topics.state} was written with another --key-scope or partition count."
            remedy = (
                f"Restore that setting, or stop the gate and delete {topics.state} to rebuild it."
            )
            raise RefusalError("state_unfit", cause, remedy)

    def find_incomplete_partitions(self, partitions: Collection[int]) -> set[int]:
        """Return those of the loaded `partitions` that lack a header or have a damaged row."""
        damaged_partitions = {partition for partition, _ in self.cache.damaged_keys}
        return (set(partitions) - self.cache.headers.keys()) | damaged_partitions

    async def rebuild_partitions(self, partitions: Collection[int]) -> int:
        """Write the rows that the loaded `partitions` lack, and return their number.

        Load the partitions again afterwards.
        """
        topic, row_count = self.router.topics.state, 0
        builder = RowBuilder(self.router, self.fields, self.digester, partitions)
        async with AsyncExitStack() as stack:
            # After a cancellation, that thread may still be using the cache.
            stack.push_async_callback(self.run_on_cache_thread, builder.cache.close)
            for source_topic in builder.source_topics:
                await self._read_output_topic(source_topic, builder)
            async with run_client(self.connection.create_producer()) as producer:

                async def write_records(
                    records: Sequence[tuple[int, bytes | None, bytes | None]],
                ) -> None:
                    if self.verify_ownership:
                        await self.verify_ownership()
                    outputs = [OutputRecord(topic, *record, []) for record in records]
                    await write_outputs(producer, outputs, self.router, transactional=False)

                unrepaired_keys = set(self.cache.damaged_keys)
                for entries in batched(builder.cache.iter_rows(), _WRITE_BATCH_ROWS, strict=False):
                    rows = dict(entries)
                    existing_rows = await self.run_on_cache_thread(
                        partial(self.cache.get_rows, rows)
                    )
                    records = [
                        (self.cache.get_partition(key), key, encode_state(rows[key]))
                        for key in rows.keys() - existing_rows.keys()
                    ]
                    await write_records(records)
                    unrepaired_keys.difference_update(record[:2] for record in records)
                    row_count += len(records)
                header = encode_state(self._header)
                await write_records(
                    [
                        *((partition, key, None) for partition, key in unrepaired_keys),
                        *((partition, HEADER_KEY, header) for partition in partitions),
                    ]
                )
        return row_count

    @property
    def _header(self) -> PartitionHeader:
        is_topic_scoped = self.router.topics.key_scope is KeyScope.TOPIC
        return PartitionHeader(self.cache.partition_count, is_topic_scoped)

    async def _read_output_topic(self, topic: str, builder: RowBuilder) -> None:
        offset_ranges: OffsetRanges = await self.uncommitted_reader.fetch_offset_ranges(
            [
                TopicPartition(topic, index)
                for index in range(self.router.outputs[topic].partition_count)
            ]
        )
        try:
            async with aclosing(self.reader.iter_chunks(offset_ranges)) as chunks:
                async for _, records, _ in chunks:
                    await self._decode_keys(records)
                    await self.run_on_cache_thread(partial(builder.add_records, records))
        except errors.TopicAuthorizationFailedError as error:
            cause = (
                f"the document state must be built from {topic}, which this account cannot read."
            )
            remedy = (
                f"Grant it Read on {topic}, or run `stream-gate review upgrade-topics --apply`."
            )
            raise RefusalError("not_authorized", cause, remedy) from error

    async def _decode_keys(self, records: Sequence[ConsumerRecord]) -> None:
        """Add a row key header to each of `records` whose key has a schema, if it lacks one."""
        if not (registry := self.connection.registry):
            return
        envelopes = list(map(Envelope.from_output, records))
        keys = await registry.decode_keys([envelope.key for envelope in envelopes], records)
        for record, envelope, key in zip(records, envelopes, keys, strict=True):
            if key is not envelope.key and not (envelope.id or envelope.row_key):
                row_key = resolve_row_key(self.router.topics, key, envelope.source) or b""
                record.headers = [*record.headers, (ROW_KEY_HEADER, row_key.hex().encode())]
