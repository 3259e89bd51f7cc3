"""Context features of each block, from its neighbours, its ancestors and its tag path."""

import numpy as np

from stream_gate.inference.html import tags
from stream_gate.inference.html.block_features import (
    BLOCK_COLUMN,
    BLOCK_FEATURE_COUNT,
    BlockFeatures,
    approximate_log1p,
)
from stream_gate.inference.html.lexical_features import LEXICAL_COLUMN
from stream_gate.inference.html.parser import ParsedPage
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, kernel, make_column_enum, to_signed

_SUM_COLUMN = make_column_enum("size", "content", "linked", "blocks")
_DECAY_FACTORS = (0.3, 0.75, 0.93)  # The per-block decay of each moving average.
_ANCESTOR_COUNT = 4
_GROUP_COLUMN = make_column_enum("probability", "content_fraction", "linked", "blocks")
_PAGE_COLUMN = make_column_enum(
    "probability", "content", "content_before", "in_container", "container_f1",
    "container_distance", "best_f1", "heading_probability", "from_heading",
)  # fmt: skip
_NEIGHBOUR_FEATURE_COUNT = 2 * (len(_DECAY_FACTORS) * 2 + 1)
_GROUP_FEATURE_COUNT = (_ANCESTOR_COUNT + 2) * len(_GROUP_COLUMN)
# These features are also copied from each block's heading, its two neighbours, and the mean of the
# likely content.
_REFERENCE_FEATURES = (
    BLOCK_COLUMN.size, BLOCK_COLUMN.linked, BLOCK_COLUMN.digits, BLOCK_COLUMN.ends_sentence,
    BLOCK_COLUMN.duplicates, BLOCK_COLUMN.images, BLOCK_COLUMN.depth,
    len(BLOCK_COLUMN) + tags.HEADING.bit_length() - 1,
    len(BLOCK_COLUMN) + tags.PARAGRAPH.bit_length() - 1,
    BLOCK_FEATURE_COUNT + LEXICAL_COLUMN.word_score,
    BLOCK_FEATURE_COUNT + LEXICAL_COLUMN.near_names, BLOCK_FEATURE_COUNT + LEXICAL_COLUMN.far_names,
    BLOCK_FEATURE_COUNT + LEXICAL_COLUMN.min_name_score,
)  # fmt: skip
_REFERENCE_COLUMN = make_column_enum("heading", "before", "after", "content")

LOCAL_FEATURE_COUNT = BLOCK_FEATURE_COUNT + len(LEXICAL_COLUMN)
CONTEXT_FEATURE_COUNT = (
    len(_PAGE_COLUMN)
    + _NEIGHBOUR_FEATURE_COUNT
    + _GROUP_FEATURE_COUNT
    + len(_REFERENCE_FEATURES) * len(_REFERENCE_COLUMN)
)


@kernel
def compute_context_features(
    page: ParsedPage,
    block_features: BlockFeatures,
    features: Floats,
    probabilities: Floats,
    out: Floats,
) -> None:
    """Write the context features into `out`, which has one column per block.

    `probabilities` has the first-stage probability that each block is content.
    """
    block_count = len(probabilities)
    block_sums = np.empty((block_count, len(_SUM_COLUMN)), np.float32)
    for row, size in enumerate(block_features.sizes):
        block_sums[row, _SUM_COLUMN.size], block_sums[row, _SUM_COLUMN.content] = (
            size,
            size * probabilities[row],
        )
        block_sums[row, _SUM_COLUMN.linked], block_sums[row, _SUM_COLUMN.blocks] = (
            size * block_features.features[BLOCK_COLUMN.linked, row],
            1,
        )
    subtree_sums = np.zeros((len(page.elements), len(_SUM_COLUMN)), np.float32)
    path_group_sums, section_sums = np.zeros_like(block_sums), np.zeros_like(block_sums)
    # The index of the heading that each block follows.
    sections = np.zeros(block_count, np.int64)
    for row, block in enumerate(page.blocks):
        is_heading = page.elements[block.element].flags & tags.HEADING
        sections[row] = row if is_heading or not row else sections[row - 1]
        for column in range(len(_SUM_COLUMN)):
            subtree_sums[block.element, column] += block_sums[row, column]
            path_group_sums[block_features.path_groups[row], column] += block_sums[row, column]
            section_sums[sections[row], column] += block_sums[row, column]
        out[_PAGE_COLUMN.heading_probability, row] = probabilities[sections[row]]
        out[_PAGE_COLUMN.from_heading, row] = approximate_log1p(row - sections[row], 50)
    for row in range(len(subtree_sums) - 1, 0, -1):
        for column in range(len(_SUM_COLUMN)):
            subtree_sums[page.elements[row].parent, column] += subtree_sums[row, column]
    total_content = subtree_sums[0, _SUM_COLUMN.content] + np.float32(1)
    _write_position_features(page, block_sums, subtree_sums, probabilities, out)
    _write_neighbour_features(block_sums, probabilities, out[len(_PAGE_COLUMN) :])

    branching_ancestors = _find_branching_ancestors(page, subtree_sums)
    group_offset = len(_PAGE_COLUMN) + _NEIGHBOUR_FEATURE_COUNT
    for row, block in enumerate(page.blocks):
        _write_group_features(
            path_group_sums, block_features.path_groups[row], total_content, out, group_offset, row
        )
        _write_group_features(
            section_sums, sections[row], total_content, out, group_offset + len(_GROUP_COLUMN), row
        )
        element = to_signed(block.element)
        for level in range(_ANCESTOR_COUNT):
            if level or subtree_sums[element, _SUM_COLUMN.blocks] == 1:
                element = branching_ancestors[element]
            _write_group_features(
                subtree_sums,
                element,
                total_content,
                out,
                group_offset + (2 + level) * len(_GROUP_COLUMN),
                row,
            )
    _write_reference_features(
        features,
        sections,
        probabilities,
        block_features.sizes,
        out[group_offset + _GROUP_FEATURE_COUNT :],
    )


