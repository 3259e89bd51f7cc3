"""Lookup of documents' rows and of forwarded records, as the workers see them."""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import replace

from aiokafka.errors import OffsetOutOfRangeError

from stream_gate.core.errors import GateError, RefusalError
from stream_gate.kafka.connection import Connection
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.names import Topics
from stream_gate.topics.snapshot import TopicSnapshot
from stream_gate.topics.state.row import (
    ReviewWrite,
    Row,
    decode_state,
    get_state_partition,
    parse_review_write,
)
from stream_gate.topics.state.transitions import apply_review

log = logging.getLogger(__name__)

_MAX_READ_ATTEMPTS = 20


def read_rows(connection: Connection, topics: Topics, row_keys: Collection[bytes]) -> list[Row]:
    """Return the rows that exist for `row_keys`, with review's writes applied."""
    if not (snapshot := capture_optional_topic(connection, topics.state)):
        return []
    partitions = {get_state_partition(key, len(snapshot.offsets)) for key in row_keys}
    offsets = {partition: snapshot.offsets[partition] for partition in partitions}
    rows: dict[bytes, Row | None] = {}
    for record, _ in replace(snapshot, offsets=offsets).iter_records():
        if record.key in row_keys:
            rows[record.key] = decode_state(Row, record.value or b"")
    decisions = capture_optional_topic(connection, topics.decisions) if rows else None
    # Apply the same writes as `DocumentStore` retains.
    writes: dict[tuple[bytes, bool], tuple[int, ReviewWrite]] = {}
    for record, _ in decisions.iter_records() if decisions else ():
        if (write := parse_review_write(record)) and write.row_key in rows:
            if write.is_kept:
                writes.pop((write.row_key, False), None)
            writes[write.row_key, bool(write.index_write)] = record.offset, write
    now = int(time.time() * 1000)
    for _, write in sorted(writes.values()):
        if row := rows[write.row_key]:
            rows[write.row_key] = apply_review(
                row, write, now, is_global=topics.is_global, has_index_topic=bool(topics.index)
            )
    return list(filter(None, rows.values()))


def read_forwarded_sources(
    connection: Connection, topics: Topics, committed_offsets: Mapping[tuple[str, int], int]
) -> list[SourcePosition]:
    """Return the input positions of the forwarded records after `committed_offsets`."""
    for remaining_attempts in reversed(range(_MAX_READ_ATTEMPTS)):
        snapshot = TopicSnapshot.capture(connection, topics.repartition)
        pending_offsets = {
            partition: range(
                max(offsets.start, committed_offsets.get((snapshot.topic, partition), 0)),
                offsets.stop,
            )
            for partition, offsets in snapshot.offsets.items()
        }
        try:
            records = replace(snapshot, offsets=pending_offsets).iter_records()
            sources = [SourcePosition.from_headers(record.headers) for record, _ in records]
            break
        except GateError as error:
            # A worker has deleted the records that were being read.
            if not (remaining_attempts and isinstance(error.__cause__, OffsetOutOfRangeError)):
                raise
    return list(filter(None, sources))


def capture_optional_topic(connection: Connection, topic: str) -> TopicSnapshot | None:
    """Return a snapshot of `topic`, or None if it does not exist or is not authorized."""
    try:
        return TopicSnapshot.capture(connection, topic)
    except RefusalError as error:
        if error.code == "not_authorized":
            log.warning("The result may be incomplete without Read permission on %s.", topic)
        elif error.code != "topic_not_found":
            raise
        return None
