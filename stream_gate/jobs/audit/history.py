"""The state of one document, and its history from the four output topics."""

import json
from collections.abc import Callable
from typing import Any

from aiokafka import ConsumerRecord

from stream_gate.jobs.audit.document_state import read_rows
from stream_gate.jobs.audit.topics import ProgressCallback, read_snapshots, take_snapshots
from stream_gate.kafka.connection import Connection
from stream_gate.pipeline.decoding.verdict_parser import parse_verdict
from stream_gate.sensitive.redaction import split_masked_id
from stream_gate.topics.headers import (
    ACTION_HEADER,
    ERASED_HEADER,
    ID_HEADER,
    KEEPS_PREVIOUS_HEADER,
    REOPENED_HEADER,
    SourcePosition,
)
from stream_gate.topics.identity import IdentityMode
from stream_gate.topics.names import Topics
from stream_gate.topics.routing import Envelope, resolve_row_key
from stream_gate.topics.state.row import Row, Status

# The `state` and `reason` of a document that left the index without a verdict that says so.
_REMOVALS = {
    Status.DELETED: ("deleted", "It was deleted."),
    Status.EXPIRED: ("expired", "Its updates failed for longer than --max-stale."),
}


def read_document_history(
    connection: Connection,
    topics: Topics,
    doc_id: str,
    on_progress: ProgressCallback | None = None,
    predicate: Callable[[ConsumerRecord], bool] | None = None,
) -> dict[str, Any]:
    """Return the current state of `doc_id`, and its verdicts, reviews and deletions, oldest first.

    `doc_id` may be masked. With `predicate`, only the records that it accepts are used, with the
    deletions and the row of their document.
    """
    snapshots = take_snapshots(connection, topics.action_topics)
    id_prefix, id_digest = split_masked_id(doc_id)
    # A record with any form of the id contains one of these.
    id_fragments = {id_digest.encode()} | {
        json.dumps(id_prefix, ensure_ascii=ensure_ascii)
        .removesuffix("" if id_prefix == doc_id else '"')
        .encode(errors="replace")
        for ensure_ascii in (True, False)
    }
    # A bare key may belong to a document that `predicate` rejects, from another input topic.
    record_keys: set[bytes | None] = (
        set() if predicate else {doc_id.encode(errors="surrogateescape")}
    )
    row_keys = {
        resolve_row_key(topics, key, SourcePosition(topic, 0, 0, 0))
        for key in record_keys
        for topic in topics.inputs
    }
    events, has_tombstones = [], False
    for record in read_snapshots(snapshots, on_progress):
        if record.value is None:
            has_tombstones = True
        elif any(fragment in record.value for fragment in id_fragments):
            verdict = parse_verdict(record.value)
            source = SourcePosition.from_headers(record.headers)
            if (
                verdict
                and source
                and split_masked_id(verdict.doc_id)[1] == id_digest
                and (not predicate or predicate(record))
            ):
                events.append(_build_event(record, source, verdict.to_dict()))
                envelope = Envelope.from_output(record)
                row_keys.add(envelope.get_row_key())
                if (
                    not predicate
                    and topics.identity is not IdentityMode.ID
                    and ID_HEADER not in dict(record.headers)
                ):
                    record_keys.add(envelope.key)
    # Tombstones have no document id, so they need a second pass after `record_keys` is complete.
    # Each tombstone is on all four topics. Read the quarantine topic, whose retention is unlimited.
    (quarantine_snapshot,) = (
        snapshot for snapshot in snapshots if snapshot.topic == topics.quarantine
    )
    for record in read_snapshots([quarantine_snapshot] if has_tombstones else [], on_progress):
        if record.value is not None:
            continue
        envelope = Envelope.from_output(record)
        if envelope.name is None or (
            envelope.key not in record_keys and envelope.get_row_key() not in row_keys
        ):
            continue
        # A tombstone with the ACTION header already has an event on the reject topic. One with the
        # ERASED header only removes a record from the quarantine topic.
        is_deletion = {ACTION_HEADER, ERASED_HEADER}.isdisjoint(dict(record.headers))
        if is_deletion and (source := SourcePosition.from_headers(record.headers)):
            keeps_previous = KEEPS_PREVIOUS_HEADER in dict(record.headers) or None
            events.append(
                _build_event(
                    record, source, {"action": "deleted", "keeps_previous": keeps_previous}
                )
            )

    events = _sort_events(events)
    rows = read_rows(connection, topics, set(filter(None, row_keys)))
    row = max(rows, key=lambda row: (row.status is Status.INDEXED, row.time), default=None)
    if not (events or row):
        return {"doc_id": doc_id, "state": None, "events": []}
    current_event = _find_current_event(events, row)
    return {
        "doc_id": doc_id,
        **_describe_state(current_event, row),
        "current": current_event,
        "events": events,
    }


