"""The non-blank lines of a decoded document, which the line removers read."""

from collections.abc import Collection, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple, overload

import numpy as np

from stream_gate.cleaning.spans import CodePoints, Span, to_code_points
from stream_gate.jit.decorators import inline, kernel
from stream_gate.text.scan import Indices
from stream_gate.text.unicode import ASCII_SPACE, NEWLINE, SPACE, CodePointTable, get_class_table

MAX_LINES = 200_000
MARGIN_CHARS = 3  # Kernels may read this far before the start of a line.
_FORM_FEED, _ZERO_WIDTH_SPACE = ord("\f"), 0x200B
_START, _END, _GAP_END = range(3)


class Line(NamedTuple):
    """A non-blank line, delimited by line feeds or form feeds."""

    text: str  # Stripped, with each run of white space replaced by one space.
    start: int
    end: int  # Includes the line feed.
    gap_end: int  # Includes the blank lines that follow.


class Lines(Sequence[Line]):
    """The non-blank lines of `text` from `start`. Zero-width spaces count as white space.

    It is empty if there are more than `MAX_LINES`, which bounds the memory of the line removers.
    A `Line` is created on each access, so a pass over all lines should read `texts`.
    """

    def __init__(self, text: str, start: int = 0) -> None:
        # `code_points` has `MARGIN_CHARS` line feeds, and then each line and its line feed.
        self.code_points, offsets = _normalize_lines(
            to_code_points(f"{text[start:]}\f"), get_class_table()
        )
        normalized_text = str(self.code_points[MARGIN_CHARS:].data, "utf-32-le", "surrogatepass")
        self.texts = normalized_text.split("\n")[:-1]
        self.starts, self._ends, self._gap_ends = (
            column.data for column in np.ascontiguousarray(offsets.T + start)
        )

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[Line]:
        return iter(self[:])

    @overload
    def __getitem__(self, index: int) -> Line: ...
    @overload
    def __getitem__(self, index: slice) -> list[Line]: ...
    def __getitem__(self, index: Any) -> Any:
        fields = self.texts[index], self.starts[index], self._ends[index], self._gap_ends[index]
        # `tuple.__new__` bypasses the Python-level constructor, which is three times slower.
        if isinstance(index, slice):
            return list(map(tuple.__new__, repeat(Line), zip(*fields, strict=True)))
        return tuple.__new__(Line, fields)


def starts_paragraph(lines: Sequence[Line], index: int) -> bool:
    """Return whether a blank line, a form feed or the start of the text precedes `lines[index]`."""
    return index == 0 or lines[index - 1].end < lines[index].start


def iter_line_spans(lines: Sequence[Line], indices: Collection[int]) -> Iterator[Span]:
    """Yield spans that delete the `lines` at `indices`. Form feeds and paragraph breaks remain."""
    follows_break, previous = False, None
    for index in sorted(indices):
        line = lines[index]
        if previous and index - 1 in indices:
            follows_break |= previous.end < line.start
        else:
            follows_break = starts_paragraph(lines, index)
        yield line.start, line.gap_end if follows_break else line.end, ""
        previous = line


@kernel
def _normalize_lines(text: CodePoints, classes: CodePointTable) -> tuple[CodePoints, Indices]:
    """Return `Lines.code_points`, and the offsets of those lines in `text`.

    `text` must end with a form feed. The offsets have one column per offset field of `Line`.
    """
    break_count = 0
    for code_point in text:
        break_count += (code_point == NEWLINE) | (code_point == _FORM_FEED)
    if break_count > MAX_LINES + 1:
        return np.empty(0, np.uint32), np.empty((0, 3), np.intp)
    output = np.full(MARGIN_CHARS + len(text), NEWLINE, np.uint32)
    offsets = np.empty((break_count, 3), np.intp)
    start, size, count = 0, MARGIN_CHARS, 0
    while start < len(text):
        break_offset, new_size = _append_line(text, classes, start, output, size)
        end = break_offset + (text[break_offset] == NEWLINE)
        if new_size > size:
            offsets[count, _START], offsets[count, _END], offsets[count, _GAP_END] = start, end, end
            output[new_size], size, count = NEWLINE, new_size + 1, count + 1
        elif count and offsets[count - 1, _GAP_END] == start and end > break_offset:
            offsets[count - 1, _GAP_END] = end
        start = break_offset + 1
    return output[:size], offsets[:count]


@inline
def _append_line(
    text: CodePoints, classes: CodePointTable, offset: int, output: CodePoints, size: int
) -> tuple[int, int]:
    """Append the line at `offset` to `output`. Return the offset of its break and the new size."""
    start_size, follows_space = size, True
    while True:
        code_point = text[np.uint64(offset)]
        if code_point in (NEWLINE, _FORM_FEED):
            return offset, size - (follows_space and size > start_size)
        is_space = (classes[code_point] & SPACE != 0) | (code_point == _ZERO_WIDTH_SPACE)
        output[np.uint64(size)] = ASCII_SPACE if is_space else code_point
        size += not (is_space & follows_space)
        offset, follows_space = offset + 1, is_space
