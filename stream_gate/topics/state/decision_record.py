"""The record format of the decisions topic."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel

from stream_gate.core.digests import compute_sha256
from stream_gate.core.verdict import QualityAction, Verdict
from stream_gate.policy.checks import DOMAIN_CODES
from stream_gate.topics.headers import SourcePosition

MAX_NOTE_CHARS = 2000
CHECKPOINT_KEY = b"checkpoint"


class Outcome(StrEnum):
    RELEASED = "released"
    REJECTED = "rejected"
    REMOVED = "removed"  # Rejected, and the previous version was deleted from the index.
    REPLAYED = "replayed"
    SUPERSEDED = "superseded"
    # The only non-final outcome: the document is marked, and stays on its topic.
    UNVERIFIED = "unverified"


class DecisionSubject(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """The document and text that a decision applies to.

    `id` is set if it, and not `key`, identifies the document. `own_id` is the record's id field.
    `copy_at` is the topic, partition and offset of the reviewed record. `findings` is the result of
    `extract_findings` for its verdict. `is_copy` is true if that verdict named an original.
    """

    key: bytes | None
    id: bytes | None
    own_id: bytes | None
    text_digest: str | None
    source: SourcePosition
    copy_at: tuple[QualityAction, int, int]
    findings: dict[str, int] = {}
    is_copy: bool = False


class Decision(BaseModel, frozen=True):
    """A decision that moved one record from `origin` to `action`. `id` is its Kafka key.

    The output record has a new id, under which the decision can be overridden. `replaces` is true
    if it replaced a previous version that the gate had left in the index. `deleted` is true if the
    record was superseded by a deletion. `nonce` distinguishes equal decisions of two processes.
    """

    id: str
    doc_id: str
    outcome: Outcome
    action: QualityAction | None = None
    reviewer: str | None = None
    time: str
    note: str = ""
    origin: QualityAction | None = None
    redacted: bool = False
    replaces: bool = False
    deleted: bool = False
    subject: DecisionSubject | None = None
    nonce: str = ""

    @property
    def is_final(self) -> bool:
        return self.outcome is not Outcome.UNVERIFIED

    def to_public_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"subject", "nonce"})


class Checkpoint(BaseModel, frozen=True):
    """The progress of the search for newer versions in the input, so that no process repeats it.

    Each document below the offsets `held` was checked against the input below the offsets `inputs`.
    The results precede the checkpoint in the decisions topic.
    """

    held: dict[int, int] = {}
    inputs: list[tuple[str, int, int]] = []
    topic_ids: dict[str, str] = {}
    index_topic: str | None = None


def compute_record_id(topic: str, source: SourcePosition, reviewed_at: str | None) -> str:
    """Return an id that is stable across redeliveries of the input record `source` to `topic`.

    `reviewed_at` distinguishes the output of each review from the gate's.
    """
    identity = json.dumps([topic, *(source if source.topic_id else source[:4]), reviewed_at])
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def shorten_key(key: bytes | None) -> bytes | None:
    """Return `key` (a Kafka key or an id), or its SHA-256 digest if it exceeds 1024 bytes."""
    return hashlib.sha256(key).digest() if key and len(key) > 1024 else key


def extract_findings(verdict: Verdict) -> dict[str, int]:
    """Return the counts of domain and sensitive data issues in `verdict`.

    A release is reapplied only if there are no new findings.
    """
    return {
        issue.kind or issue.code: int(issue.value or 1)
        for issue in verdict.issues
        if issue.kind or issue.code in DOMAIN_CODES
    }


def has_new_findings(verdict: Verdict, findings: Mapping[str, int]) -> bool:
    """Return whether `verdict` has more of any finding than `findings`."""
    return any(count > findings.get(name, 0) for name, count in extract_findings(verdict).items())


def compute_text_digest(text: str) -> str:
    return compute_sha256(text.encode(errors="surrogatepass"))


def format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
