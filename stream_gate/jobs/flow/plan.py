"""Preflight validation of a flow, before any output is written."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from stream_gate.core.errors import RefusalError
from stream_gate.corpus.atomic_output import check_output_paths
from stream_gate.corpus.corpus import Corpus
from stream_gate.corpus.manifest import read_manifest
from stream_gate.corpus.readers.paths import FLOW_REPORT_NAME, MANIFEST_NAME
from stream_gate.gate import Gate
from stream_gate.jobs.approve import ApprovalResult
from stream_gate.jobs.audit.files import audit_directory
from stream_gate.jobs.filter import OUTPUT_FILE_NAMES as FILTER_FILE_NAMES
from stream_gate.jobs.flow import decontamination, ingest, subset
from stream_gate.jobs.flow.config import PREVIEW_DIRECTORY, STEP_DIRECTORIES, FlowConfig
from stream_gate.jobs.flow.holdout import HoldoutIndex
from stream_gate.jobs.flow.policy import (
    apply_flow_settings,
    approve_flow_candidate,
    build_inline_policy,
    validate_approve_block,
)
from stream_gate.jobs.profile import files
from stream_gate.pipeline.records import Fields
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.validation import (
    check_corpus_fingerprint,
    combine_errors,
    get_required_fingerprint,
    validate_policy,
)

# Returns a context manager that displays the progress of one pass over a corpus.
ProgressContext = Callable[[Corpus, str], AbstractContextManager[None]]

_POST_FILTER_STEPS = {"audit", "decontamination", "subset"}


class FlowPlan:
    """A validated flow.

    The constructor writes nothing, and raises `RefusalError` if the flow is invalid.
    """

    def __init__(
        self,
        flow: FlowConfig,
        *,
        workers: int = 1,
        overwrite: bool = False,
        track_progress: ProgressContext = lambda corpus, activity: nullcontext(),
    ) -> None:
        self.flow, self.workers, self.overwrite = flow, workers, overwrite
        self.track_progress = track_progress
        if errors := [*validate_approve_block(flow), *_validate_steps(flow)]:
            raise combine_errors(errors)
        self.corpus = Corpus.from_files(flow.corpus.input, flow.corpus.fields)
        _check_input(flow, self.corpus)
        self.approval_result: ApprovalResult | None = None
        if flow.approve:
            self.approval_result = approve_flow_candidate(
                flow, flow.approve, lambda: self.fingerprint
            )
        self.gate = self._build_gate()
        self.policy_status: str = self.gate.status
        if flow.steps.filter.enabled:
            if get_required_fingerprint(self.gate.policy):
                check_corpus_fingerprint(self.gate.policy, self.fingerprint)
        elif _POST_FILTER_STEPS.intersection(flow.enabled_steps):
            self._validate_previous_filter_output()
        self.is_ingested = flow.steps.ingest.enabled and ingest.is_up_to_date(
            self.corpus, flow.get_step_directory("ingest")
        )
        self._check_outputs()
        tokenizer_pin = flow.steps.subset.tokenizer or self.gate.policy.tokenizer
        tokenizer_policy = QualityPolicy(
            tokenizer=tokenizer_pin if flow.steps.subset.enabled else None
        )
        self.tokenizer = validate_policy(
            tokenizer_policy, "inspect", allow_unvalidated=False
        ).tokenizer
        self.holdout = self._load_holdout() if flow.steps.decontamination.enabled else None
        # Raises if the corpus is empty or the text field is missing.
        next(self.corpus.iter_documents(), None)

    @cached_property
    def fingerprint(self) -> str:
        with self.track_progress(self.corpus, "Verifying the corpus"):
            return self.corpus.compute_fingerprint(workers=self.workers)

    def get_output_paths(self) -> dict[str, list[Path]]:
        """Return the paths that each step will write, in execution order."""
        flow = self.flow
        file_names_by_step = {
            "ingest": () if self.is_ingested else ingest.OUTPUT_FILE_NAMES,
            "profile": files.OUTPUT_FILE_NAMES,
            "filter": FILTER_FILE_NAMES,
            "audit": (),
            "decontamination": decontamination.OUTPUT_FILE_NAMES,
            "subset": subset.get_output_file_names(flow.steps.subset.token_budgets),
        }
        paths_by_step = {
            step: [
                flow.get_step_directory(step) / file_name for file_name in file_names_by_step[step]
            ]
            for step in flow.enabled_steps
        }
        if not self.approval_result:
            return paths_by_step
        path = flow.approved_policy
        policy_yaml = self.approval_result.policy.to_yaml(path.parent).encode()
        return {
            "approve": [] if path.is_file() and path.read_bytes() == policy_yaml else [path],
            **paths_by_step,
        }

    def _build_gate(self) -> Gate:
        step = self.flow.steps.filter
        if self.approval_result:
            policy = apply_flow_settings(self.approval_result.policy, self.flow)
        elif step.heuristic_filters.approved_policy:
            policy = apply_flow_settings(
                QualityPolicy.load(step.heuristic_filters.approved_policy), self.flow
            )
        else:
            policy = build_inline_policy(self.flow)
        return Gate(
            policy,
            allow_unvalidated_policy=step.heuristic_filters.allow_unvalidated_policy,
            all_signals=step.all_signals,
            strip_boilerplate=step.strip_boilerplate,
        )

    def _validate_previous_filter_output(self) -> None:
        """Raise unless the existing filter output is the one that this run would write."""
        directory = self.flow.get_step_directory("filter")
        manifest = read_manifest(directory) if (directory / MANIFEST_NAME).exists() else None
        step = self.flow.steps.filter
        has_policy_settings = self.flow.has_explicit_policy or step.gates or step.duplicates
        if manifest is None:
            reason = "holds no finished output"
        elif has_policy_settings and (
            (manifest["policy"]["digest"], manifest["policy"]["status"])
            != (self.gate.digest, self.gate.status)
        ):
            reason = "was filtered under another policy"
        elif (Fields(**manifest["input"]["fields"]), manifest["input"]["fingerprint"]) != (
            self.corpus.fields,
            self.fingerprint,
        ):
            reason = "was filtered from another corpus"
        elif not self.flow.steps.audit.enabled and audit_directory(directory)["faults"]:
            reason = "has changed since it was written"
        else:
            self.policy_status = manifest["policy"]["status"]
            return
        remedy = "Enable steps.filter, and add --overwrite if needed."
        raise RefusalError("stale_filter_output", f"{directory} {reason}.", remedy)

    def _check_outputs(self) -> None:
        output_paths = [path for paths in self.get_output_paths().values() for path in paths]
        try:
            check_output_paths([self.flow.output_root / FLOW_REPORT_NAME], overwrite=True)
            check_output_paths(output_paths, overwrite=self.overwrite, inputs=self.corpus.files)
        except RefusalError as error:
            remedy = error.remedy.replace("--out", "output_root")
            raise RefusalError(error.code, error.cause, remedy) from error

    def _load_holdout(self) -> HoldoutIndex:
        step, fields = self.flow.steps.decontamination, self.corpus.fields
        corpus = Corpus.from_files(
            step.holdout, replace(fields, text=step.text_field or fields.text)
        )
        # The flow's field names apply to the corpus. The holdout requires only the text field.
        corpus.custom_fields = {}
        with self.track_progress(corpus, "Reading the holdout"):
            return HoldoutIndex(corpus, step.threshold)


def _validate_steps(flow: FlowConfig) -> Iterator[RefusalError]:
    if not (flow.enabled_steps or flow.approve):
        yield RefusalError("nothing_to_run", "no step is enabled.", "Enable one under steps.")
    if flow.steps.decontamination.enabled and not flow.steps.decontamination.holdout:
        cause = "steps.decontamination is enabled but has no holdout to compare with."
        remedy = "Name the evaluation documents in steps.decontamination.holdout."
        yield RefusalError("decontamination_needs_a_holdout", cause, remedy)


def _check_input(flow: FlowConfig, corpus: Corpus) -> None:
    if not corpus.inputs:
        cause = "a flow reads its input more than once, so the input must be a file."
        raise RefusalError("input_not_a_file", cause, "Save it to a file.")
    # Reject overlapping paths, or the next run would read this run's output as input.
    output_root = flow.output_root.resolve()
    output_paths = [
        output_root / STEP_DIRECTORIES[step]
        for step in flow.enabled_steps
        if step in STEP_DIRECTORIES
    ]
    output_paths += [output_root / PREVIEW_DIRECTORY, output_root / FLOW_REPORT_NAME]
    input_directories = [path.resolve() for path in map(Path, corpus.inputs) if path.is_dir()]
    if any(map(output_root.is_relative_to, input_directories)) or any(
        any(map(path.resolve().is_relative_to, output_paths)) for path in corpus.files
    ):
        cause = f"corpus.input includes the flow's own output under {output_root}."
        raise RefusalError("output_is_input", cause, "Put output_root outside the input.")
