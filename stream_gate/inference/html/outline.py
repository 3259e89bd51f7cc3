"""Collects the selected blocks, with each block's position in a heading, a list or a table."""

import numpy as np

from stream_gate.inference.html import tags
from stream_gate.inference.html.parser import ParsedPage
from stream_gate.inference.html.tables import IntArray, find_data_rows, get_table
from stream_gate.inference.html.tags import hash_name
from stream_gate.jit.decorators import callee, kernel, make_column_enum
from stream_gate.text.scan import BoolArray, Records
from stream_gate.text.unicode import ASCII_SPACE, Bytes, get_byte

# `table` is 0 outside a data table, and `numeral_type` is 0 outside an ordered list.
OUTLINE_COLUMN = make_column_enum(
    "flags", "block_element", "heading", "table", "cell", "item", "list_depth", "number",
    "numeral_type", "tags",
)  # fmt: skip

_OL = hash_name("ol")


@kernel
def build_outline(page: ParsedPage, is_selected: BoolArray) -> tuple[Bytes, IntArray, int]:
    """Return the selected blocks' NUL-terminated texts, their outline, and the maximum word length.

    The outline has one row per block, indexed by `OUTLINE_COLUMN`. Only ASCII words are measured.
    """
    elements, data_rows = page.elements, find_data_rows(page)
    numbers = _number_list_items(elements)
    text = np.empty(len(page.text) + len(is_selected), np.uint8)
    outline_rows = np.empty((len(is_selected), len(OUTLINE_COLUMN)), np.int64)
    text_size = block_count = max_word_length = 0
    for index, block in enumerate(page.blocks):
        if not is_selected[index]:
            continue
        word_length = 0
        for offset in range(block.start, block.end):
            text[np.uint64(text_size)] = byte = get_byte(page.text, offset)
            text_size, word_length = text_size + 1, (word_length + 1) * (ASCII_SPACE < byte < 0x80)
            max_word_length = max(max_word_length, word_length)
        text[text_size] = 0
        row, element = outline_rows[block_count], elements[block.element]
        text_size, block_count, item = text_size + 1, block_count + 1, elements[element.item]
        parent_list = elements[item.list]
        row[OUTLINE_COLUMN.flags] = element.flags
        row[OUTLINE_COLUMN.block_element] = element.block_element
        row[OUTLINE_COLUMN.heading] = elements[element.heading].key
        row[OUTLINE_COLUMN.table] = get_table(elements, data_rows[index])
        row[OUTLINE_COLUMN.cell] = element.cell
        row[OUTLINE_COLUMN.item] = element.item
        row[OUTLINE_COLUMN.list_depth] = element.list_depth
        row[OUTLINE_COLUMN.number] = numbers[element.item]
        row[OUTLINE_COLUMN.numeral_type] = (
            item.numeral_type or parent_list.numeral_type or ord("1") * (parent_list.key == _OL)
        )
        row[OUTLINE_COLUMN.tags] = block.tags
    return text[:text_size], outline_rows[:block_count], max_word_length


@callee
def _number_list_items(elements: Records) -> IntArray:
    """Return an array that has the number of each list item at the item's index."""
    # At a list's index, it has the item count at first, and then the number of the next item.
    numbers = np.zeros(len(elements), np.int64)
    for index, element in enumerate(elements):
        numbers[element.list] += element.item == index and not element.flags & tags.REMOVED
    for index, element in enumerate(elements):
        if element.list == index:
            default_start = numbers[index] if element.flags & tags.REVERSED else 1
            numbers[index] = element.number if element.flags & tags.HAS_NUMBER else default_start
        elif element.item == index and not element.flags & tags.REMOVED:
            has_value = element.flags & tags.HAS_NUMBER
            numbers[index] = element.number if has_value else numbers[element.list]
            step = -1 if elements[element.list].flags & tags.REVERSED else 1
            numbers[element.list] = numbers[index] + step
    return numbers
