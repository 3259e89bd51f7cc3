"""The features and targets of sentences, for the linear model of a notice classifier."""

from collections.abc import Sequence

import numpy as np

from stream_gate.inference.notice_features import MAX_SENTENCE_KEYS, append_sentence_keys
from stream_gate.jit.decorators import kernel, to_signed
from stream_gate.text.scan import Scan
from stream_gate.training.hashed_linear_trainer import HashedUnits


def build_sentence_targets(kind: str | None, kinds: Sequence[str]) -> list[float]:
    """Return the targets for a sentence of a notice of `kind`, or of content if `kind` is None."""
    return [kind is not None, kind is None, *(kind == output_kind for output_kind in kinds)]


@kernel
def extract_sentence_keys(scan: Scan) -> HashedUnits:
    word_count = to_signed(scan.documents[-1].end_word)
    keys = np.empty(3 * len(scan.text) + MAX_SENTENCE_KEYS, np.uint32)
    key_offsets = np.zeros(word_count + 1, np.intp)
    text_indices = np.empty(word_count, np.intp)
    sentence_count = 0
    for row, doc in enumerate(scan.documents):
        for line in scan.lines[doc.first_line : doc.end_line]:
            word_index = to_signed(line.first_word)
            while word_index < line.end_word:
                word_index, key_end = append_sentence_keys(
                    scan, word_index, to_signed(line.end_word), keys, key_offsets[sentence_count]
                )
                key_offsets[sentence_count + 1], text_indices[sentence_count] = key_end, row
                sentence_count += 1
    return HashedUnits(
        keys[: key_offsets[sentence_count]],
        key_offsets[: sentence_count + 1],
        text_indices[:sentence_count],
    )
