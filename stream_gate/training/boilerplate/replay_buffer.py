"""Feature rows that the model file stores to prevent catastrophic forgetting in fine-tuning.

The rows contain only averages and scores, so no training text can be reconstructed from them.
"""

import random
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_gate.inference.boilerplate.context_features import LINE_FEATURE_COUNT
from stream_gate.inference.boilerplate.scoring import DOCUMENT_FEATURE_COUNT, DetectorWeights
from stream_gate.inference.model_parts import Arrays, Floats, ModelPart, get_validated_array
from stream_gate.training.boilerplate.feature_matrices import (
    build_document_matrix,
    build_segment_dataset,
)
from stream_gate.training.boilerplate.samples import Sample

_SAMPLES_PER_GROUP, _MAX_SEGMENT_ROWS = 300, 1500


class ReplayBuffer(NamedTuple):
    """Input rows for the document models and for the line model."""

    documents: Floats
    segments: Floats


def _load_replay_buffer(arrays: Arrays) -> ReplayBuffer:
    column_counts = {"documents": DOCUMENT_FEATURE_COUNT, "segments": LINE_FEATURE_COUNT}
    matrices = [
        get_validated_array(arrays, name, np.float16, None, column_count)
        for name, column_count in column_counts.items()
    ]
    if not all(map(len, matrices)):
        raise ValueError("it is empty")
    return ReplayBuffer(*(matrix.astype(np.float32) for matrix in matrices))


REPLAY_BUFFER_PART = ModelPart("rehearsal", _load_replay_buffer)


def build_replay_buffer(groups: Iterable[list[Sample]], weights: DetectorWeights) -> Arrays:
    """Return the replay buffer's tensors.

    Each of `groups` has the same sample limit, so that rare kinds of junk are represented.
    """
    rng = random.Random(0)
    samples = [
        sample
        for group in groups
        for sample in rng.sample(group, min(len(group), _SAMPLES_PER_GROUP))
    ]
    documents = build_document_matrix(samples, lambda _: weights.lexicon, weights)
    segments = build_segment_dataset(
        samples, lambda _: weights.lexicon, weights.linear_model, _MAX_SEGMENT_ROWS
    )[0]
    return {"documents": documents.astype(np.float16), "segments": segments.astype(np.float16)}
