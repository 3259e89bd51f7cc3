"""Finds the records that have a sensitive value outside their judged text.

It is much faster than `redact_record`, which few records need.
"""

import numpy as np

from stream_gate.sensitive.json_scalars import read_scalars
from stream_gate.sensitive.record_redaction import MARKUP_PATTERN, strip_tags
from stream_gate.sensitive.scanner import SensitiveDataScanner
from stream_gate.sensitive.text_buffer import TextBuffer, decode_text
from stream_gate.text.batch_buffer import PADDING
from stream_gate.text.scan import Indices

# Removing the tags of a longer string costs more than judging the document.
_MAX_STRIPPED_CHARS = 2**14
_MAX_CHAR_BYTES = 4


def find_sensitive_records(
    scanner: SensitiveDataScanner, values: list[bytes], judged_texts: TextBuffer, rows: Indices
) -> set[int]:
    """Return the indices of the JSON `values` that have a finding outside their judged text.

    The judged text of `values[i]` is the text `rows[i]` of `judged_texts`.
    """
    indices = set[int]()
    for lines, scalars in read_scalars(values, judged_texts, rows):
        records = scalars["record"]
        first_scalars = np.flatnonzero(np.diff(records, prepend=-1))
        starts = np.append(
            scalars["line_start"][first_scalars].astype(np.intp), len(lines) - PADDING
        )
        for row in scanner.find_sensitive_rows(TextBuffer(lines, starts)):
            indices.add(int(records[first_scalars[row]]))
        tagged = scalars[scalars["has_tag"].nonzero()]
        markup = [
            (record, strip_tags(text))
            for record, start, end in tagged[["record", "text_start", "text_end"]].tolist()
            if end - start <= _MAX_CHAR_BYTES * _MAX_STRIPPED_CHARS
            and len(text := decode_text(lines[start:end].data)) <= _MAX_STRIPPED_CHARS
            and MARKUP_PATTERN.search(text)
        ]
        if markup:
            buffer = TextBuffer.from_texts(text for _, text in markup)
            indices.update(markup[row][0] for row in scanner.find_sensitive_rows(buffer))
    return indices
