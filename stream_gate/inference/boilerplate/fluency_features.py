"""Features that measure how natural a document's text is, from a fixed-size sample of words."""

import numpy as np

from stream_gate.inference.boilerplate.lexicon import Lexicon, extend_ngram_key
from stream_gate.inference.boilerplate.segmentation import LINK_TEXT
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, inline, make_column_enum, to_signed
from stream_gate.jit.simd import broadcast_scalar, extract_lane, load_masked
from stream_gate.text.scan import Records, Scan
from stream_gate.text.unicode import (
    CLAUSE_END,
    IDEOGRAPH,
    LETTER,
    NON_ASCII,
    NUMBER,
    PUNCTUATION,
    SYMBOL,
    UNSPACED,
    UPPER,
)

FLUENCY_FEATURES = (
    "unique_words",  # The fraction of a window's words that are distinct.
    "unique_long_words",
    "unique_bigrams",
    "top_word",  # The relative frequency of the most frequent long word.
    "adjacent_repeats",  # Words that equal one of the previous two.
    "short_words",
    "long_words",
    "length_change",  # The length difference between adjacent words.
    "case_change",
    "mixed_words",  # Words that mix letters with digits or symbols.
    "punctuated",
    "non_ascii",
    "ideographs",
    "unspaced",
    "script_change",
    "letter_surprisal",
    "overlong_words",  # Very long tokens, such as data or minified code.
    "letterless",
    "word_chars",  # Mean word length, scaled to the range 0 to 1.
    "inner_commas",  # Words that contain a comma, as in CSV.
)
COLUMN = make_column_enum(*FLUENCY_FEATURES)
FLUENCY_FEATURE_COUNT = len(FLUENCY_FEATURES)

LETTER_CODE_COUNT = 32  # A letter's code is its low five bits. Code 0 is a word boundary.
LETTER_CODES = np.array(
    [byte % LETTER_CODE_COUNT * bytes([byte]).isalpha() for byte in range(256)], np.uint8
)

_MAX_WINDOWS, _WINDOW_WORDS = 3, 100
_BUCKET_COUNT = 2048
_SHORT_WORD_CHARS, _LONG_WORD_CHARS, _OVERLONG_WORD_CHARS = 3, 12, 40
_LENGTH_MASK = np.repeat(np.array([1, 0], np.float32), [2 * _LONG_WORD_CHARS, 8])

# The features that count the words with a given flag. A word's flags are its `classes`, plus the
# bits that differ from the previous word's, shifted left by `_CHANGE_SHIFT`.
_CHANGE_SHIFT = 13
_FLAG_MASKS_BY_COLUMN = {
    COLUMN.case_change: UPPER << _CHANGE_SHIFT,
    COLUMN.script_change: NON_ASCII << _CHANGE_SHIFT,
    COLUMN.punctuated: PUNCTUATION,
    COLUMN.non_ascii: NON_ASCII,
    COLUMN.ideographs: IDEOGRAPH,
    COLUMN.unspaced: UNSPACED,
}
_FLAG_COLUMNS = tuple(_FLAG_MASKS_BY_COLUMN)
_MASKS = np.array([*_FLAG_MASKS_BY_COLUMN.values(), LETTER], np.uint32)


