"""Groups the lines that differ only in one number, as a page number's lines do."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from stream_gate.cleaning.lines import MARGIN_CHARS, Lines
from stream_gate.cleaning.spans import CodePoints
from stream_gate.jit.decorators import callee, inline, kernel, to_signed
from stream_gate.text.hashing import find_first_occurrences, mix_hash
from stream_gate.text.scan import Indices, Records
from stream_gate.text.unicode import ASCII_SPACE, NEWLINE, NUMBER, Bytes, get_class_table

MAX_HEADER_CHARS = 250
_MAX_NUMBERS_PER_LINE, _MAX_DIGITS = 10, 4
_TITLE_WORDS = 3
_NOT_A_DIGIT = 10
_PIPE, _PERCENT, _HYPHEN, _SLASH = b"|%-/"
_DIGIT_SEPARATORS = tuple(b".,:")
# `start` and `end` are the offsets of the number in its line's text.
_NUMBER_DTYPE = np.dtype(
    [("key", np.uint64), *((name, np.int32) for name in ("line", "value", "start", "end"))]
)


class Occurrence(NamedTuple):
    line_index: int
    number: int


def group_by_template(
    lines: Lines, page_starts: Sequence[int]
) -> Iterator[tuple[str, list[Occurrence]]]:
    """Yield each template that `lines` have with different numbers, and its occurrences.

    A template is a line with NUL in place of one number. If there are `page_starts`, an occurrence
    is omitted unless another one has the same difference between its number and its page index.
    """
    numbers = _find_numbers(lines.code_points, _get_digit_values(), np.array(page_starts, np.intp))
    groups: dict[int, tuple[str, list[Occurrence]]] = {}
    for key, index, value, start, end in numbers.tolist():
        if key not in groups:
            groups[key] = f"{lines.texts[index][:start]}\0{lines.texts[index][end:]}", []
        groups[key][1].append(Occurrence(index, value))
    return iter(groups.values())


@cache
def _get_digit_values() -> Bytes:
    """Return the value of each code point that is a decimal digit, else `_NOT_A_DIGIT`."""
    values = np.full(len(get_class_table()), _NOT_A_DIGIT, np.uint8)
    for char in filter(str.isdecimal, map(chr, np.flatnonzero(get_class_table() & NUMBER))):
        values[ord(char)] = int(char)
    return values


@kernel
def _find_numbers(text: CodePoints, digits: Bytes, page_starts: Indices) -> Records:
    """Return the numbers in the lines of `text` that `group_by_template` groups."""
    numbers, count = np.empty(1024, _NUMBER_DTYPE), 0
    start, line_index = MARGIN_CHARS, 0
    while start < len(text):
        if count + 2 * MAX_HEADER_CHARS > len(numbers):
            numbers = np.concatenate((numbers, numbers))
        end, has_digit = start, False
        while text[np.uint64(end)] != NEWLINE:
            has_digit |= digits[text[np.uint64(end)]] != _NOT_A_DIGIT
            end += 1
        if has_digit and end - start <= MAX_HEADER_CHARS:
            count = _append_numbers(text, digits, (start, end), line_index, numbers, count)
        start, line_index = end + 1, line_index + 1
    return _select_varying(numbers[:count], page_starts)


@inline
def _append_numbers(
    text: CodePoints,
    digits: Bytes,
    bounds: tuple[int, int],
    line_index: int,
    numbers: Records,
    first_index: int,
) -> int:
    """Append the numbers of the line within `bounds` at `first_index`. Return the new count."""
    (line_start, line_end), count = bounds, first_index
    offset = line_start
    while offset < line_end:
        start, value = offset, 0
        while digits[text[offset]] != _NOT_A_DIGIT:
            offset, value = offset + 1, (10 * value + digits[text[offset]]) % 10**_MAX_DIGITS
        if 0 < offset - start <= _MAX_DIGITS and _is_standalone(text, digits, start, offset):
            number, count = numbers[count], count + 1
            number.line, number.value = line_index, value
            number.start, number.end = start - line_start, offset - line_start
        offset += 1
    if count - first_index > min(_MAX_NUMBERS_PER_LINE, max(3, (line_end - line_start) // 10)):
        return first_index  # A row of a table.
    for index in range(first_index, count):
        number = numbers[index]
        number.key = _hash_template(
            text, bounds, line_start + number.start, line_start + number.end
        )
    # A footer may name the current section between the document's title and the number.
    is_last = count > first_index and line_start + numbers[count - 1].end == line_end
    title_key = _hash_title(text, line_start, line_end) if is_last else np.uint64(0)
    if title_key:
        numbers[count] = numbers[count - 1]
        numbers[count].key, count = title_key, count + 1
    return count


@inline
def _is_standalone(text: CodePoints, digits: Bytes, start: int, end: int) -> bool:
    """Return False for digits that are part of a decimal, a date, a time or an identifier."""
    before, after = to_signed(text[start - 1]), to_signed(text[end])
    follows_number = (before in _DIGIT_SEPARATORS or before == _SLASH) and (
        digits[text[start - 2]] != _NOT_A_DIGIT
    )
    follows_word = _is_letter(before) or (
        before == _HYPHEN and _is_letter(text[start - 2]) and _is_letter(text[start - 3])
    )
    precedes_number = after in _DIGIT_SEPARATORS and digits[text[end + 1]] != _NOT_A_DIGIT
    precedes_unit = _is_letter(after) or after == _PERCENT
    return not (follows_number or follows_word or precedes_number or precedes_unit)


@inline
def _is_letter(code_point: int) -> bool:
    return ord("a") <= to_signed(code_point) | 0x20 <= ord("z")


@inline
def _hash_template(text: CodePoints, bounds: tuple[int, int], start: int, end: int) -> np.uint64:
    """Hash the line within `bounds` without the number from `start` to `end`.

    Facing pages have their numbers at opposite ends of the line, so an end's position is ignored.
    """
    first, last = bounds
    while first < last and (start <= first < end or text[first] in (ASCII_SPACE, _PIPE)):
        first += 1
    while first < last and (start < last <= end or text[last - 1] in (ASCII_SPACE, _PIPE)):
        last -= 1
    state = np.uint64(1)
    for offset in range(first, last):
        if not start < offset < end:
            state = mix_hash(state, 0 if offset == start else to_signed(text[np.uint64(offset)]))
    return state


@inline
def _hash_title(text: CodePoints, start: int, end: int) -> np.uint64:
    """Hash the first `_TITLE_WORDS` of a line, or return 0 unless it has two more words."""
    state, space_count = np.uint64(2), 0
    for offset in range(start, end):
        space_count += text[offset] == ASCII_SPACE
        if space_count > _TITLE_WORDS:
            return state
        if space_count < _TITLE_WORDS:
            state = mix_hash(state, text[offset])
    return np.uint64(0)


@callee
def _select_varying(numbers: Records, page_starts: Indices) -> Records:
    """Return the `numbers` of each series that has several values.

    The numbers of a series have the same key, and the same difference from their page index.
    """
    series_keys, page = np.empty(len(numbers), np.uint64), 0
    for index, number in enumerate(numbers):
        while page < len(page_starts) and page_starts[page] <= number.line:
            page += 1
        series_keys[index] = mix_hash(number.key, (number.value - page) * (len(page_starts) > 0))
    first_indices = find_first_occurrences(series_keys)
    is_varying = np.zeros(len(numbers), np.bool_)
    for index, first_index in enumerate(first_indices):
        is_varying[first_index] |= numbers[index].value != numbers[first_index].value
    count = 0
    for index, first_index in enumerate(first_indices):
        numbers[count] = numbers[index]
        count += is_varying[first_index]
    return numbers[:count]
