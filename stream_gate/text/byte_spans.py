"""Loading, comparison and copying of byte ranges, for kernels."""

import numpy as np

from stream_gate.jit.decorators import inline, to_signed
from stream_gate.jit.simd import load_vector, to_uint64
from stream_gate.text.unicode import Bytes, get_byte


@inline
def load_uint64(text: Bytes, start: int, end: int) -> np.uint64:
    """Return up to eight bytes of `text[start:end]` as a little-endian integer.

    It always reads eight bytes, regardless of `end`.
    """
    unused_bits = np.uint64(8 * (8 - min(to_signed(end) - to_signed(start), 8)))
    return np.uint64(to_uint64(load_vector(text, start, 8)) << unused_bits >> unused_bits)


def pack_constant(constant: str) -> np.uint64:
    """Return the value that `load_uint64` gives for a `constant` of one to eight bytes."""
    return np.uint64(int.from_bytes(constant.encode(), "little"))


@inline
def are_bytes_equal(
    left: Bytes, left_start: int, right: Bytes, right_start: int, size: int
) -> bool:
    offset = 0
    while offset < size and get_byte(left, left_start + offset) == get_byte(
        right, right_start + offset
    ):
        offset += 1
    return offset == size


@inline
def copy_bytes(source: Bytes, start: int, end: int, output: Bytes, size: int) -> int:
    """Append `source[start:end]` to the first `size` bytes of `output`, and return the new size."""
    length = max(end - start, 0)
    for index in range(length):
        output[np.uint64(size + index)] = source[np.uint64(start + index)]
    return size + length
