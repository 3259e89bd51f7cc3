"""The detector's weights for words, bigrams and segments. It stores hashes, and no text."""

from typing import NamedTuple

import numpy as np

from stream_gate.inference.hash_table import Ids, Keys, build_hash_table, hash_key, look_up_keys
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, inline, kernel
from stream_gate.jit.struct_reference import pass_by_reference
from stream_gate.text.scan import Records

# An entry represents a word, a bigram or a segment. The field names are also tensor keys. `spread`
# is 1 minus the normalized IDF, so it is 1 for a key that every site uses. The other fields are
# regression weights. `here` predicts that the segment itself is boilerplate. `ahead` predicts that
# the following prose is, as after "3 comments". `behind` predicts that the preceding prose is, as
# before "Read more". `page` predicts that the document is junk, and `chrome` that it is a web page
# with site chrome.
ENTRY_DTYPE = np.dtype(
    [
        ("key", np.uint32),
        *((name, np.float32) for name in ("spread", "here", "ahead", "behind", "page", "chrome")),
    ],
    align=True,
)

_HASH_MULTIPLIER = 0x9E3779B1
_SEGMENT_KEY_SALT = 1  # Distinguishes segment keys from bigram keys.


@pass_by_reference
class Lexicon(NamedTuple):
    """A hash table of `ENTRY_DTYPE` records, and a letter-bigram table."""

    entries: Records
    slots: Ids
    letter_pairs: Floats  # The surprisal of each ASCII letter, given the previous one.


class KeyArrays(NamedTuple):
    """A document's hash keys, or their lexicon ids."""

    buffer: Records  # The other three fields are views of this array.
    words: Records
    # One bigram per word: the word with its predecessor, or with the start of its segment.
    pairs: Records
    lines: Records  # One key per segment.


def build_lexicon(entries: Records, letter_pairs: Floats) -> Lexicon:
    return Lexicon(*build_hash_table(entries[entries["key"] != 0], _HASH_MULTIPLIER), letter_pairs)


@kernel
def compute_keys(terms: Records, segments: Records) -> KeyArrays:
    """Return the hash keys of a document's words, bigrams and segments."""
    keys = np.empty(2 * len(terms) + len(segments), np.uint32)
    _, words, pairs, lines = key_arrays = _split_key_array(keys, len(terms))
    for segment_index, segment in enumerate(segments):
        previous_token = segment_key = 0
        for index in range(np.uint64(segment.first), np.uint64(segment.end)):
            token = terms[index].token
            words[index], pairs[index] = token, extend_ngram_key(previous_token, token)
            previous_token, segment_key = token, extend_ngram_key(segment_key, token)
        lines[segment_index] = extend_ngram_key(segment_key, _SEGMENT_KEY_SALT)
    return key_arrays


@callee
def _split_key_array(buffer: Records, term_count: int) -> KeyArrays:
    return KeyArrays(
        buffer, buffer[:term_count], buffer[term_count : 2 * term_count], buffer[2 * term_count :]
    )


@kernel
def lookup_ids(lexicon: Lexicon, keys: Keys) -> Ids:
    """Return the index in `lexicon.entries` of each of `keys`, or 0 for a missing key."""
    ids = np.empty(len(keys), np.uint16)
    look_up_keys(lexicon.entries, lexicon.slots, _HASH_MULTIPLIER, keys, len(keys), ids)
    return ids


@kernel
def lookup_document_ids(lexicon: Lexicon, keys: KeyArrays) -> KeyArrays:
    return _split_key_array(lookup_ids(lexicon, keys.buffer), len(keys.words))


@inline
def extend_ngram_key(key: int, token: int) -> int:
    """Return the key of the n-gram that results from appending `token` to the n-gram `key`."""
    return (key * 0x2545F491 + 0x7F4A7C15 ^ token) & 0xFFFFFFFF


@inline
def hash_to_bucket(key: int, bit_width: int) -> np.uint64:
    """Return a hash of `key` that has `bit_width` bits."""
    return hash_key(key, _HASH_MULTIPLIER, bit_width)
