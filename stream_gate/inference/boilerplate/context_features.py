"""Per-segment context features: position, and moving averages over adjacent segments.

Boilerplate tends to occur in runs, and at the start and end of a document.
"""

import numpy as np

from stream_gate.inference.boilerplate.segment_features import (
    SEGMENT_FEATURE_COUNT,
    SEGMENT_FEATURES,
)
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import inline, kernel, make_column_enum
from stream_gate.jit.simd import (
    LANE_COUNT,
    Vector,
    broadcast_scalar,
    gather_elements,
    load_masked,
    select_branchless,
    store_masked,
    sum_lanes,
)
from stream_gate.text.scan import Records

# Document-wide means indicate the document type. Text that is boilerplate in a web page can be
# content in a contract or a source file.
_DOCUMENT_MEAN_FEATURES = (
    "junk_score",
    "linked",
    "code_words",
    "code",
    "row",
    "heading",
    "labelled",
    "on_topic",
)
POSITION_FEATURES = (
    "linear_score",  # The linear model's boilerplate score, from -1 to 1.
    "mean_linear_score",
    "blocks_per_word",
    "position",
    "from_middle",
    "content_position",  # The fraction of the likely content that precedes the segment.
    "content_before",  # These four saturate at 1 as the word count increases.
    "content_after",
    "boilerplate_before",
    "boilerplate_after",
    "coverage",  # The fraction of the document's words that were sampled.
    # Increases with the number of likely boilerplate lines that also occur on other sites.
    "cross_site_boilerplate",
    # The fraction of words whose `linear_score` is above `_CONFIDENT_SCORE`.
    "confident_boilerplate",
    *(f"{name}_of_document" for name in _DOCUMENT_MEAN_FEATURES),
)
COLUMN = make_column_enum(*SEGMENT_FEATURES, *POSITION_FEATURES)
_DOCUMENT_MEAN_COLUMNS = tuple(SEGMENT_FEATURES.index(name) for name in _DOCUMENT_MEAN_FEATURES)
_DOCUMENT_MEANS_OFFSET = len(COLUMN) - len(_DOCUMENT_MEAN_COLUMNS)

# The (column, decay length in words) of each moving average over preceding or following segments.
_SYMMETRIC_AVERAGES = (
    (COLUMN.linear_score, 0),
    (COLUMN.linear_score, 20),
    (COLUMN.linear_score, 150),
    (COLUMN.boilerplate_score, 60),
    (COLUMN.on_topic, 60),
    (COLUMN.numeric, 60),
    (COLUMN.opens_block, 60),
    (COLUMN.repeated, 60),
)
_STRUCTURE_AVERAGES = (
    (COLUMN.linked, 20),
    (COLUMN.code_words, 40),
    (COLUMN.inverse_block_length, 0),
    (COLUMN.linear_score, 600),
)
_FORWARD_AVERAGES = (
    *_SYMMETRIC_AVERAGES,
    (COLUMN.following_score, 60),
    (COLUMN.following_score, 400),
    *_STRUCTURE_AVERAGES,
)
_BACKWARD_AVERAGES = (
    *_SYMMETRIC_AVERAGES,
    (COLUMN.preceding_score, 60),
    (COLUMN.preceding_score, 400),
    *_STRUCTURE_AVERAGES,
)
_MOVING_AVERAGE_COLUMNS = tuple(
    tuple(column for column, _ in averages) for averages in (_FORWARD_AVERAGES, _BACKWARD_AVERAGES)
)
_DECAY_LENGTHS = np.array([decay_length for _, decay_length in _FORWARD_AVERAGES], np.float32)

MOVING_AVERAGE_COUNT = len(_FORWARD_AVERAGES)
LINE_FEATURE_COUNT = len(COLUMN) + 2 * MOVING_AVERAGE_COUNT

_CONTENT_WORDS, _BOILERPLATE_WORDS = 300, 100
_CONFIDENT_SCORE = 0.7


@kernel
def compute_context_features(
    linear_model: Floats, segments: Records, segment_features: Floats, coverage: float
) -> Floats:
    """Return the line model's input matrix, with one row per segment.

    `linear_model` has one weight per column of `segment_features`, followed by the bias.
    """
    rows = np.empty((len(segments), LINE_FEATURE_COUNT), np.float32)
    for index in range(len(segments)):
        products = broadcast_scalar(np.float32(0))
        for column in range(0, SEGMENT_FEATURE_COUNT, LANE_COUNT):
            feature_vector = load_masked(
                segment_features,
                index * SEGMENT_FEATURE_COUNT + column,
                SEGMENT_FEATURE_COUNT - column,
            )
            store_masked(
                rows,
                index * LINE_FEATURE_COUNT + column,
                SEGMENT_FEATURE_COUNT - column,
                feature_vector,
            )
            products += feature_vector * load_masked(
                linear_model, column, SEGMENT_FEATURE_COUNT - column
            )
        logit = sum_lanes(products) + linear_model[SEGMENT_FEATURE_COUNT]
        rows[index, COLUMN.linear_score] = logit / np.sqrt(np.float32(4) + logit * logit)
    if len(segments):
        _write_position_features(segments, segment_features, rows, coverage)
        _write_moving_averages(segments, rows)
    return rows


