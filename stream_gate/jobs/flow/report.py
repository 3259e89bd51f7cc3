"""The flow_report.json writer, and the audit of all steps under `output_root`."""

import json
from pathlib import Path
from typing import Any

from stream_gate.core.errors import GateError, RefusalError
from stream_gate.corpus.atomic_output import (
    format_json,
    get_producer_metadata,
    write_text_atomically,
)
from stream_gate.corpus.readers.paths import FLOW_REPORT_NAME, MANIFEST_NAME
from stream_gate.jobs.audit.files import audit_directory
from stream_gate.jobs.flow.config import PREVIEW_DIRECTORY, STEP_DIRECTORIES

_MANIFEST_DIRECTORIES = (
    PREVIEW_DIRECTORY,
    *(name for step, name in STEP_DIRECTORIES.items() if step != "profile"),
)


class FlowReport:
    """The report of the current and previous runs.

    It is saved after each step, so an interrupted run leaves the status `incomplete`.
    """

    def __init__(self, output_root: Path, policy_status: str) -> None:
        self._path = output_root / FLOW_REPORT_NAME
        previous_report = _read_report(self._path) if self._path.exists() else None
        self.content: dict[str, Any] = {
            "schema_version": 1,
            "producer": get_producer_metadata(),
            "status": "incomplete",
            "policy_status": policy_status,
            "steps": {},
            "warnings": [],
            "earlier_runs": [*previous_report.pop("earlier_runs", ()), previous_report]
            if previous_report
            else [],
        }
        self._write_file()

    def add_step(self, step: str, step_result: dict[str, Any]) -> None:
        self.content["warnings"] += step_result.pop("warnings", ())
        self.content["steps"][step] = step_result
        self._write_file()

    def set_final_status(self, error: GateError | None = None) -> None:
        self.content["status"] = "failed" if error else "complete"
        if error:
            self.content["error"] = {"code": error.code, "cause": error.cause}
        self._write_file()

    def _write_file(self) -> None:
        write_text_atomically(self._path, format_json(self.content), overwrite=True)


def audit_output(directory: Path) -> dict[str, Any]:
    """Audit `directory`, which is either one step's output or a flow's `output_root`."""
    faults: list[dict[str, str]] = []
    if (directory / MANIFEST_NAME).exists() or not (directory / FLOW_REPORT_NAME).exists():
        audits = [audit_directory(directory)]
        policy_status = audits[0]["policy_status"]
    else:
        report = _read_report(directory / FLOW_REPORT_NAME)
        policy_status = report["policy_status"]
        if report["status"] != "complete":
            message = f"the last run is {report['status']}."
            faults.append({"code": "flow_incomplete", "message": message})
        # The directories in the last run's report are required. Others are audited if they exist.
        recorded_directories = {step.get("folder") for step in report["steps"].values()}
        audits = []
        for directory_name in _MANIFEST_DIRECTORIES:
            if (directory / directory_name / MANIFEST_NAME).exists():
                audits.append(audit_directory(directory / directory_name))
            elif directory_name in recorded_directories:
                faults.append(
                    {"code": "output_unreadable", "message": f"{directory_name} has no manifest."}
                )
    is_complete = not faults and not any(audit["faults"] for audit in audits)
    return {
        "complete": is_complete,
        "policy_status": policy_status,
        "faults": faults,
        "folders": audits,
    }


def _read_report(path: Path) -> dict[str, Any]:
    try:
        report: dict[str, Any] = json.loads(path.read_bytes())
        if not {"status", "policy_status", "steps"} <= report.keys():
            raise ValueError("keys are missing")
    except (ValueError, AttributeError) as error:
        cause = f"{path} is not a flow report: {error}."
        raise RefusalError("manifest_invalid", cause, "Move or delete the file.") from error
    return report
