"""Reads and writes model files.

The format is safetensors, which stores tensors and no code. The file's SHA-256 is its content hash.
"""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from stream_gate.core.digests import compute_sha256
from stream_gate.core.errors import RefusalError
from stream_gate.inference.boilerplate.context_features import LINE_FEATURE_COUNT
from stream_gate.inference.boilerplate.detector import Detector, ModelMetadata
from stream_gate.inference.boilerplate.fluency_features import LETTER_CODE_COUNT
from stream_gate.inference.boilerplate.lexicon import ENTRY_DTYPE, build_lexicon
from stream_gate.inference.boilerplate.scoring import (
    DOCUMENT_FEATURE_COUNT,
    DetectorWeights,
    TemplateTable,
)
from stream_gate.inference.boilerplate.segment_features import SEGMENT_FEATURE_COUNT
from stream_gate.inference.boilerplate.segmentation import MAX_SCORED_WORDS
from stream_gate.inference.boilerplate.span_features import SPAN_FEATURE_COUNT
from stream_gate.inference.migrations import MIGRATIONS
from stream_gate.inference.mlp import read_mlp
from stream_gate.inference.model_parts import Arrays, ModelPart, get_validated_array
from stream_gate.text.scan import Indices, Records

# The version also covers the feature definitions, because weights are valid only for the features
# that they were trained on.
FORMAT_VERSION = 3
MAX_MODEL_BYTES = 64 * 2**20

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The models directory is inside the package in a wheel, and next to it in a checkout.
BUNDLED_MODELS_DIRECTORY = (
    _PACKAGE_DIRECTORY / "models"
    if (_PACKAGE_DIRECTORY / "models").is_dir()
    else _PACKAGE_DIRECTORY.parent / "models"
)
# Older models stay bundled, because approved policies pin them.
_BUNDLED_MODEL_PATHS = sorted(BUNDLED_MODELS_DIRECTORY.glob("detector-*.safetensors"))
DEFAULT_MODEL_PATH = _BUNDLED_MODEL_PATHS[-1]

# Raised by `deserialize_detector`.
DESERIALIZATION_ERRORS = (ValueError, KeyError, TypeError, SafetensorError)

_MAX_SAMPLING_CONFIGS = 4
_VERSION_KEY = "stream_gate_detector"
_KEY_FIELD, *_FLOAT_FIELDS = ENTRY_DTYPE.names or ()
_MLP_INPUT_COUNTS = {
    "line_model": LINE_FEATURE_COUNT,
    "span_model": SPAN_FEATURE_COUNT,
    "web_page_model": DOCUMENT_FEATURE_COUNT,
    "page_model": DOCUMENT_FEATURE_COUNT,
    "unnatural_model": DOCUMENT_FEATURE_COUNT,
}


def find_detector(path: Path | None = None, content_hash: str | None = None) -> Detector:
    """Return the detector at `path`, else the bundled one with `content_hash`, else the default."""
    if path:
        return load_detector(path)
    if content_hash is None:
        return _load_bundled_detector(DEFAULT_MODEL_PATH)
    for model_path in reversed(_BUNDLED_MODEL_PATHS):
        if _load_bundled_detector(model_path).content_hash.endswith(
            f":{content_hash.lower().rpartition(':')[2]}"
        ):
            return _load_bundled_detector(model_path)
    raise RefusalError(
        "policy_detector_mismatch",
        f"detector.content_hash is {content_hash}, and no shipped detector has that hash.",
        "Set detector.path to the model file, or profile and approve with this detector.",
    )


