"""The fraction of lines that end in one of a language pack's sentence terminators."""

import numpy as np

from stream_gate.jit.decorators import kernel
from stream_gate.signals.language_packs import LanguagePack
from stream_gate.signals.ratios import safe_divide
from stream_gate.text.byte_spans import are_bytes_equal
from stream_gate.text.scan import Indices, Records, Scan
from stream_gate.text.unicode import Bytes, get_byte


def measure_sentence_ends(pack: LanguagePack, scan: Scan, rows: Indices, table: Records) -> None:
    terminators = [terminator.encode() for terminator in pack.sentence_terminators]
    terminator_offsets = np.cumsum([0, *map(len, terminators)])
    _measure_sentence_ends(
        scan, rows, table, np.frombuffer(b"".join(terminators), np.uint8), terminator_offsets
    )


@kernel
def _measure_sentence_ends(
    scan: Scan, rows: Indices, table: Records, terminators: Bytes, terminator_offsets: Indices
) -> None:
    for row in rows:
        doc = scan.documents[row]
        line_count = terminated_count = 0
        for line in scan.lines[doc.first_line : doc.end_line]:
            if line.first_word == line.end_word:
                continue
            line_count += 1
            end, is_terminated = scan.words[line.end_word - 1].end, False
            for index in range(len(terminator_offsets) - 1):
                size = terminator_offsets[index + 1] - terminator_offsets[index]
                if size == 1:  # The common case, which needs no data-dependent branch.
                    is_terminated |= (
                        get_byte(scan.text, end - 1) == terminators[terminator_offsets[index]]
                    )
                elif end - size >= line.start:
                    is_terminated |= are_bytes_equal(
                        scan.text, end - size, terminators, terminator_offsets[index], size
                    )
            terminated_count += is_terminated
        table[row].sentence_end_ratio = safe_divide(terminated_count, line_count, 0.0)
