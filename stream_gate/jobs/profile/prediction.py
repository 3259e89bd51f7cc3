"""Prediction of a sample's actions under any thresholds, from its stored measurements.

It runs the policy's checks, decision code and duplicate index. The pipeline's early exit is
unnecessary, because later checks cannot change a reject.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.core.verdict import ACTIONS, Issue, QualityAction
from stream_gate.jobs.profile.duplicates import find_duplicate_pairs
from stream_gate.jobs.profile.sample import (
    KEEPS_PREVIOUS_COLUMN,
    UNKNOWN_LANGUAGE,
    SampleMeasurements,
)
from stream_gate.jobs.report_format import get_issue_key
from stream_gate.pipeline.steps.deduplication import DUPLICATE, NEAR_DUPLICATE, build_lookup_config
from stream_gate.pipeline.steps.html_extraction import NOTHING_TO_EXTRACT
from stream_gate.policy.blocks import Gates
from stream_gate.policy.check_builder import build_checks
from stream_gate.policy.checks import DOMAIN_CODES
from stream_gate.policy.rulesets import build_rulesets, score_by_ruleset
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.scoring import LOW_QUALITY, iter_check_failures
from stream_gate.signals.measurements import SignalColumns
from stream_gate.text.scan import scan_texts
from stream_gate.text.unicode import UNSTORABLE

GATED_SIGNALS = frozenset(check.signal for check in build_checks(Gates(), (), ("any",)))
MIN_ACTION_CHECK = "domain_or_unstorable_text"
_IS_KEPT_BY_ACTION = np.array([action.kept for action in ACTIONS])


class Prediction(NamedTuple):
    """Each document's action, as an index into `ACTIONS`, and the rows that have each issue."""

    actions: NDArray[np.uint8]
    rows_by_issue: dict[str, NDArray[np.intp]]

    @property
    def kept_mask(self) -> NDArray[np.bool_]:
        return _IS_KEPT_BY_ACTION[self.actions]

    @property
    def action_fractions(self) -> dict[str, float]:
        fractions = np.bincount(self.actions, minlength=len(ACTIONS)) / len(self.actions)
        return dict(zip(map(str, ACTIONS), fractions.tolist(), strict=True))

    def to_dict(self, row_mask: NDArray[np.bool_] | None = None) -> dict[str, object]:
        """Return the fractions of the rows in `row_mask`, which defaults to all rows."""
        row_mask = np.ones(len(self.actions), bool) if row_mask is None else row_mask
        subset, is_stopped = Prediction(self.actions[row_mask], {}), row_mask & ~self.kept_mask
        issue_counts = +Counter(
            {key: int(is_stopped[rows].sum()) for key, rows in self.rows_by_issue.items()}
        )
        return {
            "kept": float(subset.kept_mask.mean()),
            "actions": subset.action_fractions,
            "stopped_by": {
                key: count / len(subset.actions) for key, count in issue_counts.most_common()
            },
        }


def get_min_action(issues: Iterable[Issue], gates: Gates, text: str) -> int:
    """Return the action index from the `issues` that do not depend only on signals and language."""
    min_action = QualityAction.PASS
    for issue in issues:
        if issue.code in DOMAIN_CODES:
            min_action = max(min_action, gates.domains.action, key=ACTIONS.index)
        elif issue.code == NOTHING_TO_EXTRACT.code:
            min_action = QualityAction.REJECT
        elif issue.code == "unreadable_pages" or (
            issue.code == "damaged_text" and scan_texts([text]).documents["classes"] & UNSTORABLE
        ):
            # Set this even if the gate stopped the document: a looser limit would still flag it.
            min_action = max(min_action, QualityAction.FLAG, key=ACTIONS.index)
    return ACTIONS.index(min_action)


def build_columns(measurements: SampleMeasurements) -> SignalColumns:
    languages = np.where(
        measurements.languages == UNKNOWN_LANGUAGE, np.array(None), measurements.languages
    )
    return SignalColumns(measurements.columns, language=languages)


def predict_actions(measurements: SampleMeasurements, policy: QualityPolicy) -> Prediction:
    """Return the actions that `policy` assigns to `measurements` before the duplicate lookup."""
    columns = build_columns(measurements)
    rulesets = build_rulesets(policy)
    rule_indices = measurements.rule_indices
    failures = [
        failure
        for rule_index, ruleset in enumerate(rulesets)
        for failure in iter_check_failures(
            (check for check in ruleset.checks if check.uses_only_signals),
            columns,
            rule_indices == rule_index,
        )
    ]
    decisions = score_by_ruleset(
        rulesets, rule_indices, failures, columns["junk_probability"], measurements.min_actions
    )

    rows_by_issue = {MIN_ACTION_CHECK: measurements.min_actions.nonzero()[0]}
    for check, rows in failures:
        rows_by_issue[get_issue_key(check)] = np.union1d(
            rows_by_issue.get(get_issue_key(check), rows), rows
        )
    rows_by_issue[LOW_QUALITY] = decisions.low_quality_rows
    return Prediction(decisions.actions.astype(np.uint8), rows_by_issue)


def mark_duplicates(
    prediction: Prediction, measurements: SampleMeasurements, policy: QualityPolicy
) -> Prediction:
    """Return `prediction` after the duplicate lookup of `policy`, if it has one."""
    if not (config := policy.duplicates) or measurements.entries is None:
        return prediction
    pairs = find_duplicate_pairs(
        measurements.entries,
        prediction.kept_mask,
        measurements.columns[KEEPS_PREVIOUS_COLUMN],
        build_lookup_config(config),
    )
    actions, rows_by_issue = prediction.actions.copy(), dict(prediction.rows_by_issue)
    for code, action in ((DUPLICATE, config.exact.action), (NEAR_DUPLICATE, config.near.action)):
        rows = [pair.duplicate_index for pair in pairs if pair.is_exact == (code == DUPLICATE)]
        rows_by_issue[code] = np.array(rows, np.intp)
        actions[rows] = np.maximum(actions[rows], ACTIONS.index(action))
    return Prediction(actions, rows_by_issue)


def get_rule_masks(
    measurements: SampleMeasurements, policy: QualityPolicy
) -> dict[str, NDArray[np.bool_]]:
    """Return the row mask of each rule that matches a row. Unmatched rows have an empty name."""
    rule_names = ["", *(rule.name for rule in policy.rules)] if policy.rules else []
    masks = {name: measurements.rule_indices == index for index, name in enumerate(rule_names)}
    return {name: mask for name, mask in masks.items() if mask.any()}


def describe_rules(
    prediction: Prediction, measurements: SampleMeasurements, policy: QualityPolicy
) -> dict[str, dict[str, object]]:
    return {
        rule_name: {"documents": int(mask.sum()), **prediction.to_dict(mask)}
        for rule_name, mask in get_rule_masks(measurements, policy).items()
    }
