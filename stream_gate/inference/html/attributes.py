"""Parses a start tag's attributes: the words of its class, id and role, its flags and numbers."""

import numpy as np

from stream_gate.inference.hash_table import Keys
from stream_gate.inference.html import tags
from stream_gate.inference.html.styles import read_style
from stream_gate.inference.html.tags import build_name_table, extend_key, join_keys, look_up_name
from stream_gate.inference.html.tokenizer import (
    find_byte,
    has_prefix,
    is_digit,
    is_letter,
    peek_byte,
    read_name,
    skip_whitespace,
    to_byte_array,
)
from stream_gate.jit.decorators import inline
from stream_gate.text.scan import Row
from stream_gate.text.unicode import ASCII_SPACE, Bytes, get_byte

TAG_DTYPE = np.dtype(
    [
        ("flags", np.int64),
        ("key", np.uint32),
        ("name_offset", np.int32),
        ("first_name", np.int32),
        ("end_name", np.int32),
        ("number", np.int32),  # The value of `start`, `value` or `colspan`.
        ("row_span", np.int32),
        ("numeral_type", np.int32),  # The character of a list's or an item's `type`, or 0.
        ("id_slot", np.int32),  # The index of its id in the table of link and toggle targets, or 0.
        # The value of an attribute that holds text, such as a `meta` tag's `content`.
        ("text_start", np.int32),
        ("text_end", np.int32),
    ]
)

MAX_NAMES_PER_ELEMENT = 24
TARGET_SLOT_COUNT = 2**16

(
    _NAMES, _ID, _STYLE, _HREF, _TARGET, _HIDDEN, _ARIA_HIDDEN, _TYPE, _NUMBER, _ROW_SPAN, _TEXT,
) = range(1, 12)  # fmt: skip
_KIND_MASK = 15
# Each value is one of the kinds above, or a flag that the attribute sets regardless of its value.
_ATTRIBUTE_TABLE = build_name_table(
    {
        _NAMES: "class role itemprop itemtype name property data-testid ac:name",
        _ID: "id",
        _STYLE: "style",
        _HREF: "href",
        _TARGET: "aria-controls data-target data-bs-target",
        _HIDDEN: "hidden",
        _ARIA_HIDDEN: "aria-hidden",
        _TYPE: "type",
        _NUMBER: "start value colspan",
        _ROW_SPAN: "rowspan",
        _TEXT: "content datetime ri:content-title ri:filename",
        tags.REVERSED: "reversed",
        tags.OPEN: "open",
        tags.TOGGLE: "aria-controls aria-expanded data-toggle data-bs-toggle onclick",
        tags.REVEALABLE: """aria-labelledby data-state data-tab shadowroot shadowrootmode v-else
            v-for v-if v-show v-slot x-cloak x-for x-if x-show""",
        tags.ANIMATED: "data-aos data-framer-appear-id data-w-id data-wow-delay",
    }
)
_STREAMED_ID_PREFIX, _TEX_TYPE, _UNTIL_FOUND = map(
    to_byte_array, (b"S:", b"math/tex", b"until-found")
)
_NUMERAL_TYPES = tuple(b"1aAiI")
_MAX_NUMBER = 10**9


@inline
def read_attributes(html: Bytes, offset: int, tag: Row, names: Keys, targets: Bytes) -> int:
    """Parse the attributes at `offset` into `tag`, and return the offset of the tag's `>`.

    Name keys are appended to `names` at `tag.end_name`. The ids that the tag links to or toggles
    are marked in `targets`.
    """
    while offset < len(html) and get_byte(html, offset) != ord(">"):
        if get_byte(html, offset) <= ASCII_SPACE or get_byte(html, offset) == ord("/"):
            offset += 1
            continue
        # A leading `=` is part of the name.
        key, offset = read_name(html, offset + (html[offset] == ord("=")), len(html), ord("="))
        start, end, offset = _read_value(html, offset)
        entry = look_up_name(_ATTRIBUTE_TABLE, key)
        kind = entry & _KIND_MASK
        tag.flags |= entry & ~_KIND_MASK
        if kind in (_NAMES, _ID):
            _append_name_keys(html, start, end, tag, names)
        if kind > _NAMES:
            _apply_attribute(kind, html, start, end, tag, targets)
    return offset


