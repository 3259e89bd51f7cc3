"""Splits a text into the spans that are indexed and those that cleaning removed, for display."""

import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from stream_gate.cleaning.cleaner import clean_documents
from stream_gate.cleaning.removals import Removal, RemovalTracker
from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.core.verdict import Verdict
from stream_gate.inference.boilerplate.detector import Detector
from stream_gate.pipeline.records import Records
from stream_gate.sensitive.findings import Finding, merge_findings
from stream_gate.sensitive.redaction import redact_texts, replace_findings
from stream_gate.sensitive.scanner import SensitiveDataScanner
from stream_gate.signals.measure_functions import MeasureFunction
from stream_gate.signals.measurements import Measurements
from stream_gate.text.scan import get_document_text


class TextSpan(NamedTuple):
    """A substring of a document. `removed` is the kind of noise that cleaning removed it as.

    `boilerplate` is set for a span that cleaning deleted. If no site boilerplate was removed, it is
    also set for one that the detector classifies as such. `probability` is the detector's.
    """

    text: str
    boilerplate: bool = False
    probability: float = 0.0
    removed: str | None = None
    replacement: str = ""

    @property
    def indexed_text(self) -> str:
        return self.replacement if self.removed else self.text


class SpanFinder:
    """Repeats the cleaning of one text, since a verdict does not store the offsets of its edits."""

    def __init__(
        self, detector: Detector, measure_functions: Mapping[str, MeasureFunction]
    ) -> None:
        self._detector, self._measure_functions = detector, measure_functions

    def find_spans(self, text: str, kinds: Collection[str]) -> list[TextSpan]:
        """Return spans that concatenate to `text` in NFC, with the noise of `kinds` removed."""
        documents = Records.from_documents([text]).documents
        measurements = Measurements(documents, self._measure_functions)
        tracker = RemovalTracker(get_document_text(measurements.scan, 0))
        spans = [TextSpan(*span) for span in self._detector.find_spans(measurements.scan, 0)]
        rows_by_kind = {kind: np.zeros(1, np.intp) for kind in NoiseKind if kind in kinds}
        clean_documents(self._detector, measurements, rows_by_kind, tracker.add_pass)
        if any(removal.kind is NoiseKind.SITE_BOILERPLATE for removal in tracker.removals):
            spans = [span._replace(boilerplate=False) for span in spans]
        return list(_split_at_removals(tracker.text, spans, tracker.removals))

    def find_masked_spans(
        self, text: str, verdict: Verdict, scanner: SensitiveDataScanner
    ) -> list[TextSpan]:
        """Return the spans of `text` whose `indexed_text` is the one that `verdict` carries.

        Another detector, another release or redaction can make the cleaning unrepeatable. The
        result is then `verdict.clean_text`, followed by the lines of `text` that it lacks.
        """
        spans = self.find_spans(text, verdict.removed or ())
        if verdict.clean_text is None or _is_indexed_as(spans, verdict.clean_text):
            return _mask_spans(scanner, spans)
        # `--strip-boilerplate` removes the detector's spans after judging.
        kind = NoiseKind.SITE_BOILERPLATE.value
        spans = [span._replace(removed=kind) if span.boilerplate else span for span in spans]
        if not verdict.removed and _is_indexed_as(spans, verdict.clean_text):
            return _mask_spans(scanner, spans)
        text, clean_text = mask_text_pair(
            scanner, "".join(span.text for span in spans), verdict.clean_text
        )
        kept_lines = _get_line_set(clean_text)
        removed_lines = [line for line in text.split("\n") if line.strip() not in kept_lines]
        kinds = ", ".join(verdict.removed or [kind])
        return [
            TextSpan(f"{clean_text}\n"),
            *(TextSpan(f"{line}\n", boilerplate=True, removed=kinds) for line in removed_lines),
        ]

    def find_masked_html_spans(
        self, main_text: str, full_text: str, verdict: Verdict, scanner: SensitiveDataScanner
    ) -> list[TextSpan]:
        """Return the spans of a page's `main_text`, then the other lines of its `full_text`."""
        kind, removed_words = NoiseKind.SITE_BOILERPLATE.value, dict(verdict.removed or {})
        # Extraction removed this kind, so it must not be removed from `main_text` again.
        has_boilerplate = removed_words.pop(kind, None) is not None
        spans = self.find_masked_spans(main_text, replace(verdict, removed=removed_words), scanner)
        if not has_boilerplate:
            return spans
        kept_lines = _get_line_set(main_text)
        # Mask all lines together, because a value's label may be in another line.
        line_spans = [
            TextSpan(f"\n{line}")
            if line.strip() in kept_lines
            else TextSpan(f"\n{line}", boilerplate=True, removed=kind)
            for line in full_text.split("\n")
        ]
        return [*spans, *(span for span in _mask_spans(scanner, line_spans) if span.removed)]


