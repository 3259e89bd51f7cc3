"""Selects the main content's blocks from the model's probabilities."""

import numpy as np

from stream_gate.inference.html import tags
from stream_gate.inference.html.block_features import BLOCK_COLUMN, BlockFeatures
from stream_gate.inference.html.parser import ParsedPage
from stream_gate.inference.html.site_chrome import restore_blocks_without_evidence
from stream_gate.inference.html.tables import IntArray, find_data_rows, get_table
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, inline, kernel
from stream_gate.text.scan import BoolArray

# If no block reaches this probability, the model has found no content.
_MIN_CONTENT_PROBABILITY = 0.25
_MIN_FALLBACK_WORDS = 200
_MIN_HEADLINE_PROBABILITY = 0.05
_CUTOFF_MULTIPLIER = 1.1
_MIN_TABLE_FRACTION = 0.4  # If this fraction of a data table is selected, all of it is.
_BOILERPLATE_FLAGS = (
    tags.TITLE | tags.LINK | tags.NAV | tags.HEADER | tags.FOOTER | tags.ASIDE | tags.HIDDEN
)
_STRUCTURED_FLAGS = tags.PRE | tags.CELL | tags.HEADING | tags.ITEM


@kernel
def select_blocks(
    page: ParsedPage, block_features: BlockFeatures, probabilities: Floats
) -> tuple[BoolArray, float, int]:
    """Return a mask of the main content's blocks, their size, and the visible words left out."""
    flags = np.empty(len(probabilities), np.int64)
    for row, block in enumerate(page.blocks):
        flags[row] = page.elements[block.element].flags
        probabilities[row] *= not flags[row] & tags.TITLE
    is_selected = _apply_cutoff(block_features, probabilities, flags)
    restore_blocks_without_evidence(page, block_features.word_counts, is_selected)
    _complete_tables(page, is_selected)
    content_size, removed_word_count = 0.0, 0
    for row in range(len(probabilities)):
        if is_selected[row]:
            content_size += block_features.sizes[row]
        elif not flags[row] & (tags.TITLE | tags.NOSCRIPT | tags.HIDDEN):
            removed_word_count += block_features.word_counts[row]
    return is_selected, content_size, removed_word_count


@callee
def _apply_cutoff(
    block_features: BlockFeatures, probabilities: Floats, flags: IntArray
) -> BoolArray:
    is_selected = np.zeros(len(probabilities), np.bool_)
    max_probability = fallback_size = 0.0
    for row, probability in enumerate(probabilities):
        max_probability = max(max_probability, probability)
        fallback_size += block_features.sizes[row] * (not flags[row] & _BOILERPLATE_FLAGS)
    if max_probability < _MIN_CONTENT_PROBABILITY:
        # If the model finds no content in a long text, keep the text so that the gates evaluate it.
        for row in range(len(probabilities) if fallback_size >= _MIN_FALLBACK_WORDS else 0):
            is_selected[row] = not flags[row] & _BOILERPLATE_FLAGS
        return is_selected
    cutoff = _find_optimal_cutoff(probabilities, block_features.sizes) * _CUTOFF_MULTIPLIER
    for row, probability in enumerate(probabilities):
        # The reference texts often omit the headline, but it is useful in a search index.
        is_selected[row] = probability >= min(cutoff, max_probability) or (
            block_features.features[BLOCK_COLUMN.from_headline, row] == 0
            and flags[row] & tags.HEADING != 0
            and probability > _MIN_HEADLINE_PROBABILITY
        )
    _fill_gaps(is_selected, flags)
    return is_selected


@callee
def _complete_tables(page: ParsedPage, is_selected: BoolArray) -> None:
    """Select or deselect each data row as a unit, and select the header of each selected row."""
    data_rows = find_data_rows(page)
    # These arrays are indexed by the element of a row or of a table.
    selected_sizes = np.zeros(len(page.elements), np.int64)
    sizes, header_rows = np.zeros_like(selected_sizes), np.zeros_like(selected_sizes)
    for index, block in enumerate(page.blocks):
        for element in (data_rows[index], get_table(page.elements, data_rows[index])):
            sizes[element] += block.end - block.start
            selected_sizes[element] += (block.end - block.start) * is_selected[index]
    for index in range(len(data_rows) - 1, -1, -1):
        row = data_rows[index]
        if row:
            table = get_table(page.elements, row)
            is_selected[index] = (
                2 * selected_sizes[row] >= sizes[row]
                or selected_sizes[table] >= _MIN_TABLE_FRACTION * sizes[table]
            )
            if is_selected[index] or header_rows[table]:
                header_rows[table] = row
    for index, row in enumerate(data_rows):
        is_selected[index] |= row != 0 and row == header_rows[get_table(page.elements, row)]


@inline
def _find_optimal_cutoff(probabilities: Floats, sizes: Floats) -> float:
    """Return the cutoff that maximizes the expected F1 score, which is half of that score."""
    cutoff = 0.0
    for _ in range(20):
        total_content = selected_content = selected_size = 0.0
        for row in range(len(probabilities)):
            total_content += probabilities[row] * sizes[row]
            if probabilities[row] >= cutoff:
                selected_content, selected_size = (
                    selected_content + probabilities[row] * sizes[row],
                    selected_size + sizes[row],
                )
        if not selected_content > cutoff * (selected_size + total_content) + 1e-9:
            break
        cutoff = selected_content / (selected_size + total_content)
    return cutoff


@inline
def _fill_gaps(is_selected: BoolArray, flags: IntArray) -> None:
    """Select each run of code, cells, headings and list items between two selected blocks."""
    gap_start = len(is_selected)
    for row in range(len(is_selected)):
        if is_selected[row]:
            for gap_row in range(gap_start, row):
                is_selected[gap_row] = True
            gap_start = row + 1
        elif flags[row] & _BOILERPLATE_FLAGS or not flags[row] & _STRUCTURED_FLAGS:
            gap_start = len(is_selected)
