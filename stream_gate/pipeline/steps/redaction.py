"""The redaction steps. The `sensitive_data` gate itself is a check, which `Judge` runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_gate.core.document import select_rows
from stream_gate.core.verdict import Issue
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.decoding.decoder import MAX_RETAINED_BYTES
from stream_gate.pipeline.steps.joined_text import replace_parts
from stream_gate.pipeline.steps.judge import Judge
from stream_gate.policy.checks import SENSITIVE_DATA
from stream_gate.policy.rulesets import RuleSet
from stream_gate.sensitive.field_search import find_sensitive_records
from stream_gate.sensitive.finding_summary import build_summary, describe_field_finding
from stream_gate.sensitive.record_redaction import FieldFindings, RecordContent, redact_record
from stream_gate.sensitive.redaction import mask_id, redact_bytes, redact_texts
from stream_gate.sensitive.rules import ALL_KINDS
from stream_gate.sensitive.scanner import ScannerConfig, SensitiveDataScanner
from stream_gate.sensitive.text_buffer import TextBuffer

# Replaces a record that required redaction but could not be scanned.
WITHHELD_RECORD = b'{"withheld":true}'
FIELDS_REDACTED = "sensitive_data_redacted"


class SensitiveDataSteps:
    """The sensitive data steps for all rules. `scanner` covers every rule, for masking reports."""

    def __init__(self, rulesets: Sequence[RuleSet]) -> None:
        gates = {ruleset.name: ruleset.gates.sensitive_data for ruleset in rulesets}
        self._gates = gates
        self.scanner = _merge_searches([gate.search for gate in gates.values()]).get_scanner()
        self.search_names = {
            rule_name: gate.search.name
            for rule_name, gate in gates.items()
            if gate.search != ScannerConfig()
        }
        self._scanners = {
            rule_name: gate.search.get_scanner()
            for rule_name, gate in gates.items()
            if gate.search.kinds
        }
        self.redaction_scanners = {
            rule_name: gate.search.get_scanner() for rule_name, gate in gates.items() if gate.redact
        }

    def warm_up(self) -> None:
        """Load or compile the kernels that only record values and rare texts need."""
        values = ['{"title": "A pass\xadword"}'.encode()]
        find_sensitive_records(
            self.scanner, values, TextBuffer.from_texts([""]), np.zeros(1, np.intp)
        )

    def add_search_names(self, batch: Batch) -> None:
        """Set `sensitive_search` in each verdict, so that review can repeat the same scan."""
        batch.verdicts.sensitive_search = list(map(self.search_names.get, batch.verdicts.rule))

    def apply_redaction(self, batch: Batch) -> None:
        scanners = enumerate(map(self.redaction_scanners.get, batch.verdicts.rule))
        _redact_rows({row: scanner for row, scanner in scanners if scanner}, batch)

    def redact_other_fields(self, batch: Batch) -> None:
        """Redact each kept record that has a value outside its judged text, and add an issue."""
        self._redact_kept_rows(range(len(batch)), batch)

    def check_removed_text(self, judge: Judge, batch: Batch) -> None:
        """Stop each kept text that has a value in the part that cleaning removed.

        This applies only to a batch without record values, whose source texts stay with the caller
        and so cannot be redacted.
        """
        if batch.values or not batch.removed_words:
            return
        verdicts, texts = batch.verdicts, batch.records.documents.texts
        cleaned_rows = [
            row
            for row in batch.removed_words.keys() - set(batch.html_rows)
            if not self._gates[verdicts.rule[row]].action.kept
        ]
        issue = Issue(SENSITIVE_DATA, "The text that cleaning removed has sensitive data.")
        for scanner, rows in self._group_kept_rows(cleaned_rows, batch).items():
            buffer = TextBuffer.from_texts(texts[row] for row in rows)
            for row in map(rows.__getitem__, scanner.find_sensitive_rows(buffer)):
                action = self._gates[verdicts.rule[row]].action
                verdict = judge.build_unscored_verdict(verdicts.doc_id[row], issue, action)
                verdicts.action[row], verdicts.quality_score[row] = action, verdict.quality_score
                verdicts.issues[row] = (issue, *verdicts.issues[row])

    def redact_reapplied_releases(self, batch: Batch) -> None:
        """Apply `redact_other_fields` to a redelivered record, whose fields may be new."""
        reviews = enumerate(batch.verdicts.review)
        self._redact_kept_rows(
            [row for row, review in reviews if review and review.reapplied], batch
        )

    def _redact_kept_rows(self, rows: Iterable[int], batch: Batch) -> None:
        if not batch.values:
            return
        sensitive_rows = {
            row: scanner
            for scanner, scanner_rows in self._group_kept_rows(rows, batch).items()
            for row in _find_sensitive_rows(scanner, scanner_rows, batch)
        }
        for row, fields in _redact_rows(sensitive_rows, batch).items():
            batch.verdicts.issues[row] += (_build_redaction_issue(sensitive_rows[row], fields),)

    def _group_kept_rows(
        self, rows: Iterable[int], batch: Batch
    ) -> dict[SensitiveDataScanner, list[int]]:
        """Return those of `rows` that are kept and have no finding, by their rule's scanner."""
        verdicts, rows_by_rule = batch.verdicts, defaultdict(list)
        for row in rows:
            issues = verdicts.issues[row]
            # A kept row has this issue only if the policy or a reviewer lets its values through.
            is_exempt = issues and any(issue.code == SENSITIVE_DATA for issue in issues)
            if verdicts.action[row].kept and not is_exempt:
                rows_by_rule[verdicts.rule[row]].append(row)
        rows_by_scanner = defaultdict[SensitiveDataScanner, list[int]](list)
        for rule_name in rows_by_rule.keys() & self._scanners.keys():
            rows_by_scanner[self._scanners[rule_name]] += rows_by_rule[rule_name]
        return rows_by_scanner

    def handle_failure(self, batch: Batch) -> None:
        """Redact a failed `batch` with the merged scanner, as its rules may be unselected."""
        if self.search_names:
            batch.verdicts.sensitive_search = [self.scanner.config.name] * len(batch)
        if self.redaction_scanners:
            RedactionStep(self.scanner)(batch)


