"""Construction of the profile report as JSON-serializable data."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from stream_gate.core.digests import compute_sha256
from stream_gate.corpus.corpus import Corpus
from stream_gate.gate import Gate
from stream_gate.jobs.profile import curves
from stream_gate.jobs.profile.curves import BandSearch, EmpiricalCdf, FloatArray
from stream_gate.jobs.profile.overlap import compute_overlap
from stream_gate.jobs.profile.sample import Sample
from stream_gate.policy.blocks import Threshold
from stream_gate.policy.checks import get_sensitive_column_name
from stream_gate.policy.schema import QualityPolicy
from stream_gate.signals.filters.loader import get_signal
from stream_gate.signals.registry import SIGNALS, SIGNALS_VERSION, Signal

MAX_LISTED_SOURCES = 50

ProfileReport = dict[str, Any]


def build_report(
    corpus: Corpus,
    gate: Gate,
    sample: Sample,
    band_search: BandSearch,
    thresholds: Sequence[Threshold],
) -> ProfileReport:
    """Return the profile report for `sample`.

    If `thresholds` is empty, the overlap uses each signal's threshold with a 99% keep rate.
    """
    signal_names = (*gate.signal_names, *gate.filters)
    signals = {
        name: _build_signal_entry(get_signal(name), sample, band_search) for name in signal_names
    }
    overlap_thresholds = thresholds or [
        Threshold(signal=name, min=entry["keep"][0].get("min"), max=entry["keep"][0].get("max"))
        for name, entry in signals.items()
    ]
    language_tags, counts = np.unique(sample.measurements.languages, return_counts=True)
    language_counts = sorted(
        zip(language_tags.tolist(), counts.tolist(), strict=True), key=lambda item: -item[1]
    )
    largest_sources = zip(
        sample.sources[:MAX_LISTED_SOURCES], sample.source_sizes.tolist(), strict=False
    )
    return {
        "schema_version": 1,
        "signals_impl_version": SIGNALS_VERSION,
        "langpack": gate.pack.content_hash if gate.pack else None,
        "detector": gate.detector.content_hash,
        "tokenizer": gate.tokenizer.content_hash if gate.tokenizer else None,
        "filters": {
            name: loaded_filter.content_hash for name, loaded_filter in gate.filters.items()
        },
        "corpus": {
            "name": corpus.name,
            "inputs": corpus.inputs,
            "fields": asdict(corpus.fields),
            **corpus.stats.to_dict(),
            "sources": sample.corpus_source_count,
        },
        "sample": {
            "documents": len(sample),
            "unscored": sample.unscored_count,
            "sources": len(sample.sources),
            "largest_sources": dict(largest_sources),
        },
        "languages": {tag: count / len(sample) for tag, count in language_counts},
        "sensitive_data": {
            kind: _count_findings(sample.measurements.columns[get_sensitive_column_name(kind)])
            for kind in gate.pipeline.scanner.config.kinds
        },
        "band_search": band_search._asdict(),
        "signals": signals,
        "skipped": get_skip_reasons(gate),
        "overlap": {
            "given": bool(thresholds),
            **compute_overlap(sample.measurements.columns, overlap_thresholds),
        },
    }


def get_skip_reasons(gate: Gate) -> dict[str, str]:
    """Return the reason for each built-in signal that `gate` cannot measure."""
    return {
        name: _get_skip_reason(signal, gate)
        for name, signal in SIGNALS.items()
        if name not in gate.signal_names
    }


def get_rule_conditions(policy: QualityPolicy) -> list[dict[str, Any]]:
    """Return the name and `when` condition of each rule in `policy`."""
    return [rule.model_dump(mode="json", include={"name", "when"}) for rule in policy.rules or ()]


def compute_report_digest(report: ProfileReport) -> str:
    content = {key: report[key] for key in report.keys() - {"producer", "profile_digest"}}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return compute_sha256(text.encode())


def _count_findings(counts: FloatArray) -> dict[str, int]:
    return {"documents": int(np.count_nonzero(counts)), "values": int(counts.sum())}


def _build_signal_entry(signal: Signal, sample: Sample, band_search: BandSearch) -> dict[str, Any]:
    values = sample.measurements.columns[signal.name]
    sort_order = np.argsort(values, kind="stable")
    sorted_values, source_indices = values[sort_order], sample.source_indices[sort_order]
    macro_cdf = EmpiricalCdf(sorted_values, 1 / sample.source_sizes[source_indices])
    entry = curves.describe_signal(signal, EmpiricalCdf(sorted_values), macro_cdf, band_search)
    entry["quantiles"]["per_source"] = _compute_source_quantiles(
        sorted_values, source_indices, sample
    )
    return entry


def _compute_source_quantiles(
    sorted_values: FloatArray, source_indices: Any, sample: Sample
) -> dict[str, dict[str, float]]:
    # Source indices are in descending size order. A stable sort by source therefore puts the
    # largest first, and keeps each source's values sorted.
    grouped_values = sorted_values[
        np.argsort(np.minimum(source_indices, MAX_LISTED_SOURCES).astype("u1"), kind="stable")
    ]
    groups = np.split(grouped_values, np.cumsum(sample.source_sizes[:MAX_LISTED_SOURCES]))[:-1]
    return {
        source: curves.compute_named_quantiles(EmpiricalCdf(group))
        for source, group in zip(sample.sources, groups, strict=False)
    }


def _get_skip_reason(signal: Signal, gate: Gate) -> str:
    if signal.is_available(gate.pack.supports if gate.pack else None):
        return "it needs a tokenizer block in --policy"
    if gate.pack:
        return f"the pack {gate.pack.pack_id} does not support {signal.capability}"
    return "it needs a language pack"
