"""Finds the entries of a table of contents.

A price list or a form also has leaders and numbers. So the page numbers must ascend, and the table
must have a heading, section numbers, or titles that recur later in the text.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import compress, count
from typing import NamedTuple

from stream_gate.cleaning.contents_lines import MAX_TITLE_CHARS, measure_contents_lines
from stream_gate.cleaning.contents_prefilter import MIN_LEADERS, select_contents_rows
from stream_gate.cleaning.edits import Edits
from stream_gate.cleaning.lines import Lines, iter_line_spans
from stream_gate.cleaning.spans import Span, collect_edits
from stream_gate.text.scan import Indices, Records, Scan

_HEADINGS = (
    *("table of contents", "table of content", "contents", "index", "list of figures"),
    *("list of tables", "inhaltsverzeichnis", "inhalt", "inhaltsübersicht"),
    *("abbildungsverzeichnis", "tabellenverzeichnis", "table des matières", "sommaire", "índice"),
    *("contenido", "contenidos", "tabla de contenido", "tabla de contenidos", "sumário", "indice"),
    *("sommario", "inhoud", "inhoudsopgave", "innehåll", "innehållsförteckning", "indhold"),
    *("indholdsfortegnelse", "innhold", "sisällys", "sisällysluettelo", "spis treści", "obsah"),
    *("tartalomjegyzék", "cuprins", "sadržaj", "İçindekiler".lower(), "daftar isi", "mục lục"),
    *("содержание", "оглавление", "зміст", "съдържание", "περιεχόμενα", "תוכן העניינים"),
    *("תוכן עניינים", "المحتويات", "جدول المحتويات", "الفهرس", "فهرست مطالب", "विषय सूची"),
    *("สารบัญ", "目录", "目 录", "目錄", "目 錄", "目次", "目 次", "목차", "목 차", "차례"),
)
_HEADING_SET = frozenset(_HEADINGS)
_PAGE_NUMBER = re.compile(r"(?:(?<![\w.,:/$€£-])|(?<=[.…_·-]{2}))(?:(\d{1,3})|[ivx]{1,5})[ |*]*+$")
_SECTION_NUMBER = re.compile(r"[|* ]*+(?:[^\W\d]{1,10} ?)?(\d[\d.]*+)(?=.{0,4}[^\W\d])")
_ANCHOR_LINK = re.compile(r"[-*+\d. ]*+\[.{1,400}\]\(#[^ )]*+\)")
_AMOUNT = re.compile(r"[$€£¥,](?:(?<!,)|(?<=\d,)\d{3}\b)")
_MIN_ENTRIES = 4
_MAX_HEADING_CHARS = 40
_MIN_SENTENCE_CHARS = 60
_ENTRY_SCORE, _SENTENCE_SCORE = 3, -7
# Some parsers emit all titles of a page before their page numbers.
_MAX_SCORE_DROP = 60
_MAX_SCORE_DROP_WITHOUT_HEADING = 8
# The lines that were read past a table's end are read again for the next table. This limit on their
# total per document keeps the time linear.
_MAX_REREAD_LINES = 20_000


class _Entry(NamedTuple):
    """The evidence in one line."""

    has_number: bool
    is_ascending: bool
    has_leader: bool
    is_link: bool
    has_section_number: bool
    recurs: bool


def find_table_of_contents(scan: Scan, rows: Indices) -> Edits:
    candidate_rows = select_contents_rows(scan, rows, _HEADINGS)
    return collect_edits(scan, {_iter_entry_spans: candidate_rows})


def _iter_entry_spans(text: str) -> Iterator[Span]:
    lines = Lines(text)
    entry_indices = set(_iter_table_entries(lines))
    if "](#_Toc" in text:  # Microsoft Word names these anchors only for this purpose.
        entry_indices.update(compress(count(), map(_is_word_entry, lines.texts)))
    return iter_line_spans(lines, entry_indices)


def _iter_table_entries(lines: Lines) -> Iterator[int]:
    """Yield the line indices of the entries of each table that a heading or a leader starts."""
    records = measure_contents_lines(lines, _HEADINGS)
    headings = {
        index: lines.texts[index]
        for index in records["may_be_heading"].nonzero()[0].tolist()
        if _is_heading(lines.texts[index])
    }
    leader_indices = [
        index
        for index in records["has_leader"].nonzero()[0].tolist()
        if lines.texts[index][-1] in "0123456789|"
    ]
    heading_counts, resume_index, reread_count = Counter(headings.values()), 0, 0
    for index in sorted({*headings, *leader_indices}):
        if index < resume_index or _is_word_entry(lines.texts[index]):
            continue
        has_heading = index in headings
        start = index + has_heading
        entries, scan_end = _read_entries(lines, records, headings, start, has_heading)
        # A filing has a link with this text at the top of every page.
        is_title = has_heading and (
            heading_counts[headings[index]] <= 2 or sum(entry.has_leader for entry in entries) > 2
        )
        offsets = _select_entries(entries, is_title)
        yield from (start + offset for offset in offsets)
        resume_index = scan_end
        if offsets and reread_count < _MAX_REREAD_LINES:
            resume_index = start + len(entries)
            reread_count += scan_end - resume_index


def _is_word_entry(line_text: str) -> bool:
    return "](#_Toc" in line_text and _ANCHOR_LINK.fullmatch(line_text) is not None


def _is_heading(line_text: str) -> bool:
    return (
        line_text[:_MAX_HEADING_CHARS].strip("#*_:： ").lower() in _HEADING_SET
        and not line_text.islower()
    )


def _read_entries(
    lines: Lines, records: Records, headings: Container[int], start: int, has_heading: bool
) -> tuple[list[_Entry], int]:
    """Return the highest-scoring run of entries from `start`, and the index where reading ended."""
    entries: list[_Entry] = []
    first_titles: set[int] = set()  # The body starts where one of these recurs.
    pages, previous_title = [0, 0], 0
    score = best_score = best_length = 0
    max_drop = _MAX_SCORE_DROP if has_heading else _MAX_SCORE_DROP_WITHOUT_HEADING
    for index in range(start, len(lines)):
        line_text, (title, recurs, has_leader, _) = lines.texts[index], records.item(index)
        may_have_number = line_text[-1].isdecimal() or line_text[-1] in "ivx|*"
        number = _PAGE_NUMBER.search(line_text[-12:]) if may_have_number else None
        page = int(number[1] or pages[-1]) if number else -1
        section = number and _SECTION_NUMBER.match(line_text)
        entry = _Entry(
            has_number=bool(number),
            # Compare with two pages, so that one title that ends in a number does no harm.
            is_ascending=page >= min(pages[-2:]) and (not title or title != previous_title),
            has_leader=has_leader,
            is_link=has_heading
            and line_text[-1] == ")"
            and bool(_ANCHOR_LINK.fullmatch(line_text)),
            # A form repeats the line's own number after the leader.
            has_section_number=section is not None and section[1].rstrip(".") != str(page),
            recurs=recurs,
        )
        is_body = len(line_text) > MAX_TITLE_CHARS or (not number and title in first_titles)
        is_new_table = not pages[-1] and index in headings and not number
        if is_new_table or (is_body and not (entry.has_leader or entry.is_link)):
            break
        # A label such as "Item 1." repeats within the table.
        is_label = line_text.endswith(".") and " " not in line_text.strip(" 0123456789.:)#*|_-")
        if title and len(first_titles) < 3 and not (is_label or index in headings):
            first_titles.add(title)
        if entry.is_ascending or (number and entry.has_leader):
            pages, previous_title = [pages[-1], page], title
        entries.append(entry)
        line_score = _score_entry(entry, line_text, has_pages=pages[-1] > 0)
        score += line_score
        if score > best_score and line_score == _ENTRY_SCORE:
            best_score, best_length = score, len(entries)
        elif score < best_score - max_drop:
            break
    return entries[:best_length], start + len(entries)


def _score_entry(entry: _Entry, line_text: str, *, has_pages: bool) -> int:
    if _AMOUNT.search(line_text) and not entry.is_link:
        return _SENTENCE_SCORE
    if entry.is_ascending or entry.is_link or (entry.has_number and entry.has_leader):
        return _ENTRY_SCORE
    if entry.recurs and not has_pages:  # A table without page numbers.
        return _ENTRY_SCORE
    if entry.has_leader:
        return 1
    return (
        _SENTENCE_SCORE if len(line_text) > _MIN_SENTENCE_CHARS and line_text[-1] in ".。" else -1
    )


def _select_entries(entries: list[_Entry], has_heading: bool) -> Sequence[int]:
    """Return the indices of the `entries` to remove, if together they are a table of contents."""
    if len(entries) < _MIN_ENTRIES:
        return []
    numbers, ascending, leaders, links, sections, recurring = map(sum, zip(*entries, strict=True))
    title_count = sum(
        entry.is_ascending and (entry.has_section_number or entry.recurs) for entry in entries
    )
    if min(ascending, leaders) >= max(MIN_LEADERS, 0.85 * numbers) and 2 * title_count >= ascending:
        return range(len(entries))
    if not has_heading:
        return []
    # The entries of two columns may be interleaved, and then their numbers do not ascend.
    is_ordered = ascending >= max(3, 0.6 * numbers) or min(numbers, leaders) >= 2 * MIN_LEADERS
    # The items of a packing list are neither numbered sections nor headings later in the text.
    has_sections = recurring > 0 or sections >= 3
    if is_ordered and has_sections and (max(leaders, recurring) >= 3 or ascending >= 8):
        return range(len(entries))
    # Without page numbers, remove only the titles that the text has again.
    if max(links, recurring) > 0.6 * len(entries):
        return [index for index, entry in enumerate(entries) if entry.is_link or entry.recurs]
    return []
