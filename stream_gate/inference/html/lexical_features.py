"""Features from a block's first words, and from the tag, class and id names of its ancestors."""

import numpy as np

from stream_gate.inference.hash_table import Ids, Keys
from stream_gate.inference.hashed_linear_model import (
    HashedLinearModel,
    build_linear_model,
    lookup_key_ids,
)
from stream_gate.inference.html.parser import ParsedPage
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import (
    callee,
    get_python_function,
    inline,
    kernel,
    make_column_enum,
    to_signed,
)

LEXICAL_COLUMN = make_column_enum(
    "word_score", "near_names", "far_names", "min_name_score", "max_name_score"
)
DISTINCT_KEY_BITS = 17
# The fraction of an element's name score that its children inherit, for each of the two scores.
NEAR_DECAY, FAR_DECAY = 0.5, 0.9
ROOT_DEPTH = 2  # The maximum depth of the parser's `html` and `body` elements.


def build_vocabulary(keys: Keys, weights: Floats) -> HashedLinearModel:
    """Return the model with one row of `weights` for each of `keys`."""
    return build_linear_model(get_python_function(_rotate_key)(keys), weights)


@kernel
def compute_lexical_features(
    page: ParsedPage,
    word_keys: Keys,
    word_vocabulary: HashedLinearModel,
    name_vocabulary: HashedLinearModel,
    out: Floats,
) -> None:
    """Write the lexical features of `page` into `out`, which has one column per block."""
    words = word_keys.reshape(-1)
    word_ids = _look_up_ids(word_vocabulary, words)
    name_ids = _look_up_ids(name_vocabulary, page.names)
    element_scores = np.zeros((len(page.elements), len(LEXICAL_COLUMN)), np.float32)
    for row, element in enumerate(page.elements):
        if element.depth > ROOT_DEPTH:
            near_score, far_score = _sum_weights(
                name_vocabulary, page.names, name_ids, element.first_name, element.end_name
            )
            scores, parent_scores = element_scores[row], element_scores[element.parent]
            scores[LEXICAL_COLUMN.near_names] = (
                near_score + NEAR_DECAY * parent_scores[LEXICAL_COLUMN.near_names]
            )
            scores[LEXICAL_COLUMN.far_names] = (
                far_score + FAR_DECAY * parent_scores[LEXICAL_COLUMN.far_names]
            )
            scores[LEXICAL_COLUMN.min_name_score] = min(
                far_score, parent_scores[LEXICAL_COLUMN.min_name_score]
            )
            scores[LEXICAL_COLUMN.max_name_score] = max(
                far_score, parent_scores[LEXICAL_COLUMN.max_name_score]
            )
    for row, block in enumerate(page.blocks):
        for column in range(len(LEXICAL_COLUMN)):
            out[column, row] = element_scores[block.element, column]
        start, end = row * word_keys.shape[1], (row + 1) * word_keys.shape[1]
        out[LEXICAL_COLUMN.word_score, row] = _sum_weights(
            word_vocabulary, words, word_ids, start, end
        )[0]


@inline
def _rotate_key(key: int) -> int:
    """Move the low bits of `key` to the top, where the hash table reads its slot.

    The keys of a vocabulary differ in their low `DISTINCT_KEY_BITS` bits, so none of them collide.
    """
    return (key >> DISTINCT_KEY_BITS | key << 32 - DISTINCT_KEY_BITS) & 0xFFFFFFFF


@callee
def _look_up_ids(vocabulary: HashedLinearModel, keys: Keys) -> Ids:
    rotated_keys, ids = np.empty(len(keys), np.uint32), np.empty(len(keys), np.uint16)
    for index, key in enumerate(keys):
        rotated_keys[index] = _rotate_key(to_signed(key))
    lookup_key_ids(vocabulary, rotated_keys, len(keys), ids)
    return ids


@inline
def _sum_weights(
    vocabulary: HashedLinearModel, keys: Keys, ids: Ids, start: int, end: int
) -> tuple[float, float]:
    """Return the sums of the first and last weights of `keys[start:end]`, over sqrt(count)."""
    first_sum = last_sum = 0.0
    key_count = 0
    for index in range(start, end):
        weights = vocabulary.entries[ids[index]].weights
        first_sum, last_sum = first_sum + weights[0], last_sum + weights[-1]
        key_count += keys[index] != 0
    return first_sum / np.sqrt(max(key_count, 1)), last_sum / np.sqrt(max(key_count, 1))
