"""Finds invisible characters that carry a payload, which a model reads and a person does not.

Every edit flags the document, so the stray invisible characters of ordinary text are not matched.
"""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from stream_gate.cleaning.edits import Edits
from stream_gate.cleaning.secret_guard import separate_secrets
from stream_gate.cleaning.spans import Span, collect_edits
from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import count_trailing_zeros, load_vector, to_bitmask
from stream_gate.text.byte_search import get_prefix_mask
from stream_gate.text.scan import Indices, Row, Scan
from stream_gate.text.unicode import (
    LETTER,
    NON_ASCII,
    NUMBER,
    PUNCTUATION,
    SPACE,
    SYMBOL,
    decode_char,
)

_TAGS = "\U000e0000-\U000e007f"
_IDEOGRAPHIC_SELECTORS = "\U000e0100-\U000e01ef"
_SELECTORS = f"\ufe00-\ufe0f{_IDEOGRAPHIC_SELECTORS}"
_ZERO_WIDTH = f"\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff\U0001d173-\U0001d17a{_SELECTORS}"
_IDEOGRAPHS = "\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"

_PAYLOAD = re.compile(
    # The emoji flag of a region such as Scotland is a black flag, a short code and a cancel tag.
    "(?P<flag>\U0001f3f4[\U000e0061-\U000e007a]{2}[\U000e0030-\U000e0039\U000e0061-\U000e007a]{1,3}"
    "\U000e007f)"
    f"|[{_TAGS}]++"
    # An ideograph takes one selector. No other character takes one of these.
    f"|(?<![{_IDEOGRAPHS}])[{_IDEOGRAPHIC_SELECTORS}]++"
    # A right-to-left override displays Latin text in reverse order.
    "|\u202e(?=[ -@]{0,8}[A-Za-z])"
)
# A run of zero-width characters, which may be spread between the letters of a Latin word.
_ZERO_WIDTH_CLUSTER = re.compile(f"[{_ZERO_WIDTH}](?:[A-Za-z]?[{_ZERO_WIDTH}])++")
_ZERO_WIDTH_RUN = re.compile(f"[{_ZERO_WIDTH}]++")
_SELECTOR_RUN = re.compile(f"[{_SELECTORS}]{{3,}}+")
# Editors leave runs of one or two distinct characters. Encoded data alternates between them.
_MIN_ALTERNATIONS = 8
_VISIBLE_CLASSES = LETTER | NUMBER | PUNCTUATION | SYMBOL | SPACE


def find_hidden_text(scan: Scan, rows: Indices) -> Edits:
    return collect_edits(scan, {_find_payload_spans: _select_candidate_rows(scan, rows)})


def _find_payload_spans(text: str) -> Iterator[Span]:
    return separate_secrets(text, _iter_payload_spans(text))


def _iter_payload_spans(text: str) -> Iterator[Span]:
    for match in _PAYLOAD.finditer(text):
        if not match["flag"]:
            yield *match.span(), ""
    for match in _SELECTOR_RUN.finditer(text):
        if set(match[0]) - {"\ufe0e", "\ufe0f"}:
            yield *match.span(), ""
    for cluster in _ZERO_WIDTH_CLUSTER.finditer(text):
        invisible_chars = (char for char in cluster[0] if not char.isascii())
        if sum(1 for _ in groupby(invisible_chars)) >= _MIN_ALTERNATIONS:
            for match in _ZERO_WIDTH_RUN.finditer(text, *cluster.span()):
                yield *match.span(), ""


@kernel
def _select_candidate_rows(scan: Scan, rows: Indices) -> Indices:
    is_selected = np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        doc = scan.documents[row]
        is_selected[index] = doc.classes & NON_ASCII != 0 and _may_have_payload(scan, doc)
    return rows[is_selected]


@inline
def _may_have_payload(scan: Scan, doc: Row) -> bool:
    previous_point = previous_end = alternation_count = 0
    for chunk_start in range(to_signed(doc.start), to_signed(doc.end), 64):
        chunk = load_vector(scan.text, chunk_start, 64)
        # The lead bytes of U+2000 to U+2FFF, and of U+F000 and above.
        mask = to_bitmask(chunk == 0xE2) | ~to_bitmask(chunk < 0xEF)
        mask &= get_prefix_mask(doc.end - chunk_start)
        while mask:
            offset = chunk_start + count_trailing_zeros(mask)
            mask &= mask - np.uint64(1)
            code_point, end = decode_char(scan.text, offset)
            # Tags, overrides and the selectors that no emoji uses are rare in ordinary text.
            if (
                0xE0000 <= code_point <= 0xE01EF
                or 0xFE00 <= code_point <= 0xFE0D
                or code_point == 0x202E
            ):
                return True
            if not scan.classes[np.uint64(code_point)] & _VISIBLE_CLASSES:
                if offset - previous_end > 1:
                    alternation_count = 0
                alternation_count += code_point != previous_point
                previous_point, previous_end = code_point, end
                if alternation_count >= _MIN_ALTERNATIONS - 1:
                    return True
    return False
