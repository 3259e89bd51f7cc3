"""Finds the other occurrences of detected values, which may have no label there."""

from collections.abc import Iterator, Sequence

from stream_gate.sensitive.findings import Finding, merge_findings
from stream_gate.sensitive.randomness import score_randomness
from stream_gate.sensitive.rule_matcher import MAX_VALIDATED_VALUES
from stream_gate.sensitive.text_buffer import TextBuffer

# Each value costs one pass over the texts, so their number is limited.
MAX_TRACKED_VALUES = 100
_MIN_TRACKED_LENGTH = 8

KnownValues = dict[str, Finding]


def add_other_occurrences(
    texts: Sequence[str],
    buffer: TextBuffer,
    findings_by_row: dict[int, list[Finding]],
    known_values: KnownValues,
) -> dict[int, list[Finding]]:
    """Add the values of `findings_by_row` to `known_values`, and return all their occurrences."""
    for row, findings in findings_by_row.items():
        for finding in findings if len(findings) < MAX_VALIDATED_VALUES else ():
            value = texts[row][finding.start : finding.end]
            if len(known_values) < MAX_TRACKED_VALUES and _is_distinctive(value):
                known_values[value] = finding
    if not known_values:
        return findings_by_row
    for value, row in buffer.find_rows_containing(known_values):
        occurrences = _find_occurrences(texts[row], value, known_values[value])
        findings_by_row.setdefault(row, []).extend(occurrences)
    return {row: merge_findings(findings) for row, findings in findings_by_row.items() if findings}


def _is_distinctive(value: str) -> bool:
    """Return whether every occurrence of `value` is sensitive, unlike those of a plain word."""
    is_word = value.isalpha() and score_randomness(value.encode()) < 0.4
    return len(value) >= _MIN_TRACKED_LENGTH and not is_word


def _find_occurrences(text: str, value: str, finding: Finding) -> Iterator[Finding]:
    offset = text.find(value)
    while offset >= 0:
        yield finding._replace(start=offset, end=offset + len(value))
        offset = text.find(value, offset + len(value))
