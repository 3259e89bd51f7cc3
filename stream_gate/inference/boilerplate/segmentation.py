"""Splits a document, or evenly spaced windows of it, into layout-independent segments.

A block is one line, or several hard-wrapped lines. Blank lines and Markdown syntax are skipped. A
segment is a short block, or about one sentence of a long block.
"""

from typing import NamedTuple

import numpy as np

from stream_gate.jit.decorators import callee, inline, kernel, to_signed
from stream_gate.text.line_roles import FENCED, classify_line, find_block_roles, find_line_index
from stream_gate.text.scan import WORD_DTYPE, Records, Row, Scan, make_record_dtype, scan_word
from stream_gate.text.unicode import DAMAGED, LINK_END, TERMINAL, WORDLIKE, get_byte

# `first` and `end` index the terms, which are the sampled words without Markdown syntax.
# `block_words` includes the block's words outside the window. `roles` has the role flags of the
# block's first line.
SEGMENT_DTYPE = make_record_dtype(
    "first", "end", "block_first", "block_end", "block_words", "roles"
)
# A flag in a term's `classes`: the term is part of a Markdown link's text.
LINK_TEXT = 1 << 31


class SamplingConfig(NamedTuple):
    """The number and size of the evenly spaced windows to sample from a document.

    Menus and footers are at the start and end of a document, so one window is split between the
    two. If `window_count` is 1, the window is at the start.
    """

    window_count: int
    words_per_window: int


# Scoring reads at most this many words, to bound memory use. Spans cover the full text.
MAX_SCORED_WORDS = 200_000
MAX_SCORED_SAMPLE, FULL_TEXT_SAMPLE = SamplingConfig(1, MAX_SCORED_WORDS), SamplingConfig(1, 2**31)

# A window shifts or grows by up to this many words to align with a line boundary.
_ALIGNMENT_WORDS = 8
_MAX_LINK_LENGTH = 60
_MIN_SENTENCE_WORDS = 8
_MAX_SEGMENT_WORDS = 24
_MIN_TAIL_WORDS = 4
# Above this count, adjacent blocks are merged, to bound the memory use per document.
_MAX_SEGMENTS = 50_000

_MIN_WRAP_WIDTH, _MAX_WRAP_WIDTH = 40, 132
_IS_MARKUP = np.array([chr(byte) in "#>*+-=|`~:_" for byte in range(256)])
_PIPE, _LEFT_BRACKET, _RIGHT_BRACKET, _LEFT_PAREN, _RIGHT_PAREN, _IMAGE_PREFIX, _QUOTE = b'|[]()!"'


def get_segment_lengths(segments: Records) -> Records:
    return np.asarray(segments["end"] - segments["first"], np.float32)


@inline
def compute_coverage(doc: Row, sampling_config: SamplingConfig) -> float:
    """Return the fraction of `doc` that `sampling_config` reads, or 1.0 if it would skip little."""
    word_count = to_signed(doc["end_word"] - doc["first_word"])
    if word_count <= sampling_config.window_count * (
        sampling_config.words_per_window + 2 * _ALIGNMENT_WORDS + 1
    ):
        return 1.0
    return sampling_config.window_count * sampling_config.words_per_window / word_count


