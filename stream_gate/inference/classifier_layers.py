"""Serialization and prediction for classifiers made of hashed linear models and MLPs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.inference.hashed_linear_model import HashedLinearModel, build_linear_model
from stream_gate.inference.mlp import MLP, compute_logits, sigmoid
from stream_gate.inference.model_parts import Arrays, Floats, get_validated_array
from stream_gate.jit.decorators import kernel


def serialize_layers(layers: NamedTuple) -> Arrays:
    """Return the tensors of `layers`, with its field names as the prefixes of their keys."""
    arrays: Arrays = {}
    for name, layer in layers._asdict().items():
        if isinstance(layer, HashedLinearModel):
            arrays[f"{name}.keys"] = layer.entries["key"][1:].copy()
            arrays[f"{name}.weights"] = layer.entries["weights"][1:].astype(np.float16)
        elif isinstance(layer, MLP):
            arrays |= layer.to_arrays(name)
        else:
            arrays[name] = layer
    return arrays


def read_linear_model(arrays: Arrays, name: str, output_count: int) -> HashedLinearModel:
    """Validate and load the linear model whose tensor keys in `arrays` have the prefix `name`."""
    keys = get_validated_array(arrays, f"{name}.keys", np.uint32, None)
    weights = get_validated_array(arrays, f"{name}.weights", np.float16, len(keys), output_count)
    return build_linear_model(keys, weights)


@kernel
def predict_probabilities(mlp: MLP, features: Floats) -> NDArray[np.float64]:
    """Return one probability per row of `features`, rounded to four decimals.

    An all-zero row marks a document that a pre-filter classified as good, and gets probability 0.
    """
    scores, probabilities = compute_logits(mlp, features), np.empty(len(features))
    for row in range(len(features)):
        has_features = False
        for value in features[row]:
            has_features |= value != 0
        probabilities[row] = has_features * np.rint(np.float64(sigmoid(scores[row])) * 1e4) / 1e4
    return probabilities
