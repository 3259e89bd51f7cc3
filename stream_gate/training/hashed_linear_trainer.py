"""Fits hashed linear models, and document MLPs on their out-of-fold features."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stream_gate.inference.hash_table import Ids, Keys
from stream_gate.inference.hashed_linear_model import (
    BIAS_KEY,
    HashedLinearModel,
    build_linear_model,
    lookup_key_ids,
)
from stream_gate.inference.mlp import MLP
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import kernel
from stream_gate.text.scan import Indices, Scan, scan_texts
from stream_gate.training.adagrad import fit_hashed_linear_weights
from stream_gate.training.folds import FOLD_COUNT, get_fold
from stream_gate.training.solvers import fit_mlp

MISSING_TARGET = np.nan  # A target that is excluded from the loss.
_FRAGMENT_PROBABILITY = 0.375


class LabelledText(NamedTuple):
    """A text with one target per model output. Texts with the same `group` are in the same fold."""

    text: str
    group: str
    targets: Sequence[float]
    weight: float = 1.0


class HashedUnits(NamedTuple):
    """The hashed features of a sequence of sentences or words.

    Unit `i` has `keys[key_offsets[i]:key_offsets[i + 1]]`, and is in text `text_indices[i]`.
    """

    keys: Keys
    key_offsets: Indices
    text_indices: Indices


def sample_excerpt(text: str, max_chars: int, rng: random.Random) -> str:
    """Return up to `max_chars` characters of `text`, from the start of a random line."""
    offset = rng.randint(0, max(len(text) - max_chars, 0))
    start = text.rfind("\n", 0, offset) + 1
    return text[start : start + max_chars]


def fit_linear_models(
    examples: Sequence[LabelledText],
    extract_units: Callable[[Scan], HashedUnits],
    learning_rate: float,
    positive_key_priority: float = 3,
) -> list[HashedLinearModel]:
    """Return one model with each fold held out, followed by one that is trained on all `examples`.

    Each unit from `extract_units` has the targets of its text. If there are too many keys, the most
    frequent are kept, and a positive example counts `positive_key_priority` times.
    """
    units = extract_units(scan_texts([example.text for example in examples]))
    targets = np.array([example.targets for example in examples], np.float32)
    sample_weights = np.array([example.weight for example in examples], np.float32)
    folds = np.array([get_fold(example.group) for example in examples])[units.text_indices]
    keys = _rank_keys_by_frequency(
        units, sample_weights * np.where(targets[:, 0] == 1, positive_key_priority, 1)
    )
    model = build_linear_model(keys, np.zeros((len(keys), targets.shape[1])))
    features = sparse.csr_array(
        (np.ones(len(units.keys), np.float32), _lookup_ids(model, units.keys), units.key_offsets),
        (len(folds), len(model.entries)),
    )
    features.data[features.indices == 0] = 0
    models = []
    for fold in range(FOLD_COUNT + 1):
        weights = fit_hashed_linear_weights(
            features,
            targets[units.text_indices],
            sample_weights[units.text_indices] * (folds != fold),
            learning_rate=learning_rate,
            fragment_probability=_FRAGMENT_PROBABILITY,
        )
        is_used = weights.any(axis=1)
        models.append(
            build_linear_model(model.entries["key"][is_used], weights[is_used].astype(np.float16))
        )
    return models


def compute_out_of_fold_features(
    examples: Sequence[LabelledText],
    feature_extractors: Sequence[Callable[[Scan, Indices], Floats]],
) -> Floats:
    """Return out-of-fold features for `examples`. In-sample scores would be overfitted."""
    scan = scan_texts([example.text for example in examples])
    folds = np.array([get_fold(example.group) for example in examples])
    fold_features = [
        feature_extractors[fold](scan, np.flatnonzero(folds == fold)) for fold in range(FOLD_COUNT)
    ]
    return np.concatenate(fold_features)[np.argsort(np.argsort(folds, kind="stable"))]


def fit_document_mlp(
    rows: Floats, examples: Sequence[LabelledText], target_index: int, epochs: int = 20
) -> MLP:
    """Fit an MLP that predicts target `target_index` from `rows`.

    All-zero rows and missing targets are excluded.
    """
    targets = np.array([example.targets[target_index] for example in examples], np.float32)
    sample_weights = np.array([example.weight for example in examples], np.float32)
    is_usable = rows.any(axis=1) & ~np.isnan(targets)
    return fit_mlp(
        (rows[is_usable], targets[is_usable], sample_weights[is_usable]),
        epochs=epochs,
        weight_decay=0.1,
        ensemble_size=3,
    )


def _rank_keys_by_frequency(units: HashedUnits, sample_weights: Floats) -> Keys:
    """Return the distinct keys, by descending total weight of the texts that contain them."""
    text_indices = np.repeat(units.text_indices, np.diff(units.key_offsets)).astype(np.uint64)
    key_text_pairs = np.sort(units.keys.astype(np.uint64) << np.uint64(32) | text_indices)
    key_text_pairs = key_text_pairs[np.append(True, key_text_pairs[1:] != key_text_pairs[:-1])]
    keys = (key_text_pairs >> np.uint64(32)).astype(np.uint32)
    group_starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    totals = np.add.reduceat(sample_weights[key_text_pairs.astype(np.uint32)], group_starts)
    totals[keys[group_starts] == BIAS_KEY] = np.inf
    sorted_keys: Keys = keys[group_starts][np.argsort(-totals, kind="stable")]
    return sorted_keys


@kernel
def _lookup_ids(model: HashedLinearModel, keys: Keys) -> Ids:
    ids = np.empty(len(keys), np.uint16)
    lookup_key_ids(model, keys, len(keys), ids)
    return ids
