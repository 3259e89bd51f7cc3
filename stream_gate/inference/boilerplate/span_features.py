"""The inputs of the span model, which revises the line model's estimates for a whole web page.

Teasers and comments read like content. What distinguishes them is their position relative to the
main content, and how few of its words they share.
"""

import numpy as np

from stream_gate.inference.boilerplate.context_features import (
    advance_moving_averages,
    saturate_count,
)
from stream_gate.inference.boilerplate.lexicon import hash_to_bucket
from stream_gate.inference.boilerplate.segment_features import (
    SEGMENT_FEATURE_COUNT,
    SEGMENT_FEATURES,
)
from stream_gate.inference.hash_table import Ids
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, inline, kernel, make_column_enum, to_signed
from stream_gate.jit.simd import LANE_COUNT, load_masked, store_masked
from stream_gate.text.scan import Indices, Records, Scan
from stream_gate.text.unicode import get_byte

_SPAN_FEATURES = (
    "probability",  # The line model's mean probability, and then its logit.
    "logit",
    "has_ellipsis",
    # The main run is the sequence of spans in which content exceeds boilerplate by the most.
    "in_main_run",
    "words_until_main_run",
    "words_since_main_run",
    "words_since_run_start",
    "words_until_run_end",
    "main_run_fraction",
    "page_content_words",
    "page_content_fraction",
    "content_position",
    "content_before",
    "content_after",
    # Boilerplate between the span and the start, or the end, of the page's content.
    "boilerplate_since_content",
    "boilerplate_until_content",
    "max_following_score",  # The strongest earlier cue that the rest is boilerplate.
    "repeats_since_content",
    # The fraction of uncommon words that the content also uses: at all, often, or near its start.
    "topic_overlap",
    "frequent_topic_overlap",
    "opening_topic_overlap",
    "page_topic_overlap",
    # A section extends from a heading, marked or not, to the next one.
    "section_probability",
    "section_topic_overlap",
    "section_linked",
    "section_words",
    "heading_probability",
    "heading_score",
    "heading_linked",
    "heading_topic_overlap",
)
# The first columns are the means of the segment features.
COLUMN = make_column_enum(*SEGMENT_FEATURES, *_SPAN_FEATURES)
# Moving averages over the preceding spans, and then over the following ones: the source column, and
# the decay length in words.
_MOVING_AVERAGES = (
    (COLUMN.probability, 0),
    (COLUMN.probability, 20),
    (COLUMN.probability, 100),
    (COLUMN.probability, 400),
    (COLUMN.topic_overlap, 40),
    (COLUMN.topic_overlap, 200),
    (COLUMN.has_ellipsis, 100),
)
_AVERAGED_COLUMNS = tuple(column for column, _ in _MOVING_AVERAGES)
_DECAY_LENGTHS = np.array([length for _, length in _MOVING_AVERAGES], np.float32)
# Beyond its edges, a page counts as boilerplate.
_INITIAL_MEANS = np.equal(_AVERAGED_COLUMNS, COLUMN.probability).astype(np.float32)
SPAN_FEATURE_COUNT = len(COLUMN) + 2 * len(_MOVING_AVERAGES)

# A block is kept or removed as a unit. One with more words than this is probably several
# concatenated blocks, so each of its segments is a span.
_MAX_BLOCK_WORDS = 200
_MIN_PROBABILITY = 1e-4
_RUN_THRESHOLD = 0.55
_BUCKET_BITS = 13
_COMMON_SPREAD = 0.9
_OPENING_WORDS = 100
_MAX_HEADING_WORDS, _MIN_PARAGRAPH_WORDS = 10, 20
_PERIOD, _RIGHT_BRACKET, _ELLIPSIS_LAST_BYTE = ord("."), ord("]"), "…".encode()[-1]


@kernel
def find_span_boundaries(segments: Records) -> Indices:
    """Return the index of each span's first segment, followed by the number of `segments`."""
    boundaries, span_count = np.empty(len(segments) + 1, np.intp), 0
    for index, segment in enumerate(segments):
        is_oversized = segment.block_end - segment.block_first > _MAX_BLOCK_WORDS
        boundaries[span_count] = index
        span_count += is_oversized or segment.first == segment.block_first
    boundaries[span_count] = len(segments)
    return boundaries[: span_count + 1]


