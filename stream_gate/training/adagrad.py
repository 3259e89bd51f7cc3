"""The solver for every hashed linear model: regression with AdaGrad.

AdaGrad suits rare keys, and scikit-learn does not provide it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from stream_gate.inference.mlp import sigmoid
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import inline, kernel
from stream_gate.text.scan import Indices

_MIN_GRADIENT = 0.002
_MIN_FRAGMENT_ENTRIES, _MAX_FRAGMENT_ENTRIES = 3, 18
_RNG_RANGE = 2**31


class _SparseRows(NamedTuple):
    row_offsets: Indices
    columns: Indices
    values: Floats


class _Hyperparameters(NamedTuple):
    learning_rate: float
    dropout: float
    fragment_probability: float
    fixed_count: int
    is_logistic: bool


def fit_hashed_linear_weights(
    features: sparse.csr_array,
    targets: Floats,
    sample_weights: Floats,
    *,
    learning_rate: float,
    epochs: int = 3,
    dropout: float = 0.25,
    fragment_probability: float = 0.0,
    fixed_count: int = 1,
    is_logistic: bool = True,
) -> Floats:
    """Return one weight per column of `features` and per column of `targets`, deterministically.

    `targets` are from 0 to 1, or NaN where unknown. Few `epochs` and a low `learning_rate`
    regularize the weights. Each step omits each stored entry of its row with probability `dropout`,
    so that no prediction depends on one key. With `fragment_probability`, a step uses only a short
    run of the entries of a row whose first target is 0, so that a common word alone cannot predict
    a positive. The first `fixed_count` entries of each row, such as a bias, are never omitted.
    The loss is logistic, or squared if `is_logistic` is false.
    """
    rng, active_rows = np.random.default_rng(0), np.flatnonzero(sample_weights)
    target_matrix = np.ascontiguousarray(targets, np.float32).reshape(len(targets), -1)
    weights = np.zeros((features.shape[1], target_matrix.shape[1]), np.float32)
    _run_adagrad(
        _SparseRows(
            features.indptr.astype(np.intp),
            np.asarray(features.indices, np.int32),
            np.asarray(features.data, np.float32),
        ),
        np.concatenate([rng.permutation(active_rows) for _ in range(epochs)]),
        target_matrix,
        np.asarray(sample_weights, np.float32),
        _Hyperparameters(
            float(learning_rate),
            float(dropout),
            float(fragment_probability),
            fixed_count,
            is_logistic,
        ),
        int(np.diff(features.indptr).max()),
        weights,
    )
    return weights.reshape(features.shape[1], *targets.shape[1:])


@kernel
def _run_adagrad(
    rows: _SparseRows,
    order: Indices,
    targets: Floats,
    sample_weights: Floats,
    settings: _Hyperparameters,
    max_row_size: int,
    weights: Floats,
) -> None:
    squared_gradients = np.empty_like(weights)
    squared_gradients[:] = 1
    active_entries, rng_state = np.empty(max_row_size + 1, np.intp), 1
    for row in order:
        start, end = rows.row_offsets[row], rows.row_offsets[row + 1]
        active_count = min(settings.fixed_count, end - start)
        for index in range(active_count):
            active_entries[index] = start + index
        start, rng_state = start + active_count, _advance_rng(rng_state)
        is_fragment = rng_state < settings.fragment_probability * _RNG_RANGE
        if is_fragment and targets[row, 0] == 0 and start < end:
            start += (rng_state >> 8) % (end - start)
            length_range = _MAX_FRAGMENT_ENTRIES - _MIN_FRAGMENT_ENTRIES + 1
            end = min(end, start + _MIN_FRAGMENT_ENTRIES + (rng_state >> 20) % length_range)
        for entry in range(start, end):
            active_entries[active_count], rng_state = entry, _advance_rng(rng_state)
            active_count += rng_state >= settings.dropout * _RNG_RANGE
        for output in range(targets.shape[1]):
            logit = np.float32(0)
            for entry in active_entries[:active_count]:
                logit += weights[rows.columns[entry], output] * rows.values[entry]
            prediction = sigmoid(logit) if settings.is_logistic else logit
            error = (prediction - targets[row, output]) * sample_weights[row]
            if abs(error) > _MIN_GRADIENT:  # False for an unknown target.
                for entry in active_entries[:active_count]:
                    column, gradient = rows.columns[entry], error * rows.values[entry]
                    squared_gradients[column, output] += gradient * gradient
                    step = gradient / np.sqrt(squared_gradients[column, output])
                    weights[column, output] -= settings.learning_rate * step


@inline
def _advance_rng(state: int) -> int:
    """Return the next state of a linear congruential generator."""
    return (state * 1103515245 + 12345) & (_RNG_RANGE - 1)
