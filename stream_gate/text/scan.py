"""The single pass over a batch's UTF-8, which fills the arrays that signals and models read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import count_set_bits, count_trailing_zeros, load_vector, to_bitmask
from stream_gate.jit.struct_reference import pass_by_reference
from stream_gate.text import unicode
from stream_gate.text.batch_buffer import PADDING, build_text_buffer
from stream_gate.text.byte_search import get_prefix_mask
from stream_gate.text.byte_spans import load_uint64
from stream_gate.text.unicode import (
    ASCII_SPACE,
    CLOSING_PUNCTUATION,
    DAMAGED,
    IDEOGRAPH,
    LETTER,
    NEWLINE,
    NON_ASCII,
    NUMBER,
    SPACE,
    TERMINAL,
    UNSPACED,
    Bytes,
    CodePointTable,
    decode_char,
    get_byte,
)

Records = NDArray[Any]
Row = Any  # One element of `Records`.
Indices = NDArray[np.intp]
BoolArray = NDArray[np.bool_]


def make_record_dtype(*names: str, uint8_names: Sequence[str] = ()) -> np.dtype[np.void]:
    """Return an aligned dtype with uint32 fields `names` and uint8 fields `uint8_names`."""
    fields = [*((name, "u4") for name in names), *((name, "u1") for name in uint8_names)]
    return np.dtype(fields, align=True)


# `start` and `end` are byte offsets into `Scan.text`, `char_count` counts code points, and
# `classes` is the union of the characters' flags. A word's `token` is a hash of its lower-cased
# letters and digits. Its `ending_class` is the class of its last character, ignoring closing quotes
# and brackets. A line caches the first byte and length of its first word, and the length of its
# longest word, so that most kernels need not read its words. Both lengths saturate at 255.
# `cached_role` belongs to `classify_line`.
WORD_DTYPE = make_record_dtype("start", "end", "char_count", "classes", "token", "ending_class")
LINE_DTYPE = make_record_dtype(
    *("start", "end", "char_count", "first_word", "end_word"),
    uint8_names=("first_byte", "first_word_chars", "max_word_chars", "cached_role"),
)
DOCUMENT_DTYPE = make_record_dtype(
    "start", "end", "char_count", "classes", "first_word", "end_word", "first_line", "end_line"
)

MAX_SCAN_BYTES = 2**31
# In scripts without word spacing, two ideographs or four other letters count as one word.
_WORD_WEIGHT = 4
_FNV_PRIME = 0x01000193
_HIGH_BITS = np.uint64(0x8080808080808080)
_PREFIX_MASKS = np.array([256**size - 1 for size in range(9)], np.uint64)
# Per-byte tables for `_scan_ascii_prefix`. Non-ASCII values are padding, and leave its state
# unchanged.
_ASCII_CODES, _ASCII_CLASSES = (
    np.pad(table[:128], (0, 128))
    for table in (unicode.get_token_code_table(), unicode.get_class_table())
)
_ASCII_MULTIPLIERS = np.where(_ASCII_CODES, _FNV_PRIME, 1).astype(np.uint32)


@pass_by_reference
class Scan(NamedTuple):
    """A scanned batch of documents, in NFC with LF line endings, each followed by one extra LF."""

    text: Bytes
    documents: Records
    lines: Records  # Includes blank lines.
    words: Records
    classes: CodePointTable
    lowercase: CodePointTable
    token_codes: CodePointTable


def scan_texts(texts: Sequence[str]) -> Scan:
    """Normalise `texts` and split them into lines and words."""
    text, end_offsets = build_text_buffer(texts)
    if len(text) > MAX_SCAN_BYTES:
        raise ValueError("a text is over 2 GiB")
    documents = np.empty(len(end_offsets), DOCUMENT_DTYPE)
    line_count, max_word_count = _count_lines_and_words(text)
    lines, words = np.empty(line_count, LINE_DTYPE), np.empty(max_word_count + 1, WORD_DTYPE)
    tables = (
        unicode.get_class_table(),
        unicode.get_lowercase_table(),
        unicode.get_token_code_table(),
    )
    scan = Scan(text, documents, lines, words, *tables)
    _fill_scan(scan, end_offsets)
    return scan


def decode_span(scan: Scan, start: int, end: int) -> str:
    return str(scan.text[start:end].data, "utf-8", "surrogatepass")


def get_document_text(scan: Scan, index: int) -> str:
    """Return the normalised text of document `index`."""
    return decode_span(scan, scan.documents["start"][index], scan.documents["end"][index])


def count_words(scan: Scan) -> Indices:
    """Return the number of words in each document of `scan`."""
    return np.asarray(scan.documents["end_word"] - scan.documents["first_word"], np.intp)


@kernel
def _count_lines_and_words(text: Bytes) -> tuple[int, int]:
    """Return the line count and an upper bound on the word count.

    Every word has a space or a multi-byte character near its end, so the bound counts those.
    """
    line_count = word_count = 0
    for offset in range(0, len(text) - PADDING, 64):
        chunk = load_vector(text, offset, 64)
        line_count += count_set_bits(to_bitmask(chunk == NEWLINE))
        word_count += count_set_bits(
            to_bitmask(chunk < ASCII_SPACE + 1) | ~to_bitmask(chunk < 0xC0)
        )
    return line_count, word_count


@kernel
def _fill_scan(scan: Scan, end_offsets: Indices) -> None:
    offset = line_count = word_count = 0
    for index in range(len(end_offsets)):
        doc = scan.documents[index]
        doc.start, doc.end = offset, end_offsets[index]
        doc.first_line, doc.first_word = line_count, word_count
        _scan_document(scan, doc)
        offset = doc.end + 1
        line_count = to_signed(doc.end_line)
        word_count = to_signed(doc.end_word)


@inline
def _scan_document(scan: Scan, doc: Row) -> None:
    """Fill the line and word records of `doc`.

    Spaces and newlines are located first, so that consecutive words have no data dependency.
    """
    offset = to_signed(doc.start)
    line_count = to_signed(doc.first_line)
    word_count = to_signed(doc.first_word)
    line_start, first_word = offset, word_count
    char_count = document_chars = max_word_chars = class_flags = 0
    for chunk_start in range(doc.start, doc.end + 1, 64):
        chunk = load_vector(scan.text, chunk_start, 64)
        separator_mask = to_bitmask(chunk == ASCII_SPACE) | to_bitmask(chunk == NEWLINE)
        separator_mask &= get_prefix_mask(doc.end + 1 - chunk_start)
        while separator_mask:
            separator_offset = chunk_start + count_trailing_zeros(separator_mask)
            separator_mask &= separator_mask - np.uint64(1)
            # One iteration, except with other whitespace or scripts without word spacing.
            while offset < separator_offset:
                word = scan.words[np.uint64(word_count)]
                offset = scan_word(scan, offset, separator_offset, word)
                char_count, class_flags = char_count + word.char_count, class_flags | word.classes
                max_word_chars = max(max_word_chars, to_signed(word.char_count))
                if word.char_count:
                    word_count += 1
                else:
                    code_point, offset = decode_char(scan.text, offset)
                    char_count += 1
                    class_flags |= scan.classes[np.uint64(code_point)]
            offset, char_count = separator_offset + 1, char_count + 1
            if get_byte(scan.text, separator_offset) == NEWLINE:
                line = scan.lines[np.uint64(line_count)]
                line.start, line.end, line.char_count = line_start, separator_offset, char_count - 1
                line.first_word = first_word
                line.end_word = word_count
                line.max_word_chars = min(max_word_chars, 255)
                line.first_byte = line.first_word_chars = line.cached_role = 0
                if max_word_chars:
                    word = scan.words[np.uint64(first_word)]
                    line.first_byte = get_byte(scan.text, word.start)
                    line.first_word_chars = min(word.char_count, 255)
                line_start, first_word, line_count = offset, word_count, line_count + 1
                document_chars, char_count, max_word_chars = document_chars + char_count, 0, 0
    doc.end_line = line_count
    doc.end_word = word_count
    doc.char_count = document_chars - 1
    doc.classes = class_flags


@inline
def scan_word(scan: Scan, offset: int, limit: int, word: Row) -> int:
    """Fill `word` from the text at `offset`. Return its end offset, which is at most `limit`."""
    word.start = offset
    (end, class_flags, token, ending_class), weight = _scan_ascii_prefix(scan, offset, limit), 0
    offset, char_count = end, end - offset
    # One flag test per character, until a script without word spacing appears.
    boundary_flags = SPACE | IDEOGRAPH | UNSPACED
    while offset < limit:
        code_point, next_offset = decode_char(scan.text, offset)
        flags = scan.classes[np.uint64(code_point)]
        if flags & boundary_flags:
            if flags & SPACE or (weight >= _WORD_WEIGHT and flags & (LETTER | NUMBER)):
                break
            weight += _get_char_weight(flags, weight)
            boundary_flags |= LETTER | NUMBER | TERMINAL
        code = scan.token_codes[np.uint64(code_point)]
        token = (token ^ code) * (_FNV_PRIME if code else 1)
        ending_class = ending_class if flags & (CLOSING_PUNCTUATION | DAMAGED) else flags
        class_flags |= flags
        char_count += 1
        offset = next_offset
    word.end = offset
    word.char_count = char_count
    word.classes = class_flags
    word.token = token
    word.ending_class = ending_class
    return offset


@inline
def _scan_ascii_prefix(scan: Scan, start: int, limit: int) -> tuple[int, int, int, int]:
    """Scan the ASCII prefix of a word. Return its end offset, class flags, token and ending class.

    It reads eight bytes at a time, so that no branch depends on the length of a short word.
    """
    offset, class_flags, token = start, 0, np.uint32(0)
    while offset < limit:
        size = min(limit - offset, 8)
        packed_bytes = load_uint64(scan.text, offset, offset + 8) & _PREFIX_MASKS[np.uint64(size)]
        if packed_bytes & _HIGH_BITS:
            break
        packed_bytes |= ~_PREFIX_MASKS[np.uint64(size)]
        next_token, flags = token, 0
        for shift in range(0, 64, 8):
            byte = packed_bytes >> np.uint64(shift) & np.uint64(0xFF)
            next_token = np.uint32(
                np.uint32(next_token ^ _ASCII_CODES[byte]) * _ASCII_MULTIPLIERS[byte]
            )
            flags |= _ASCII_CLASSES[byte]
        if flags & SPACE:
            break
        offset, class_flags, token = offset + size, class_flags | flags, next_token
    last_offset, ending_class = offset, CLOSING_PUNCTUATION
    while ending_class & (CLOSING_PUNCTUATION | DAMAGED):
        last_offset -= 1
        ending_class = (
            _ASCII_CLASSES[np.uint64(get_byte(scan.text, last_offset))]
            if last_offset >= start
            else 0
        )
    return offset, class_flags, to_signed(token), ending_class


@inline
def _get_char_weight(flags: int, word_weight: int) -> int:
    if flags & IDEOGRAPH:
        return _WORD_WEIGHT // 2
    if word_weight and flags & TERMINAL and flags & NON_ASCII:
        return _WORD_WEIGHT
    return 1 if flags & UNSPACED else 0
