"""Named sections of the model file: weights that are pinned together with the detector's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Arrays = dict[str, NDArray[Any]]
Floats = NDArray[Any]  # Always float32.

_MAX_ABS_WEIGHT = 1e6


@dataclass(frozen=True)
class ModelPart[Loaded]:
    """A section of the model file and its loader.

    `load` builds the model from the section's arrays. It raises ValueError or KeyError if they are
    invalid.
    """

    name: str
    load: Callable[[Arrays], Loaded]


def get_validated_array(
    arrays: Arrays, name: str, dtype: DTypeLike, *shape: int | None
) -> NDArray[Any]:
    """Return a copy of `arrays[name]` after validating its `dtype`, `shape` and value range.

    None in `shape` matches any length. Kernels do no bounds checks, so a model file must be
    validated before they read it.
    """
    array = arrays[name]
    shape_matches = array.ndim == len(shape) and all(
        expected_length in (None, length)
        for expected_length, length in zip(shape, array.shape, strict=True)
    )
    # NumPy warns about a signalling NaN, which fails the comparison anyway.
    with np.errstate(invalid="ignore"):
        is_in_range = (
            array.dtype.kind != "f" or (np.abs(array, dtype=float) < _MAX_ABS_WEIGHT).all()
        )
    if not shape_matches or array.dtype != dtype or not is_in_range:
        raise ValueError(f"{name} has the wrong shape or values")
    return array.copy()
