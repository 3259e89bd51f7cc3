"""The pipeline from records to verdicts, shared by the worker, the CLI and the Python API.

    bytes ► decode ► extract ► choose a rule ► clean ► judge ► redact ► look up state ► encode

`decode_records` creates the records, `Pipeline.run` applies the steps, and `Batch.encode_records`
returns the output. Each `Step` is defined in `steps/`, and listed in `Pipeline.__init__`. The
pipeline has no state: the caller passes reviewers' decisions to `apply_manual_verdicts`, and the
duplicate index to `mark_duplicates`.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from stream_gate.core.verdict import Issue, QualityAction, Verdict, VerdictColumns
from stream_gate.dedup.index import DuplicateIndex
from stream_gate.pipeline.batch import Batch, Step, concatenate_batches
from stream_gate.pipeline.records import Records
from stream_gate.pipeline.steps.cleaning import (
    CleaningStep,
    add_cleaned_text,
    add_missing_cleaned_text,
)
from stream_gate.pipeline.steps.deduplication import Deduplicator, build_index_entries_by_id
from stream_gate.pipeline.steps.html_extraction import (
    HtmlExtractionStep,
    add_main_content,
    add_missing_content,
)
from stream_gate.pipeline.steps.joined_text import add_joined_text
from stream_gate.pipeline.steps.judge import Judge
from stream_gate.pipeline.steps.optional_fields import CleanTextStep, SignalsStep
from stream_gate.pipeline.steps.previous_version import KeepsPreviousStep
from stream_gate.pipeline.steps.redaction import RedactionStep, SensitiveDataSteps, withhold_content
from stream_gate.pipeline.steps.rule_selection import RuleSelectionStep
from stream_gate.pipeline.steps.unreadable_pages import UnreadablePagesStep
from stream_gate.pipeline.text_spans import SpanFinder, TextSpan
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.validation import PolicyResources
from stream_gate.sensitive.redaction import SCAN_FAILED_PLACEHOLDER, mask_id
from stream_gate.sensitive.scanner import SensitiveDataScanner
from stream_gate.signals.measure_functions import build_measure_functions
from stream_gate.signals.registry import SIGNALS
from stream_gate.text.scan import Records as Table

log = logging.getLogger(__name__)

# Limits on the size of a sub-batch. Larger ones would not reduce the call overhead further, and
# their scans would use more memory.
_MAX_BATCH_CHARS, _MAX_BATCH_DOCUMENTS = 2**20, 1024
# A text with menus, a combining mark, a soft hyphen and page numbers, which reaches every
# kernel that normalizes or cleans a text.
_WARM_UP_PAGE = (
    "Skip to content\nHome\nSign in\nContact us\n"
    + "The river drops its silt where the valley widens, and the harbour fills with it. " * 8
    + "\nPrivacy policy\nTerms of use\nCafe\u0301 rights re\xadserved\nPage 1\fPage 2"
)


class Pipeline:
    """The processing steps for one policy. It performs no I/O and is thread-safe."""

    def __init__(
        self,
        policy: QualityPolicy,
        resources: PolicyResources,
        *,
        all_signals: bool = False,
        strip_boilerplate: bool = False,
    ) -> None:
        detector, language_pack = resources.detector, resources.pack
        self._measure_functions = (
            build_measure_functions(language_pack, resources.tokenizer)
            | resources.classifiers.measure_functions
            | resources.machine_text_classifiers.measure_functions
        )
        self._measure_functions["detector"] = detector.measure
        self.signal_names = tuple(
            name
            for name, signal in SIGNALS.items()
            if signal.family in {*self._measure_functions, "language"}
            and signal.is_available(language_pack.supports if language_pack else None)
        )
        self.judge = Judge(policy, resources)
        self._sensitive_data = sensitive_data = SensitiveDataSteps(self.judge.rulesets)
        self.scanner = sensitive_data.scanner
        self._extractor = HtmlExtractionStep(detector, policy.text_format)
        self.span_finder = SpanFinder(detector, self._measure_functions)
        self.deduplicator = (
            Deduplicator(policy.duplicates, policy, detector) if policy.duplicates else None
        )
        # The steps that determine the rule and the text to judge.
        self._prepare_steps = _list_enabled_steps(
            self._extractor,
            RuleSelectionStep(policy.rules) if policy.rules else None,
            CleaningStep(detector, self.judge.rulesets),
        )
        # The steps that produce a verdict. They are skipped when a reviewer supplies the verdict.
        self._judge_steps = _list_enabled_steps(
            self.judge,
            add_main_content,
            add_cleaned_text,
            UnreadablePagesStep(self.judge.rulesets),
            KeepsPreviousStep(self.judge.rulesets),
            CleanTextStep(detector, self.scanner, self.judge.rulesets)
            if strip_boilerplate
            else None,
            SignalsStep(self.signal_names) if all_signals else None,
            sensitive_data.add_search_names if sensitive_data.search_names else None,
            partial(sensitive_data.check_removed_text, self.judge),
            sensitive_data.redact_other_fields,
        )
        # The steps that apply to both automatic and manual verdicts.
        self._finalize_steps = _list_enabled_steps(
            add_joined_text,
            sensitive_data.apply_redaction if sensitive_data.redaction_scanners else None,
            self.deduplicator.compute_sketches if self.deduplicator else None,
        )
        # The steps that apply to a record for which another step raised an exception.
        self._failure_steps = _list_enabled_steps(
            KeepsPreviousStep(self.judge.rulesets),
            sensitive_data.handle_failure,
        )

    def run(self, records: Records, *extra_steps: Step) -> Batch:
        """Return a batch with one independent verdict for each of `records`, valid or not.

        `extra_steps` run last, before the measurements are released.
        """
        subsets = self._split_records(records)
        return concatenate_batches(
            records,
            [
                batch
                for subset in subsets
                for batch in self._run_with_error_isolation(subset, extra_steps)
            ],
        )

    def apply_manual_verdicts(
        self,
        records: Records,
        verdicts: Sequence[Verdict],
        *,
        redact_with: SensitiveDataScanner | None = None,
    ) -> Batch:
        """Process `records` as `run` does, but use a reviewer's `verdicts` instead of judging.

        `redact_with` redacts the records in addition to any redaction by the policy.
        """
        batch = self._apply_steps(self._prepare_steps, Batch(records, self._measure_functions))
        batch.verdicts = VerdictColumns.from_verdicts(
            [
                replace(verdict, keeps_previous=None, removal_reason=None)
                if verdict.action.kept
                else verdict
                for verdict in verdicts
            ]
        )
        steps = _list_enabled_steps(
            add_missing_content,
            add_missing_cleaned_text,
            self._sensitive_data.redact_reapplied_releases,
            *self._finalize_steps,
            RedactionStep(redact_with) if redact_with else None,
        )
        return self._apply_steps(steps, batch).release_measurements()

    def mark_duplicates(
        self,
        batch: Batch,
        index: DuplicateIndex,
        entries_and_rows: tuple[Table, Sequence[int]] | None = None,
    ) -> None:
        """Mark the duplicates in the judged `batch`, and add its documents to `index`.

        Documents are identified by id, unless `entries_and_rows` gives a result of
        `build_index_entries` and its rows. Those entries are updated to their state in `index`.
        """
        if not self.deduplicator:
            raise ValueError("the policy has no duplicates block")
        entries, rows = entries_and_rows or build_index_entries_by_id(batch)
        self.deduplicator.mark_duplicates(batch.verdicts, entries, index, rows)

    def quarantine_oversized_record(self, batch: Batch, row: int, location: str) -> None:
        """Replace the verdict of `row`, whose output exceeds a size limit.

        `location` is the position of the input record, for the issue's message.
        """
        verdict = batch.verdicts[row]
        description = f"The record ({len(batch.records.values[row])} bytes, {verdict.action})"
        batch.verdicts[row] = replace(
            self.build_oversized_verdict(verdict.doc_id, description, location),
            rule=verdict.rule,
            # An acceptable version that cannot be delivered must not delete the previous version.
            keeps_previous=verdict.action.kept or verdict.keeps_previous,
            sensitive_search=verdict.sensitive_search,
        )

    def build_oversized_verdict(self, doc_id: str, description: str, location: str) -> Verdict:
        """Return the quarantine verdict for an input at `location` that exceeds a size limit."""
        message = f"{description} is too large for its output topic. It is at {location}."
        issue = Issue("record_too_large", message)
        return self.judge.build_unscored_verdict(doc_id, issue, QualityAction.QUARANTINE)

    def prepare_batches(self, records: Records) -> Iterator[Batch]:
        """Yield `records` as sub-batches that are ready to be measured, without judging them."""
        for subset in self._split_records(records):
            yield self._apply_steps(self._prepare_steps, Batch(subset, self._measure_functions))

    def find_masked_spans(
        self, text: str, verdict: Verdict, scanner: SensitiveDataScanner | None = None
    ) -> list[TextSpan]:
        """Return the spans of a record's `text` under its `verdict`, masked for display.

        The spans of an HTML page cover its main content, and then the lines that extraction
        removed. `scanner` replaces the policy's.
        """
        scanner = scanner or self.scanner
        try:
            if verdict.text_format and verdict.clean_text is not None:
                if verdict.removed:
                    return self.span_finder.find_masked_html_spans(
                        self._extractor.extract_text(text),
                        self._extractor.extract_full_text(text),
                        verdict,
                        scanner,
                    )
                text = verdict.clean_text
            return self.span_finder.find_masked_spans(text, verdict, scanner)
        except TimeoutError:
            return [TextSpan(SCAN_FAILED_PLACEHOLDER)]

    def warm_up(self) -> None:
        """Load or compile the kernels that the steps need."""
        (batch,) = self.prepare_batches(Records.from_documents([_WARM_UP_PAGE]))
        self.judge.warm_up(batch.measurements)
        self._sensitive_data.warm_up()
        self._apply_steps([*self._judge_steps, *self._finalize_steps], batch)
        if self.deduplicator:
            self.deduplicator.warm_up()

    def warm_up_html(self) -> None:
        """Load or compile the HTML kernels, which `warm_up` skips as most streams have no HTML."""
        self._extractor.warm_up()

    def _split_records(self, records: Records) -> Iterator[Records]:
        start = char_count = 0
        for row, size in enumerate(self._extractor.estimate_text_sizes(records.documents.texts)):
            if row > start and (
                char_count + size > _MAX_BATCH_CHARS or row - start == _MAX_BATCH_DOCUMENTS
            ):
                yield records.select_rows(range(start, row))
                start, char_count = row, 0
            char_count += size
        if len(records):
            yield records.select_rows(range(start, len(records)))

    def _run_with_error_isolation(
        self, records: Records, extra_steps: Sequence[Step]
    ) -> list[Batch]:
        """Run all steps on `records`. After an exception, retry each record separately."""
        steps = [*self._prepare_steps, *self._judge_steps, *self._finalize_steps, *extra_steps]
        try:
            return [
                self._apply_steps(
                    steps, Batch(records, self._measure_functions)
                ).release_measurements()
            ]
        except Exception as error:  # noqa: BLE001 (one document must not fail the whole batch)
            error_type = type(error).__name__  # The message could contain document text.
        if len(records) > 1:
            return [
                self._run_with_error_isolation(records.select_rows([row]), extra_steps)[0]
                for row in range(len(records))
            ]
        (doc_id,) = records.documents.ids
        log.error("Scoring document %a raised %s.", mask_id(self.scanner, doc_id)[:200], error_type)
        issue = Issue("scoring_failed", f"Scoring failed with {error_type}.")
        batch = Batch(records, self._measure_functions)
        batch.verdicts = VerdictColumns.from_verdicts(
            [self.judge.build_unscored_verdict(doc_id, issue, QualityAction.QUARANTINE)]
        )
        try:
            return [self._apply_steps(self._failure_steps, batch)]
        except Exception:  # noqa: BLE001 (a record that failed redaction must not be written)
            return [withhold_content(self.scanner, batch)]

    @staticmethod
    def _apply_steps(steps: Sequence[Step], batch: Batch) -> Batch:
        for step in steps:
            step(batch)
        return batch


def _list_enabled_steps(*steps: Step | None) -> list[Step]:
    """Return `steps` without the disabled ones, which are None."""
    return [step for step in steps if step is not None]
