"""The checks and scorer for each rule, and for documents that match no rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.policy.blocks import Cleaning, Gates
from stream_gate.policy.check_builder import build_checks
from stream_gate.policy.checks import Check
from stream_gate.policy.rules import Rule, merge_blocks
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.scoring import CheckFailure, Scorer, Scores, ScoringResult
from stream_gate.text.scan import Indices


class RuleSet(NamedTuple):
    """The effective settings of one rule. `name` is None for the policy's default settings."""

    name: str | None
    cleaning: Cleaning
    gates: Gates
    checks: list[Check]
    scorer: Scorer


def build_rulesets(policy: QualityPolicy) -> list[RuleSet]:
    """Return the default ruleset and then one for each rule, so rule indices are 1-based."""
    checks = build_checks(policy.gates, policy.thresholds, policy.target_languages)
    default_ruleset = RuleSet(
        None, policy.cleaning, policy.gates, checks, Scorer(policy.bands, policy.penalties)
    )
    return [default_ruleset, *(_build_ruleset(policy, rule) for rule in policy.rules or ())]


def _build_ruleset(policy: QualityPolicy, rule: Rule) -> RuleSet:
    gates, rule_thresholds = rule.merge_gates(policy.gates), rule.thresholds or ()
    overridden_signals = {threshold.signal for threshold in rule_thresholds}
    inherited_thresholds = [
        threshold for threshold in policy.thresholds if threshold.signal not in overridden_signals
    ]
    checks = build_checks(
        gates,
        rule_thresholds,
        gates.off_target_language.target_languages or policy.target_languages,
        inherited_thresholds=inherited_thresholds,
        overridden_gates=rule.gates.model_fields_set if rule.gates else (),
    )
    blocks = merge_blocks(policy.bands, rule.bands), merge_blocks(policy.penalties, rule.penalties)
    cleaning = merge_blocks(policy.cleaning, rule.cleaning)
    return RuleSet(rule.name, cleaning, gates, checks, Scorer(*blocks))


def score_by_ruleset(
    rulesets: Sequence[RuleSet],
    rule_indices: Indices,
    failures: Sequence[CheckFailure],
    junk_probabilities: Scores,
    min_actions: NDArray[np.uint8] | None = None,
) -> ScoringResult:
    """Score each document with the scorer of its ruleset, which `rule_indices` selects."""
    scores, actions, low_quality_rows = rulesets[0].scorer.score_documents(
        failures, junk_probabilities, min_actions
    )
    for rule_index, ruleset in enumerate(rulesets[1:], 1):
        if ruleset.scorer != rulesets[0].scorer and (mask := rule_indices == rule_index).any():
            result = ruleset.scorer.score_documents(failures, junk_probabilities, min_actions)
            scores[mask], actions[mask] = result.scores[mask], result.actions[mask]
            low_quality_rows = np.append(
                low_quality_rows[~mask[low_quality_rows]],
                result.low_quality_rows[mask[result.low_quality_rows]],
            )
    return ScoringResult(scores, actions, low_quality_rows)
