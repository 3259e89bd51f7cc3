"""Signals for the fraction of characters in each character class."""

import numpy as np

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.signals.ratios import safe_divide
from stream_gate.text.scan import Indices, Records, Scan
from stream_gate.text.unicode import (
    ASCII_SPACE,
    NEWLINE,
    NON_ASCII,
    WORDLIKE,
    Bytes,
    decode_char,
    is_in_range,
)

_ANGLE_BRACKETS = (ord("⟨"), ord("⟩"))
_JOINERS = (0x200C, 0x200D)
_A, _Z, _ZERO, _NINE, _PERIOD, _QUESTION, _EXCLAMATION, _COMMA, _BACKSPACE = b"az09.?!,\b"
_OPEN_PAREN, _CLOSE_PAREN, _OPEN_BRACE, _CLOSE_BRACE = b"(){}"
# Bytes are counted in blocks of this size, so that the counters fit in uint8 and vectorise.
_BLOCK_BYTES = 192


@kernel
def measure_characters(scan: Scan, rows: Indices, table: Records) -> None:
    for row in rows:
        doc, output = scan.documents[row], table[row]
        letter_count, digit_count, punctuation_count, space_count, bracket_count = (
            count_ascii_classes(scan.text[doc.start : doc.end])
        )
        non_ascii_alphanumeric_count = 0
        for word in scan.words[doc.first_word : doc.end_word]:
            offset = to_signed(word.start)
            while word.classes & NON_ASCII and offset < word.end:
                code_point, offset = decode_char(scan.text, offset)
                is_alphanumeric = scan.classes[np.uint64(code_point)] & WORDLIKE != 0
                non_ascii_alphanumeric_count += (is_alphanumeric & (code_point >= 128)) | (
                    code_point in _JOINERS
                )
                bracket_count += code_point in _ANGLE_BRACKETS
        non_alphanumeric_count = doc.char_count - letter_count - digit_count - punctuation_count
        output.non_alpha_numeric = safe_divide(non_alphanumeric_count, doc.char_count, 1.0)
        output.unicode_alpha_numeric = safe_divide(
            non_alphanumeric_count - non_ascii_alphanumeric_count, doc.char_count, 1.0
        )
        output.numbers_ratio = safe_divide(digit_count, doc.char_count, 1.0)
        output.white_space = safe_divide(space_count, doc.char_count, 1.0)
        output.parentheses_ratio = safe_divide(bracket_count, doc.char_count, 1.0)


@inline
def count_ascii_classes(text: Bytes) -> tuple[int, int, int, int, int]:
    """Return the counts of letters, digits, punctuation, whitespace and brackets in `text`.

    Punctuation is newline and `?!,.`. Whitespace includes backspace.
    """
    letter_count = digit_count = punctuation_count = space_count = bracket_count = 0
    for start in range(0, len(text), _BLOCK_BYTES):
        block_letters = block_digits = block_punctuation = np.uint8(0)
        block_spaces = block_brackets = np.uint8(0)
        for offset in range(min(_BLOCK_BYTES, len(text) - start)):
            byte = text[np.uint64(start + offset)]
            lowercase_byte = np.uint8(byte | 0x20)
            is_sentence_end = (byte == _PERIOD) | (byte == _QUESTION) | (byte == _EXCLAMATION)
            is_punctuation = is_sentence_end | (byte == _COMMA) | (byte == NEWLINE)
            is_space = is_in_range(byte, _BACKSPACE, NEWLINE) | (byte == ASCII_SPACE)
            # Setting the lower-case bit also maps square brackets to braces.
            is_brace = (lowercase_byte == _OPEN_BRACE) | (lowercase_byte == _CLOSE_BRACE)
            is_bracket = is_in_range(byte, _OPEN_PAREN, _CLOSE_PAREN) | is_brace
            block_letters = np.uint8(block_letters + is_in_range(lowercase_byte, _A, _Z))
            block_digits = np.uint8(block_digits + is_in_range(byte, _ZERO, _NINE))
            block_punctuation = np.uint8(block_punctuation + is_punctuation)
            block_spaces = np.uint8(block_spaces + is_space)
            block_brackets = np.uint8(block_brackets + is_bracket)
        letter_count += to_signed(block_letters)
        digit_count += to_signed(block_digits)
        punctuation_count += to_signed(block_punctuation)
        space_count += to_signed(block_spaces)
        bracket_count += to_signed(block_brackets)
    return letter_count, digit_count, punctuation_count, space_count, bracket_count
