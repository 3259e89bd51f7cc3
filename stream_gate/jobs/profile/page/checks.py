"""Serialization of a policy's checks to the uniform format that `model.js` evaluates.

A document fails a check if its value in `column` is outside [`min`, `max`], or inside if `inverted`
is set. With `among`, only documents with a nonzero value in that column can fail. `follows` maps a
bound or the action to the gate whose page setting overrides it. At or below
`reject_probability`, a reject becomes a quarantine.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import ACTIONS
from stream_gate.jobs.profile.prediction import MIN_ACTION_CHECK, build_columns
from stream_gate.jobs.profile.variants import CleaningVariants
from stream_gate.jobs.thresholds import get_setting_keys, override_gates
from stream_gate.policy.blocks import Gates
from stream_gate.policy.checks import (
    SENSITIVE_DATA,
    BoundsCheck,
    ProbabilityCheck,
    SensitiveDataCheck,
    TargetLanguageCheck,
)
from stream_gate.policy.rules import Rule
from stream_gate.policy.rulesets import RuleSet, build_rulesets
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.scoring import LOW_QUALITY
from stream_gate.signals.filters.loader import get_signal

JsonObject = dict[str, Any]

_LANGUAGE_GATE, _CONFIDENCE_GATE = "off_target_language", "low_language_confidence"


class PageChecks:
    """The serialized checks of a policy. `columns` has the signals and all derived columns.

    `gates` maps each check name to its initial settings on the page. A check without settings is
    read-only.
    """

    def __init__(self, policy: QualityPolicy, variants: CleaningVariants) -> None:
        measurements = variants.table
        rule_indices = measurements.rule_indices[: len(variants.donors)]
        self._policy = policy
        self.columns = build_columns(measurements)
        self.columns[MIN_ACTION_CHECK] = measurements.min_actions
        self.gates: dict[str, JsonObject] = {}
        rulesets_and_rules = zip(build_rulesets(policy), (None, *(policy.rules or ())), strict=True)
        self.rulesets: list[JsonObject] = [
            {
                "name": ruleset.name,
                "rows": np.flatnonzero(rule_indices == rule_index).astype(np.uint32),
                "bands": list(ruleset.scorer.bands.model_dump().values()),
                "weight": ruleset.scorer.penalties.detector,
                "own_signals": [
                    threshold.signal for threshold in (rule.thresholds if rule else None) or ()
                ],
                "checks": [
                    *self._serialize_bound_checks(ruleset, rule),
                    *self._serialize_other_checks(ruleset, rule),
                ],
            }
            for rule_index, (ruleset, rule) in enumerate(rulesets_and_rules)
        ]
        bands_text = (
            f"{policy.bands.pass_:g}, {policy.bands.flag:g} and {policy.bands.quarantine:g}"
        )
        description = (
            "The detector's junk_probability is subtracted from the score. A document is "
            f"flagged, quarantined or rejected when the score falls below {bands_text}"
        )
        self._add_gate(LOW_QUALITY, description, "junk_probability")
        if measurements.min_actions.any():
            description = (
                "The document fails a domain list, is a page with no content, has unreadable "
                "pages, or has a NUL or lone surrogate"
            )
            self._add_gate(MIN_ACTION_CHECK, description)

    def _serialize_bound_checks(self, ruleset: RuleSet, rule: Rule | None) -> Iterator[JsonObject]:
        for check in ruleset.checks:
            if not isinstance(check, BoundsCheck):
                continue
            is_gate = check.code in Gates.model_fields
            name = check.code if is_gate else f"{check.signal} in {ruleset.name}"
            column = (
                check.signal
                if type(check) in (BoundsCheck, ProbabilityCheck)
                else f"{check.signal} adjusted"
            )
            self.columns[column] = check.get_compared_values(self.columns)
            description = get_signal(check.signal).description
            if check.penalty:
                description += (
                    f". Outside the limit, a document loses {check.penalty:g} of its score"
                )
            self._add_gate(name, description, column)
            yield {
                **{key: getattr(check, key) for key in ("signal", "min", "max", "penalty")},
                "name": name,
                "column": column,
                "action": check.action,
                "follows": self._get_inherited_settings(name, rule) if is_gate else {},
                "outranks": bool(rule and rule.gates and name in rule.gates.model_fields_set),
            } | (
                {"reject_probability": check.reject_probability}
                if isinstance(check, ProbabilityCheck)
                else {}
            )

    def _serialize_other_checks(self, ruleset: RuleSet, rule: Rule | None) -> Iterator[JsonObject]:
        if failure_masks := [
            sensitive_check.compute_failure_mask(self.columns)
            for sensitive_check in ruleset.checks
            if isinstance(sensitive_check, SensitiveDataCheck)
        ]:
            column = f"{SENSITIVE_DATA} {ruleset.name}"
            self.columns[column] = np.any(failure_masks, axis=0)
            self._add_gate(
                SENSITIVE_DATA, "The text contains sensitive data, which this page masks"
            )
            yield {
                "name": SENSITIVE_DATA,
                "column": column,
                "max": 0,
                "action": ruleset.gates.sensitive_data.action,
                "follows": self._get_inherited_settings(SENSITIVE_DATA, rule),
            }
        for check in ruleset.checks:
            if isinstance(check, TargetLanguageCheck):
                targets_text = ", ".join(check.targets)
                off_target_column = f"not {targets_text}"
                self.columns[off_target_column] = replace(
                    check, min_confidence=0
                ).compute_failure_mask(self.columns)
                self._add_gate(
                    _LANGUAGE_GATE,
                    f"The language was identified with confidence, and is {off_target_column}",
                )
                yield {
                    "name": _LANGUAGE_GATE,
                    "column": check.signal,
                    "among": off_target_column,
                    "inverted": True,
                    "min": check.min_confidence,
                    "action": check.action,
                    "follows": self._get_inherited_settings(_LANGUAGE_GATE, rule)
                    | self._get_inherited_settings(_CONFIDENCE_GATE, rule),
                }
        for min_action in np.setdiff1d(self.columns[MIN_ACTION_CHECK], 0).tolist():
            equality_bounds = {"min": min_action, "max": min_action, "inverted": True}
            yield {
                "name": MIN_ACTION_CHECK,
                "column": MIN_ACTION_CHECK,
                **equality_bounds,
                "action": ACTIONS[min_action],
                "follows": {},
            }

    def _get_inherited_settings(self, gate_name: str, rule: Rule | None) -> dict[str, str]:
        overlay = rule.gates.model_dump(exclude_unset=True) if rule and rule.gates else {}
        setting_keys = get_setting_keys(getattr(self._policy.gates, gate_name))
        return {
            short_key: gate_name
            for short_key, key in setting_keys.items()
            if key not in overlay.get(gate_name, ())
        }

    def _add_gate(self, name: str, description: str, column: str | None = None) -> None:
        if name in self.gates:
            return
        initial_settings = {}
        if name in Gates.model_fields:
            gate_config = getattr(self._policy.gates, name)
            initial_settings = {
                short_key: getattr(gate_config, key)
                for short_key, key in get_setting_keys(gate_config).items()
            }
        actions = [
            action
            for action in ACTIONS
            if "action" in initial_settings and self._is_valid_override(f"{name}:action={action}")
        ]
        self.gates[name] = {
            "about": description,
            "column": column,
            "start": initial_settings,
            "actions": actions,
        }

    def _is_valid_override(self, spec: str) -> bool:
        try:
            override_gates(self._policy, [spec])
        except RefusalError:
            return False
        return True
