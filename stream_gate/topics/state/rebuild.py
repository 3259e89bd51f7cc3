"""Reconstruction of rows from the output topics, after an upgrade or a loss of state."""

import time
from collections.abc import Collection, Sequence

from aiokafka import ConsumerRecord
from msgspec.structs import replace

from stream_gate.core.verdict import VERDICT_KEY
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.records import Fields, get_nested_value
from stream_gate.topics.erasure.surrogate_keys import SurrogateKey
from stream_gate.topics.headers import (
    ACTION_HEADER,
    ERASED_HEADER,
    KEEPS_PREVIOUS_HEADER,
    POLICY_HEADER,
    REOPENED_HEADER,
    SourcePosition,
)
from stream_gate.topics.identity import compute_table_hash, extract_record_ids
from stream_gate.topics.routing import Envelope, Router, resolve_row_key
from stream_gate.topics.state.field_digests import FieldDigester
from stream_gate.topics.state.row import HeldCopy, Location, Row, hash_value
from stream_gate.topics.state.row_cache import RowCache
from stream_gate.topics.state.transitions import (
    MAX_HELD_COPIES,
    Effect,
    Event,
    EventKind,
    apply_record,
    is_same_document,
)


class RowBuilder:
    """Builds the rows of the state `partitions` in `cache`.

    Pass it the records of each of `source_topics`, in that order.
    """

    def __init__(
        self, router: Router, fields: Fields, digester: FieldDigester, partitions: Collection[int]
    ) -> None:
        topics = router.topics
        self.cache = RowCache(router.outputs[topics.state].partition_count)
        self._quarantine_topic = topics.quarantine
        other_topics = [name for name in topics.action_topics if name != self._quarantine_topic]
        self.source_topics = [
            *([topics.index] if topics.index else other_topics),
            self._quarantine_topic,
        ]
        self._router = router
        self._fields = fields
        self._digester = digester
        self._partitions = partitions
        self._is_global = topics.is_global

    def add_records(self, records: Sequence[ConsumerRecord]) -> None:
        """Apply output `records`."""
        topics, entries = self._router.topics, []
        for record in records:
            if ERASED_HEADER in dict(record.headers) or not SourcePosition.from_headers(
                record.headers
            ):
                continue
            envelope = Envelope.from_output(record)
            row_key = envelope.row_key or resolve_row_key(topics, envelope.name, envelope.source)
            if row_key and self.cache.get_partition(row_key) in self._partitions:
                entries.append((row_key, record, envelope))
        rows = self.cache.get_rows({row_key for row_key, _, _ in entries})
        for row_key, record, envelope in entries:
            event = self._build_event(record, envelope)
            if row := self._apply_output(rows.get(row_key), event, record):
                rows[row_key] = row
        self.cache.put_rows((row_key, row, None) for row_key, row in rows.items())

    def _build_event(self, record: ConsumerRecord, envelope: Envelope) -> Event:
        headers, topics = dict(record.headers), self._router.topics
        is_index_record = record.topic == topics.index
        index_key = record.key if is_index_record else envelope.get_index_key()
        event = Event(
            EventKind.STOPPED,
            envelope.source,
            (headers.get(POLICY_HEADER) or b"").decode(errors="replace")[:100],
            index_key=index_key and bytes(index_key),
            index_partition=(
                record.partition if is_index_record else self._router.get_index_partition(envelope)
            ),
            is_reopened=REOPENED_HEADER in headers,
        )
        if KEEPS_PREVIOUS_HEADER in headers:
            event = event._replace(kind=EventKind.FAILED)
        elif record.value is None and not (is_index_record and ACTION_HEADER in headers):
            event = event._replace(kind=EventKind.DELETED)
        elif headers.get(ACTION_HEADER) in (b"pass", b"flag"):
            event = event._replace(kind=EventKind.KEPT)
        if record.value is None:
            return event
        decoded = decode_records([record.value], self._fields)
        json_object, (record_id,) = decoded.json_objects[0], extract_record_ids(decoded, [b""])
        review = get_nested_value(json_object or {}, f"{VERDICT_KEY}.review")
        is_reviewed = isinstance(review, dict) and (
            review.get("reapplied") or not review.get("replayed")
        )
        fields = None
        if not decoded.errors and event.kind is EventKind.KEPT:
            fields = self._digester.digest_fields(decoded.rows[0])
        elif not decoded.errors:
            texts = decoded.documents.texts
            (fields,) = self._digester.digest_nonsensitive_fields(decoded.rows, texts)
        return event._replace(
            fields=fields,
            record_id_hash=0 if topics.identity or envelope.id else hash_value(record_id),
            table_hash=compute_table_hash(json_object, envelope.source.topic, self._fields),
            reviewed_source=envelope.source if is_reviewed else None,
        )

    def _apply_output(self, row: Row | None, event: Event, record: ConsumerRecord) -> Row | None:
        topic_hash = self._router.topic_hashes[record.topic]
        location = Location(topic_hash, record.partition, record.offset)
        is_index_record = record.topic == self._router.topics.index
        # The last record of a partition is what the index holds, whatever its source.
        is_last_write = is_index_record and row and row.index_partition == record.partition
        is_settled = row and not is_index_record and (row.index_write or row.source == event.source)
        if event.kind is not EventKind.FAILED and not is_settled:
            next_row, effect, _ = apply_record(
                None if is_last_write else row,
                event,
                int(time.time() * 1000),
                is_global=self._is_global,
            )
            if next_row and effect is Effect.WRITE:
                row = replace(
                    next_row,
                    index_partition=event.index_partition,
                    index_write=location if is_index_record else None,
                    text=None if record.value is None else location,
                    held_copies=row.held_copies
                    if row and is_same_document(row, event, self._is_global)
                    else (),
                )
        if row and record.topic == self._quarantine_topic and record.value is not None:
            return self._add_held_copy(row, event, record, location)
        return row

    def _add_held_copy(
        self, row: Row, event: Event, record: ConsumerRecord, location: Location
    ) -> Row:
        if not is_same_document(row, event, self._is_global):
            return row
        key = bytes(record.key) if SurrogateKey.parse(record.key) else None
        copy = HeldCopy(event.source, record.partition, key)
        row = replace(row, held_copies=(*row.held_copies, copy)[-MAX_HELD_COPIES:])
        if self._router.topics.index and not row.index_write:
            # The document's index records have expired, so a later version may be indexed.
            return replace(row, fields=None, text=None)
        if row.source != event.source or row.text:
            return row
        return replace(
            row,
            fields=event.fields,
            record_id_hash=event.record_id_hash,
            table_hash=event.table_hash,
            text=location,
        )
