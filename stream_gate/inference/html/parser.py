"""Parses a page with Lexbor, and splits its text into blocks, such as paragraphs and cells."""

from typing import NamedTuple

import numpy as np
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from stream_gate.inference.hash_table import Keys
from stream_gate.inference.html import inline_markup, tags
from stream_gate.inference.html.formulas import insert_formulas
from stream_gate.inference.html.preprocessor import simplify_html
from stream_gate.inference.html.tags import hash_names
from stream_gate.inference.html.tokenizer import find_byte, to_byte_array
from stream_gate.inference.html.tree import build_tree
from stream_gate.inference.html.visibility import mark_undisplayed_elements
from stream_gate.jit.decorators import callee, inline, kernel, to_signed
from stream_gate.jit.struct_reference import pass_by_reference
from stream_gate.text import unicode
from stream_gate.text.scan import Records, Row
from stream_gate.text.unicode import ASCII_SPACE, NEWLINE, Bytes, CodePointTable, get_byte

BLOCK_DTYPE = np.dtype(
    [
        ("start", np.int32),  # A byte offset into `ParsedPage.text`.
        ("end", np.int32),
        ("element", np.int32),  # The deepest element that contains the entire block.
        ("linked", np.int32),  # The number of bytes inside links.
        ("bold", np.int32),
        ("links", np.int32),
        ("images", np.int32),  # Counted from the end of the previous block.
        ("tags", np.int32),
    ]
)

_BR, _IMG = hash_names("br img")
_SCRIPT_FLAGS = tags.SUPERSCRIPT | tags.SUBSCRIPT
_STANDALONE_FLAGS = tags.LINK | tags.CONTROL | tags.TIME
_STOP_CLASSES = unicode.TERMINAL | unicode.CLAUSE_END


@pass_by_reference
class ParsedPage(NamedTuple):
    text: Bytes  # The concatenated texts of the blocks, with the markers of `inline_markup`.
    blocks: Records
    elements: Records
    names: Keys
    description: Bytes


def parse_html(html: str) -> ParsedPage:
    encoded_html = html.encode(errors="ignore")
    simplified_html = simplify_html(to_byte_array(encoded_html))
    tree = LexborHTMLParser(
        insert_formulas(simplified_html, encoded_html), options=LexborDocumentOptions.WO_EVENTS
    )
    markup = to_byte_array((tree.html or "").encode())
    del tree
    text, blocks, elements = _split_into_blocks(
        markup, simplified_html.tags, simplified_html.names, unicode.get_class_table()
    )
    return ParsedPage(text, blocks, elements, simplified_html.names, simplified_html.description)


def get_block_texts(page: ParsedPage, blocks: Records) -> list[str]:
    text = page.text.tobytes()
    spans = zip(blocks["start"].tolist(), blocks["end"].tolist(), strict=True)
    return [text[start:end].decode(errors="ignore").rstrip() for start, end in spans]


@kernel
def _split_into_blocks(  # noqa: C901 (one pass, with a branch for each kind of element)
    markup: Bytes, tag_table: Records, names: Keys, classes: CodePointTable
) -> tuple[Bytes, Records, Records]:
    """Return the displayed text, the blocks and the elements of Lexbor's `markup`."""
    elements, tokens = build_tree(markup, tag_table)
    mark_undisplayed_elements(elements, names)
    # Each token adds no more separators and markers than its tag has bytes, plus one.
    text = np.empty(len(markup) + len(tokens), np.uint8)
    blocks = np.empty(len(tokens) + 1, BLOCK_DTYPE)
    _init_block(blocks[0], 0)
    text_size = block_count = common_ancestor = 0
    # The last element that ended since the previous text, and the first that started after it.
    left_index = right_index = 0
    for token in tokens:
        element, block = elements[token.element], blocks[block_count]
        parent_flags = elements[element.parent].flags
        is_closed = token.is_end_tag or element.flags & tags.VOID
        current_index = to_signed(element.parent if is_closed else token.element)
        if not element.flags & tags.REMOVED:
            if elements[current_index].depth < elements[common_ancestor].depth:
                common_ancestor = current_index
            if element.flags & _SCRIPT_FLAGS and not element.subtree_flags & (
                tags.BLOCK | tags.PRE & ~parent_flags
            ):
                text[text_size] = _get_script_marker(element, token.is_end_tag != 0)
                text_size += 1
                block.end = text_size if token.is_end_tag and block.end > block.start else block.end
            elif parent_flags & tags.PRE:
                is_line_start = text_size == block.start or text[text_size - 1] == NEWLINE
                if element.flags & tags.BLOCK and (element.key == _BR or not is_line_start):
                    text[text_size], text_size = NEWLINE, text_size + 1
            elif element.flags & (tags.BLOCK | tags.PRE):
                text_size = to_signed(block.end)
                if block.end > block.start:
                    block_count += 1
                    block = blocks[block_count]
                    _init_block(block, text_size)
            if token.is_end_tag:
                left_index, right_index = to_signed(token.element), 0
            else:
                right_index = right_index or to_signed(token.element)
                block.tags += 1
                block.images += element.key == _IMG
                block.links += element.flags & ~parent_flags & tags.LINK != 0

        flags = elements[current_index].flags
        if token.text_start == token.text_end or flags & (tags.REMOVED | tags.TEXT_HIDDEN):
            continue
        source = markup[token.text_start : token.text_end]
        if left_index and right_index and text_size > block.start:
            left, right = elements[left_index], elements[right_index]
            in_code = elements[left.parent].flags & tags.CODE
            if not in_code and _are_spaced(left, right, text[:text_size], source, names, classes):
                text[text_size], text_size = ASCII_SPACE, text_size + 1
        left_index = right_index = 0
        previous_size = text_size
        text_size = _copy_text(source, text, block.start, text_size, flags & tags.PRE != 0)
        added_size = text_size - previous_size
        if added_size > (added_size > 0 and text[previous_size] == ASCII_SPACE):
            if flags & tags.STRUCK:
                text_size = _mark_struck_text(text, previous_size, text_size)
            block.element = current_index if block.end == block.start else common_ancestor
            block.end, common_ancestor = text_size, to_signed(block.element)
            block.linked += added_size * (flags & tags.LINK != 0)
            block.bold += added_size * (flags & tags.BOLD != 0)
    return text[:text_size], blocks[:block_count], elements