@callee
def compute_fluency_features(lexicon: Lexicon, scan: Scan, terms: Records, row: Floats) -> None:
    """Write the fluency features of `terms` into the zero-initialized `row`."""
    bucket_counts = np.empty(2 * _BUCKET_COUNT, np.uint8)
    window_size = min(_WINDOW_WORDS, len(terms))
    window_count = min(_MAX_WINDOWS, (len(terms) + _WINDOW_WORDS - 1) // _WINDOW_WORDS)
    for window_index in range(window_count):
        start = (len(terms) - window_size) * (2 * window_index + 1) // (2 * window_count)
        sample = terms[start : start + window_size]
        _add_repetition_features(sample, bucket_counts, row)
        _add_word_shape_features(sample, row)
        row[COLUMN.letter_surprisal] += _compute_letter_surprisal(
            lexicon.letter_pairs, scan, sample
        )
    for column in range(FLUENCY_FEATURE_COUNT):
        row[column] /= max(window_size * window_count, 1)
    row[COLUMN.word_chars] /= row[COLUMN.word_chars] + _OVERLONG_WORD_CHARS


@inline
def _add_repetition_features(terms: Records, bucket_counts: Records, row: Floats) -> None:
    for bucket in range(2 * _BUCKET_COUNT):
        bucket_counts[bucket] = 0
    previous_token = second_previous_token = max_count = 0
    unique_count = repeated_long_count = unique_bigram_count = adjacent_repeat_count = 0
    for term in terms:
        bucket = extend_ngram_key(term.token, 0) >> 21
        bigram_bucket = extend_ngram_key(extend_ngram_key(previous_token, term.token), 0) >> 21
        is_long = (term.char_count > _SHORT_WORD_CHARS) | (term.classes & IDEOGRAPH != 0)
        unique_count += bucket_counts[np.uint64(bucket)] == 0
        repeated_long_count += is_long & (bucket_counts[np.uint64(bucket)] > 0)
        unique_bigram_count += bucket_counts[np.uint64(_BUCKET_COUNT + bigram_bucket)] == 0
        bucket_counts[np.uint64(bucket)] += 1
        bucket_counts[np.uint64(_BUCKET_COUNT + bigram_bucket)] = 1
        max_count = max(max_count, bucket_counts[np.uint64(bucket)] * is_long)
        adjacent_repeat_count += (term.token == previous_token) | (
            term.token == second_previous_token
        )
        previous_token, second_previous_token = term.token, previous_token
    row[COLUMN.unique_words] += unique_count
    row[COLUMN.unique_long_words] += len(terms) - repeated_long_count
    row[COLUMN.unique_bigrams] += unique_bigram_count
    row[COLUMN.top_word] += max_count
    row[COLUMN.adjacent_repeats] += adjacent_repeat_count


@inline
def _add_word_shape_features(terms: Records, row: Floats) -> None:
    masks = load_masked(_MASKS, 0, len(_MASKS))
    flag_counts = broadcast_scalar(np.uint32(0))
    previous_term = terms[0]
    short_count = long_count = overlong_count = 0
    char_count = length_change = mixed_count = comma_count = 0
    for term in terms:
        flags = (
            term.classes & ~LINK_TEXT
            | ((term.classes ^ previous_term.classes) & (UPPER | NON_ASCII)) << _CHANGE_SHIFT
        )
        flag_counts += masks & flags == masks
        short_count += term.char_count <= _SHORT_WORD_CHARS
        long_count += term.char_count >= _LONG_WORD_CHARS
        overlong_count += term.char_count >= _OVERLONG_WORD_CHARS
        char_count += term.char_count
        length_change += min(
            abs(to_signed(term.char_count) - to_signed(previous_term.char_count)), 8
        )
        mixed_count += (term.classes & LETTER != 0) & (term.classes & (NUMBER | SYMBOL) != 0)
        comma_count += term.classes & ~term.ending_class & CLAUSE_END != 0
        previous_term = term
    for index, column in enumerate(_FLAG_COLUMNS):
        row[column] += extract_lane(flag_counts, index)
    row[COLUMN.letterless] += len(terms) - extract_lane(flag_counts, len(_FLAG_COLUMNS))
    row[COLUMN.short_words] += short_count
    row[COLUMN.long_words] += long_count
    row[COLUMN.overlong_words] += overlong_count
    row[COLUMN.word_chars] += char_count
    row[COLUMN.length_change] += length_change / 8
    row[COLUMN.mixed_words] += mixed_count
    row[COLUMN.inner_commas] += comma_count


@inline
def _compute_letter_surprisal(letter_pairs: Floats, scan: Scan, terms: Records) -> float:
    """Return the sum of each term's mean ASCII letter-bigram surprisal. Typical text gives 0."""
    sum_of_means = np.float32(0)
    for term in terms:
        byte_count = min(to_signed(term.end - term.start), 2 * _LONG_WORD_CHARS)
        term_surprisal, previous_letter = np.float32(0), np.uint64(0)
        # Process eight bytes per iteration, so that few branches depend on `byte_count`.
        for chunk_start in range(0, byte_count, 8):
            for offset in range(8):
                letter = LETTER_CODES[scan.text[np.uint64(term.start + chunk_start + offset)]]
                surprisal = letter_pairs[previous_letter * np.uint64(LETTER_CODE_COUNT) + letter]
                term_surprisal += (
                    surprisal
                    * _LENGTH_MASK[
                        np.uint64(2 * _LONG_WORD_CHARS - byte_count + chunk_start + offset)
                    ]
                )
                previous_letter = np.uint64(letter)
        sum_of_means += term_surprisal / np.float32(max(byte_count, 1))
    return float(sum_of_means)
