"""A replacement for aiokafka's record batch parser, so that no batch blocks a consumer.

aiokafka fails on some batches that a broker can serve: a transaction marker that the log cleaner
has emptied, a header name that is not UTF-8, a megabyte that decompresses to gigabytes, and
millions of headers. These are parsed here, one record at a time. Every other batch goes to
aiokafka's compiled parser.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import cramjam
import google_crc32c
import numpy as np
from aiokafka.codec import snappy_decode
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint

from stream_gate.kafka.output_records import MAX_HEADERS, MAX_OUTPUT_BYTES, Header
from stream_gate.pipeline.decoding.decoder import MAX_RETAINED_BYTES

# Base offset, length, magic, attributes, first and last timestamp, record count.
_BATCH_HEADER = struct.Struct(">qi4xb4xh4xqq14xi")
_LENGTH_PREFIX = struct.Struct(">8xi")
_MAGIC_OFFSET, _CODEC_OFFSET, _CODEC_MASK, _LOG_APPEND_TIME_FLAG = 16, 22, 0b111, 0b1000
_CRC_START_OFFSET = 21  # The checksum covers all bytes from this offset.
_SNAPPY = 2  # Its compression ratio is at most 22, so it needs no output limit.
_UNBOUNDED_CODECS = {1: "gzip", 3: "lz4", 4: "zstd"}
# An empty header takes 2 bytes in a batch, and about 100 bytes in memory.
_MAX_EAGER_PARSE_BYTES = 4 * 2**20
# One extra byte lets the decoder detect an oversized value.
_MAX_VALUE_BYTES = MAX_RETAINED_BYTES + 1


class _Record(NamedTuple):
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: list[Header]
    checksum: None = None


class FetchedBatches:
    """The record batches of one partition in a fetch response. The last may be truncated."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def size_in_bytes(self) -> int:
        return len(self._data)

    def has_next(self) -> bool:
        return self._offset + _LENGTH_PREFIX.size <= len(
            self._data
        ) and self._get_batch_end() <= len(self._data)

    def next_batch(self) -> Any:
        batch_bytes = self._data[self._offset : self._get_batch_end()]
        self._offset += len(batch_bytes)
        parsed_batch = MemoryRecords(batch_bytes).next_batch()
        is_marker = parsed_batch.is_control_batch and _BATCH_HEADER.unpack_from(batch_bytes)[-1] > 0
        return (
            parsed_batch
            if batch_bytes[_MAGIC_OFFSET] < 2 or is_marker
            else _Batch(batch_bytes, parsed_batch)
        )

    def _get_batch_end(self) -> int:
        return (
            self._offset
            + _LENGTH_PREFIX.size
            + int(_LENGTH_PREFIX.unpack_from(self._data, self._offset)[0])
        )


class _Batch:
    """A batch of data records, or an emptied transaction marker.

    As in Kafka's Java client, an emptied marker does not end a transaction.
    """

    is_control_batch = False

    def __init__(self, batch_bytes: bytes, parsed_batch: Any) -> None:
        self._batch_bytes = batch_bytes
        self._parsed_batch = parsed_batch
        self.producer_id = parsed_batch.producer_id
        self.is_transactional = parsed_batch.is_transactional
        self.base_offset, self.next_offset = parsed_batch.base_offset, parsed_batch.next_offset

    def validate_crc(self) -> bool:
        """Validate the checksum with hardware CRC32C, 6 times as fast as aiokafka's code."""
        return bool(
            google_crc32c.value(self._batch_bytes[_CRC_START_OFFSET:]) == self._parsed_batch.crc
        )

    def __iter__(self) -> Iterator[Any]:
        codec = _UNBOUNDED_CODECS.get(self._batch_bytes[_CODEC_OFFSET] & _CODEC_MASK)
        if self._parsed_batch.is_control_batch:
            return
        with suppress(UnicodeDecodeError, cramjam.DecompressionError):
            if codec or _get_uncompressed_size(self._batch_bytes) <= _MAX_EAGER_PARSE_BYTES:
                yield from (
                    _decompress_batch(self._batch_bytes, codec) if codec else self._parsed_batch
                )
                return
        # The consumer skips offsets that it has already returned.
        yield from _stream_records(self._batch_bytes)


