"""Output records, and their packing into record batches within a topic's size limit."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from stream_gate.kafka.private.internals import RecordBatch, compute_wire_size, create_batch

Header = tuple[str, bytes | None]

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
# A record of this size and its copy for the index topic still fit in one produce request.
MAX_OUTPUT_BYTES = 45 * 2**20
# Upper bound on a request's overhead for one batch: the header, topic name and client id.
REQUEST_OVERHEAD_BYTES = 1024
MAX_HEADERS = 100_000  # librdkafka returns no headers for a record that has more.
_DEFAULT_BATCH_BYTES = 2**20
_BATCH_HEADER_BYTES = 61


class OutputRecord(NamedTuple):
    """A record to produce. A `value` of None is a tombstone."""

    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[Header]


def compute_max_batch_size(
    key: bytes | None, value: bytes | None, headers: Iterable[Header]
) -> int:
    """Return an upper bound on the uncompressed size in bytes of a batch with this one record."""
    size = _BATCH_HEADER_BYTES + 32 + len(key or b"") + len(value or b"")
    for header_name, header_value in headers:
        # UTF-8 uses up to 4 bytes per character.
        size += 10 + 4 * len(header_name) + len(header_value or b"")
    return size


@dataclass(slots=True)
class OutputTopic:
    """An output topic's partition count, size limits and cleanup settings.

    `max_bytes` limits a compressed batch, both on the wire and in storage. So if the topic sets its
    own `compression`, batches are written with that codec.
    """

    name: str
    partition_count: int
    max_bytes: int = MAX_OUTPUT_BYTES
    is_compacted: bool = False
    expires: bool = False
    compression: str | None = None
    batch_bytes: int = _DEFAULT_BATCH_BYTES

    def __post_init__(self) -> None:
        self.batch_bytes = min(self.batch_bytes, self._max_uncompressed_bytes)

    def map_source_partition(self, source_partition: int) -> int:
        """Return the output partition for `source_partition`.

        The fixed mapping preserves key order.
        """
        return source_partition % self.partition_count

    def hash_id_to_partition(self, document_id: bytes) -> int:
        """Return the partition of `document_id` under librdkafka's default partitioner."""
        return zlib.crc32(document_id) % self.partition_count

    def can_accept(self, output: OutputRecord, compression: str) -> bool:
        """Return whether `output` is within the topic's limits under `compression`."""
        if len(output.headers) > MAX_HEADERS:
            return False
        size = compute_max_batch_size(output.key, output.value, output.headers)
        if size <= self._max_uncompressed_bytes:
            return True
        if size > MAX_OUTPUT_BYTES:
            return False
        (single_record_batch,) = self.pack_batches([output], compression)
        return compute_wire_size(single_record_batch) <= self.max_bytes

    def pack_batches(
        self, outputs: Iterable[OutputRecord], compression: str, *, transactional: bool = False
    ) -> Iterator[RecordBatch]:
        """Yield `outputs` in order as record batches.

        A record over `batch_bytes` gets its own batch.
        """
        batch = None
        for _, _, key, value, headers in outputs:
            # A timestamp of None means the current time. With the input's timestamp, retention
            # could expire a backfill immediately.
            while not batch or not batch.append(
                timestamp=None, key=key, value=value, headers=headers
            ):
                if batch:
                    yield batch
                codec = CODECS[self.compression or compression]
                batch = create_batch(self.batch_bytes, codec, transactional=transactional)
        if batch:
            yield batch

    def reduce_size_limits(self, batch: RecordBatch) -> None:
        """Lower the size limits after the broker rejected `batch` as too large.

        This happens if the topic's limit is unreadable or has changed.
        """
        self.max_bytes = min(self.max_bytes, batch.size() - 1)
        self.batch_bytes = min(self.batch_bytes, self._max_uncompressed_bytes)
        if batch.record_count() > 1:
            self.batch_bytes //= 2

    @property
    def _max_uncompressed_bytes(self) -> int:
        """The largest uncompressed size that fits even if compression expands the batch."""
        return self.max_bytes - self.max_bytes // 16 - 64
