"""Signals for the word count and the fraction of damaged characters."""

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.signals.ratios import safe_divide
from stream_gate.text.scan import Indices, Records, Row, Scan
from stream_gate.text.unicode import DAMAGED, decode_char


@kernel
def measure_size(scan: Scan, rows: Indices, table: Records) -> None:
    for row in rows:
        doc, output = scan.documents[row], table[row]
        output.word_count = doc.end_word - doc.first_word
        damaged_count = _count_damaged_chars(scan, doc) if doc.classes & DAMAGED else 0
        output.damaged_text_ratio = safe_divide(damaged_count, doc.char_count, 0.0)


@inline
def _count_damaged_chars(scan: Scan, doc: Row) -> int:
    count, offset = 0, to_signed(doc.start)
    while offset < doc.end:
        code_point, offset = decode_char(scan.text, offset)
        count += scan.classes[code_point] & DAMAGED != 0
    return count
