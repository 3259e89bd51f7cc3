from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli import options
from stream_gate.cli.span_output import print_spans
from stream_gate.cli.terminal import (
    ACTION_STYLES,
    format_number,
    format_percent,
    format_removed_words,
    print_json,
    print_line,
    print_table,
)

if TYPE_CHECKING:
    from stream_gate.pipeline.records import Fields
    from stream_gate.policy.schema import QualityPolicy


@click.command("explain")
@click.argument("file", type=click.Path(path_type=Path, allow_dash=True), metavar="FILE|-")
@options.option(
    "--id",
    "doc_id",
    metavar="ID",
    help="The id of the document to explain, if the file has several.",
)
@options.policy_options
@options.all_signals_option
@options.option("--full", is_flag=True, help="Show the whole text instead of an excerpt.")
@options.field_options
@options.json_option
def command(
    *,
    file: Path,
    doc_id: str | None,
    policy: QualityPolicy,
    all_signals: bool,
    full: bool,
    fields: Fields,
    as_json: bool,
) -> None:
    """Explain the verdict for one document.

    FILE holds plain text or JSON records. Use - to read the text or one record from standard input.
    Nothing is routed, so the policy need not be approved.
    """
    from stream_gate.gate import Gate
    from stream_gate.jobs.explain import explain_record

    gate = Gate(policy, purpose="inspect", all_signals=all_signals)
    explanation = explain_record(gate, file, fields, doc_id)
    if as_json:
        print_json(explanation)
        return
    _print_verdict(explanation, policy)
    signals = explanation.get("signals") or {}
    print_table(
        "Signals",
        ["Signal", ">Value"],
        [(name, format_number(value)) for name, value in signals.items()],
    )
    print_spans(explanation["spans"], show_full_text=full)


def _print_verdict(explanation: dict[str, Any], policy: QualityPolicy) -> None:
    from stream_gate.policy.rulesets import build_rulesets

    rulesets = {ruleset.name: ruleset for ruleset in build_rulesets(policy)}
    min_scores = rulesets[explanation.get("rule")].scorer.bands.model_dump()
    description, colour = ACTION_STYLES[explanation["action"]]
    print_line(f"{explanation['action'].upper()}: {description}", bold=True, fg=colour)
    bands = ", ".join(f"{name} from {min_score:g}" for name, min_score in min_scores.items())
    word_count, boilerplate_ratio = explanation["word_count"], explanation["boilerplate_ratio"]
    rows = {
        "Document": explanation["doc_id"],
        "Score": f"{explanation['quality_score']:.3f} ({bands})",
        "Rule": explanation.get("rule"),
        "Format": explanation.get("text_format") and "HTML, judged on its main content",
        "Words": None if word_count is None else format_number(word_count),
        "Removed": format_removed_words(explanation.get("removed")),
        "Language": explanation["language"],
        "Boilerplate": None if boilerplate_ratio is None else format_percent(boilerplate_ratio),
        "Duplicate of": explanation.get("duplicate_of"),
        "Policy": f"{explanation['policy_status']}, {explanation['policy'][:19]}",
    }
    for name, value in rows.items():
        if value is not None:
            print_line(f"{name:<13}{value}")
    print_line()
    print_line("Issues" if explanation["issues"] else "No issues.", bold=True)
    for issue in explanation["issues"]:
        print_line(f"  {issue['code']}: {issue['message']}")
        # With no signal, the message already includes the value.
        if "signal" in issue and "value" in issue:
            bounds = "".join(
                f", {bound} {issue[bound]:g}" for bound in ("min", "max") if bound in issue
            )
            print_line(
                f"    {issue['signal']} is {format_number(issue['value'])}{bounds}", dim=True
            )
