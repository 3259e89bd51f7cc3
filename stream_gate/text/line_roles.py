"""Classification of lines by structural role: code, table row, heading and so on.

It supports Markdown, reStructuredText, AsciiDoc, email and plain text. Only the first few words and
the last byte of a line are read.
"""

import numpy as np
from numpy.typing import NDArray

from stream_gate.jit.decorators import callee, inline, to_signed
from stream_gate.jit.simd import count_set_bits, count_trailing_zeros, load_vector, to_bitmask
from stream_gate.text.byte_search import match_bytes
from stream_gate.text.scan import Records, Row, Scan
from stream_gate.text.unicode import (
    LETTER,
    NON_ASCII,
    NUMBER,
    PUNCTUATION,
    SYMBOL,
    TERMINAL,
    WORDLIKE,
    get_byte,
)

Roles = NDArray[np.uint16]

# Line roles, as bit flags. A line's `cached_role` holds the low byte.
CODE = 1 << 0  # Source code, a shell command or a stack trace line.
COMMENT = 1 << 1
TABLE_ROW = 1 << 2
HEADING = 1 << 3
LIST_ITEM = 1 << 4
QUOTED = 1 << 5
INDENTED = 1 << 6
_IS_CACHED = 1 << 7
FENCED = 1 << 8  # In a fenced code block, including the fences.
FRONT_MATTER = 1 << 9
HORIZONTAL_RULE = 1 << 10  # A run of dashes or similar, such as a heading underline.

# Byte classes, as bit flags.
_ENDS_CODE, _BULLET, _RULE_CHAR, _BLOCK_MARKER = (1 << bit for bit in range(4))
_CHARS_BY_FLAG = {
    _ENDS_CODE: "{}([",
    _BULLET: "*-+",
    _RULE_CHAR: "=-~^",
    _BLOCK_MARKER: "`~-+:",
}
_BYTE_FLAGS = np.array(
    [
        sum(flag for flag, members in _CHARS_BY_FLAG.items() if chr(byte) in members)
        for byte in range(256)
    ]
)
_BACKTICK, _TILDE, _PIPE, _DASH, _PLUS, _HASH, _EQUALS, _TAB = b"`~|-+#=\t"
_SLASH, _ASTERISK, _GREATER_THAN, _DOLLAR, _SEMICOLON, _COLON = b"/*>$;:"
_EXCLAMATION, _OPEN_BRACKET, _CLOSE_BRACKET, _OPEN_PAREN, _CLOSE_PAREN = b"![]()"
_CODE_SYMBOLS, _IDENTIFIER_SEPARATORS, _DELIMITERS = tuple(b"={}\\`<"), tuple(b"_.:"), tuple(b",;")

_MAX_WORDS_READ, _MAX_BYTES_READ = 6, 32
# A longer line is classified as a paragraph, regardless of its first and last bytes.
_MAX_LINE_WORDS = 40
_MAX_FENCE_WORDS, _MAX_ORDINAL_BYTES = 6, 4
_MAX_FRONT_MATTER_LINES = 60


@callee
def classify_lines(scan: Scan, lines: Records) -> Roles:
    """Return the role flags of each of a document's `lines`."""
    roles = find_block_roles(scan, lines)
    for index in range(len(lines)):
        roles[index] = classify_line(scan, lines, roles, index)
    return roles


