"""Edits to the text of a scan, and the kernel that applies them."""

from typing import NamedTuple

import numpy as np

from stream_gate.jit.decorators import kernel, to_signed
from stream_gate.text.byte_spans import copy_bytes
from stream_gate.text.scan import Indices, Records, Scan, make_record_dtype
from stream_gate.text.unicode import WORDLIKE, Bytes

# `start` and `end` are byte offsets into `Scan.text`. `replacement` is up to four bytes in
# little-endian order, or 0 to delete the range.
EDIT_DTYPE = make_record_dtype("start", "end", "replacement")
Edits = Records

_MAX_REPLACEMENT_BYTES = 4


class EditResult(NamedTuple):
    """The outcome of `apply_edits`, by document row.

    `texts` has the new text of each edited row. `edit_counts` and `removed_words` have one row per
    document and one column per edit array.
    """

    texts: dict[int, str]
    edit_counts: Indices
    removed_words: Indices


def apply_edits(scan: Scan, edit_arrays: list[Edits]) -> EditResult:
    """Apply all `edit_arrays` to the documents of `scan`. Edits may be unordered and may overlap.

    A word counts as removed by the first edit that covers all of it.
    """
    edits = np.concatenate(edit_arrays, dtype=EDIT_DTYPE)
    columns = np.repeat(np.arange(len(edit_arrays)), list(map(len, edit_arrays)))
    order = np.argsort(edits["start"], kind="stable")
    edit_counts, removed_words = np.zeros((2, len(scan.documents), len(edit_arrays)), np.intp)
    output, end_offsets = _apply_sorted_edits(
        scan, edits[order], columns[order], edit_counts, removed_words
    )
    offsets = [0, *end_offsets.tolist()]
    texts = {
        row: str(output[offsets[row] : offsets[row + 1]].data, "utf-8", "surrogatepass")
        for row in edit_counts.any(axis=1).nonzero()[0].tolist()
    }
    return EditResult(texts, edit_counts, removed_words)


@kernel
def _apply_sorted_edits(
    scan: Scan, edits: Edits, columns: Indices, edit_counts: Indices, removed_words: Indices
) -> tuple[Bytes, Indices]:
    """Return the edited documents' concatenated texts, and each document's end offset in them."""
    output = np.empty(len(scan.text) + _MAX_REPLACEMENT_BYTES * len(edits), np.uint8)
    end_offsets, size, edit_index = np.empty(len(scan.documents), np.intp), 0, 0
    for row, doc in enumerate(scan.documents):
        offset, word_index, first_edit = to_signed(doc.start), to_signed(doc.first_word), edit_index
        while edit_index < len(edits) and edits[edit_index].start <= doc.end:
            edit, column = edits[edit_index], columns[edit_index]
            edit_index += 1
            start, end = to_signed(edit.start), min(to_signed(edit.end), to_signed(doc.end))
            if start < offset and end <= offset:
                continue
            size = copy_bytes(scan.text, offset, start, output, size)
            replacement = to_signed(edit.replacement) if start >= offset else 0
            while replacement:
                output[size], size, replacement = replacement & 0xFF, size + 1, replacement >> 8
            while word_index < doc.end_word and scan.words[word_index].end <= end:
                word = scan.words[word_index]
                removed_words[row, column] += word.start >= start and word.classes & WORDLIKE != 0
                word_index += 1
            edit_counts[row, column] += 1
            offset = end
        if edit_index > first_edit:
            size = copy_bytes(scan.text, offset, to_signed(doc.end), output, size)
        end_offsets[row] = size
    return output, end_offsets
