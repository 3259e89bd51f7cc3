"""Per-segment features: shape, lexicon weights, and repetition within the document."""

import numpy as np

from stream_gate.inference.boilerplate.lexicon import KeyArrays, extend_ngram_key, hash_to_bucket
from stream_gate.inference.boilerplate.segmentation import LINK_TEXT
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, inline, kernel, make_column_enum, to_signed
from stream_gate.jit.simd import (
    broadcast_scalar,
    extract_lane,
    load_masked,
    select_branchless,
    store_masked,
    to_float32,
)
from stream_gate.text import line_roles
from stream_gate.text.line_roles import is_code
from stream_gate.text.scan import Records, Row, Scan
from stream_gate.text.unicode import (
    CLAUSE_END,
    LOWER,
    NUMBER,
    PUNCTUATION,
    SYMBOL,
    TERMINAL,
    UPPER,
    WORDLIKE,
    Bytes,
    get_byte,
)

SHAPE_FEATURES = (
    "inverse_length",  # This and the next decrease from 1 as the length increases.
    "inverse_block_length",
    "opens_block",
    "closes_block",
    "ends_sentence",
    "opens_in_capitals",
    "word_length",
    "capitalised",  # This and the rest are fractions of the segment's words.
    "in_capitals",
    "numeric",
    "symbolic",
    "sentence_ends",
    "clause_ends",
)
_ROLE_FEATURES = {
    "fenced": line_roles.FENCED,
    "code": line_roles.CODE | line_roles.FENCED | line_roles.COMMENT,
    "row": line_roles.TABLE_ROW,
    "heading": line_roles.HEADING,
    "item": line_roles.LIST_ITEM,
    "quoted": line_roles.QUOTED,
    "indented": line_roles.INDENTED,
    "front_matter": line_roles.FRONT_MATTER,
}
SEGMENT_FEATURES = (
    *SHAPE_FEATURES,
    "in_vocabulary",
    "in_vocabulary_bigrams",
    "very_common",
    "spread",
    # This and the next two are sums of lexicon weights, divided by sqrt(length).
    "boilerplate_score",
    "following_score",
    "preceding_score",
    "on_topic",  # Uncommon words that occur elsewhere in the document.
    "repeated_trigrams",  # Trigrams that occur elsewhere in the document.
    "repeated",  # The segment occurs elsewhere in the document.
    "cross_site_spread",  # The segment occurs on other sites.
    "junk_score",
    "linked",  # This and the next two are fractions of the segment's words.
    "code_words",
    "plain_words",  # Words that contain only letters.
    "labelled",  # One of the first words ends in a colon, like a speaker or field name.
    "ends_with_colon",
    "opens_with_number",
    "same_first_word",  # It has the same first word as one of the previous two segments.
    *_ROLE_FEATURES,
)
COLUMN = make_column_enum(*SEGMENT_FEATURES)
SEGMENT_FEATURE_COUNT = len(SEGMENT_FEATURES)

_VERY_COMMON_SPREAD = np.float32(0.93)
_UNCOMMON_SPREAD = np.float32(0.8)
_MAX_OCCURRENCES = 4
_MAX_LABEL_WORDS = 3
_COLON = ord(":")


# The (mask, expected value) of each feature that is a fraction of the segment's words. A word's
# flags are its `classes`, plus its `ending_class` shifted left by `_ENDING_SHIFT`.
_ENDING_SHIFT = 8
_FRACTION_FEATURES = {
    "capitalised": (UPPER | LOWER, UPPER | LOWER),
    "in_capitals": (UPPER | LOWER, UPPER),
    "numeric": (NUMBER, NUMBER),
    "symbolic": (WORDLIKE, 0),
    "sentence_ends": (TERMINAL << _ENDING_SHIFT,) * 2,
    "clause_ends": (CLAUSE_END << _ENDING_SHIFT,) * 2,
    "linked": (LINK_TEXT, LINK_TEXT),
    "plain_words": (PUNCTUATION | SYMBOL | NUMBER, 0),
}
_FRACTION_COLUMN = make_column_enum(*_FRACTION_FEATURES)
_MASKS, _EXPECTED_FLAGS = np.array(list(_FRACTION_FEATURES.values()), np.uint32).T.copy()
_ROLE_MASKS = np.array(list(_ROLE_FEATURES.values()), np.uint32)


