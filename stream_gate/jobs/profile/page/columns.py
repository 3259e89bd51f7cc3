"""Dictionary encoding and axes of the page's columns. Bound comparisons remain exact."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from stream_gate.jobs.profile.curves import EmpiricalCdf, FloatArray

BOUND_DECIMALS = 4  # The precision of a bound that is set on the page.

_MAX_STEPS = 100
_MAX_BOUND_FACTOR = 2  # An axis excludes a bound that is this many times the largest value.
_LOG_GRID_FACTORS = (
    *(1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2, 2.2, 2.5, 2.8),
    *(3, 3.5, 4, 4.5, 5, 6, 7, 8, 9),
)


def encode_column(
    values: FloatArray, bounds: Collection[float], *, is_exact: bool = False
) -> dict[str, Any]:
    """Dictionary-encode `values`, so that the value of a row is `levels[codes[row]]`.

    Unless `is_exact`, values are quantized to reduce the number of levels. Quantization preserves
    comparisons with `bounds`, and with any number that has `BOUND_DECIMALS` decimals.
    """
    rounded_values = values.round(BOUND_DECIMALS)
    quantized_values = rounded_values + np.sign(values - rounded_values) * 10.0**-BOUND_DECIMALS / 4
    high_precision_bounds = np.round(
        [bound for bound in bounds if bound != round(bound, BOUND_DECIMALS)], BOUND_DECIMALS
    )
    stored_values = np.where(
        is_exact | np.isin(rounded_values, high_precision_bounds), values, quantized_values
    )
    levels, codes = np.unique(stored_values, return_inverse=True)
    return {"levels": levels, "codes": codes.astype(np.min_scalar_type(len(levels)))}


def build_axis(
    values: FloatArray, bounds: Collection[float], *, is_integer: bool, is_ratio: bool
) -> dict[str, list[float]]:
    """Return the slider's `grid` of round values, and the `ticks` that may be labelled.

    The grid is linear. For counts with a wide range, it is logarithmic and covers all `values`.
    """
    min_value, max_value = EmpiricalCdf(np.sort(values)).compute_quantiles([0.002, 0.998]).tolist()
    if min_value == max_value:
        min_value, max_value = min(min_value, 0), max(max_value, 1)
    if not is_ratio:
        bounds = [bound for bound in bounds if bound < _MAX_BOUND_FACTOR * values.max()]
    min_value, max_value = min([min_value, *bounds]), max([max_value, *bounds])
    if max_value - min_value > _MAX_STEPS and min_value >= 0:
        max_value = max(max_value, values.max())
        powers = [10**power for power in range(len(f"{max_value:.0f}") + 1)]
        grid = sorted(
            {0, *(round(factor * power) for power in powers for factor in _LOG_GRID_FACTORS)}
        )
        start_index = int(np.searchsorted(grid, min(min_value, values.min()), "right")) - 1
        grid = grid[max(start_index, 0) : np.searchsorted(grid, max_value) + 1]
        ticks = [factor * power for factor in (1, 5, 2) for power in powers]
        return {"grid": grid, "ticks": [tick for tick in (*ticks, 0) if tick in grid]}
    step = _round_step_up(
        max((max_value - min_value) / _MAX_STEPS, 1 if is_integer else 10.0**-BOUND_DECIMALS)
    )
    grid = _list_multiples(step, min_value, max_value)
    ticks = _list_multiples(
        _round_step_up(max((max_value - min_value) / 10, step)), min_value, max_value
    )
    return {"grid": grid, "ticks": [tick for tick in ticks if grid[0] <= tick <= grid[-1]]}


def round_bounds_outward(bounds: dict[str, float]) -> dict[str, float]:
    """Round the `min` of `bounds` down and its `max` up, to `BOUND_DECIMALS` decimals."""
    scale = 10**BOUND_DECIMALS
    round_functions = {"min": math.floor, "max": math.ceil}
    return {
        key: round_functions[key](round(bounds[key] * scale, 6)) / scale
        for key in round_functions
        if key in bounds
    }


def _round_step_up(min_step: float) -> float:
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)


def _list_multiples(step: float, min_value: float, max_value: float) -> list[float]:
    multipliers = range(math.floor(min_value / step), math.ceil(max_value / step) + 1)
    return [round(step * multiplier, BOUND_DECIMALS) for multiplier in multipliers]
