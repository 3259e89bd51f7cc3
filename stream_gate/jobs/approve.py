"""The `approve` job: converts a candidate to an approved policy.

result = approve_candidate(candidate_path, ApprovalRequest(thresholds, approver, evidence))
result.write(path)
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from stream_gate.core.errors import RefusalError
from stream_gate.corpus.atomic_output import write_text_atomically
from stream_gate.corpus.corpus import Corpus
from stream_gate.gate import Gate
from stream_gate.jobs.evaluation_evidence import load_evaluation_evidence
from stream_gate.jobs.profile.candidate import build_reference
from stream_gate.jobs.profile.estimates import IMPUTED_REASON, iter_estimate_reasons
from stream_gate.jobs.profile.files import read_profile
from stream_gate.jobs.profile.overlap import compute_overlap
from stream_gate.jobs.profile.prediction import (
    GATED_SIGNALS,
    describe_rules,
    mark_duplicates,
    predict_actions,
)
from stream_gate.jobs.profile.report import ProfileReport
from stream_gate.jobs.profile.sample import SampleMeasurements
from stream_gate.jobs.profile.variants import get_switch_mask
from stream_gate.jobs.report_format import MIN_KEPT_FRACTION
from stream_gate.jobs.thresholds import find_threshold_errors, override_cleaning, override_gates
from stream_gate.pipeline.records import Fields
from stream_gate.policy.blocks import Threshold
from stream_gate.policy.check_builder import build_placeholder_threshold
from stream_gate.policy.provenance import Approval
from stream_gate.policy.schema import QualityPolicy, TextFormat
from stream_gate.policy.scoring import MODEL_SIGNALS
from stream_gate.policy.validation import (
    check_corpus_fingerprint,
    combine_errors,
    iter_threshold_errors,
)

APPROVAL_METHODS = ("manual", "ablation")


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """The settings and approval metadata that the approver supplies.

    `gates` and `cleaning` use the syntax of `--gate` and `--cleaning`. `evaluation` is the path of
    an `evaluate --json` report.
    """

    thresholds: Sequence[Threshold]
    approver: str
    evidence: str
    method: str = "manual"
    date: str | None = None
    languages: str | None = None
    text_format: TextFormat | None = None
    min_words: int | None = None
    gates: Sequence[str] = ()
    cleaning: Sequence[str] = ()
    as_sample: bool = False
    evaluation: Path | None = None


@dataclass(frozen=True, slots=True)
class ApprovalResult:
    """An approved policy, and its retention on the profile's sample, including built-in gates."""

    policy: QualityPolicy
    digest: str
    retention: dict[str, Any]
    warnings: list[dict[str, str]]

    def write(self, path: Path, *, overwrite: bool = False) -> None:
        write_text_atomically(path, self.policy.to_yaml(path.parent), overwrite=overwrite)


def approve_candidate(
    candidate_path: Path,
    request: ApprovalRequest,
    *,
    verify_corpus: bool = True,
    inputs: Sequence[str] = (),
    compute_fingerprint: Callable[[Corpus], str] = Corpus.compute_fingerprint,
) -> ApprovalResult:
    """Build the approved policy without writing it. Raise one error that lists all problems.

    With `verify_corpus`, fingerprint `inputs`, or the profiled files if `inputs` is empty.
    """
    candidate = _load_candidate(candidate_path)
    if errors := list(_validate_request(candidate, request)):
        raise combine_errors(errors)
    profile_directory = candidate_path.parent
    report, variants = read_profile(profile_directory, candidate)
    policy = _build_approved_policy(candidate, request, request.evidence)
    measurements, imputed_count = variants.select_measurements(
        _get_cleaning_changes(policy, report)
    )
    if request.evaluation:
        evaluation_summary = load_evaluation_evidence(
            request.evaluation, Gate(policy, purpose="inspect").digest
        )
        policy = _build_approved_policy(
            candidate, request, f"{request.evidence.strip()} {evaluation_summary}"
        )
    digest = Gate(policy).digest  # Gate() raises if the policy is invalid.
    if verify_corpus and (
        corpus := _open_profiled_corpus(
            report, profile_directory, inputs, as_sample=request.as_sample
        )
    ):
        check_corpus_fingerprint(
            _set_sample_flag(candidate, as_sample=False), compute_fingerprint(corpus)
        )

    prediction = mark_duplicates(predict_actions(measurements, policy), measurements, policy)
    estimate_reasons = list(iter_estimate_reasons(report, policy, measurements))
    if imputed_count:
        estimate_reasons.append(IMPUTED_REASON.format(count=f"{imputed_count:,}"))
    retention = {
        "documents": len(measurements),
        **prediction.to_dict(),
        "estimate_reasons": estimate_reasons,
        **({"rules": describe_rules(prediction, measurements, policy)} if policy.rules else {}),
        **compute_overlap(measurements.columns, policy.thresholds),
    }
    warnings = [
        {"code": code, "message": message}
        for code, message in _iter_warnings(policy, report, retention)
    ]
    return ApprovalResult(_update_reference(policy, measurements), digest, retention, warnings)


