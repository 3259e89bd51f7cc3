"""Finds the images and the link syntax of a Markdown page. The text of each link stays."""

import numpy as np

from stream_gate.cleaning.edits import Edits
from stream_gate.jit.decorators import callee, inline, to_signed
from stream_gate.text.byte_search import find_any_byte
from stream_gate.text.line_roles import FENCED, find_block_roles
from stream_gate.text.scan import Row, Scan
from stream_gate.text.unicode import ASCII_SPACE, LINK_END, WORDLIKE, get_byte

_LEFT_BRACKET, _RIGHT_BRACKET, _LEFT_PAREN, _RIGHT_PAREN = b"[]()"
_IMAGE_PREFIX, _BACKSLASH, _BACKTICK = b"!\\`"
_SYNTAX_BYTES = tuple(b"[]\\`")
_ADDRESS_BYTES = tuple(b"/#:")
# Converters wrap a whole teaser, with its image and paragraphs, in one link.
_MAX_LINK_TEXT_BYTES, _MAX_NESTING = 4000, 16


@callee
def append_link_edits(scan: Scan, row: int, edits: Edits, count: int) -> int:
    """Append edits that reduce `[text](address)` to `text`, and delete images, outside code.

    `edits` has `count` edits so far. Return the new count.
    """
    doc = scan.documents[row]
    if not doc.classes & LINK_END:
        return count
    lines = scan.lines[doc.first_line : doc.end_line]
    block_roles = find_block_roles(scan, lines)
    openers, depth = np.empty(_MAX_NESTING, np.intp), 0
    for line_index, line in enumerate(lines):
        offset = to_signed(line.end if block_roles[line_index] & FENCED else line.start)
        is_code = False
        while offset < line.end:
            offset = find_any_byte(scan.text, offset, to_signed(line.end), _SYNTAX_BYTES)
            byte = get_byte(scan.text, offset)
            offset += 1 + (byte == _BACKSLASH)
            is_code ^= byte == _BACKTICK
            if byte == _LEFT_BRACKET and not is_code:
                depth %= _MAX_NESTING
                openers[depth], depth = offset - 1, depth + 1
            elif byte == _RIGHT_BRACKET and not is_code and depth:
                depth -= 1
                start, text_end = openers[depth], offset - 1
                if get_byte(scan.text, offset) == _LEFT_PAREN:
                    offset, is_link = _parse_address(scan, start, offset, line)
                    if is_link and text_end - start <= _MAX_LINK_TEXT_BYTES:
                        count = _append_edits(scan, (start, text_end, offset), edits, count)
    return count


@inline
def _parse_address(scan: Scan, link_start: int, offset: int, line: Row) -> tuple[int, bool]:
    """Return the end of the parentheses at `offset`, and whether they contain a link's address.

    A call such as `handlers[name](event)` is not a link.
    """
    end, depth = offset + 1, 1
    while depth:
        end = find_any_byte(scan.text, end, to_signed(line.end), (_LEFT_PAREN, _RIGHT_PAREN)) + 1
        if end > line.end:
            return to_signed(line.end), False
        depth += 1 if get_byte(scan.text, end - 1) == _LEFT_PAREN else -1
    has_address = find_any_byte(scan.text, offset, end, _ADDRESS_BYTES) < end
    return end, has_address or not _is_wordlike(scan, link_start - 1)


@inline
def _append_edits(scan: Scan, offsets: tuple[int, int, int], edits: Edits, count: int) -> int:
    start, text_end, end = offsets
    if start and get_byte(scan.text, start - 1) == _IMAGE_PREFIX:
        text_end = start = start - 1
    else:
        edits[count].start, edits[count].end, edits[count].replacement = start, start + 1, 0
        count += 1
    edits[count].start, edits[count].end = text_end, end
    # Adjacent links would otherwise form one word.
    edits[count].replacement = ASCII_SPACE * (get_byte(scan.text, end) == _LEFT_BRACKET)
    return count + 1


@inline
def _is_wordlike(scan: Scan, offset: int) -> bool:
    byte = get_byte(scan.text, max(offset, 0))
    return bool(byte < 0x80 and scan.classes[np.uint64(byte)] & WORDLIKE)
