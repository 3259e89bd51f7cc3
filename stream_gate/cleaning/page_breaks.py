"""Finds the lines that occur once a page: page numbers, and headers that interrupt the text.

Chapters, steps and figures are numbered too, so a series of lines must also have the label, the
position or the spacing of a page number.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from statistics import median

from stream_gate.cleaning.lines import Lines, starts_paragraph
from stream_gate.cleaning.numbered_lines import MAX_HEADER_CHARS, Occurrence, group_by_template

MAX_PAGE_STEP = 3  # Some pages lack their number.
MIN_UNNUMBERED_CHARS = 12
MIN_PAGE_CHARS = 100
_MAX_PAGE_CHARS = 9000
_MAX_BREAK_DISTANCE = 4  # In lines.
# A text with neither form feeds nor wrapped lines is rarely printed, so it needs more evidence.
_MIN_UNWRAPPED_PAGES = 5
_MIN_COVERAGE = 0.6
_MIN_FULL_LINE_CHARS = 25
_MIN_WRAPPED_FRACTION = 0.25

# These two match a template: a line with NUL in place of one number.
_PAGE_LABEL = re.compile(
    r"(?:\b(?:page|pg|seite|blatt|p[aá]gina|p[aá]g|strona|strana|sida|side|sivu|oldal|sayfa|halaman"
    r"|trang|стр|страница|сторінка|σελίδα|صفحة|עמוד)|पृष्ठ|หน้า|페이지)[ .:|]{0,3}\0"
    r"|\0 ?(?:[页頁쪽]|ページ|페이지|\| ?p ?a ?g ?e)|^[-–—] ?\0 ?[-–—]$",
    re.IGNORECASE,
)
_PAGE_FRACTION = re.compile(r"\0(?: ?(?:/|of|von|de|sur|di|van) ?\d+)?|[-–—] ?\0 ?[-–—]|[A-Z]-\0")
_EDITION_MARK = re.compile(
    r"©|\d\d?[./]\d\d?[./]20\d\d|\b(?:Version|VERSION|Rev\.|Revision):? v?\d"
)
_MARKUP = re.compile(r"[#*|>•<!\[\"]|\.\. |[-–] .{8}|.*[{};=]")
_ENUMERATION = re.compile(
    r"^[(§]|^\d+[.)] |^[^\0]{0,24}\0 ?(?:[.:)：、条章节節]|[-–—] |(?:of|/) ?\d)"
    r"|^(?:\S+ )?[^\s\d.]+\.? ?\0$|^\S+\0$|\0,? [a-z]+(?: [a-z]|$)|[:?]$"
)


def find_page_number_lines(lines: Lines, page_starts: Sequence[int], is_wrapped: bool) -> set[int]:
    """Return the indices of the lines with a page number. `page_starts` follow the form feeds."""
    indices: set[int] = set()
    for template, occurrences in group_by_template(lines, page_starts):
        is_bare = bool(_PAGE_FRACTION.fullmatch(template))
        has_label = bool(_PAGE_LABEL.search(template))
        if _MARKUP.match(template) or (
            not (has_label or is_bare) and _ENUMERATION.search(template)
        ):
            continue
        if page_starts:
            indices.update(_match_pages(lines, occurrences, page_starts, has_label))
        else:
            candidates = [
                item for item in occurrences if not (is_bare and _is_cell(lines, item.line_index))
            ]
            series = _find_longest_series(lines, candidates)
            if _is_page_series(lines, series, has_label, is_wrapped):
                indices.update(index for index, _ in series)
    return indices


def _match_pages(
    lines: Lines, occurrences: list[Occurrence], starts: Sequence[int], has_label: bool
) -> Iterator[int]:
    """Yield the `occurrences` near a page's edge that have a common offset from the page index."""
    nearest_by_offset: dict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
    for index, number in occurrences:
        page = bisect_right(starts, index)
        start = starts[page - 1] if page else 0
        end = starts[page] if page < len(starts) else len(lines)
        distance = min(index - start, end - 1 - index)
        if has_label or distance <= _MAX_BREAK_DISTANCE:
            nearest = nearest_by_offset[number - page]
            nearest[page] = min(nearest.get(page, (distance, index)), (distance, index))
    for offset, nearest in nearest_by_offset.items():
        is_short_document = (
            len(starts) < 5 and abs(offset) <= 1 and max(nearest) - min(nearest) == 1
        )
        if len(nearest) >= (2 if has_label or is_short_document else max(3, len(starts) / 4)):
            yield from (index for _, index in nearest.values())


def _is_cell(lines: Lines, index: int) -> bool:
    """Return whether a neighbour of the number at `index` has no letters, as in a table column."""
    neighbours = (*lines[max(index - 1, 0) : index], *lines[index + 1 : index + 2])
    return any(not any(map(str.isalpha, line.text)) for line in neighbours)


def _is_near_blank_line(lines: Lines, index: int) -> bool:
    nearby = range(max(index - _MAX_BREAK_DISTANCE + 1, 0), index + _MAX_BREAK_DISTANCE + 1)
    return any(other == len(lines) or starts_paragraph(lines, other) for other in nearby)


