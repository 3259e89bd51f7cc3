"""Settings shared by all review commands."""

from dataclasses import dataclass, field
from pathlib import Path

from stream_gate.kafka.connection import Connection
from stream_gate.pipeline.records import Fields
from stream_gate.sensitive.scanner import ScannerConfig
from stream_gate.topics.names import Topics


@dataclass(frozen=True, slots=True)
class ReviewSettings:
    """The Kafka connection, topics, field names and cache directory for review.

    `cache_dir` defaults to the user's cache directory. `searches` are the sensitive data searches
    of the policies passed on the command line.
    """

    connection: Connection
    topics: Topics = field(default_factory=Topics)
    fields: Fields = field(default_factory=Fields)
    cache_dir: Path | None = None
    searches: tuple[ScannerConfig, ...] = ()
    volatile_fields: tuple[str, ...] = ()

    @property
    def transactional_id(self) -> str:
        """The id shared by all reviewers of these topics. Only its latest producer can commit."""
        return f"{self.topics.prefix}.review"