@kernel
def compute_segment_features(
    entries: Records, scan: Scan, terms: Records, segments: Records, keys: KeyArrays, ids: KeyArrays
) -> Floats:
    """Return a matrix with one row of `SEGMENT_FEATURES` per segment."""
    trigram_keys = np.empty(len(terms), np.uint32)
    previous_bigrams = keys.pairs[:-1]
    shifted_words = keys.words[1:]
    shifted_trigrams = trigram_keys[1:]
    for index in range(len(shifted_trigrams)):
        shifted_trigrams[index] = extend_ngram_key(previous_bigrams[index], shifted_words[index])
    for segment in segments:
        trigram_keys[segment.first] = keys.pairs[segment.first]
    repeat_counts = (
        _count_repeats(keys.words),
        _count_repeats(trigram_keys),
        _count_repeats(keys.lines),
    )
    rows = np.empty((len(segments), SEGMENT_FEATURE_COUNT), np.float32)
    _fill_feature_rows(entries, scan, terms, segments, ids, repeat_counts, rows)
    return rows


@callee
def _count_repeats(keys: Records) -> Bytes:
    """Return the number of other occurrences of each key in `keys`, capped at 3.

    Hash collisions can inflate a count.
    """
    hash_bits = 10
    while 1 << hash_bits < 16 * min(len(keys), 2**20):
        hash_bits += 1
    bucket_counts = np.zeros(1 << hash_bits, np.uint8)
    for key in keys:
        # Saturating increment. `min()` would compile to a branch.
        bucket_counts[hash_to_bucket(key, hash_bits)] += (
            bucket_counts[hash_to_bucket(key, hash_bits)] < _MAX_OCCURRENCES
        )
    repeat_counts = np.empty(len(keys), np.uint8)
    for index in range(len(keys)):
        repeat_counts[index] = bucket_counts[hash_to_bucket(keys[index], hash_bits)] - 1
    return repeat_counts


@inline
def _fill_feature_rows(
    entries: Records,
    scan: Scan,
    terms: Records,
    segments: Records,
    ids: KeyArrays,
    repeat_counts: tuple[Bytes, Bytes, Bytes],
    rows: Floats,
) -> None:
    previous_token = second_previous_token = -1  # The first tokens of the previous two segments.
    for index in range(len(segments)):
        segment, row = segments[index], rows[index]
        _write_shape_features(terms, segment, row)
        _write_word_features(entries, terms, segment, ids, repeat_counts, row)
        _write_punctuation_features(scan, terms, segment, row)
        first_token = to_signed(terms[segment.first].token)
        row[COLUMN.same_first_word] = (first_token == previous_token) | (
            first_token == second_previous_token
        )
        previous_token, second_previous_token = first_token, previous_token
        row[COLUMN.repeated] = repeat_counts[2][index] > 0
        row[COLUMN.cross_site_spread] = entries[ids.lines[index]].spread


@inline
def _write_shape_features(terms: Records, segment: Row, row: Floats) -> None:
    row[COLUMN.inverse_length] = 4 / (3 + to_signed(segment.end - segment.first))
    row[COLUMN.inverse_block_length] = 20 / (19 + segment.block_words)
    row[COLUMN.opens_block] = segment.first == segment.block_first
    row[COLUMN.closes_block] = segment.end == segment.block_end
    row[COLUMN.ends_sentence] = terms[np.uint64(segment.end - 1)].ending_class & TERMINAL != 0
    row[COLUMN.opens_in_capitals] = terms[segment.first].classes & UPPER != 0
    row[COLUMN.opens_with_number] = terms[segment.block_first].classes & NUMBER != 0
    is_role_absent = load_masked(_ROLE_MASKS, 0, len(_ROLE_MASKS)) & segment.roles == 0
    store_masked(row, COLUMN.fenced, len(_ROLE_MASKS), to_float32(is_role_absent == 0))


