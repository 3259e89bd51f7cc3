"""Reads the keys, strings and long integers of JSON records as lines of `key: text`.

It reads the records' bytes, because parsing drops duplicate keys and the content of large arrays.
"""

from collections.abc import Iterator

import numpy as np

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import count_trailing_zeros, load_vector, store_masked, to_bitmask
from stream_gate.sensitive.text_buffer import TextBuffer
from stream_gate.text.batch_buffer import PADDING
from stream_gate.text.scan import Indices, Records, Row, make_record_dtype
from stream_gate.text.unicode import ASCII_SPACE, NEWLINE, Bytes, get_byte, is_in_range

# `json_start` and `json_end` are offsets into the record. The line of a key has an empty key, and
# that of a skipped string is empty.
SCALAR_DTYPE = make_record_dtype(
    *("record", "json_start", "json_end", "line_start", "text_start", "text_end"),
    uint8_names=("is_skipped", "has_tag"),
)

_MAX_SCALARS = 10_000  # For each call of the kernel. A record may have millions.
_MAX_KEY_BYTES = 128  # A longer key is data, and not the label of its value.
_MIN_DIGITS, _MAX_DIGITS = 9, 19  # From an SSN to a card number.
_QUOTE, _BACKSLASH, _COLON = b'"\\:'
_UNESCAPED_BYTES = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)
_IS_NUMBER_BYTE = np.array([byte in b"0123456789.eE+-" for byte in range(256)])


