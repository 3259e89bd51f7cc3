"""Conversion of a UTF-8 buffer to NFC.

`unicodedata` is slower than the rest of the gate on some scripts. So a kernel finds the sequences
that NFC could change, and each distinct sequence is normalized once.
"""

import unicodedata

import numpy as np
from numpy.typing import NDArray

from stream_gate.jit.decorators import callee, inline, kernel, to_signed
from stream_gate.jit.simd import count_trailing_zeros, load_vector, to_bitmask
from stream_gate.text.byte_spans import are_bytes_equal, copy_bytes
from stream_gate.text.hashing import find_first_occurrences, hash_span
from stream_gate.text.unicode import (
    MAYBE_NOT_NFC,
    Bytes,
    CodePointTable,
    decode_char,
    decode_previous_char,
    get_class_table,
)

Offsets = NDArray[np.intp]
# One row per sequence: its byte offsets, and its line index among the distinct sequences.
_Sequences = NDArray[np.uint32]
_START, _END, _LINE = range(3)
# CPython reorders a run of combining marks in quadratic time. No real text has a run this long.
_MAX_SEQUENCE_BYTES = 512


def normalize_buffer(text: Bytes, end_offsets: Offsets) -> Bytes:
    """Return `text` in NFC, and update `end_offsets`, which ascend and point at line feeds.

    At least 64 ASCII bytes must follow the last of `end_offsets`.
    """
    sequences, distinct = _find_sequences(text, end_offsets, get_class_table())
    if not len(sequences):
        return text
    originals = distinct.tobytes()
    pieces = originals.decode("utf-8", "surrogatepass").split("\n")
    replacements = "\n".join([unicodedata.normalize("NFC", piece) for piece in pieces])
    if (encoded := replacements.encode("utf-8", "surrogatepass")) == originals:
        return text
    output = _replace_sequences(text, sequences, np.frombuffer(encoded, np.uint8), end_offsets)
    output.flags.writeable = False  # Kernels are compiled for a read-only buffer.
    return output


@kernel
def _find_sequences(
    text: Bytes, end_offsets: Offsets, classes: CodePointTable
) -> tuple[_Sequences, Bytes]:
    """Return the sequences of `text`, and the bytes of each distinct one, with a line feed.

    A sequence is a run of `MAYBE_NOT_NFC` characters, with the character that precedes it.
    """
    sequences, count, end = np.empty((64, 3), np.uint32), 0, 0
    for chunk_start in range(0, end_offsets[-1] if len(end_offsets) else 0, 64):
        if count + 64 > len(sequences):
            sequences = np.concatenate((sequences, sequences))
        lead_mask = _find_lead_bytes(text, chunk_start)
        while lead_mask:
            offset = chunk_start + count_trailing_zeros(lead_mask)
            lead_mask &= lead_mask - np.uint64(1)
            if offset >= end and classes[np.uint64(decode_char(text, offset)[0])] & MAYBE_NOT_NFC:
                has_base = offset > end and text[offset - 1] != ord("\n")
                start = decode_previous_char(text, offset)[1] if has_base else offset
                end = _find_sequence_end(text, classes, offset)
                sequences[count, _START], sequences[count, _END], count = start, end, count + 1
    return sequences[:count], _collect_distinct(text, sequences[:count])


@inline
def _find_lead_bytes(text: Bytes, offset: int) -> np.uint64:
    """Return a bitmask of the bytes at `offset` that may start a `MAYBE_NOT_NFC` character."""
    chunk = load_vector(text, offset, 64)
    # NFC changes nothing below U+0300, in basic Cyrillic, or from U+4000 to U+9FFF.
    return np.uint64(~to_bitmask((chunk < 0xCC) | (chunk - 0xD0 < 2) | (chunk - 0xE4 < 6)))


@inline
def _find_sequence_end(text: Bytes, classes: CodePointTable, start: int) -> int:
    end = start
    while end - start < _MAX_SEQUENCE_BYTES:
        code_point, next_offset = decode_char(text, end)
        if not classes[np.uint64(code_point)] & MAYBE_NOT_NFC:
            break
        end = next_offset
    return end


@callee
def _collect_distinct(text: Bytes, sequences: _Sequences) -> Bytes:
    """Return the distinct `sequences` as lines, and store each one's line index as `_LINE`."""
    keys, size = np.empty(len(sequences), np.uint64), 0
    for index in range(len(sequences)):
        start, end = to_signed(sequences[index, _START]), to_signed(sequences[index, _END])
        keys[index], size = hash_span(text, start, end), size + end - start + 1
    output, size, line_count = np.empty(size, np.uint8), 0, 0
    for index, first in enumerate(find_first_occurrences(keys)):
        start, end = to_signed(sequences[index, _START]), to_signed(sequences[index, _END])
        first_start, first_end = sequences[first, _START], sequences[first, _END]
        if (
            first < index
            and first_end - first_start == end - start
            and are_bytes_equal(text, start, text, to_signed(first_start), end - start)
        ):
            sequences[index, _LINE] = sequences[first, _LINE]
        else:
            size = copy_bytes(text, start, end, output, size)
            output[size], size = ord("\n"), size + 1
            sequences[index, _LINE], line_count = line_count, line_count + 1
    return output[:size]


@kernel
def _replace_sequences(
    text: Bytes, sequences: _Sequences, replacements: Bytes, end_offsets: Offsets
) -> Bytes:
    """Return `text` with each of `sequences` replaced by its line of `replacements`."""
    line_starts, line_count = np.zeros(len(sequences) + 1, np.uint32), 0
    for offset, byte in enumerate(replacements):
        if byte == ord("\n"):
            line_count += 1
            line_starts[line_count] = offset + 1
    size = len(text)
    for index in range(len(sequences)):
        line = sequences[index, _LINE]
        size += to_signed(line_starts[line + 1]) - to_signed(line_starts[line]) - 1
        size -= to_signed(sequences[index, _END]) - to_signed(sequences[index, _START])
    output, size, offset, row = np.empty(size, np.uint8), 0, 0, 0
    for index in range(len(sequences) + 1):
        start = to_signed(sequences[index, _START]) if index < len(sequences) else len(text)
        while row < len(end_offsets) and end_offsets[row] < start:
            end_offsets[row], row = end_offsets[row] + size - offset, row + 1
        size = copy_bytes(text, offset, start, output, size)
        if index < len(sequences):
            line, offset = sequences[index, _LINE], to_signed(sequences[index, _END])
            line_start, line_end = to_signed(line_starts[line]), to_signed(line_starts[line + 1])
            size = copy_bytes(replacements, line_start, line_end - 1, output, size)
    return output