@inline
def _write_word_features(
    entries: Records,
    terms: Records,
    segment: Row,
    ids: KeyArrays,
    repeat_counts: tuple[Bytes, Bytes, Bytes],
    row: Floats,
) -> None:
    masks = load_masked(_MASKS, 0, len(_MASKS))
    expected_flags = load_masked(_EXPECTED_FLAGS, 0, len(_MASKS))
    flag_counts = broadcast_scalar(np.uint32(0))
    spread_sum = boilerplate_score = following_score = preceding_score = junk_score = np.float32(0)
    char_count = vocabulary_word_count = vocabulary_bigram_count = 0
    very_common_count = topic_repeat_count = repeated_trigram_count = 0
    for index in range(segment.first, segment.end):
        term_index = np.uint64(index)
        term = terms[term_index]
        word_entry = entries[ids.words[term_index]]
        bigram_entry = entries[ids.pairs[term_index]]
        flags = term.classes | (term.ending_class & (TERMINAL | CLAUSE_END)) << _ENDING_SHIFT
        flag_counts += masks & flags == expected_flags
        char_count += min(term.char_count, 16)
        spread_sum += word_entry.spread
        boilerplate_score += word_entry.here + bigram_entry.here
        following_score += word_entry.ahead
        preceding_score += word_entry.behind
        junk_score += word_entry.page + bigram_entry.page
        vocabulary_word_count += word_entry.spread > 0
        vocabulary_bigram_count += ids.pairs[term_index] != 0
        very_common_count += word_entry.spread > _VERY_COMMON_SPREAD
        topic_repeat_count += select_branchless(
            word_entry.spread < _UNCOMMON_SPREAD, repeat_counts[0][term_index], 0
        )
        repeated_trigram_count += repeat_counts[1][term_index] != 0
    inverse_length = np.float32(1) / np.float32(segment.end - segment.first)
    inverse_sqrt_length = np.sqrt(inverse_length)
    fractions = to_float32(flag_counts) * inverse_length
    store_masked(row, COLUMN.capitalised, _FRACTION_COLUMN.linked, fractions)
    row[COLUMN.linked] = extract_lane(fractions, _FRACTION_COLUMN.linked)
    row[COLUMN.plain_words] = extract_lane(fractions, _FRACTION_COLUMN.plain_words)
    row[COLUMN.word_length] = np.float32(char_count) * inverse_length / np.float32(8)
    row[COLUMN.in_vocabulary] = np.float32(vocabulary_word_count) * inverse_length
    row[COLUMN.in_vocabulary_bigrams] = np.float32(vocabulary_bigram_count) * inverse_length
    row[COLUMN.very_common] = np.float32(very_common_count) * inverse_length
    row[COLUMN.on_topic] = (
        np.float32(topic_repeat_count) * inverse_length / np.float32(_MAX_OCCURRENCES - 1)
    )
    row[COLUMN.repeated_trigrams] = np.float32(repeated_trigram_count) * inverse_length
    row[COLUMN.spread] = spread_sum * inverse_length
    row[COLUMN.junk_score] = junk_score * inverse_length
    row[COLUMN.boilerplate_score] = boilerplate_score * inverse_sqrt_length
    row[COLUMN.following_score] = following_score * inverse_sqrt_length
    row[COLUMN.preceding_score] = preceding_score * inverse_sqrt_length


@inline
def _write_punctuation_features(scan: Scan, terms: Records, segment: Row, row: Floats) -> None:
    code_word_count = row[COLUMN.ends_with_colon] = row[COLUMN.labelled] = 0
    for index in range(segment.first, segment.end if row[COLUMN.plain_words] != 1 else 0):
        term = terms[np.uint64(index)]
        if term.classes & (PUNCTUATION | SYMBOL):
            code_word_count += is_code(scan, term)
            if get_byte(scan.text, term.end - 1) == _COLON:
                if index + 1 == segment.end:
                    row[COLUMN.ends_with_colon] = 1
                elif index < segment.block_first + _MAX_LABEL_WORDS:
                    row[COLUMN.labelled] = 1
    row[COLUMN.code_words] = code_word_count / to_signed(segment.end - segment.first)
