"""Policy validation: the approval rules, and compatibility checks that cannot be overridden."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Literal, NamedTuple, get_args

from stream_gate.core.errors import RefusalError
from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.core.verdict import PolicyStatus
from stream_gate.inference.boilerplate.detector import Detector
from stream_gate.inference.classifiers import CLASSIFIERS_PART, Classifiers
from stream_gate.inference.machine_text import MACHINE_TEXT_PART, MachineTextClassifiers
from stream_gate.inference.model_file import find_detector, load_part
from stream_gate.policy.blocks import Threshold
from stream_gate.policy.pins import DetectorPin, FilterPin
from stream_gate.policy.provenance import Approval
from stream_gate.policy.schema import SCHEMA_VERSION, QualityPolicy
from stream_gate.signals.filters.loader import (
    LoadedFilter,
    get_signal,
    list_filter_names,
    load_filter,
)
from stream_gate.signals.language_packs import LanguagePack, find_pack
from stream_gate.signals.registry import SIGNALS, SIGNALS_VERSION
from stream_gate.signals.tokenizer import Tokenizer, load_tokenizer

log = logging.getLogger(__name__)

# "batch" routes data whose fingerprint the caller can check. "stream" routes data that has no
# fingerprint. "inspect" routes nothing, so the policy need not be approved.
Purpose = Literal["batch", "stream", "inspect"]


_SHA256_PATTERN = re.compile(r"(sha256:)?[0-9a-f]{64}", re.IGNORECASE)
_APPROVE_REMEDY = (
    "Approve it with `stream-gate approve`, or run it with --allow-unvalidated-policy."
)
_REPROFILE_REMEDY = "Profile the corpus again and approve the new candidate."


class PolicyResources(NamedTuple):
    """The result of `validate_policy`: the status, the loaded models and the language pack."""

    status: PolicyStatus
    detector: Detector
    pack: LanguagePack | None
    tokenizer: Tokenizer | None
    filters: dict[str, LoadedFilter]
    classifiers: Classifiers
    machine_text_classifiers: MachineTextClassifiers


def validate_policy(
    policy: QualityPolicy, purpose: Purpose, *, allow_unvalidated: bool
) -> PolicyResources:
    """Validate `policy` for `purpose`, and load the resources that it references.

    Raise a single `RefusalError` that lists every problem. `allow_unvalidated` waives only the
    approval rules.
    """
    # An unknown purpose would otherwise bypass approval.
    if purpose not in get_args(Purpose):
        raise ValueError(f"purpose is one of {get_args(Purpose)}, not {purpose!r}")
    errors = list(_iter_version_errors(policy))
    language_pack = _load_or_record_error(errors, lambda: _load_language_pack(policy))
    detector = _load_or_record_error(errors, lambda: _load_detector(policy))
    tokenizer = _load_or_record_error(errors, lambda: _load_tokenizer(policy))
    errors += iter_threshold_errors(policy.all_thresholds, language_pack)
    filters = {
        name: loaded_filter
        for name, pin in get_filter_pins(policy).items()
        if (loaded_filter := _load_or_record_error(errors, partial(_load_pinned_filter, name, pin)))
    }
    if purpose == "stream" and policy.corpus and not policy.corpus.sample:
        cause = (
            "the policy is approved only for the corpus that was profiled, so it cannot run on a "
            "stream."
        )
        remedy = (
            "If that corpus is representative of the stream, approve the policy with --as-sample."
        )
        errors.append(RefusalError("policy_needs_sample", cause, remedy))

    approval_errors = get_approval_errors(policy)
    uses_approval_fields = bool(
        policy.all_thresholds or policy.approved or policy.candidates is not None
    )
    needs_approval = purpose == "stream" or (purpose == "batch" and uses_approval_fields)
    if approval_errors and needs_approval and not allow_unvalidated:
        cause = "\n  - ".join([f"{policy.name} is not approved:", *approval_errors])
        if not uses_approval_fields:
            cause = "a stream needs an approved policy, but only the built-in gates are set."
        errors.append(RefusalError("policy_not_approved", cause, _APPROVE_REMEDY))
    if errors or detector is None:
        raise combine_errors(errors)

    if notice := policy.pop_migration_notice():
        log.warning("%s", notice)
    if NoiseKind.SITE_BOILERPLATE in policy.cleaning.remove and not detector.detects_web_pages:
        log.warning(
            "The detector of %s is from an earlier release, so cleaning removes no site "
            "boilerplate. Remove `detector` from the policy, or run `stream-gate train` again.",
            policy.name,
        )
    status = PolicyStatus.OVERRIDE_UNVALIDATED if uses_approval_fields else PolicyStatus.UNAPPROVED
    if not approval_errors:
        status = PolicyStatus.APPROVED
    elif uses_approval_fields and needs_approval:
        log.warning(
            "Running %s without approval, because of --allow-unvalidated-policy: %s.",
            policy.name,
            "; ".join(approval_errors),
        )
    return PolicyResources(
        status,
        detector,
        language_pack,
        tokenizer,
        filters,
        load_part(detector, CLASSIFIERS_PART),
        load_part(detector, MACHINE_TEXT_PART),
    )


def check_corpus_fingerprint(policy: QualityPolicy, fingerprint: str) -> None:
    """Raise `RefusalError` if `policy` requires a corpus fingerprint other than `fingerprint`.

    A policy that was approved on a sample accepts any corpus.
    """
    expected = get_required_fingerprint(policy)
    if expected and not is_same_digest(expected, fingerprint):
        raise RefusalError(
            "approval_corpus_mismatch",
            f"{policy.name} was approved for the corpus {expected}, but this input is "
            f"{fingerprint}.",
            "Use the same text and id fields as the profile did. If this is different data, "
            "profile it, or approve with --as-sample if the profiled corpus is representative of "
            "it.",
        )


def get_required_fingerprint(policy: QualityPolicy) -> str | None:
    """Return the fingerprint of the only corpus that `policy` may route, or None for any."""
    return policy.corpus.fingerprint if policy.corpus and not policy.corpus.sample else None


def get_approval_errors(policy: QualityPolicy) -> list[str]:
    """Return the approval requirements that `policy` fails. The override waives only these."""
    approval = policy.approval or Approval()
    fingerprint = policy.corpus.fingerprint if policy.corpus else None
    requirements = {
        f"schema_version must be {SCHEMA_VERSION}": policy.schema_version == SCHEMA_VERSION,
        "approved must be true": policy.approved,
        "signals_impl_version must be set": (policy.signals_impl_version or "").strip(),
        "profile_digest must be a SHA-256 digest": _SHA256_PATTERN.fullmatch(
            policy.profile_digest or ""
        ),
        "corpus.fingerprint must be a SHA-256 digest": _SHA256_PATTERN.fullmatch(fingerprint or ""),
        "approval.approver must be set": (approval.approver or "").strip(),
        "approval.evidence must be set": (approval.evidence or "").strip(),
        "approval.method must be manual or ablation": approval.method in ("manual", "ablation"),
        "thresholds must not be empty": policy.thresholds,
        "it must match approval.seal, but was truncated or edited": not policy.is_seal_broken,
    }
    return [requirement for requirement, is_satisfied in requirements.items() if not is_satisfied]


def iter_threshold_errors(
    thresholds: Sequence[Threshold], language_pack: LanguagePack | None
) -> Iterator[RefusalError]:
    """Yield an error for each of `thresholds` that cannot be applied with `language_pack`."""
    for threshold in thresholds:
        signal_name = threshold.signal
        if signal_name not in SIGNALS and signal_name not in list_filter_names():
            yield _build_unknown_name_error("signal", signal_name, [*SIGNALS, *list_filter_names()])
            continue
        signal = get_signal(signal_name)
        required_bounds = ("min", "max") if signal.direction == "interval" else (signal.direction,)
        if any(getattr(threshold, bound) is None for bound in required_bounds):
            cause = f"the direction of {signal_name} is {signal.direction}."
            yield RefusalError(
                "direction_mismatch", cause, f"Give it {' and '.join(required_bounds)}."
            )
        if (
            threshold.min is not None
            and threshold.max is not None
            and threshold.min > threshold.max
        ):
            cause = f"{signal_name} has min {threshold.min:g} above max {threshold.max:g}."
            yield RefusalError("direction_mismatch", cause, "Swap or correct the bounds.")
        if not signal.is_available(language_pack.supports if language_pack else None):
            cause = f"{signal_name} needs a language pack that supports {signal.capability}."
            remedy = "Set such a pack under langpack, or remove the threshold."
            yield RefusalError("signal_requirements_unmet", cause, remedy)


def get_filter_pins(policy: QualityPolicy) -> dict[str, FilterPin]:
    """Return `policy.filters`, plus a default pin for each filter that only a threshold names."""
    external_signals = [
        threshold.signal for threshold in policy.all_thresholds if threshold.signal not in SIGNALS
    ]
    return {name: FilterPin() for name in external_signals if name in list_filter_names()} | (
        policy.filters or {}
    )


def combine_errors(errors: Sequence[RefusalError]) -> RefusalError:
    """Combine `errors` into one error, which has the code of the first."""
    first_error, *other_errors = errors
    return RefusalError(
        first_error.code,
        first_error.cause,
        "\n".join([first_error.remedy, *map(str, other_errors)]),
    )


def is_same_digest(first_digest: str, second_digest: str) -> bool:
    """Return whether two digests are equal, ignoring case and the `sha256:` prefix."""
    digests = {digest.lower().removeprefix("sha256:") for digest in (first_digest, second_digest)}
    return len(digests) == 1


def _load_or_record_error[Resource](
    errors: list[RefusalError], load_resource: Callable[[], Resource]
) -> Resource | None:
    try:
        return load_resource()
    except RefusalError as error:
        errors.append(error)
        return None


def _build_unknown_name_error(kind: str, name: str, valid_names: Sequence[str]) -> RefusalError:
    suggestion = "".join(
        f"Did you mean {close_match}? " for close_match in get_close_matches(name, valid_names, n=1)
    )
    remedy = f"{suggestion}`stream-gate signals` lists the valid names."
    return RefusalError("unknown_signal_in_policy", f"no {kind} is named {name!r}.", remedy)


def _iter_version_errors(policy: QualityPolicy) -> Iterator[RefusalError]:
    if policy.schema_version not in (None, SCHEMA_VERSION):
        cause = f"schema_version must be {SCHEMA_VERSION}, not {policy.schema_version}."
        yield RefusalError("policy_invalid", cause, "Correct it, or upgrade stream-gate.")
    if policy.signals_impl_version and policy.signals_impl_version != SIGNALS_VERSION:
        cause = (
            f"{policy.name} has signals_impl_version {policy.signals_impl_version!r}, but this "
            f"release has {SIGNALS_VERSION!r}."
        )
        yield RefusalError("policy_signals_version_mismatch", cause, _REPROFILE_REMEDY)


def _load_language_pack(policy: QualityPolicy) -> LanguagePack | None:
    pin = policy.langpack
    if pin is None:
        return None
    language_pack = find_pack(pin.language_tag, pin.path)
    _check_pin("policy_langpack_mismatch", "langpack", pin.content_hash, language_pack.content_hash)
    return language_pack


def _load_detector(policy: QualityPolicy) -> Detector:
    pin = policy.detector or DetectorPin()
    detector = find_detector(pin.path, pin.content_hash)
    remedy = "Set detector.path to the pinned model, or profile and approve again."
    _check_pin(
        "policy_detector_mismatch", "detector", pin.content_hash, detector.content_hash, remedy
    )
    return detector


def _load_tokenizer(policy: QualityPolicy) -> Tokenizer | None:
    pin = policy.tokenizer
    if pin is None:
        if any(threshold.signal == "token_count" for threshold in policy.all_thresholds):
            cause, remedy = "token_count needs a tokenizer.", "Add a tokenizer block."
            raise RefusalError("signal_requirements_unmet", cause, remedy)
        return None
    tokenizer = load_tokenizer(pin.name, pin.revision, pin.path)
    _check_pin("policy_tokenizer_mismatch", "tokenizer", pin.content_hash, tokenizer.content_hash)
    return tokenizer


def _load_pinned_filter(name: str, pin: FilterPin) -> LoadedFilter:
    if name in SIGNALS or name not in list_filter_names():
        raise _build_unknown_name_error("filter", name, list_filter_names())
    loaded_filter = load_filter(name, pin.path, pin.options or {})
    _check_pin(
        "policy_filter_mismatch", f"filters.{name}", pin.content_hash, loaded_filter.content_hash
    )
    return loaded_filter


def _check_pin(
    code: str,
    block_name: str,
    expected_hash: str | None,
    actual_hash: str,
    remedy: str = _REPROFILE_REMEDY,
) -> None:
    if expected_hash and not is_same_digest(expected_hash, actual_hash):
        raise RefusalError(
            code, f"{block_name}.content_hash is {expected_hash}, not {actual_hash}.", remedy
        )
