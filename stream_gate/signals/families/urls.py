"""The fraction of characters that are inside URLs."""

import string

import numpy as np

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.signals.ratios import safe_divide
from stream_gate.text.byte_spans import load_uint64, pack_constant
from stream_gate.text.scan import Indices, Records, Scan
from stream_gate.text.unicode import Bytes, get_byte

_URL_CHARS = string.ascii_letters + string.digits + "$-_@.&+/:=?#~!*(),"
_IS_URL_BYTE = np.array([chr(byte) in _URL_CHARS for byte in range(256)])
_IS_HEX = np.array([chr(byte) in string.hexdigits for byte in range(256)])
_HTTP, _HTTPS = pack_constant("http://"), pack_constant("https://")
_PERCENT, _SLASH = b"%/"
_BLOCK_BYTES = 256 - len("https:")


@kernel
def measure_urls(scan: Scan, rows: Indices, table: Records) -> None:
    for row in rows:
        doc = scan.documents[row]
        url_chars, offset, end = 0, to_signed(doc.start), to_signed(doc.end)
        while offset < end:
            block_end = min(offset + _BLOCK_BYTES, end)
            if _has_double_slash(scan.text, offset, min(block_end + len("https:"), end)):
                while offset < block_end:
                    length = _get_url_length(scan.text, offset)
                    url_chars += length
                    offset += max(length, 1)
            offset = max(offset, block_end)
        table[row].urls_ratio = safe_divide(url_chars, doc.char_count, 1.0)


@inline
def _has_double_slash(text: Bytes, start: int, end: int) -> bool:
    has_match = False
    for offset in range(start, end):  # No early exit, so that LLVM vectorises the loop.
        has_match |= (get_byte(text, offset) == _SLASH) & (get_byte(text, offset + 1) == _SLASH)
    return has_match


@inline
def _get_url_length(text: Bytes, start: int) -> int:
    if load_uint64(text, start, start + 7) == _HTTP:
        body_start = start + 7
    elif load_uint64(text, start, start + 8) == _HTTPS:
        body_start = start + 8
    else:
        return 0
    offset = body_start
    while True:
        byte = get_byte(text, offset)
        if _IS_URL_BYTE[byte]:
            offset += 1
        elif byte == _PERCENT and _IS_HEX[text[offset + 1]] and _IS_HEX[text[offset + 2]]:
            offset += 3
        else:
            return offset - start if offset > body_start else 0
