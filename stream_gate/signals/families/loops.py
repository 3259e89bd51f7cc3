"""Detection of a phrase or a few lines repeated consecutively, as in degenerate model output."""

import numpy as np

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import select_branchless
from stream_gate.signals.ratios import safe_divide
from stream_gate.text.byte_spans import are_bytes_equal, load_uint64
from stream_gate.text.hashing import mix_hash
from stream_gate.text.scan import Indices, Records, Row, Scan
from stream_gate.text.unicode import DAMAGED, LETTER, NUMBER, get_byte

# A loop needs this many consecutive repetitions, and this many words after the first one.
_MIN_REPETITIONS, _MIN_REPEATED_WORDS = 5, 30
_MAX_PERIOD_WORDS = 400
_SLOT_BITS = 12
# A loop can also occur inside one word, as in "ha-ha-ha-ha".
_LONG_WORD_CHARS, _MAX_PERIOD_BYTES = 200, 40
_COLON, _PERIOD, _OPEN_BRACKET = b":.["


@kernel
def measure_loops(scan: Scan, rows: Indices, table: Records) -> None:
    # By trigram hash, the end index of its most recent occurrence.
    trigram_ends = np.zeros(1 << _SLOT_BITS, np.int32)
    for row in rows:
        doc = scan.documents[row]
        ratio = safe_divide(
            _count_loop_bytes(scan, doc, trigram_ends), to_signed(doc.end - doc.start), 0.0
        )
        table[row].looping_text_ratio = min(ratio, 1.0)


@inline
def _count_loop_bytes(scan: Scan, doc: Row, trigram_ends: Records) -> int:
    """Return the number of bytes of `doc` that are in loops.

    It tracks one period at a time, and takes the next candidate period from `trigram_ends`.
    """
    first_word, end_word = to_signed(doc.first_word), to_signed(doc.end_word)
    loop_bytes = period = 0
    start, trigram_hash = first_word, np.uint64(0)
    for index in range(first_word, end_word):
        word = scan.words[np.uint64(index)]
        if word.char_count >= _LONG_WORD_CHARS and not period:
            loop_bytes += _get_word_loop_size(scan, word)
        trigram_hash = trigram_hash << np.uint64(22) ^ np.uint64(word.token)
        slot = mix_hash(trigram_hash, 0) >> np.uint64(64 - _SLOT_BITS)
        # One well-predicted branch replaces several unpredictable ones.
        earlier_word = scan.words[np.uint64(index - period)]
        mismatch = min(
            word.token ^ earlier_word.token, ~(word.classes & earlier_word.classes) & NUMBER
        )
        if select_branchless(period == 0, 1, mismatch) or not _are_words_equivalent(
            scan, index, index - period
        ):
            if index - start >= _MIN_REPEATED_WORDS:
                loop_bytes += _get_loop_size(scan, start, index, period)
            # A stale entry from another document points outside this document's word range.
            distance = index + 1 - trigram_ends[slot]
            is_valid_period = np.uint64(distance - 1) < np.uint64(
                min(index - first_word, _MAX_PERIOD_WORDS)
            )
            start, period = index, select_branchless(is_valid_period, distance, 0)
        trigram_ends[slot] = index + 1
    return loop_bytes + _get_loop_size(scan, start, end_word, period)


@inline
def _get_loop_size(scan: Scan, start: int, end: int, period: int) -> int:
    """Return the size in bytes of words `start` to `end`, which repeat with `period`.

    Return 0 if the run is too short to be a loop, or has no letters, as in numeric data.
    """
    if end - start + 3 < max(_MIN_REPEATED_WORDS, (_MIN_REPETITIONS - 1) * period):
        return 0
    class_flags = 0
    for index in range(start, start + period):
        class_flags |= scan.words[index].classes
    return (
        to_signed(scan.words[end - 1].end - scan.words[start].start) if class_flags & LETTER else 0
    )


@inline
def _are_words_equivalent(scan: Scan, index: int, earlier_index: int) -> bool:
    """Return whether the words at `index` and `earlier_index` count as equal.

    Numbers must match exactly, so that tables are not loops. Subtitle cue numbers and timestamps
    may differ.
    """
    word, earlier_word = scan.words[np.uint64(index)], scan.words[np.uint64(earlier_index)]
    if not word.classes & earlier_word.classes & NUMBER:
        return bool(word.token == earlier_word.token)
    size = to_signed(word.end - word.start)
    if size == earlier_word.end - earlier_word.start and are_bytes_equal(
        scan.text, to_signed(word.start), scan.text, to_signed(earlier_word.start), size
    ):
        return True
    next_offset = to_signed(word.end) + 1
    return _is_timestamp(scan, to_signed(word.start)) or (
        not word.classes & LETTER
        and next_offset + 8 < len(scan.text)
        and _is_cue_timestamp(scan, next_offset)
    )


@inline
def _is_timestamp(scan: Scan, offset: int) -> bool:
    """Return whether a Whisper timestamp (00:01:02,500 or [01:02.500) starts at `offset`."""
    offset += get_byte(scan.text, offset) == _OPEN_BRACKET
    return _is_cue_timestamp(scan, offset) or (
        get_byte(scan.text, offset + 2) == _COLON and get_byte(scan.text, offset + 5) == _PERIOD
    )


@inline
def _is_cue_timestamp(scan: Scan, offset: int) -> bool:
    masked_bytes = load_uint64(scan.text, offset, offset + 8) & np.uint64(0xF0F0FFF0F0FFF0FF)
    return bool(masked_bytes == np.uint64(0x30303A30303A3030))  # Matches "0d:dd:dd".


@inline
def _get_word_loop_size(scan: Scan, word: Row) -> int:
    """Return the size of `word` in bytes if its second half is periodic, else 0."""
    size = to_signed(word.end - word.start)
    middle = to_signed(word.start) + size // 2
    for period in range(2, _MAX_PERIOD_BYTES):
        if are_bytes_equal(scan.text, middle, scan.text, middle - period, size // 2 - 2):
            # A single repeated character is a horizontal rule, padding or base64 zeros, not a loop.
            has_distinct_bytes = not are_bytes_equal(
                scan.text, middle, scan.text, middle - 1, period
            )
            return size if has_distinct_bytes and word.classes & (LETTER | DAMAGED) == LETTER else 0
    return 0
