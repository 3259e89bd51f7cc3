"""Inference for a multilayer perceptron with one hidden layer, as trained by scikit-learn."""

from typing import NamedTuple

import numpy as np

from stream_gate.inference.model_parts import Arrays, Floats, get_validated_array
from stream_gate.jit.decorators import inline, kernel
from stream_gate.jit.simd import (
    LANE_COUNT,
    apply_relu,
    broadcast_scalar,
    load_masked,
    multiply_add,
    sum_lanes,
)
from stream_gate.jit.struct_reference import pass_by_reference


@pass_by_reference
class MLP(NamedTuple):
    """The weights of the hidden and output layers. In each, the bias follows the weights."""

    hidden: Floats  # One column per unit. Model files store the transpose.
    output: Floats

    def to_arrays(self, name: str) -> Arrays:
        return {f"{name}.hidden": self.hidden.T.copy(), f"{name}.output": self.output}


def read_mlp(arrays: Arrays, name: str, input_count: int) -> MLP:
    """Validate and load the MLP whose tensor keys in `arrays` have the prefix `name`."""
    hidden = get_validated_array(arrays, f"{name}.hidden", np.float32, None, input_count + 1)
    return MLP(
        hidden.T.copy(), get_validated_array(arrays, f"{name}.output", np.float32, len(hidden) + 1)
    )


@kernel
def compute_logits(mlp: MLP, rows: Floats) -> Floats:
    """Return one logit per row of `rows`.

    Each hidden unit has a fixed SIMD lane, so the summation order is the same on every CPU.
    """
    result, last_row = np.empty(len(rows), np.float32), len(rows) - 1
    # Process four rows per iteration, to reuse each weight load and keep the sums in registers.
    for first_row in range(0, len(rows), 4):
        row_a, row_b = np.uint64(first_row), np.uint64(min(first_row + 1, last_row))
        row_c = np.uint64(min(first_row + 2, last_row))
        row_d = np.uint64(min(first_row + 3, last_row))
        result[row_a], result[row_b], result[row_c], result[row_d] = _compute_four_logits(
            mlp, rows, (row_a, row_b, row_c, row_d)
        )
    return result


@inline
def _compute_four_logits(
    mlp: MLP, rows: Floats, row_indices: tuple[np.uint64, ...]
) -> tuple[float, float, float, float]:
    feature_count, unit_count = rows.shape[1], len(mlp.output) - 1
    row_a, row_b, row_c, row_d = row_indices
    sum_a = sum_b = sum_c = sum_d = broadcast_scalar(np.float32(0))
    for unit in range(0, unit_count, LANE_COUNT):
        lane_count = unit_count - unit
        hidden_a = hidden_b = hidden_c = hidden_d = load_masked(
            mlp.hidden, feature_count * unit_count + unit, lane_count
        )
        for column in range(feature_count):
            weights = load_masked(mlp.hidden, column * unit_count + unit, lane_count)
            hidden_a = multiply_add(weights, rows[row_a, column], hidden_a)
            hidden_b = multiply_add(weights, rows[row_b, column], hidden_b)
            hidden_c = multiply_add(weights, rows[row_c, column], hidden_c)
            hidden_d = multiply_add(weights, rows[row_d, column], hidden_d)
        output_weights = load_masked(mlp.output, unit, lane_count)
        sum_a += output_weights * apply_relu(hidden_a)
        sum_b += output_weights * apply_relu(hidden_b)
        sum_c += output_weights * apply_relu(hidden_c)
        sum_d += output_weights * apply_relu(hidden_d)
    bias = mlp.output[unit_count]
    return (
        sum_lanes(sum_a) + bias,
        sum_lanes(sum_b) + bias,
        sum_lanes(sum_c) + bias,
        sum_lanes(sum_d) + bias,
    )


@inline
def sigmoid(logit: np.float32) -> np.float32:
    return np.float32(np.float32(1) / (np.float32(1) + np.exp(-logit)))
