"""Decoding of Kafka records into documents for the pipeline and envelopes for the router."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from aiokafka import ConsumerRecord

from stream_gate.core.document import select_rows
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.decoding.framing import DecodedKey
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.pipeline.records import Fields, Records
from stream_gate.sensitive.redaction import mask_keys
from stream_gate.topics.headers import (
    GROUP_HEADER,
    JUDGED_AGAIN_HEADER,
    OVERSIZED_HEADER,
    SourcePosition,
    strip_gate_headers,
)
from stream_gate.topics.identity import (
    IdentityMode,
    KeyScope,
    extract_record_ids,
    get_page_url,
    resolve_document_ids,
)
from stream_gate.topics.routing import Envelope, Router, resolve_row_key

TOMBSTONE_ROW = -1


@dataclass(frozen=True, slots=True, repr=False)
class DecodedBatch:
    """A batch's Kafka records, with the tombstones separated from the documents.

    `envelopes`, `row_keys` and `rows` have one item for each Kafka record, in input order. A row is
    an index into `records`, or `TOMBSTONE_ROW`. A row key is None if the record has no identity.
    """

    envelopes: Sequence[Envelope]
    row_keys: Sequence[bytes | None]
    rows: Sequence[int]
    records: Records

    @property
    def document_envelopes(self) -> list[Envelope]:
        """The envelope of each of `records`."""
        pairs = zip(self.envelopes, self.rows, strict=True)
        return [envelope for envelope, row in pairs if row != TOMBSTONE_ROW]

    def select_records(self, indices: Sequence[int]) -> Self:
        """Return the batch of the Kafka records at the ascending `indices`."""
        if len(indices) == len(self.rows):
            return self
        rows = [self.rows[index] for index in indices]
        return type(self)(
            [self.envelopes[index] for index in indices],
            [self.row_keys[index] for index in indices],
            _number_rows(row != TOMBSTONE_ROW for row in rows),
            self.records.select_rows([row for row in rows if row != TOMBSTONE_ROW]),
        )


class BatchDecoder:
    """Decodes the records of the input topics, and those that workers of `group` forwarded."""

    def __init__(self, fields: Fields, group: str) -> None:
        self._fields = fields
        self._group = group.encode()
        # Whether any document of an input topic has had a key. If none has, a key is an id.
        self._has_keys_by_topic: dict[str, bool] = {}

    def observe_keys(self, records: Iterable[ConsumerRecord]) -> None:
        """Record whether the documents in `records` have keys."""
        for topic, has_key in {
            (record.topic, record.key is not None) for record in records if record.value is not None
        }:
            self._has_keys_by_topic[topic] = has_key or self._has_keys_by_topic.get(topic, False)

    def decode_input(
        self, kafka_records: Sequence[ConsumerRecord], router: Router, pipeline: Pipeline
    ) -> DecodedBatch:
        """Decode `kafka_records`, and resolve the document identity of each."""
        topics, repartition_topic = router.topics, router.topics.repartition
        kafka_records = [
            record
            for record in kafka_records
            if record.topic != repartition_topic or (GROUP_HEADER, self._group) in record.headers
        ]
        self.observe_keys(kafka_records)
        rows = _number_rows(record.value is not None for record in kafka_records)
        documents = [record for record in kafka_records if record.value is not None]
        keys = [record.key for record in documents]
        records = decode_records([record.value for record in documents], self._fields, keys)
        record_ids = extract_record_ids(records, keys)
        document_ids = resolve_document_ids(topics.identity, keys, record_ids, self._fields)
        page_urls = {
            row: url
            for row, record_id in enumerate(record_ids)
            if (url := get_page_url(records, row, record_id))
        }
        if topics.identity is IdentityMode.ID:
            for row, url in page_urls.items():
                records.documents.declared_ids[row] = url
        masked_ids = _mask_ids(pipeline, [*document_ids, *select_rows(record_ids, list(page_urls))])

        envelopes, row_keys = [], []
        for record, row in zip(kafka_records, rows, strict=True):
            if record.topic == repartition_topic:
                envelope = _parse_forwarded_record(record)
                row_key = envelope.get_row_key()
            else:
                document_id = (
                    self._resolve_tombstone_id(record, topics.identity)
                    if row == TOMBSTONE_ROW
                    else document_ids[row]
                )
                envelope, row_key = _build_envelope(record, document_id, masked_ids, router)
            if row in page_urls and not topics.identity and record_ids[row] != record.key:
                masked_url = masked_ids.get(record_ids[row], b"").decode(errors="replace")
                envelope = envelope._replace(url=masked_url or page_urls[row])
            envelopes.append(envelope)
            row_keys.append(row_key)
        return DecodedBatch(envelopes, row_keys, rows, records)

    def decode_stored_documents(self, documents: Sequence[tuple[Envelope, bytes]]) -> DecodedBatch:
        """Decode `documents`, which are (envelope, value) pairs stored from an earlier batch."""
        envelopes = [envelope for envelope, _ in documents]
        keys = [envelope.key for envelope in envelopes]
        records = decode_records([value for _, value in documents], self._fields, keys)
        row_keys = [envelope.get_row_key() for envelope in envelopes]
        return DecodedBatch(envelopes, row_keys, range(len(records)), records)

    def _resolve_tombstone_id(
        self, record: ConsumerRecord, identity: IdentityMode | None
    ) -> bytes | None:
        if not self._has_keys_by_topic.get(record.topic, True):
            identity = IdentityMode.ID
        return resolve_document_ids(identity, [record.key], [None], self._fields)[0]


def _number_rows(is_document_flags: Iterable[bool]) -> list[int]:
    row = -1
    return [(row := row + 1) if is_document else TOMBSTONE_ROW for is_document in is_document_flags]


def _mask_ids(pipeline: Pipeline, ids: Sequence[bytes | None]) -> dict[bytes | None, bytes]:
    """Return the masked form of each of `ids` that has a sensitive value.

    An id becomes a key, a header and a part of its row.
    """
    pairs = zip(ids, mask_keys(pipeline.scanner, ids), strict=True)
    return {
        document_id: masked for document_id, masked in pairs if masked and masked != document_id
    }


def _build_envelope(
    record: ConsumerRecord,
    document_id: bytes | None,
    masked_ids: dict[bytes | None, bytes],
    router: Router,
) -> tuple[Envelope, bytes | None]:
    """Return the envelope and the row key of the input `record`."""
    topics, key, name = router.topics, record.key, document_id or record.key
    source = SourcePosition.from_record(record, router.topic_ids.get(record.topic, ""))
    headers = strip_gate_headers(record.headers) if record.headers else []
    row_key = resolve_row_key(topics, name, source)
    is_scoped = topics.key_scope is KeyScope.TOPIC and name is not None
    if not (is_scoped or document_id in masked_ids or isinstance(key, DecodedKey)):
        return Envelope(source, key, headers, document_id), row_key
    document_id = masked_ids.get(document_id, document_id and bytes(document_id))
    envelope = Envelope(source, key and bytes(key), headers, document_id, row_key)
    if is_scoped:
        envelope = envelope._replace(
            index_key=b"%b/%b" % (source.topic.encode(), envelope.name or b"")
        )
    return envelope, row_key


def _parse_forwarded_record(record: ConsumerRecord) -> Envelope:
    envelope = Envelope.from_output(record)
    markers = [
        header for header in record.headers if header[0] in (JUDGED_AGAIN_HEADER, OVERSIZED_HEADER)
    ]
    key = envelope.key
    return envelope._replace(key=key and bytes(key), headers=[*envelope.headers, *markers])
