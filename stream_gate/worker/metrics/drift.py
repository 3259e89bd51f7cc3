"""Comparison of live traffic with the profile that the policy was approved on.

A signal's distance is the Kolmogorov-Smirnov statistic: the maximum difference between its two
cumulative distributions, at the profile's bin edges. A distance of 0.2 means that some threshold's
removal rate differs from the profile's by 20 percentage points.
"""

import logging
import math
import random
import time
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from stream_gate.core.verdict import QualityAction, VerdictColumns
from stream_gate.gate import Gate
from stream_gate.pipeline.records import Records
from stream_gate.policy.provenance import Distribution, DriftReference
from stream_gate.worker.metrics.worker_metrics import WorkerMetrics

log = logging.getLogger(__name__)

KEEP_RATE = "keep_rate"
WINDOW_SIZE = 3000
# The pipeline stops measuring a document once it is rejected, so a sample is measured again for all
# signals.
_SAMPLE_RATE = 0.1
_SAMPLE_SIZE = int(WINDOW_SIZE * _SAMPLE_RATE)
# Limits the sampling rate under load. A sample that is replaced faster would never be scraped.
_REFILL_SECONDS = 10.0
_REPORT_INTERVAL_DOCUMENTS = 100
# Drift is a distance that exceeds the Kolmogorov-Smirnov critical value for p = 0.001 by this
# margin.
_TOLERANCE = 0.05
_KS_CRITICAL_COEFFICIENT = 1.95


class DriftMonitor:
    """A drift monitor for `gate`. It is inactive if the policy has no reference.

    Each rule's documents are compared with that rule's reference, so a change in the proportions of
    rules is not drift.
    """

    def __init__(self, gate: Gate, metrics: WorkerMetrics) -> None:
        self.gate = gate
        reference = gate.policy.reference
        references = (reference.rules or {"": reference}) if reference else {}
        self._is_per_rule = bool(reference and reference.rules)
        self._windows = {
            rule: _RuleWindow(rule, rule_reference, gate, metrics)
            for rule, rule_reference in references.items()
        }
        metrics.clear_drift()
        if reference and reference.action_shares:
            metrics.set_profile_fractions(reference.action_shares)

    def observe_batch(self, documents: Records, verdicts: VerdictColumns) -> None:
        """Add `documents` and their `verdicts` to the windows, skipping unusable records."""
        rows_by_rule: dict[str, list[int]] = defaultdict(list)
        for row in documents.valid_rows if self._windows else ():
            rows_by_rule[(verdicts.rule[row] or "") if self._is_per_rule else ""].append(row)
        for rule in rows_by_rule.keys() & self._windows.keys():
            self._windows[rule].observe_rows(documents, rows_by_rule[rule], verdicts.action)


class _RuleWindow:
    """A sliding window of the last `WINDOW_SIZE` documents of one rule."""

    def __init__(
        self, rule: str, reference: DriftReference, gate: Gate, metrics: WorkerMetrics
    ) -> None:
        self._rule, self._reference, self._gate, self._metrics = rule, reference, gate, metrics
        signal_names = [name for name in reference.signals if name in gate.signal_names]
        self._signal_samples = {name: deque[float](maxlen=_SAMPLE_SIZE) for name in signal_names}
        self._sample_budget, self._sampled_at = float(_SAMPLE_SIZE), time.monotonic()
        self._kept_flags: deque[bool] = deque(maxlen=WINDOW_SIZE)
        self._unreported_count = 0
        self._rng = random.Random(0)
        self._drifting_signals: set[str] = set()

    def _format_signal_name(self, signal: str) -> str:
        return f"{signal} under the rule {self._rule}" if self._rule else signal

    def observe_rows(
        self, records: Records, rows: list[int], actions: Sequence[QualityAction]
    ) -> None:
        self._kept_flags.extend(actions[row].kept for row in rows)
        if self._signal_samples and (sampled_rows := self._sample_rows(rows)):
            measurements = self._gate.measure(
                records.select_rows(sampled_rows), list(self._signal_samples)
            )
            for name, values in measurements.items():
                self._signal_samples[name].extend(values[~np.isnan(values)].tolist())
        self._unreported_count += len(rows)
        if self._unreported_count >= _REPORT_INTERVAL_DOCUMENTS:
            self._unreported_count = 0
            self._report_drift(self._reference)

    def _sample_rows(self, rows: list[int]) -> list[int]:
        previous_sample_time, self._sampled_at = self._sampled_at, time.monotonic()
        budget_refill = (self._sampled_at - previous_sample_time) / _REFILL_SECONDS * _SAMPLE_SIZE
        self._sample_budget = min(self._sample_budget + budget_refill, _SAMPLE_SIZE)
        sample_rate = min(_SAMPLE_RATE, self._sample_budget / len(rows))
        sampled_rows = [row for row in rows if self._rng.random() < sample_rate]
        self._sample_budget -= len(sampled_rows)
        return sampled_rows

    def _report_drift(self, reference: DriftReference) -> None:
        distances = {
            name: (_compute_ks_distance(values, reference.signals[name]), len(values))
            for name, values in self._signal_samples.items()
            if values
        }
        if action_fractions := reference.action_shares:
            live_keep_rate = sum(self._kept_flags) / len(self._kept_flags)
            profile_keep_rate = action_fractions.get("pass", 0) + action_fractions.get("flag", 0)
            self._metrics.set_keep_rates(self._rule, live_keep_rate, profile_keep_rate)
            distances[KEEP_RATE] = (abs(live_keep_rate - profile_keep_rate), len(self._kept_flags))

        for name, (distance, sample_count) in distances.items():
            sampling_error = math.sqrt(1 / sample_count + 1 / max(reference.document_count, 1))
            limit = _TOLERANCE + _KS_CRITICAL_COEFFICIENT * sampling_error
            self._metrics.set_drift(self._rule, name, distance, limit)
            if distance > limit and name not in self._drifting_signals:
                self._drifting_signals.add(name)
                log.warning(
                    "drift: %s differs from the profile by %.2f (limit %.2f).",
                    self._format_signal_name(name),
                    distance,
                    limit,
                )
            elif distance < limit - _TOLERANCE and name in self._drifting_signals:
                self._drifting_signals.remove(name)
                log.info("%s is back in line with the profile.", self._format_signal_name(name))


def _compute_ks_distance(values: Sequence[float], profile: Distribution) -> float:
    live_cdf = np.searchsorted(np.sort(values), profile.edges, side="right") / len(values)
    return float(np.abs(live_cdf - np.cumsum(profile.shares)[:-1]).max(initial=0))