def _get_line_set(text: str) -> set[str]:
    """Return the stripped lines of `text`, and the empty line."""
    return {"", *map(str.strip, text.split("\n"))}


def mask_text_pair(scanner: SensitiveDataScanner, text: str, clean_text: str) -> list[str]:
    """Return `text` and `clean_text` with their sensitive values replaced.

    If cleaning joined the parts of a value, it cannot be located in `text`, so both results are
    the masked `clean_text`.
    """
    findings = scanner.find_in_texts([text, clean_text])
    values, clean_values = (
        Counter(source[finding.start : finding.end] for finding in findings.get(index, ()))
        for index, source in enumerate([text, clean_text])
    )
    masked_texts = redact_texts(scanner, [text, clean_text])
    return masked_texts if clean_values <= values else [masked_texts[1]] * 2


def _mask_spans(scanner: SensitiveDataScanner, spans: Sequence[TextSpan]) -> list[TextSpan]:
    """Return `spans` with the sensitive values of both the original and the indexed text replaced.

    A value can cross spans, and cleaning can join its parts.
    """
    original_parts = [span.text for span in spans]
    indexed_parts = [span.indexed_text for span in spans]
    findings = scanner.find_in_texts(["".join(original_parts), "".join(indexed_parts)])
    original_findings = _split_findings(findings.get(0, ()), original_parts)
    indexed_findings = _split_findings(findings.get(1, ()), indexed_parts)
    masked_spans = list(spans)
    for index in original_findings.keys() | indexed_findings.keys():
        span, span_findings = spans[index], original_findings.get(index, [])
        if span.removed and span.replacement:  # One character, such as a ligature.
            masked_spans[index] = span._replace(text="", replacement="")
        else:
            span_findings = merge_findings([*span_findings, *indexed_findings.get(index, ())])
            masked_spans[index] = span._replace(text=replace_findings(span.text, span_findings))
    return masked_spans


def _split_at_removals(
    text: str, spans: Sequence[TextSpan], removals: Sequence[Removal]
) -> Iterator[TextSpan]:
    span_starts = [0, *accumulate(len(span.text) for span in spans[:-1])]
    removal_starts = [removal.start for removal in removals]
    offsets = {len(text), *span_starts, *removal_starts, *(removal.end for removal in removals)}
    for start, end in pairwise(sorted(offsets)):
        span = spans[bisect_right(span_starts, start) - 1]._replace(text=text[start:end])
        index = bisect_right(removal_starts, start) - 1
        if index >= 0 and start < (removal := removals[index]).end:
            span = span._replace(
                boilerplate=not removal.replacement.strip(),
                removed=removal.kind.value,
                replacement=removal.replacement if start == removal.start else "",
            )
        yield span


def _is_indexed_as(spans: Sequence[TextSpan], clean_text: str) -> bool:
    text = "".join(span.indexed_text for span in spans)
    return unicodedata.normalize("NFC", text).split() == (
        unicodedata.normalize("NFC", clean_text).split()
    )


def _split_findings(findings: Sequence[Finding], parts: Sequence[str]) -> dict[int, list[Finding]]:
    """Return the `findings` in the concatenated `parts`, clipped to each part, by its index."""
    offsets, findings_by_index = [0, *accumulate(map(len, parts))], dict[int, list[Finding]]()
    for finding in findings:
        first_index = bisect_right(offsets, finding.start) - 1
        for index in range(first_index, bisect_right(offsets, finding.end - 1)):
            start, end = max(finding.start - offsets[index], 0), finding.end - offsets[index]
            if parts[index]:
                findings_by_index.setdefault(index, []).append(
                    finding._replace(start=start, end=end)
                )
    return findings_by_index
