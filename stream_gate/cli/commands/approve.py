from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli import options
from stream_gate.cli.terminal import (
    format_percent,
    print_json,
    print_line,
    print_table,
    print_warnings,
    track_progress,
)

if TYPE_CHECKING:
    from stream_gate.corpus.corpus import Corpus
    from stream_gate.jobs.approve import ApprovalResult

_PATH_TYPE = click.Path(path_type=Path)


@click.command("approve")
@click.argument("candidate", type=_PATH_TYPE)
@options.option(
    "--out",
    required=True,
    type=_PATH_TYPE,
    metavar="FILE",
    help="Where to write the approved policy.",
)
@options.threshold_option("A threshold to approve. Can be repeated. The default action is reject.")
@options.gate_option
@options.cleaning_option
@options.option(
    "--approver", default="", show_default=False, metavar="WHO", help="Who approves the policy."
)
@options.option(
    "--evidence",
    default="",
    show_default=False,
    help="What the approver checked, and why they chose these settings.",
)
@options.option(
    "--method",
    default="manual",
    metavar="manual|ablation",
    help="How the settings were chosen: by reading the profile, or by an experiment.",
)
@options.option(
    "--evaluation",
    type=_PATH_TYPE,
    metavar="FILE",
    help="With --method ablation: the output of `evaluate --json` for this policy, "
    "to add to the evidence.",
)
@options.min_words_option
@options.option(
    "--date",
    type=click.DateTime(["%Y-%m-%d"]),
    help="The date of the approval. [default: today, in UTC]",
)
@options.languages_option
@options.text_format_option
@options.option(
    "--as-sample",
    is_flag=True,
    help="Treat the profiled corpus as a sample, so the policy can run on other data. `serve` "
    "requires this.",
)
@options.option(
    "--verify-corpus/--no-verify-corpus",
    default=True,
    help="Check that the corpus has not changed since it was profiled.",
)
@options.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="PATH",
    help="Where the corpus is now, if it has moved.",
)
@options.workers_option
@options.overwrite_option
@options.json_option
def command(
    *,
    candidate: Path,
    out: Path,
    thresholds: tuple[str, ...],
    date: datetime | None,
    verify_corpus: bool,
    inputs: tuple[str, ...],
    workers: int,
    overwrite: bool,
    as_json: bool,
    **approval_fields: Any,
) -> None:
    """Turn a profile's candidate into an approved policy.

    CANDIDATE is the candidate_policies.yaml in a profile's directory.
    """
    from stream_gate.corpus.atomic_output import check_output_paths
    from stream_gate.jobs.approve import ApprovalRequest, approve_candidate
    from stream_gate.jobs.thresholds import parse_thresholds

    def compute_fingerprint(corpus: Corpus) -> str:
        with track_progress(corpus, "Verifying the corpus"):
            return corpus.compute_fingerprint(workers=workers)

    check_output_paths([out], overwrite=overwrite, inputs=[candidate])
    date_text = f"{date:%Y-%m-%d}" if date else None
    request = ApprovalRequest(parse_thresholds(thresholds), date=date_text, **approval_fields)
    approval = approve_candidate(
        candidate,
        request,
        verify_corpus=verify_corpus,
        inputs=inputs,
        compute_fingerprint=compute_fingerprint,
    )
    approval.write(out, overwrite=overwrite)
    if as_json:
        result_fields = {"retention": approval.retention, "warnings": approval.warnings}
        print_json({"path": str(out), "policy": approval.digest, **result_fields})
    else:
        _print_approval(approval, out)
    print_warnings(approval.warnings)


def _print_approval(approval: ApprovalResult, output_path: Path) -> None:
    from stream_gate.jobs.thresholds import format_threshold

    retention, policy = approval.retention, approval.policy
    print_line(f"Approved {output_path} ({approval.digest[:19]}).", bold=True)
    if policy.corpus and not policy.corpus.sample:
        print_line(
            "This policy can only run on the profiled corpus. To use it on a stream or other "
            "data, approve it with --as-sample."
        )
    rows = [
        (
            format_threshold(threshold),
            format_percent(row["removes_alone"]),
            format_percent(row["removes_only"]),
        )
        for threshold, row in zip(policy.thresholds, retention["thresholds"], strict=True)
    ]
    title = f"Of {retention['documents']:,} profiled documents"
    title += f", {format_percent(retention['retained_together'])} meet every threshold"
    print_table(title, ["Threshold", ">Fail it", ">Fail only this one"], rows)
    kept_text = "about " * bool(retention["estimate_reasons"]) + format_percent(retention["kept"])
    title = f"The whole policy, with its built-in gates, keeps {kept_text}"
    print_table(title, ["Action", ">Share"], _format_fraction_rows(retention["actions"]))
    if reasons := retention["estimate_reasons"]:
        print_line(f"These shares are estimates. {' '.join(reasons)}")
    print_table(
        "Stopped documents",
        ["Issue", ">Share of all"],
        _format_fraction_rows(retention["stopped_by"]),
    )


def _format_fraction_rows(fractions: dict[str, float]) -> list[tuple[str, str]]:
    return [(name, format_percent(fraction)) for name, fraction in fractions.items()]