def load_detector(path: Path) -> Detector:
    """Load the model file at `path`. Raise `RefusalError` if it is unreadable or invalid."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_MODEL_BYTES + 1)
    except OSError as error:
        cause = f"cannot read {path}: {error.strerror}."
        raise RefusalError("detector_not_found", cause, "Check the path.") from error
    try:
        return deserialize_detector(content)
    except DESERIALIZATION_ERRORS as error:
        raise _build_invalid_model_error(str(path), error) from error


def get_model_parts(detector: Detector) -> dict[str, Arrays]:
    """Return the parts of `detector`, adding any missing one from the oldest bundled model with it.

    The oldest is used so that a new bundled model does not change the verdicts of an older file.
    """
    parts = dict(detector.parts)
    if parts.keys() >= _load_bundled_detector(DEFAULT_MODEL_PATH).parts.keys():
        return parts
    for model_path in _BUNDLED_MODEL_PATHS:
        parts = {**_load_bundled_detector(model_path).parts, **parts}
    return parts


def load_part[Loaded](detector: Detector, part: ModelPart[Loaded]) -> Loaded:
    """Validate and load `part` of `detector`. The result is not cached."""
    try:
        return part.load(get_model_parts(detector)[part.name])
    except DESERIALIZATION_ERRORS as error:
        raise _build_invalid_model_error(f"the model's {part.name} part", error) from error


def _build_invalid_model_error(description: str, error: Exception) -> RefusalError:
    cause = f"{description} is damaged, or is not a stream-gate detector: {error}."
    remedy = "Copy it again, or make one with `stream-gate train`."
    return RefusalError("detector_invalid", cause, remedy)


@cache
def _load_bundled_detector(path: Path) -> Detector:
    return load_detector(path)


def serialize_detector(
    weights: DetectorWeights, metadata: ModelMetadata, parts: Mapping[str, Arrays]
) -> bytes:
    """Return the contents of a model file.

    The tensor keys are part of the file format. They include the names of the `ENTRY_DTYPE` fields
    and of the MLP fields of `weights`.
    """
    arrays: Arrays = {
        _VERSION_KEY: np.array([FORMAT_VERSION], np.uint32),
        "facts": np.frombuffer(metadata.model_dump_json().encode(), np.uint8),
        "letter_pairs": weights.lexicon.letter_pairs,
        "first_look": weights.linear_model,
        "looks": weights.sampling_configs.astype(np.uint32),
        "templates.keys": weights.templates.keys,
        "templates.logits": weights.templates.logits,
    }
    for field in (_KEY_FIELD, *_FLOAT_FIELDS):
        arrays[f"entries.{field}"] = weights.lexicon.entries[field][1:].copy()
    for name in _MLP_INPUT_COUNTS:
        arrays |= getattr(weights, name).to_arrays(name)
    for part_name, part_arrays in parts.items():
        arrays |= {
            f"{part_name}/{name}": np.ascontiguousarray(array)
            for name, array in part_arrays.items()
        }
    return save({**arrays, "checksum": _compute_checksum(arrays)})


def deserialize_detector(content: bytes) -> Detector:
    """Parse a model file. Validate every tensor shape, because kernels do no bounds checks."""
    if len(content) > MAX_MODEL_BYTES:
        raise ValueError(f"it is over the limit of {MAX_MODEL_BYTES >> 20} MiB")
    arrays = load(content)
    if _VERSION_KEY not in arrays:
        raise ValueError("it is a different kind of model")
    if not np.array_equal(arrays.pop("checksum"), _compute_checksum(arrays)):
        raise ValueError("its checksum does not match")
    (version,) = get_validated_array(arrays, _VERSION_KEY, np.uint32, 1).tolist()
    if not 1 <= version <= FORMAT_VERSION:
        raise ValueError(f"its format is {version}, and this release reads 1 to {FORMAT_VERSION}")
    for migrate in MIGRATIONS[version - 1 :]:
        arrays = migrate(arrays)
    template_keys = get_validated_array(arrays, "templates.keys", np.uint32, None)
    weights = DetectorWeights(
        build_lexicon(
            _read_lexicon_entries(arrays),
            _read_float_tensor(arrays, "letter_pairs", LETTER_CODE_COUNT**2),
        ),
        TemplateTable(
            template_keys, _read_float_tensor(arrays, "templates.logits", len(template_keys))
        ),
        _read_float_tensor(arrays, "first_look", SEGMENT_FEATURE_COUNT + 1),
        sampling_configs=_read_sampling_configs(arrays),
        **{
            name: read_mlp(arrays, name, input_count)
            for name, input_count in _MLP_INPUT_COUNTS.items()
        },
    )
    metadata = ModelMetadata.model_validate_json(arrays["facts"].tobytes())
    return Detector(weights, metadata, compute_sha256(content), _group_part_tensors(arrays))


def _group_part_tensors(arrays: Arrays) -> dict[str, Arrays]:
    parts: dict[str, Arrays] = {}
    for key, array in arrays.items():
        part_name, separator, tensor_name = key.partition("/")
        if separator:
            parts.setdefault(part_name, {})[tensor_name] = array
    return parts


def _compute_checksum(arrays: Arrays) -> NDArray[np.uint8]:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode() + array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def _read_float_tensor(arrays: Arrays, name: str, *shape: int) -> NDArray[np.float32]:
    return get_validated_array(arrays, name, np.float32, *shape)


def _read_sampling_configs(arrays: Arrays) -> Indices:
    configs = get_validated_array(arrays, "looks", np.uint32, None, 2)
    word_counts = configs.prod(axis=1, dtype=float)
    if (
        not 0 < len(configs) <= _MAX_SAMPLING_CONFIGS
        or configs.min() < 1
        or configs[:, 1].min() < 2
        or word_counts.max() > MAX_SCORED_WORDS
    ):
        raise ValueError("looks has the wrong shape or values")
    return configs.astype(np.intp)


def _read_lexicon_entries(arrays: Arrays) -> Records:
    keys = get_validated_array(arrays, f"entries.{_KEY_FIELD}", np.uint32, None)
    entries = np.zeros(len(keys), ENTRY_DTYPE)
    entries[_KEY_FIELD] = keys
    for field in _FLOAT_FIELDS:
        entries[field] = _read_float_tensor(arrays, f"entries.{field}", len(entries))
    return entries
