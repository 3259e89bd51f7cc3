"""Computes scores, actions and issues from the failed checks and the junk probability."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gate.core.verdict import ACTIONS, Issue, QualityAction
from stream_gate.jit.decorators import inline, kernel
from stream_gate.policy.blocks import Bands, Penalties
from stream_gate.policy.checks import Check, Mask
from stream_gate.signals.measurements import SignalColumns
from stream_gate.text.scan import Indices

LOW_QUALITY = "low_quality"
MODEL_SIGNALS = ("junk_probability", "boilerplate_ratio", "unnatural_text")

Scores = NDArray[np.float64]
_SCORE_RESOLUTION = 0.001


class CheckFailure(NamedTuple):
    """A check and the indices of the rows that failed it."""

    check: Check
    rows: Indices


class ScoringResult(NamedTuple):
    """The score and action of each row. `actions` are indices into `ACTIONS`.

    `low_quality_rows` are the rows whose action the junk penalty made stricter.
    """

    scores: Scores
    actions: Indices
    low_quality_rows: Indices


def iter_check_failures(
    checks: Iterable[Check], columns: SignalColumns, active_mask: Mask
) -> Iterator[CheckFailure]:
    """Yield a failure for each of `checks` and each action that it gives a row in `active_mask`."""
    for check in checks:
        rows = check.compute_failure_mask(columns).nonzero()[0]
        if len(rows) and len(rows := rows[active_mask[rows]]):
            yield from starmap(CheckFailure, check.split_by_action(columns, rows))


def get_max_score(bands: Bands, action: QualityAction) -> float:
    """Return the highest score that `bands` map to `action`, which must not be pass."""
    return round(bands.min_scores[ACTIONS.index(action) - 1] - _SCORE_RESOLUTION, 3)


@dataclass
class Scorer:
    bands: Bands
    penalties: Penalties

    def __post_init__(self) -> None:
        self._junk_weight = self.penalties.detector
        self._min_scores = np.array(self.bands.min_scores)

    def score_documents(
        self,
        failures: Iterable[CheckFailure],
        junk_probabilities: Scores,
        min_actions: NDArray[np.uint8] | None = None,
    ) -> ScoringResult:
        """Return the score and action of each document, given its check `failures`.

        `junk_probabilities` is NaN where the document model did not run. `min_actions` gives each
        document's least strict action, regardless of the checks.
        """
        base_scores = np.empty(len(junk_probabilities))
        base_scores.fill(1.0)
        forced_actions = (
            np.zeros(len(junk_probabilities), np.uint8)
            if min_actions is None
            else min_actions.copy()
        )
        for check, rows in failures:
            if check.penalty:
                base_scores[rows] -= check.penalty
            if action_index := ACTIONS.index(check.action):
                forced_actions[rows] = np.maximum(forced_actions[rows], action_index)
        return ScoringResult(
            *_compute_scores_and_actions(
                base_scores,
                forced_actions,
                junk_probabilities * self._junk_weight,
                self._min_scores,
            )
        )


@kernel
def _compute_scores_and_actions(
    base_scores: Scores, min_actions: NDArray[np.uint8], junk_penalties: Scores, min_scores: Scores
) -> tuple[Scores, Indices, Indices]:
    scores, actions = np.empty(len(min_actions)), np.empty(len(min_actions), np.intp)
    low_quality_rows, count = np.empty(len(min_actions), np.intp), 0
    for row in range(len(min_actions)):
        # Cap the score just below the next higher band, so that it is consistent with the action.
        max_score = (
            min_scores[min_actions[row] - 1] - _SCORE_RESOLUTION if min_actions[row] else 1.0
        )
        penalty = 0.0 if np.isnan(junk_penalties[row]) else junk_penalties[row]
        scores[row] = _clamp_score(base_scores[row] - penalty, max_score)
        actions[row] = _get_action_index(scores[row], min_scores)
        if actions[row] != _get_action_index(_clamp_score(base_scores[row], max_score), min_scores):
            low_quality_rows[count] = row
            count += 1
    return scores, actions, low_quality_rows[:count]


@inline
def _clamp_score(raw_score: float, max_score: float) -> float:
    return float(np.rint(max(min(raw_score, max_score), 0.0) * 1000) / 1000)


@inline
def _get_action_index(score: float, min_scores: Scores) -> int:
    return int(score < min_scores[0]) + int(score < min_scores[1]) + int(score < min_scores[2])


def build_issues(
    failures: Iterable[CheckFailure], result: ScoringResult, columns: SignalColumns
) -> list[tuple[Issue, ...]]:
    """Return each document's issues in the order of `failures`, followed by any `low_quality`."""
    issues: list[tuple[Issue, ...]] = [()] * len(result.scores)
    for check, rows in failures:
        for row in rows.tolist():
            issues[row] += (check.build_issue(columns, row),)
    if len(low_quality_rows := result.low_quality_rows):
        model_signals = (columns[name][low_quality_rows].tolist() for name in MODEL_SIGNALS)
        for row, issue in zip(
            low_quality_rows.tolist(),
            map(_build_low_quality_issue, *model_signals, strict=True),
            strict=True,
        ):
            issues[row] += (issue,)
    return issues


def _build_low_quality_issue(
    junk_probability: float, boilerplate_ratio: float, unnatural_score: float
) -> Issue:
    if unnatural_score > max(boilerplate_ratio, 0.5) or boilerplate_ratio < 0.25:
        reason = "its wording is unnatural, as in keyword spam, gibberish or bare lists"
    else:
        reason = (
            "it has too little content beside its menus, link lists or notices, which are about "
            f"{boilerplate_ratio:.0%} of it"
        )
    message = f"It is {junk_probability:.0%} likely to be junk: {reason}."
    return Issue(LOW_QUALITY, message, "junk_probability", round(junk_probability, 3))
