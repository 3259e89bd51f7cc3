"""The step that sets `keeps_previous` on stopped records that must not remove their document.

A stopped record removes its document from the index unless `keeps_previous` is set. It is set when
the record lacks the document's real content, so a failed re-crawl preserves the indexed version.
It is also set when a classifier only suspects that the text is garbled.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from stream_gate.core.verdict import Issue, QualityAction, Verdict
from stream_gate.inference.classifiers import NOT_FOUND_THRESHOLD
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.decoding.record_errors import DELETED, FAILED_FETCH, DeletionIssue
from stream_gate.policy.blocks import BlockedPage, Gates
from stream_gate.policy.rulesets import RuleSet

# The issue codes that mean that the document's real content was not available to judge.
CONTENT_UNAVAILABLE_CODES = frozenset(
    {"nothing_to_extract", "scoring_failed", "blocked_page", "extraction_failure"}
)
_CONTENT_UNAVAILABLE_SIGNALS = "blocked_page_probability", "extraction_failure_probability"
_NOT_FOUND_SIGNAL = "not_found_probability"
_NOT_FOUND_CODE_AND_SIGNAL = "blocked_page", _NOT_FOUND_SIGNAL
_DELETION_CODES = frozenset({DELETED, FAILED_FETCH, "missing_text"})


@dataclass(frozen=True)
class KeepsPreviousStep:
    """Sets `keeps_previous` on each stopped verdict whose content was unavailable."""

    rulesets: Sequence[RuleSet]

    def __call__(self, batch: Batch) -> None:
        verdicts, errors = batch.verdicts, batch.records.errors
        for row, issues in enumerate(verdicts.issues):
            if not issues or verdicts.action[row].kept:
                continue
            gates = self.rulesets[batch.rule_indices[row]].gates
            if row in errors:
                verdicts.keeps_previous[row] = not isinstance(errors[row], DeletionIssue) or None
            elif not _is_blank(batch, row) and any(
                _is_content_unavailable(issue, gates) for issue in issues
            ):
                if not (not_found_issue := _get_not_found_issue(batch, row, gates.blocked_page)):
                    verdicts.keeps_previous[row] = True
                elif not gates.blocked_page.action.kept:
                    # Delete only if the gate stops documents. One that passes or flags may have
                    # matched a ticket that quotes an error page.
                    verdicts.issues[row] = tuple(
                        not_found_issue if issue.code == not_found_issue.code else issue
                        for issue in issues
                    )
            elif verdicts.action[row] is QualityAction.QUARANTINE:
                verdicts.keeps_previous[row] = _is_doubtfully_garbled(batch, row, gates) or None


def is_deletion(verdict: Verdict) -> bool:
    """Return whether `verdict` means that the document was deleted, like a tombstone."""
    removes_document = not (verdict.action.kept or verdict.keeps_previous or verdict.removal_reason)
    return removes_document and has_deletion_issue(verdict.issues)


def has_deletion_issue(issues: Sequence[Issue]) -> bool:
    return any(
        issue.code in _DELETION_CODES or (issue.code, issue.signal) == _NOT_FOUND_CODE_AND_SIGNAL
        for issue in issues
    )


def _is_blank(batch: Batch, row: int) -> bool:
    """Return whether the record at `row` has a blank text, which removes its document."""
    text = batch.records.documents.texts[row]
    return not text or text.isspace()


def _is_content_unavailable(issue: Issue, gates: Gates) -> bool:
    if issue.code == "extraction_failure":  # Under a migrated policy, it must change nothing.
        return gates.extraction_failure.action is not QualityAction.PASS
    # Check the signal too, because a threshold on it replaces the gate.
    return issue.code in CONTENT_UNAVAILABLE_CODES or issue.signal in _CONTENT_UNAVAILABLE_SIGNALS


def _is_doubtfully_garbled(batch: Batch, row: int, gates: Gates) -> bool:
    gate = gates.garbled_text
    return (
        not gate.action.kept
        and any(issue.code == "garbled_text" for issue in batch.verdicts.issues[row])
        and batch.measurements["garbled_text_probability"].item(row) <= gate.reject_probability
    )


def _get_not_found_issue(batch: Batch, row: int, gate: BlockedPage) -> Issue | None:
    if batch.verdicts.word_count[row] is None:  # The document was not scored.
        return None
    threshold = max(NOT_FOUND_THRESHOLD, gate.reject_probability)
    if not (probability := batch.measurements[_NOT_FOUND_SIGNAL].item(row)) > threshold:
        return None
    message = f"It is {probability:.0%} likely to be a 'not found' page."
    return Issue("blocked_page", message, _NOT_FOUND_SIGNAL, round(probability, 3), max=threshold)
