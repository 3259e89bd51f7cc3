"""Construction of the policy that `profile` measures with, and of the candidate that it writes."""

import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Any, cast

import numpy as np

from stream_gate.core.errors import RefusalError
from stream_gate.jobs.profile.curves import EmpiricalCdf, FloatArray, round_bound
from stream_gate.jobs.profile.prediction import get_rule_masks, predict_actions
from stream_gate.jobs.profile.report import ProfileReport
from stream_gate.jobs.profile.sample import SampleMeasurements
from stream_gate.policy.pins import DetectorPin, LanguagePackPin
from stream_gate.policy.provenance import (
    CorpusMetadata,
    Distribution,
    DriftReference,
    ThresholdCandidate,
)
from stream_gate.policy.schema import SCHEMA_VERSION, QualityPolicy
from stream_gate.policy.validation import get_filter_pins
from stream_gate.signals.filters.loader import get_signal
from stream_gate.signals.language_packs import find_pack
from stream_gate.text.language_tags import ANY_LANGUAGE

_CANDIDATE_NOTE = (
    "This is a candidate policy. It shows what thresholds would remove, not whether they should. "
    "Approve it with `stream-gate approve`."
)
_DECILES = np.arange(1, 10) / 10


def build_initial_policy(
    base_policy: QualityPolicy, language: str, langpack_dir: Path | None
) -> QualityPolicy:
    """Return the gates, weights and models of `base_policy`, for `language` and its pack."""
    # New defaults are safe here, because they are profiled before approval.
    base_policy = base_policy.with_new_defaults()
    inherited_fields = {
        field_name: getattr(base_policy, field_name)
        for field_name in (
            "cleaning",
            "bands",
            "gates",
            "rules",
            "duplicates",
            "penalties",
            "text_format",
            "tokenizer",
        )
    }
    policy = QualityPolicy(
        **inherited_fields,
        detector=base_policy.detector,
        filters=get_filter_pins(base_policy) or None,
    ).with_languages(language)
    pack_directory = langpack_dir or (base_policy.langpack.path if base_policy.langpack else None)
    if pack_directory is None and (
        policy.target_languages == (ANY_LANGUAGE,) or len(policy.target_languages) > 1
    ):
        return policy
    try:
        pack = find_pack(language.strip(), pack_directory)
    except RefusalError as error:
        if pack_directory or error.code != "language_pack_not_found":
            raise
        # The report lists the signals that are skipped because there is no language pack.
        return policy
    pack_pin = LanguagePackPin(
        id=pack.pack_id,
        language_tag=pack.language_tag,
        version=pack.version,
        content_hash=pack.content_hash,
        path=pack.path.absolute() if pack_directory else None,
    )
    return policy.model_copy(update={"langpack": pack_pin})


def build_candidate(
    policy: QualityPolicy, report: ProfileReport, measurements: SampleMeasurements
) -> QualityPolicy:
    """Return an unapproved policy without thresholds that pins the models used for `report`."""
    corpus = report["corpus"]
    detector = policy.detector or DetectorPin()
    provenance: dict[str, Any] = {
        "schema_version": SCHEMA_VERSION,
        "approved": False,
        "note": _CANDIDATE_NOTE,
        "corpus": CorpusMetadata(
            glob=shlex.join(corpus["inputs"])
            if corpus["inputs"][1:]
            else _get_single_input(corpus),
            document_count=corpus["documents"],
            fingerprint=corpus["fingerprint"],
        ),
        "detector": detector.model_copy(update={"content_hash": report["detector"]}),
        "signals_impl_version": report["signals_impl_version"],
        "profile_digest": report["profile_digest"],
        "candidates": tuple(
            _build_signal_candidate(*signal) for signal in report["signals"].items()
        ),
        "reference": build_reference(measurements, policy, report["signals"]),
    }
    if policy.tokenizer:
        hash_update = {"content_hash": report["tokenizer"]}
        provenance["tokenizer"] = policy.tokenizer.model_copy(update=hash_update)
    if policy.filters:
        provenance["filters"] = {
            name: pin.model_copy(update={"content_hash": report["filters"][name]})
            for name, pin in policy.filters.items()
        }
    return policy.model_copy(update=provenance)


def build_reference(
    measurements: SampleMeasurements, policy: QualityPolicy, signal_names: Collection[str]
) -> DriftReference:
    """Return the signal distributions and action fractions under `policy`, overall and per rule.

    The fractions ignore duplicates, because a worker measures drift before its duplicate lookup.
    """

    def build_subset_reference(subset: SampleMeasurements, **extra_fields: Any) -> DriftReference:
        return DriftReference(
            document_count=len(subset),
            action_shares=cast("Any", predict_actions(subset, policy).action_fractions),
            signals={name: _build_distribution(subset.columns[name]) for name in signal_names},
            **extra_fields,
        )

    return build_subset_reference(
        measurements,
        rules={
            name: build_subset_reference(measurements.select_rows(mask))
            for name, mask in get_rule_masks(measurements, policy).items()
        }
        or None,
    )


def _get_single_input(corpus: dict[str, Any]) -> str:
    return str(corpus["inputs"][0] if corpus["inputs"] else corpus["name"])


def _build_signal_candidate(signal_name: str, entry: dict[str, Any]) -> ThresholdCandidate:
    if surface := entry.get("surface"):
        return ThresholdCandidate(
            signal=signal_name,
            kind="interval",
            surface_axes={"min": surface["min_axis"], "max": surface["max_axis"]},
            note="Two-sided: choose a min and a max from the report's surface.",
        )
    return ThresholdCandidate(
        signal=signal_name,
        direction=entry["direction"],
        units=entry["units"],
        bands=entry["bands"],
        note=get_signal(signal_name).description,
    )


def _build_distribution(values: FloatArray) -> Distribution:
    deciles = EmpiricalCdf(np.sort(values)).compute_quantiles(_DECILES).tolist()
    edges = {round_bound(value, up=True) for value in deciles}
    if deciles[0] == deciles[-1] > 0:
        # All deciles are equal, such as a confidence of 1. Add a lower edge, so that drift below
        # that value is detectable.
        edges.add(round_bound(0.99 * deciles[0], up=False))
    counts = np.bincount(np.searchsorted(sorted(edges), values), minlength=len(edges) + 1)
    fractions = (counts / len(values)).round(6)
    return Distribution(edges=tuple(sorted(edges)), shares=tuple(fractions.tolist()))
