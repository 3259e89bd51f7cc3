"""A linear model over hashed features, such as words or character n-grams. It stores no text."""

from typing import NamedTuple

import numpy as np

from stream_gate.inference.hash_table import MAX_ENTRIES, Ids, Keys, build_hash_table, look_up_keys
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import inline
from stream_gate.jit.simd import Vector, apply_relu, extract_lane, load_record_field, store_masked
from stream_gate.jit.struct_reference import pass_by_reference
from stream_gate.text.scan import Records

BIAS_KEY = 1  # Every sentence and word includes this key.
_CUE_THRESHOLD = 0.5
_IDENTITY_MULTIPLIER = 1  # The keys from `hash_pair` are already well distributed.


@pass_by_reference
class HashedLinearModel(NamedTuple):
    """A hash table whose entries have a `weights` vector, with one weight per output.

    Missing keys have zero weights, so text in an unsupported language does not affect the scores.
    """

    entries: Records
    slots: Ids


def build_linear_model(keys: Keys, weights: Floats) -> HashedLinearModel:
    entries = np.empty(len(keys), [("key", np.uint32), ("weights", np.float32, weights.shape[1:])])
    entries["key"], entries["weights"] = keys, weights
    return HashedLinearModel(*build_hash_table(entries[:MAX_ENTRIES], _IDENTITY_MULTIPLIER))


@inline
def hash_pair(first: int, second: int) -> np.uint32:
    state = (np.uint64(first) << np.uint64(32) | np.uint64(second)) * np.uint64(0x9E3779B97F4A7C15)
    return np.uint32(state >> np.uint64(32))


@inline
def lookup_key_ids(model: HashedLinearModel, keys: Keys, key_count: int, ids: Ids) -> None:
    """Write the entry ids of the first `key_count` of `keys` into `ids`."""
    look_up_keys(model.entries, model.slots, _IDENTITY_MULTIPLIER, keys, key_count, ids)


@inline
def predict_outputs(
    model: HashedLinearModel, ids: Ids, start: int, end: int, probabilities: Floats
) -> tuple[int, float]:
    """Write one probability per output into `probabilities`, for the keys with `ids[start:end]`.

    Return the number of keys that are in `model`, and the cue score: the sum of the amounts by
    which their first-output weights exceed `_CUE_THRESHOLD`.
    """
    match_count = 0
    scores = cue_scores = load_record_field(model.entries[0].weights)  # Entry 0 is all zeros.
    for index in range(start, end):
        entry_id = ids[np.uint64(index)]
        weights = load_record_field(model.entries[entry_id].weights)
        match_count += entry_id != 0
        scores, cue_scores = scores + weights, cue_scores + apply_relu(weights - _CUE_THRESHOLD)
    store_masked(probabilities, 0, len(probabilities), _approximate_sigmoid(scores))
    return match_count, float(extract_lane(cue_scores, 0))


@inline
def _approximate_sigmoid(scores: Vector) -> Vector:
    """Return an approximation of the logistic function that is several times faster."""
    scale = scores * scores * 0.55 + 1
    positive_term = apply_relu(scores) * scale + 1
    return positive_term / (positive_term + apply_relu(scores * -1) * scale + 1)
