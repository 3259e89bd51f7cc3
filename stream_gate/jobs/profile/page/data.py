"""Construction of the data that is embedded in the profile page for its scripts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from stream_gate.jobs.profile.curves import FloatArray
from stream_gate.jobs.profile.duplicates import PAIR_CATEGORIES, SampleDuplicates
from stream_gate.jobs.profile.estimates import IMPUTED_REASON, iter_estimate_reasons
from stream_gate.jobs.profile.page.checks import JsonObject, PageChecks
from stream_gate.jobs.profile.page.columns import (
    BOUND_DECIMALS,
    build_axis,
    encode_column,
    round_bounds_outward,
)
from stream_gate.jobs.profile.page.duplicates import build_duplicates_data
from stream_gate.jobs.profile.report import ProfileReport
from stream_gate.jobs.profile.sample import SWITCH_BITS, Sample
from stream_gate.jobs.profile.variants import CleaningVariants
from stream_gate.policy.blocks import Threshold
from stream_gate.policy.schema import QualityPolicy
from stream_gate.signals.filters.loader import get_signal
from stream_gate.signals.registry import SIGNALS

MAX_TOTAL_TEXT_CHARS = 10_000_000  # Above this limit, the page's texts are truncated.
MAX_PREVIEW_COUNT = 25_000  # The number of documents that get at least a truncated text.
_TRUNCATED_TEXT_LENGTH = 400
_MAX_ID_LENGTH = 2048
_EXAMPLES_PER_SIDE = 20
_EXAMPLES_PER_STEP = 2
_PRIORITY_SIGNALS = ("word_count", "boilerplate_ratio", "junk_probability", "unnatural_text")


def build_page_data(
    report: ProfileReport,
    policy: QualityPolicy,
    thresholds: Sequence[Threshold],
    sample: Sample,
    variants: CleaningVariants,
    duplicates: SampleDuplicates,
    read_document: Callable[[int], JsonObject],
) -> JsonObject:
    """Return the page's data. `columns` and `documents` cover the rows of `variants.table`."""
    checks = PageChecks(policy, variants)
    signal_names = sorted(report["signals"], key=lambda name: name not in _PRIORITY_SIGNALS)
    initial_thresholds = {
        threshold.signal: threshold.model_dump(exclude={"signal"}, exclude_none=True)
        for threshold in thresholds
    }
    all_checks = [check for ruleset in checks.rulesets for check in ruleset["checks"]]
    bounds = _group_bounds_by_column(
        [
            *all_checks,
            *({"column": name, **threshold} for name, threshold in initial_thresholds.items()),
        ]
    )
    column_names = [
        *signal_names,
        *bounds,
        *(check["among"] for check in all_checks if "among" in check),
    ]
    values = {name: checks.columns[name].astype(float) for name in column_names}
    plotted_names = [
        *signal_names,
        *(gate["column"] for gate in checks.gates.values() if gate["column"]),
    ]
    axes = {
        name: _describe_axis(name, values[name], bounds[name])
        for name in dict.fromkeys(plotted_names)
    }

    pairs = {category: duplicates.get_closest_pairs(category) for category in PAIR_CATEGORIES}
    example_indices = [
        index
        for category_pairs in pairs.values()
        for pair in category_pairs
        for index in (pair.duplicate_index, pair.original_index)
    ]
    for name in bounds:
        example_indices += _find_nearest_rows(values[name][: len(sample)], bounds[name])
    for name, axis in axes.items():
        example_indices += _select_rows_per_step(values[name][: len(sample)], axis["grid"])
    documents = _load_documents(example_indices, len(sample), len(variants.table), read_document)
    # The page computes scores from `junk_probability`, so that column is never quantized.
    return {
        "count": len(sample),
        "decimals": BOUND_DECIMALS,
        "from_topic": not report["corpus"]["inputs"],
        "ids": [
            doc_id[:_MAX_ID_LENGTH] + "…" * (len(doc_id) > _MAX_ID_LENGTH) for doc_id in sample.ids
        ],
        "sources": sample.sources,
        "source_of": sample.source_indices,
        "columns": {
            name: encode_column(column, bounds[name], is_exact=name == "junk_probability")
            | axes.get(name, {})
            for name, column in values.items()
        },
        "signals": {
            name: _build_signal_data(name, report["signals"][name]) for name in signal_names
        },
        "skipped": report["skipped"],
        "gates": checks.gates,
        "rulesets": checks.rulesets,
        "thresholds": initial_thresholds,
        "documents": documents,
        "pairs": pairs,
        "duplicates": build_duplicates_data(policy.duplicates, variants),
        "cleaning": {
            kind: {"bit": bit, "start": kind in policy.cleaning.remove}
            for kind, bit in SWITCH_BITS.items()
        },
        "variants": {
            name: getattr(variants, name).astype(np.uint32)
            for name in ("rows", "switches", "donors")
        },
        "estimate_reasons": list(iter_estimate_reasons(report, policy, sample.measurements)),
        "imputed_reason": IMPUTED_REASON,
    }


