"""Case-insensitive search for many fixed phrases in one pass, with an Aho-Corasick automaton.

If every phrase has an anchor, the automaton runs only around the words that match one. An anchor is
the eight bytes around the start of a non-initial word of an ASCII phrase. It ignores case, because
in NFC text only ASCII characters have an ASCII lower case.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.jit.decorators import inline, to_signed
from stream_gate.jit.struct_reference import pass_by_reference
from stream_gate.text import unicode
from stream_gate.text.byte_spans import load_uint64, pack_constant
from stream_gate.text.hashing import Hashes
from stream_gate.text.scan import Indices, Row, Scan
from stream_gate.text.unicode import Bytes, CodePointTable, decode_char, decode_previous_char

MAX_PHRASES = 64

_LOWERCASE_BITS = pack_constant(" " * 8)  # The ASCII lower-case bit, in each byte.
_SLOT_COUNT = 4093


@pass_by_reference
class PhraseAutomaton(NamedTuple):
    """The automaton's tables, with one row per state and one column per symbol.

    A state is represented by the flat offset of its row in `transitions` and `match_masks`.
    """

    symbol_table: NDArray[np.uint16]  # By code point. Zero if no phrase contains it.
    transitions: CodePointTable
    match_masks: NDArray[np.uint64]  # One bit per phrase that ends in this state.
    anchors: Hashes  # One per phrase, or empty if a phrase has none.
    anchor_filter: Bytes  # Indexed by anchor modulo `_SLOT_COUNT`.
    phrase_extents: Indices  # Each phrase's length before and after the start of its anchor word.


def compile_phrases(phrases: Sequence[str]) -> PhraseAutomaton:
    """Build the automaton for at most `MAX_PHRASES` `phrases`."""
    lowercase_table = unicode.get_lowercase_table()
    phrase_points = [
        [int(lowercase_table[ord(character)]) for character in phrase] for phrase in phrases
    ]
    alphabet = sorted({code_point for code_points in phrase_points for code_point in code_points})
    symbol_table = np.zeros(unicode.CODE_POINT_COUNT, np.uint16)
    symbol_table[alphabet] = range(1, len(alphabet) + 1)
    uppercase_points, lowercase_points = unicode.load_mapping("lowercase")
    symbol_table[uppercase_points] = symbol_table[lowercase_points]

    children: list[dict[int, int]] = [{}]
    match_masks = np.zeros((sum(map(len, phrase_points)) + 1, len(alphabet) + 1), np.uint64)
    for bit, code_points in enumerate(phrase_points):
        state = 0
        for symbol in symbol_table[code_points].tolist():
            state = children[state].setdefault(symbol, len(children))
            if state == len(children):
                children.append({})
        match_masks[state] |= np.uint64(1 << bit)

    transitions = np.zeros(match_masks.shape, np.uint32)
    queue = deque([(0, 0)])
    while queue:
        state, failure_state = queue.popleft()
        transitions[state] = transitions[failure_state]
        match_masks[state] |= match_masks[failure_state]
        for symbol, child in children[state].items():
            queue.append((child, int(transitions[state, symbol])))
            transitions[state, symbol] = child
    return PhraseAutomaton(
        symbol_table,
        (transitions * transitions.shape[1]).ravel(),
        match_masks.ravel(),
        *_build_anchor_tables(phrases),
    )


def _build_anchor_tables(phrases: Sequence[str]) -> tuple[Hashes, Bytes, Indices]:
    anchors, extents = list[np.uint64](), list[tuple[int, int]]()
    for phrase in phrases:
        word_start = phrase.rfind(" ", 3, -4) + 1
        if not (word_start and phrase.isascii() and phrase[word_start].isalnum()):
            anchors, extents = [], []
            break
        anchors.append(pack_constant(phrase[word_start - 4 : word_start + 4]) | _LOWERCASE_BITS)
        extents.append((word_start, len(phrase) - word_start))
    anchor_array, anchor_filter = np.array(anchors, np.uint64), np.zeros(_SLOT_COUNT, np.uint8)
    anchor_filter[anchor_array % _SLOT_COUNT] = True
    return anchor_array, anchor_filter, np.array(extents, np.intp).reshape(-1, 2)


@inline
def search_phrases(automaton: PhraseAutomaton, scan: Scan, block: Row) -> np.uint64:
    """Return a bitmask of the phrases that occur in `block`, a document or paragraph."""
    if not len(automaton.anchors):
        return _match_span(automaton, scan.text, to_signed(block.start), to_signed(block.end))
    match_mask = np.uint64(0)
    for word in scan.words[block.first_word : block.end_word]:
        word_start = to_signed(word.start)
        window_start = max(word_start - 4, 0)
        window = load_uint64(scan.text, window_start, window_start + 8) | _LOWERCASE_BITS
        if automaton.anchor_filter[window % np.uint64(_SLOT_COUNT)]:
            for index in range(len(automaton.anchors)):
                if automaton.anchors[index] != window:
                    continue
                start = max(word_start - automaton.phrase_extents[index, 0], to_signed(block.start))
                end = min(word_start + automaton.phrase_extents[index, 1], to_signed(block.end))
                start = _find_char_start(scan.text, start)
                match_mask |= _finish_segment(
                    automaton, scan.text, np.uint64(0), start, start + 1, end
                )
    return match_mask


@inline
def _match_span(automaton: PhraseAutomaton, text: Bytes, start: int, end: int) -> np.uint64:
    """Return a bitmask of the phrases that occur in `text[start:end]`."""
    # Each transition depends on the previous one. To hide that latency, interleave three
    # traversals, each over a third of the text.
    start_b = _find_char_start(text, start + (end - start) // 3)
    start_c = _find_char_start(text, end - (end - start) // 3)
    offset_a, offset_b, offset_c = start, start_b, start_c
    state_a = state_b = state_c = match_mask = np.uint64(0)
    while (offset_a < start_b) & (offset_b < start_c) & (offset_c < end):
        state_a, offset_a = _advance_state(automaton, text, state_a, offset_a)
        state_b, offset_b = _advance_state(automaton, text, state_b, offset_b)
        state_c, offset_c = _advance_state(automaton, text, state_c, offset_c)
        match_mask |= (
            automaton.match_masks[state_a]
            | automaton.match_masks[state_b]
            | automaton.match_masks[state_c]
        )
    match_mask |= _finish_segment(automaton, text, state_a, offset_a, start_b, end)
    match_mask |= _finish_segment(automaton, text, state_b, offset_b, start_c, end)
    return match_mask | _finish_segment(automaton, text, state_c, offset_c, end, end)


@inline
def _finish_segment(
    automaton: PhraseAutomaton, text: Bytes, state: np.uint64, offset: int, limit: int, end: int
) -> np.uint64:
    """Advance to `limit`, and past it while a partial match is open. Return the match mask."""
    match_mask = np.uint64(0)
    while offset < limit or (state and offset < end):
        state, offset = _advance_state(automaton, text, state, offset)
        match_mask |= automaton.match_masks[state]
    return match_mask


@inline
def _advance_state(
    automaton: PhraseAutomaton, text: Bytes, state: np.uint64, offset: int
) -> tuple[np.uint64, int]:
    code_point, offset = decode_char(text, offset)
    return np.uint64(
        automaton.transitions[state + np.uint64(automaton.symbol_table[np.uint64(code_point)])]
    ), offset


@inline
def _find_char_start(text: Bytes, offset: int) -> int:
    """Return the start offset of the character that contains the byte at `offset`."""
    return decode_previous_char(text, offset + 1)[1]
