"""Reconciliation of a range of input offsets with the four output topics."""

import asyncio
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from aiokafka import ConsumerRecord, TopicPartition, errors

from stream_gate.core.errors import GateError, RefusalError
from stream_gate.core.verdict import QualityAction
from stream_gate.jobs.audit.document_state import capture_optional_topic, read_forwarded_sources
from stream_gate.kafka.connection import Connection
from stream_gate.pipeline.decoding.verdict_parser import parse_verdict
from stream_gate.topics.commit_metadata import filter_current_offsets, is_topic_recreated
from stream_gate.topics.headers import (
    COPY_OF_HEADER,
    ERASED_HEADER,
    JUDGED_AGAIN_HEADER,
    REMOVED_HEADER,
    SourcePosition,
)
from stream_gate.topics.names import Topics
from stream_gate.topics.snapshot import TopicSnapshot

# Arguments: the number of offsets read, and the total number of offsets.
ProgressCallback = Callable[[int, int], None]

_MAX_EXAMPLES = 20


@dataclass(frozen=True, slots=True)
class AuditScope:
    """The inclusive offset range to audit.

    If `last_offset` is None, each partition ends at the committed offset of `group`.
    """

    group: str
    partitions: tuple[int, ...] = ()
    first_offset: int = 0
    last_offset: int | None = None


@dataclass(slots=True)
class _PartitionOffsets:
    """The offsets of one input partition, and the source offsets that output records reference."""

    topic_id: str
    offsets: array[int] = field(default_factory=lambda: array("q"))
    timestamps: array[int] = field(default_factory=lambda: array("q"))
    document_offsets: array[int] = field(default_factory=lambda: array("q"))
    tombstone_offsets: array[int] = field(default_factory=lambda: array("q"))
    verdict_offsets: array[int] = field(default_factory=lambda: array("q"))
    # These distinguish erased records from missing ones: each input record's key hash, the last
    # source offset in quarantine for each key, and the offsets of outputs with an ERASED or COPY_OF
    # header.
    key_hashes: array[int] = field(default_factory=lambda: array("q"))
    last_offset_by_key: dict[int, int] = field(default_factory=dict)
    erased_offsets: array[int] = field(default_factory=lambda: array("q"))
    # The offsets of records that one worker has forwarded, and another has not yet committed.
    forwarded_offsets: array[int] = field(default_factory=lambda: array("q"))
    tombstone_offsets_by_topic: dict[str, array[int]] = field(
        default_factory=lambda: defaultdict(lambda: array("q"))
    )

    def add_input(self, record: ConsumerRecord) -> None:
        (self.tombstone_offsets if record.value is None else self.document_offsets).append(
            record.offset
        )
        self.offsets.append(record.offset)
        self.timestamps.append(SourcePosition.from_record(record).timestamp)
        self.key_hashes.append(hash(record.key))

    def exclude_erased(self, missing_offsets: Any) -> Any:
        def is_replaced(offset: int) -> bool:
            key_hash = self.key_hashes[bisect_left(self.offsets, offset)]
            return self.last_offset_by_key.get(key_hash, -1) > offset

        remaining_offsets = np.setdiff1d(missing_offsets, self.erased_offsets)
        return remaining_offsets[
            ~np.fromiter(map(is_replaced, remaining_offsets.tolist()), bool, len(remaining_offsets))
        ]

    def is_from_previous_topic(self, source: SourcePosition) -> bool:
        """Return whether `source` refers to a deleted topic that had the same name."""
        if source.topic_id and self.topic_id:
            return is_topic_recreated(source.topic_id, self.topic_id)
        index = bisect_left(self.offsets, source.offset)
        has_offset = index < len(self.offsets) and self.offsets[index] == source.offset
        return has_offset and self.timestamps[index] != source.timestamp


