"""The join of a change event that leaves out its text with the text of the current version."""

from collections.abc import Iterator
from dataclasses import replace

from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.decoding.record_errors import TEXT_UNCHANGED
from stream_gate.pipeline.records import join_unchanged_fields
from stream_gate.worker.batch import BatchContext
from stream_gate.worker.batch_decoder import DecodedBatch
from stream_gate.worker.state.document_store import DocumentStore
from stream_gate.worker.state.text_reader import read_texts


def split_at_dependent_updates(batch: DecodedBatch) -> Iterator[DecodedBatch]:
    """Yield `batch` in parts, so that no partial update follows its document within a part."""
    partial_indices, start, seen_keys = _find_partial_updates(batch), 0, set[bytes | None]()
    for index, key in enumerate(batch.row_keys if partial_indices else ()):
        if index in partial_indices and key in seen_keys:
            yield batch.select_records(range(start, index))
            start, seen_keys = index, set()
        seen_keys.add(key)
    yield batch.select_records(range(start, len(batch.rows)))


def join_partial_updates(
    batch: DecodedBatch, store: DocumentStore, context: BatchContext
) -> tuple[DecodedBatch, set[int]]:
    """Return `batch` with each available text joined, and the joined rows that were reviewed."""
    if not (keys_by_index := _find_partial_updates(batch)):
        return batch, set()
    stored_rows = store.get_rows(list(keys_by_index.values()))
    rows_by_index = {
        index: row
        for index, key in keys_by_index.items()
        # Another table may have a row with the same key.
        if (row := stored_rows.get(key)) and row.source.topic == batch.envelopes[index].source.topic
    }
    fields, values, reviewed_rows = batch.records.fields, batch.records.values.copy(), set()
    for (index, row), record in zip(
        rows_by_index.items(), read_texts(store, context, list(rows_by_index.values())), strict=True
    ):
        previous = decode_records([record.value if record and record.value else b""], fields)
        batch_row = batch.rows[index]
        if not previous.errors:
            values[batch_row] = join_unchanged_fields(
                values[batch_row], previous.rows[0] or {}, fields
            )
            reviewed_rows.update([batch_row] if row.is_reviewed else [])
    keys = [envelope.key for envelope in batch.document_envelopes]
    return replace(batch, records=decode_records(values, fields, keys)), reviewed_rows


def _find_partial_updates(batch: DecodedBatch) -> dict[int, bytes]:
    """Return the row key of each record of `batch` that leaves out its text, by index."""
    rows = {row for row, issue in batch.records.errors.items() if issue.code == TEXT_UNCHANGED}
    entries = enumerate(zip(batch.rows, batch.row_keys, strict=True)) if rows else ()
    return {index: key for index, (row, key) in entries if key and row in rows}
