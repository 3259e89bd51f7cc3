"""Execution of a flow's steps after preflight validation."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from stream_gate.core.errors import GateError, RefusalError
from stream_gate.core.verdict import PolicyStatus
from stream_gate.corpus.corpus import Corpus, RowBatch
from stream_gate.corpus.filter_output import count_kept_records, open_kept_corpus
from stream_gate.corpus.manifest import Manifest, read_manifest
from stream_gate.corpus.readers.paths import MANIFEST_NAME
from stream_gate.jobs.audit.files import audit_directory
from stream_gate.jobs.filter import filter_corpus
from stream_gate.jobs.flow import ingest
from stream_gate.jobs.flow.config import FlowConfig
from stream_gate.jobs.flow.decontamination import decontaminate_corpus
from stream_gate.jobs.flow.plan import FlowPlan
from stream_gate.jobs.flow.policy import build_inline_policy
from stream_gate.jobs.flow.report import FlowReport
from stream_gate.jobs.flow.subset import sample_subsets
from stream_gate.jobs.profile.curves import BandSearch
from stream_gate.jobs.profile.run import profile_corpus
from stream_gate.jobs.report_format import describe_policy

StepResult = dict[str, Any]


def run_flow(
    flow: FlowConfig,
    on_step: Callable[[str, StepResult], None] = lambda step, step_result: None,
    **plan_options: Any,
) -> dict[str, Any]:
    """Run `flow` and return its report. `plan_options` are passed to `FlowPlan`."""
    try:
        plan = FlowPlan(flow, **plan_options)
    except RefusalError as plan_error:
        if plan_error.code in ("policy_not_found", "policy_invalid"):
            FlowReport(flow.output_root, PolicyStatus.UNRESOLVED).set_final_status(plan_error)
        raise
    report = FlowReport(flow.output_root, plan.policy_status)
    if flow.steps.filter.enabled or flow.approve:
        report.content["policy"] = describe_policy(plan.gate)
    try:
        for step in plan.get_output_paths():
            step_result = _STEP_RUNNERS[step](plan)
            on_step(step, step_result)
            report.add_step(step, step_result)
    except GateError as error:
        report.set_final_status(error)
        raise
    report.set_final_status()
    return report.content


class _FingerprintedCorpus(Corpus):
    """A corpus that always computes its fingerprint, so that later runs can detect stale output."""

    def map[Result](
        self, job: Callable[[RowBatch], Result], *, workers: int = 1, fingerprint: bool = False
    ) -> Iterator[Result]:
        return super().map(job, workers=workers, fingerprint=True)


def _run_approve(plan: FlowPlan) -> StepResult:
    assert plan.approval_result
    for path in plan.get_output_paths()["approve"]:
        plan.approval_result.write(path, overwrite=plan.overwrite)
    summary = {
        "retention": plan.approval_result.retention,
        "warnings": plan.approval_result.warnings,
    }
    return {"folder": plan.flow.approved_policy.parent.name, **summary}


def _run_ingest(plan: FlowPlan) -> StepResult:
    output_directory = plan.flow.get_step_directory("ingest")
    if plan.is_ingested:
        manifest = read_manifest(output_directory)
        return _build_step_result(output_directory, manifest) | {"reused": True}
    with plan.track_progress(plan.corpus, "Ingesting"):
        return _build_step_result(
            output_directory,
            ingest.ingest_corpus(plan.corpus, output_directory, **_get_job_options(plan)),
        )


def _run_profile(plan: FlowPlan) -> StepResult:
    flow = plan.flow
    corpus = _open_input_corpus(plan)
    output_directory = flow.get_step_directory("profile")
    with plan.track_progress(corpus, "Profiling"):
        report = profile_corpus(
            corpus,
            output_directory,
            flow.corpus.language,
            langpack_dir=flow.corpus.langpack_dir,
            base=build_inline_policy(flow),
            sample_size=flow.steps.profile.sample_size,
            search=BandSearch(**flow.steps.profile.band_search.model_dump()),
            **_get_job_options(plan),
        )
    counts = {"input": report["corpus"]["records"], "sampled": report["sample"]["documents"]}
    return {
        "folder": output_directory.name,
        "counts": counts,
        "profile_digest": report["profile_digest"],
    }


def _run_filter(plan: FlowPlan) -> StepResult:
    corpus, output_directory = _open_input_corpus(plan), plan.flow.get_step_directory("filter")
    with plan.track_progress(corpus, "Filtering"):
        return _build_step_result(
            output_directory,
            filter_corpus(corpus, plan.gate, output_directory, **_get_job_options(plan)),
        )


def _run_audit(plan: FlowPlan) -> StepResult:
    flow = plan.flow
    audit_report = audit_directory(flow.get_step_directory("filter"))
    fault_messages = [f"{fault['code']}: {fault['message']}" for fault in audit_report["faults"]]
    if flow.steps.ingest.enabled and flow.steps.filter.enabled:
        ingested_count = read_manifest(flow.get_step_directory("ingest"))["counts"]["documents"]
        if ingested_count != (filtered_count := audit_report["counts"]["input"]):
            fault_messages.append(
                f"counts_do_not_balance: {ingested_count:,} ingested, {filtered_count:,} filtered."
            )
    if fault_messages:
        cause = "\n  - ".join([f"{audit_report['folder']} fails its audit:", *fault_messages])
        raise GateError("audit_failed", cause, "Filter again, with --overwrite.")
    return {"counts": audit_report["counts"], "policy_status": audit_report["policy_status"]}


def _run_decontamination(plan: FlowPlan) -> StepResult:
    assert plan.holdout
    upstream_directory = plan.flow.get_step_directory("filter")
    output_directory = plan.flow.get_step_directory("decontamination")
    if not count_kept_records(upstream_directory):
        return _build_skipped_result(output_directory)
    corpus = open_kept_corpus(upstream_directory, plan.corpus.fields)
    with plan.track_progress(corpus, "Decontaminating"):
        return _build_step_result(
            output_directory,
            decontaminate_corpus(corpus, plan.holdout, output_directory, **_get_job_options(plan)),
        )


def _run_subset(plan: FlowPlan) -> StepResult:
    flow = plan.flow
    step = flow.steps.subset
    output_directory = flow.get_step_directory("subset")
    is_decontaminated = flow.steps.decontamination.enabled
    upstream_directory = flow.get_step_directory(
        "decontamination" if is_decontaminated else "filter"
    )
    if not count_kept_records(flow.get_step_directory("filter")) or not count_kept_records(
        upstream_directory
    ):
        return _build_skipped_result(output_directory)
    corpus = open_kept_corpus(upstream_directory, plan.corpus.fields)
    previous_outputs = (
        read_manifest(output_directory)["outputs"]
        if (output_directory / MANIFEST_NAME).exists()
        else {}
    )
    with plan.track_progress(corpus, "Drawing subsets"):
        options = {"tokenizer": plan.tokenizer, "seed": step.seed, **_get_job_options(plan)}
        manifest = sample_subsets(corpus, step.token_budgets, output_directory, **options)
    for file_name in previous_outputs.keys() - manifest["outputs"].keys():
        # Tiers from a previous run are not nested with the new tiers.
        (output_directory / file_name).unlink(missing_ok=True)
    step_result = _build_step_result(output_directory, manifest)
    if not is_decontaminated and flow.get_step_directory("decontamination").exists():
        message = (
            f"the tiers come from {upstream_directory}, since steps.decontamination is not enabled."
        )
        step_result["warnings"].append({"code": "subset_not_decontaminated", "message": message})
    return step_result


def _open_input_corpus(plan: FlowPlan) -> Corpus:
    ingested_paths = [plan.flow.get_step_directory("ingest") / ingest.DOCUMENTS_FILE_NAME]
    inputs = ingested_paths if plan.flow.steps.ingest.enabled else plan.flow.corpus.input
    return _FingerprintedCorpus.from_files(inputs, plan.corpus.fields)


def _get_job_options(plan: FlowPlan) -> dict[str, Any]:
    return {"workers": plan.workers, "overwrite": plan.overwrite}


def _build_step_result(output_directory: Path, manifest: Manifest) -> StepResult:
    reported_keys = (
        "counts",
        "warnings",
        "minted_ids",
        "repeated_ids",
        "matches",
        "token_unit",
        "tiers",
    )
    return {
        "folder": output_directory.name,
        **{key: manifest[key] for key in reported_keys if key in manifest},
    }


def _build_skipped_result(output_directory: Path) -> StepResult:
    message = f"no document was kept, so nothing was written to {output_directory}."
    return {"skipped": True, "warnings": [{"code": "empty_or_tiny_output", "message": message}]}


_STEP_RUNNERS: dict[str, Callable[[FlowPlan], StepResult]] = {
    "approve": _run_approve,
    "ingest": _run_ingest,
    "profile": _run_profile,
    "filter": _run_filter,
    "audit": _run_audit,
    "decontamination": _run_decontamination,
    "subset": _run_subset,
}
