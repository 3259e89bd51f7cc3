"""The kernel that selects the documents in which `table_of_contents` may find entries."""

import numpy as np

from stream_gate.cleaning.contents_lines import MIN_RECURRENCE_DISTANCE
from stream_gate.cleaning.prefilters import (
    build_phrase_set,
    contains_any,
    get_last_byte,
    is_phrase,
    pack_substrings,
)
from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import count_set_bits, load_vector, to_bitmask
from stream_gate.text.hashing import Hashes, mix_hash
from stream_gate.text.scan import Indices, Row, Scan
from stream_gate.text.unicode import is_in_range

MIN_LEADERS = 5  # In a table without a heading.
# A form feed may precede the heading within a line of the scan.
_MARKERS = pack_substrings("(#_Toc", "\f")
_IS_ENTRY_END = np.array([byte in b"0123456789)|_" for byte in range(256)])
_MAX_HEADINGS = 3
_SAMPLE_LINES = 12


def select_contents_rows(scan: Scan, rows: Indices, headings: tuple[str, ...]) -> Indices:
    """Return those of `rows` with entries below one of `headings`, or with several leaders."""
    return _select_rows(scan, rows, build_phrase_set(headings), _MARKERS)


@kernel
def _select_rows(scan: Scan, rows: Indices, headings: Hashes, markers: Hashes) -> Indices:
    is_selected = np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        doc, heading_count, leader_count = scan.documents[row], 0, 0
        for line_index in range(doc.first_line, doc.end_line):
            line = scan.lines[line_index]
            leader_count += _ends_with_leader(scan, line)
            if heading_count < _MAX_HEADINGS and is_phrase(scan, line, headings):
                heading_count += 1
                is_selected[index] |= _has_entry(scan, line_index + 1, to_signed(doc.end_line))
        is_selected[index] |= leader_count >= MIN_LEADERS or contains_any(
            scan, doc.start, doc.end, markers
        )
    return rows[is_selected]


@inline
def _has_entry(scan: Scan, start: int, end: int) -> bool:
    """Return whether one of the first lines from `start` ends like an entry, or recurs."""
    for index in range(start, min(start + _SAMPLE_LINES, end)):
        line = scan.lines[index]
        if line.first_word == line.end_word:
            continue
        if _IS_ENTRY_END[get_last_byte(scan, line)]:
            return True
        ending = _hash_ending(scan, line)
        for later_line in scan.lines[index + MIN_RECURRENCE_DISTANCE : end]:
            if (
                later_line.first_word < later_line.end_word
                and _hash_ending(scan, later_line) == ending
            ):
                return True
    return False


@inline
def _hash_ending(scan: Scan, line: Row) -> np.uint64:
    """Hash the last two words of `line`, which omits a section number."""
    state = np.uint64(0)
    for index in range(max(to_signed(line.first_word), line.end_word - 2), line.end_word):
        state = mix_hash(state, scan.words[index].token)
    return state


@inline
def _ends_with_leader(scan: Scan, line: Row) -> bool:
    """Return whether `line` ends in a number or a cell, shortly after a repeated non-letter."""
    last_byte = get_last_byte(scan, line)
    if not (is_in_range(last_byte, ord("0"), ord("9")) or last_byte == ord("|")):
        return False
    end = to_signed(scan.words[line.end_word - 1].end)
    if end - line.start < 20:
        return False
    # Leader characters of one, two or three bytes all repeat after six bytes.
    window = load_vector(scan.text, end - 14, 8)
    earlier_window = load_vector(scan.text, end - 20, 8)
    repeat_mask = to_bitmask(window == earlier_window) & ~to_bitmask(window == ord(" "))
    return bool(count_set_bits(repeat_mask) >= 3)
