"""The block classifier. One MLP scores each block in isolation, and a second adds its context."""

from typing import NamedTuple

import numpy as np

from stream_gate.inference.hashed_linear_model import HashedLinearModel
from stream_gate.inference.html.block_features import (
    BLOCK_FEATURE_COUNT,
    BlockFeatures,
    compute_block_arrays,
)
from stream_gate.inference.html.context_features import (
    CONTEXT_FEATURE_COUNT,
    LOCAL_FEATURE_COUNT,
    compute_context_features,
)
from stream_gate.inference.html.lexical_features import build_vocabulary, compute_lexical_features
from stream_gate.inference.html.parser import ParsedPage
from stream_gate.inference.mlp import MLP, compute_logits, read_mlp, sigmoid
from stream_gate.inference.model_parts import Arrays, Floats, ModelPart, get_validated_array
from stream_gate.jit.decorators import kernel
from stream_gate.text import unicode

FEATURE_COUNT = LOCAL_FEATURE_COUNT + CONTEXT_FEATURE_COUNT


class BlockModel(NamedTuple):
    word_vocabulary: HashedLinearModel
    name_vocabulary: HashedLinearModel
    local_mlp: MLP
    context_mlp: MLP


def _load_block_model(arrays: Arrays) -> BlockModel:
    def read_vocabulary(name: str, weight_count: int) -> HashedLinearModel:
        keys = get_validated_array(arrays, f"{name}.keys", np.uint32, None)
        weights = get_validated_array(
            arrays, f"{name}.weights", np.float16, len(keys), weight_count
        )
        return build_vocabulary(keys, weights)

    return BlockModel(
        read_vocabulary("wording", 1),
        read_vocabulary("naming", 2),
        read_mlp(arrays, "first_look", LOCAL_FEATURE_COUNT),
        read_mlp(arrays, "second_look", FEATURE_COUNT),
    )


HTML_PART = ModelPart("html", _load_block_model)


def compute_block_features(page: ParsedPage) -> BlockFeatures:
    return BlockFeatures(
        *compute_block_arrays(page, unicode.get_class_table(), unicode.get_token_code_table())
    )


def build_feature_matrix(
    page: ParsedPage,
    block_features: BlockFeatures,
    word_vocabulary: HashedLinearModel,
    name_vocabulary: HashedLinearModel,
) -> Floats:
    """Return a matrix with one column per block. `add_context_features` fills its context rows."""
    features = np.empty((FEATURE_COUNT, len(page.blocks)), np.float32)
    features[:BLOCK_FEATURE_COUNT] = block_features.features
    compute_lexical_features(
        page,
        block_features.word_keys,
        word_vocabulary,
        name_vocabulary,
        features[BLOCK_FEATURE_COUNT:],
    )
    return features


def add_context_features(
    page: ParsedPage, block_features: BlockFeatures, local_mlp: MLP, features: Floats
) -> None:
    """Fill the context rows of `features`, using the probabilities from `local_mlp`."""
    local_features = features[:LOCAL_FEATURE_COUNT]
    compute_context_features(
        page,
        block_features,
        local_features,
        apply_sigmoid(compute_logits(local_mlp, local_features.T)),
        features[LOCAL_FEATURE_COUNT:],
    )


def predict_block_probabilities(
    model: BlockModel, page: ParsedPage, block_features: BlockFeatures
) -> Floats:
    """Return the probability that each block of `page` is main content."""
    features = build_feature_matrix(
        page, block_features, model.word_vocabulary, model.name_vocabulary
    )
    add_context_features(page, block_features, model.local_mlp, features)
    return apply_sigmoid(compute_logits(model.context_mlp, features.T))


@kernel
def apply_sigmoid(scores: Floats) -> Floats:
    result = np.empty_like(scores)
    for row, score in enumerate(scores):
        result[row] = sigmoid(score)
    return result