@inline
def _write_position_features(
    segments: Records, segment_features: Floats, rows: Floats, coverage: float
) -> None:
    inverse_length, averages = 1 / segments[-1].end, broadcast_scalar(np.float32(0))
    content_words = boilerplate_words = block_count = cross_site_count = confident_words = 0.0
    for index in range(len(segments)):
        word_count = segments[index].end - segments[index].first
        score = rows[index, COLUMN.linear_score]
        rows[index, COLUMN.content_before] = content_words
        rows[index, COLUMN.boilerplate_before] = boilerplate_words
        positive_score = select_branchless(score > 0, score, 0)
        content_words += (positive_score - score) * word_count
        boilerplate_words += positive_score * word_count
        block_count += segment_features[index, COLUMN.opens_block]
        cross_site_count += positive_score * segment_features[index, COLUMN.cross_site_spread]
        confident_words += (score > _CONFIDENT_SCORE) * word_count
        averages += (
            gather_elements(segment_features, index * SEGMENT_FEATURE_COUNT, _DOCUMENT_MEAN_COLUMNS)
            * word_count
        )
    for index in range(len(segments)):
        row = rows[index]
        store_masked(
            row, _DOCUMENT_MEANS_OFFSET, len(_DOCUMENT_MEAN_COLUMNS), averages * inverse_length
        )
        row[COLUMN.mean_linear_score] = (boilerplate_words - content_words) * inverse_length
        row[COLUMN.blocks_per_word] = np.sqrt(block_count * inverse_length)
        row[COLUMN.coverage] = coverage
        row[COLUMN.confident_boilerplate] = np.sqrt(confident_words * inverse_length)
        row[COLUMN.cross_site_boilerplate] = saturate_count(cross_site_count, 2)
        double_midpoint = (segments[index].first + segments[index].end) * inverse_length
        row[COLUMN.position] = double_midpoint / 2
        row[COLUMN.from_middle] = abs(double_midpoint - 1)
        preceding_words = np.float64(row[COLUMN.content_before])
        row[COLUMN.content_position] = preceding_words / (content_words + 20)
        row[COLUMN.content_before] = saturate_count(preceding_words, _CONTENT_WORDS)
        row[COLUMN.content_after] = saturate_count(content_words - preceding_words, _CONTENT_WORDS)
        preceding_words = np.float64(row[COLUMN.boilerplate_before])
        row[COLUMN.boilerplate_before] = saturate_count(preceding_words, _BOILERPLATE_WORDS)
        row[COLUMN.boilerplate_after] = saturate_count(
            boilerplate_words - preceding_words, _BOILERPLATE_WORDS
        )


@inline
def saturate_count(count: float, half_saturation: int) -> float:
    """Map `count` to the range 0 to 1, so that `half_saturation` maps to 0.5."""
    return count / (count + half_saturation)


@inline
def _write_moving_averages(segments: Records, rows: Floats) -> None:
    """Write the moving averages over each segment's preceding and following segments."""
    decay_lengths = load_masked(_DECAY_LENGTHS, 0, MOVING_AVERAGE_COUNT)
    for direction, source_columns in enumerate(_MOVING_AVERAGE_COLUMNS):
        means = broadcast_scalar(np.float32(0))
        first_column = len(COLUMN) + direction * MOVING_AVERAGE_COUNT
        for iteration in range(len(segments)):
            index = len(segments) - 1 - iteration if direction else iteration
            segment = segments[np.uint64(index)]
            word_count = np.float32(segment.end - segment.first)
            means = advance_moving_averages(
                rows, index, word_count, source_columns, first_column, decay_lengths, means
            )


@inline
def advance_moving_averages(
    rows: Floats,
    index: int,
    word_count: np.float32,
    source_columns: tuple[int, ...],
    first_column: int,
    decay_lengths: Vector,
    means: Vector,
) -> Vector:
    """Store `means` in `rows[index]` at `first_column`, and return them updated with that row."""
    row_offset = index * rows.shape[1]
    store_masked(rows, row_offset + first_column, len(source_columns), means)
    length = broadcast_scalar(word_count + np.float32(2))
    values = gather_elements(rows, row_offset, source_columns)
    return means + (values - means) * (length / (length + decay_lengths))