def read_scalars(
    values: list[bytes], skipped_texts: TextBuffer, skipped_rows: Indices
) -> Iterator[tuple[Bytes, Records]]:
    """Yield the lines and the scalars of the JSON `values`, in batches.

    Each line is followed by an LF, and the last one by `PADDING` NULs. A string in `values[i]` is
    skipped if it equals the text `skipped_rows[i]` of `skipped_texts`.
    """
    records = TextBuffer.from_bytes(values)
    scalars = np.empty(min(len(records.data) // 2, _MAX_SCALARS), SCALAR_DTYPE)
    key = np.empty(_MAX_KEY_BYTES, np.uint8)
    offset = key_size = 0
    while offset < records.starts[-1]:
        lines = np.empty(len(records.data) - offset + len(scalars) * (_MAX_KEY_BYTES + 3), np.uint8)
        offset, key_size, size, count = _read_batch(
            records, offset, key, key_size, skipped_texts, skipped_rows, lines, scalars
        )
        lines.flags.writeable = False  # Like a scan, so that they share compiled kernels.
        yield lines[: size + PADDING], scalars[:count]


@kernel
def _read_batch(
    records: TextBuffer,
    offset: int,
    key: Bytes,
    key_size: int,
    skipped_texts: TextBuffer,
    skipped_rows: Indices,
    lines: Bytes,
    scalars: Records,
) -> tuple[int, int, int, int]:
    """Fill `lines` and `scalars`. Return the new `offset` and `key_size`, and the filled sizes."""
    data, starts = records
    record = size = count = 0
    while offset < starts[-1] and count < len(scalars):
        while offset >= starts[record + 1]:
            record += 1
        key_size *= offset != starts[record]
        end = starts[record + 1] - 1
        start, offset = _find_scalar(data, offset, end)
        if start >= end:
            offset = end + 1
            continue
        scalar, text_start = scalars[count], size + key_size + 2
        if data[start] == _QUOTE:
            offset, text_end = _unescape_string(data, offset, end, lines, text_start)
        else:
            text_end = _copy_bytes(data[start:offset], lines, text_start)
        text = lines[text_start:text_end]
        scalar.record, scalar.line_start = record, size
        scalar.json_start, scalar.json_end = start - starts[record], offset - starts[record]
        if _is_before_colon(data, offset, end):
            key_size = _copy_bytes(text, key, 0) if len(text) <= _MAX_KEY_BYTES else 0
            _copy_bytes(text, lines, size + 2)
            _write_line(scalar, key[:0], len(text), lines)
        elif _is_skipped_text(text, skipped_texts, skipped_rows[record]):
            scalar.text_start, scalar.text_end, scalar.is_skipped, scalar.has_tag = size, size, 1, 0
        else:
            _write_line(scalar, key[:key_size], len(text), lines)
        lines[scalar.text_end] = NEWLINE
        size, count = to_signed(scalar.text_end) + 1, count + 1
    for index in range(PADDING):
        lines[size + index] = 0
    return offset, key_size, size, count


@inline
def _find_scalar(data: Bytes, offset: int, end: int) -> tuple[int, int]:
    """Return the span of the next opening quote or long integer, or `(end, end)`."""
    while offset < end:
        start, digit_count = offset, 0
        if get_byte(data, offset) == _QUOTE:
            return offset, offset + 1
        while _IS_NUMBER_BYTE[get_byte(data, offset)]:
            digit_count += is_in_range(get_byte(data, offset), ord("0"), ord("9"))
            offset += 1
        if _MIN_DIGITS <= digit_count <= _MAX_DIGITS and digit_count == offset - start:
            return start, offset
        offset += offset == start
    return end, end


@inline
def _unescape_string(
    data: Bytes, offset: int, end: int, output: Bytes, size: int
) -> tuple[int, int]:
    """Append the string content at `offset` to `output`. Return the string's end, and the size."""
    while offset < end:
        chunk = load_vector(data, offset, 32)
        store_masked(output, size, 32, chunk)
        stop_mask = to_bitmask(chunk == _QUOTE) | to_bitmask(chunk == _BACKSLASH)
        count = min(count_trailing_zeros(stop_mask), 32, end - offset)
        offset, size = offset + count, size + count
        if count == 32 or offset == end:
            continue
        if get_byte(data, offset) == _QUOTE:
            return offset + 1, size
        if get_byte(data, offset + 1) != ord("u"):
            output[np.uint64(size)] = _UNESCAPED_BYTES[get_byte(data, offset + 1)]
            offset, size = offset + 2, size + 1
        else:
            code_point, offset = _read_unicode_escape(data, offset)
            size = _encode_char(code_point, output, size)
    return end, size


@inline
def _read_unicode_escape(data: Bytes, offset: int) -> tuple[int, int]:
    """Return the code point of the escape or surrogate pair at `offset`, and its end."""
    code_unit = _parse_hex(data, offset + 2)
    if code_unit >> 10 == 0x36 and data[offset + 6] == _BACKSLASH and data[offset + 7] == ord("u"):
        next_unit = _parse_hex(data, offset + 8)
        if next_unit >> 10 == 0x37:
            return 0x10000 + ((code_unit & 0x3FF) << 10 | next_unit & 0x3FF), offset + 12
    return code_unit, offset + 6


@inline
def _parse_hex(data: Bytes, offset: int) -> int:
    value = 0
    for index in range(4):
        byte = get_byte(data, offset + index)
        value = value << 4 | (byte + 9 * (byte >> 6)) & 0xF
    return value


@inline
def _encode_char(code_point: int, output: Bytes, size: int) -> int:
    """Append `code_point` to `output` as UTF-8, and return the new `size`."""
    extra_count = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
    output[size] = (0xFF80 >> extra_count) * (extra_count > 0) | code_point >> 6 * extra_count
    for index in range(1, extra_count + 1):
        output[size + index] = 0x80 | code_point >> 6 * (extra_count - index) & 0x3F
    return size + extra_count + 1


@inline
def _is_before_colon(data: Bytes, offset: int, end: int) -> bool:
    while offset < end and get_byte(data, offset) <= ASCII_SPACE:
        offset += 1
    return get_byte(data, offset) == _COLON


@inline
def _is_skipped_text(text: Bytes, skipped_texts: TextBuffer, row: int) -> bool:
    data, starts = skipped_texts
    if len(text) != starts[row + 1] - starts[row] - 1:
        return False
    skipped_text, difference = data[starts[row] :], 0
    for index in range(len(text)):  # Without an early exit, LLVM vectorises the loop.
        difference |= get_byte(text, index) ^ get_byte(skipped_text, index)
    return not difference


@inline
def _write_line(scalar: Row, key: Bytes, text_size: int, lines: Bytes) -> None:
    """Write `key` before the text of `scalar`, which is already in `lines`."""
    key_end = _copy_bytes(key, lines, to_signed(scalar.line_start))
    lines[key_end], lines[key_end + 1] = _COLON, ASCII_SPACE
    scalar.text_start, scalar.text_end = key_end + 2, key_end + 2 + text_size
    scalar.is_skipped = scalar.has_tag = False
    for offset in range(key_end + 2, key_end + 2 + text_size, 32):
        mask = to_bitmask(load_vector(lines, offset, 32) == ord("<"))
        if mask:
            scalar.has_tag = offset + count_trailing_zeros(mask) < scalar.text_end
            break


@inline
def _copy_bytes(source: Bytes, output: Bytes, size: int) -> int:
    for index in range(len(source)):
        output[np.uint64(size + index)] = get_byte(source, index)
    return size + len(source)
