"""Serialization of judged records for the page and the commands, with sensitive values masked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stream_gate.core.document import Document
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.pipeline.text_spans import TextSpan
from stream_gate.review.judged_record import JudgedRecord, sanitize_for_sqlite
from stream_gate.review.masking import (
    MaskedRecord,
    NotSearchedError,
    find_clean_records,
    get_verdict_scanner,
    list_sensitive_values,
    mask_record,
)
from stream_gate.sensitive.redaction import mask_id
from stream_gate.sensitive.scanner import ScannerConfig

MAX_DISPLAY_CHARS, _MAX_INDEXED_CHARS = 200_000, 1_000_000
_MAX_FIELD_CHARS, _MAX_TITLE_CHARS = 500, 140
_NOT_SEARCHED_PLACEHOLDER = "(Not shown: it could not be searched for sensitive data.)"


def build_summaries(
    records: Sequence[JudgedRecord], searches: Sequence[ScannerConfig]
) -> list[dict[str, Any]]:
    """Return one list row for each of `records`."""
    return list(map(_build_summary, records, _mask_records(records, searches), strict=True))


def build_search_texts(
    records: Sequence[JudgedRecord], searches: Sequence[ScannerConfig]
) -> list[str]:
    """Return the text to index for each of `records`.

    It is masked, so that a search query cannot confirm a guessed secret.
    """
    texts = []
    for masked_record in _mask_records(records, searches):
        text = masked_record.text[:_MAX_INDEXED_CHARS] if masked_record.document else ""
        fields = masked_record.doc_id, masked_record.source, masked_record.url, text
        texts.append(" ".join(filter(None, fields)))
    return texts


def build_detail(
    record: JudgedRecord, searches: Sequence[ScannerConfig], pipeline: Pipeline
) -> dict[str, Any]:
    """Return the detail view of `record`. Raise `NotSearchedError` if it cannot be masked."""
    masked_record = mask_record(record, searches)
    spans = [TextSpan(masked_record.text)]
    if document := masked_record.document:
        scanner = get_verdict_scanner(record.verdict, searches)
        spans = pipeline.find_masked_spans(record.original_text, record.verdict, scanner)
    sensitive_values, sensitive_count = list_sensitive_values(record, searches)
    return {
        **_build_summary(record, masked_record),
        "url": masked_record.url,
        "verdict": replace(
            record.verdict,
            doc_id=masked_record.doc_id,
            duplicate_of=_mask_duplicate_id(record, searches),
            clean_text=None,
        ).to_dict(),
        "input": record.envelope.source.to_dict(),
        "content": "document" if document else "pointer" if record.is_pointer else "record",
        **_serialize_spans(spans),
        "sensitive": [value.description for value in sensitive_values],
        "sensitive_count": sensitive_count,
    }


def _serialize_spans(spans: Sequence[TextSpan]) -> dict[str, Any]:
    """Return the first of `spans`, and the number of characters that were omitted.

    Removed and indexed text each have a limit, so that removed text cannot displace indexed text.
    """
    remaining_chars = dict.fromkeys([False, True], MAX_DISPLAY_CHARS)
    display_spans, omitted_count = [], 0
    for span in spans:
        is_deleted = not span.indexed_text
        if text := span.text[: remaining_chars[is_deleted]]:
            display_spans.append(span._replace(text=text)._asdict())
        remaining_chars[is_deleted] -= len(text)
        omitted_count += len(span.text) - len(text)
    return {"spans": display_spans, "characters_left_out": omitted_count}


def _mask_records(
    records: Sequence[JudgedRecord], searches: Sequence[ScannerConfig]
) -> list[MaskedRecord]:
    clean_records = find_clean_records(records, searches)
    return [
        clean_records.get(index) or _mask_or_hide_record(record, searches)
        for index, record in enumerate(records)
    ]


def _mask_or_hide_record(record: JudgedRecord, searches: Sequence[ScannerConfig]) -> MaskedRecord:
    """Return `record` masked, or a placeholder if masking fails, so that listing continues."""
    try:
        return mask_record(record, searches)
    except NotSearchedError:
        doc_id = mask_id(ScannerConfig().get_scanner(), record.verdict.doc_id)
        return MaskedRecord(doc_id, Document(_NOT_SEARCHED_PLACEHOLDER), "", "", ())


def _build_summary(record: JudgedRecord, masked_record: MaskedRecord) -> dict[str, Any]:
    verdict, document = record.verdict, masked_record.document
    text_fields = {
        "doc_id": masked_record.doc_id,
        "title": _extract_title(document.text) if document else "",
        "source": masked_record.source,
        "language": verdict.language,
        "policy": verdict.policy,
    }
    return {
        "id": record.id,
        **{
            name: sanitize_for_sqlite(value or "")[:_MAX_FIELD_CHARS]
            for name, value in text_fields.items()
        },
        "score": verdict.quality_score,
        "issues": verdict.codes,
    }


def _extract_title(text: str) -> str:
    """Return the start of the first paragraph of `text`, skipping short menu lines."""
    prefix = text[:8000]
    line = next((line for line in prefix.split("\n") if len(line) >= 120), prefix)
    return " ".join(line[: 4 * _MAX_TITLE_CHARS].split())[:_MAX_TITLE_CHARS]


def _mask_duplicate_id(record: JudgedRecord, searches: Sequence[ScannerConfig]) -> str | None:
    """Return the masked `duplicate_of` id of `record`, or None."""
    original_id = record.verdict.duplicate_of
    return original_id and mask_id(get_verdict_scanner(record.verdict, searches), original_id)