def _find_current_event(events: list[dict[str, Any]], row: Row | None) -> dict[str, Any] | None:
    """Return the last of `events` that changed the index, or the last event if none did."""
    changes = [event for event in events if not event["keeps_previous"]]
    row_changes = [event for event in changes if row and event["source"] == row.source._asdict()]
    return next(reversed(row_changes or changes or events), None)


def _describe_state(event: dict[str, Any] | None, row: Row | None) -> dict[str, Any]:
    """Return the document's `state`, whether it is `indexed`, and the `reason`.

    `event` is its current event. `row` decides if it has seen a write to the index.
    """
    state = event and event["action"]
    is_indexed = bool(event and state in ("pass", "flag") and not event["keeps_previous"])
    reason = event and (event["removal_reason"] or _describe_event(event))
    is_current = bool(event and row and event["source"] == row.source._asdict())
    if row and row.status in _REMOVALS and (is_indexed or not is_current):
        is_indexed, (state, reason) = False, _REMOVALS[row.status]
    elif (
        row and not is_current and (not event or (row.index_write and row.index_write.offset >= 0))
    ):
        is_indexed = row.status is Status.INDEXED
        if event and not event["keeps_previous"]:  # Another document has taken its key.
            state, is_indexed = "replaced", False
        else:  # The verdict of its current version has expired.
            state = "indexed" if is_indexed else state or "stopped"
        reason = f"The current version for its key is from {row.source}."
    return {"state": state, "indexed": is_indexed, "reason": reason}


def _describe_event(event: dict[str, Any]) -> str:
    if event["action"] == "deleted":
        return _REMOVALS[Status.DELETED][1]
    review, codes = event["review"], ", ".join(issue["code"] for issue in event["issues"])
    author = "a reviewer" if review and not review.get("replayed") else "the policy"
    return f"It got {event['action']} from {author}{f' ({codes})' if codes else ''}."


def _build_event(
    record: ConsumerRecord, source: SourcePosition, verdict: dict[str, Any]
) -> dict[str, Any]:
    field_names = (
        "action",
        "quality_score",
        "issues",
        "policy",
        "keeps_previous",
        "removal_reason",
        "duplicate_of",
        "review",
    )
    return {
        **{name: verdict.get(name) for name in field_names},
        "reopened_after": (dict(record.headers).get(REOPENED_HEADER) or b"").decode(
            errors="replace"
        )
        or None,
        "source": source._asdict(),
        "output": {
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "timestamp": record.timestamp,
        },
    }


def _sort_events(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Sort `events` by source offset, with each verdict's reviews after it in time order.

    A document without a key may span partitions, which are ordered by source timestamp. A
    re-created topic sorts after the previous one, by output timestamp.
    """
    events = sorted(events, key=lambda event: event["output"]["timestamp"])
    is_single_partition = (
        len({(event["source"]["topic"], event["source"]["partition"]) for event in events}) == 1
    )
    topic_generations: dict[tuple[str, str], int] = {}
    for event in events:
        topic, topic_id = event["source"]["topic"], event["source"]["topic_id"]
        topic_generations.setdefault(
            (topic, topic_id), sum(topic_name == topic for topic_name, _ in topic_generations)
        )

    def get_sort_key(event: dict[str, Any]) -> tuple[int, int, int, str, bool]:
        source, review = event["source"], event["review"] or {}
        source_timestamp = 0 if is_single_partition else source["timestamp"]
        return (
            topic_generations[source["topic"], source["topic_id"]],
            source_timestamp,
            source["offset"],
            # A later delivery follows the reviews of the earlier one, whatever their clocks say.
            review.get("time", "") if review else event["reopened_after"] or "",
            not review,
        )

    # A reprocessed duplicate has the same sort key, so the stable sort keeps output timestamp
    # order.
    return sorted(events, key=get_sort_key)
