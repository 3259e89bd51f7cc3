"""Signals for repeated word n-grams.

An n-gram can repeat only if both of its (n-1)-grams repeat. So each n examines only the positions
that remain from n-1, and large n cost almost nothing.
"""

import numpy as np
from numpy.typing import NDArray

from stream_gate.jit.decorators import callee, inline, kernel, to_signed
from stream_gate.signals.ratios import safe_divide
from stream_gate.text.byte_spans import are_bytes_equal, load_uint64
from stream_gate.text.hashing import find_first_occurrences, hash_span, mix_hash
from stream_gate.text.scan import Indices, Records, Scan
from stream_gate.text.unicode import ASCII_SPACE, Bytes, get_byte

IndexArray = NDArray[np.uint32]

_MAX_N = 10
_MAX_TOP_N = 4


@kernel
def measure_ngrams(scan: Scan, rows: Indices, table: Records) -> None:
    top_ratios, duplicate_ratios = np.empty(_MAX_N + 1), np.empty(_MAX_N + 1)
    for row in rows:
        doc, output = scan.documents[row], table[row]
        # As in NeMo Curator, a text with fewer than n words gets the worst value, 1.
        top_ratios[:] = duplicate_ratios[:] = 1.0
        words = scan.words[doc.first_word : doc.end_word]
        word_ids = _assign_word_ids(scan.text, words)
        starts, ends = _compute_char_offsets(words)
        positions, ngram_ids = np.empty(len(words), np.uint32), word_ids
        for index in range(len(words)):
            positions[index] = index
        counts = _count_ids(ngram_ids)
        for n in range(2, min(_MAX_N, len(words)) + 1):
            positions, ngram_ids = _extend_ngrams(positions, ngram_ids, counts, word_ids, n)
            counts = _count_ids(ngram_ids)
            if n == 2 or n > _MAX_TOP_N:
                duplicate_ratios[n] = safe_divide(
                    _count_duplicate_chars(starts, ends, positions, ngram_ids, n),
                    doc.char_count,
                    1.0,
                )
            if n <= _MAX_TOP_N:
                ngram_start = _find_most_frequent(positions, counts)
                char_count = to_signed(ends[ngram_start + n - 1] - starts[ngram_start])
                top_ratios[n] = safe_divide(
                    _count_occurrences(scan.text, words, word_ids, ngram_start, n) * char_count,
                    doc.char_count,
                    1.0,
                )
        output.top_2gram_ratio = top_ratios[2]
        output.top_3gram_ratio = top_ratios[3]
        output.top_4gram_ratio = top_ratios[4]
        output.repeating_duplicate_ngrams = duplicate_ratios[2]
        output.duplicate_5gram_ratio = duplicate_ratios[5]
        output.duplicate_6gram_ratio = duplicate_ratios[6]
        output.duplicate_7gram_ratio = duplicate_ratios[7]
        output.duplicate_8gram_ratio = duplicate_ratios[8]
        output.duplicate_9gram_ratio = duplicate_ratios[9]
        output.duplicate_10gram_ratio = duplicate_ratios[10]


@callee
def _assign_word_ids(text: Bytes, words: Records) -> IndexArray:
    hashes = np.empty(len(words), np.uint64)
    for index, word in enumerate(words):
        start, end = to_signed(word.start), to_signed(word.end)
        if end - start > 16:
            hashes[index] = hash_span(text, start, end)
        else:  # Avoid a loop, whose exit branch would be mispredicted.
            prefix_hash = mix_hash(
                mix_hash(np.uint64(0), load_uint64(text, start, end)), end - start
            )
            hashes[index] = prefix_hash ^ load_uint64(text, max(start, end - 8), end)
    return find_first_occurrences(hashes)


@callee
def _compute_char_offsets(words: Records) -> tuple[IndexArray, IndexArray]:
    """Return the start and end character offsets of `words`, with whitespace collapsed."""
    starts, ends = np.empty(len(words), np.uint32), np.empty(len(words), np.uint32)
    offset = previous_end = 0
    for index, word in enumerate(words):
        starts[index] = offset = offset + (word.start > previous_end)
        ends[index] = offset = offset + word.char_count
        previous_end = word.end
    return starts, ends