def _find_longest_series(lines: Lines, occurrences: list[Occurrence]) -> list[Occurrence]:
    """Return the longest subsequence of `occurrences` whose numbers ascend by one for each page."""
    last_by_number: dict[int, Occurrence] = {}
    links: dict[Occurrence, tuple[int, Occurrence | None]] = {}  # Length and predecessor.
    for item in occurrences:
        if not _is_near_blank_line(lines, item.line_index):
            continue
        links[item] = 1, None
        for step in range(1, MAX_PAGE_STEP + 1):
            if previous := last_by_number.get(item.number - step):
                page_chars = (lines[item.line_index].start - lines[previous.line_index].end) / step
                if 0 < page_chars <= _MAX_PAGE_CHARS and links[previous][0] >= links[item][0]:
                    links[item] = links[previous][0] + 1, previous
        # Among lines with equal numbers, retain the first one that extends a series.
        existing = last_by_number.get(item.number)
        if existing is None or links[existing][0] < max(links[item][0], 2):
            last_by_number[item.number] = item
    series, last = [], max(links, key=lambda item: links[item][0], default=None)
    while last:
        series.append(last)
        last = links[last][1]
    return series[::-1]


def _is_page_series(
    lines: Lines, series: list[Occurrence], has_label: bool, is_wrapped: bool
) -> bool:
    if len(series) < (2 if is_wrapped else 3 if has_label else _MIN_UNWRAPPED_PAGES):
        return False
    indices = [index for index, _ in series]
    if has_label:
        return median(_get_gaps(lines, indices)) >= MIN_PAGE_CHARS
    # A numbered heading has text below it, but the last footer ends the document.
    is_footer = indices[-1] == len(lines) - 1 or (
        is_wrapped and len(lines) - indices[-1] <= _MAX_BREAK_DISTANCE
    )
    return (is_footer or (is_wrapped and len(series) > 2)) and _spans_document(lines, indices)


def is_hard_wrapped(lines: Lines) -> bool:
    """Return whether `lines` often end inside a sentence, as those of a printed page do."""
    endings = [text[-1] for text in lines.texts if len(text) >= _MIN_FULL_LINE_CHARS]
    letter_count, digit_count = sum(map(str.isalpha, endings)), sum(map(str.isdigit, endings))
    return letter_count > _MIN_WRAPPED_FRACTION * (len(endings) - digit_count)


def _get_gaps(lines: Lines, indices: list[int]) -> list[int]:
    return [lines[second].start - lines[first].end for first, second in pairwise(indices)]


def _spans_document(lines: Lines, indices: list[int]) -> bool:
    """Return whether the lines at `indices` are about a page apart, throughout the document."""
    gaps = _get_gaps(lines, indices)
    # Front matter may have no header, so allow for three more pages.
    covered_chars = sum(gaps) + 3 * (page_chars := median(gaps))
    return (
        MIN_PAGE_CHARS <= page_chars <= 2 * _MAX_PAGE_CHARS
        and covered_chars >= _MIN_COVERAGE * lines[-1].end
    )


def find_unnumbered_headers(lines: Lines, line_counts: Counter[str], is_wrapped: bool) -> set[int]:
    """Return the indices of identical lines that are a page apart, and are not section headings.

    `line_counts` has the number of occurrences of each line's text.
    """
    min_count = 3 if is_wrapped else _MIN_UNWRAPPED_PAGES
    indices_by_text: dict[str, list[int]] = {
        line_text: []
        for line_text, count in line_counts.items()
        if count >= min_count and MIN_UNNUMBERED_CHARS <= len(line_text) <= MAX_HEADER_CHARS
    }
    for index in compress(range(len(lines)), map(indices_by_text.__contains__, lines.texts)):
        indices_by_text[lines.texts[index]].append(index)
    return {
        index
        for line_text, indices in indices_by_text.items()
        if _is_unnumbered_header(lines, line_text, indices, is_wrapped)
        for index in indices
    }


def _is_unnumbered_header(
    lines: Lines, line_text: str, indices: list[int], is_wrapped: bool
) -> bool:
    if (
        _MARKUP.match(line_text)
        or line_text.endswith(":")
        or not all(_is_near_blank_line(lines, index) for index in indices)
        or not _spans_document(lines, indices)
    ):
        return False
    break_count = sum(_is_at_page_break(lines, index) for index in indices)
    has_edition_mark = is_wrapped and _EDITION_MARK.search(line_text) is not None
    return has_edition_mark or break_count >= max(len(indices) / 4, 2)


def _is_at_page_break(lines: Lines, index: int) -> bool:
    """Return whether the line at `index` interrupts a sentence, or is beside a lone number."""
    if not 0 < index < len(lines) - 1:
        return False
    before, after = lines[index - 1].text, lines[index + 1].text
    interrupts_sentence = (
        min(len(before), len(after)) >= _MIN_FULL_LINE_CHARS
        and before[-1].islower()
        and after[0].islower()
    )
    return (interrupts_sentence or before.isdecimal() != after.isdecimal()) and (
        starts_paragraph(lines, index) or starts_paragraph(lines, index + 1)
    )
