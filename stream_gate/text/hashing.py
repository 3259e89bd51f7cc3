"""64-bit hashing and hash sets, for kernels."""

import numpy as np
from numpy.typing import NDArray

from stream_gate.jit.decorators import callee, inline
from stream_gate.text.byte_spans import load_uint64
from stream_gate.text.unicode import Bytes

Hashes = NDArray[np.uint64]

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_EMPTY_SLOT = 2**32 - 1


@inline
def mix_hash(state: np.uint64, value: int | np.uint64) -> np.uint64:
    product = (state ^ np.uint64(value)) * _GOLDEN_RATIO
    return product ^ (product >> np.uint64(32))


@inline
def hash_span(text: Bytes, start: int, end: int) -> np.uint64:
    state = mix_hash(_GOLDEN_RATIO, end - start)
    for offset in range(start, end, 8):
        state = mix_hash(mix_hash(state, load_uint64(text, offset, end)), 0)
    return state


@callee
def find_first_occurrences(keys: Hashes) -> NDArray[np.uint32]:
    """Return, for each of `keys`, the index of its first occurrence."""
    slot_bits = 4
    while 1 << slot_bits < min(4 * len(keys), len(keys) + len(keys) // 2 + 2**16):
        slot_bits += 1
    mask = np.uint64((1 << slot_bits) - 1)
    slots = np.full(1 << slot_bits, _EMPTY_SLOT, np.uint32)  # Indices into `keys`.
    first_indices = np.empty(len(keys), np.uint32)
    for index, key in enumerate(keys):
        slot = (key * _GOLDEN_RATIO) >> np.uint64(64 - slot_bits)
        # `min` maps an empty slot to `index`, which avoids a branch on whether the key is new.
        key_index = min(slots[slot], np.uint32(index))
        while keys[key_index] != key:
            slot = (slot + np.uint64(1)) & mask
            key_index = min(slots[slot], np.uint32(index))
        slots[slot] = first_indices[index] = key_index
    return first_indices


def build_hash_set(keys: Hashes) -> Hashes:
    """Return an open-addressing table of `keys`, for `has_key`.

    Zero marks an empty slot and is never a member.
    """
    table = [0] * (16 << (len(keys) // 2).bit_length())
    for key in np.unique(keys[keys != 0]).tolist():
        slot = key % len(table)
        while table[slot]:
            slot = (slot + 1) % len(table)
        table[slot] = key
    return np.array(table, np.uint64)


@inline
def has_key(table: Hashes, key: np.uint64) -> bool:
    mask = np.uint64(len(table) - 1)
    slot = key & mask
    while (table[slot] != 0) & (table[slot] != key):
        slot = (slot + np.uint64(1)) & mask
    return bool(table[slot] != 0)
