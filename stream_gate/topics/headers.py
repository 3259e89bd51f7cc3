"""Encoding and parsing of the headers that the gate adds to a record."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from aiokafka import ConsumerRecord

from stream_gate.core.verdict import VerdictColumns, get_issue_codes
from stream_gate.kafka.output_records import Header
from stream_gate.kafka.schema_registry import VALUE_SCHEMA_HEADER
from stream_gate.topics.commit_metadata import is_topic_recreated

HEADER_PREFIX = "stream-gate-"
ACTION_HEADER = f"{HEADER_PREFIX}action"
SCORE_HEADER = f"{HEADER_PREFIX}score"
ISSUES_HEADER = f"{HEADER_PREFIX}issues"
POLICY_HEADER = f"{HEADER_PREFIX}policy"
POLICY_STATUS_HEADER = f"{HEADER_PREFIX}policy-status"
SOURCE_TOPIC_HEADER = f"{HEADER_PREFIX}source-topic"
SOURCE_PARTITION_HEADER = f"{HEADER_PREFIX}source-partition"
SOURCE_OFFSET_HEADER = f"{HEADER_PREFIX}source-offset"
SOURCE_TIMESTAMP_HEADER = f"{HEADER_PREFIX}source-timestamp"
SOURCE_TOPIC_ID_HEADER = f"{HEADER_PREFIX}source-topic-id"
ID_HEADER = f"{HEADER_PREFIX}id"
KEEPS_PREVIOUS_HEADER = f"{HEADER_PREFIX}keeps-previous"
INDEX_TOPIC_HEADER = f"{HEADER_PREFIX}index-topic"
# Marks a reprocessed duplicate, which has an earlier verdict with the same source position.
JUDGED_AGAIN_HEADER = f"{HEADER_PREFIX}judged-again"
# The input record's key, if the output has another. Indexers store a document under `KEY_HEADER`,
# so the index topic uses `SOURCE_KEY_HEADER`.
KEY_HEADER = f"{HEADER_PREFIX}key"
SOURCE_KEY_HEADER = f"{HEADER_PREFIX}source-key"
# These are present only if they differ from the defaults: see `Envelope`.
ROW_KEY_HEADER = f"{HEADER_PREFIX}row-key"
INDEX_KEY_HEADER = f"{HEADER_PREFIX}index-key"
INDEX_PARTITION_HEADER = f"{HEADER_PREFIX}index-partition"
# Marks a redelivered record whose decision no longer applies. The value is that decision's time.
REOPENED_HEADER = f"{HEADER_PREFIX}reopened"
# On a tombstone that no input record caused. The value is the `Status` of its document.
REMOVED_HEADER = f"{HEADER_PREFIX}removed"
# Used only on the repartition topic.
GROUP_HEADER = f"{HEADER_PREFIX}group"
OVERSIZED_HEADER = f"{HEADER_PREFIX}oversized"
# Used only on the decisions topic. The value is a `ReviewWrite`.
REVIEW_WRITE_HEADER = f"{HEADER_PREFIX}write"
# Used only on the quarantine topic: see `SurrogateKey`.
DOC_ID_HEADER = f"{HEADER_PREFIX}doc-id"
ERASED_HEADER = f"{HEADER_PREFIX}erased"
COPY_OF_HEADER = f"{HEADER_PREFIX}copy-of"


class SourcePosition(NamedTuple):
    """The position of the input record that an output came from.

    `timestamp` is in milliseconds, or -1. Offsets are comparable only within one `topic_id`, which
    is empty if unknown.
    """

    topic: str
    partition: int
    offset: int
    timestamp: int
    topic_id: str = ""

    def __str__(self) -> str:
        return f"{self.topic} partition {self.partition} offset {self.offset}"

    def is_after(self, other: SourcePosition) -> bool:
        """Compare with `other` by offset within one partition and topic id, else by timestamp."""
        if self.partition != other.partition or is_topic_recreated(self.topic_id, other.topic_id):
            return self.timestamp >= other.timestamp
        return self.offset > other.offset

    def to_dict(self) -> dict[str, object]:
        """Return the representation used in a pointer record."""
        return dict(zip(self._fields, self[:4], strict=False))

    def to_headers(self) -> list[Header]:
        return [
            *_build_partition_headers(self.topic, self.topic_id, self.partition),
            (SOURCE_OFFSET_HEADER, b"%d" % self.offset),
            (SOURCE_TIMESTAMP_HEADER, b"%d" % self.timestamp),
        ]

    @classmethod
    def from_record(cls, record: ConsumerRecord, topic_id: str = "") -> Self:
        timestamp = -1 if record.timestamp is None else record.timestamp
        return cls(record.topic, record.partition, record.offset, timestamp, topic_id)

    @classmethod
    def from_headers(cls, headers: Iterable[Header]) -> Self | None:
        """Parse `headers`. Return None for a record that the gate did not write."""
        values_by_name = {name: value for name, value in headers if value is not None}
        try:
            header_names = SOURCE_PARTITION_HEADER, SOURCE_OFFSET_HEADER, SOURCE_TIMESTAMP_HEADER
            partition, offset, timestamp = (int(values_by_name[name]) for name in header_names)
            topic = values_by_name[SOURCE_TOPIC_HEADER].decode()
            topic_id = values_by_name.get(SOURCE_TOPIC_ID_HEADER, b"").decode()
            return cls(topic, partition, offset, timestamp, topic_id)
        except KeyError, ValueError:
            return None


def strip_gate_headers(headers: Iterable[Header]) -> list[Header]:
    """Return `headers` without those that start with `HEADER_PREFIX`, or name a schema.

    This prevents a producer from forging a verdict. An output is JSON, whatever its input was.
    """
    return [
        header
        for header in headers
        if not header[0].lower().startswith((HEADER_PREFIX, VALUE_SCHEMA_HEADER))
    ]


def build_verdict_headers(verdicts: VerdictColumns) -> list[list[Header]]:
    """Return the headers for each of `verdicts`. Each distinct header is encoded once."""
    columns = (
        (ACTION_HEADER, verdicts.action),
        (SCORE_HEADER, verdicts.quality_score),
        (
            ISSUES_HEADER,
            [",".join(get_issue_codes(issues)) if issues else "" for issues in verdicts.issues],
        ),
        (POLICY_HEADER, verdicts.policy),
        (POLICY_STATUS_HEADER, verdicts.policy_status),
    )
    return list(map(list, zip(*(_build_header_column(*column) for column in columns), strict=True)))


def _build_header_column(name: str, values: Sequence[object]) -> Iterable[Header]:
    headers = {value: (name, str(value).encode()) for value in set(values)}
    return map(headers.__getitem__, values)


@lru_cache(maxsize=4096)
def _build_partition_headers(topic: str, topic_id: str, partition: int) -> list[Header]:
    values = {
        SOURCE_TOPIC_HEADER: topic,
        SOURCE_TOPIC_ID_HEADER: topic_id,
        SOURCE_PARTITION_HEADER: str(partition),
    }
    return [(name, value.encode()) for name, value in values.items() if value]
