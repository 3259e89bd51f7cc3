"""Parsing of the records on the gate's output topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from aiokafka import ConsumerRecord

from stream_gate.core.document import Document
from stream_gate.core.verdict import VERDICT_KEY, Issue, Verdict
from stream_gate.kafka.output_records import Header
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.decoding.json_parser import parse_json_object
from stream_gate.pipeline.decoding.verdict_parser import parse_verdict
from stream_gate.pipeline.records import Records
from stream_gate.review.settings import ReviewSettings
from stream_gate.topics.headers import REOPENED_HEADER
from stream_gate.topics.identity import extract_record_ids, get_page_url, resolve_document_ids
from stream_gate.topics.routing import POINTER_KEY, Envelope
from stream_gate.topics.state.decision_record import compute_record_id

_VERDICT_PREFIX = f'"{VERDICT_KEY}":'.encode()


class CachedMessage(NamedTuple):
    """The `ConsumerRecord` fields that the cache stores."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[Header]


@dataclass(frozen=True)
class JudgedRecord:
    """An output record and its verdict.

    `decoded` is the record without the verdict, as a one-row batch for the pipeline.
    """

    id: str
    position: tuple[int, int]  # (partition, offset)
    envelope: Envelope
    decoded: Records
    verdict: Verdict

    @classmethod
    def from_message(
        cls, message: ConsumerRecord | CachedMessage, settings: ReviewSettings
    ) -> Self | None:
        """Parse `message`, or return None if it has no verdict."""
        return cls.from_messages([message], settings)[0]

    @classmethod
    def from_messages(
        cls, messages: Sequence[ConsumerRecord | CachedMessage], settings: ReviewSettings
    ) -> list[Self | None]:
        """Parse `messages` as one batch, which is several times faster than `from_message`."""
        split_values = {
            index: _split_verdict(message.value)
            for index, message in enumerate(messages)
            if message.value is not None
        }
        verdicts = {index: verdict for index, (_, verdict) in split_values.items() if verdict}
        envelopes = [Envelope.from_output(messages[index]) for index in verdicts]
        keys = [envelope.key for envelope in envelopes]
        decoded = decode_records(
            [split_values[index][0] for index in verdicts], settings.fields, keys
        )
        topics, record_ids = settings.topics, extract_record_ids(decoded, keys)
        identity_ids = resolve_document_ids(topics.identity, keys, record_ids, settings.fields)
        records: list[Self | None] = [None] * len(messages)
        for row, (index, verdict) in enumerate(verdicts.items()):
            message, envelope = messages[index], envelopes[row]
            # Release 0.1.0 did not write the id header.
            if identity_ids[row] != envelope.id and not envelope.id:
                envelope = envelope._replace(id=identity_ids[row])
            if (
                not (topics.identity or envelope.id)
                and (url := get_page_url(decoded, row, record_ids[row]))
                and record_ids[row] != envelope.key
            ):
                envelope = envelope._replace(url=url)
            topic = message.topic
            if topic == topics.index:  # It is a copy of a record on the pass or flag topic.
                topic = topics.get_action_topic(verdict.action)
                if envelope.name is None:
                    envelope = envelope._replace(
                        index_key=message.key, index_partition=message.partition
                    )
            reopened_at = (dict(message.headers).get(REOPENED_HEADER) or b"").decode(
                errors="replace"
            )
            reviewed_at = verdict.review.time if verdict.review else reopened_at or None
            item_id = compute_record_id(topic, envelope.source, reviewed_at)
            position = message.partition, message.offset
            records[index] = cls(
                item_id, position, envelope, decoded.select_rows(range(row, row + 1)), verdict
            )
        return records

    @property
    def value(self) -> bytes:
        return self.decoded.values[0]

    @cached_property
    def document(self) -> Document | None:
        """The decoded document. Its `text` is the one that was judged, after any cleaning."""
        if document := self.decoded.get_document(0):
            document.text = self.verdict.get_judged_text(document.text)
        return document

    @property
    def original_text(self) -> str:
        return self.decoded.documents.texts[0]

    @cached_property
    def payload_id(self) -> bytes | None:
        """The input record's id, or the URL that takes its place, or None."""
        if not self.is_pointer:
            return extract_record_ids(self.decoded, [self.envelope.key])[0]
        doc_id = self.verdict.doc_id.encode(errors="surrogatepass")
        return None if doc_id == self.envelope.key else doc_id

    @property
    def is_pointer(self) -> bool:
        """Whether this is a pointer record, which only references an oversized input record."""
        return not self.document and set(self.decoded.json_objects[0] or ()) == {POINTER_KEY}


def sanitize_for_sqlite(text: object) -> str:
    """Return `text` with lone surrogates and NULs replaced, because SQLite rejects them."""
    return str(text).encode(errors="replace").decode().replace("\0", " ")


def _split_verdict(value: bytes) -> tuple[bytes, Verdict | None]:
    """Return `value` without its trailing verdict member, and the parsed verdict.

    With the verdict included, `value` may exceed the record size limit.
    """
    start = value.rfind(_VERDICT_PREFIX)
    trailing_members = parse_json_object(b"{" + value[start:]) if start > 0 else {}
    if isinstance(trailing_members, Issue) or len(trailing_members) != 1:
        return value, parse_verdict(value)
    return value[:start].rstrip().removesuffix(b",") + b"}", parse_verdict(trailing_members)
