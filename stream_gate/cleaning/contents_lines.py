"""The kernel that measures, for each line, the evidence of a table of contents."""

from functools import cache

import numpy as np

from stream_gate.cleaning.lines import MARGIN_CHARS, Lines
from stream_gate.cleaning.spans import CodePoints
from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.text.hashing import (
    Hashes,
    build_hash_set,
    find_first_occurrences,
    has_key,
    mix_hash,
)
from stream_gate.text.scan import Records
from stream_gate.text.unicode import (
    ASCII_SPACE,
    CODE_POINT_COUNT,
    NEWLINE,
    Bytes,
    CodePointTable,
    get_lowercase_table,
)

MAX_TITLE_CHARS = 160
# A title is a line without its section number, leader and page number. `title_key` is a hash of the
# lower-cased title, or 0 if that is empty. `recurs` means that a distant later line has the same
# title. `may_be_heading` means that the title is that of a table of contents.
_LINE_DTYPE = np.dtype(
    [
        ("title_key", np.uint64),
        *((name, np.bool_) for name in ("recurs", "has_leader", "may_be_heading")),
    ]
)
MIN_RECURRENCE_DISTANCE = 4  # In lines.
_AFFIX, _DOT, _ELLIPSIS = 1, 2, 4
_CHARS_BY_FLAG = {_AFFIX: " 0123456789.:：)#*|_-·․‧・…⋯\b", _DOT: ".·․‧・_-", _ELLIPSIS: "…⋯"}
_MIN_LEADER_DOTS, _MIN_LEADER_ELLIPSES = 4, 2


def measure_contents_lines(lines: Lines, headings: tuple[str, ...]) -> Records:
    """Return one record of `_LINE_DTYPE` for each of `lines`."""
    return _measure_lines(lines.code_points, len(lines), _get_tables(), _hash_titles(headings))


@cache
def _get_tables() -> tuple[Bytes, CodePointTable]:
    flags = np.zeros(CODE_POINT_COUNT, np.uint8)
    for flag, chars in _CHARS_BY_FLAG.items():
        flags[list(map(ord, chars))] |= flag
    return flags, get_lowercase_table()


@cache
def _hash_titles(titles: tuple[str, ...]) -> Hashes:
    lines, empty_set = Lines("\n".join(titles)), np.zeros(1, np.uint64)
    records = _measure_lines(lines.code_points, len(lines), _get_tables(), empty_set)
    return build_hash_set(records["title_key"])


@kernel
def _measure_lines(
    text: CodePoints, line_count: int, tables: tuple[Bytes, CodePointTable], headings: Hashes
) -> Records:
    records: Records = np.empty(line_count, _LINE_DTYPE)
    keys, start = np.empty(line_count, np.uint64), MARGIN_CHARS
    for index, record in enumerate(records):
        end, record.has_leader = _find_leader(text, tables[0], start)
        keys[index], title_length = _hash_title(text, tables, start, end)
        record.title_key, record.may_be_heading = keys[index], has_key(headings, keys[index])
        record.recurs = title_length > 1
        start = end + 1
    first_indices, last_indices = find_first_occurrences(keys), np.empty(line_count, np.intp)
    for index, first_index in enumerate(first_indices):
        last_indices[first_index] = index
    for index, first_index in enumerate(first_indices):
        records[index].recurs &= last_indices[first_index] >= index + MIN_RECURRENCE_DISTANCE
    return records


@inline
def _find_leader(text: CodePoints, flags: Bytes, offset: int) -> tuple[int, bool]:
    """Return the end of the line at `offset`, and whether it has a run of dots or ellipses."""
    dot_count = ellipsis_count = 0
    has_leader = False
    while text[np.uint64(offset)] != NEWLINE:
        code_point = text[np.uint64(offset)]
        is_space, is_dot = code_point == ASCII_SPACE, flags[code_point] & _DOT != 0
        is_ellipsis = flags[code_point] & _ELLIPSIS != 0
        dot_count = dot_count * (is_space | is_dot) + is_dot
        ellipsis_count = ellipsis_count * (is_space | is_ellipsis) + is_ellipsis
        has_leader |= (dot_count >= _MIN_LEADER_DOTS) | (ellipsis_count >= _MIN_LEADER_ELLIPSES)
        offset += 1
    return offset, has_leader


@inline
def _hash_title(
    text: CodePoints, tables: tuple[Bytes, CodePointTable], start: int, end: int
) -> tuple[np.uint64, int]:
    """Return the key and the length of the title of the line from `start` to `end`."""
    (flags, lowercase), end = tables, min(end, start + MAX_TITLE_CHARS)
    while start < end and flags[text[start]] & _AFFIX:
        start += 1
    while start < end and flags[text[end - 1]] & _AFFIX:
        end -= 1
    state = np.uint64(0)
    for offset in range(np.uint64(start), np.uint64(end)):
        state = state * np.uint64(0x100000001B3) + np.uint64(lowercase[text[offset]])
    return mix_hash(state, 0), to_signed(end - start)