@kernel
def compute_span_features(
    entries: Records,
    scan: Scan,
    terms: Records,
    segments: Records,
    word_ids: Ids,
    segment_features: Floats,
    probabilities: Floats,
) -> Floats:
    """Return one row per span. `probabilities` are the line model's, for each of `segments`."""
    boundaries = find_span_boundaries(segments)
    rows = np.zeros((len(boundaries) - 1, SPAN_FEATURE_COUNT), np.float32)
    term_offsets, lengths = np.zeros(len(boundaries), np.intp), np.empty(len(rows), np.float32)
    for span in range(len(rows)):
        row = rows[span]
        term_offsets[span + 1] = segments[boundaries[span + 1] - 1].end
        lengths[span] = term_offsets[span + 1] - term_offsets[span]
        for index in range(boundaries[span], boundaries[span + 1]):
            weight = np.float32(segments[index].end - segments[index].first) / lengths[span]
            row[COLUMN.probability] += weight * probabilities[index]
            for column in range(0, SEGMENT_FEATURE_COUNT, LANE_COUNT):
                count = SEGMENT_FEATURE_COUNT - column
                values = load_masked(
                    segment_features, index * SEGMENT_FEATURE_COUNT + column, count
                )
                store_masked(row, column, count, load_masked(row, column, count) + values * weight)
            if _ends_with_ellipsis(scan, to_signed(terms[segments[index].end - 1].end)):
                row[COLUMN.has_ellipsis] = 1
        probability = min(max(row[COLUMN.probability], _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
        row[COLUMN.logit] = np.log(probability / (1 - probability))
    _write_position_features(lengths, rows)
    _write_topic_features(entries, terms, word_ids, term_offsets, rows)
    _write_section_features(lengths, rows)
    _write_moving_averages(lengths, rows)
    return rows


@inline
def _ends_with_ellipsis(scan: Scan, end: int) -> bool:
    end -= get_byte(scan.text, end - 1) == _RIGHT_BRACKET
    if end < 2:
        return False
    last_byte, previous_byte = get_byte(scan.text, end - 1), get_byte(scan.text, end - 2)
    is_single_char = last_byte == _ELLIPSIS_LAST_BYTE and previous_byte == 0x80
    return is_single_char or (last_byte == _PERIOD and previous_byte == _PERIOD)


@callee
def _write_position_features(lengths: Floats, rows: Floats) -> None:
    total_words = total_content = score = best_score = start = run_start = run_end = 0.0
    content = run_content = 0.0
    for span, length in enumerate(lengths):
        if score <= 0:
            score, start, content = 0.0, total_words, 0.0
        probability = rows[span, COLUMN.probability]
        score += (_RUN_THRESHOLD - probability) * length
        content += (1 - probability) * length
        total_words += length
        total_content += (1 - probability) * length
        if score > best_score:
            best_score, run_start, run_end, run_content = score, start, total_words, content
    words = content = boilerplate = following_score = repeats = 0.0
    for span, length in enumerate(lengths):
        row, probability = rows[span], rows[span, COLUMN.probability]
        row[COLUMN.in_main_run] = run_start <= words < run_end
        row[COLUMN.words_until_main_run] = saturate_count(max(run_start - words - length, 0), 100)
        row[COLUMN.words_since_main_run] = saturate_count(max(words - run_end, 0), 100)
        row[COLUMN.words_since_run_start] = saturate_count(max(words + length - run_start, 0), 100)
        row[COLUMN.words_until_run_end] = saturate_count(max(run_end - words, 0), 100)
        row[COLUMN.main_run_fraction] = run_content / (total_content + 1)
        row[COLUMN.page_content_words] = saturate_count(total_content, 300)
        row[COLUMN.page_content_fraction] = total_content / total_words
        row[COLUMN.content_before] = saturate_count(content, 100)
        words, content = words + length, content + (1 - probability) * length
        row[COLUMN.content_position] = content / (total_content + 1)
        row[COLUMN.content_after] = saturate_count(max(total_content - content, 0), 100)
        if row[COLUMN.content_position] > 0.3:
            boilerplate += probability * length
            following_score = max(following_score, row[COLUMN.following_score])
            repeats += row[COLUMN.repeated]
        row[COLUMN.boilerplate_since_content] = saturate_count(boilerplate, 60)
        row[COLUMN.max_following_score] = following_score
        row[COLUMN.repeats_since_content] = saturate_count(repeats, 8)
    boilerplate = 0.0
    for span in range(len(rows) - 1, -1, -1):
        if rows[span, COLUMN.content_position] < 0.7:
            boilerplate += rows[span, COLUMN.probability] * lengths[span]
        rows[span, COLUMN.boilerplate_until_content] = saturate_count(boilerplate, 60)


@callee
def _write_topic_features(
    entries: Records, terms: Records, word_ids: Ids, term_offsets: Indices, rows: Floats
) -> None:
    # The occurrences of each word in the content, and in the opening of the content.
    counts = np.zeros((1 << _BUCKET_BITS, 2), np.float32)
    weights, content_words = np.empty((len(rows), 2), np.float32), 0.0
    # The bucket and the rarity of each uncommon term, and the end index of each span's terms.
    buckets, rarities = np.empty(len(terms), np.uint16), np.empty(len(terms), np.float32)
    rare_ends, rare_count = np.empty(len(rows), np.uint64), np.uint64(0)
    for span in range(len(rows)):
        content = 1 - rows[span, COLUMN.probability]
        weight = weights[span, 0] = np.float32(content * content)
        opening_weight = weights[span, 1] = np.float32(
            weight * np.exp(-content_words / _OPENING_WORDS)
        )
        content_words += content * (term_offsets[span + 1] - term_offsets[span])
        for index in range(np.uint64(term_offsets[span]), np.uint64(term_offsets[span + 1])):
            token, spread = terms[index].token, entries[word_ids[index]].spread
            bucket = buckets[rare_count] = hash_to_bucket(token, _BUCKET_BITS)
            counts[bucket, 0] += weight
            counts[bucket, 1] += opening_weight
            rarities[rare_count] = 2 * (_COMMON_SPREAD - spread)
            rare_count += np.uint64((token != 0) & (spread < _COMMON_SPREAD))
        rare_ends[span] = rare_count
    page_overlap, start = 0.0, np.uint64(0)
    for span in range(len(rows)):
        total_rarity, overlap = np.float32(0.5), np.float32(0)
        frequent_overlap = opening_overlap = np.float32(0)
        for index in range(start, rare_ends[span]):
            rarity, bucket = min(rarities[index], np.float32(1)), buckets[index]
            count = max(counts[bucket, 0] - weights[span, 0], np.float32(0))
            opening_count = max(counts[bucket, 1] - weights[span, 1], np.float32(0))
            total_rarity += rarity
            overlap += rarity * count / (count + np.float32(1))
            frequent_overlap += rarity * count / (count + np.float32(8))
            opening_overlap += rarity * opening_count / (opening_count + np.float32(1))
        row, start = rows[span], rare_ends[span]
        row[COLUMN.topic_overlap] = overlap / total_rarity
        row[COLUMN.frequent_topic_overlap] = frequent_overlap / total_rarity
        row[COLUMN.opening_topic_overlap] = opening_overlap / total_rarity
        content = (1 - row[COLUMN.probability]) * (term_offsets[span + 1] - term_offsets[span])
        page_overlap += row[COLUMN.topic_overlap] * content / (content_words + 1)
    for span in range(len(rows)):
        rows[span, COLUMN.page_topic_overlap] = page_overlap


@callee
def _write_section_features(lengths: Floats, rows: Floats) -> None:
    heading = 0
    words = boilerplate = overlap = linked = 0.0
    for end in range(1, len(rows) + 1):
        words += lengths[end - 1]
        boilerplate += lengths[end - 1] * rows[end - 1, COLUMN.probability]
        overlap += lengths[end - 1] * rows[end - 1, COLUMN.topic_overlap]
        linked += lengths[end - 1] * rows[end - 1, COLUMN.linked]
        if end < len(rows) and not _is_heading(lengths, rows, end):
            continue
        for span in range(heading, end):
            row = rows[span]
            row[COLUMN.section_probability] = boilerplate / words
            row[COLUMN.section_topic_overlap] = overlap / words
            row[COLUMN.section_linked] = linked / words
            row[COLUMN.section_words] = saturate_count(words, 100)
            row[COLUMN.heading_probability] = rows[heading, COLUMN.probability]
            row[COLUMN.heading_score] = rows[heading, COLUMN.boilerplate_score]
            row[COLUMN.heading_linked] = rows[heading, COLUMN.linked]
            row[COLUMN.heading_topic_overlap] = rows[heading, COLUMN.opening_topic_overlap]
        heading = end
        words = boilerplate = overlap = linked = 0.0


@inline
def _is_heading(lengths: Floats, rows: Floats, span: int) -> bool:
    is_title = lengths[span] < _MAX_HEADING_WORDS and not rows[span, COLUMN.ends_sentence]
    has_body = span + 1 < len(lengths) and lengths[span + 1] > _MIN_PARAGRAPH_WORDS
    return bool(rows[span, COLUMN.heading] > 0.5 or (is_title and has_body))


@callee
def _write_moving_averages(lengths: Floats, rows: Floats) -> None:
    count = len(_AVERAGED_COLUMNS)
    decay_lengths = load_masked(_DECAY_LENGTHS, 0, count)
    for direction in range(2):
        means = load_masked(_INITIAL_MEANS, 0, count)
        first_column = len(COLUMN) + direction * count
        for iteration in range(len(rows)):
            span = len(rows) - 1 - iteration if direction else iteration
            word_count = lengths[np.uint64(span)]
            means = advance_moving_averages(
                rows, span, word_count, _AVERAGED_COLUMNS, first_column, decay_lengths, means
            )
