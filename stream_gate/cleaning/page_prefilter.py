"""The kernel that selects the documents in which `page_breaks` may find pages."""

import numpy as np
from numpy.typing import NDArray

from stream_gate.cleaning.numbered_lines import MAX_HEADER_CHARS
from stream_gate.cleaning.page_breaks import MAX_PAGE_STEP, MIN_PAGE_CHARS, MIN_UNNUMBERED_CHARS
from stream_gate.cleaning.prefilters import get_last_byte, is_paginated
from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import count_trailing_zeros, load_vector, to_bitmask
from stream_gate.text.byte_search import get_prefix_mask
from stream_gate.text.hashing import hash_span, mix_hash
from stream_gate.text.scan import Indices, Records, Row, Scan
from stream_gate.text.unicode import LETTER, NUMBER, get_byte, is_in_range

_IS_MARKUP_START = np.array([byte in b'#*|><!["`./_=' for byte in range(256)])
_IS_CODE_END = np.array([byte in b":;{}[]>" for byte in range(256)])
# A direct-mapped table of series. A row has the last line's key and end offset, and the length.
_SLOT_COUNT = 2048
_KEY, _END, _LENGTH = range(3)
_SeriesTable = NDArray[np.uint32]


@kernel
def select_paginated_rows(scan: Scan, rows: Indices) -> Indices:
    """Return those of `rows` with a form feed, or with a series of lines that are a page apart."""
    is_selected, table = np.zeros(len(rows), np.bool_), np.zeros((_SLOT_COUNT, 3), np.uint32)
    for index, row in enumerate(rows):
        doc = scan.documents[row]
        is_selected[index] = is_paginated(scan, doc) or _has_series(scan, doc, table)
    return rows[is_selected]


@inline
def _has_series(scan: Scan, doc: Row, table: _SeriesTable) -> bool:
    for index in range(doc.first_line, doc.end_line):
        line = scan.lines[index]
        if (
            line.first_word == line.end_word
            or line.char_count > 2 * MAX_HEADER_CHARS
            or _IS_MARKUP_START[line.first_byte]
            or _IS_CODE_END[get_last_byte(scan, line)]
            or not _is_near_blank_line(scan.lines, doc, index)
        ):
            continue
        if line.char_count >= MIN_UNNUMBERED_CHARS and not is_in_range(
            line.first_byte, ord("a"), ord("z")
        ):
            key = mix_hash(
                hash_span(scan.text, line.start, min(line.end, line.start + 24)), line.char_count
            )
            if _extend_series(table, line, key, _get_length(table, doc, line, key)) >= 3:
                return True
        total = _sum_numbers(scan, line)
        if total:
            key, length = _hash_leading_words(scan, line), 0
            for step in range(1, MAX_PAGE_STEP):
                length = max(length, _get_length(table, doc, line, mix_hash(key, total - step)))
            # Two pages suffice for a footer, or for a page label in a short document.
            is_near_end = doc.end_line - index < 8 or (
                doc.end_line - doc.first_line < 150 and line.end_word - line.first_word <= 6
            )
            if _extend_series(table, line, mix_hash(key, total), length) >= 3 - is_near_end:
                return True
    return False


@inline
def _is_near_blank_line(lines: Records, doc: Row, index: int) -> bool:
    for other in range(index - 3, index + 4):
        if (
            not doc.first_line <= other < doc.end_line
            or lines[other].first_word == lines[other].end_word
        ):
            return True
    return False


@inline
def _sum_numbers(scan: Scan, line: Row) -> int:
    """Return the sum of the integers in `line`, which increases when its page number does."""
    total = end = 0
    for chunk_start in range(to_signed(line.start), to_signed(line.end), 64):
        mask = to_bitmask(load_vector(scan.text, chunk_start, 64) - ord("0") < 10)
        mask &= get_prefix_mask(line.end - chunk_start)
        while mask:
            offset = chunk_start + count_trailing_zeros(mask)
            mask &= mask - np.uint64(1)
            if offset >= end:
                value, end = 0, offset
                while is_in_range(get_byte(scan.text, end), ord("0"), ord("9")):
                    value, end = (10 * value + get_byte(scan.text, end) - ord("0")) % 10**9, end + 1
                total += value
    return total


@inline
def _hash_leading_words(scan: Scan, line: Row) -> np.uint64:
    """Hash the first two words of `line` that have letters and no digit."""
    state, word_count = np.uint64(1), 0
    for index in range(line.first_word, line.end_word):
        word = scan.words[np.uint64(index)]
        if word.classes & (LETTER | NUMBER) == LETTER:
            state, word_count = mix_hash(state, word.token), word_count + 1
            if word_count == 2:
                break
    return mix_hash(state, 0) << np.uint64(24)


@inline
def _get_length(table: _SeriesTable, doc: Row, line: Row, key: np.uint64) -> int:
    """Return the length of the series `key`, if it ends in `doc` at least a page before `line`."""
    slot = key % np.uint64(_SLOT_COUNT)
    is_match = table[slot, _KEY] == key >> np.uint64(32)
    is_page_apart = doc.start <= table[slot, _END] <= to_signed(line.start) - MIN_PAGE_CHARS
    return to_signed(table[slot, _LENGTH]) if is_match and is_page_apart else 0


@inline
def _extend_series(table: _SeriesTable, line: Row, key: np.uint64, length: int) -> int:
    """Store `line` as the successor of a series of `length` lines. Return the new length."""
    slot = key % np.uint64(_SLOT_COUNT)
    table[slot, _KEY], table[slot, _END] = key >> np.uint64(32), line.end
    table[slot, _LENGTH] = length + 1
    return length + 1
