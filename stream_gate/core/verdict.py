"""The `Verdict` type and its columnar batch form."""

from collections.abc import Iterator, Sequence
from dataclasses import MISSING, dataclass, fields
from enum import StrEnum
from operator import attrgetter
from typing import Any, NamedTuple, Self

VERDICT_KEY = "stream_gate"


class QualityAction(StrEnum):
    """The routing action for a document, in order of increasing severity."""

    PASS = "pass"
    FLAG = "flag"
    QUARANTINE = "quarantine"
    REJECT = "reject"

    @property
    def kept(self) -> bool:
        """Whether the action is pass or flag, so that the document is indexed."""
        return self in _KEPT_ACTIONS


ACTIONS = tuple(QualityAction)
_KEPT_ACTIONS = ACTIONS[:2]


class PolicyStatus(StrEnum):
    """The approval status of the policy that produced a verdict."""

    APPROVED = "approved"
    OVERRIDE_UNVALIDATED = "override_unvalidated"
    UNAPPROVED = "unapproved"
    UNRESOLVED = "unresolved"


class Issue(NamedTuple):
    """One reason for a verdict: a stable code, a message, and any measured value and limit."""

    code: str
    message: str
    signal: str | None = None
    value: int | float | None = None
    min: int | float | None = None
    max: int | float | None = None
    kind: str | None = None  # The kind of sensitive data.

    def to_dict(self) -> dict[str, Any]:
        return _to_sparse_dict(self)


class Review(NamedTuple):
    """A reviewer's override of the gate's action.

    `replayed` is set if the override came from replaying a policy. `reapplied` is set if the gate
    reused a reviewer's decision on an earlier delivery of the document.
    """

    gate_action: QualityAction
    reviewer: str
    time: str
    note: str = ""
    replayed: bool | None = None
    # Set if sensitive values were redacted from the record.
    redacted: bool | None = None
    reapplied: bool | None = None

    @property
    def is_manual(self) -> bool:
        """Whether a reviewer's decision set the action, and not only a replayed policy."""
        return bool(self.reapplied or not self.replayed)


@dataclass(slots=True)
class Verdict:
    """The gate's result for one document. A value that was not measured is None.

    Fields that have a default are serialised only when they are not None.
    """

    doc_id: str
    action: QualityAction
    quality_score: float
    issues: tuple[Issue, ...]
    word_count: int | None
    boilerplate_ratio: float | None
    language: str | None
    policy: str
    policy_status: PolicyStatus
    signals: dict[str, float] | None = None
    # "html" if the input was an HTML page, which is judged on `clean_text`.
    text_format: str | None = None
    clean_text: str | None = None
    # The number of words that cleaning removed, by kind of noise.
    removed: dict[str, int] | None = None
    rule: str | None = None
    keeps_previous: bool | None = None
    # Why a failed update removed its document from the index instead of keeping it.
    removal_reason: str | None = None
    sensitive_search: str | None = None
    duplicate_of: str | None = None
    similarity: float | None = None
    review: Review | None = None
    contamination: dict[str, Any] | None = None

    @property
    def codes(self) -> list[str]:
        """The distinct codes of `issues`, in order."""
        return get_issue_codes(self.issues)

    def get_judged_text(self, text: str) -> str:
        """Return `clean_text` if extraction or cleaning produced it, else `text`."""
        is_replaced = self.text_format or self.removed
        return self.clean_text if is_replaced and self.clean_text is not None else text

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON value of an output record's `stream_gate` key."""
        items = zip(VERDICT_FIELDS, _get_field_values(self), strict=True)
        return {
            name: to_json_value(value)
            for name, value in items
            if value is not None or name not in OPTIONAL_FIELDS
        }


VERDICT_FIELDS = tuple(field.name for field in fields(Verdict))
OPTIONAL_FIELDS = frozenset(field.name for field in fields(Verdict) if field.default is not MISSING)
_get_field_values = attrgetter(*VERDICT_FIELDS)


@dataclass(slots=True)
class VerdictColumns:
    """A batch of verdicts, with one list per `Verdict` field, in the same order."""

    doc_id: list[str]
    action: list[QualityAction]
    quality_score: list[float]
    issues: list[tuple[Issue, ...]]
    word_count: list[int | None]
    boilerplate_ratio: list[float | None]
    language: list[str | None]
    policy: list[str]
    policy_status: list[PolicyStatus]
    signals: list[dict[str, float] | None]
    text_format: list[str | None]
    clean_text: list[str | None]
    removed: list[dict[str, int] | None]
    rule: list[str | None]
    keeps_previous: list[bool | None]
    removal_reason: list[str | None]
    sensitive_search: list[str | None]
    duplicate_of: list[str | None]
    similarity: list[float | None]
    review: list[Review | None]
    contamination: list[dict[str, Any] | None]

    @classmethod
    def from_verdicts(cls, verdicts: Sequence[Verdict]) -> Self:
        return cls(*([getattr(verdict, name) for verdict in verdicts] for name in VERDICT_FIELDS))

    @classmethod
    def from_columns(cls, doc_ids: list[str], **columns: list[Any]) -> Self:
        """Build a batch from `doc_ids` and `columns`. Omitted columns are filled with None."""
        null_column: list[Any] = [None] * len(doc_ids)
        return cls(
            doc_ids, *[columns.get(name) or null_column.copy() for name in VERDICT_FIELDS[1:]]
        )

    @property
    def columns(self) -> tuple[list[Any], ...]:
        columns: tuple[list[Any], ...] = _get_field_values(self)
        return columns

    def __len__(self) -> int:
        return len(self.doc_id)

    def __iter__(self) -> Iterator[Verdict]:
        return map(Verdict, *self.columns, strict=True)

    def __getitem__(self, row: int) -> Verdict:
        return Verdict(*(column[row] for column in self.columns))

    def __setitem__(self, row: int, verdict: Verdict) -> None:
        for column, value in zip(self.columns, _get_field_values(verdict), strict=True):
            column[row] = value

    def extend(self, other: VerdictColumns) -> None:
        for column, values in zip(self.columns, other.columns, strict=True):
            column.extend(values)


def get_issue_codes(issues: Sequence[Issue]) -> list[str]:
    return list(dict.fromkeys([issue.code for issue in issues]))


def to_json_value(value: Any) -> Any:
    """Convert a `Verdict` field's `value` for JSON: issues and reviews become dicts."""
    if isinstance(value, Review):
        return _to_sparse_dict(value)
    return list(map(_to_sparse_dict, value)) if isinstance(value, tuple) else value


def _to_sparse_dict(record: Issue | Review) -> dict[str, Any]:
    return {
        name: value for name, value in zip(record._fields, record, strict=True) if value is not None
    }
