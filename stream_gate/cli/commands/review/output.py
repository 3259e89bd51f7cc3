"""Terminal output of the `review` commands."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from stream_gate.cli.span_output import print_spans
from stream_gate.cli.terminal import format_removed_words, print_json, print_line, print_table
from stream_gate.core.errors import GateError

if TYPE_CHECKING:
    from stream_gate.review.decisions.results import DecisionResult

_MAX_FACET_VALUES, _MAX_REASONS = 6, 10


def print_queue(queue: dict[str, Any]) -> None:
    print_line(f"{queue['matching']:,} of {queue['held']:,} documents match.", bold=True)
    for facet, counts in queue["counts"].items():
        if top_values := list(counts.items())[:_MAX_FACET_VALUES]:
            width = 19 if facet == "policy" else 60
            print_line(
                f"  {facet}: "
                + ", ".join(f"{value[:width]} {count:,}" for value, count in top_values)
            )
    title = f"The first {len(queue['items']):,}" if queue["matching"] > len(queue["items"]) else ""
    header = ["ID", ">Score", "Issues", "doc_id", "Text"]
    print_table(title or "Documents", header, map(_format_row, queue["items"]))


def print_document(document: dict[str, Any]) -> None:
    print_line(f"{document['doc_id']} ({document['id']}), score {document['score']:.3f}", bold=True)
    for name in ("source", "url", "language", "policy"):
        if document[name]:
            print_line(f"  {name}: {document[name]}")
    if original_id := document["verdict"].get("duplicate_of"):
        print_line(f"  duplicate of: {original_id}")
    if removed_words := format_removed_words(document["verdict"].get("removed")):
        print_line(f"  removed: {removed_words}")
    for decision in document["decisions"]:
        reviewer_suffix = f" by {decision['reviewer']}" if decision["reviewer"] else ""
        print_line(
            f"  {decision['outcome']}{reviewer_suffix} at {decision['time']}. {decision['note']}",
            fg="yellow",
        )
    columns = ("code", "value", "min", "max", "message")
    issues = ([issue.get(name, "") for name in columns] for issue in document["verdict"]["issues"])
    print_table("Issues", ["Code", ">Value", ">Min", ">Max", ""], issues)
    if sensitive_count := document["sensitive_count"]:
        title = (
            f"A release rewrites this document to redact its sensitive values ({sensitive_count:,})"
        )
        print_table(title, ["Value"], ([description] for description in document["sensitive"]))
    print_spans(document["spans"], show_full_text=True)
    if document["characters_left_out"]:
        print_line(f"And {document['characters_left_out']:,} more characters.")


def print_dry_run(replay_report: dict[str, Any], *, is_dry_run: bool) -> None:
    origin, digest = replay_report["from"], replay_report["policy"][:19]
    rows = [
        (action, f"{count:,}", "stay" if action == origin else "")
        for action, count in replay_report["actions"].items()
    ]
    print_line(f"From {origin}, under {digest} ({replay_report['policy_status']})", bold=True)
    print_table(None, ["Action", ">Documents", ""], rows)
    for action, examples in replay_report["examples"].items():
        example_rows = (
            (*_format_row(example), f"{example['new_score']:.3f}") for example in examples
        )
        print_table(
            f"To {action}", ["ID", ">Score", "Issues", "doc_id", "Text", ">Now"], example_rows
        )
    print_line()
    if replay_report["unreadable"]:
        print_line(
            f"{replay_report['unreadable']:,} stay because they have no readable text. Check "
            "--text-field."
        )
    if replay_report["unverified"]:
        print_line(
            f"{replay_report['unverified']:,} may have a newer version. Add --unverified to "
            "send them anyway."
        )
    if is_dry_run:
        count, verb = replay_report["moving"], "be sent" if origin == "index" else "move"
        print_line(f"This was a dry run. With --apply, {count:,} documents would {verb}.")


def print_upgrade(upgrade_report: dict[str, Any]) -> None:
    for topic, config_changes in upgrade_report["changes"].items():
        print_line(
            f"{topic}: " + " ".join(f"{name}={value}" for name, value in config_changes.items())
        )
    if not upgrade_report["changes"]:
        print_line("The topics need no change.")
    elif upgrade_report["applied"]:
        print_line(
            f"Changed the topics. {upgrade_report['copied']:,} records got unique keys, and "
            f"{upgrade_report['rows']:,} documents were added to the state."
        )
    else:
        print_line("This was a dry run. Stop the gate, and then add --apply to make these changes.")


def report_results(
    results: list[DecisionResult], outcome: str, *, as_json: bool, **extra_fields: Any
) -> None:
    """Print `results`, and raise `GateError` unless every document now has `outcome`.

    An outcome from an earlier run counts as success.
    """
    status_counts = Counter(result.status.value for result in results)
    failed_results = [
        result for result in results if not result.decision or result.decision.outcome != outcome
    ]
    if as_json:
        print_json(
            {
                **extra_fields,
                "statuses": status_counts,
                "results": [result.to_dict() for result in results],
            }
        )
    else:
        print_line(f"{outcome.title()} {status_counts['done']:,} of {len(results):,} documents.")
        committed_decisions = [
            result.decision for result in results if result.decision and result.status == "done"
        ]
        if redacted_count := sum(decision.redacted for decision in committed_decisions):
            print_line(f"Sensitive values were redacted in {redacted_count:,}.")
        for result in [result for result in results if result.status != "done"][:_MAX_REASONS]:
            name = f"{result.id} ({result.doc_id})" if result.doc_id else result.id
            print_line(f"  {name}: {result.reason}")
    if failed_results:
        counts = ", ".join(
            f"{count:,} {status}"
            for status, count in Counter(result.status for result in failed_results).items()
        )
        remedy = "Run `stream-gate review show ID` for details."
        if status_counts["unverified"]:
            remedy += " To send documents that may have a newer version, add --unverified."
        raise GateError("not_all_sent", f"some documents were not {outcome}: {counts}.", remedy)


def _format_row(item: dict[str, Any]) -> tuple[str, ...]:
    issues = ",".join(item["issues"])
    return item["id"], f"{item['score']:.3f}", issues, item["doc_id"][:40], item["title"][:60]
