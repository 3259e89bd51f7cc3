"""Masking of a record's sensitive data for display, with the search that its policy used."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from stream_gate.core.document import Document
from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import Verdict
from stream_gate.pipeline.decoding.verdict_parser import decode_raw_base64
from stream_gate.pipeline.steps.redaction import SensitiveDataSteps
from stream_gate.policy.rulesets import build_rulesets
from stream_gate.policy.schema import QualityPolicy
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.sensitive.finding_summary import describe_field_finding, describe_finding
from stream_gate.sensitive.findings import Finding
from stream_gate.sensitive.record_redaction import FieldFindings, RecordContent, redact_record
from stream_gate.sensitive.redaction import mask_id, redact_bytes, replace_findings
from stream_gate.sensitive.rules import ALL_KINDS
from stream_gate.sensitive.scanner import ScannerConfig, SensitiveDataScanner

_MAX_LISTED_VALUES = 100


class NotSearchedError(RefusalError):
    """The sensitive data search could not run on a record.

    The record cannot be displayed or released with redaction, but it can be rejected.
    """

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__("not_searched", cause, remedy)


class MaskedRecord(NamedTuple):
    """A record with its sensitive values masked. `findings` are offsets into `original_text`.

    If `document` is None, `text` is the whole record value. It may still have a `source` and a
    `url`, as a failed fetch does.
    """

    doc_id: str
    document: Document | None
    text: str
    original_text: str
    findings: Sequence[Finding]
    source: str | None = None
    url: str | None = None


class SensitiveValue(NamedTuple):
    """A value that a release redacts. `description` says where it is, and does not contain it."""

    description: str
    kind: str
    text: str


def collect_custom_searches(policies: Iterable[QualityPolicy]) -> tuple[ScannerConfig, ...]:
    """Return the searches in `policies` that have custom patterns or allowed values.

    These cannot be reconstructed from a verdict.
    """
    searches = set()
    for rulesets in map(build_rulesets, policies):
        searches |= {ruleset.gates.sensitive_data.search for ruleset in rulesets}
        # Verdicts with a scoring failure reference this search.
        searches.add(SensitiveDataSteps(rulesets).scanner.config)
    return tuple(sorted(search for search in searches if search.patterns or search.allowlist))


def get_verdict_scanner(
    verdict: Verdict, searches: Sequence[ScannerConfig]
) -> SensitiveDataScanner:
    """Return the scanner for the search that `verdict` names, or raise `NotSearchedError`.

    Built-in kinds are parsed from the name. A search with custom patterns or allowed values must be
    in `searches`.
    """
    search_name = verdict.sensitive_search or ScannerConfig().name
    kinds = tuple(kind for kind in ALL_KINDS if kind in search_name.split(","))
    for search in (ScannerConfig(kinds), *searches):
        if search.name == search_name:
            return search.get_scanner()
    raise NotSearchedError(
        f"the policy that judged this document ({verdict.policy[:19]!a}) has its own patterns or "
        "allowed values for sensitive data, and review does not have that policy.",
        "Pass that policy with --policy, or with --held-under if it is an earlier one.",
    )


def mask_record(record: JudgedRecord, searches: Sequence[ScannerConfig]) -> MaskedRecord:
    """Return `record` with sensitive values masked in its id, text, source and URL."""
    scanner, document = get_verdict_scanner(record.verdict, searches), record.document
    with _refuse_on_timeout():
        original_text = document.text if document else _format_raw_record(record, scanner)
        metadata = record.decoded.documents[0]
        texts = [original_text, metadata.source or "", metadata.url or ""]
        findings_by_index = scanner.find_in_texts(texts)
    text, source, url = (
        replace_findings(text, findings_by_index.get(index, ())) for index, text in enumerate(texts)
    )
    if document:
        document = replace(document, text=text, source=source or None, url=url or None)
    doc_id, findings = mask_id(scanner, record.verdict.doc_id), findings_by_index.get(0, ())
    return MaskedRecord(
        doc_id, document, text, original_text, findings, source or None, url or None
    )


def list_sensitive_values(
    record: JudgedRecord, searches: Sequence[ScannerConfig]
) -> tuple[list[SensitiveValue], int]:
    """Return the first sensitive values of `record`, and the count of all of them.

    Those in the text come first, and are followed by the different ones in any other field.
    """
    masked_record = mask_record(record, searches)
    scanner, text = get_verdict_scanner(record.verdict, searches), masked_record.original_text
    fields: list[FieldFindings] = []
    if masked_record.document:
        content = RecordContent(record.value, [text], record.decoded.documents.texts[0])
        with _refuse_on_timeout():
            _, fields = redact_record(scanner, content)
    text_values = {text[start:end] for start, end, *_ in masked_record.findings}
    field_findings = [
        (field, finding)
        for field in fields
        for finding in field.findings
        if field.text[finding.start : finding.end] not in text_values
    ]
    values = chain(
        (
            SensitiveValue(
                describe_finding(text, finding), finding.kind, text[finding.start : finding.end]
            )
            for finding in masked_record.findings
        ),
        (
            SensitiveValue(
                describe_field_finding(scanner, field, finding),
                finding.kind,
                field.text[finding.start : finding.end],
            )
            for field, finding in field_findings
        ),
    )
    value_count = len(masked_record.findings) + len(field_findings)
    return list(islice(values, _MAX_LISTED_VALUES)), value_count


@contextmanager
def _refuse_on_timeout() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        cause = "the search for sensitive data does not finish on this document."
        remedy = "Reject it, or replay it under a policy with a faster pattern."
        raise NotSearchedError(cause, remedy) from error


def find_clean_records(
    records: Sequence[JudgedRecord], searches: Sequence[ScannerConfig]
) -> dict[int, MaskedRecord]:
    """Return the `mask_record` result, by index, of each of `records` with no sensitive data.

    Most records have none, and one batched search is much faster than one search per record.
    """
    groups = defaultdict(list)
    for index, record in enumerate(records):
        if document := record.document:
            groups[record.verdict.sensitive_search].append((index, record.verdict, document))
    clean_records = {}
    for group in groups.values():
        texts = [
            (verdict.doc_id, document.text, document.source or "", document.url or "")
            for _, verdict, document in group
        ]
        with suppress(NotSearchedError, TimeoutError):
            findings_by_index = get_verdict_scanner(group[0][1], searches).find_in_texts(
                list(chain.from_iterable(texts))
            )
            matched_indices = {group_index // len(texts[0]) for group_index in findings_by_index}
            for group_index, (index, verdict, document) in enumerate(group):
                if group_index not in matched_indices:
                    clean_records[index] = MaskedRecord(
                        verdict.doc_id,
                        document,
                        document.text,
                        document.text,
                        (),
                        document.source,
                        document.url,
                    )
    return clean_records


def _format_raw_record(record: JudgedRecord, scanner: SensitiveDataScanner) -> str:
    value = record.value
    if (raw_bytes := decode_raw_base64(record.decoded.json_objects[0])) is not None:
        value = value.replace(b64encode(raw_bytes), b64encode(redact_bytes(scanner, raw_bytes)))
    return value.decode(errors="replace")