def _group_bounds_by_column(checks: Iterable[JsonObject]) -> dict[str, set[float]]:
    bounds = defaultdict[str, set[float]](set)
    for check in checks:
        bounds[check["column"]] |= {
            check[key] for key in ("min", "max") if check.get(key) is not None
        }
    return bounds


def _describe_axis(column_name: str, values: FloatArray, bounds: set[float]) -> JsonObject:
    # A derived column's name starts with its signal name.
    signal = SIGNALS.get(column_name.partition(" ")[0])
    units = signal.units if signal else None
    is_integer = units != "ratio" and bool(values.any() and (values == values.round()).all())
    axis: JsonObject = {"whole": is_integer or units == "count", "ratio": units == "ratio"}
    return axis | build_axis(values, bounds, is_integer=axis["whole"], is_ratio=axis["ratio"])


def _build_signal_data(signal_name: str, entry: JsonObject) -> JsonObject:
    presets = [
        {"share": suggestion["target"], "bounds": round_bounds_outward(suggestion)}
        for suggestion in entry["keep"]
    ]
    return {"about": get_signal(signal_name).description, "presets": presets}


def _find_nearest_rows(values: FloatArray, bounds: Iterable[float]) -> Iterator[int]:
    sort_order = np.argsort(values, kind="stable")
    for bound in sorted(bounds):
        for split_index in (np.count_nonzero(values < bound), np.count_nonzero(values <= bound)):
            yield from sort_order[
                max(split_index - _EXAMPLES_PER_SIDE, 0) : split_index + _EXAMPLES_PER_SIDE
            ].tolist()


def _select_rows_per_step(values: FloatArray, grid: Sequence[float]) -> list[int]:
    """Return the first rows in each `grid` step, so that signals share examples and save space."""
    step_indices = np.searchsorted(grid, values, "left") + np.searchsorted(grid, values, "right")
    sort_order = np.argsort(step_indices, kind="stable")
    ranks = np.arange(len(sort_order)) - np.searchsorted(
        step_indices[sort_order], step_indices[sort_order]
    )
    return list(sort_order[ranks < _EXAMPLES_PER_STEP].tolist())


def _load_documents(
    example_rows: Sequence[int],
    sample_size: int,
    table_size: int,
    read_document: Callable[[int], JsonObject],
) -> dict[int, JsonObject]:
    """Load `example_rows`, the first sampled documents and the variants, in that order.

    The texts after the first `MAX_TOTAL_TEXT_CHARS` are truncated.
    """
    documents, remaining_chars = dict[int, JsonObject](), MAX_TOTAL_TEXT_CHARS
    other_rows = [
        *range(min(sample_size, MAX_PREVIEW_COUNT)),
        *range(sample_size, min(table_size, sample_size + MAX_PREVIEW_COUNT)),
    ]
    for row in dict.fromkeys([*example_rows, *other_rows]):
        documents[row] = document = read_document(row)
        if remaining_chars <= 0:
            document["text"] = document["text"][:_TRUNCATED_TEXT_LENGTH]
        remaining_chars -= len(document["text"])
    return documents
