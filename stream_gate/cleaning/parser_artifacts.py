"""Finds what a parser, a language model or a ticket template left in a text."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from stream_gate.cleaning.edits import Edits
from stream_gate.cleaning.generated_text import select_generated_text_rows
from stream_gate.cleaning.prefilters import contains_any, pack_substrings
from stream_gate.cleaning.secret_guard import find_secrets, separate_secrets
from stream_gate.cleaning.spans import Span, collect_edits, iter_matches_at, to_code_points
from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import count_set_bits, load_vector, to_bitmask
from stream_gate.text.hashing import Hashes
from stream_gate.text.sanitizer import iter_base64_spans
from stream_gate.text.scan import Indices, Row, Scan
from stream_gate.text.unicode import NEWLINE, NON_ASCII, UNSTORABLE

# PDFium writes U+FFFE for a hyphen at the end of a line.
_CHARACTER_ARTIFACT = re.compile(
    "(?P<unstorable>[\x00\ud800-\udfff]++)"
    "|(?P<ligature>[\ufb00-\ufb06\ufb13-\ufb17])"
    # After these letters, U+00AD is the second byte of mojibake, which `garbled_text` must see.
    "|(?<![ÂÃÐ])[\xad\ufffe]++(?P<line_feed>\n)?"
)
_CHARACTER_PREFIXES = pack_substrings("\xad", "\ufffe", "\ufb00".encode()[:2])
_SOFT_HYPHEN, _MIN_SURROGATE = 0xAD, 0xD800
_ZERO_DIGITS = re.compile(r"0++(?!\d)")
_DIGIT_GROUP = re.compile(r"\d{3}(?!\d)|0")
_DATA_URI_MARKER = pack_substrings(";base64,")
_WINDOW_MASK = 2**32 - 1
_MAX_WINDOW_GAP = 96
_MIN_LETTERS_PER_CASE = 5


def find_parser_artifacts(scan: Scan, rows: Indices) -> Edits:
    rows_by_finder = {
        _find_character_spans: _select_character_rows(scan, rows, _CHARACTER_PREFIXES),
        _find_base64_spans: _select_base64_rows(scan, rows, _DATA_URI_MARKER),
        **select_generated_text_rows(scan, rows),
    }
    return collect_edits(scan, rows_by_finder)


def _find_character_spans(text: str) -> Iterator[Span]:
    return separate_secrets(text, _iter_character_spans(text))


def _iter_character_spans(text: str) -> Iterator[Span]:
    code_points = to_code_points(text)
    is_candidate = (
        (code_points == 0) | (code_points == _SOFT_HYPHEN) | (code_points >= _MIN_SURROGATE)
    )
    for match in iter_matches_at(_CHARACTER_ARTIFACT, text, is_candidate.nonzero()[0].tolist()):
        start, end = match.span()
        if match["unstorable"]:
            yield start, end, ""
        elif match["ligature"]:
            yield start, end, unicodedata.normalize("NFKC", match[0])
        else:
            before, after = text[max(start - 1, 0) : start], text[end : end + 1]
            hyphen_end = end - len(match["line_feed"] or "")
            is_soft_hyphen = "\ufffe" not in match[0]
            if is_soft_hyphen and before.isdigit() and _DIGIT_GROUP.match(text, end):
                # Any group other than zeros is ambiguous (1500 or 1-500), so it is not edited.
                if _ZERO_DIGITS.match(text, end):
                    yield start, hyphen_end, ""
            elif _is_visible_hyphen(before, after, is_soft_hyphen):
                yield start, hyphen_end, "-"
            else:
                yield start, end if before.isalpha() and after.isalpha() else hyphen_end, ""


def _is_visible_hyphen(before: str, after: str, is_soft_hyphen: bool) -> bool:
    """Return whether U+00AD or U+FFFE between `before` and `after` is a hyphen, minus or dash.

    Some PDFs encode those as U+00AD, and deleting one would turn the range 10-20 into 1020.
    """
    return (
        after.isdigit()
        or (before.isdigit() and after.isalpha())
        or (before.islower() and after.isupper() and not is_soft_hyphen)
        or (before.isspace() and after.isspace())
    )


def _find_base64_spans(text: str) -> list[Span]:
    """Return no span if `text` has a secret, because redaction would miss a partly removed one."""
    spans = [(start, end, "") for start, end in iter_base64_spans(text)]
    return [] if spans and find_secrets(text) else spans


@kernel
def _select_character_rows(scan: Scan, rows: Indices, prefixes: Hashes) -> Indices:
    is_selected = np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        doc = scan.documents[row]
        is_selected[index] = doc.classes & UNSTORABLE != 0 or (
            doc.classes & NON_ASCII != 0 and contains_any(scan, doc.start, doc.end, prefixes)
        )
    return rows[is_selected]


@kernel
def _select_base64_rows(scan: Scan, rows: Indices, data_uri_marker: Hashes) -> Indices:
    is_selected = np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        doc = scan.documents[row]
        has_data_uri = contains_any(scan, doc.start, doc.end, data_uri_marker)
        is_selected[index] = has_data_uri or _has_base64_windows(scan, doc)
    return rows[is_selected]


@inline
def _has_base64_windows(scan: Scan, doc: Row) -> bool:
    """Return whether two nearby 32-byte windows of `doc` are base64, with letters of both cases."""
    previous_offset = -_MAX_WINDOW_GAP - 1
    for offset in range(to_signed(doc.start), to_signed(doc.end) - 31, 32):
        window = load_vector(scan.text, offset, 32)
        if to_bitmask(window == ord(" ")):
            continue
        upper_mask = to_bitmask(window - ord("A") < 26)
        lower_mask = to_bitmask(window - ord("a") < 26)
        other_mask = to_bitmask(
            (window - ord("/") < 11)  # The slash and the digits.
            | (window == ord("+"))
            | (window == ord("-"))
            | (window == ord("_"))
        )
        line_feed_mask = to_bitmask(window == NEWLINE)
        if (
            upper_mask | lower_mask | other_mask | line_feed_mask == _WINDOW_MASK
            and count_set_bits(line_feed_mask) <= 1
            and min(count_set_bits(upper_mask), count_set_bits(lower_mask)) >= _MIN_LETTERS_PER_CASE
        ):
            if offset - previous_offset <= _MAX_WINDOW_GAP:
                return True
            previous_offset = offset
    return False
