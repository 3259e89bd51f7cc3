"""Concatenation of a batch's texts into one UTF-8 buffer, in NFC and with LF line endings."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stream_gate.text.normalization import Offsets, normalize_buffer
from stream_gate.text.unicode import Bytes

# Kernels use vector loads, and may read this many bytes past the last document.
PADDING = 64

_CARRIAGE_RETURN = ord("\r")  # `int in bytes` is several times faster than `bytes in bytes`.


def build_text_buffer(texts: Sequence[str]) -> tuple[Bytes, Offsets]:
    """Return the UTF-8 buffer of `texts`, and the offset at which each text ends.

    Each text is followed by one LF, and the buffer ends with `PADDING` NULs.
    """
    encoded_texts = list(map(_encode_text, texts))
    ends = accumulate(map(len, encoded_texts), lambda end, size: end + 1 + size)
    end_offsets = np.fromiter(ends, np.intp, len(encoded_texts))
    buffer = np.frombuffer(b"\n".join([*encoded_texts, bytes(PADDING)]), np.uint8)
    del encoded_texts
    return normalize_buffer(buffer, end_offsets), end_offsets


def _encode_text(text: str) -> bytes:
    encoded = text.encode("utf-8", "surrogatepass").removeprefix(BOM_UTF8)
    if _CARRIAGE_RETURN in encoded:
        return encoded.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return encoded