def _get_uncompressed_size(batch_bytes: bytes) -> int:
    is_snappy = batch_bytes[_CODEC_OFFSET] & _CODEC_MASK == _SNAPPY
    return len(snappy_decode(batch_bytes[_BATCH_HEADER.size :])) if is_snappy else len(batch_bytes)


def _decompress_batch(batch_bytes: bytes, codec: str) -> Any:
    """Return the batch decompressed with `codec`.

    Raise `DecompressionError` if its size exceeds `_MAX_EAGER_PARSE_BYTES`.
    """
    buffer = np.empty(_MAX_EAGER_PARSE_BYTES, np.uint8)  # Only written pages are allocated.
    size = getattr(cramjam, codec).decompress_into(
        memoryview(batch_bytes)[_BATCH_HEADER.size :], buffer
    )
    header = bytearray(batch_bytes[: _BATCH_HEADER.size])
    struct.pack_into(">i", header, 8, _BATCH_HEADER.size - _LENGTH_PREFIX.size + size)
    header[_CODEC_OFFSET] &= ~_CODEC_MASK
    return MemoryRecords(b"".join((header, buffer[:size].data))).next_batch()


def _stream_records(batch_bytes: bytes) -> Iterator[_Record]:
    base_offset, _, _, attributes, first_timestamp, max_timestamp, record_count = (
        _BATCH_HEADER.unpack_from(batch_bytes)
    )
    stream = _open_payload(batch_bytes[_BATCH_HEADER.size :], attributes & _CODEC_MASK)
    for _ in range(record_count):
        reader = _RecordReader(stream)
        reader.read(1)  # Attributes, which are unused.
        timestamp = first_timestamp + reader.read_varint()
        offset = base_offset + reader.read_varint()
        key, value = reader.read_field(MAX_OUTPUT_BYTES + 1), reader.read_field(_MAX_VALUE_BYTES)
        headers = _read_headers(reader)
        reader.skip(reader.remaining_bytes)
        is_log_append_time = bool(attributes & _LOG_APPEND_TIME_FLAG)
        yield _Record(
            offset,
            max_timestamp if is_log_append_time else timestamp,
            is_log_append_time,
            key,
            value,
            headers,
        )


def _open_payload(payload: bytes, codec: int) -> IO[bytes]:
    if codec not in _UNBOUNDED_CODECS:
        return io.BytesIO(snappy_decode(payload) if codec == _SNAPPY else payload)
    import pyarrow  # Imported lazily: it is large and rarely needed.

    return io.BufferedReader(pyarrow.input_stream(memoryview(payload), _UNBOUNDED_CODECS[codec]))


class _RecordReader:
    """A field-by-field reader of the next record in a stream."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.remaining_bytes = 0
        self.remaining_bytes = self.read_varint()

    def read(self, size: int) -> bytes:
        self.remaining_bytes -= size
        return self._stream.read(size)

    def skip(self, size: int) -> None:
        for remaining_size in range(size, 0, -(2**20)):
            self.read(min(remaining_size, 2**20))

    def read_varint(self) -> int:
        varint_bytes = bytearray(self.read(1))
        while varint_bytes[-1] & 0x80:
            varint_bytes += self.read(1)
        return int(decode_varint(varint_bytes, 0)[0])

    def read_field(self, limit: int = MAX_OUTPUT_BYTES) -> bytes | None:
        """Read a length-prefixed field, and return its first `limit` bytes."""
        if (length := self.read_varint()) < 0:
            return None
        data = self.read(min(length, limit))
        self.skip(length - len(data))
        return data


def _read_headers(reader: _RecordReader) -> list[Header]:
    """Read all headers of a record.

    If they exceed the limits, return one oversized header, which forces a pointer record.
    """
    header_count = reader.read_varint()
    if header_count > MAX_HEADERS or reader.remaining_bytes > MAX_OUTPUT_BYTES:
        # Zero pages use no memory until they are read.
        return [("too-large", bytes(MAX_OUTPUT_BYTES + 1))]
    return [
        ((reader.read_field() or b"").decode(errors="replace"), reader.read_field())
        for _ in range(header_count)
    ]