@inline
def _apply_attribute(  # noqa: C901 (one branch for each kind of attribute)
    kind: int, html: Bytes, start: int, end: int, tag: Row, targets: Bytes
) -> None:
    value = html[start:end]
    first_byte = peek_byte(value, 0)
    if kind == _HREF:
        tag.flags |= tags.LINK | tags.FRAGMENT_LINK * (first_byte == ord("#"))
    if kind == _TARGET or (kind == _HREF and first_byte == ord("#")):
        targets[_get_target_slot(value)] = True
    elif kind == _ID:
        tag.id_slot = _get_target_slot(value)
        tag.flags |= tags.STREAMED * has_prefix(value, 0, _STREAMED_ID_PREFIX)
    elif kind == _STYLE:
        flags, numeral_type = read_style(value)
        tag.flags |= flags | tags.HIDDEN * (flags & tags.DISPLAY_NONE != 0)
        tag.numeral_type = numeral_type or tag.numeral_type
    elif kind == _HIDDEN:
        tag.flags |= tags.HIDDEN | tags.DISPLAY_NONE * (not has_prefix(value, 0, _UNTIL_FOUND))
    elif kind == _ARIA_HIDDEN and first_byte == ord("t"):
        tag.flags |= tags.HIDDEN | tags.ARIA_HIDDEN
    elif kind == _TYPE:
        tag.flags |= tags.FORMULA * has_prefix(value, 0, _TEX_TYPE)
        if len(value) == 1 and first_byte in _NUMERAL_TYPES and not tag.numeral_type:
            tag.numeral_type = first_byte
    elif kind == _NUMBER:
        tag.number, is_valid = _parse_integer(value)
        tag.flags |= tags.HAS_NUMBER * is_valid
    elif kind == _ROW_SPAN:
        row_span, is_valid = _parse_integer(value)
        if is_valid and row_span >= 0:
            tag.row_span = row_span or _MAX_NUMBER  # 0 means all remaining rows.
    elif kind == _TEXT:
        tag.text_start, tag.text_end = start, end


@inline
def _read_value(html: Bytes, offset: int) -> tuple[int, int, int]:
    """Return the start and end of the attribute value at `offset`, and the offset after it."""
    offset = skip_whitespace(html, offset, len(html))
    if peek_byte(html, offset) != ord("="):
        return offset, offset, offset
    start = end = skip_whitespace(html, offset + 1, len(html))
    if start < len(html) and (html[start] == ord('"') or html[start] == ord("'")):
        end = find_byte(html, start + 1, get_byte(html, start))
        return start + 1, end, min(end + 1, len(html))
    while end < len(html) and get_byte(html, end) > ASCII_SPACE and get_byte(html, end) != ord(">"):
        end += 1
    return start, end, end


@inline
def _get_target_slot(value: Bytes) -> int:
    """Return the slot, which is never 0, of the id or `#id` in `value`."""
    key = read_name(value, int(peek_byte(value, 0) == ord("#")), len(value), 0)[0]
    return 1 + key % (TARGET_SLOT_COUNT - 1)


@inline
def _parse_integer(value: Bytes) -> tuple[int, bool]:
    """Return the integer that `value` starts with, and whether there is one."""
    offset = skip_whitespace(value, 0, len(value))
    sign = -1 if peek_byte(value, offset) == ord("-") else 1
    start = offset = offset + (sign < 0 or peek_byte(value, offset) == ord("+"))
    number = 0
    while is_digit(peek_byte(value, offset)):
        number = min(number * 10 + get_byte(value, offset) - ord("0"), _MAX_NUMBER)
        offset += 1
    return sign * number, offset > start


@inline
def _read_next_word(html: Bytes, offset: int, end: int) -> tuple[int, int, int]:
    """Return the key, length and end offset of the next word. `mainNav` is two words."""
    while offset < end and not is_letter(get_byte(html, offset)):
        offset += 1
    key, start, is_previous_lowercase = 0, offset, False
    while offset < end and is_letter(get_byte(html, offset)):
        byte = get_byte(html, offset)
        if is_previous_lowercase and byte < ord("a"):
            break
        key, is_previous_lowercase = extend_key(key, byte | 0x20), byte >= ord("a")
        offset += 1
    return key, offset - start, offset


@inline
def _append_name_keys(html: Bytes, offset: int, end: int, tag: Row, names: Keys) -> None:
    """Append the key of each word, and of each joined bigram such as `entry-content`."""
    previous_key, name_count, max_count = 0, tag.end_name, tag.first_name + MAX_NAMES_PER_ELEMENT
    while offset < end and name_count < max_count:
        is_joined = get_byte(html, offset) > ASCII_SPACE
        key, length, offset = _read_next_word(html, offset, end)
        if length > 1:
            names[name_count] = key
            name_count += 1
            if previous_key and is_joined and name_count < max_count:
                names[name_count] = join_keys(previous_key, key)
                name_count += 1
        previous_key = key if length > 1 else 0
    tag.end_name = name_count
