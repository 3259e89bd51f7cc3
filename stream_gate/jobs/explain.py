"""The `explain` job: one record's verdict, with the spans that cleaning removed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from stream_gate.core.errors import RefusalError
from stream_gate.corpus.corpus import Corpus
from stream_gate.corpus.readers import find_files, read_rows
from stream_gate.dedup.index import DuplicateIndex
from stream_gate.gate import Gate
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.records import Fields, Records
from stream_gate.sensitive.redaction import mask_id, mask_texts
from stream_gate.sensitive.rules import ALL_KINDS
from stream_gate.sensitive.scanner import ScannerConfig


def explain_record(
    gate: Gate, input_path: Path, fields: Fields, doc_id: str | None
) -> dict[str, Any]:
    """Return the verdict and text spans of the record `doc_id` in `input_path`.

    If the policy has a `duplicates` block, the record is compared with the preceding records.
    """
    duplicate_index = DuplicateIndex() if gate.pipeline.deduplicator else None

    def judge_records(records: Records) -> Batch:
        judged_batch = gate.pipeline.run(records)
        if duplicate_index is not None:
            gate.pipeline.mark_duplicates(judged_batch, duplicate_index)
        return judged_batch

    record = _find_record(
        input_path, fields, doc_id, None if duplicate_index is None else judge_records
    )
    return _build_explanation(gate, judge_records(record))


def _find_record(
    input_path: Path,
    fields: Fields,
    doc_id: str | None,
    on_preceding_records: Callable[[Records], object] | None,
) -> Records:
    """Return the record with `doc_id`, or the file's only record if `doc_id` is None.

    An `input_path` of `-` reads standard input.
    """
    if doc_id is not None:
        for records in Corpus.from_files([input_path], fields).iter_records():
            row = [*records.documents.ids, doc_id].index(doc_id)
            if on_preceding_records and row:
                on_preceding_records(records.select_rows(range(row)))
            if row < len(records):
                return records.select_rows([row])
        cause = f"{input_path} has no record with the id {doc_id!r}."
        raise RefusalError("document_not_found", cause, "Check --id and --id-field.")

    rows = (
        row
        for path in find_files([input_path])
        for row, _ in read_rows(path, fields, fallback_to_text=True)
    )
    first_row = next(rows, None)
    if first_row is None:
        raise RefusalError("empty_corpus", f"{input_path} has no records.", "Check the input.")
    record = decode_records([first_row.raw], fields, [first_row.key])
    if next(rows, None):
        remedy = "Choose one with --id, or use `filter`."
        if (doc_id := record.documents.ids[0]) == mask_id(
            ScannerConfig(ALL_KINDS).get_scanner(), doc_id
        ):
            remedy = f"Choose one with --id, such as {doc_id!r}, or use `filter`."
        raise RefusalError("many_documents", f"{input_path} has more than one record.", remedy)
    return record


def _build_explanation(gate: Gate, judged_batch: Batch) -> dict[str, Any]:
    """Return the verdict as `filter` writes it, plus `spans`, which concatenate to the full text.

    Sensitive values are redacted even if the policy does not enable redaction.
    """
    record, scanner = judged_batch.records, gate.pipeline.scanner
    (verdict,) = judged_batch.verdicts
    text = record.documents.texts[0]
    spans = [] if record.errors else gate.pipeline.find_masked_spans(text, verdict)
    _, clean_text = mask_texts(scanner, [text, verdict.clean_text or ""])
    verdict.doc_id = mask_id(scanner, verdict.doc_id)
    verdict.duplicate_of = verdict.duplicate_of and mask_id(scanner, verdict.duplicate_of)
    verdict.clean_text = verdict.clean_text and clean_text
    return {**verdict.to_dict(), "spans": [span._asdict() for span in spans]}
