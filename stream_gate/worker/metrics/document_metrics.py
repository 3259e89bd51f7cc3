"""Metrics of delivered documents, updated once per batch and without locks."""

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.core.verdict import Issue, QualityAction, get_issue_codes
from stream_gate.sensitive.rules import DEFAULT_KINDS
from stream_gate.worker.metrics.unusable_records import UnusableRecordMonitor

MAX_SOURCES = 50
OTHER_SOURCE, NO_SOURCE = "(other)", "(none)"
_MAX_SOURCE_LENGTH = 100
_WINDOW_SIZE, _MIN_DOCUMENTS_PER_WINDOW = 1000, 20
_SCORE_BUCKETS = tuple(tenth / 10 for tenth in range(1, 11))
_LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 7200, 86_400)


class RoutedDocuments(NamedTuple):
    """A batch's documents, as columns.

    `sizes` and `timestamps` (in ms) are of the input records.
    """

    actions: Sequence[QualityAction] = ()
    scores: Sequence[float] = ()
    issues: Sequence[Sequence[Issue]] = ()
    sources: Sequence[str | None] = ()
    sizes: Sequence[int] = ()
    timestamps: Sequence[int] = ()
    rules: Sequence[str | None] = ()
    removed_words: Sequence[Mapping[str, int] | None] = ()


class DocumentMetrics(Collector):
    """A collector of document metrics. `add_documents` and `collect` both run on the event loop."""

    def __init__(self) -> None:
        self._bytes_by_action = dict.fromkeys(QualityAction, 0)
        self._issue_counts = Counter[str]()
        self._sensitive_counts = Counter(dict.fromkeys(DEFAULT_KINDS, 0))
        self._removed_word_counts = Counter[str](dict.fromkeys(NoiseKind, 0))
        self._source_counts = Counter[tuple[str, QualityAction]]()
        self._unusable_monitor = UnusableRecordMonitor()
        self._rule_counts = Counter[tuple[str | None, QualityAction]]()
        self._source_labeler = _SourceLabeler()
        self._score_histogram = _Histogram(_SCORE_BUCKETS)
        self._latency_histogram = _Histogram(_LATENCY_BUCKETS)

    def add_documents(self, documents: RoutedDocuments) -> None:
        actions, scores, issues, sources, sizes, timestamps, rules, removed_words = documents
        for action, size in zip(actions, sizes, strict=True):
            self._bytes_by_action[action] += size
        self._source_counts.update(
            zip(self._source_labeler.get_labels(sources), actions, strict=True)
        )
        self._issue_counts.update(
            [
                code
                for document_issues in issues
                if document_issues
                for code in get_issue_codes(document_issues)
            ]
        )
        self._sensitive_counts.update(
            [issue.kind for document_issues in issues for issue in document_issues if issue.kind]
        )
        for word_counts in filter(None, removed_words):
            self._removed_word_counts.update(word_counts)
        if any(rules):
            self._rule_counts.update(zip(rules, actions, strict=True))
        self._unusable_monitor.observe_batch(actions, issues)
        self._score_histogram.observe_values(list(scores))
        # A record's timestamp may be missing, or in the future because of clock skew.
        now_ms = time.time() * 1000
        self._latency_histogram.observe_values(
            [
                (now_ms - timestamp) / 1000 if timestamp < now_ms else 0
                for timestamp in timestamps
                if timestamp > 0
            ]
        )

    def collect(self) -> Iterator[Metric]:
        action_counts = dict.fromkeys(QualityAction, 0)
        help_text = f"Documents delivered, for at most {MAX_SOURCES} sources."
        source_family = CounterMetricFamily(
            "stream_gate_source_documents", help_text, labels=["source", "action"]
        )
        # Export zeros too, because rate() misses the first increment of a new series.
        for source in sorted({source for source, _ in self._source_counts}):
            for action in QualityAction:
                source_family.add_metric([source, action], self._source_counts[source, action])
                action_counts[action] += self._source_counts[source, action]
        yield source_family
        help_text = "Documents delivered under each of the policy's rules."
        rule_family = CounterMetricFamily(
            "stream_gate_rule_documents", help_text, labels=["rule", "action"]
        )
        for rule in sorted({rule for rule, _ in self._rule_counts if rule}):
            for action in QualityAction:
                rule_family.add_metric([rule, action], self._rule_counts[rule, action])
        yield rule_family
        yield _build_counter_family("documents", "Documents delivered.", "action", action_counts)
        yield _build_counter_family(
            "document_bytes", "Input bytes of delivered documents.", "action", self._bytes_by_action
        )
        yield _build_counter_family(
            "issues", "Delivered documents with an issue.", "code", self._issue_counts
        )
        help_text = "Records that were stopped because they had no usable document."
        yield CounterMetricFamily(
            "stream_gate_unusable_documents", help_text, self._unusable_monitor.total_count
        )
        help_text = "Delivered documents with sensitive data, by kind."
        yield _build_counter_family(
            "sensitive_documents", help_text, "kind", self._sensitive_counts
        )
        help_text = "Words that cleaning removed from delivered documents, by kind of noise."
        yield _build_counter_family("removed_words", help_text, "kind", self._removed_word_counts)
        yield self._score_histogram.to_metric_family(
            "quality_score", "The scores of delivered documents."
        )
        yield self._latency_histogram.to_metric_family(
            "latency_seconds", "Time from input timestamp to delivery."
        )


