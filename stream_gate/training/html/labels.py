"""Labels a page's blocks by matching their words against the reference main content."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import regex

from stream_gate.inference.model_parts import Floats
from stream_gate.training.augmentation.crawled_pages import NGRAM_SIZE, iter_ngrams

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD_PATTERN = regex.compile(rf"[{_UNSPACED_SCRIPTS}]|[^\W{_UNSPACED_SCRIPTS}]+")


def split_words(text: str) -> list[str]:
    """Return the lowercased words of `text`. In an unspaced script, each character is a word."""
    return _WORD_PATTERN.findall(text.lower())


def label_blocks(texts: Sequence[str], main_text: str) -> tuple[Floats, Floats]:
    """Return the fraction of each block's words that are in `main_text`, and its word count."""
    blocks, main_words = [split_words(text) for text in texts], split_words(main_text)
    word_counts = np.array([len(block) for block in blocks])
    main_ngrams = set(iter_ngrams(main_words))
    words = [word for block in blocks for word in block]
    match_starts = np.array([*(ngram in main_ngrams for ngram in iter_ngrams(words)), False], float)
    is_matched = np.append(np.convolve(match_starts, np.ones(NGRAM_SIZE)) > 0, False)[: len(words)]
    block_indices = np.repeat(np.arange(len(blocks)), word_counts)
    fractions = np.bincount(block_indices, is_matched, len(blocks)) / np.maximum(word_counts, 1)

    main_lines = {" ".join(split_words(line)) for line in main_text.splitlines()}
    indices_by_text = defaultdict(list)
    for index, block in enumerate(blocks):
        indices_by_text[" ".join(block)].append(index)
    indices_by_text.pop("", None)
    # If a text occurs more often in the page than in `main_text`, label as content the occurrences
    # whose neighbours match best.
    neighbour_scores = np.convolve(fractions, [1, 2, 3, 4, 3, 2, 1])[3:-3]
    padded_main_text = f" {'  '.join(main_words)} "
    for text, indices in indices_by_text.items():
        if text in main_lines:
            fractions[indices] = 1
        if len(indices) > 1 and fractions[indices].any():
            occurrence_count = max(padded_main_text.count(f" {text.replace(' ', '  ')} "), 1)
            fractions[
                sorted(indices, key=lambda index: -neighbour_scores[index])[occurrence_count:]
            ] = 0
    return fractions.astype(np.float32), word_counts.astype(np.float32)
