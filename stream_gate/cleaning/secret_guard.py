"""Prevents character edits from changing a secret into text that the scanner does not match.

The gate also scans the original text, but redaction of the cleaned text needs a match in it.
"""

from collections.abc import Iterable, Iterator

from stream_gate.cleaning.spans import Span
from stream_gate.sensitive.findings import Finding
from stream_gate.sensitive.scanner import ScannerConfig

# A secret's label, which the scanner may need, is at most this far from its value.
_MAX_LABEL_CHARS = 80
_BOUNDARY, _INTERIOR = 1, 2


def find_secrets(text: str) -> list[Finding]:
    return ScannerConfig().get_scanner().find_values(text)


def separate_secrets(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Yield `spans`, with a space as the replacement wherever a deletion is next to a secret.

    A deletion would join the secret or its label to the adjacent word. Inside a secret, a hyphen
    or a space would split it, so there the replacement is empty.
    """
    marks = None
    for start, end, replacement in spans:
        if replacement not in ("", "-"):
            yield start, end, replacement
            continue
        marks = marks or _mark_secrets(text)
        if marks[start] == marks[end] == _INTERIOR:
            yield start, end, ""
        else:
            yield start, end, replacement or (" " if marks[start] or marks[end] else "")


def _mark_secrets(text: str) -> bytearray:
    """Return a mark for each offset of `text`. A secret's edges and its label are `_BOUNDARY`."""
    marks, findings = bytearray(len(text) + 1), find_secrets(text)
    for start, end, *_ in findings:
        label_start = max(start - _MAX_LABEL_CHARS, 0)
        marks[label_start : end + 1] = bytes([_BOUNDARY]) * (end + 1 - label_start)
    for start, end, *_ in findings:
        marks[start + 1 : end] = bytes([_INTERIOR]) * (end - start - 1)
    return marks
