"""Heuristics that distinguish random values from identifiers and placeholders."""

import binascii
import re
from base64 import urlsafe_b64decode
from itertools import pairwise, product

from stream_gate.sensitive.rules import get_example_suffixes

# Each letter, and the letters that commonly follow it in English words and identifiers. These cover
# 97% of the bigrams in technical text, and 38% of random bigrams.
_COMMON_SUCCESSORS = """
    a:bcdfgiklmnprstuvwxyz b:aeijloru c:acehiklorstu d:adeilosu e:acdefgilmnpqrstvwxy f:aefiortuy
    g:aehinorsu h:aeiort i:abcdefglmnoprstvz j:e k:eis l:adeilostuy m:abeilmopsu n:acdefgilnostuvy
    o:abcdfgiklmnoprstuvw p:adeiloprstuy q:u r:acdefgiklmnorstuvy s:acehiopstuy t:acehiloprstuwy
    u:abcdegilmnprst v:aeio w:aehinors x:acipt y:nopst z:eo"""
_DIGIT_BIGRAMS = frozenset(product(b"0123456789", repeat=2))
# A separator is common next to any byte, and a capital is rare after a lower-case letter.
_COMMON_BIGRAMS = frozenset(
    [
        *(
            tuple(change_case(entry[0] + letter).encode())
            for entry in _COMMON_SUCCESSORS.split()
            for letter in entry[2:]
            for change_case in (str.lower, str.title, str.upper)
        ),
        *product(b"_-./\\", range(256)),
        *product(range(256), b"_-./\\"),
    ]
)
# Long enough to score, and short enough that a random value is unlikely to contain a placeholder
# word.
_SAMPLE_BYTES = 80

_HEX_PATTERN = re.compile(rb"(?i)(?=.*\d)(?=.*[a-f])[\da-f]{8}[\da-f-]{2,}")
_BASE64_PATTERN = re.compile(rb"[\w+/-]{7,}+=*+")
_TEXT_PATTERN = re.compile(rb"[ -~]{6}[ -~\n\t]*+")
_CHARACTER_SEQUENCES = [b"0123456789", b"9876543210", b"abcdefghijklmnopqrstuvwxyz", b"qwertyuiop"]
_PLACEHOLDER_PATTERN = re.compile(
    rb"(?i:example|sample|dummy|placeholder|redacted|changeme|deadbeef|a1b2c3|1a2b3c|abc123|%b)"
    rb"|[Yy]our|YOUR|[Ff]ake|FAKE|xxxx|XXXX|\*\*\*|\.\.\.|\xe2\x80[\xa6\xa2]|([^A])\1{5}"
    % b"|".join(
        sequence[offset : offset + 6]
        for sequence in _CHARACTER_SEQUENCES
        for offset in range(len(sequence) - 5)
    )
)


def is_placeholder(value: bytes) -> bool:
    return value.endswith(get_example_suffixes()) or bool(
        _PLACEHOLDER_PATTERN.search(value[:_SAMPLE_BYTES])
    )


def decode_base64(data: bytes) -> bytes:
    """Return `data` decoded from either base64 alphabet, or no bytes if it is invalid."""
    try:
        return urlsafe_b64decode(data + b"===")
    except binascii.Error:
        return b""


def decode_base64_text(value: bytes) -> bytes | None:
    """Return the start of `value` decoded, if it is the base64 of printable text."""
    plaintext = decode_base64(value[:_SAMPLE_BYTES]) if _BASE64_PATTERN.fullmatch(value) else b""
    return plaintext.rstrip() if _TEXT_PATTERN.fullmatch(plaintext) else None


def score_randomness(value: bytes) -> float:
    """Return the fraction of character bigrams in `value` that are rare in identifiers.

    It is about 0.75 for random letters and digits, and under 0.25 for `getAccessToken2`.
    """
    sample = value[:_SAMPLE_BYTES]
    if _HEX_PATTERN.fullmatch(sample):
        return 1.0
    bigram_count = max(len(sample) - 1, 0) - sum(map(_DIGIT_BIGRAMS.__contains__, pairwise(sample)))
    common_count = sum(map(_COMMON_BIGRAMS.__contains__, pairwise(sample)))
    return (bigram_count - common_count) / max(bigram_count, 6)
