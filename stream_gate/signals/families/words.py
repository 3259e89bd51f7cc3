"""Word-level signals."""

import itertools

import numpy as np

from stream_gate.jit.decorators import inline, kernel, to_signed
from stream_gate.signals.ratios import safe_divide
from stream_gate.text.byte_spans import load_uint64, pack_constant
from stream_gate.text.hashing import Hashes
from stream_gate.text.scan import Indices, Records, Row, Scan
from stream_gate.text.unicode import ALPHABETIC, Bytes, get_byte

ELLIPSIS_MARKS = ("...", "[...]", "…", "(...)", "[…]", "-»")

_HASH_SIGN = ord("#")


def make_word_key(word: str) -> np.uint64:
    """Return the key that `load_word_key` gives for a `word` of up to seven bytes."""
    return pack_constant(word) | np.uint64(len(word.encode()) << 56)


@inline
def load_word_key(text: Bytes, word: Row) -> np.uint64:
    """Return the bytes and size of `word` packed into one integer.

    The key of a word longer than seven bytes never equals that of a shorter word.
    """
    start, end = to_signed(word.start), to_signed(word.end)
    return load_uint64(text, start, end) | np.uint64(min(end - start, 8)) << np.uint64(56)


def _build_perfect_hash_table(*words: str) -> Hashes:
    """Return a collision-free table with the key of each of `words` at index `key % len(table)`."""
    keys = np.array(list(map(make_word_key, words)))
    table = np.zeros(
        next(size for size in itertools.count(1) if len(set(keys % size)) == len(keys)), np.uint64
    )
    table[keys % len(table)] = keys
    return table


_COMMON_WORDS = _build_perfect_hash_table("the", "be", "to", "of", "and", "that", "have", "with")
_ELLIPSES = _build_perfect_hash_table(*ELLIPSIS_MARKS)
_COMMON_SLOT_COUNT, _ELLIPSIS_SLOT_COUNT = np.uint64(len(_COMMON_WORDS)), np.uint64(len(_ELLIPSES))


@kernel
def measure_words(scan: Scan, rows: Indices, table: Records) -> None:
    for row in rows:
        doc, output = scan.documents[row], table[row]
        char_count = max_length = symbol_count = alphabetic_count = common_count = 0
        for word in scan.words[doc.first_word : doc.end_word]:
            word_key = load_word_key(scan.text, word)
            char_count += word.char_count
            max_length = max(max_length, word.char_count)
            alphabetic_count += word.classes & ALPHABETIC != 0
            common_count += _COMMON_WORDS[word_key % _COMMON_SLOT_COUNT] == word_key
            symbol_count += _ELLIPSES[word_key % _ELLIPSIS_SLOT_COUNT] == word_key
            # `_is_mostly_hash_signs` can be true only if the first byte is #.
            if np.uint8(word_key) == _HASH_SIGN:
                symbol_count += _is_mostly_hash_signs(scan.text, word)
        word_count = doc.end_word - doc.first_word
        output.mean_word_length = safe_divide(char_count, word_count, 0.0)
        output.max_word_length = max_length
        output.symbol_to_word = safe_divide(symbol_count, word_count, 0.0)
        output.words_with_alphabets = safe_divide(alphabetic_count, word_count, 0.0)
        output.common_english_words = common_count


@inline
def _is_mostly_hash_signs(text: Bytes, word: Row) -> bool:
    """Return whether the runs of # in `word` outnumber half its characters, as in `#` and `#a#`."""
    run_count = 1
    for offset in range(word.start + 1, word.end):
        run_count += (
            get_byte(text, offset) == _HASH_SIGN and get_byte(text, offset - 1) != _HASH_SIGN
        )
    return bool(2 * run_count > word.char_count)