@inline
def _init_block(block: Row, offset: int) -> None:
    block.start = block.end = offset
    block.element = block.linked = block.bold = block.links = block.images = block.tags = 0


@inline
def _get_script_marker(element: Row, is_end_tag: bool) -> int:
    if is_end_tag:
        return inline_markup.SCRIPT_END
    if element.flags & tags.SUBSCRIPT:
        return inline_markup.SUBSCRIPT_START
    is_note = element.subtree_flags & tags.FRAGMENT_LINK
    return inline_markup.NOTE_START if is_note else inline_markup.SUPERSCRIPT_START


@callee
def _mark_struck_text(text: Bytes, start: int, end: int) -> int:
    """Enclose `text[start:end]` in markers, and return its new end."""
    for offset in range(end, start, -1):
        text[offset] = text[offset - 1]
    text[start], text[end + 1] = inline_markup.STRUCK_START, inline_markup.STRUCK_END
    return end + 2


@callee
def _are_spaced(
    left: Row, right: Row, before: Bytes, after: Bytes, names: Keys, classes: CodePointTable
) -> bool:
    """Return whether a style sheet probably separates two adjacent inline elements.

    It can do so only for links and for elements with a class. `before` and `after` are their texts.
    """
    if (left.flags | right.flags) & (tags.PRE | _SCRIPT_FLAGS):
        return False
    last_class = classes[unicode.decode_previous_char(before, len(before))[0]]
    next_class = classes[unicode.decode_char(after, 0)[0]]
    if before[-1] <= ASCII_SPACE or not next_class & (unicode.LETTER | unicode.NUMBER):
        return False
    left_flags, right_flags = left.subtree_flags, right.subtree_flags
    if left_flags & _STANDALONE_FLAGS and right_flags & _STANDALONE_FLAGS:
        return True
    if left.end_name <= left.first_name + 1 and right.end_name <= right.first_name + 1:
        return False
    if left.flags & right.flags & tags.CODE:
        return True
    if next_class & unicode.UPPER:
        return bool(last_class & (unicode.LOWER | unicode.NUMBER | _STOP_CLASSES))
    # Editors split words and numbers into spans that have the same class.
    if names[max(left.end_name - 1, 0)] == names[max(right.end_name - 1, 0)]:
        return False
    if next_class & unicode.NUMBER:
        return bool(last_class & (unicode.LOWER | unicode.NUMBER) or before[-1] == ord(":"))
    return bool(last_class & (unicode.NUMBER | unicode.CLAUSE_END))


@inline
def _copy_text(
    source: Bytes, text: Bytes, start: int, text_size: int, preserve_whitespace: bool
) -> int:
    """Append `source` to the block at `start` in `text`, and return the new `text_size`."""
    offset = 0
    while offset < len(source):
        byte = get_byte(source, offset)
        if byte == ord("&"):  # Lexbor emits only &amp; &lt; &gt; and &nbsp;
            letter = get_byte(source, offset + 1)
            if letter == ord("l"):
                byte = ord("<")
            elif letter != ord("a"):
                byte = ord(">") if letter == ord("g") else ASCII_SPACE
            offset = find_byte(source, offset, ord(";"))
        offset += 1
        if byte <= ASCII_SPACE and not (
            preserve_whitespace and byte in (ASCII_SPACE, NEWLINE, ord("\t"))
        ):
            if text_size == start or get_byte(text, text_size - 1) == ASCII_SPACE:
                continue
            byte = ASCII_SPACE
        text[np.uint64(text_size)] = byte
        text_size += 1
    return text_size
