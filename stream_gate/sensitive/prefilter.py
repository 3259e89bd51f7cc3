"""A single-pass prefilter that finds the offsets where a rule's pattern could match.

One table lookup for each byte and a few SIMD operations mark the offsets where a literal or a site
may start. Only there are the rule's literals compared, and its guards and its context checked.
"""

import numpy as np
from numpy.typing import NDArray

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import Vector, count_trailing_zeros, load_vector, to_bitmask
from stream_gate.sensitive.guards import match_guard
from stream_gate.sensitive.triggers import (
    ANCHOR,
    CREDENTIALS_BUCKET,
    CUE,
    LOWERCASE_BIT,
    NUMBER_BUCKET,
    TriggerTables,
    hash_trigram,
)
from stream_gate.sensitive.word_shapes import (
    is_before_password_shape,
    is_credentials_end,
    is_long_number_start,
    is_near_unusual_word,
)
from stream_gate.text.batch_buffer import PADDING
from stream_gate.text.byte_spans import load_uint64, pack_constant
from stream_gate.text.scan import Indices, Row
from stream_gate.text.unicode import Bytes, get_byte

# A candidate is (text index, byte offset in the text, rule index).
Candidates = NDArray[np.uint32]

# Each 64-byte load marks this many bytes. The remainder is lookahead.
_STRIDE, _LOOKAHEAD = 48, 32
_BLOCK_BYTES = 64 * _STRIDE  # The trigrams of a block stay in the L1 cache.
_LOWERCASE_BITS = pack_constant(chr(LOWERCASE_BIT) * 8)


@kernel
def find_candidates(text: Bytes, starts: Indices, tables: TriggerTables) -> Candidates:
    """Return the candidates in `text`, sorted by text index and offset.

    `text` contains texts at the offsets `starts`, each followed by an LF, and ends with `PADDING`
    NULs. The last element of `starts` is the offset of the padding.
    """
    buckets = np.zeros(_BLOCK_BYTES + _LOOKAHEAD, np.uint16)
    flags = np.zeros(_BLOCK_BYTES + _LOOKAHEAD, np.uint8)
    count = len(text) // 64 + 16
    while True:  # A second iteration has the exact capacity.
        candidates = np.empty((count, 3), np.uint32)
        count = _collect_candidates(text, starts, tables, buckets, flags, candidates)
        if count <= len(candidates):
            return candidates[:count]


@inline
def _collect_candidates(
    text: Bytes,
    starts: Indices,
    tables: TriggerTables,
    buckets: NDArray[np.uint16],
    flags: Bytes,
    candidates: Candidates,
) -> int:
    """Fill `candidates`, and return their count, which may exceed its capacity."""
    count, row, end = 0, 0, len(text) - PADDING
    for block_start in range(0, end, _BLOCK_BYTES):
        _look_up_trigrams(text[block_start:], tables.trigram_flags, buckets, flags)
        for chunk_start in range(block_start, min(block_start + _BLOCK_BYTES, end), _STRIDE):
            literal_mask = _mark_literals(flags, chunk_start - block_start)
            site_mask = _mark_sites(load_vector(text, chunk_start, 64))
            mask = (literal_mask | site_mask) & (1 << min(_STRIDE, end - chunk_start)) - 1
            while mask:
                offset, bit = chunk_start + count_trailing_zeros(mask), mask & -mask
                mask ^= bit
                while offset >= starts[row + 1]:
                    row += 1
                bucket = _get_site_bucket(text, offset) if site_mask & bit else 0
                if bucket:
                    count = _match_bucket(
                        text, starts, row, offset, tables, bucket, candidates, count
                    )
                if literal_mask & bit:
                    bucket = to_signed(buckets[offset - block_start])
                    count = _match_bucket(
                        text, starts, row, offset, tables, bucket, candidates, count
                    )
    return count


