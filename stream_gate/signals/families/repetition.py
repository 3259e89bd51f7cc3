"""Signals for non-blank lines and paragraphs that are exact duplicates of an earlier one."""

import numpy as np

from stream_gate.jit.decorators import callee, inline, kernel, to_signed
from stream_gate.signals.ratios import safe_divide
from stream_gate.text.hashing import find_first_occurrences, hash_span
from stream_gate.text.paragraphs import split_paragraphs
from stream_gate.text.scan import Indices, Records, Row, Scan
from stream_gate.text.unicode import NEWLINE, Bytes, get_byte

_MAX_VERSE_CHARS, _MAX_VERSE_LINE_CHARS = 800, 55


@kernel
def measure_repeated_lines(scan: Scan, rows: Indices, table: Records) -> None:
    for row in rows:
        doc, output = scan.documents[row], table[row]
        ratios = _compute_repeat_ratios(scan.text, scan.lines[doc.first_line : doc.end_line])
        output.duplicate_line_ratio, output.duplicate_line_char_ratio, _ = ratios


@kernel
def measure_repeated_paragraphs(scan: Scan, rows: Indices, table: Records) -> None:
    for row in rows:
        doc, output = scan.documents[row], table[row]
        ratios = _compute_repeat_ratios(
            scan.text, split_paragraphs(scan.lines[doc.first_line : doc.end_line])
        )
        (
            output.duplicate_paragraph_ratio,
            output.duplicate_paragraph_char_ratio,
            output.refrain_ratio,
        ) = ratios


@callee
def _compute_repeat_ratios(text: Bytes, blocks: Records) -> tuple[float, float, float]:
    """Return the repeated fraction of `blocks` by count and by characters, and refrain ratio."""
    if len(blocks) < 2:
        return 0.0, 0.0, 0.0
    hashes = np.empty(len(blocks), np.uint64)
    for index, block in enumerate(blocks):
        hashes[index] = hash_span(text, block.start, block.end)
    first_indices = find_first_occurrences(hashes)
    block_count = char_count = repeat_count = repeated_chars = 0
    refrain_chars = verse_index = remaining_refrains = 0
    for index, block in enumerate(blocks):
        if block.first_word < block.end_word:
            block_count += 1
            char_count += block.char_count
            if first_indices[index] != index:
                repeat_count += 1
                repeated_chars += block.char_count
                # Up to three repeated stanzas after each new stanza count as a refrain.
                follows_verse = (
                    remaining_refrains > 0
                    and first_indices[index] != verse_index
                    and _is_verse(text, blocks[verse_index])
                )
                if follows_verse and _is_verse(text, block):
                    refrain_chars += block.char_count
                    remaining_refrains -= 1
            else:
                verse_index, remaining_refrains = index, 3
    return (
        safe_divide(repeat_count, block_count, 0.0),
        safe_divide(repeated_chars, char_count, 0.0),
        safe_divide(refrain_chars, char_count, 0.0),
    )


@inline
def _is_verse(text: Bytes, block: Row) -> bool:
    """Return whether `block` has several short multi-word lines, unlike prose or a menu."""
    if block.char_count > _MAX_VERSE_CHARS:
        return False
    line_count = 1
    for offset in range(to_signed(block.start), to_signed(block.end)):
        line_count += get_byte(text, offset) == NEWLINE
    word_count = to_signed(block.end_word - block.first_word)
    return bool(
        line_count > 1
        and word_count >= 3 * line_count
        and block.char_count <= _MAX_VERSE_LINE_CHARS * line_count
    )