def _load_candidate(path: Path) -> QualityPolicy:
    if not path.exists():
        cause = f"there is no candidate at {path}."
        remedy = "Run `stream-gate profile` first, and read what it measured."
        raise RefusalError("approve_before_profile", cause, remedy)
    candidate = QualityPolicy.load(path)
    remedy = "Give the candidate_policies.yaml that `stream-gate profile` wrote."
    if candidate.approved:
        raise RefusalError("candidate_already_approved", f"{path} is marked approved.", remedy)
    if not candidate.candidates:
        raise RefusalError(
            "not_a_candidate", f"{path} has no measured signals, so it is not a candidate.", remedy
        )
    if candidate.thresholds:
        cause = f"{path} holds thresholds, which an approval would drop."
        raise RefusalError(
            "not_a_candidate", cause, "Remove them from the file, and pass them when you approve."
        )
    return candidate


def _validate_request(candidate: QualityPolicy, request: ApprovalRequest) -> Iterator[RefusalError]:
    requirements = {
        "the approver is missing": request.approver.strip(),
        "the evidence is missing": request.evidence.strip() or request.evaluation,
        "the method must be manual or ablation": request.method in APPROVAL_METHODS,
        "an evaluation needs the method ablation": (
            request.method == "ablation" or not request.evaluation
        ),
    }
    if violations := [message for message, is_met in requirements.items() if not is_met]:
        remedy = "An approval records who decided, how, and on what evidence."
        yield RefusalError("approval_incomplete", f"{'; '.join(violations)}.", remedy)
    if request.text_format not in (None, candidate.text_format):
        cause = f"the profile measured the texts under text_format: {candidate.text_format}."
        remedy = f"Profile again with --text-format {request.text_format}."
        yield RefusalError("text_format_not_profiled", cause, remedy)
    yield from find_threshold_errors(request.thresholds)
    measured_signals = {entry.signal for entry in candidate.candidates or ()}
    for threshold in [*request.thresholds, *candidate.all_thresholds]:
        # Ignore language pack errors: an unsupported signal is not in `measured_signals`.
        errors = iter_threshold_errors([threshold], None)
        errors = (error for error in errors if error.code != "signal_requirements_unmet")
        if error := next(errors, None):
            yield error
        elif threshold.signal not in measured_signals:
            cause = f"the profile did not measure {threshold.signal}."
            remedy = "The profile's summary says why. Remove the threshold, or profile again."
            yield RefusalError("signal_not_profiled", cause, remedy)


def _build_approved_policy(
    candidate: QualityPolicy, request: ApprovalRequest, evidence: str
) -> QualityPolicy:
    candidate = override_cleaning(override_gates(candidate, request.gates), request.cleaning)
    if request.languages is not None:
        candidate = candidate.with_languages(request.languages)
    approval = Approval(
        approver=request.approver.strip(),
        date=request.date or datetime.now(UTC).date().isoformat(),
        method=request.method,
        evidence=evidence.strip(),
    )
    threshold_update = {
        "thresholds": tuple(request.thresholds) or (build_placeholder_threshold(candidate.gates),)
    }
    policy = candidate.model_copy(update=threshold_update).with_min_words(request.min_words)
    approval_update = {"approved": True, "approval": approval, "note": None, "candidates": None}
    policy = policy.model_copy(update=approval_update)
    return _set_sample_flag(policy, as_sample=request.as_sample).with_seal()


def _get_cleaning_changes(policy: QualityPolicy, report: ProfileReport) -> int:
    """Return the switch mask of the kinds of noise in which `policy` differs from the profile."""
    if "cleaning" in report:
        return get_switch_mask(policy.cleaning.remove) ^ get_switch_mask(
            report["cleaning"]["remove"]
        )
    if policy.cleaning.remove:
        cause = "the profile is from a release without cleaning."
        remedy = "Profile the corpus again, with --policy set to the candidate."
        raise RefusalError("cleaning_not_profiled", cause, remedy)
    return 0