def reconcile_topics(
    connection: Connection,
    topics: Topics,
    scope: AuditScope,
    on_progress: ProgressCallback | None = None,
) -> dict[str, Any]:
    """Return the audit report for the input offsets in `scope`.

    Each document must be on exactly one output topic, and each tombstone on all four.
    """
    input_snapshots = [TopicSnapshot.capture(connection, topic) for topic in topics.inputs]
    topic_ids = {snapshot.topic: snapshot.topic_id for snapshot in input_snapshots}
    if repartition_snapshot := capture_optional_topic(connection, topics.repartition):
        topic_ids[topics.repartition] = repartition_snapshot.topic_id
    # Fetch committed offsets before output end offsets, so that the snapshots include the outputs
    # of every committed input.
    committed_offsets = _run_offset_request(
        _fetch_committed_offsets(connection, scope.group, topic_ids)
    )
    # Read these first, since a worker deletes each one once it has written its outputs.
    forwarded_sources = (
        read_forwarded_sources(connection, topics, committed_offsets)
        if repartition_snapshot
        else []
    )
    output_snapshots = take_snapshots(connection, topics.action_topics)
    scoped_snapshots = _apply_scope(input_snapshots, scope, committed_offsets)
    offset_ranges = {
        (snapshot.topic, partition): offset_range
        for snapshot in scoped_snapshots
        for partition, offset_range in snapshot.offsets.items()
    }
    partitions = {
        topic_partition: _PartitionOffsets(topic_ids[topic_partition[0]])
        for topic_partition in offset_ranges
    }
    counts: Counter[str] = Counter()
    quarantine_topic = topics.quarantine
    is_quarantine_compacted = next(
        snapshot.is_compacted for snapshot in output_snapshots if snapshot.topic == quarantine_topic
    )

    for position in forwarded_sources:
        if partition_offsets := partitions.get(position[:2]):
            partition_offsets.forwarded_offsets.append(position.offset)

    for record in read_snapshots([*scoped_snapshots, *output_snapshots], on_progress):
        if partition_offsets := partitions.get((record.topic, record.partition)):
            partition_offsets.add_input(record)
        elif (source := SourcePosition.from_headers(record.headers)) is None:
            counts["foreign"] += 1
        elif source[:2] in partitions and partitions[source[:2]].is_from_previous_topic(source):
            counts["earlier"] += 1
        elif partition_offsets := partitions.get(source[:2]):
            if is_quarantine_compacted and record.topic == quarantine_topic:
                key_hash = hash(record.key)
                partition_offsets.last_offset_by_key[key_hash] = max(
                    partition_offsets.last_offset_by_key.get(key_hash, -1), source.offset
                )
            if source.offset in offset_ranges[source[:2]]:
                counts[_register_output(partition_offsets, record, source.offset)] += 1

    report = _reconcile_offsets(partitions, topics)
    end_offsets = {
        (snapshot.topic, partition): offset_range.stop
        for snapshot in input_snapshots
        for partition, offset_range in snapshot.offsets.items()
    }
    return {
        "complete": not report["missing"]["count"],
        "ranges": [
            {
                "topic": topic,
                "partition": partition,
                "first": offset_range.start,
                "last": offset_range.stop - 1,
            }
            for (topic, partition), offset_range in offset_ranges.items()
            if offset_range
        ],
        **report,
        "actions": {action: counts[topics.get_action_topic(action)] for action in QualityAction},
        "reviewed": counts["reviewed"],
        "copies_judged_again": counts["judged_again"],
        "not_from_the_gate": counts["foreign"],
        "from_earlier_inputs": counts["earlier"],
        "offsets_after_range": sum(
            max(end_offsets[topic_partition] - offset_range.stop, 0)
            for topic_partition, offset_range in offset_ranges.items()
        ),
        "trimmed_topics": [
            snapshot.topic
            for snapshot in output_snapshots
            if any(offset_range.start for offset_range in snapshot.offsets.values())
        ],
    }


def take_snapshots(connection: Connection, names: Sequence[str]) -> list[TopicSnapshot]:
    """Return snapshots of the topics in `names`, extended to the log end offsets.

    A committed record may follow an open transaction, so the last stable offset is too low.
    """
    snapshots = []
    for topic in names:
        stable_snapshot = TopicSnapshot.capture(connection, topic)
        end_offsets = _run_offset_request(
            _fetch_end_offsets(
                connection,
                [TopicPartition(topic, partition) for partition in stable_snapshot.offsets],
            )
        )
        offsets = {
            partition: range(offset_range.start, end_offsets[topic, partition])
            for partition, offset_range in stable_snapshot.offsets.items()
        }
        snapshots.append(replace(stable_snapshot, offsets=offsets))
    return snapshots


def read_snapshots(
    snapshots: list[TopicSnapshot], on_progress: ProgressCallback | None
) -> Iterator[ConsumerRecord]:
    completed_count, total_count = 0, sum(snapshot.size for snapshot in snapshots)
    for snapshot in snapshots:
        for record, position in snapshot.iter_records():
            if on_progress:
                on_progress(completed_count + position, total_count)
            yield record
        completed_count += snapshot.size


def _register_output(
    partition_offsets: _PartitionOffsets, record: ConsumerRecord, offset: int
) -> str:
    """Add the source `offset` of `record` to `partition_offsets`, and return its counter name."""
    if any(header_name in (ERASED_HEADER, COPY_OF_HEADER) for header_name, _ in record.headers):
        partition_offsets.erased_offsets.append(offset)
        return "moved"
    if any(header_name == REMOVED_HEADER for header_name, _ in record.headers):
        return "removed"
    if record.value is None:
        partition_offsets.tombstone_offsets_by_topic[record.topic].append(offset)
        return "tombstone"
    if any(header_name == JUDGED_AGAIN_HEADER for header_name, _ in record.headers):
        return "judged_again"
    verdict = parse_verdict(record.value) if b'"review"' in record.value else None
    if verdict and verdict.review and (verdict.review.replayed or not verdict.review.reapplied):
        return "reviewed"
    partition_offsets.verdict_offsets.append(offset)
    return str(record.topic)


