"""Reads the markup that Lexbor serialized into flat arrays of elements and tokens."""

import numpy as np

from stream_gate.inference.hash_table import Keys
from stream_gate.inference.html import tags
from stream_gate.inference.html.tags import get_tag_flags, look_up_name
from stream_gate.inference.html.tokenizer import (
    find_byte,
    has_prefix,
    is_digit,
    read_name,
    skip_whitespace,
    to_byte_array,
)
from stream_gate.jit.decorators import callee, inline, to_signed
from stream_gate.text.scan import Records, Row
from stream_gate.text.unicode import ASCII_SPACE, Bytes, decode_previous_char, get_byte

# Elements are in document order. Index 0 is the root, and also means "none".
ELEMENT_DTYPE = np.dtype(
    [
        ("flags", np.int64),  # Includes the inherited flags.
        ("subtree_flags", np.int64),  # The union of the flags of the element and its descendants.
        ("parent", np.int32),
        ("previous_sibling", np.int32),
        ("end", np.int32),  # The index after its last descendant.
        ("depth", np.int32),
        ("key", np.uint32),
        ("first_name", np.int32),
        ("end_name", np.int32),
        ("text_size", np.int32),  # The number of bytes of text in its subtree, outside links.
        # These two fields ignore removed elements.
        ("child_index", np.int32),
        ("children", np.int32),
        # The nearest element of each kind among the element itself and its ancestors.
        ("block_element", np.int32),
        ("item", np.int32),
        ("list", np.int32),
        ("cell", np.int32),
        ("heading", np.int32),
        ("list_depth", np.int32),  # The number of enclosing lists.
        # As in `TAG_DTYPE`.
        ("number", np.int32),
        ("row_span", np.int32),
        ("numeral_type", np.int32),
    ],
    align=True,
)
# A tag and the text that follows it.
TOKEN_DTYPE = np.dtype(
    [(name, np.int32) for name in ("element", "is_end_tag", "text_start", "text_end")]
)
_NO_BREAK_SPACE = to_byte_array(b"&nbsp;")
_QUESTION_MARKS = tuple(map(ord, "?？؟"))


@callee
def build_tree(markup: Bytes, tag_table: Records) -> tuple[Records, Records]:
    """Return the elements and tokens of `markup`.

    `markup` must be serialized by Lexbor, so that every element is closed and every `<` starts a
    tag.
    """
    max_rows = 1
    for byte in markup:
        max_rows += byte == ord("<")
    elements, tokens = np.empty(max_rows, ELEMENT_DTYPE), np.empty(max_rows, TOKEN_DTYPE)
    _init_element(elements[0], tag_table[0])
    offset, element_count = find_byte(markup, 1, ord("<")), 1  # Skips the doctype.
    token_count = current_index = previous_sibling = 0
    while offset < len(markup):
        token, token_count = tokens[token_count], token_count + 1
        token.is_end_tag = get_byte(markup, offset + 1) == ord("/")
        if token.is_end_tag:
            offset = find_byte(markup, offset, ord(">")) + 1
        else:
            key, tag_row, offset = _read_start_tag(markup, offset)
            element = elements[element_count]
            _init_element(element, tag_table[tag_row if tag_row < len(tag_table) else 0])
            if not tag_row:
                element.key, element.flags = key, get_tag_flags(key)
            _attach_element(elements, element_count, current_index)
            element.previous_sibling, previous_sibling = previous_sibling, 0
            current_index, element_count = element_count, element_count + 1
        token.element, element = current_index, elements[current_index]
        if token.is_end_tag or element.flags & tags.VOID:
            previous_sibling, current_index = current_index, to_signed(element.parent)
            element.end, parent = element_count, elements[current_index]
            parent.subtree_flags |= element.subtree_flags
            parent.text_size += element.text_size
        token.text_start, offset = offset, find_byte(markup, offset, ord("<"))
        token.text_end = offset
        _record_text(elements[current_index], markup, to_signed(token.text_start), offset)
    elements[0].end = element_count
    return elements[:element_count], tokens[:token_count]


@inline
def get_name_flags(name_table: np.ndarray, names: Keys, element: Row) -> int:
    """Return the union of the values in `name_table` of the words in the element's attributes."""
    flags = 0
    for index in range(element.first_name + 1, element.end_name):
        flags |= look_up_name(name_table, to_signed(names[index]))
    return flags


@inline
def get_next_sibling(elements: Records, index: int) -> int:
    end = to_signed(elements[index].end)
    return end if end < len(elements) and elements[end].parent == elements[index].parent else 0


@inline
def _init_element(element: Row, tag: Row) -> None:
    element.flags, element.key = tag.flags, tag.key
    element.first_name, element.end_name = tag.first_name, tag.end_name
    element.number, element.row_span = tag.number, tag.row_span
    element.numeral_type = tag.numeral_type
    element.subtree_flags = element.parent = element.previous_sibling = element.end = 0
    element.depth = element.text_size = element.child_index = element.children = 0
    element.block_element = element.item = element.list = element.cell = element.heading = 0
    element.list_depth = 0


@inline
def _attach_element(elements: Records, index: int, parent_index: int) -> None:
    element, parent = elements[index], elements[parent_index]
    flags = element.flags | tags.BLOCK * (element.flags & tags.DISPLAY_BLOCK != 0)
    element.flags = element.subtree_flags = flags | parent.flags & tags.INHERITED_MASK
    element.parent, element.depth = parent_index, parent.depth + 1
    element.block_element = index if flags & tags.BLOCK else parent.block_element
    element.item = index if flags & tags.ITEM else parent.item
    element.list = index if flags & tags.LIST else parent.list
    element.cell = index if flags & tags.CELL else parent.cell
    element.heading = index if flags & tags.HEADING else parent.heading
    element.list_depth = parent.list_depth + (flags & tags.LIST != 0)


@inline
def _record_text(element: Row, markup: Bytes, offset: int, end: int) -> None:
    offset = skip_whitespace(markup, offset, end)
    if offset < end:
        element.text_size += (end - offset) * (not element.flags & tags.LINK)
        last_offset = end - 1
        while markup[last_offset] <= ASCII_SPACE:
            last_offset -= 1
        element.subtree_flags |= tags.ENDS_WITH_QUESTION * (
            decode_previous_char(markup, last_offset + 1)[0] in _QUESTION_MARKS
        )
        while offset < end:
            if has_prefix(markup, offset, _NO_BREAK_SPACE):
                offset += len(_NO_BREAK_SPACE)
            elif is_digit(get_byte(markup, offset)) or markup[offset] <= ASCII_SPACE:
                offset += 1
            else:
                break
        element.subtree_flags |= tags.HAS_TEXT | tags.HAS_NON_DIGIT * (offset < end)


@inline
def _read_start_tag(markup: Bytes, offset: int) -> tuple[int, int, int]:
    """Return the tag's name key, its row in the tag table, and its end offset."""
    key, offset = read_name(markup, offset + 1, len(markup), 0)
    row, digit_weight = 0, 1
    while offset < len(markup) and get_byte(markup, offset) != ord(">"):
        if is_digit(get_byte(markup, offset)):
            row += (get_byte(markup, offset) - ord("0")) * digit_weight
            digit_weight *= 10
        offset += 1
    return key, row, offset + 1