@callee
def _extend_ngrams(
    positions: IndexArray, ngram_ids: IndexArray, counts: IndexArray, word_ids: IndexArray, n: int
) -> tuple[IndexArray, IndexArray]:
    """Extend the repeated (n-1)-grams to n-grams, and return their positions and ids.

    An n-gram's id is the index of its first occurrence.
    """
    next_positions, keys = np.empty(len(positions), np.uint32), np.empty(len(positions), np.uint64)
    kept_count = np.uint64(0)
    for i in range(len(positions) - 1):
        position, ngram_id = positions[i], ngram_ids[i]
        next_positions[kept_count] = position
        keys[kept_count] = np.uint64(ngram_id) << np.uint64(32) | np.uint64(
            word_ids[np.uint64(position + n - 1)]
        )
        kept_count += np.uint64(
            (positions[i + 1] == position + 1)
            & (counts[ngram_id] > 1)
            & (counts[ngram_ids[i + 1]] > 1)
        )
    return next_positions[:kept_count], find_first_occurrences(keys[:kept_count])


@callee
def _count_ids(ngram_ids: IndexArray) -> IndexArray:
    counts = np.zeros(len(ngram_ids), np.uint32)
    for ngram_id in ngram_ids:
        counts[ngram_id] += 1
    return counts


@inline
def _find_most_frequent(positions: IndexArray, counts: IndexArray) -> int:
    """Return the first position of the most frequent n-gram. Ties go to the earliest."""
    position, max_count = 0, 1
    for index, count in enumerate(counts):
        if count > max_count:
            position, max_count = positions[index], count
    return position


@inline
def _count_duplicate_chars(
    starts: IndexArray, ends: IndexArray, positions: IndexArray, ngram_ids: IndexArray, n: int
) -> int:
    """Count the characters in repeats of earlier n-grams. Each inner gap counts as one."""
    char_count = covered_end = 0
    for i, position in enumerate(positions):
        end = to_signed(ends[np.uint64(position + n - 1)]) * (ngram_ids[i] != i)
        char_count += max(end - max(to_signed(starts[position]), covered_end), 0)
        covered_end = max(covered_end, end)
    return char_count


@callee
def _count_occurrences(
    text: Bytes, words: Records, word_ids: IndexArray, ngram_start: int, n: int
) -> int:
    """Return the equivalent of `text.count(" ".join(ngram))`, including matches inside words."""
    first_word, last_word = words[ngram_start], words[ngram_start + n - 1]
    first_size = to_signed(first_word.end - first_word.start)
    last_size = to_signed(last_word.end - last_word.start)
    match_count = previous_match_end = 0
    prefix_size = min(last_size, 8)
    expected_prefix = load_uint64(text, last_word.start, last_word.start + prefix_size)
    expected_end_byte = get_byte(text, first_word.end - 1)
    # A branchless first pass reduces the positions to a few candidates.
    positions, candidate_count = np.empty(len(words), np.uint32), np.uint64(0)
    if n == 2:
        for position, candidate_last in enumerate(words[1:]):
            positions[candidate_count] = position
            candidate_count += np.uint64(
                get_byte(text, candidate_last.start) == get_byte(text, last_word.start)
            )
    else:
        for position, second_word_id in enumerate(word_ids[1 : len(words) - n + 2]):
            positions[candidate_count] = position
            candidate_count += np.uint64(second_word_id == word_ids[np.uint64(ngram_start + 1)])
    for position in positions[:candidate_count]:
        candidate_first, candidate_last = words[position], words[np.uint64(position + n - 1)]
        start = to_signed(candidate_first.end) - first_size
        actual_prefix = load_uint64(text, candidate_last.start, candidate_last.start + prefix_size)
        if (
            not actual_prefix ^ expected_prefix
            | np.uint64(get_byte(text, candidate_first.end - 1) ^ expected_end_byte)
            and start >= max(candidate_first.start, previous_match_end)
            and candidate_last.end - candidate_last.start >= last_size
            and are_bytes_equal(text, start, text, first_word.start, first_size)
            and are_bytes_equal(text, candidate_last.start, text, last_word.start, last_size)
            and _are_inner_words_equal(text, words, word_ids, to_signed(position), ngram_start, n)
        ):
            match_count += 1
            previous_match_end = candidate_last.start + last_size
    return match_count


@inline
def _are_inner_words_equal(
    text: Bytes, words: Records, word_ids: IndexArray, position: int, ngram_start: int, n: int
) -> bool:
    """Return whether the inner words and spaces at `position` match those at `ngram_start`."""
    for k in range(1, n):
        word = words[position + k]
        gap = word.start - words[position + k - 1].end
        if gap != _has_space_before(words, ngram_start + k) or (
            gap and get_byte(text, word.start - 1) != ASCII_SPACE
        ):
            return False
        if k < n - 1 and word_ids[position + k] != word_ids[ngram_start + k]:
            return False
    return True


@inline
def _has_space_before(words: Records, index: int) -> bool:
    """Return whether whitespace precedes `words[index]`. False only in unspaced scripts."""
    return bool(words[index].start > words[index - 1].end)
