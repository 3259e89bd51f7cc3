"""Finds running headers, footers and page numbers: the lines that repeat beside page breaks."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from stream_gate.cleaning.edits import Edits
from stream_gate.cleaning.lines import Line, Lines, iter_line_spans
from stream_gate.cleaning.numbered_lines import MAX_HEADER_CHARS
from stream_gate.cleaning.page_breaks import (
    find_page_number_lines,
    find_unnumbered_headers,
    is_hard_wrapped,
)
from stream_gate.cleaning.page_prefilter import select_paginated_rows
from stream_gate.cleaning.spans import Span, collect_edits
from stream_gate.text.scan import Indices, Scan

_MAX_MARGIN_LINES = 8
_MIN_PAGE_FRACTION = 0.3
_MIN_MARGIN_FRACTION = 0.6
_TABLE_SAMPLE_LINES = 6
_MIN_NUMERIC_FRACTION = 0.15
_MIN_TABLE_FRACTION = 0.75
_WORD_OR_DATE = re.compile(r"[^\W\d_]{2}|\d{1,4}[-./]\d{1,2}[-./]\d{2,4}")
_MIN_WORD_COLUMNS = 2
_SENTENCE_END = re.compile(r"[.!?。](?: |$)")
_COLUMN_GAP = re.compile(r"\S(?:\t| {3})")


def find_page_headers(scan: Scan, rows: Indices) -> Edits:
    return collect_edits(scan, {_iter_header_spans: select_paginated_rows(scan, rows)})


def _iter_header_spans(text: str) -> Iterator[Span]:
    lines = Lines(text)
    page_starts = [
        index
        for form_feed in re.finditer("\f", text if lines else "")
        if 0 < (index := bisect(lines.starts, form_feed.start())) < len(lines)
    ]
    line_counts = Counter(lines.texts)
    is_wrapped = is_hard_wrapped(lines)
    number_indices = find_page_number_lines(lines, page_starts, is_wrapped)
    # A break is the index of a line that starts a page, or that is in a page's margin.
    breaks = {*page_starts, *number_indices}
    if "```" not in text:  # The prose between code blocks often repeats.
        breaks |= find_unnumbered_headers(lines, line_counts, is_wrapped)
    page_count = 1 + (
        len(set(page_starts))
        or sum(second - first > _MAX_MARGIN_LINES for first, second in pairwise(sorted(breaks)))
    )
    header_indices = set(number_indices)
    for indices in _find_repeated_lines(lines, line_counts, breaks, number_indices, page_count):
        table_count = sum(_precedes_table(text, lines, index, breaks) for index in indices)
        if table_count < _MIN_TABLE_FRACTION * len(indices):
            # A header that is also the first line is the title, and may be its only occurrence.
            header_indices |= indices - {0}
    return iter_line_spans(lines, header_indices)


def _find_repeated_lines(
    lines: Lines,
    line_counts: Counter[str],
    breaks: set[int],
    number_indices: set[int],
    page_count: int,
) -> list[set[int]]:
    """Return groups of identical lines that have no content between them and one of `breaks`."""
    if not breaks:
        return []
    min_count = max(2 if page_count <= 5 else 3, _MIN_PAGE_FRACTION * page_count)
    groups: dict[str, set[int]] = {
        line_text: set()
        for line_text, count in line_counts.items()
        if min_count <= count <= 3 * page_count + 2 and _may_be_header(line_text)
    }
    # Rejecting a group separates the lines behind it from the break, so count a second time.
    for _ in range(2):
        indices_by_text = defaultdict(set)
        for margin in _iter_margins(breaks, len(lines)) if groups else ():
            for index in margin:
                line_text = lines.texts[index]
                if line_text in groups:
                    indices_by_text[line_text].add(index)
                elif index not in number_indices and not line_text.isdecimal():
                    break
        groups = {
            line_text: indices
            for line_text, indices in indices_by_text.items()
            if len(indices) >= max(min_count, _MIN_MARGIN_FRACTION * line_counts[line_text])
        }
    return list(groups.values())


def _may_be_header(line_text: str) -> bool:
    return (
        len(line_text) <= MAX_HEADER_CHARS
        and not line_text.startswith("|")
        and not (line_text.endswith(":") and "http" not in line_text)
        and _WORD_OR_DATE.search(line_text) is not None
    )


def _iter_margins(breaks: set[int], line_count: int) -> Iterator[range]:
    """Yield the indices of the lines after and before each break, nearest first."""
    for index in breaks | {0, line_count}:
        yield range(index, min(index + _MAX_MARGIN_LINES, line_count))
        yield range(index - 1, max(index - _MAX_MARGIN_LINES, 0) - 1, -1)


def _precedes_table(text: str, lines: Lines, index: int, breaks: set[int]) -> bool:
    """Return whether table rows follow `lines[index]` on the same page."""
    rows = lines[index + 1 : index + 1 + _TABLE_SAMPLE_LINES]
    if len(rows) < 2 or not breaks.isdisjoint(range(index + 1, index + 3)):
        return False
    gap_counts = (
        len(_COLUMN_GAP.findall(text, line.start, line.end)) for line in (lines[index], rows[0])
    )
    words = [word for row in rows for word in row.text[:MAX_HEADER_CHARS].split()]
    number_count = sum(word.lstrip("-+±($€£¥")[:1].isdigit() for word in words)
    is_numeric = number_count >= _MIN_NUMERIC_FRACTION * len(words)
    return min(gap_counts) > 1 or is_numeric or _has_word_cells(lines[index], rows)


def _has_word_cells(header: Line, rows: list[Line]) -> bool:
    """Return whether each of `rows` has one or two words per word of `header`, and no sentence."""
    column_count = len(header.text.split())
    return column_count >= _MIN_WORD_COLUMNS and all(
        column_count <= len(row.text.split()) <= 2 * column_count
        and not row.text[0].islower()
        and not _SENTENCE_END.search(row.text)
        for row in rows
    )