@inline
def _look_up_trigrams(
    text: Bytes, trigram_flags: Bytes, buckets: NDArray[np.uint16], flags: Bytes
) -> None:
    """Fill `buckets` and `flags` for the start of `text`. LLVM vectorises the first loop."""
    count = min(len(buckets), len(text) - 2)
    for index in range(count):
        buckets[np.uint64(index)] = hash_trigram(
            get_byte(text, index), get_byte(text, index + 1), get_byte(text, index + 2)
        )
    for start in range(0, count, 16):
        for index in range(16):  # LLVM unrolls this loop.
            flags[np.uint64(start + index)] = trigram_flags[buckets[np.uint64(start + index)]]


@inline
def _mark_literals(flags: Bytes, offset: int) -> int:
    """Return a bitmask of the offsets that have all the `TRIGRAM_POSITIONS` of one size.

    The bits of a size are adjacent, so doubling a vector aligns each of them with the next.
    """
    first = load_vector(flags, offset, 64)
    pairs = first + first & load_vector(flags, offset + 1, 64)
    size_5 = first + first & load_vector(flags, offset + 2, 64)
    size_6 = pairs + pairs & load_vector(flags, offset + 3, 64)
    return to_signed(to_bitmask(first & 1 | pairs & 1 << 2 | size_5 & 1 << 4 | size_6 & 1 << 7))


@inline
def _mark_sites(chunk: Vector) -> int:
    """Return a bitmask of each @, and of each number that may be followed by a group of four."""
    digits = to_signed(to_bitmask(chunk - ord("0") < 10))
    triples = digits & digits >> 1 & digits >> 2
    quadruples, non_ascii = triples & digits >> 3, ~to_signed(to_bitmask(chunk < 0x80))
    continuations = quadruples >> 5 | quadruples >> 7 | non_ascii >> 3 | non_ascii >> 4
    return triples & ~(digits << 1) & continuations | to_signed(to_bitmask(chunk == ord("@")))


@inline
def _get_site_bucket(text: Bytes, offset: int) -> int:
    """Return the bucket of the site at `offset`, or 0 if there is none."""
    if get_byte(text, offset) == ord("@"):
        return CREDENTIALS_BUCKET * is_credentials_end(text, offset)
    return NUMBER_BUCKET * is_long_number_start(text, offset)


@inline
def _match_bucket(
    text: Bytes,
    starts: Indices,
    row: int,
    offset: int,
    tables: TriggerTables,
    bucket: int,
    candidates: Candidates,
    count: int,
) -> int:
    """Append a candidate for each rule in `bucket` that applies at `offset`. Return the count."""
    packed_bytes, previous_rule = load_uint64(text, offset, offset + 8) | _LOWERCASE_BITS, -1
    for index in range(tables.bucket_starts[bucket], tables.bucket_starts[bucket + 1]):
        trigger = tables.triggers[index]
        if packed_bytes & trigger.mask != trigger.value or trigger.rule == previous_rule:
            continue
        # Check only the current text, so that the texts' results are independent.
        row_offset = offset - starts[row]
        if _is_candidate(text[starts[row] : starts[row + 1]], row_offset, trigger, tables):
            if count < len(candidates):
                candidate = candidates[count]
                candidate[0], candidate[1], candidate[2] = row, row_offset, trigger.rule
            count, previous_rule = count + 1, to_signed(trigger.rule)
    return count


@inline
def _is_candidate(text: Bytes, offset: int, trigger: Row, tables: TriggerTables) -> bool:
    for index in range(tables.guard_starts[trigger.rule], tables.guard_starts[trigger.rule + 1]):
        guard = tables.guards[index]
        steps = tables.steps[guard.first_step : guard.end_step]
        if match_guard(steps, text, offset, guard.is_lookbehind != 0) == guard.is_negative:
            return False
    if trigger.field == ANCHOR:
        return is_near_unusual_word(text, offset)
    return trigger.field != CUE or is_before_password_shape(text, offset)
