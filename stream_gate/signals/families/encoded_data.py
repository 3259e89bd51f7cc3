"""The fraction of characters that are binary data in base64, hex or a similar encoding."""

import numpy as np

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.signals.ratios import safe_divide
from stream_gate.text.scan import Indices, Records, Row, Scan
from stream_gate.text.unicode import LOWER, NUMBER, UPPER, get_byte

# At most the length of a base64 line, and more than that of a Git hash.
_MIN_RUN_CHARS = 60
_MIN_HEX_WORDS = 8  # Consecutive, as in a hex dump or a byte array.
_IS_BASE64_SYMBOL = np.isin(range(256), list(b"+/-_"))
_UPPER_A, _A, _F, _X, _ZERO, _NINE, _COMMA = b"Aafx09,"


@kernel
def measure_encoded_data(scan: Scan, rows: Indices, table: Records) -> None:
    for row in rows:
        doc = scan.documents[row]
        encoded_chars = 0
        for line_index in range(doc.first_line, doc.end_line):
            line = scan.lines[line_index]
            if _is_hex_dump(scan, line):
                encoded_chars += line.char_count
            elif line.max_word_chars >= _MIN_RUN_CHARS:
                for index in range(to_signed(line.first_word), to_signed(line.end_word)):
                    if scan.words[index].char_count >= _MIN_RUN_CHARS:
                        encoded_chars += _count_encoded_chars(scan, scan.words[index])
        table[row].encoded_data_ratio = safe_divide(encoded_chars, doc.char_count, 0.0)


@inline
def _count_encoded_chars(scan: Scan, word: Row) -> int:
    """Return the number of characters of `word` in long base64 runs.

    A run counts only if its character class changes more often than in an identifier.
    """
    total = run_length = class_changes = separator_count = previous_class = 0
    for offset in range(to_signed(word.start), to_signed(word.end) + 1):
        byte = get_byte(scan.text, offset)
        char_class = (
            to_signed(scan.classes[byte & 0x7F]) & (LOWER | UPPER | NUMBER) if byte < 0x80 else 0
        )
        if char_class or (offset < word.end and _IS_BASE64_SYMBOL[byte]):
            run_length += 1
            separator_count += char_class == 0
            # An upper-to-lower transition is normal in identifiers, so it is not counted. "A" is
            # counted, because zero bytes encode as "AAAA".
            class_changes += (
                char_class != previous_class
                and not (previous_class == UPPER and char_class == LOWER)
            ) or byte == _UPPER_A
            previous_class = char_class
        else:
            if (
                run_length >= _MIN_RUN_CHARS
                and 4 * class_changes >= run_length
                and 8 * separator_count <= run_length
            ):
                total += run_length
            run_length = class_changes = separator_count = previous_class = 0
    return total


@inline
def _is_hex_dump(scan: Scan, line: Row) -> bool:
    """Return whether `line` has equal-length groups of hex digits after any offset column."""
    first_index = to_signed(line.first_word) + 1
    if line.end_word - first_index < _MIN_HEX_WORDS - 1:
        return False
    group_length = to_signed(scan.words[first_index].char_count)
    letter_count = 0
    length_difference = 0
    for index in range(1, 4):  # Excludes almost all lines, without a branch per word.
        length_difference |= group_length - scan.words[np.uint64(first_index + index)].char_count
    if length_difference:
        return False
    for index in range(first_index, min(to_signed(line.end_word), first_index + 64)):
        word = scan.words[index]
        is_hex = word.char_count == group_length and group_length >= 2
        for offset in range(to_signed(word.start), to_signed(word.end) if is_hex else 0):
            byte = get_byte(scan.text, offset) | 0x20
            is_letter = _A <= byte <= _F or byte == _X  # The x of a 0x prefix.
            is_hex &= is_letter or _ZERO <= byte <= _NINE or byte == _COMMA
            letter_count += is_letter
        if not is_hex:
            return index - first_index >= _MIN_HEX_WORDS and letter_count > 0
    return letter_count > 0
