"""Locates and removes the invisible characters that editors, web pages and terminals insert."""

import re
from bisect import bisect_right
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import count_trailing_zeros, load_vector, to_bitmask
from stream_gate.sensitive.findings import Finding
from stream_gate.text.scan import Indices
from stream_gate.text.unicode import Bytes, decode_char, get_byte

# Removing a character is taken not to affect a match that starts further away than this.
REGION_BYTES = 2**13
_ESCAPE = 0x1B
# With the soft hyphen, the zero-width characters, and PDFium's hyphen.
_CODE_POINTS = (_ESCAPE, 0xAD, 0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF, 0xFFFE)
_INVISIBLE_CHARS = "".join(map(chr, _CODE_POINTS))
_TERMINAL_ESCAPE = r"\x1b(?:\[[0-9;?]*+[A-Za-z]|\(B)?"
_TERMINAL_ESCAPE_BYTES = re.compile(_TERMINAL_ESCAPE.encode())
ESCAPE_PATTERN = re.compile(_TERMINAL_ESCAPE)
ESCAPE_OR_INVISIBLE_PATTERN = re.compile("|".join([_TERMINAL_ESCAPE, *_INVISIBLE_CHARS]))


@kernel
def find_invisible_char_rows(buffer: Bytes, starts: Indices, after_any_char: bool) -> Indices:
    """Return the rows of `buffer` with an escape, or an invisible character after printable ASCII.

    That excludes the joiners in emoji and in scripts such as Persian, unless `after_any_char`.
    """
    is_selected = np.zeros(len(starts), np.bool_)
    offset = _find_invisible_char(buffer, 0, starts[-1])
    while offset < starts[-1]:
        if after_any_char or buffer[offset] == _ESCAPE or 0x20 <= buffer[offset - 1] < 0x7F:
            next_row = np.searchsorted(starts, offset, "right")
            is_selected[next_row - 1], offset = True, starts[next_row] - 1
        offset = _find_invisible_char(buffer, offset + 1, starts[-1])
    return np.flatnonzero(is_selected)


def remove_escapes(text: bytes) -> bytes:
    return _TERMINAL_ESCAPE_BYTES.sub(b"", text) if _ESCAPE in text else text


@kernel
def remove_invisible_chars(buffer: Bytes, end: int) -> tuple[Bytes, NDArray[np.bool_]]:
    """Return the text `buffer[:end]` without invisible characters. `buffer` is padded.

    Also return, for each `REGION_BYTES` of the result, whether that region or a neighbour changed.
    """
    output, output_size, offset = np.empty(end, np.uint8), 0, 0
    is_changed = np.zeros(end // REGION_BYTES + 2, np.bool_)
    while offset < end:
        char_offset = _find_invisible_char(buffer, offset, end)
        for index in range(char_offset - offset):
            output[np.uint64(output_size + index)] = get_byte(buffer, offset + index)
        output_size += char_offset - offset
        offset, region = decode_char(buffer, char_offset)[1], output_size // REGION_BYTES
        if char_offset < end:
            is_changed[max(region - 1, 0)] = is_changed[region] = is_changed[region + 1] = True
    return output[:output_size], is_changed


@inline
def _find_invisible_char(buffer: Bytes, start: int, end: int) -> int:
    for chunk_start in range(start, end, 64):
        chunk = load_vector(buffer, chunk_start, 64)
        mask = to_bitmask(chunk == 0xC2) | to_bitmask(chunk == 0xE2) | to_bitmask(chunk == 0xEF)
        mask |= to_bitmask(chunk == _ESCAPE)
        while mask:
            offset = chunk_start + count_trailing_zeros(mask)
            mask &= mask - np.uint64(1)
            if offset < end and decode_char(buffer, offset)[0] in _CODE_POINTS:
                return to_signed(offset)
    return end


def restore_offsets(findings: list[Finding], text: str, removed: re.Pattern[str]) -> list[Finding]:
    """Map `findings` back to `text`, from the text without the matches of `removed`."""
    piece_ends = list(accumulate(map(len, removed.split(text))))
    shifts = list(accumulate(map(len, removed.findall(text)), initial=0))
    return [
        finding._replace(
            start=finding.start + shifts[bisect_right(piece_ends, finding.start)],
            end=finding.end + shifts[bisect_right(piece_ends, finding.end - 1)],
        )
        for finding in findings
    ]