class _SourceLabeler:
    """An assignment of a bounded number of metric labels to sources.

    Half the labels go to the first sources seen. The rest go to high-volume sources, since a
    crawl's first hosts are rarely its largest. Labels are never reassigned, which bounds
    cardinality.
    """

    def __init__(self) -> None:
        self._labels: dict[str, str] = {"": NO_SOURCE}
        self._window_counts = Counter[str]()
        self._window_document_count = 0

    def get_labels(self, sources: Sequence[str | None]) -> list[str]:
        names = [source[:_MAX_SOURCE_LENGTH] if source else "" for source in sources]
        labels = self._labels
        if len(labels) <= MAX_SOURCES:
            self._update_labels([name for name in names if name not in labels], len(names))
        return [labels.get(name, OTHER_SOURCE) for name in names]

    def _update_labels(self, unlabelled_sources: list[str], document_count: int) -> None:
        self._window_counts.update(unlabelled_sources)
        self._window_document_count += document_count
        if len(self._labels) <= MAX_SOURCES // 2:
            self._assign_labels(list(dict.fromkeys(unlabelled_sources)), MAX_SOURCES // 2)
        if self._window_document_count >= _WINDOW_SIZE:
            min_count = _MIN_DOCUMENTS_PER_WINDOW * self._window_document_count / _WINDOW_SIZE
            self._assign_labels(
                [name for name, count in self._window_counts.items() if count >= min_count],
                MAX_SOURCES,
            )
            self._window_counts.clear()
            self._window_document_count = 0

    def _assign_labels(self, names: list[str], limit: int) -> None:
        for name in names:
            if len(self._labels) <= limit:
                # One lone surrogate would make the entire /metrics response fail to encode.
                self._labels[name] = name.encode(errors="replace").decode()


class _Histogram:
    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = [*bounds, float("inf")]
        self._cumulative_counts = [0] * len(self._bounds)
        self._sum = 0.0

    def observe_values(self, values: list[float]) -> None:
        values.sort()
        pairs = zip(self._cumulative_counts, self._bounds, strict=True)
        self._cumulative_counts = [count + bisect_right(values, bound) for count, bound in pairs]
        self._sum += sum(values)

    def to_metric_family(self, name: str, help_text: str) -> Metric:
        buckets = list(
            zip(map(floatToGoString, self._bounds), self._cumulative_counts, strict=True)
        )
        return HistogramMetricFamily(f"stream_gate_{name}", help_text, buckets, self._sum)


def _build_counter_family(
    name: str, help_text: str, label: str, counts: Mapping[Any, int]
) -> Metric:
    family = CounterMetricFamily(f"stream_gate_{name}", help_text, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
