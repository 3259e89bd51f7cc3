"""Migrates a model file from each earlier format to the next, without changing its signals."""

import numpy as np

from stream_gate.inference.boilerplate.context_features import (
    MOVING_AVERAGE_COUNT,
    POSITION_FEATURES,
)
from stream_gate.inference.boilerplate.fluency_features import FLUENCY_FEATURE_COUNT
from stream_gate.inference.boilerplate.page_features import PAGE_FEATURE_COUNT
from stream_gate.inference.boilerplate.scoring import DOCUMENT_FEATURE_COUNT
from stream_gate.inference.boilerplate.segment_features import SEGMENT_FEATURE_COUNT
from stream_gate.inference.boilerplate.segmentation import MAX_SCORED_SAMPLE
from stream_gate.inference.boilerplate.span_features import COLUMN as SPAN_COLUMN
from stream_gate.inference.boilerplate.span_features import SPAN_FEATURE_COUNT
from stream_gate.inference.boilerplate.summary_features import AGGREGATE_FEATURES
from stream_gate.inference.model_parts import Arrays, get_validated_array

# The (format 1, format 2) size of each feature group. New features were only appended to a group.
_SEGMENT_SIZES = (24, SEGMENT_FEATURE_COUNT)
_MOVING_AVERAGE_SIZES = (10, MOVING_AVERAGE_COUNT)
_BIAS_SIZES = (1, 1)
_SUMMARY_SIZES = (10, len(AGGREGATE_FEATURES)), _SEGMENT_SIZES, _SEGMENT_SIZES
_FEATURE_GROUP_SIZES = {
    "first_look": (_SEGMENT_SIZES, _BIAS_SIZES),
    "line_model.hidden": (
        _SEGMENT_SIZES,
        (10, len(POSITION_FEATURES)),
        _MOVING_AVERAGE_SIZES,
        _MOVING_AVERAGE_SIZES,
        _BIAS_SIZES,
    ),
    "page_model.hidden": (*_SUMMARY_SIZES, (0, FLUENCY_FEATURE_COUNT), _BIAS_SIZES),
    "unnatural_model.hidden": (*_SUMMARY_SIZES, (16, FLUENCY_FEATURE_COUNT), _BIAS_SIZES),
}
_CERTAIN_LOGIT = 30  # Its sigmoid is exactly 1 in float32.


def _migrate_format_1(arrays: Arrays) -> Arrays:
    """Return `arrays` in format 2.

    A format 1 model was not trained on sampled windows, so it is configured to read the full text.
    """
    migrated_arrays = {**arrays, "looks": np.array([MAX_SCORED_SAMPLE], np.uint32)}
    for name, group_sizes in _FEATURE_GROUP_SIZES.items():
        old_sizes, new_sizes = np.array(group_sizes).T
        old_weights = get_validated_array(
            arrays, name, np.float32, *arrays[name].shape[:-1], old_sizes.sum()
        )
        migrated_arrays[name] = np.insert(
            old_weights, np.repeat(old_sizes.cumsum(), new_sizes - old_sizes), 0, axis=-1
        )
    return migrated_arrays


def _migrate_format_2(arrays: Arrays) -> Arrays:
    """Return `arrays` in format 3.

    The model treats every text as a web page, and its span model returns the line model's logit.
    """
    identity = np.zeros((2, SPAN_FEATURE_COUNT + 1), np.float32)
    identity[:, SPAN_COLUMN.logit] = 1, -1  # max(x, 0) - max(-x, 0) is x.
    migrated_arrays = {
        **arrays,
        "entries.chrome": np.zeros_like(arrays["entries.page"]),
        "span_model.hidden": identity,
        "span_model.output": np.array([1, -1, 0], np.float32),
        "web_page_model.hidden": np.zeros((1, DOCUMENT_FEATURE_COUNT + 1), np.float32),
        "web_page_model.output": np.array([0, _CERTAIN_LOGIT], np.float32),
    }
    # The page features follow the other document features, and precede any bias.
    old_count = DOCUMENT_FEATURE_COUNT - PAGE_FEATURE_COUNT
    for name in arrays.keys() & {
        "page_model.hidden",
        "unnatural_model.hidden",
        "rehearsal/documents",
    }:
        if arrays[name].ndim != 2 or arrays[name].shape[1] < old_count:
            raise ValueError(f"{name} has the wrong shape")
        migrated_arrays[name] = np.insert(arrays[name], [old_count] * PAGE_FEATURE_COUNT, 0, axis=1)
    return migrated_arrays


# The migration at index `i` converts format `i + 1` to the next.
MIGRATIONS = (_migrate_format_1, _migrate_format_2)