@callee
def _write_reference_features(
    features: Floats, sections: np.ndarray, probabilities: Floats, sizes: Floats, out: Floats
) -> None:
    block_count = len(probabilities)
    content_weights, total_weight = np.empty(block_count, np.float32), 1e-6
    for row in range(block_count):
        content_weights[row] = probabilities[row] ** 2 * sizes[row]
        total_weight += content_weights[row]
    for index, column in enumerate(_REFERENCE_FEATURES):
        values, reference_rows, weighted_sum = (
            features[column],
            out[index * len(_REFERENCE_COLUMN) :],
            0.0,
        )
        for row in range(block_count):
            reference_rows[_REFERENCE_COLUMN.heading, row] = values[sections[row]]
            reference_rows[_REFERENCE_COLUMN.before, row] = values[max(row - 1, 0)]
            reference_rows[_REFERENCE_COLUMN.after, row] = values[min(row + 1, block_count - 1)]
            weighted_sum += content_weights[row] * values[row]
        for row in range(block_count):
            reference_rows[_REFERENCE_COLUMN.content, row] = weighted_sum / total_weight


@callee
def _write_group_features(
    sums: Floats, group: int, total_content: float, out: Floats, feature_offset: int, row: int
) -> None:
    size, content_size = sums[group, _SUM_COLUMN.size], sums[group, _SUM_COLUMN.content]
    out[feature_offset + _GROUP_COLUMN.probability, row] = content_size / size
    out[feature_offset + _GROUP_COLUMN.content_fraction, row] = np.sqrt(
        content_size / total_content
    )
    out[feature_offset + _GROUP_COLUMN.linked, row] = sums[group, _SUM_COLUMN.linked] / size
    out[feature_offset + _GROUP_COLUMN.blocks, row] = approximate_log1p(
        sums[group, _SUM_COLUMN.blocks], 300
    )


@callee
def _find_branching_ancestors(page: ParsedPage, subtree_sums: Floats) -> np.ndarray:
    """Return each element's nearest ancestor that contains more blocks than it does."""
    ancestors = np.zeros(len(subtree_sums), np.int64)
    for row, element in enumerate(page.elements):
        has_same_blocks = (
            subtree_sums[element.parent, _SUM_COLUMN.blocks]
            == subtree_sums[row, _SUM_COLUMN.blocks]
        )
        ancestors[row] = ancestors[element.parent] if has_same_blocks else element.parent
    return ancestors


@callee
def _write_position_features(
    page: ParsedPage, block_sums: Floats, subtree_sums: Floats, probabilities: Floats, out: Floats
) -> None:
    """Write each block's position relative to the content and to the main container.

    The main container is the element whose full text has the highest expected F1 score.
    """
    total_content = subtree_sums[0, _SUM_COLUMN.content] + np.float32(1)
    # The maximum over an element and its ancestors.
    best_f1 = np.zeros(len(subtree_sums), np.float32)
    container = 0
    for row, element in enumerate(page.elements):
        f1_score = (
            2
            * subtree_sums[row, _SUM_COLUMN.content]
            / (subtree_sums[row, _SUM_COLUMN.size] + total_content)
        )
        best_f1[row] = max(f1_score, best_f1[element.parent])
        container = row if f1_score > best_f1[container] else container
    # The number of branching levels below the main container, which has depth 1.
    branch_depths = np.zeros(len(subtree_sums), np.float32)
    branch_depths[container] = 1
    for row in range(container + 1, len(subtree_sums)):
        parent = page.elements[row].parent
        if branch_depths[parent]:
            branch_depths[row] = branch_depths[parent] + (
                subtree_sums[parent, _SUM_COLUMN.blocks] > subtree_sums[row, _SUM_COLUMN.blocks] > 1
            )
    preceding_content = np.float32(0)
    for row, block in enumerate(page.blocks):
        content_size = block_sums[row, _SUM_COLUMN.content]
        out[_PAGE_COLUMN.probability, row], out[_PAGE_COLUMN.content, row] = (
            probabilities[row],
            approximate_log1p(total_content, 5000),
        )
        out[_PAGE_COLUMN.content_before, row] = (
            preceding_content + content_size / 2
        ) / total_content
        out[_PAGE_COLUMN.in_container, row] = branch_depths[block.element] > 0
        out[_PAGE_COLUMN.container_distance, row] = approximate_log1p(
            max(branch_depths[block.element] - 1, 0), 8
        )
        out[_PAGE_COLUMN.container_f1, row] = best_f1[container]
        out[_PAGE_COLUMN.best_f1, row] = best_f1[block.element] / (
            best_f1[container] + np.float32(1e-6)
        )
        preceding_content += content_size


@callee
def _write_neighbour_features(block_sums: Floats, probabilities: Floats, out: Floats) -> None:
    block_count, column = len(probabilities), 0
    for start, stop, direction in ((0, block_count, 1), (block_count - 1, -1, -1)):
        for row in range(start, stop, direction):
            out[column, row] = probabilities[row - direction] if row != start else 0
        column += 1
        for decay in _DECAY_FACTORS:
            size = content_size = 0.0
            for row in range(start, stop, direction):
                out[column, row] = content_size / (size + 0.1)
                out[column + 1, row] = approximate_log1p(size * (1 - decay), 150)
                size = size * decay + block_sums[row, _SUM_COLUMN.size]
                content_size = content_size * decay + block_sums[row, _SUM_COLUMN.content]
            column += 2
