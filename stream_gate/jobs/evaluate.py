"""Evaluation of a policy's accuracy on labelled documents."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import QualityAction
from stream_gate.corpus.atomic_output import get_producer_metadata
from stream_gate.corpus.corpus import Corpus, RowBatch
from stream_gate.corpus.labels import (
    GOOD,
    JUNK,
    MISSING_LABEL,
    format_no_labels_message,
    get_field_text,
    get_label,
)
from stream_gate.gate import Gate
from stream_gate.jobs.accuracy import Accuracy
from stream_gate.jobs.removal_counts import RemovalCounts, count_removals, describe_removals
from stream_gate.jobs.report_format import build_masked_example, describe_policy, get_issue_keys
from stream_gate.sensitive.redaction import mask_labels


class _LabelledResult(NamedTuple):
    """The gate's result for one labelled document. `example` is set only if it is misclassified."""

    is_good: bool
    action: QualityAction
    score: float
    issue_keys: list[str]
    group_values: list[str]
    example: dict[str, Any] | None


def evaluate_policy(
    corpus: Corpus,
    gate: Gate,
    *,
    label_field: str = "label",
    by: Sequence[str] = (),
    mistakes: int = 5,
    workers: int = 1,
) -> dict[str, Any]:
    """Return the report that `evaluate --json` prints.

    Documents whose `label_field` is neither good nor junk are skipped. `by` lists the fields to
    group by, and `mistakes` is the maximum number of examples for each error type.
    """
    gate.warm()
    stats, skipped_label_counts = _EvaluationStats(by, mistakes), Counter[str]()
    evaluate_batch = partial(_evaluate_batch, gate, label_field, by)
    removal_counts = RemovalCounts()
    for results, skipped_labels, batch_removal_counts in corpus.map(
        evaluate_batch, workers=workers, fingerprint=True
    ):
        removal_counts.update(batch_removal_counts)
        stats.add_results(results)
        skipped_label_counts.update(skipped_labels)
    if not stats.overall_accuracy.counts:
        cause = format_no_labels_message(label_field, skipped_label_counts)
        raise RefusalError("no_labels", cause, "Set --label-field to the field with the labels.")
    for field_name, accuracy_by_value in stats.accuracy_by_group.items():
        if set(accuracy_by_value) == {MISSING_LABEL}:
            cause = f"no labelled document has the field {field_name!r}."
            raise RefusalError("field_not_found", cause, "Check --by.")
    return {
        "producer": get_producer_metadata(),
        "input": {"name": corpus.name, **corpus.stats.to_dict()},
        "policy": describe_policy(gate),
        "left_out": dict(skipped_label_counts.most_common()),
        **stats.to_dict(),
        "removed": describe_removals(removal_counts),
    }


def _evaluate_batch(
    gate: Gate, label_field: str, group_fields: Sequence[str], batch: RowBatch
) -> tuple[list[_LabelledResult], list[str], RemovalCounts]:
    labelled_rows, skipped_labels, scanner = [], [], gate.pipeline.scanner
    for index in batch.records.valid_rows:
        record = batch.records.rows[index] or {}
        label = get_label(record, label_field)
        if label in (GOOD, JUNK):
            group_values = [get_field_text(record, field_name) for field_name in group_fields]
            labelled_rows.append((index, label == GOOD, mask_labels(scanner, group_values)))
        else:
            skipped_labels += mask_labels(scanner, [label])
    judged_batch = gate.pipeline.run(
        batch.records.select_rows([index for index, _, _ in labelled_rows])
    )
    results = []
    for (index, is_good, group_values), text, verdict in zip(
        labelled_rows, judged_batch.documents.texts, judged_batch.verdicts, strict=True
    ):
        result = _LabelledResult(
            is_good,
            verdict.action,
            verdict.quality_score,
            get_issue_keys(verdict.issues),
            group_values,
            None,
        )
        if verdict.action.kept != is_good:
            example = {
                **build_masked_example(verdict.doc_id, text, gate),
                "place": batch.rows[index].location,
                "action": verdict.action,
                "quality_score": verdict.quality_score,
                "issues": result.issue_keys,
            }
            result = result._replace(example=example)
        results.append(result)
    return results, skipped_labels, count_removals(judged_batch.verdicts.removed)


class _EvaluationStats:
    def __init__(self, group_fields: Sequence[str], max_examples: int) -> None:
        self.overall_accuracy = Accuracy()
        self.group_fields = group_fields
        self.accuracy_by_group: dict[str, dict[str, Accuracy]] = {
            field_name: defaultdict(Accuracy) for field_name in group_fields
        }
        self.counts_by_issue: dict[str, Counter[str]] = defaultdict(Counter)
        self.max_examples = max_examples
        self.worst_examples: dict[bool, list[dict[str, Any]]] = {True: [], False: []}

    def add_results(self, results: list[_LabelledResult]) -> None:
        for is_good, action, score, issue_keys, group_values, example in results:
            self.overall_accuracy.add_result(is_good, action, score)
            for field_name, group_value in dict(
                zip(self.group_fields, group_values, strict=True)
            ).items():
                self.accuracy_by_group[field_name][group_value].add_result(is_good, action, score)
            for issue_key in () if action.kept else issue_keys:
                counter_name = "good_stopped" if is_good else "junk_stopped"
                self.counts_by_issue[issue_key][counter_name] += 1
                self.counts_by_issue[issue_key][f"{counter_name}_alone"] += len(issue_keys) == 1
            if example:
                self.worst_examples[is_good].append(example)
        for is_good, select_top in ((True, heapq.nsmallest), (False, heapq.nlargest)):
            top_examples = select_top(
                self.max_examples,
                self.worst_examples[is_good],
                key=lambda example: example["quality_score"],
            )
            self.worst_examples[is_good] = top_examples

    def to_dict(self) -> dict[str, Any]:
        counter_names = ("good_stopped", "good_stopped_alone", "junk_stopped", "junk_stopped_alone")
        sorted_issues = sorted(
            self.counts_by_issue.items(), key=lambda item: (-item[1]["good_stopped"], item[0])
        )
        return {
            **self.overall_accuracy.compute_metrics(),
            "by": {
                field_name: _compute_group_metrics(accuracy_by_value)
                for field_name, accuracy_by_value in self.accuracy_by_group.items()
            },
            "gates": [
                {
                    "issue": issue_key,
                    **{counter_name: counts[counter_name] for counter_name in counter_names},
                }
                for issue_key, counts in sorted_issues
            ],
            "mistakes": {
                "good_stopped": self.worst_examples[True],
                "junk_kept": self.worst_examples[False],
            },
        }


def _compute_group_metrics(accuracy_by_value: dict[str, Accuracy]) -> dict[str, dict[str, Any]]:
    sorted_groups = sorted(
        accuracy_by_value.items(), key=lambda group: (-group[1].counts.total(), group[0])
    )
    return {value: accuracy.compute_metrics() for value, accuracy in sorted_groups}
