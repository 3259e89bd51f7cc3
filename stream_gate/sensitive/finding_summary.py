"""Summaries of findings that give their type and location, and never the value."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from stream_gate.sensitive.findings import Finding
from stream_gate.sensitive.record_redaction import FieldFindings
from stream_gate.sensitive.redaction import mask_texts
from stream_gate.sensitive.scanner import SensitiveDataScanner
from stream_gate.sensitive.text_buffer import TextBuffer
from stream_gate.text.scan import Scan, get_document_text

_MAX_LISTED_FINDINGS = 3


class FindingSummary(NamedTuple):
    """The count and description of the findings of one kind in one document."""

    finding_count: int
    description: str


def summarize_findings(
    scanner: SensitiveDataScanner, scan: Scan
) -> dict[str, dict[int, FindingSummary]]:
    """Return the summaries of the findings in `scan`, by kind and then by row."""
    summaries: dict[str, dict[int, FindingSummary]] = defaultdict(dict)
    for row, findings in scanner.find_in_buffer(TextBuffer.from_scan(scan)):
        text = get_document_text(scan, row)
        for kind in {finding.kind for finding in findings}:
            kind_findings = [finding for finding in findings if finding.kind == kind]
            descriptions = (describe_finding(text, finding) for finding in kind_findings)
            summaries[kind][row] = build_summary(descriptions, len(kind_findings))
    return summaries


def build_summary(descriptions: Iterable[str], finding_count: int) -> FindingSummary:
    """Return a summary of `finding_count` findings that lists the first few `descriptions`."""
    phrases = list(islice(descriptions, _MAX_LISTED_FINDINGS))
    if finding_count > len(phrases):
        phrases.append(f"and {finding_count - len(phrases):,} more")
    return FindingSummary(finding_count, "; ".join(phrases))


def describe_finding(text: str, finding: Finding) -> str:
    line = text.count("\n", 0, finding.start) + 1
    column = finding.start - text.rfind("\n", 0, finding.start)
    return f"{finding.name} at line {line}, column {column}"


def describe_field_finding(
    scanner: SensitiveDataScanner, field: FieldFindings, finding: Finding
) -> str:
    """Describe `finding` with the key of `field`, which is masked as it may contain a value."""
    if not field.key:
        return f"{finding.name} in a key of the record"
    (masked_key,) = mask_texts(scanner, [field.key])
    return f"{describe_finding(field.text, finding)} of the field `{masked_key}`"
