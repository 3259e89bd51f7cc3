"""Record keys for a compacted quarantine topic.

A tombstone erases a quarantined text through compaction. But compaction also removes a record when
any later record has the same key. So a record keeps its key only if the key uniquely identifies its
document. Any other record gets a surrogate key, by which `QuarantineEraser` deletes it.
"""

import hashlib
import re
from typing import NamedTuple, Self

from aiokafka import ConsumerRecord

from stream_gate.core.verdict import QualityAction, Verdict
from stream_gate.kafka.output_records import OutputRecord
from stream_gate.pipeline.decoding.decoder import decode_key
from stream_gate.pipeline.steps.previous_version import is_deletion
from stream_gate.topics.headers import COPY_OF_HEADER, KEY_HEADER, SourcePosition
from stream_gate.topics.identity import IdentityMode
from stream_gate.topics.names import Topics

_SURROGATE_KEY_PATTERN = re.compile(
    r"(\w{24}):(\w{24}|):([\w.-]+):(\d{1,19}):(\d{1,19}):(-?\d{1,19}):(\S*)", re.ASCII
)
_COPY_OF_PATTERN = re.compile(rb"(\d{1,18}),(\d{1,18})")


class SurrogateKey(NamedTuple):
    """A unique key: digests of the document's key and id, and the input record's position."""

    key_digest: str
    id_digest: str
    source: SourcePosition

    @classmethod
    def from_document(
        cls, source: SourcePosition, document_key: bytes | None, doc_id: bytes | None
    ) -> Self:
        qualified_key = b"%b %b" % (
            source.topic.encode(),
            str(source).encode() if document_key is None else document_key,
        )
        return cls(
            _compute_digest(qualified_key), _compute_digest(doc_id) if doc_id else "", source
        )

    @classmethod
    def parse(cls, key: bytes | None) -> Self | None:
        if not (match := _SURROGATE_KEY_PATTERN.fullmatch((key or b"").decode(errors="replace"))):
            return None
        key_digest, id_digest, topic, partition, offset, timestamp, topic_id = match.groups()
        return cls(
            key_digest,
            id_digest,
            SourcePosition(topic, int(partition), int(offset), int(timestamp), topic_id),
        )

    def encode(self) -> bytes:
        return ":".join(map(str, (self.key_digest, self.id_digest, *self.source))).encode()

    def apply_to_output(self, output: OutputRecord) -> OutputRecord:
        """Return `output` with this key, and with its original key in a header."""
        return output._replace(
            key=self.encode(), headers=[*output.headers, (KEY_HEADER, output.key)]
        )


def get_distinct_id(topics: Topics, document_key: bytes | None, doc_id: str | None) -> bytes | None:
    """Return `doc_id` if it differs from `document_key`, which other documents may then share."""
    if doc_id is None or topics.identity is not None or doc_id == decode_key(document_key):
        return None
    return doc_id.encode(errors="surrogatepass")


def is_unique_document_key(topics: Topics, key: bytes | None, doc_id: str | None) -> bool:
    """Return whether every later record with `key` is a version of the same document."""
    if not key or doc_id is None:  # A tombstone has no id, and always keeps its key.
        return bool(key)
    return len(topics.inputs) == 1 and (
        topics.identity is IdentityMode.KEY or doc_id == decode_key(key)
    )


def should_erase_document(verdict: Verdict) -> bool:
    """Return whether `verdict` deletes its document like a tombstone. A quarantine never does."""
    return verdict.action is QualityAction.REJECT and not verdict.review and is_deletion(verdict)


def get_original_position(record: ConsumerRecord) -> tuple[int, int]:
    """Return the offset and timestamp of `record`, or of its original if it is a copy."""
    match = _COPY_OF_PATTERN.fullmatch(dict(record.headers).get(COPY_OF_HEADER) or b"")
    return (int(match[1]), int(match[2])) if match else (record.offset, record.timestamp)


def _compute_digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()