@callee
def find_block_roles(scan: Scan, lines: Records) -> Roles:
    """Return the roles that depend on earlier lines: fenced code, front matter and tables."""
    roles = np.zeros(len(lines), np.uint16)
    fence_start, fence_length, has_info_string, in_table = -1, 0, False, False
    for index, line in enumerate(lines):
        in_table &= line.first_word < line.end_word
        if not _BYTE_FLAGS[line.first_byte] & _BLOCK_MARKER:
            roles[index] = TABLE_ROW * in_table
            continue
        first_word, last_word = scan.words[line.first_word], scan.words[line.end_word - 1]
        byte, word_count = to_signed(line.first_byte), line.end_word - line.first_word
        run_length = _count_leading_repeats(scan, first_word)
        is_marker_only = word_count == 1 and run_length == first_word.end - first_word.start
        if (byte == _BACKTICK and run_length >= 3) or (byte == _TILDE and run_length == 3):
            is_opening_fence = (
                is_marker_only or get_byte(scan.text, last_word.end - 1) != byte
            ) and word_count <= _MAX_FENCE_WORDS
            if fence_start >= 0 and is_marker_only and run_length >= fence_length:
                _set_roles(roles, fence_start, index + 1, FENCED)
                fence_start = -1
            # A chunk may start inside a code block, so its first fence without an info string may
            # be a closing one.
            elif is_opening_fence and (
                fence_start < 0 or (run_length == fence_length and not has_info_string)
            ):
                fence_start, fence_length, has_info_string = index, run_length, not is_marker_only
        elif is_marker_only and run_length == 3 and byte in (_DASH, _PLUS):
            if 1 < index < _MAX_FRONT_MATTER_LINES and roles[0] == HORIZONTAL_RULE:
                _set_roles(roles, 0, index + 1, FRONT_MATTER)
            elif index == 0 and len(lines) > 1 and lines[1].char_count:
                roles[0] = HORIZONTAL_RULE
        elif byte in (_DASH, _COLON) and _is_table_separator(scan, line):
            in_table = True
            roles[max(index - 1, 0)] |= TABLE_ROW
        roles[index] |= TABLE_ROW * in_table
    if fence_start >= 0 and has_info_string:
        _set_roles(roles, fence_start, len(lines), FENCED)
    return roles


@inline
def _set_roles(roles: Roles, start: int, end: int, role: int) -> None:
    for index in range(start, end):
        roles[index] = role


@inline
def classify_line(scan: Scan, lines: Records, block_roles: Roles, index: int) -> int:
    """Return the role flags of `lines[index]`. `block_roles` comes from `find_block_roles`."""
    line, role = lines[index], to_signed(block_roles[index])
    if role or line.first_word == line.end_word:
        return role
    if _is_horizontal_rule(scan, line):
        return HORIZONTAL_RULE
    if not line.cached_role:
        is_underlined = (
            index + 1 < len(lines)
            and not block_roles[index + 1]
            and _is_horizontal_rule(scan, lines[index + 1])
        )
        line.cached_role = _classify_text_line(scan, line, is_underlined) | _IS_CACHED
    return to_signed(line.cached_role) & ~_IS_CACHED


@callee
def _classify_text_line(scan: Scan, line: Row, is_underlined: bool) -> int:
    first_word, last_word = scan.words[line.first_word], scan.words[line.end_word - 1]
    word_count = to_signed(line.end_word - line.first_word)
    first_word_size = to_signed(first_word.end - first_word.start)
    first_byte = get_byte(scan.text, first_word.start)
    second_byte = get_byte(scan.text, first_word.start + 1)
    last_byte = get_byte(scan.text, last_word.end - 1)
    run_length = _count_leading_repeats(scan, first_word)
    if first_byte == _PIPE and (last_byte == _PIPE or word_count <= _MAX_LINE_WORDS):
        return TABLE_ROW
    role = INDENTED * (first_word.start - line.start > 1 or get_byte(scan.text, line.start) == _TAB)
    if first_byte == _GREATER_THAN and not (first_word_size == run_length == 3):
        return role | QUOTED
    if first_byte == _SLASH and second_byte in (_SLASH, _ASTERISK):
        return role | COMMENT
    is_bullet = first_word.char_count == 1 and (
        _BYTE_FLAGS[first_byte] & _BULLET or first_word_size > 1
    )
    is_ordinal = (
        first_word.classes & NUMBER
        and first_word.ending_class & TERMINAL
        and first_word_size <= _MAX_ORDINAL_BYTES
    )
    if word_count > 1 and (is_ordinal or (is_bullet and not first_word.classes & WORDLIKE)):
        return role | LIST_ITEM
    if word_count > _MAX_LINE_WORDS:
        return role
    is_marked = first_byte in (_HASH, _EQUALS) and run_length == first_word_size and word_count > 1
    if is_marked or is_underlined:
        return role | HEADING
    # A Markdown link or image.
    if first_byte in (_OPEN_BRACKET, _EXCLAMATION) and (
        last_byte == _CLOSE_PAREN or first_word_size == 1
    ):
        return role
    if _BYTE_FLAGS[last_byte] & _ENDS_CODE or (
        first_byte in (_DOLLAR, _GREATER_THAN) and run_length == first_word_size and word_count > 1
    ):
        return role | CODE
    return role | _classify_by_words(scan, line, last_byte == _SEMICOLON)


