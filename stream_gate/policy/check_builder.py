"""Builds the list of checks for a policy's gates and thresholds."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from stream_gate.core.verdict import QualityAction
from stream_gate.policy.blocks import Gates, MaxProbability, Threshold
from stream_gate.policy.checks import (
    BoundsCheck,
    Check,
    DomainCheck,
    ProbabilityCheck,
    RemainingBoilerplateCheck,
    RepeatedParagraphsCheck,
    SensitiveDataCheck,
    TargetLanguageCheck,
    UnstorableCharsCheck,
)
from stream_gate.signals.filters.loader import get_signal
from stream_gate.text.language_tags import ANY_LANGUAGE


def build_checks(
    gates: Gates,
    thresholds: Sequence[Threshold],
    targets: tuple[str, ...],
    *,
    inherited_thresholds: Sequence[Threshold] = (),
    overridden_gates: Collection[str] = (),
) -> list[Check]:
    """Return the checks for `gates`, `thresholds` and the target languages `targets`.

    A threshold on a signal replaces the built-in gate on that signal. For a rule,
    `inherited_thresholds` are the policy's thresholds, and `overridden_gates` names the gates that
    the rule sets. Such a gate is kept, and removes the same bound (min or max) from an inherited
    threshold.
    """
    # The placeholder threshold duplicates a gate. Use the gate, which has a specific code and
    # message.
    placeholder = build_placeholder_threshold(gates)
    thresholds = [threshold for threshold in thresholds if threshold != placeholder]
    inherited_thresholds = [
        threshold for threshold in inherited_thresholds if threshold != placeholder
    ]
    inherited_checks = list(map(_build_threshold_check, inherited_thresholds))
    threshold_signals = {threshold.signal for threshold in thresholds}
    replaced_signals = threshold_signals | {threshold.signal for threshold in inherited_thresholds}
    checks: list[Check] = []
    for gate in _build_gate_checks(gates):
        if gate.code in overridden_gates and gate.signal not in threshold_signals:
            cleared_bound: dict[str, Any] = {"min" if gate.max is None else "max": None}
            inherited_checks = [
                replace(check, **cleared_bound) if check.signal == gate.signal else check
                for check in inherited_checks
            ]
            checks.append(gate)
        elif gate.signal not in replaced_signals:
            checks.append(gate)
    checks += (check for check in inherited_checks if (check.min, check.max) != (None, None))
    checks += map(_build_threshold_check, thresholds)
    enforces_damaged_text = any(
        check.code == "damaged_text" and check.action != "pass" for check in checks
    )
    checks.append(
        UnstorableCharsCheck(
            max_ratio=gates.damaged_text.max_ratio if enforces_damaged_text else 1.0
        )
    )
    search, action = gates.sensitive_data.search, gates.sensitive_data.action
    checks += (SensitiveDataCheck(search=search, kind=kind, action=action) for kind in search.kinds)
    allow, block = frozenset(gates.domains.allow), frozenset(gates.domains.block)
    if allow or block:
        checks.insert(0, DomainCheck(allow=allow, block=block, action=gates.domains.action))
    if targets != (ANY_LANGUAGE,):
        action = gates.off_target_language.action
        min_confidence = gates.low_language_confidence.min_language_confidence
        checks.append(
            TargetLanguageCheck(targets=targets, min_confidence=min_confidence, action=action)
        )
    return checks


def build_placeholder_threshold(gates: Gates) -> Threshold:
    """Return a threshold that changes no verdict, because an approved policy must have one."""
    gate = gates.damaged_text
    return Threshold(signal="damaged_text_ratio", max=gate.max_ratio, action=gate.action)


def _build_gate_checks(gates: Gates) -> list[BoundsCheck]:
    return [
        BoundsCheck(
            code="too_short",
            signal="word_count",
            message="The text has {value:,.0f} words. The minimum is {bound:,}.",
            action=gates.too_short.action,
            min=gates.too_short.min_word_count,
        ),
        BoundsCheck(
            code="too_long",
            signal="word_count",
            message="The text has {value:,.0f} words. The maximum is {bound:,}.",
            action=gates.too_long.action,
            max=gates.too_long.max_word_count,
        ),
        RepeatedParagraphsCheck(
            code="repeated_paragraphs",
            signal="duplicate_paragraph_char_ratio",
            message="{value:.0%} of the text is repeated paragraphs.",
            action=gates.repeated_paragraphs.action,
            max=gates.repeated_paragraphs.max_ratio,
        ),
        BoundsCheck(
            code="damaged_text",
            signal="damaged_text_ratio",
            message="{value:.0%} of the text is control characters or encoding errors.",
            action=gates.damaged_text.action,
            max=gates.damaged_text.max_ratio,
        ),
        _build_probability_check(
            "blocked_page",
            gates.blocked_page,
            "an error page, bot check, paywall, or login or consent page",
        ),
        _build_probability_check(
            "garbled_text",
            gates.garbled_text,
            "garbled by a wrong encoding, bad PDF extraction or failed OCR",
        ),
        _build_probability_check(
            "extraction_failure",
            gates.extraction_failure,
            "a parser's refusal or chatter, or a PDF viewer's placeholder",
        ),
        _build_probability_check(
            "automated_message",
            gates.automated_message,
            "an auto-reply, a bounce, or chat with only join and leave notices",
        ),
        BoundsCheck(
            code="looping_text",
            signal="looping_text_ratio",
            message="{value:.0%} of the text is one phrase or a few lines over and over, as when "
            "a transcription or OCR model gets stuck.",
            action=gates.looping_text.action,
            max=gates.looping_text.max_ratio,
        ),
        BoundsCheck(
            code="encoded_data",
            signal="encoded_data_ratio",
            message="{value:.0%} of the text is base64, hex or other encoded data.",
            action=gates.encoded_data.action,
            max=gates.encoded_data.max_ratio,
        ),
        BoundsCheck(
            code="low_language_confidence",
            signal="language_confidence",
            message="The language is unclear or mixed.",
            action=QualityAction.PASS,
            min=gates.low_language_confidence.min_language_confidence,
            penalty=gates.low_language_confidence.penalty,
        ),
        BoundsCheck(
            code="hidden_text",
            signal="hidden_text_count",
            message="The text had invisible characters that can hide a message. Cleaning removed "
            "them.",
            action=gates.hidden_text.action,
            max=0,
        ),
        RemainingBoilerplateCheck(
            code="high_boilerplate",
            signal="boilerplate_ratio",
            message="{value:.0%} of the text looks like menus, link lists, notices or other "
            "boilerplate.",
            action=gates.high_boilerplate.action,
            max=gates.high_boilerplate.max_boilerplate_ratio,
        ),
    ]


def _build_probability_check(code: str, gate: MaxProbability, description: str) -> BoundsCheck:
    return ProbabilityCheck(
        code=code,
        signal=f"{code}_probability",
        message=f"It is {{value:.0%}} likely to be {description}.",
        action=gate.action,
        max=gate.max_probability,
        reject_probability=gate.reject_probability,
    )


def _build_threshold_check(threshold: Threshold) -> BoundsCheck:
    description = get_signal(threshold.signal).description.replace("{", "{{").replace("}", "}}")
    message = (
        f"{threshold.signal} is {{display_value:g}}, {{side}} the policy's limit of {{bound:g}}. "
        f"{description}."
    )
    return BoundsCheck(
        code="threshold_failed",
        signal=threshold.signal,
        message=message,
        action=threshold.action,
        min=threshold.min,
        max=threshold.max,
    )
