"""Runs the removers that are enabled for each document, and applies their edits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stream_gate.cleaning.edits import EDIT_DTYPE, Edits, apply_edits
from stream_gate.cleaning.hidden_text import find_hidden_text
from stream_gate.cleaning.page_headers import find_page_headers
from stream_gate.cleaning.parser_artifacts import find_parser_artifacts
from stream_gate.cleaning.quoted_replies import find_quoted_replies
from stream_gate.cleaning.signatures import find_signatures
from stream_gate.cleaning.site_boilerplate import find_site_boilerplate
from stream_gate.cleaning.table_of_contents import find_table_of_contents
from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.inference.boilerplate.detector import Detector
from stream_gate.signals.measurements import Measurements
from stream_gate.text.scan import Indices, Scan, count_words

Remover = Callable[[Scan, Indices], Edits]
# For each edited row, the number of words removed by each kind of noise. A kind whose edits removed
# no whole word, such as a soft hyphen, has a count of 0.
RemovedWords = dict[int, dict[str, int]]

# A text that is a web page with more than this probability is not searched for signatures.
_MAX_MAIL_PAGE_PROBABILITY = 0.9
# These run first, so that the line removers read normalized text.
CHARACTER_REMOVERS: dict[NoiseKind, Remover] = {
    NoiseKind.HIDDEN_TEXT: find_hidden_text,
    NoiseKind.PARSER_ARTIFACTS: find_parser_artifacts,
}
LINE_REMOVERS: dict[NoiseKind, Remover] = {
    NoiseKind.PAGE_HEADERS: find_page_headers,
    NoiseKind.TABLE_OF_CONTENTS: find_table_of_contents,
    NoiseKind.SIGNATURES: find_signatures,
    NoiseKind.QUOTED_REPLIES: find_quoted_replies,
}


def clean_documents(
    detector: Detector,
    measurements: Measurements,
    rows_by_kind: Mapping[NoiseKind, Indices],
    on_pass: Callable[[Scan, Mapping[NoiseKind, Edits]], None] | None = None,
    *,
    header_lines: Mapping[int, Sequence[int]] | None = None,
) -> RemovedWords:
    """Remove each kind of noise from its rows, and replace the documents of `measurements`.

    `on_pass` is called with the edits of each pass, before they are applied to its scan.
    `header_lines` has, by row, the indices of the lines that a parser labelled as page headers.
    """

    def find_page_edits(_: Scan, rows: Indices) -> Edits:
        return find_site_boilerplate(detector, measurements, rows)

    def find_mail_signatures(scan: Scan, rows: Indices) -> Edits:
        is_web_page = measurements["web_page_probability"][rows] > _MAX_MAIL_PAGE_PROBABILITY
        return find_signatures(scan, rows[~is_web_page])

    def apply_pass(edits_by_kind: Mapping[NoiseKind, Edits]) -> None:
        if on_pass:
            on_pass(measurements.scan, edits_by_kind)
        _apply_pass(measurements, edits_by_kind, removed_words)

    removed_words: RemovedWords = {}
    original_word_counts = count_words(measurements.scan)
    if header_lines:  # First, because any edit changes the line indices.
        header_edits = _build_line_deletions(measurements.scan, header_lines)
        apply_pass({NoiseKind.PAGE_HEADERS: header_edits})
    line_removers = {
        NoiseKind.SITE_BOILERPLATE: find_page_edits,
        **LINE_REMOVERS,
        NoiseKind.SIGNATURES: find_mail_signatures,
    }
    for removers in (CHARACTER_REMOVERS, line_removers):
        edits_by_kind = {
            kind: edits
            for kind, find_edits in removers.items()
            if kind in rows_by_kind
            and len(edits := find_edits(measurements.scan, rows_by_kind[kind]))
        }
        if edits_by_kind:
            apply_pass(edits_by_kind)
    if removed_words:
        rows = np.array(list(removed_words))
        remaining = count_words(measurements.scan)[rows] / original_word_counts[rows].clip(1)
        measurements["removed_ratio"][rows] = (1 - remaining).clip(0)
        measurements.invalidate_family("detector", rows)
    return removed_words


def _build_line_deletions(scan: Scan, lines_by_row: Mapping[int, Sequence[int]]) -> Edits:
    line_indices = [
        np.add(lines, scan.documents["first_line"][row]) for row, lines in lines_by_row.items()
    ]
    lines = scan.lines[np.concatenate(line_indices)]
    edits = np.zeros(len(lines), EDIT_DTYPE)
    edits["start"], edits["end"] = lines["start"], lines["end"] + 1
    return edits


def _apply_pass(
    measurements: Measurements,
    edits_by_kind: Mapping[NoiseKind, Edits],
    removed_words: RemovedWords,
) -> None:
    result = apply_edits(measurements.scan, list(edits_by_kind.values()))
    texts = measurements.documents.texts.copy()
    edit_counts, word_counts = result.edit_counts.tolist(), result.removed_words.tolist()
    for row, text in result.texts.items():
        texts[row] = text.strip("\n").rstrip()
        for kind, edit_count, word_count in zip(
            edits_by_kind, edit_counts[row], word_counts[row], strict=True
        ):
            if edit_count:
                counts = removed_words.setdefault(row, {})
                counts[kind.value] = counts.get(kind.value, 0) + word_count
            if kind is NoiseKind.HIDDEN_TEXT:
                measurements["hidden_text_count"][row] = edit_count
    measurements.replace_documents(replace(measurements.documents, texts=texts))
