"""Character spans of a decoded document, and their conversion to edits.

A remover selects candidate rows with a kernel, and examines only those documents in Python.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from stream_gate.cleaning.edits import EDIT_DTYPE, Edits
from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import count_set_bits, count_trailing_zeros, load_vector, to_bitmask
from stream_gate.text.scan import Indices, Scan, get_document_text

# Start and end offsets in characters, and a replacement of at most four bytes.
Span = tuple[int, int, str]
SpanFinder = Callable[[str], Iterable[Span]]
CodePoints = NDArray[np.uint32]

_NO_EDITS = np.empty(0, EDIT_DTYPE)
_CHUNK_BYTES = 64


def collect_edits(scan: Scan, rows_by_finder: Mapping[SpanFinder, Indices]) -> Edits:
    """Call each finder on the texts of its rows, and return all spans as edits."""
    edit_arrays = [
        edits
        for find_spans, rows in rows_by_finder.items()
        for row in rows.tolist()
        if len(edits := _find_document_edits(scan, row, find_spans))
    ]
    return np.concatenate(edit_arrays, dtype=EDIT_DTYPE) if edit_arrays else _NO_EDITS


def to_code_points(text: str) -> CodePoints:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def iter_matches_at(
    pattern: re.Pattern[str], text: str, offsets: Iterable[int]
) -> Iterator[re.Match[str]]:
    """Yield the disjoint matches of `pattern` that start at the ascending `offsets`.

    `finditer` tries every offset, which is slow for a pattern that starts with an assertion.
    """
    end = 0
    for offset in offsets:
        if offset >= end and (match := pattern.match(text, offset)):
            end = match.end()
            yield match


def _find_document_edits(scan: Scan, row: int, find_spans: SpanFinder) -> Edits:
    packed_spans = (
        (start, end, int.from_bytes(replacement.encode(), "little"))
        for start, end, replacement in find_spans(get_document_text(scan, row))
    )
    if len(edits := np.fromiter(packed_spans, EDIT_DTYPE)):
        _convert_to_byte_offsets(scan, row, edits)
    return edits


@kernel
def _convert_to_byte_offsets(scan: Scan, row: int, edits: Edits) -> None:
    """Convert the character offsets of `edits`, which are into one document, to `scan.text`."""
    start, end = to_signed(scan.documents[row].start), to_signed(scan.documents[row].end)
    # The number of characters before each chunk. A span may end at the line feed at `end`.
    char_counts = np.zeros((end - start) // _CHUNK_BYTES + 1, np.intp)
    for index in range(1, len(char_counts)):
        char_starts = _find_char_starts(scan, start + (index - 1) * _CHUNK_BYTES)
        char_counts[index] = char_counts[index - 1] + count_set_bits(char_starts)
    for edit in edits:
        edit.start = _find_byte_offset(scan, start, char_counts, to_signed(edit.start))
        edit.end = _find_byte_offset(scan, start, char_counts, to_signed(edit.end))


@inline
def _find_byte_offset(scan: Scan, start: int, char_counts: Indices, char_offset: int) -> int:
    low, high = 0, len(char_counts) - 1
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if char_counts[middle] <= char_offset else (low, middle - 1)
    char_starts = _find_char_starts(scan, start + low * _CHUNK_BYTES)
    for _ in range(char_offset - char_counts[low]):
        char_starts &= char_starts - np.uint64(1)
    return start + low * _CHUNK_BYTES + to_signed(count_trailing_zeros(char_starts))


@inline
def _find_char_starts(scan: Scan, offset: int) -> np.uint64:
    """Return a bitmask of the bytes in the chunk at `offset` that are no UTF-8 continuation."""
    return np.uint64(~to_bitmask(load_vector(scan.text, offset, 64) & 0xC0 == 0x80))
