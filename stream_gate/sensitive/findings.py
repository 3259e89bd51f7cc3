"""The result of a search, and the operations on its spans."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np


class Finding(NamedTuple):
    """The character span, kind and rule name of a sensitive value. It never stores the value."""

    start: int
    end: int
    kind: str
    name: str


def merge_findings(findings: list[Finding]) -> list[Finding]:
    """Merge overlapping `findings`, preferring a provider-specific name to a generic one."""
    merged_findings: list[Finding] = []
    for finding in sorted(findings, key=attrgetter("start")):
        if merged_findings and finding.start < (previous := merged_findings[-1]).end:
            is_generic = previous.name.startswith(("secret", "pass"))
            named_finding = finding if is_generic and finding.start == previous.start else previous
            merged_findings[-1] = named_finding._replace(end=max(finding.end, previous.end))
        else:
            merged_findings.append(finding)
    return merged_findings


def to_char_offsets(findings: list[Finding], text_bytes: bytes) -> list[Finding]:
    """Convert the offsets of `findings` from bytes of the UTF-8 `text_bytes` to characters."""
    if not findings or text_bytes.isascii():
        return findings
    continuation_offsets = (np.frombuffer(text_bytes, np.int8) < -0x40).nonzero()[0]
    spans = np.array([finding[:2] for finding in findings])
    spans -= continuation_offsets.searchsorted(spans)
    return [
        finding._replace(start=start, end=end)
        for (start, end), finding in zip(spans.tolist(), findings, strict=True)
    ]
