"""The file names of a profile, and the reader that `approve` uses."""

import json
from pathlib import Path

import numpy as np

from stream_gate.core.errors import RefusalError
from stream_gate.corpus.atomic_output import compute_file_digest
from stream_gate.corpus.readers.paths import PROFILE_REPORT_NAME
from stream_gate.jobs.profile.report import (
    ProfileReport,
    compute_report_digest,
    get_rule_conditions,
)
from stream_gate.jobs.profile.variants import CleaningVariants
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.validation import is_same_digest
from stream_gate.signals.registry import SIGNALS

REPORT_FILE_NAME = PROFILE_REPORT_NAME
SUMMARY_FILE_NAME = "profile_summary.md"
PAGE_FILE_NAME = "profile_report.html"
SAMPLE_MANIFEST_FILE_NAME = "sample_manifest.json"
SAMPLE_SIGNALS_FILE_NAME = "sample_signals.npz"
CANDIDATE_FILE_NAME = "candidate_policies.yaml"
# The candidate is published last, so it never exists without the other files.
OUTPUT_FILE_NAMES = (
    REPORT_FILE_NAME,
    SUMMARY_FILE_NAME,
    PAGE_FILE_NAME,
    SAMPLE_MANIFEST_FILE_NAME,
    SAMPLE_SIGNALS_FILE_NAME,
    CANDIDATE_FILE_NAME,
)

_REMEDY = "Keep the files of a profile together and unchanged, or profile the corpus again."


def read_profile(
    directory: Path, candidate: QualityPolicy
) -> tuple[ProfileReport, CleaningVariants]:
    """Return the report and measurements in `directory`. Raise if they do not match `candidate`."""
    try:
        report = json.loads((directory / REPORT_FILE_NAME).read_bytes())
        if not is_same_digest(compute_report_digest(report), candidate.profile_digest or ""):
            raise ValueError(f"{REPORT_FILE_NAME} does not have the candidate's profile_digest")
        if (
            compute_file_digest(directory / SAMPLE_SIGNALS_FILE_NAME)
            != report["sample"]["signals_digest"]
        ):
            raise ValueError(f"{SAMPLE_SIGNALS_FILE_NAME} has changed")
        _check_pins(candidate, report)
    except OSError as error:
        cause = f"cannot read {error.filename}: {error.strerror}."
        raise RefusalError("profile_not_found", cause, _REMEDY) from error
    except (ValueError, AttributeError) as error:
        cause = f"the candidate does not match the profile in {directory}: {error}."
        raise RefusalError("profile_mismatch", cause, _REMEDY) from error
    variants = CleaningVariants.load(directory / SAMPLE_SIGNALS_FILE_NAME)
    # Profiles from older releases have fewer signals.
    for signal_name in SIGNALS.keys() - variants.table.columns.keys():
        variants.table.columns[signal_name] = np.zeros(len(variants.table))
    return report, variants


def _check_pins(candidate: QualityPolicy, report: ProfileReport) -> None:
    if not candidate.corpus or candidate.corpus.fingerprint != report["corpus"]["fingerprint"]:
        raise ValueError("its corpus.fingerprint differs")
    for pin_name in ("langpack", "detector", "tokenizer"):
        pin = getattr(candidate, pin_name)
        if (pin.content_hash if pin else None) != report[pin_name]:
            raise ValueError(f"its {pin_name}.content_hash differs")
    if {
        filter_name: pin.content_hash for filter_name, pin in (candidate.filters or {}).items()
    } != report["filters"]:
        raise ValueError("its filters differ")
    if get_rule_conditions(candidate) != report.get("rules", {}).get("conditions", []):
        raise ValueError("its rules have different names or conditions")
