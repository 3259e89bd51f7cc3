"""The row types that all readers yield, and helpers to encode records."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterator
from datetime import date, time
from math import isfinite
from typing import Any, NamedTuple

import msgspec

from stream_gate.core.errors import RefusalError

_MSGSPEC_COMPATIBLE_TYPES = frozenset({str, int, bool, type(None)})


class Row(NamedTuple):
    """The bytes of one record and its location. `key` is a fallback id, like a Kafka record key."""

    raw: bytes
    origin: str
    unit: str | None = None
    number: int = 0
    key: bytes | None = None

    @property
    def raw_records(self) -> list[bytes]:
        return [self.raw]

    @property
    def location(self) -> str:
        """The location for messages, such as `crawl.jsonl, line 12`."""
        return f"{self.origin}, {self.unit} {self.number}" if self.unit else self.origin


class LineBlock(NamedTuple):
    """Records on consecutive lines. For short records this is cheaper than one `Row` for each."""

    raw_records: list[bytes]
    origin: str
    first_line_number: int
    key: None = None


class DeferredRow(NamedTuple):
    """A row that is slow to read, so that the process that handles its batch reads it.

    `read_row` must be picklable. `size` is the row's weight in a batch, in bytes.
    """

    read_row: Callable[[], Row]
    size: int


Chunk = Row | LineBlock | DeferredRow
# Yields each chunk of rows with the current read position.
ChunkIterator = Iterator[tuple[Chunk, int]]


def resolve_chunk(chunk: Chunk) -> Row | LineBlock:
    return chunk.read_row() if isinstance(chunk, DeferredRow) else chunk


def measure_chunk(chunk: Chunk) -> tuple[int, int]:
    """Return the row count of `chunk`, and its size in bytes."""
    if isinstance(chunk, DeferredRow):
        return 1, chunk.size
    return len(chunk.raw_records), sum(map(len, chunk.raw_records))


def split_chunk(chunk: Chunk, max_rows: int) -> tuple[Chunk, LineBlock | None]:
    """Split `chunk` into its first `max_rows` rows and the remainder, which may be None."""
    if not isinstance(chunk, LineBlock) or len(chunk.raw_records) <= max_rows:
        return chunk, None
    raw_records, origin, first_line_number, _ = chunk
    remainder = LineBlock(raw_records[max_rows:], origin, first_line_number + max_rows)
    return LineBlock(raw_records[:max_rows], origin, first_line_number), remainder


def flatten_chunks(chunks: ChunkIterator) -> Iterator[tuple[Row, int]]:
    """Yield each row of `chunks` with its read position."""
    return (
        (row, position) for chunk, position in chunks for row in expand_chunk(resolve_chunk(chunk))
    )


def expand_chunk(chunk: Row | LineBlock) -> list[Row]:
    """Return the rows of `chunk` as `Row` objects."""
    if isinstance(chunk, Row):
        return [chunk]
    return [
        Row(raw, chunk.origin, "line", line_number)
        for line_number, raw in enumerate(chunk.raw_records, chunk.first_line_number)
    ]


def encode_record(json_object: dict[str, Any]) -> bytes:
    """Encode `json_object`, restoring escaped bytes so that the decoder detects invalid UTF-8."""
    return b"{%b}" % b", ".join(
        [
            b"%b: %b" % (_encode_value(key), _encode_value(value))
            for key, value in json_object.items()
        ]
    )


def _encode_value(value: object) -> bytes:
    """Encode `value` exactly as the `json` module does."""
    # Reading is serial. On a 12 KB page, the `json` module alone takes 95 µs, and this takes 13 µs.
    if type(value) in _MSGSPEC_COMPATIBLE_TYPES:
        try:
            return msgspec.json.encode(value)
        except UnicodeEncodeError:
            pass
    elif type(value) is float and isfinite(value):
        return repr(value).encode()
    return _encode_with_stdlib(value).encode(errors="surrogateescape")


def encode_flat_record(json_object: dict[str, Any]) -> bytes:
    """Encode an object of only strings and integers like `encode_record`, but without spaces."""
    try:
        return msgspec.json.encode(json_object)
    except UnicodeEncodeError:
        return encode_record(json_object)


def convert_to_string(value: object) -> str:
    """Return `value` as a string: base64 for bytes, and ISO 8601 for a date or time."""
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def build_unreadable_error(cause: str, condition: str = "the file is complete") -> RefusalError:
    """Return an `input_unreadable` error for `cause`, whose remedy is to verify `condition`."""
    remedy = f"Check that {condition}, or leave it out."
    return RefusalError("input_unreadable", f"cannot read {cause}", remedy)


_encode_with_stdlib = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, default=convert_to_string
).encode
