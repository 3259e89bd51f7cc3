"""The record format of the state topic, which has one row for each document.

A value is one version byte, followed by a MessagePack array of the fields of `Row` in the order of
their declaration. A later release may append fields with defaults, which this release skips. Any
other change needs a new version byte. A row has no text, and no field value except `index_key`.

Each partition also has a `PartitionHeader`, which is written once its rows are complete.
"""

from enum import IntEnum
from hashlib import blake2b
from zlib import crc32

import msgspec
from aiokafka import ConsumerRecord

from stream_gate.core.errors import RefusalError
from stream_gate.topics.headers import REVIEW_WRITE_HEADER, SourcePosition

ROW_KEY_BYTES = 16
HEADER_KEY = b"header"
# A longer key is not stored, so that a row always fits in a record.
MAX_STORED_KEY_BYTES = 4096
_VERSION = 1
_MAX_VERSION = 31  # A higher first byte is damage, and not the format of a later release.


class Status(IntEnum):
    """Whether a document is in the index, and if not, why."""

    INDEXED = 1
    STOPPED = 2  # The gate or a reviewer stopped its latest version.
    DELETED = 3
    FIELDS_CHANGED = 4  # A failed update changed another field.
    EXPIRED = 5  # Its updates failed for `--max-stale`.
    NEVER_READ = 6  # Every known record of it is a failed update.


class Location(msgspec.Struct, array_like=True, gc=False):
    """The position of an output record. `offset` is -1 until the broker acknowledges it."""

    topic_hash: int = 0
    partition: int = 0
    offset: int = -1


class HeldCopy(msgspec.Struct, array_like=True, gc=False):
    """A record on the quarantine topic. `key` is None if it is the document's own Kafka key."""

    source: SourcePosition
    partition: int = 0
    key: bytes | None = None


class Row(msgspec.Struct, array_like=True, gc=False):
    """The state of one document. Times are in milliseconds since the epoch."""

    status: Status
    # The input record that set `status`, and its time for comparison with other partitions.
    source: SourcePosition
    time: int
    # When the document was deleted, or when its indexed version first outlived a failed update.
    since: int = 0
    policy: str = ""
    # The digests from `FieldDigester`, or None if the fields are unknown.
    fields: bytes | None = None
    # Hashes of the id or URL if other documents may share the key, and of the database table.
    record_id_hash: int = 0
    table_hash: int = 0
    # The key and partition on the index topic. The key is None until the document is indexed.
    index_key: bytes | None = None
    index_partition: int = 0
    # The last write to the index topic, and the output record that has the current text.
    index_write: Location | None = None
    text: Location | None = None
    held_copies: tuple[HeldCopy, ...] = ()
    # The last applied offset in each other input partition, by `hash_partition`.
    watermarks: tuple[tuple[int, int], ...] = ()
    # Set if `status` is a reviewer's decision.
    is_reviewed: bool = False
    # Set if review wrote to the index topic concurrently, so that it may differ from `status`.
    needs_repair: bool = False
    # Set if the gate judged this version after reading a decision on it that no longer applies.
    is_reopened: bool = False


class PartitionHeader(msgspec.Struct, array_like=True):
    """The settings that determine the key and the partition of each row."""

    partition_count: int
    is_topic_scoped: bool


class ReviewWrite(msgspec.Struct, array_like=True):
    """What one decision wrote. It is in a header of the decision's record.

    `index_write` is None if the decision left the index topic unchanged.
    """

    row_key: bytes
    source: SourcePosition
    record_id_hash: int
    policy: str
    is_kept: bool
    is_reviewed: bool
    text: Location
    index_key: bytes | None = None
    index_write: Location | None = None
    held_copy: HeldCopy | None = None


_encode = msgspec.msgpack.Encoder().encode
_VERSION_BYTE = bytes([_VERSION])


def encode_state(value: Row | PartitionHeader | ReviewWrite) -> bytes:
    return _VERSION_BYTE + _encode(value)


def decode_state[T: (Row, PartitionHeader, ReviewWrite)](kind: type[T], data: bytes) -> T | None:
    """Return `data` as a `kind`, or None if it is damaged.

    Raise `RefusalError` if it has the format of a later release.
    """
    if data and _VERSION < data[0] <= _MAX_VERSION:
        cause = f"the document state has format {data[0]}, and this release reads {_VERSION}."
        raise RefusalError("state_too_new", cause, "Run the release that wrote it, or a later one.")
    try:
        return msgspec.msgpack.decode(data[1:], type=kind) if data[:1] == _VERSION_BYTE else None
    except ValueError, RecursionError, msgspec.DecodeError:
        return None


def parse_review_write(record: ConsumerRecord) -> ReviewWrite | None:
    """Return what the decision in `record` wrote, or None if it does not say."""
    return decode_state(ReviewWrite, dict(record.headers).get(REVIEW_WRITE_HEADER) or b"")


def compute_row_key(name: bytes, scope: str = "") -> bytes:
    """Return the key of the row of the document `name` in the input topic `scope`, if any.

    It starts with the CRC-32 of `name`, so a row has the partition that librdkafka gives `name`.
    """
    digest = blake2b(b"%b/%b" % (scope.encode(), name), digest_size=ROW_KEY_BYTES - 4).digest()
    return crc32(name).to_bytes(4) + digest


def compute_truncation_key(table_hash: int, partition: int) -> bytes:
    """Return the key of the row in the state `partition` for the last truncation of a table."""
    return partition.to_bytes(4) + b"trnc" + table_hash.to_bytes(8)


def is_truncation_key(row_key: bytes, row: Row) -> bool:
    return bool(row.table_hash) and row_key[4:] == compute_truncation_key(row.table_hash, 0)[4:]


def get_state_partition(row_key: bytes, partition_count: int) -> int:
    return int.from_bytes(row_key[:4]) % partition_count


def hash_value(value: bytes | None) -> int:
    """Return a positive 63-bit hash of `value`, or 0 for None."""
    if value is None:
        return 0
    return int.from_bytes(blake2b(value, digest_size=8).digest()) >> 1 | 1


def hash_topic(name: str, topic_id: str) -> int:
    return crc32(f"{name} {topic_id}".encode())


def hash_partition(source: SourcePosition) -> int:
    return crc32(f"{source.topic} {source.topic_id} {source.partition}".encode())
