"""Finds the lines that are never stripped, regardless of their boilerplate probability."""

import numpy as np

from stream_gate.jit.decorators import callee, inline, to_signed
from stream_gate.text.line_roles import (
    CODE,
    COMMENT,
    FENCED,
    HEADING,
    HORIZONTAL_RULE,
    INDENTED,
    LIST_ITEM,
    TABLE_ROW,
    Roles,
    classify_lines,
)
from stream_gate.text.scan import BoolArray, Records, Row, Scan
from stream_gate.text.unicode import LINK_END, TERMINAL, get_byte

# A table or unfenced code block continues across up to this many plain lines.
_MAX_GAP_LINES = 2
_MAX_TITLE_WORDS, _MIN_PARAGRAPH_WORDS = 12, 8
_MAX_HEADING_LEVEL = 6


@callee
def find_protected_lines(scan: Scan, lines: Records, is_kept: BoolArray) -> BoolArray:
    """Return a mask of the `lines` that must not be stripped.

    Code blocks and tables are never split, and the headings of kept text are kept.
    """
    roles = classify_lines(scan, lines)
    text_lines = np.empty_like(lines)
    is_text_line_kept = np.empty_like(is_kept)
    text_line_indices, text_line_count = np.empty(len(lines), np.intp), 0
    for index, line in enumerate(lines):
        # A blank line or a heading underline belongs to the previous line.
        if line.end_word > line.first_word and roles[index] != HORIZONTAL_RULE:
            text_lines[text_line_count] = line
            roles[text_line_count] = roles[index]
            is_text_line_kept[text_line_count] = is_kept[index]
            text_line_count += 1
        text_line_indices[index] = max(text_line_count - 1, 0)
    if not text_line_count:
        return is_kept
    is_protected = _find_protected_blocks(roles[:text_line_count], is_text_line_kept)
    for index in range(text_line_count):
        is_text_line_kept[index] |= is_protected[index]
    # One bit per heading level, set if a heading of that level here would have kept text in its
    # section.
    levels_with_text = 0
    for index in range(text_line_count - 1, -1, -1):
        is_title = _is_title(scan, text_lines[:text_line_count], roles, is_text_line_kept, index)
        is_protected[index] |= is_title
        if is_text_line_kept[index] or is_title:
            levels_with_text = -1
        if roles[index] & HEADING:
            level_bit = 1 << _get_heading_level(scan, text_lines[index])
            is_protected[index] |= levels_with_text & level_bit != 0
            levels_with_text &= level_bit - 1
    is_line_protected = np.empty_like(is_kept)
    for index, text_line_index in enumerate(text_line_indices):
        is_line_protected[index] = is_protected[text_line_index]
    return is_line_protected


@callee
def _find_protected_blocks(roles: Roles, is_kept: BoolArray) -> BoolArray:
    """Return a mask of fenced code, and of tables and code runs in or beside kept lines."""
    is_protected, is_indented = np.empty_like(is_kept), np.empty_like(is_kept)
    last_unindented_index = indented_count = 0
    for index, role in enumerate(roles):
        last_unindented_index = last_unindented_index if role & INDENTED else index
        # Lines that are indented under a list item belong to that item.
        is_indented[index] = (
            role & (INDENTED | LIST_ITEM) == INDENTED
            and not roles[last_unindented_index] & LIST_ITEM
        )
        indented_count += is_indented[index]
        is_protected[index] = role & FENCED != 0
    is_indent_significant = 2 * indented_count < len(roles)  # Some extractors indent every line.
    start = end = 0
    for index in range(len(roles) + 1):
        is_past_end = index == len(roles)
        if (
            is_past_end
            or roles[index] & (CODE | COMMENT | TABLE_ROW)
            or (is_indent_significant and is_indented[index])
        ):
            if is_past_end or not end or index - end > _MAX_GAP_LINES:
                _protect_run(roles, is_kept, start, end, is_protected)
                start = index
            end = index + 1
    return is_protected


@inline
def _protect_run(
    roles: Roles, is_kept: BoolArray, start: int, end: int, is_protected: BoolArray
) -> None:
    should_protect = False
    for index in range(max(start - 1, 0), min(end + 1, len(roles))):
        should_protect |= is_kept[index] or roles[index] & FENCED != 0
    for index in range(start, end):
        is_protected[index] |= should_protect


@inline
def _is_title(scan: Scan, lines: Records, roles: Roles, is_kept: BoolArray, index: int) -> bool:
    """Return whether line `index` is a heading without markup.

    It must be short, not a link or a sentence, and between two kept lines. After a menu, only the
    model can distinguish a title from the last menu item.
    """
    if index + 1 == len(lines) or not is_kept[index + 1] or (index and not is_kept[index - 1]):
        return False
    line, next_line = lines[index], lines[index + 1]
    last_word = scan.words[line.end_word - 1]
    is_short = line.end_word - line.first_word <= _MAX_TITLE_WORDS
    is_plain = not (roles[index] & LIST_ITEM) | (last_word.classes & LINK_END)
    is_unterminated = not last_word.ending_class & TERMINAL or get_byte(
        scan.text, last_word.end - 1
    ) == ord("?")
    is_long = next_line.end_word - next_line.first_word >= _MIN_PARAGRAPH_WORDS
    has_body = is_long or roles[index + 1] & (FENCED | CODE | TABLE_ROW | LIST_ITEM) != 0
    return bool(is_short & is_plain & is_unterminated & has_body)


@inline
def _get_heading_level(scan: Scan, heading: Row) -> int:
    first_word = scan.words[heading.first_word]
    if get_byte(scan.text, first_word.start) in (ord("#"), ord("=")):
        return min(to_signed(first_word.char_count), _MAX_HEADING_LEVEL)
    # An underlined heading has level 1 for equals signs, and level 2 otherwise.
    return 2 - (get_byte(scan.text, heading.end + 1) == ord("="))