@kernel
def segment_document(
    scan: Scan, doc: Row, sampling_config: SamplingConfig
) -> tuple[Records, Records]:
    """Return the terms and segments of the windows that `sampling_config` selects from `doc`."""
    lines = scan.lines[doc.first_line : doc.end_line]
    word_count = to_signed(doc.end_word - doc.first_word)
    window_count, window_size = (
        (1, word_count)
        if compute_coverage(doc, sampling_config) == 1
        else (sampling_config.window_count, sampling_config.words_per_window)
    )
    min_words = window_count * window_size // _MAX_SEGMENTS + 1
    terms = np.empty(window_count * window_size + (window_count + 1) * _ALIGNMENT_WORDS, WORD_DTYPE)
    segments = np.empty(len(terms) // min_words + 2 * window_count + 2, SEGMENT_DTYPE)
    wrap_width, block_roles = _detect_wrap_width(lines), find_block_roles(scan, lines)
    term_count = segment_count = 0
    for window_index in range(window_count + (window_count > 1) if word_count else 0):
        start = word_count * window_index // window_count - window_size // 2 * (window_count > 1)
        length = min(start + window_size, word_count) - max(start, 0)
        start = doc.first_word + max(start, 0)
        line_index = find_line_index(lines, start)
        if start - lines[line_index].first_word <= _ALIGNMENT_WORDS:
            length += (start - lines[line_index].first_word) * (window_index == window_count)
            start = to_signed(lines[line_index].first_word)
        end, block_first, roles = start + length, term_count, 0
        omitted_count, is_window_end = start - lines[line_index].first_word, False
        while not is_window_end:
            line = lines[line_index]
            if term_count == block_first:
                roles = classify_line(scan, lines, block_roles, line_index)
            stop = to_signed(line.end_word) if line.end_word <= end + _ALIGNMENT_WORDS else end
            span = max(start, to_signed(line.first_word)), stop
            term_count = _append_terms(
                scan, span, block_roles[line_index] & FENCED != 0, terms, term_count
            )
            omitted_count, is_window_end = omitted_count + line.end_word - stop, stop >= end
            is_wrapped = line.char_count <= wrap_width < _compute_joined_width(lines, line_index)
            if is_window_end or (term_count - block_first >= min_words and not is_wrapped):
                block = block_first, term_count, term_count - block_first + omitted_count, roles
                segment_count = _split_block(terms, block, min_words, segments, segment_count)
                block_first, omitted_count = term_count, 0
            line_index += 1
    return terms[:term_count], segments[:segment_count]


@callee
def _detect_wrap_width(lines: Records) -> int:
    """Return the most likely hard-wrap width of `lines`, or 0 if they are not wrapped."""
    histograms = np.zeros((2, _MAX_WRAP_WIDTH + 2), np.int32)
    # `joined_width_counts` counts lines by the smallest width at which the next word would fit.
    length_counts, joined_width_counts = histograms[0], histograms[1]
    longer_count = 0
    for index, line in enumerate(lines):
        length = min(line.char_count, _MAX_WRAP_WIDTH + 1)
        is_multiword = line.end_word - line.first_word > 1
        longer_count += is_multiword
        length_counts[length] += is_multiword
        joined_width_counts[min(_compute_joined_width(lines, index), _MAX_WRAP_WIDTH + 1)] += (
            is_multiword
        )
    best_width, best_score, full_line_count = 0, 1, 0
    for width in range(_MAX_WRAP_WIDTH + 1):
        full_line_count += length_counts[width] - joined_width_counts[width]
        longer_count -= length_counts[width]
        if width >= _MIN_WRAP_WIDTH and full_line_count - 3 * longer_count > best_score:
            best_width, best_score = width, full_line_count - 3 * longer_count
    return best_width


@inline
def _compute_joined_width(lines: Records, index: int) -> int:
    """Return the length of line `index` with the first word of the next line appended."""
    width = to_signed(lines[index].char_count)
    next_word_length = to_signed(lines[index + 1].first_word_chars) if index + 1 < len(lines) else 0
    return width + (1 + next_word_length) * (min(width, next_word_length) > 0)


@inline
def _append_terms(
    scan: Scan, span: tuple[int, int], is_fenced: bool, terms: Records, term_count: int
) -> int:
    """Append the words in `span`, which is within one line, to `terms`. Return the new count."""
    is_line_start, in_table, last_link_end = True, False, term_count
    index, end = span
    while index < end:
        word = scan.words[index]
        index += 1
        if not word.classes & WORDLIKE:
            in_table |= is_line_start and get_byte(scan.text, word.start) == _PIPE
            if word.classes & DAMAGED or ((is_line_start or in_table) and _is_markup(scan, word)):
                continue
        is_line_start = False
        terms[term_count] = word
        term_count += 1
        text_end = (
            _find_link_text_end(scan, word) if word.classes & LINK_END else to_signed(word.end)
        )
        if text_end < word.end:
            scan_word(scan, to_signed(word.start), text_end, terms[term_count - 1])
            if not is_fenced:
                last_link_end = term_count = _mark_link_text(scan, terms, last_link_end, term_count)
                index = _skip_link_title(scan, index, end)
    return term_count


@inline
def _mark_link_text(scan: Scan, terms: Records, last_link_end: int, term_count: int) -> int:
    """Flag the text of the link that ends at the last term, or remove it if the link is an image.

    Return the new term count.
    """
    for first_term in range(
        term_count - 1, max(last_link_end, term_count - _MAX_LINK_LENGTH) - 1, -1
    ):
        start, bracket_offset = to_signed(terms[first_term].start), -1
        for offset in range(start, min(to_signed(terms[first_term].end), start + _MAX_LINK_LENGTH)):
            bracket_offset = (
                offset if get_byte(scan.text, offset) == _LEFT_BRACKET else bracket_offset
            )
        if bracket_offset > start and get_byte(scan.text, bracket_offset - 1) == _IMAGE_PREFIX:
            return first_term
        if bracket_offset >= 0:
            for index in range(first_term, term_count):
                terms[index].classes |= LINK_TEXT
            break
    terms[term_count - 1].classes |= LINK_TEXT
    return term_count if terms[term_count - 1].classes & WORDLIKE else term_count - 1


@inline
def _skip_link_title(scan: Scan, index: int, end: int) -> int:
    """Return the word index after the optional `"title")` that follows a link's URL."""
    if index < end and get_byte(scan.text, scan.words[index].start) == _QUOTE:
        for last_index in range(index, min(end, index + _MAX_LINK_LENGTH)):
            word = scan.words[last_index]
            for offset in range(word.start, word.end):
                if (
                    get_byte(scan.text, offset) == _QUOTE
                    and get_byte(scan.text, offset + 1) == _RIGHT_PAREN
                ):
                    return last_index + 1
    return index


@inline
def _is_markup(scan: Scan, word: Row) -> bool:
    offset = to_signed(word.start)
    while _IS_MARKUP[get_byte(scan.text, offset)]:
        offset += 1
    return bool(offset >= word.end)


@inline
def _find_link_text_end(scan: Scan, word: Row) -> int:
    for offset in range(to_signed(word.start), word.end):
        if (
            get_byte(scan.text, offset) == _RIGHT_BRACKET
            and get_byte(scan.text, offset + 1) == _LEFT_PAREN
        ):
            return offset
    return to_signed(word.end)


@inline
def _split_block(
    terms: Records,
    block: tuple[int, int, int, int],
    min_words: int,
    segments: Records,
    segment_count: int,
) -> int:
    """Append the segments of `block` to `segments`, and return the new segment count."""
    block_start, block_end, block_words, roles = block
    start = block_start
    while start < block_end:
        stop = start + max(_MIN_SENTENCE_WORDS, min_words)
        while (
            stop < min(block_end, start + _MAX_SEGMENT_WORDS)
            and not terms[stop - 1].ending_class & TERMINAL
        ):
            stop += 1
        if stop > block_end - max(_MIN_TAIL_WORDS, min_words):
            stop = block_end
        segment = segments[segment_count]
        segment.first = start
        segment.end = stop
        segment.block_first = block_start
        segment.block_end = block_end
        segment.block_words, segment.roles = block_words, roles
        segment_count += 1
        start = stop
    return segment_count
