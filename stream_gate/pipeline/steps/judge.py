"""The step that computes each document's verdict. The cheapest checks run first."""

from collections.abc import Sequence
from itertools import chain
from math import isnan
from time import perf_counter
from typing import NamedTuple

import numpy as np

from stream_gate.core.verdict import ACTIONS, Issue, QualityAction, Verdict, VerdictColumns
from stream_gate.pipeline.batch import Batch
from stream_gate.policy.checks import Check, Mask
from stream_gate.policy.digest import compute_policy_digest
from stream_gate.policy.rulesets import build_rulesets, score_by_ruleset
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.scoring import CheckFailure, build_issues, iter_check_failures
from stream_gate.policy.validation import PolicyResources
from stream_gate.signals.filters.loader import get_signal
from stream_gate.signals.measurements import Measurements
from stream_gate.signals.registry import FILTER_FAMILY

# The signal families that each stage always measures, cheapest first. A family that only a
# threshold needs is measured in the "signals" stage.
_FAMILIES_BY_STAGE = {
    "cheap_gates": (
        "size",
        "cleaning",
        "repeated_paragraphs",
        "loops",
        "encoded",
        "blocked",
        "garbled",
        "machine_text",
    ),
    "language": ("language",),
    "signals": (),
    "detector": ("detector",),
}


class _Stage(NamedTuple):
    families: tuple[str, ...]
    filters: tuple[str, ...]
    checks: tuple[Check, ...]


class Judge:
    """The step that runs the checks. `stage_seconds` accumulates the time spent in each stage."""

    def __init__(self, policy: QualityPolicy, resources: PolicyResources) -> None:
        self.digest = compute_policy_digest(policy, resources)
        self.stage_seconds = dict.fromkeys([*_FAMILIES_BY_STAGE, "policy"], 0.0)
        self._resources = resources
        self._bands = policy.bands
        self.rulesets = build_rulesets(policy)
        self._stages = [_build_stages(ruleset.checks) for ruleset in self.rulesets]

    def __call__(self, batch: Batch) -> None:
        start_time = perf_counter()
        # Generate the ids before the scan, so that doing so for a large text does not raise peak
        # memory.
        ids, errors = batch.records.documents.ids, batch.records.errors
        failures: list[CheckFailure] = []
        active_masks = {
            rule_index: batch.rule_indices == rule_index
            for rule_index in set(batch.rule_indices.tolist())
        }
        for mask in active_masks.values() if errors else ():
            mask[list(errors)] = False
        for stage_index, stage_name in enumerate(_FAMILIES_BY_STAGE):
            stages = [
                (self._stages[rule_index][stage_index], mask)
                for rule_index, mask in active_masks.items()
            ]
            failures += self._run_stage(stages, batch.measurements)
            start_time = self._record_stage_time(stage_name, start_time)
        batch.verdicts = verdicts = self._build_verdicts(ids, batch, failures)
        for row, issue in errors.items():
            verdicts[row] = self.build_unscored_verdict(ids[row], issue, QualityAction.REJECT)
        if len(self.rulesets) > 1:
            verdicts.rule = [
                self.rulesets[rule_index].name for rule_index in batch.rule_indices.tolist()
            ]
        self._record_stage_time("policy", start_time)

    def build_unscored_verdict(self, doc_id: str, issue: Issue, action: QualityAction) -> Verdict:
        """Return the verdict for an unscored document, with the minimum score of `action`."""
        score = self._bands.quarantine if action is QualityAction.QUARANTINE else 0.0
        policy_fields = self.digest, self._resources.status
        return Verdict(doc_id, action, score, (issue,), None, None, None, *policy_fields)

    def warm_up(self, measurements: Measurements) -> None:
        """Measure every family that any check reads, with no early exit, to load its kernels."""
        for stage in chain.from_iterable(self._stages):
            for family in stage.families:
                measurements.measure_family(family, np.arange(len(measurements.table)))

    def _run_stage(
        self, stages: list[tuple[_Stage, Mask]], measurements: Measurements
    ) -> list[CheckFailure]:
        """Run `stages`, one for each rule with its mask of active rows, and return the failures.

        A rejected row is cleared from its mask, so later stages do not measure it.
        """
        # Rules that need the same families are measured together.
        masks_by_families: dict[tuple[str, ...], Mask] = {}
        for stage, active_mask in stages:
            existing_mask = masks_by_families.get(stage.families)
            masks_by_families[stage.families] = (
                active_mask if existing_mask is None else active_mask | existing_mask
            )
        for families, active_mask in masks_by_families.items():
            rows = active_mask.nonzero()[0]
            for family in families:
                measurements.measure_family(family, rows)
        failures: list[CheckFailure] = []
        for stage, active_mask in stages:
            for filter_name in stage.filters:
                measurements.measure_filter(
                    filter_name,
                    self._resources.filters[filter_name].score_text,
                    active_mask.nonzero()[0],
                )
            for check, failed_rows in list(
                iter_check_failures(stage.checks, measurements, active_mask)
            ):
                failures.append(CheckFailure(check, failed_rows))
                if check.action is QualityAction.REJECT:
                    active_mask[failed_rows] = False
        return failures

    def _build_verdicts(
        self, ids: list[str], batch: Batch, failures: list[CheckFailure]
    ) -> VerdictColumns:
        measurements = batch.measurements
        decisions = score_by_ruleset(
            self.rulesets, batch.rule_indices, failures, measurements["junk_probability"]
        )
        ratios = measurements["boilerplate_ratio"].round(3).tolist()
        return VerdictColumns.from_columns(
            ids.copy(),
            action=[ACTIONS[action] for action in decisions.actions.tolist()],
            quality_score=decisions.scores.tolist(),
            issues=build_issues(failures, decisions, measurements),
            word_count=[
                None if isnan(word_count) else int(word_count)
                for word_count in measurements["word_count"].tolist()
            ],
            boilerplate_ratio=[None if isnan(ratio) else ratio for ratio in ratios],
            language=measurements["language"].tolist(),
            policy=[self.digest] * len(ids),
            policy_status=[self._resources.status] * len(ids),
        )

    def _record_stage_time(self, stage_name: str, start_time: float) -> float:
        now = perf_counter()
        self.stage_seconds[stage_name] += now - start_time
        return now


def _build_stages(checks: Sequence[Check]) -> list[_Stage]:
    stage_by_family = {
        family: stage_name
        for stage_name, families in _FAMILIES_BY_STAGE.items()
        for family in families
    }
    family_by_signal = {check.signal: get_signal(check.signal).family for check in checks}
    stages = []
    for stage_name, required_families in _FAMILIES_BY_STAGE.items():
        stage_checks = [
            check
            for check in checks
            if stage_by_family.get(family_by_signal[check.signal], "signals") == stage_name
        ]
        families = dict.fromkeys(
            [*required_families, *(family_by_signal[check.signal] for check in stage_checks)]
        )
        families.pop(FILTER_FAMILY, None)
        filters = dict.fromkeys(
            check.signal
            for check in stage_checks
            if family_by_signal[check.signal] == FILTER_FAMILY
        )
        stages.append(_Stage(tuple(families), tuple(filters), tuple(stage_checks)))
    return stages
