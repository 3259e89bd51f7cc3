"""Unicode property tables and UTF-8 decoding. scripts/build_unicode_tables.py builds the tables."""

from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stream_gate.jit.decorators import inline, to_signed

Bytes = NDArray[np.uint8]
CodePointTable = NDArray[np.uint32]
PackedStrings = NDArray[np.uint64]
MappingName = Literal["lowercase", "casefold", "without_marks"]

TABLES_FILE = Path(__file__).with_name("unicode.npz")
CODE_POINT_COUNT = 0x110000

# Character classes, as bit flags.
SPACE = 1 << 0
LETTER = 1 << 1
MARK = 1 << 2
NUMBER = 1 << 3
PUNCTUATION = 1 << 4
SYMBOL = 1 << 5
UPPER = 1 << 6
LOWER = 1 << 7
# The Unicode property: letters, vowel signs and letter-like numbers.
ALPHABETIC = 1 << 8
DAMAGED = 1 << 9
UNSTORABLE = 1 << 10  # NUL and lone surrogates, which databases reject.
MAYBE_NOT_NFC = 1 << 11
IDEOGRAPH = 1 << 12  # A Chinese or Japanese letter.
UNSPACED = 1 << 13  # A letter of an alphabet without word spacing, such as Thai.
TERMINAL = 1 << 14  # Sentence-ending punctuation.
CLAUSE_END = 1 << 15  # Clause-ending punctuation.
# Can follow a sentence terminator: quotes, brackets and Markdown emphasis.
CLOSING_PUNCTUATION = 1 << 16
LINK_END = 1 << 17
NON_ASCII = 1 << 18
WORDLIKE = LETTER | MARK | NUMBER

NEWLINE = ord("\n")
ASCII_SPACE = ord(" ")

# A packed string holds up to three code points in one integer, the first in the lowest bits.
CODE_POINT_BITS = 21
MAX_PACKED_CHARS = 3


def pack_string(text: str) -> int:
    return sum(ord(char) << (CODE_POINT_BITS * i) for i, char in enumerate(text[:MAX_PACKED_CHARS]))


def unpack_string(packed_string: int) -> str:
    code_points = (
        packed_string >> (CODE_POINT_BITS * i) & (1 << CODE_POINT_BITS) - 1
        for i in range(MAX_PACKED_CHARS)
    )
    return "".join(chr(code_point) for code_point in code_points if code_point)


@cache
def get_class_table() -> CodePointTable:
    """Return the class flags of each code point."""
    with np.load(TABLES_FILE) as tables:
        return np.repeat(tables["run_classes"], tables["run_lengths"])


@cache
def get_lowercase_table() -> CodePointTable:
    table = np.arange(CODE_POINT_COUNT, dtype=np.uint32)
    code_points, lowercase_points = load_mapping("lowercase")
    table[code_points] = lowercase_points
    return table


@cache
def get_token_code_table() -> CodePointTable:
    """Return the code that each code point contributes to a word's token.

    Letters and marks map to lower case, numbers to the digit `0`, and all other characters to zero.
    """
    table: CodePointTable = get_lowercase_table() * (get_class_table() & WORDLIKE != 0)
    table[get_class_table() & NUMBER != 0] = ord("0")
    return table


def load_mapping(name: MappingName) -> PackedStrings:
    """Return two rows: the code points that mapping `name` changes, and their packed values."""
    with np.load(TABLES_FILE) as tables:
        mapping: PackedStrings = tables[name]
    return mapping


@inline
def get_byte(text: Bytes, offset: int) -> int:
    """Return `text[offset]` without Numba's check for a negative index."""
    return to_signed(text[np.uint64(offset)])


@inline
def is_in_range(byte: int | np.uint8, low: int, high: int) -> bool:
    """Return `low <= byte <= high`, using one comparison."""
    return bool(np.uint8(byte - low) <= high - low)


@inline
def decode_char(text: Bytes, offset: int) -> tuple[int, int]:
    """Return the code point that starts at `offset`, and the offset of the next one."""
    lead_byte = get_byte(text, offset)
    if lead_byte < 0x80:
        return lead_byte, offset + 1
    second_bits = get_byte(text, offset + 1) & 0x3F
    if lead_byte < 0xE0:
        return (lead_byte & 0x1F) << 6 | second_bits, offset + 2
    third_bits = get_byte(text, offset + 2) & 0x3F
    if lead_byte < 0xF0:
        return (lead_byte & 0x0F) << 12 | second_bits << 6 | third_bits, offset + 3
    fourth_bits = get_byte(text, offset + 3) & 0x3F
    return (lead_byte & 0x07) << 18 | second_bits << 12 | third_bits << 6 | fourth_bits, offset + 4


@inline
def decode_previous_char(text: Bytes, end: int) -> tuple[int, int]:
    """Return the code point that ends at `end`, and its start offset."""
    offset = end - 1
    while get_byte(text, offset) & 0xC0 == 0x80:
        offset -= 1
    return decode_char(text, offset)[0], offset
