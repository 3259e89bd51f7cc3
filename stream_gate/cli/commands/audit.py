"""The `stream-gate audit` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli.kafka_options import connection_options, group_option, topic_options
from stream_gate.cli.options import json_option, option
from stream_gate.cli.terminal import print_json, print_line, print_table, show_progress_bar

if TYPE_CHECKING:
    from stream_gate.kafka.connection import Connection
    from stream_gate.topics.names import Topics

_OFFSET_OPTION_KWARGS: dict[str, Any] = {"type": click.IntRange(min=0), "metavar": "N"}


@click.command("audit")
@click.argument("directory", required=False, type=click.Path(path_type=Path), metavar="[DIR]")
@option("--doc-id", help="Show what happened to this document.")
@option(
    "--partition",
    "partitions",
    **_OFFSET_OPTION_KWARGS,
    multiple=True,
    help="Check only this input partition. Can be repeated.",
)
@option(
    "--from-offset", **_OFFSET_OPTION_KWARGS, default=0, help="The first input offset to check."
)
@option(
    "--to-offset",
    **_OFFSET_OPTION_KWARGS,
    help="The last input offset to check. [default: the group's last committed offset]",
)
@topic_options
@group_option
@connection_options(required=False)
@json_option
def command(
    *,
    directory: Path | None,
    connection: Connection | None,
    topics: Topics,
    group: str,
    partitions: tuple[int, ...],
    from_offset: int,
    to_offset: int | None,
    doc_id: str | None,
    as_json: bool,
) -> None:
    """Check that every input record is accounted for.

    DIR is the output directory of `filter`, or a flow's output_root. Its files must be readable,
    match their checksums and add up to the input. With --broker, the topics are checked instead, or
    one document is looked up with --doc-id. The exit status is 1 if the audit fails or the document
    is not found.
    """
    if directory is not None:
        if doc_id or partitions or from_offset or to_offset is not None:
            raise click.UsageError(
                "--doc-id, --partition and the offset options cannot be used with DIR."
            )
        from stream_gate.jobs.flow.report import audit_output

        directory_report = audit_output(directory)
        (print_json if as_json else _print_directory_audit)(directory_report)
        sys.exit(0 if directory_report["complete"] else 1)
    if connection is None:
        raise click.UsageError("Give either DIR or --broker.")

    from stream_gate.jobs.audit.history import read_document_history
    from stream_gate.jobs.audit.topics import AuditScope, reconcile_topics

    if to_offset is not None and to_offset < from_offset:
        raise click.UsageError("--to-offset is below --from-offset.")
    with show_progress_bar("Reading topics") as on_progress:
        if doc_id is None:
            scope = AuditScope(group, partitions, from_offset, to_offset)
            report = reconcile_topics(connection, topics, scope, on_progress)
            print_report, is_success = _print_reconciliation, report["complete"]
        else:
            report = read_document_history(connection, topics, doc_id, on_progress)
            print_report, is_success = _print_history, bool(report["state"])
    (print_json if as_json else print_report)(report)
    sys.exit(0 if is_success else 1)


def _print_directory_audit(report: dict[str, Any]) -> None:
    for section in (*report["folders"], report):
        if "counts" in section:
            counts = ", ".join(f"{count:,} {name}" for name, count in section["counts"].items())
            status = f" ({section['policy_status']})" if section["policy_status"] else ""
            print_line(f"{section['folder']}: {counts}{status}")
        for fault in section["faults"]:
            print_line(f"  {fault['code']}: {fault['message']}", fg="red")
    print_line(
        "Every record is accounted for." if report["complete"] else "The audit failed.", bold=True
    )


def _print_reconciliation(report: dict[str, Any]) -> None:
    rows = [
        ("Input documents", report["documents"]),
        *((f"  on {action}", count) for action, count in report["actions"].items()),
        ("Input tombstones", report["tombstones"]),
        ("Missing", report["missing"]["count"]),
        ("Repeated", report["repeated"]["count"]),
        ("Reviewed", report["reviewed"]),
        ("Duplicates judged again", report["copies_judged_again"]),
        ("Outputs whose input was compacted away", report["compacted_away"]),
        ("Erased or replaced in quarantine", report["erased"]),
        ("Outputs that the gate did not write", report["not_from_the_gate"]),
        ("Outputs from before the input was re-created", report["from_earlier_inputs"]),
        ("Input offsets after the range", report["offsets_after_range"]),
    ]
    print_table(None, ["", ">Records"], [(name, f"{count:,}") for name, count in rows])
    for name in ("missing", "repeated"):
        examples = [
            (
                _format_position(example),
                f"tombstone on {example['tombstone_on']}"
                if example["tombstone_on"]
                else "document",
            )
            for example in report[name]["examples"]
        ]
        print_table(f"First {name}", ["Input", "Kind"], examples)
    print_line()
    print_line("Nothing is missing." if report["complete"] else "Records are missing.", bold=True)
    if not report["complete"] and report["trimmed_topics"]:
        trimmed_topics = ", ".join(report["trimmed_topics"])
        print_line(
            f"Retention has removed old records from {trimmed_topics}. Try a later --from-offset."
        )


def _print_history(report: dict[str, Any]) -> None:
    rows = [
        (
            _format_position(event["source"]),
            event["action"] + (" (keeps previous)" if event["keeps_previous"] else ""),
            "" if event["quality_score"] is None else event["quality_score"],
            ", ".join(issue["code"] for issue in event["issues"] or ()),
            _format_reviewer(event["review"] or {}),
            _format_position(event["output"]),
        )
        for event in report["events"]
    ]
    print_table(None, ["Input", "Action", ">Score", "Issues", "Reviewer", "Output"], rows)
    if report["state"]:
        print_line(f"It is {'' if report['indexed'] else 'not '}in the index. {report['reason']}")
    print_line(
        f"{report['doc_id']}: {report['state'] or 'not found on any output topic'}", bold=True
    )


def _format_reviewer(review: dict[str, Any]) -> str:
    return f"{review.get('reviewer', '')}{' (applied again)' if review.get('reapplied') else ''}"


def _format_position(position: dict[str, Any]) -> str:
    return f"{position['topic']}[{position['partition']}]@{position['offset']}"
