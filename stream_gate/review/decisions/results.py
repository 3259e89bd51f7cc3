"""The per-document result of a decision request."""

from enum import StrEnum
from typing import Any, NamedTuple

from stream_gate.topics.state.decision_record import Decision


class DecisionStatus(StrEnum):
    DONE = "done"
    ALREADY_DECIDED = "already_decided"
    SUPERSEDED = "superseded"
    UNVERIFIED = "unverified"
    TOO_LARGE = "too_large"
    NOT_FOUND = "not_found"
    NOT_POSSIBLE = "not_possible"
    NOT_SEARCHED = "not_searched"


class DecisionResult(NamedTuple):
    """The result for one document. `decision` is its current decision, from any reviewer."""

    id: str
    status: DecisionStatus
    decision: Decision | None = None
    doc_id: str | None = None

    def to_dict(self) -> dict[str, Any]:
        decision = self.decision and self.decision.to_public_dict()
        return {**self._asdict(), "reason": self.reason, "decision": decision}

    @property
    def reason(self) -> str:
        """The message that explains why no output was sent, or "" for `DONE`."""
        match self.status, self.decision:
            case DecisionStatus.ALREADY_DECIDED, Decision(
                outcome=outcome, reviewer=reviewer, time=time
            ):
                return f"Already {outcome} by {reviewer} at {time}."
            case DecisionStatus.SUPERSEDED | DecisionStatus.UNVERIFIED, Decision(note=note):
                return note
            case DecisionStatus.TOO_LARGE, _:
                return "The record is too large for the topic, or its original has expired."
            case DecisionStatus.NOT_FOUND, _:
                return "The document is not on that topic."
            case DecisionStatus.NOT_POSSIBLE, _:
                return "The record has no document to release, or no previous version to remove."
            case DecisionStatus.NOT_SEARCHED, _:
                return (
                    "The document could not be searched for sensitive data, so it cannot be "
                    "redacted. Pass the policy that judged it with --policy or --held-under."
                )
        return ""
