"""What a row stores of a record, apart from its verdict."""

from stream_gate.core.verdict import get_issue_codes
from stream_gate.pipeline.batch import Batch
from stream_gate.policy.checks import SENSITIVE_DATA
from stream_gate.topics.headers import REOPENED_HEADER
from stream_gate.topics.identity import compute_table_hash, extract_record_ids
from stream_gate.topics.routing import Router
from stream_gate.topics.state.field_digests import FieldDigester
from stream_gate.topics.state.row import hash_value
from stream_gate.topics.state.transitions import Event, EventKind
from stream_gate.worker.batch_decoder import TOMBSTONE_ROW, DecodedBatch
from stream_gate.worker.repartitioning import OVERSIZED_MARKER
from stream_gate.worker.state.state_lookup import REPROCESSED_MARKER


def build_unjudged_events(
    decoded_batch: DecodedBatch, router: Router, digester: FieldDigester
) -> list[Event | None]:
    """Return the part of each record's event that does not depend on its verdict."""
    records, events = decoded_batch.records, list[Event | None]()
    keys = [envelope.key for envelope in decoded_batch.document_envelopes]
    record_ids = [None] * len(keys) if router.topics.identity else extract_record_ids(records, keys)
    entries = zip(decoded_batch.envelopes, decoded_batch.row_keys, decoded_batch.rows, strict=True)
    for envelope, row_key, row in entries:
        if row_key is None:
            events.append(None)
            continue
        fields, record_id, table_hash = None, None, 0
        if row != TOMBSTONE_ROW:
            table_hash = compute_table_hash(
                records.json_objects[row], envelope.source.topic, records.fields
            )
            # A stored duplicate may be redacted, and an oversized record has lost its fields.
            if (
                REPROCESSED_MARKER not in envelope.headers
                and OVERSIZED_MARKER not in envelope.headers
            ):
                fields = digester.digest_fields(records.rows[row])
                record_id = None if envelope.id else record_ids[row]
        events.append(
            Event(
                EventKind.DELETED,
                envelope.source,
                "",
                fields,
                hash_value(record_id),
                table_hash,
                envelope.get_index_key(),
                router.get_index_partition(envelope),
                is_reopened=bool(envelope.headers) and REOPENED_HEADER in dict(envelope.headers),
            )
        )
    return events


def digest_sensitive_records(batch: Batch, digester: FieldDigester) -> dict[int, bytes | None]:
    """Return `digest_nonsensitive_fields` for each row of `batch` that may have a sensitive value.

    The pipeline has searched every field of a kept record, but only the text of a stopped one.
    """
    records, verdicts = batch.records, batch.verdicts
    texts_by_row = {}
    for row, (action, issues) in enumerate(zip(verdicts.action, verdicts.issues, strict=True)):
        is_redacted = batch.values[row] != records.values[row]
        if is_redacted or (issues and SENSITIVE_DATA in get_issue_codes(issues)):
            texts_by_row[row] = records.documents.texts[row]
        elif not action.kept:
            texts_by_row[row] = ""
    rows = [records.rows[row] for row in texts_by_row]
    digests = digester.digest_nonsensitive_fields(rows, list(texts_by_row.values()))
    return dict(zip(texts_by_row, digests, strict=True))