@dataclass(frozen=True)
class RedactionStep:
    """Redacts every row with `scanner`, whether or not the row's rule redacts."""

    scanner: SensitiveDataScanner

    def __call__(self, batch: Batch) -> None:
        _redact_rows(dict.fromkeys(range(len(batch)), self.scanner), batch)


def _merge_searches(searches: Sequence[ScannerConfig]) -> ScannerConfig:
    kind_lists, pattern_lists, allow_lists = zip(*searches, strict=True)
    return ScannerConfig(
        tuple(kind for kind in ALL_KINDS if any(kind in kinds for kinds in kind_lists)),
        tuple(sorted(set().union(*pattern_lists))),
        tuple(sorted(set(allow_lists[0]).intersection(*allow_lists))),
    )


def _find_sensitive_rows(scanner: SensitiveDataScanner, rows: list[int], batch: Batch) -> list[int]:
    """Return those of `rows` whose output record has a finding outside the judged text."""
    values = select_rows(batch.values, rows)
    judged_texts = TextBuffer.from_scan(batch.measurements.scan)
    indices = find_sensitive_records(scanner, values, judged_texts, np.array(rows))
    # The id may come from the Kafka key.
    ids = select_rows(batch.records.documents.declared_ids, rows)
    indices.update(
        scanner.find_sensitive_rows(TextBuffer.from_texts(f"id: {doc_id or ''}" for doc_id in ids))
    )
    return [rows[index] for index in indices]


def _build_redaction_issue(scanner: SensitiveDataScanner, fields: list[FieldFindings]) -> Issue:
    descriptions = (
        describe_field_finding(scanner, field, finding)
        for field in fields
        for finding in field.findings
    )
    count, locations = build_summary(descriptions, sum(len(field.findings) for field in fields))
    message = f"Sensitive data outside the indexed text was redacted: {locations}."
    return Issue(FIELDS_REDACTED, message, value=count)


def _redact_rows(
    scanners: Mapping[int, SensitiveDataScanner], batch: Batch
) -> dict[int, list[FieldFindings]]:
    """Redact the record, texts and verdict of each row in `scanners`, regardless of action.

    Return the findings outside the judged text, for each row that has any.
    """
    if not scanners:
        return {}
    records, verdicts, fields_by_row = batch.records, batch.verdicts, {}
    values, texts = batch.values.copy(), batch.documents.texts.copy()
    html_rows = set(batch.html_rows)
    for row, scanner in scanners.items():
        issues, clean_text = verdicts.issues[row], verdicts.clean_text[row]
        # Include the issue messages, which may list the record's field names.
        output_texts = [texts[row], clean_text or "", *(issue.message for issue in issues)]
        if values and records.json_objects[row] is not None:
            original_text = records.documents.texts[row]
            content = RecordContent(values[row], output_texts, original_text, row in html_rows)
            (values[row], output_texts, *_), fields = redact_record(scanner, content)
            if fields:
                fields_by_row[row] = fields
        else:
            output_texts = redact_texts(scanner, output_texts)
            if values and len(values[row]) <= MAX_RETAINED_BYTES:
                values[row] = redact_bytes(scanner, values[row])
        texts[row], verdicts.clean_text[row] = output_texts[0], clean_text and output_texts[1]
        messages = zip(issues, output_texts[2:], strict=True)
        verdicts.issues[row] = tuple(issue._replace(message=text) for issue, text in messages)
        if records.documents.declared_ids[row]:
            verdicts.doc_id[row] = mask_id(scanner, verdicts.doc_id[row])
    # A value may span several parts of a joined text, where the scan of each part misses it.
    for row in records.get_joined_rows() if values else ():
        if row in scanners:
            (text,) = redact_texts(scanners[row], [records.documents.texts[row]])
            if text != records.documents.texts[row]:
                values[row] = replace_parts(values[row], records.fields, text)
    batch.values, batch.documents = values, replace(batch.documents, texts=texts)
    return fields_by_row


def withhold_content(scanner: SensitiveDataScanner, batch: Batch) -> Batch:
    """Remove the records and texts from `batch`, keeping only the redacted document ids."""
    batch.values = [WITHHELD_RECORD] * len(batch.values)
    batch.documents = replace(batch.documents, texts=[""] * len(batch))
    batch.verdicts.doc_id = [mask_id(scanner, doc_id) for doc_id in batch.verdicts.doc_id]
    return batch