def _set_sample_flag(policy: QualityPolicy, *, as_sample: bool) -> QualityPolicy:
    corpus = policy.corpus and policy.corpus.model_copy(update={"sample": as_sample})
    return policy.model_copy(update={"corpus": corpus})


def _update_reference(policy: QualityPolicy, measurements: SampleMeasurements) -> QualityPolicy:
    """Limit the drift reference to the signals that affect verdicts, which are always measured."""
    if policy.reference is None:
        return policy
    decision_signals = {
        *GATED_SIGNALS,
        *MODEL_SIGNALS,
        *(threshold.signal for threshold in policy.all_thresholds),
    }
    signals = [name for name in policy.reference.signals if name in decision_signals]
    return policy.model_copy(update={"reference": build_reference(measurements, policy, signals)})


def _open_profiled_corpus(
    report: ProfileReport, profile_directory: Path, inputs: Sequence[str], *, as_sample: bool
) -> Corpus | None:
    """Open the corpus to verify. Return None for a topic or pipe that is approved `as_sample`."""
    corpus_metadata = report["corpus"]
    remedy = "Pass its files with --input, or skip the check with --no-verify-corpus."
    if not (inputs or corpus_metadata["inputs"]):
        if as_sample:
            return None
        cause = f"{corpus_metadata['name']} cannot be read again, so it cannot be verified."
        raise RefusalError(
            "corpus_not_verifiable", cause, f"Approve with --as-sample. Or: {remedy}"
        )
    errors = []
    for paths in [inputs] if inputs else _get_input_locations(report, profile_directory):
        try:
            return Corpus.from_files(paths, Fields(**corpus_metadata["fields"]))
        except RefusalError as error:
            errors.append(error)
    cause = f"the profiled corpus was not found: {errors[0].cause}"
    raise RefusalError("corpus_not_verifiable", cause, remedy) from errors[0]


def _get_input_locations(report: ProfileReport, profile_directory: Path) -> list[Sequence[str]]:
    """Return the original input paths, and their relocated paths if `profile_directory` moved."""
    inputs: list[str] = report["corpus"]["inputs"]
    original_directory = report.get("producer", {}).get("folder", profile_directory)
    relocated_inputs = [
        os.path.normpath(profile_directory.absolute() / os.path.relpath(path, original_directory))
        for path in inputs
    ]
    return [inputs] if relocated_inputs == inputs else [inputs, relocated_inputs]


def _iter_warnings(
    policy: QualityPolicy, report: ProfileReport, retention: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    min_keep_rate = report["band_search"]["min_keep_rate"]
    max_keep_rate = report["band_search"]["max_keep_rate"]
    for threshold, row in zip(policy.thresholds, retention["thresholds"], strict=True):
        if threshold == build_placeholder_threshold(policy.gates):
            continue
        keep_rate = round(1 - row["removes_alone"], 12)
        if not min_keep_rate <= keep_rate <= max_keep_rate:
            range_text = f"suggested thresholds keep {min_keep_rate:.1%} to {max_keep_rate:.1%}"
            yield (
                "threshold_outside_bands",
                f"{row['signal']} keeps {keep_rate:.2%}, but {range_text}.",
            )
    approved_signals = {threshold.signal for threshold in policy.thresholds}
    inherited_specs = report.get("inherited_thresholds", {})
    if specs := [spec for name, spec in inherited_specs.items() if name not in approved_signals]:
        yield (
            "thresholds_dropped",
            f"the profiled policy had thresholds that this one lacks: {', '.join(specs)}.",
        )
    if retention["kept"] < MIN_KEPT_FRACTION:
        top_issues = ", ".join(
            f"{issue_key} ({fraction:.0%})"
            for issue_key, fraction in list(retention["stopped_by"].items())[:5]
        )
        yield (
            "empty_or_tiny_output",
            f"the policy keeps only {retention['kept']:.1%} of documents. Most fail {top_issues}.",
        )
    if policy.gates.domains.model_dump(mode="json") != report["built_in_gates"]["gates"]["domains"]:
        yield (
            "domains_not_measured",
            (
                "the domain lists changed after profiling, "
                "and the share kept is based on the old lists."
            ),
        )
