"""Document-level features, aggregated from segment features and probabilities."""

import numpy as np

from stream_gate.inference.boilerplate.context_features import saturate_count
from stream_gate.inference.boilerplate.lexicon import KeyArrays
from stream_gate.inference.boilerplate.segment_features import COLUMN as SEGMENT_COLUMN
from stream_gate.inference.boilerplate.segment_features import (
    SEGMENT_FEATURE_COUNT,
    SEGMENT_FEATURES,
)
from stream_gate.inference.hash_table import Ids
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, inline, make_column_enum, to_signed
from stream_gate.jit.simd import LANE_COUNT, broadcast_scalar, load_masked, store_masked
from stream_gate.text.scan import Records

AGGREGATE_FEATURES = (
    "boilerplate",  # The word-weighted mean probability.
    "confident_boilerplate",
    "likely_boilerplate",
    "confident_content",
    "longest_content",  # The maximum subarray sum of content minus boilerplate.
    "opening_boilerplate",
    "closing_boilerplate",
    # Increases with the number of boilerplate segments that also occur on other sites.
    "cross_site_lines",
    # This and the next sum the lexicon's junk weights over the distinct words or bigrams.
    "word_junk_score",
    "bigram_junk_score",
    "coverage",
    "transitions",  # The rate of content/boilerplate transitions per segment.
    "content_prose",  # The fraction of words that are content and in long blocks.
)
SUMMARY_FEATURES = (
    *AGGREGATE_FEATURES,
    *SEGMENT_FEATURES,
    *(f"content_{name}" for name in SEGMENT_FEATURES),
)
COLUMN = make_column_enum(*SUMMARY_FEATURES)
SUMMARY_FEATURE_COUNT = len(SUMMARY_FEATURES)

_MEANS_OFFSET = len(AGGREGATE_FEATURES)
_CONTENT_MEANS_OFFSET = len(AGGREGATE_FEATURES) + SEGMENT_FEATURE_COUNT
_EDGE_FRACTION = 0.1
_LONG_BLOCK_WORDS = 40


@callee
def compute_summary_features(
    entries: Records,
    segments: Records,
    ids: KeyArrays,
    segment_features: Floats,
    probabilities: Floats,
    coverage: float,
    summary: Floats,
) -> tuple[float, float]:
    """Write the `SUMMARY_FEATURES` of a document into the zero-initialized `summary`.

    Return the chrome scores of its words and its bigrams, which the same pass computes.
    """
    inverse_length = 1 / segments[-1].end
    run_score = max_run_score = cross_site_count = 0.0
    for index, segment in enumerate(segments):
        start, end = segment.first * inverse_length, segment.end * inverse_length
        word_fraction, probability = np.float32(end - start), probabilities[index]
        run_score = max(0.0, run_score + word_fraction * (1 - 2 * probability))
        max_run_score = max(max_run_score, run_score)
        cross_site_count += probability * (
            segment_features[index, SEGMENT_COLUMN.cross_site_spread] > 0
        )
        summary[COLUMN.boilerplate] += word_fraction * probability
        summary[COLUMN.confident_boilerplate] += word_fraction * (probability > 0.9)
        summary[COLUMN.likely_boilerplate] += word_fraction * (probability > 0.5)
        summary[COLUMN.confident_content] += word_fraction * (probability < 0.1)
        summary[COLUMN.opening_boilerplate] += (
            probability * max(0, min(end, _EDGE_FRACTION) - start) * (1 / _EDGE_FRACTION)
        )
        summary[COLUMN.closing_boilerplate] += (
            probability * max(0, end - max(start, 1 - _EDGE_FRACTION)) * (1 / _EDGE_FRACTION)
        )
        content_fraction = word_fraction * (np.float32(1) - probability)
        summary[COLUMN.transitions] += abs(probability - probabilities[max(index - 1, 0)]) / len(
            segments
        )
        summary[COLUMN.content_prose] += content_fraction * (
            segment.block_words >= _LONG_BLOCK_WORDS
        )
    for column in range(0, SEGMENT_FEATURE_COUNT, LANE_COUNT):
        means = content_means = broadcast_scalar(np.float32(0))
        for index, segment in enumerate(segments):
            word_fraction = np.float32(
                segment.end * inverse_length - segment.first * inverse_length
            )
            feature_vector = load_masked(
                segment_features,
                index * SEGMENT_FEATURE_COUNT + column,
                SEGMENT_FEATURE_COUNT - column,
            )
            means += feature_vector * word_fraction
            content_means += feature_vector * (
                word_fraction * (np.float32(1) - probabilities[index])
            )
        store_masked(summary, _MEANS_OFFSET + column, SEGMENT_FEATURE_COUNT - column, means)
        content_means = content_means / (1.01 - summary[COLUMN.boilerplate])
        store_masked(
            summary, _CONTENT_MEANS_OFFSET + column, SEGMENT_FEATURE_COUNT - column, content_means
        )
    summary[COLUMN.longest_content], summary[COLUMN.coverage] = max_run_score, coverage
    summary[COLUMN.cross_site_lines] = saturate_count(cross_site_count, 10)
    buffers = np.empty(len(entries), np.bool_), np.empty(len(ids.words) + 1, np.uint16)
    summary[COLUMN.word_junk_score], word_chrome_score = _sum_document_weights(
        entries, ids.words, buffers
    )
    summary[COLUMN.bigram_junk_score], bigram_chrome_score = _sum_document_weights(
        entries, ids.pairs, buffers
    )
    return word_chrome_score, bigram_chrome_score


@inline
def _sum_document_weights(
    entries: Records, ids: Ids, buffers: tuple[Records, Ids]
) -> tuple[float, float]:
    """Return the sums of the junk and chrome weights of the distinct `ids`, over sqrt(count).

    Only the flags that are read get initialized, which is faster for short texts.
    """
    (is_new, distinct_ids), distinct_count = buffers, np.uint64(0)
    for entry_id in ids:
        is_new[entry_id] = True
    is_new[0] = False
    for entry_id in ids:
        distinct_ids[distinct_count] = entry_id
        distinct_count += np.uint64(is_new[entry_id])
        is_new[entry_id] = False
    junk_sum = chrome_sum = np.float32(0)
    for index in range(distinct_count):
        entry = entries[distinct_ids[index]]
        junk_sum, chrome_sum = junk_sum + entry.page, chrome_sum + entry.chrome
    norm = np.sqrt(max(to_signed(distinct_count), 1))
    return float(junk_sum / norm), float(chrome_sum / norm)
