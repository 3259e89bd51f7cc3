"""Kernel helpers that select the documents in which a remover may find something."""

from functools import cache

import numpy as np

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.jit.simd import count_trailing_zeros, load_vector, to_bitmask
from stream_gate.text.byte_spans import load_uint64
from stream_gate.text.hashing import Hashes, build_hash_set, has_key, mix_hash
from stream_gate.text.scan import Indices, Row, Scan, scan_texts
from stream_gate.text.unicode import get_byte

MAX_PHRASE_WORDS = 8
_COLON, _FULLWIDTH_COLON_LAST_BYTE = ord(":"), "：".encode()[-1]


def pack_substrings(*substrings: str | bytes) -> Hashes:
    """Return `substrings`, each of at most eight bytes, in the form that `contains_any` takes."""
    encoded = [item if isinstance(item, bytes) else item.encode() for item in substrings]
    return np.array([(int.from_bytes(item, "little"), len(item)) for item in encoded], np.uint64)


_FORM_FEED = pack_substrings("\f")


@inline
def contains_any(scan: Scan, start: int, end: int, substrings: Hashes) -> bool:
    """Return whether `scan.text[start:end]` contains one of the packed `substrings`."""
    for index in range(len(substrings)):
        packed_bytes, size = substrings[index, 0], to_signed(substrings[index, 1])
        first_byte = np.uint8(packed_bytes)
        last_byte = np.uint8(packed_bytes >> np.uint64(8 * size - 8))
        last_start = to_signed(end) - size
        for offset in range(to_signed(start), last_start + 1, 64):
            mask = to_bitmask(load_vector(scan.text, offset, 64) == first_byte)
            mask &= to_bitmask(load_vector(scan.text, offset + size - 1, 64) == last_byte)
            while mask:
                match = offset + count_trailing_zeros(mask)
                if match > last_start:
                    break
                if load_uint64(scan.text, match, match + size) == packed_bytes:
                    return True
                mask &= mask - np.uint64(1)
    return False


@kernel
def select_rows_containing(scan: Scan, rows: Indices, substrings: Hashes) -> Indices:
    """Return those of `rows` that contain one of `substrings`."""
    is_selected = np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        doc = scan.documents[row]
        is_selected[index] = contains_any(scan, doc.start, doc.end, substrings)
    return rows[is_selected]


@cache
def build_phrase_set(phrases: tuple[str, ...], word_count: int = MAX_PHRASE_WORDS) -> Hashes:
    """Return a hash set of the `hash_first_words` values of `phrases`."""
    return build_hash_set(_hash_lines(scan_texts(phrases), word_count))


@kernel
def _hash_lines(scan: Scan, word_count: int) -> Hashes:
    hashes = np.empty(len(scan.lines), np.uint64)
    for index, line in enumerate(scan.lines):
        hashes[index] = hash_first_words(scan, line, word_count)
    return hashes


@inline
def starts_with_phrase(scan: Scan, line: Row, phrases: Hashes, word_count: int) -> bool:
    """Return whether `line` is in `phrases`, which `build_phrase_set` built with `word_count`."""
    return has_key(phrases, hash_first_words(scan, line, word_count))


@inline
def is_phrase(scan: Scan, line: Row, phrases: Hashes) -> bool:
    """Return whether all of `line` is one of `phrases`."""
    is_short = line.first_word < line.end_word <= line.first_word + MAX_PHRASE_WORDS
    return is_short and starts_with_phrase(scan, line, phrases, MAX_PHRASE_WORDS)


@inline
def is_paginated(scan: Scan, doc: Row) -> bool:
    return contains_any(scan, doc.start, doc.end, _FORM_FEED)


@inline
def get_last_byte(scan: Scan, line: Row) -> int:
    """Return the last byte of `line` before any trailing white space, or 0 if it is blank."""
    if line.first_word == line.end_word:
        return 0
    return get_byte(scan.text, to_signed(scan.words[line.end_word - 1].end) - 1)


@inline
def ends_with_colon(scan: Scan, line: Row) -> bool:
    return get_last_byte(scan, line) in (_COLON, _FULLWIDTH_COLON_LAST_BYTE)


@inline
def hash_first_words(scan: Scan, line: Row, word_count: int) -> np.uint64:
    """Hash the first `word_count` words of `line`, ignoring case and punctuation."""
    state = np.uint64(0)
    for index in range(line.first_word, min(line.end_word, line.first_word + word_count)):
        token = scan.words[np.uint64(index)].token
        if token:
            state = mix_hash(state, token)
    return state
