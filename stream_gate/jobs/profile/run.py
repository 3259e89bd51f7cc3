"""The entry point of the `profile` job."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile

from stream_gate.core.errors import RefusalError
from stream_gate.corpus.atomic_output import (
    compute_file_digest,
    get_producer_metadata,
    stage_output,
)
from stream_gate.corpus.corpus import Corpus
from stream_gate.jobs.profile import files
from stream_gate.jobs.profile.candidate import build_candidate, build_initial_policy
from stream_gate.jobs.profile.cleaning import describe_cleaning
from stream_gate.jobs.profile.curves import BandSearch
from stream_gate.jobs.profile.duplicates import describe_duplicates, find_sample_duplicates
from stream_gate.jobs.profile.measurement import measure_sample
from stream_gate.jobs.profile.measurer import DocumentMeasurer
from stream_gate.jobs.profile.page.data import build_page_data
from stream_gate.jobs.profile.page.html import render_page
from stream_gate.jobs.profile.prediction import describe_rules, mark_duplicates, predict_actions
from stream_gate.jobs.profile.report import (
    ProfileReport,
    build_report,
    compute_report_digest,
    get_rule_conditions,
    get_skip_reasons,
)
from stream_gate.jobs.profile.sample import KEEPS_PREVIOUS_COLUMN, Sample
from stream_gate.jobs.profile.sample_builder import ExampleTextSpool
from stream_gate.jobs.profile.template_renderer import render_template, summarize_report
from stream_gate.jobs.profile.variant_measurement import measure_variants
from stream_gate.jobs.thresholds import (
    format_threshold,
    override_cleaning,
    override_gates,
    override_thresholds,
)
from stream_gate.policy.blocks import Threshold
from stream_gate.policy.check_builder import build_placeholder_threshold
from stream_gate.policy.schema import QualityPolicy, TextFormat
from stream_gate.policy.validation import validate_policy

DEFAULT_SAMPLE_SIZE = 200_000


def profile_corpus(
    corpus: Corpus,
    output_directory: Path,
    language: str,
    *,
    langpack_dir: Path | None = None,
    base: QualityPolicy | None = None,
    text_format: TextFormat | None = None,
    thresholds: Sequence[Threshold] = (),
    gates: Sequence[str] = (),
    cleaning: Sequence[str] = (),
    min_words: int | None = None,
    sample_size: int = DEFAULT_SAMPLE_SIZE,
    search: BandSearch | None = None,
    workers: int = 1,
    overwrite: bool = False,
) -> ProfileReport:
    """Write the profile of `corpus` to `output_directory`, and return the report.

    `base` provides the settings, and the page's initial thresholds. `thresholds`, `gates` and
    `cleaning` override it, the last two in the syntax of `--gate` and `--cleaning`.
    """
    search = search or BandSearch()
    if not 0 <= search.min_keep_rate <= search.max_keep_rate <= 1:
        cause = f"the keep rates are {search.min_keep_rate:g} and {search.max_keep_rate:g}."
        raise RefusalError(
            "band_search_invalid",
            cause,
            "Both must be between 0 and 1, and the minimum must not be above the maximum.",
        )
    base = base or QualityPolicy()
    policy = build_initial_policy(override_thresholds(base, thresholds), language, langpack_dir)
    policy = override_cleaning(
        override_gates(policy.with_text_format(text_format), gates), cleaning
    )
    policy = policy.with_min_words(min_words)
    measurer = DocumentMeasurer(policy, corpus.fields)
    inherited_thresholds = _get_inherited_thresholds(base, thresholds, min_words)
    skip_reasons = get_skip_reasons(measurer.gate)
    thresholds = [
        *(threshold for threshold in inherited_thresholds if threshold.signal not in skip_reasons),
        *thresholds,
    ]
    validate_policy(override_thresholds(policy, thresholds), "inspect", allow_unvalidated=False)
    with (
        stage_output(
            output_directory, files.OUTPUT_FILE_NAMES, overwrite=overwrite, inputs=corpus.files
        ) as staging_directory,
        TemporaryFile(dir=staging_directory) as key_file,
        TemporaryFile(dir=staging_directory) as text_file,
    ):
        text_spool = ExampleTextSpool(text_file)
        sample = measure_sample(corpus, measurer, sample_size, workers, key_file, text_spool)
        gate_prediction = predict_actions(sample.measurements, policy)
        prediction = mark_duplicates(gate_prediction, sample.measurements, policy)
        variants, text_offsets = measure_variants(
            measurer, sample, gate_prediction.actions, text_spool
        )
        variants.save(staging_directory / files.SAMPLE_SIGNALS_FILE_NAME)

        report = build_report(corpus, measurer.gate, sample, search, thresholds)
        report["inherited_thresholds"] = {
            threshold.signal: format_threshold(threshold) for threshold in inherited_thresholds
        }
        report["sample"]["signals_digest"] = compute_file_digest(
            staging_directory / files.SAMPLE_SIGNALS_FILE_NAME
        )
        report["built_in_gates"] = {
            **prediction.to_dict(),
            "gates": policy.gates.model_dump(mode="json"),
        }
        if policy.rules:
            report["rules"] = {
                "conditions": get_rule_conditions(policy),
                "matched": describe_rules(prediction, sample.measurements, policy),
            }
        report |= describe_cleaning(measurer, sample, text_spool)
        duplicates = find_sample_duplicates(
            policy,
            sample.duplicate_entries,
            gate_prediction.kept_mask,
            sample.measurements.columns[KEEPS_PREVIOUS_COLUMN],
        )
        report["duplicates"] = describe_duplicates(duplicates, sample.ids)
        producer_metadata = get_producer_metadata() | {"folder": str(output_directory.absolute())}
        report = {
            "producer": producer_metadata,
            "profile_digest": compute_report_digest(report),
            **report,
        }

        candidate_path = (output_directory / files.CANDIDATE_FILE_NAME).absolute()
        page_payload = build_page_data(
            report,
            policy,
            thresholds,
            sample,
            variants,
            duplicates,
            lambda row: text_spool.read(text_offsets[row]),
        )
        file_contents = {
            files.REPORT_FILE_NAME: json.dumps(report, allow_nan=False) + "\n",
            files.SAMPLE_MANIFEST_FILE_NAME: _serialize_sample_manifest(
                report, sample, sample_size
            ),
            files.SUMMARY_FILE_NAME: render_template(
                "summary.md",
                **report,
                summary_phrases=summarize_report(report),
                candidate=str(candidate_path),
            ),
            files.PAGE_FILE_NAME: render_page(report, page_payload, candidate_path),
            files.CANDIDATE_FILE_NAME: build_candidate(policy, report, sample.measurements).to_yaml(
                output_directory
            ),
        }
        for file_name, text in file_contents.items():
            (staging_directory / file_name).write_text(
                text, encoding="utf-8", errors="backslashreplace"
            )
    return report


def _get_inherited_thresholds(
    base: QualityPolicy, overrides: Sequence[Threshold], min_words: int | None
) -> list[Threshold]:
    """Return the thresholds of `base`, except its placeholder and those that are overridden."""
    overridden_signals = {threshold.signal for threshold in overrides}
    draft = base.model_copy(update={"approved": False}).with_min_words(min_words)
    return [
        threshold
        for threshold in draft.thresholds
        if threshold.signal not in overridden_signals
        and threshold != build_placeholder_threshold(base.gates)
    ]


def _serialize_sample_manifest(report: ProfileReport, sample: Sample, sample_size: int) -> str:
    manifest = {
        "method": "the smallest hashes, in proportion per source",
        "limit": sample_size,
        "corpus_fingerprint": report["corpus"]["fingerprint"],
        "corpus_documents": report["corpus"]["documents"],
        "sampled_documents": len(sample),
        "per_source": dict(zip(sample.sources, sample.source_sizes.tolist(), strict=True)),
        "doc_ids": sample.ids,
    }
    return json.dumps(manifest) + "\n"
