"""Signals on the first and last characters of non-blank lines."""

import numpy as np

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.signals.families.words import ELLIPSIS_MARKS
from stream_gate.signals.ratios import safe_divide
from stream_gate.text.scan import Indices, Records, Scan
from stream_gate.text.unicode import decode_char, decode_previous_char, get_byte

_BULLETS = tuple(map(ord, "•‣⁃⁌⁍∙○●◘◦⦾⦿"))
_IS_END_MARK = np.isin(range(256), list(b".?!\"'"))
_ELLIPSES = (*ELLIPSIS_MARKS, "read more..", "read more")
# Reversed, and zero-padded to a common length.
_REVERSED_ELLIPSES = np.array(
    [list(map(ord, ellipsis[::-1].ljust(12, "\0"))) for ellipsis in _ELLIPSES]
)
# A test of the penultimate byte excludes most lines.
_IS_ELLIPSIS_PENULTIMATE_BYTE = np.isin(
    range(256),
    [variant.encode()[-2] for ellipsis in _ELLIPSES for variant in (ellipsis, ellipsis.upper())],
)


@kernel
def measure_lines(scan: Scan, rows: Indices, table: Records) -> None:
    for row in rows:
        doc, output = scan.documents[row], table[row]
        line_count = bullet_count = ellipsis_count = unterminated_count = 0
        for line in scan.lines[doc.first_line : doc.end_line]:
            if line.first_word == line.end_word:
                continue
            start, end = scan.words[line.first_word].start, scan.words[line.end_word - 1].end
            line_count += 1
            bullet_count += (
                get_byte(scan.text, start) >= 0x80 and decode_char(scan.text, start)[0] in _BULLETS
            )
            unterminated_count += not _IS_END_MARK[get_byte(scan.text, end - 1)]
            if end - start > 1 and _IS_ELLIPSIS_PENULTIMATE_BYTE[get_byte(scan.text, end - 2)]:
                ellipsis_count += _has_trailing_ellipsis(scan, start, end)
        output.bullet_ratio = safe_divide(bullet_count, line_count, 0.0)
        output.ellipsis = safe_divide(ellipsis_count, line_count, 0.0)
        output.punctuation = safe_divide(unterminated_count, line_count, 1.0)


@inline
def _has_trailing_ellipsis(scan: Scan, start: int, end: int) -> bool:
    for ellipsis_index in range(len(_REVERSED_ELLIPSES)):
        offset = to_signed(end)
        for index in range(_REVERSED_ELLIPSES.shape[1]):
            expected = _REVERSED_ELLIPSES[ellipsis_index, index]
            if expected == 0:
                return True
            if offset == start:
                break
            code_point, offset = decode_previous_char(scan.text, offset)
            if scan.lowercase[code_point] != expected:
                break
    return False
