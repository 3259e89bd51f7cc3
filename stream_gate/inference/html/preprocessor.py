"""Reduces a page to the markup that the parser needs, so that parsing is fast and linear-time.

The HTML standard's algorithm is quadratic in nesting depth, attribute count and unclosed formatting
tags. The output therefore has no scripts, no original attributes, no formatting tags except `a`,
and no deep nesting. Each start tag is written as `<div n=7>`, where 7 is its row in the tag table.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.inference.hash_table import Keys
from stream_gate.inference.html import tags
from stream_gate.inference.html.attributes import (
    MAX_NAMES_PER_ELEMENT,
    TAG_DTYPE,
    TARGET_SLOT_COUNT,
    read_attributes,
)
from stream_gate.inference.html.tags import get_tag_flags, hash_names
from stream_gate.inference.html.tokenizer import (
    MAX_NAME_LENGTH,
    find_byte,
    find_bytes,
    find_end_tag,
    find_foreign_end,
    find_script_end,
    has_prefix,
    is_letter,
    peek_byte,
    peek_tag,
    read_name,
    skip_comment,
    skip_whitespace,
    to_byte_array,
)
from stream_gate.jit.decorators import callee, inline, kernel, to_signed
from stream_gate.text.scan import Records, Row
from stream_gate.text.unicode import ASCII_SPACE, NEWLINE, Bytes, get_byte

MAX_DEPTH = 200  # A deeper element becomes a sibling of its parent, as in browsers.
# After this many start tags, the text is kept and the markup is dropped.
MAX_TAGS = 150_000
# After this many omitted end tags, write them explicitly, because the parser may have left those
# elements open.
_MAX_OMITTED_END_TAGS = 200
_MAX_BYTES_PER_TAG = 2 * MAX_NAME_LENGTH + 16  # The start tag plus the end tag.

_BODY, _BR, _DIV, _META, _P, _PLAINTEXT, _SCRIPT, _STYLE, _TEMPLATE, _TIME, _TITLE = hash_names(
    "body br div meta p plaintext script style template time title"
)
_XMP, _DESCRIPTION, _CONFLUENCE_LINK = hash_names("xmp description ac:link")
_CDATA_PARENTS = hash_names("ac:plain-text-body ac:plain-text-link-body")
_PROLOGUE, _SPAN, _LINE_BREAK, _ROW_ATTRIBUTE, _ESCAPED_LESS_THAN, _ESCAPED_AMPERSAND = map(
    to_byte_array, (b"<!doctype html><body>", b"span", b"<br>", b" n=", b"&lt;", b"&amp;")
)
_XML_DECLARATION, _CDATA_START, _CDATA_END = map(to_byte_array, (b"<?xml", b"<![CDATA[", b"]]>"))
# An element with one of these flags ends at its end tag even if it contains an unclosed block.
_STRICT_END_FLAGS = (
    tags.DISPLAY_NONE | tags.INVISIBLE | tags.ZERO_FONT_SIZE | tags.STRUCK | tags.DISPLAY_INLINE
)


class SimplifiedHtml(NamedTuple):
    markup: Bytes
    tags: Records  # Row 0 represents the elements that the parser inserts.
    # For each tag, the keys of its name and of the words in its class, id and role.
    names: Keys
    description: Bytes  # The content of the page's `meta` description.
    # For each formula: its offset in `markup`, where it is left empty, and its span in the page.
    formulas: NDArray[np.int64]


@kernel
def simplify_html(html: Bytes) -> SimplifiedHtml:  # noqa: C901 (one pass, with a branch for each kind of token)
    """Return the simplified markup of the UTF-8 `html`, with its tag table and name keys."""
    max_tags = min(len(html) // 3 + 2, MAX_TAGS)
    output = np.empty(
        len(_PROLOGUE) + len(_ESCAPED_AMPERSAND) * len(html) + _MAX_BYTES_PER_TAG * max_tags,
        np.uint8,
    )
    tag_table = np.empty(max_tags + 1, TAG_DTYPE)
    names = np.empty(MAX_NAMES_PER_ELEMENT * (max_tags + 1), np.uint32)
    formulas, targets = np.empty((max_tags, 3), np.int64), np.zeros(TARGET_SLOT_COUNT, np.uint8)
    stack = np.zeros(MAX_DEPTH + 1, np.int64)  # Row 0, then the rows of the open elements.
    _init_tag(tag_table[0], 0, 0, 0)
    output_size, tag_count = _write_bytes(output, 0, _PROLOGUE), 1
    offset = name_count = depth = omitted_count = block_boundary = formula_count = 0
    template_depth = template_start = 0
    description = html[:0]
    is_xml = has_prefix(html, find_byte(html, 0, ord("<")), _XML_DECLARATION)
    # The number of bytes that failed end-tag searches may scan in total.
    search_budget = 4 * len(html)
    while offset < len(html):
        parent, tag, tag_start = tag_table[stack[depth]], tag_table[tag_count], offset
        if get_byte(html, offset) != ord("<"):
            offset, output_size = _copy_text(html, offset, output, output_size, parent.flags)
            continue
        is_end_tag = peek_byte(html, offset + 1) == ord("/")
        name_offset = offset + 1 + is_end_tag
        if not is_letter(peek_byte(html, name_offset)):
            offset, output_size = _copy_non_tag(
                html, offset, output, output_size, is_xml or parent.key in _CDATA_PARENTS
            )
            continue
        key, offset = read_name(html, name_offset, min(name_offset + MAX_NAME_LENGTH, len(html)), 0)
        _init_tag(tag, key, name_offset, name_count)
        names[name_count], tag.end_name = key, name_count + 1
        offset = read_attributes(html, offset, tag, names, targets) + 1
        # An `a` element is a link only if it has `href`.
        flags = tag.flags | get_tag_flags(key) & ~(0 if is_end_tag else tags.LINK)
        flags |= parent.flags & tags.PRE
        if key == _DIV and flags & tags.DISPLAY_INLINE:
            flags &= ~(tags.BLOCK | tags.NATIVE)
        is_self_closing = html[offset - 2] == ord("/") and not flags & tags.NATIVE
        tag_table[0].flags |= tags.HAS_SCRIPT * (key == _SCRIPT)
        if key == _META and _DESCRIPTION in names[name_count : tag.end_name]:
            description = html[tag.text_start : tag.text_end]

        # For an element whose content is not parsed here, move `offset` to the content's end.
        content_start = offset = min(offset, len(html))
        if flags & (tags.SKIP_CONTENT | tags.RAW_TEXT | tags.FOREIGN) and not is_end_tag:
            # HTML ignores the `/` of `<script/>`, but XML does not.
            if is_self_closing and (is_xml or not flags & tags.RAW_TEXT):
                continue
            # Any other element without an end tag is treated as empty, to keep the text after it.
            extends_to_end = key in (_SCRIPT, _STYLE, _PLAINTEXT, _XMP) and not is_self_closing
            if extends_to_end or search_budget > 0:
                offset = _find_content_end(html, offset, key, flags)
            if offset == len(html) and not extends_to_end:
                offset, search_budget = content_start, search_budget - len(html)
            if offset == content_start:
                continue
            is_self_closing = False
        is_formula = flags & tags.FORMULA and offset > content_start

        if key == _TEMPLATE and not is_self_closing:
            if template_depth:
                template_depth += -1 if is_end_tag else 1
                output_size = template_start
                continue
            if not (is_end_tag or flags & tags.REVEALABLE):
                template_depth, template_start = 1, output_size
        if template_depth or (flags & (tags.IGNORED | tags.SKIP_CONTENT) and not is_formula):
            continue
        if is_self_closing:
            # Confluence stores a date, and the title of a link without a body, in an attribute.
            if key == _TIME or (
                tag.text_end and peek_tag(html, offset) == (_CONFLUENCE_LINK, True)
            ):
                text = html[tag.text_start : tag.text_end]
                output_size = _write_escaped(output, output_size, text, False)
            continue
        if tag_count == max_tags:
            output[output_size] = NEWLINE if flags & tags.BLOCK else ASCII_SPACE
            output_size += flags & (tags.BLOCK | tags.LINK) != 0
            continue

        target_depth = _find_depth_after_closing(tag_table, stack, depth, key, flags, is_end_tag)
        if is_end_tag and target_depth == depth:
            if key in (_P, _BR):  # The standard inserts an empty element.
                output_size = _write_bytes(output, output_size, _LINE_BREAK)
                tag.end_name, tag_count = name_count, tag_count + 1
            continue
        boundary_flags = tag_table[stack[target_depth + 1]].flags if is_end_tag else flags
        is_block_boundary = boundary_flags & tags.BLOCK and not parent.flags & tags.PRE
        # Drop whitespace between blocks, to save the parser a text node.
        if (
            is_block_boundary
            and skip_whitespace(output, block_boundary, output_size) == output_size
        ):
            output_size = block_boundary
        is_strict_end = is_end_tag and boundary_flags & _STRICT_END_FLAGS
        while depth > target_depth:
            row, depth = stack[depth], depth - 1
            if (
                is_strict_end
                or (is_end_tag and depth == target_depth)
                or omitted_count > _MAX_OMITTED_END_TAGS
                or not tag_table[row].flags & tags.NATIVE
            ):
                output_size = _write_tag(output, output_size, html, tag_table, row, True)
            else:
                omitted_count += 1
        if not is_end_tag:
            if depth == MAX_DEPTH:
                output_size = _write_tag(output, output_size, html, tag_table, stack[depth], True)
                depth -= 1
            # Ignore the classes of `body`, which describe the site and not the block.
            tag.flags, tag.end_name = flags, name_count if key == _BODY else tag.end_name
            output_size = _write_tag(output, output_size, html, tag_table, tag_count, False)
            if not flags & tags.VOID:
                depth += 1
                stack[depth] = tag_count
            tag_count, name_count = tag_count + 1, to_signed(tag.end_name)
        block_boundary = output_size if is_block_boundary else block_boundary
        if offset > content_start:
            if is_formula:
                formula = formulas[formula_count]
                formula[0], formula[1], formula[2] = output_size, tag_start, offset
                formula_count += 1
            else:
                text = html[content_start:offset]
                output_size = _write_escaped(output, output_size, text, key != _TITLE)
            output_size = _write_tag(output, output_size, html, tag_table, stack[depth], True)
            depth -= 1
    for tag in tag_table[:tag_count]:
        tag.flags |= tags.REVEALABLE * targets[tag.id_slot]
    return SimplifiedHtml(
        output[: template_start if template_depth else output_size],
        tag_table[:tag_count],
        names[:name_count],
        description,
        formulas[:formula_count],
    )


@inline
def _init_tag(tag: Row, key: int, name_offset: int, name_count: int) -> None:
    tag.key, tag.name_offset, tag.row_span = key, name_offset, 1
    tag.first_name = tag.end_name = name_count
    tag.flags = tag.number = tag.numeral_type = tag.id_slot = tag.text_start = tag.text_end = 0


@inline
def _copy_text(
    html: Bytes, offset: int, output: Bytes, output_size: int, flags: int
) -> tuple[int, int]:
    """Copy the text up to the next `<`. Return the new `offset` and `output_size`."""
    end = find_byte(html, offset, ord("<"))
    if html[offset] == NEWLINE and not flags & (tags.PRE | tags.CELL):
        offset = skip_whitespace(html, offset, end) - 1  # Indentation would slow the parser down.
    return end, _write_bytes(output, output_size, html[offset:end])


@callee
def _copy_non_tag(
    html: Bytes, offset: int, output: Bytes, output_size: int, allows_cdata: bool
) -> tuple[int, int]:
    """Process a `<` that does not start a tag. Return the new `offset` and `output_size`."""
    if allows_cdata and has_prefix(html, offset, _CDATA_START):
        end = find_bytes(html, offset, _CDATA_END)
        text = html[offset + len(_CDATA_START) : end]
        return end + len(_CDATA_END), _write_escaped(output, output_size, text, True)
    end = skip_comment(html, offset)
    if end > offset:
        return end, output_size
    return offset + 1, _write_bytes(output, output_size, _ESCAPED_LESS_THAN)


@inline
def _find_content_end(html: Bytes, offset: int, key: int, flags: int) -> int:
    if key == _SCRIPT:
        return find_script_end(html, offset)
    if flags & tags.FOREIGN:
        return find_foreign_end(html, offset, key)
    return len(html) if key == _PLAINTEXT else find_end_tag(html, offset, key)


@inline
def _find_depth_after_closing(
    tag_table: Records, stack: np.ndarray, depth: int, key: int, flags: int, is_end_tag: bool
) -> int:
    """Return the number of elements that remain open after this tag closes elements."""
    if is_end_tag or flags & tags.OPTIONAL_END_TAG:
        is_blocked = False
        for level in range(depth, 0, -1):
            tag = tag_table[stack[level]]
            if tag.key == key or (is_end_tag and tag.flags & flags & tags.HEADING):
                return level - 1 if not is_blocked or tag.flags & _STRICT_END_FLAGS else depth
            # Only a block's end tag can implicitly close a block that requires an end tag.
            requires_end_tag = tag.flags & tags.BLOCK and not tag.flags & tags.OPTIONAL_END_TAG
            if requires_end_tag and not (is_end_tag and flags & (tags.BLOCK | tags.LINK)):
                if not is_end_tag:
                    break
                is_blocked = True
    return depth


@inline
def _write_bytes(output: Bytes, output_size: int, source: Bytes) -> int:
    for offset in range(len(source)):
        output[np.uint64(output_size + offset)] = get_byte(source, offset)
    return output_size + len(source)


@callee
def _write_escaped(output: Bytes, output_size: int, text: Bytes, escapes_ampersands: bool) -> int:
    for byte in text:
        if byte == ord("<"):
            output_size = _write_bytes(output, output_size, _ESCAPED_LESS_THAN)
        elif byte == ord("&") and escapes_ampersands:
            output_size = _write_bytes(output, output_size, _ESCAPED_AMPERSAND)
        else:
            output[output_size], output_size = byte, output_size + 1
    return output_size


@inline
def _write_tag(
    output: Bytes, output_size: int, html: Bytes, tag_table: Records, row: int, is_end_tag: bool
) -> int:
    output[output_size], output[output_size + 1] = ord("<"), ord("/")
    output_size += 1 + is_end_tag
    if tag_table[row].flags & tags.NATIVE:
        start = to_signed(tag_table[row].name_offset)
        end = read_name(html, start, min(start + MAX_NAME_LENGTH, len(html)), 0)[1]
        output_size = _write_bytes(output, output_size, html[start:end])
    else:
        output_size = _write_bytes(output, output_size, _SPAN)
    if not is_end_tag:
        output_size = _write_bytes(output, output_size, _ROW_ATTRIBUTE)
        while row:  # Write the least significant digit first.
            output[output_size] = ord("0") + row % 10
            output_size, row = output_size + 1, row // 10
    output[output_size] = ord(">")
    return output_size + 1
