from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli import options
from stream_gate.cli.terminal import (
    format_percent,
    print_json,
    print_line,
    print_warnings,
    track_progress,
)

if TYPE_CHECKING:
    from stream_gate.jobs.flow.plan import FlowPlan


@click.command("flow")
@click.argument("config", type=click.Path(path_type=Path))
@options.option(
    "--plan", is_flag=True, help="Check the flow and show what would run, without writing anything."
)
@options.workers_option
@options.overwrite_option
@options.json_option
def command(*, config: Path, plan: bool, as_json: bool, **settings: Any) -> None:
    """Run a batch pipeline from a flow file.

    Its steps are ingest, profile, filter, audit, decontamination and subset. Run it twice. The
    first run profiles the corpus. You then read the profile and add an approve block to the flow
    file, and the second run applies that policy.
    """
    from stream_gate.corpus.readers.paths import FLOW_REPORT_NAME
    from stream_gate.jobs.flow.config import FlowConfig
    from stream_gate.jobs.flow.plan import FlowPlan
    from stream_gate.jobs.flow.run import run_flow
    from stream_gate.jobs.profile.files import PAGE_FILE_NAME, SUMMARY_FILE_NAME

    def on_step(step: str, step_report: dict[str, Any]) -> None:
        if not as_json:
            print_line(f"{step:<17}{_format_step_summary(step_report)}")
        print_warnings(step_report.get("warnings", ()))

    flow = FlowConfig.load(config)
    if plan:
        _print_plan(FlowPlan(flow, track_progress=track_progress, **settings), as_json=as_json)
        return
    report = run_flow(flow, on_step, track_progress=track_progress, **settings)
    if as_json:
        print_json(report)
        return
    print_line(
        f"Policy: {report['policy_status']}. Report: {flow.output_root / FLOW_REPORT_NAME}",
        bold=True,
    )
    if flow.steps.profile.enabled:
        print_line(
            f"Next, open {flow.get_step_directory('profile') / PAGE_FILE_NAME}, or read "
            f"{SUMMARY_FILE_NAME} beside it."
        )


def _format_step_summary(step_report: dict[str, Any]) -> str:
    if "retention" in step_report:
        text = f"keeps {format_percent(step_report['retention']['kept'])} of the profiled sample"
    elif "counts" in step_report:
        counts = dict(step_report["counts"])
        input_count = counts.pop("input")
        action_counts = ", ".join(f"{count:,} {action}" for action, count in counts.items())
        text = f"{input_count:,} in: {action_counts}"
    else:
        return "skipped"
    location = (
        f"{step_report['folder']}/{', unchanged' * ('reused' in step_report)}"
        if "folder" in step_report
        else ""
    )
    return f"{text} ({location or 'all accounted for'})"


def _print_plan(plan: FlowPlan, *, as_json: bool) -> None:
    from stream_gate.jobs.report_format import describe_policy

    outputs, output_root = plan.get_output_paths(), plan.flow.output_root
    if as_json:
        print_json(
            {
                "input": list(map(str, plan.corpus.files)),
                "policy_status": plan.policy_status,
                "policy": describe_policy(plan.gate),
                "steps": {step: list(map(str, paths)) for step, paths in outputs.items()},
                "settings": plan.flow.model_dump(mode="json"),
            }
        )
    else:
        print_line(
            f"Would read {len(plan.corpus.files):,} file(s), and write under {output_root}:",
            bold=True,
        )
        for step, paths in outputs.items():
            no_output_text = "checks the filter's output" if step == "audit" else "is up to date"
            names = ", ".join(path.name for path in paths)
            print_line(
                f"{step:<17}{f'{paths[0].parent.name}/: {names}' if paths else no_output_text}"
            )
        print_line(f"Policy: {plan.policy_status}. Nothing was written.", bold=True)
    print_warnings(plan.approval_result.warnings if plan.approval_result else ())
