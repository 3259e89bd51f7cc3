"""The settings of `serve`."""

from dataclasses import dataclass, field
from pathlib import Path

from stream_gate.kafka.connection import Connection
from stream_gate.pipeline.records import Fields
from stream_gate.policy.schema import TextFormat
from stream_gate.topics.names import Topics


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerSettings:
    """The options of `stream-gate serve`, documented in its `--help`. Timeouts are in seconds."""

    connection: Connection
    topics: Topics
    group: str
    http: tuple[str, int]
    policy: Path | None
    min_words: int | None
    shadow_policy: Path | None
    languages: str | None
    text_format: TextFormat | None
    allow_unvalidated_policy: bool
    all_signals: bool
    strip_boilerplate: bool
    exactly_once: bool
    accept_unusable_start: bool
    session_timeout: float
    stall_timeout: float
    drain_timeout: float
    record_timeout: float
    max_stale: float
    volatile_fields: tuple[str, ...]
    fields: Fields = field(default_factory=Fields)

    @property
    def rebalance_timeout(self) -> float:
        """The time allowed in a rebalance to deliver the in-flight batches."""
        return max(self.session_timeout, 30.0)

    @property
    def transaction_timeout(self) -> float:
        """The maximum time that a crashed worker's open transaction blocks downstream consumers."""
        return 2 * self.session_timeout
