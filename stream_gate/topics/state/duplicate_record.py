"""The record format of the duplicates topic, which has one partition and so a total order.

Each document has one key, and the latest record with that key gives its state:

- indexed: its index entry, which contains its sketch, followed by its id;
- stopped duplicate: its index entry, followed by its full record, with its outputs' headers;
- neither: a tombstone.

Review writes a marker for an original that a reviewer rejected. The marker has a separate key, so
that compaction retains the original's sketch.
"""

from typing import NamedTuple
from zlib import crc32

import numpy as np
from aiokafka import ConsumerRecord

from stream_gate.dedup.index import KEY_BYTES, MAX_ID_BYTES, hash_identity
from stream_gate.dedup.index_kernels import (
    DELETED,
    INDEX_ENTRY_DTYPE,
    REJECTED,
    STOPPED_EXACT,
    STOPPED_NEAR,
)
from stream_gate.kafka.output_records import OutputRecord
from stream_gate.topics.erasure.retention import COMPACTED_CONFIG, DAY_MS
from stream_gate.topics.headers import KEY_HEADER
from stream_gate.topics.routing import Envelope

# Every worker reads all tombstones at startup, so their retention is short.
DUPLICATES_TOPIC_CONFIG = {
    **COMPACTED_CONFIG,
    "delete.retention.ms": str(DAY_MS),
    "segment.bytes": str(2**27),
}
SEGMENT_ROLL_KEY = bytes(KEY_BYTES)

_MAGIC = b"sgd1"
_PAYLOAD_OFFSET = len(_MAGIC) + INDEX_ENTRY_DTYPE.itemsize
_KEY_PREFIX_BYTES = 8
_ZERO_PADDING = bytes(INDEX_ENTRY_DTYPE.itemsize - _KEY_PREFIX_BYTES - 1)
_OFFSET_FIELD_START: int = INDEX_ENTRY_DTYPE.fields["offset"][1]  # type: ignore[index]


class IndexUpdate(NamedTuple):
    """A parsed record. `entry` is a serialized index entry, whose last byte is its kind."""

    key: bytes
    entry: bytes
    doc_id: bytes = b""


def compute_index_key(envelope: Envelope) -> bytes:
    """Return the document's key on the duplicates topic.

    A document without a key or id has no other version but may be redelivered, so its source
    position is used.
    """
    identity_key = envelope.index_key or envelope.name
    return hash_identity(
        b"\0" + repr(envelope.source[:4]).encode() if identity_key is None else identity_key
    )


def compute_owner_id(topic: str, partition: int) -> int:
    """Return a hash of the partition whose worker may reprocess a stopped duplicate."""
    return crc32(f"{topic} {partition}".encode())


def build_indexed_record(topic: str, key: bytes, entry: bytes, doc_id: str) -> OutputRecord:
    return OutputRecord(topic, 0, key, _MAGIC + entry + doc_id.encode(errors="replace"), [])


def build_stopped_record(
    topic: str, key: bytes, entry: bytes, envelope: Envelope, value: bytes
) -> OutputRecord:
    headers = [*envelope.to_headers(), (KEY_HEADER, envelope.key)]
    return OutputRecord(topic, 0, key, _MAGIC + entry + value, headers)


def build_tombstone(topic: str, key: bytes) -> OutputRecord:
    return OutputRecord(topic, 0, key, None, [])


def build_rejection_marker(topic: str, key: bytes) -> OutputRecord:
    return OutputRecord(topic, 0, key + b"!", _MAGIC + build_empty_update(key, REJECTED).entry, [])


def build_empty_update(key: bytes, kind: int = DELETED) -> IndexUpdate:
    return IndexUpdate(key, key[:_KEY_PREFIX_BYTES] + _ZERO_PADDING + bytes([kind]))


def parse_index_update(record: ConsumerRecord) -> IndexUpdate | None:
    """Parse `record`. Return None if it is corrupt or was not written by the gate."""
    key, value = (record.key or b"")[:KEY_BYTES], record.value
    if len(key) < KEY_BYTES:
        return None
    if value is None:
        return build_empty_update(key)
    if len(value) < _PAYLOAD_OFFSET or not value.startswith(_MAGIC + key[:_KEY_PREFIX_BYTES]):
        return None
    entry = value[len(_MAGIC) : _PAYLOAD_OFFSET]
    if entry[-1] < STOPPED_EXACT:
        return (
            IndexUpdate(key, entry, value[_PAYLOAD_OFFSET:])
            if len(value) <= _PAYLOAD_OFFSET + MAX_ID_BYTES
            else None
        )
    if entry[-1] > STOPPED_NEAR:
        return None
    offset_bytes = np.uint64(record.offset).tobytes()
    return IndexUpdate(
        key,
        entry[:_OFFSET_FIELD_START]
        + offset_bytes
        + entry[_OFFSET_FIELD_START + len(offset_bytes) :],
    )


def parse_stopped_duplicate(record: ConsumerRecord) -> tuple[Envelope, bytes]:
    """Return the envelope and value of the stopped duplicate in `record`."""
    return Envelope.from_output(record), record.value[_PAYLOAD_OFFSET:]