@inline
def _classify_by_words(scan: Scan, line: Row, ends_statement: bool) -> int:
    end = min(to_signed(line.end_word), line.first_word + _MAX_WORDS_READ)
    code_score = delimiter_score = 0
    for index in range(line.first_word, end):
        word = scan.words[index]
        if word.classes & (LETTER | NON_ASCII) == LETTER | NON_ASCII:
            code_score -= 1  # Non-ASCII prose may mention a few identifiers.
        elif word.classes & (PUNCTUATION | SYMBOL):
            code_score += is_code(scan, word)
            inner_size = min(to_signed(word.end - word.start) - 1, _MAX_BYTES_READ)
            delimiter_mask = match_bytes(load_vector(scan.text, word.start, 32), _DELIMITERS)
            delimiter_score += count_set_bits(delimiter_mask & (1 << inner_size) - 1)
        if index + 1 < line.end_word:
            gap = to_signed(scan.words[index + 1].start - word.end)
            if gap and get_byte(scan.text, word.end) == _TAB:
                delimiter_score += 3
            elif gap > 1 and not word.ending_class & TERMINAL:
                delimiter_score += min(gap, 3)
    if delimiter_score >= 3:
        return TABLE_ROW
    return CODE if (3 + 3 * ends_statement) * code_score >= end - line.first_word else 0


@inline
def is_code(scan: Scan, word: Row) -> bool:
    """Return whether `word` is an operator, call, path, markup or identifier such as `a_b`."""
    # Use one mask bit per byte, to avoid data-dependent branches.
    chunk = load_vector(scan.text, word.start, 64)
    letter_mask = to_signed(to_bitmask((chunk | 0x20) - ord("a") < 26))
    link_target_mask = (
        match_bytes(chunk, (_CLOSE_BRACKET,)) & match_bytes(chunk, (_OPEN_PAREN,)) >> 1
    )
    separator_mask = match_bytes(chunk, _IDENTIFIER_SEPARATORS) & letter_mask >> 1 & ~3
    code_mask = match_bytes(chunk, _CODE_SYMBOLS)
    code_mask |= letter_mask << 1 & (
        separator_mask | match_bytes(chunk, (_OPEN_PAREN, _OPEN_BRACKET))
    )
    # Ignore the link target that follows "](".
    end = min(
        to_signed(word.end - word.start), _MAX_BYTES_READ, count_trailing_zeros(link_target_mask)
    )
    return bool(count_trailing_zeros(code_mask) < end)


@inline
def _count_leading_repeats(scan: Scan, word: Row) -> int:
    """Return the length of the run of identical bytes at the start of `word`."""
    offset, byte = to_signed(word.start), get_byte(scan.text, word.start)
    while offset < word.end and get_byte(scan.text, offset) == byte:
        offset += 1
    return offset - to_signed(word.start)


@inline
def _is_horizontal_rule(scan: Scan, line: Row) -> bool:
    if line.end_word - line.first_word != 1:
        return False
    word = scan.words[line.first_word]
    return bool(
        _BYTE_FLAGS[get_byte(scan.text, word.start)] & _RULE_CHAR
        and 3 <= word.char_count == _count_leading_repeats(scan, word)
    )


@inline
def _is_table_separator(scan: Scan, line: Row) -> bool:
    """Return whether `line` starts like the `--- | ---` separator under a table header."""
    for offset in range(line.start, min(line.end, line.start + _MAX_BYTES_READ)):
        byte = get_byte(scan.text, offset)
        if byte > ord(" ") and byte not in (_DASH, _COLON):
            return bool(byte == _PIPE and offset > line.start + 2)
    return False


@inline
def find_line_index(lines: Records, word_index: int) -> int:
    """Return the index in `lines` of the line that contains `word_index`, by binary search."""
    low, high = 0, len(lines) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if lines[middle].end_word <= word_index else (low, middle)
    return low
