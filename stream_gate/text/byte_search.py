"""Vectorised search for byte values, for kernels."""

import numpy as np

from stream_gate.jit.decorators import inline, to_signed
from stream_gate.jit.simd import Vector, count_trailing_zeros, load_vector, to_bitmask
from stream_gate.text.unicode import Bytes


@inline
def match_bytes(chunk: Vector, byte_values: tuple[int, ...]) -> int:
    """Return a bitmask of the bytes of `chunk` that are one of `byte_values`."""
    mask = 0
    for byte in byte_values:
        mask |= to_signed(to_bitmask(chunk == byte))
    return mask


@inline
def get_prefix_mask(size: int) -> np.uint64:
    """Return the bitmask of the first `size` bytes of a 64-byte chunk. `size` must be positive."""
    return np.uint64(~np.uint64(0) >> np.uint64(max(64 - size, 0)))


@inline
def find_any_byte(text: Bytes, start: int, end: int, byte_values: tuple[int, ...]) -> int:
    """Return the offset of the first of `byte_values` in `text[start:end]`, or `end`."""
    for offset in range(start, end, 32):
        mask = match_bytes(load_vector(text, offset, 32), byte_values)
        if mask:
            return min(offset + to_signed(count_trailing_zeros(mask)), end)
    return end
