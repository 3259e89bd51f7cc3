from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli import options
from stream_gate.cli.terminal import (
    format_percent,
    print_example,
    print_json,
    print_line,
    print_removals,
    print_table,
    track_progress,
)

if TYPE_CHECKING:
    from stream_gate.pipeline.records import Fields
    from stream_gate.policy.schema import QualityPolicy

_MAX_GROUPS = 30


@click.command("evaluate")
@click.argument("inputs", nargs=-1, required=True, metavar="LABELLED...")
@options.policy_options
@options.threshold_option("A threshold to try. It replaces the policy's threshold on that signal.")
@options.gate_option
@options.cleaning_option
@options.option(
    "--label-field",
    default="label",
    metavar="NAME",
    help="The field with each document's label: good or junk.",
)
@options.option(
    "--by",
    multiple=True,
    metavar="FIELD",
    help="Break the results down by this field. Can be repeated.",
)
@options.option(
    "--mistakes",
    type=click.IntRange(min=0),
    default=5,
    help="How many wrongly stopped and wrongly kept documents to show.",
)
@options.workers_option
@options.field_options
@options.json_option
def command(
    *,
    inputs: tuple[str, ...],
    policy: QualityPolicy,
    thresholds: tuple[str, ...],
    gates: tuple[str, ...],
    cleaning: tuple[str, ...],
    fields: Fields,
    as_json: bool,
    **settings: Any,
) -> None:
    """Measure a policy against documents labelled good or junk.

    Kept means pass or flag, and stopped means quarantine or reject. Documents with other labels are
    counted and skipped. Nothing is routed, so the policy need not be approved.
    """
    from stream_gate.corpus.corpus import Corpus
    from stream_gate.gate import Gate
    from stream_gate.jobs.evaluate import evaluate_policy
    from stream_gate.jobs.thresholds import (
        override_cleaning,
        override_gates,
        override_thresholds,
        parse_thresholds,
    )

    corpus = Corpus.from_files(inputs, fields)
    policy = override_cleaning(override_gates(policy, gates), cleaning)
    policy = override_thresholds(policy, parse_thresholds(thresholds))
    gate = Gate(policy, purpose="inspect")
    with track_progress(corpus, "Evaluating"):
        report = evaluate_policy(corpus, gate, **settings)
    (print_json if as_json else _print_evaluation)(report)


def _print_evaluation(report: dict[str, Any]) -> None:
    rows = [
        (
            "Good kept",
            format_percent(report["good_kept"]),
            _format_interval(report, "good", "good_kept"),
        ),
        ("Good passed", format_percent(report["good_passed"]), ""),
        (
            "Junk stopped",
            format_percent(report["junk_stopped"]),
            _format_interval(report, "junk", "junk_stopped"),
        ),
        ("AUC", _format_auc(report), "of quality_score"),
    ]
    print_table(None, ["Measure", ">Value", ""], rows)
    if skipped_labels := list(report["left_out"].items()):
        print_line(
            "Left out: "
            + ", ".join(f"{count:,} labelled {label}" for label, count in skipped_labels[:8])
            + "."
        )

    for field, groups in report["by"].items():
        group_rows = [_format_group_row(*group) for group in list(groups.items())[:_MAX_GROUPS]]
        header = [field, ">Good", ">Kept", ">Junk", ">Stopped", ">AUC"]
        print_table(f"By {field}", header, group_rows)
        if len(groups) > _MAX_GROUPS:
            print_line(f"Use --json to see the {len(groups) - _MAX_GROUPS:,} smaller groups.")

    header = ["Issue", ">Good stopped", ">only by this", ">Junk stopped", ">only by this"]
    issue_rows = [list(gate.values()) for gate in report["gates"]]
    print_table("Documents stopped, by issue", header, issue_rows)
    print_removals(report["removed"])

    for kind, title in (("good_stopped", "Good, but stopped"), ("junk_kept", "Junk, but kept")):
        if examples := report["mistakes"][kind]:
            print_line()
            print_line(title, bold=True)
        for example in examples:
            verdict = f"{example['action']} at {example['quality_score']:.3f}"
            print_example(example, ", ".join([verdict, *example["issues"]]))


def _format_interval(report: dict[str, Any], label: str, metric_name: str) -> str:
    if not report[label]:
        return f"no document is labelled {label}"
    low, high = map(format_percent, report[f"{metric_name}_interval"])
    return f"of {report[label]:,}; 95% interval {low} to {high}"


def _format_group_row(value: str, metrics: dict[str, Any]) -> tuple[object, ...]:
    good_columns = metrics["good"], format_percent(metrics["good_kept"])
    return (
        value[:60],
        *good_columns,
        metrics["junk"],
        format_percent(metrics["junk_stopped"]),
        _format_auc(metrics),
    )


def _format_auc(metrics: dict[str, Any]) -> str:
    return "-" if metrics["auc"] is None else f"{metrics['auc']:.3f}"