def _apply_scope(
    snapshots: list[TopicSnapshot],
    scope: AuditScope,
    committed_offsets: Mapping[tuple[str, int], int],
) -> list[TopicSnapshot]:
    if unknown_partitions := set(scope.partitions) - {
        partition for snapshot in snapshots for partition in snapshot.offsets
    }:
        cause = f"no input topic has a partition {min(unknown_partitions)}."
        raise RefusalError("partition_not_found", cause, "Check --partition.")
    if scope.last_offset is None and not {topic for topic, _ in committed_offsets} & {
        snapshot.topic for snapshot in snapshots
    }:
        cause = f"the group {scope.group!r} has no committed offsets on the input topics."
        raise RefusalError("group_not_found", cause, "Check --group, or give --to-offset.")
    scoped_snapshots = []
    for snapshot in snapshots:
        offsets = {}
        for partition, offset_range in snapshot.offsets.items():
            if partition in scope.partitions or not scope.partitions:
                stop = (
                    committed_offsets.get((snapshot.topic, partition), 0)
                    if scope.last_offset is None
                    else scope.last_offset + 1
                )
                start = max(offset_range.start, scope.first_offset)
                offsets[partition] = range(start, max(start, min(offset_range.stop, stop)))
        scoped_snapshots.append(replace(snapshot, offsets=offsets))
    return scoped_snapshots


def _reconcile_offsets(
    partitions: Mapping[tuple[str, int], _PartitionOffsets], topics: Topics
) -> dict[str, Any]:
    discrepancies: dict[str, Any] = {
        category: {"count": 0, "examples": []} for category in ("missing", "repeated")
    }

    def add_discrepancies(
        category: str, topic_partition: tuple[str, int], offsets: Any, tombstone_topic: str | None
    ) -> None:
        discrepancies[category]["count"] += len(offsets)
        discrepancies[category]["examples"] += [
            {
                "topic": topic_partition[0],
                "partition": topic_partition[1],
                "offset": offset,
                "tombstone_on": tombstone_topic,
            }
            for offset in offsets[
                : _MAX_EXAMPLES - len(discrepancies[category]["examples"])
            ].tolist()
        ]

    superseded_count = erased_count = 0
    for topic_partition, partition_offsets in partitions.items():
        verdict_offsets, counts = np.unique(partition_offsets.verdict_offsets, return_counts=True)
        accounted_offsets = np.union1d(verdict_offsets, partition_offsets.forwarded_offsets)
        unmatched_offsets = np.setdiff1d(partition_offsets.document_offsets, accounted_offsets)
        add_discrepancies(
            "missing",
            topic_partition,
            missing_offsets := partition_offsets.exclude_erased(unmatched_offsets),
            None,
        )
        erased_count += len(unmatched_offsets) - len(missing_offsets)
        add_discrepancies("repeated", topic_partition, verdict_offsets[counts > 1], None)
        superseded_count += len(
            np.setdiff1d(
                verdict_offsets,
                partition_offsets.document_offsets + partition_offsets.tombstone_offsets,
            )
        )
        # A tombstone whose key is too large to forward is quarantined with a verdict, like a
        # document.
        tombstone_offsets = np.setdiff1d(partition_offsets.tombstone_offsets, accounted_offsets)
        for topic in topics.action_topics:
            forwarded_offsets, counts = np.unique(
                partition_offsets.tombstone_offsets_by_topic[topic], return_counts=True
            )
            unmatched_offsets = np.setdiff1d(tombstone_offsets, forwarded_offsets)
            is_quarantine = topic == topics.quarantine
            add_discrepancies(
                "missing",
                topic_partition,
                partition_offsets.exclude_erased(unmatched_offsets)
                if is_quarantine
                else unmatched_offsets,
                topic,
            )
            add_discrepancies("repeated", topic_partition, forwarded_offsets[counts > 1], topic)
    return {
        "documents": sum(
            len(partition_offsets.document_offsets) for partition_offsets in partitions.values()
        ),
        "tombstones": sum(
            len(partition_offsets.tombstone_offsets) for partition_offsets in partitions.values()
        ),
        **discrepancies,
        "compacted_away": superseded_count,
        "erased": erased_count,
    }


def _run_offset_request(
    request: Coroutine[Any, Any, dict[tuple[str, int], int]],
) -> dict[tuple[str, int], int]:
    try:
        return asyncio.run(request)
    except errors.KafkaError as error:
        remedy = "Check the brokers, and the permission to describe the group, then try again."
        raise GateError("audit_failed", f"cannot read offsets: {error!r}.", remedy) from error


async def _fetch_committed_offsets(
    connection: Connection, group: str, topic_ids: Mapping[str, str]
) -> dict[tuple[str, int], int]:
    async with connection.open_admin_client() as admin:
        group_offsets = await admin.list_consumer_group_offsets(group)
    return filter_current_offsets(group_offsets, topic_ids)


async def _fetch_end_offsets(
    connection: Connection, partitions: list[TopicPartition]
) -> dict[tuple[str, int], int]:
    async with connection.create_consumer(isolation_level="read_uncommitted") as consumer:
        return dict(await consumer.end_offsets(partitions))
