"""The pure functions from a document's row and an event to its next row.

An event is an input record (`apply_record`), a write by review (`apply_review`), or the passing of
time (`apply_time`). No function modifies its arguments or reads a clock.
"""

from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from stream_gate.topics.commit_metadata import is_topic_recreated
from stream_gate.topics.erasure.retention import DAY_MS
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.state.field_digests import has_same_fields
from stream_gate.topics.state.row import (
    MAX_STORED_KEY_BYTES,
    HeldCopy,
    Location,
    ReviewWrite,
    Row,
    Status,
    hash_partition,
)

DELETED_ROW_RETENTION_MS = 30 * DAY_MS
# A timestamp that is further in the future is treated as unknown.
_MAX_CLOCK_SKEW_MS = 60_000
MAX_HELD_COPIES, _MAX_WATERMARKS = 8, 32


class EventKind(Enum):
    KEPT = auto()
    STOPPED = auto()
    DELETED = auto()
    FAILED = auto()  # The record lacks the document's text.
    UNCHANGED = auto()  # The record lacks the text because the text is unchanged.


class Event(NamedTuple):
    """A judged input record.

    `index_key` and `index_partition` apply unless the row has its own. `reviewed_source` is the
    version that a reviewer decided on, if that decision was applied to this record.
    """

    kind: EventKind
    source: SourcePosition
    policy: str = ""
    fields: bytes | None = None
    record_id_hash: int = 0
    table_hash: int = 0
    index_key: bytes | None = None
    index_partition: int = 0
    is_quarantined: bool = False
    reviewed_source: SourcePosition | None = None
    is_reopened: bool = False


class Effect(Enum):
    """What an event does to the index."""

    WRITE = auto()  # Write the version, or a tombstone if it is stopped or deleted.
    REMOVE = auto()  # Write a tombstone, although no version was stopped or deleted.
    KEEP = auto()
    SUPERSEDED = auto()  # Nothing, because a later event has been applied.


class Transition(NamedTuple):
    """The next row, or None to purge it, and the quarantined records to erase.

    A new `Location` or `HeldCopy` in `row` is a placeholder, which the writer of the outputs fills.
    """

    row: Row | None
    effect: Effect
    erased_copies: tuple[HeldCopy, ...] = ()


_STATUS_BY_KIND = {
    EventKind.KEPT: Status.INDEXED,
    EventKind.STOPPED: Status.STOPPED,
    EventKind.DELETED: Status.DELETED,
}


def apply_record(
    row: Row | None, event: Event, now: int, *, is_global: bool, truncation: Row | None = None
) -> Transition:
    """Apply `event` at the time `now`.

    `is_global` is set if a key means one document in all input topics. `truncation` is the row of
    the last truncation of the document's table.
    """
    # Documents that share a key also share a row. They replace each other in order of arrival.
    previous = row if row and is_same_document(row, event, is_global) else None
    if truncation and _is_superseded(truncation, event, now):
        return Transition(row, Effect.SUPERSEDED)
    is_late = previous is not None and _is_superseded(previous, event, now)
    if previous and is_late and not _precedes_failed_update(previous, event):
        return Transition(row, Effect.SUPERSEDED)

    held_copies = previous.held_copies if previous else ()
    erased_copies: tuple[HeldCopy, ...] = ()
    if status := _STATUS_BY_KIND.get(event.kind):
        if held_copies:
            # The copy that a reviewer decided on has the same text, and is the label's source.
            erased_copies = tuple(
                copy for copy in held_copies if copy.source != event.reviewed_source
            )
            held_copies = tuple(copy for copy in held_copies if copy not in erased_copies)
    elif row and (row.status is Status.DELETED or has_same_fields(row.fields, event.fields)):
        return Transition(_keep_version(row, event, now), Effect.KEEP)
    else:
        status = Status.FIELDS_CHANGED if row else Status.NEVER_READ

    is_version = event.kind in (EventKind.KEPT, EventKind.STOPPED)
    next_row = Row(
        status=status,
        source=event.source,
        time=_get_trusted_time(event.source, now, now if status is Status.DELETED else -1),
        since=now if status is Status.DELETED or is_late else 0,
        policy=event.policy,
        fields=None if status is Status.DELETED else event.fields,
        record_id_hash=event.record_id_hash,
        table_hash=event.table_hash,
        index_key=row.index_key if row else None,
        index_partition=row.index_partition if row else event.index_partition,
        index_write=Location(),
        text=Location() if is_version else None,
        held_copies=_add_held_copy(held_copies, event),
        watermarks=_update_watermarks(previous, event.source) if previous else (),
        is_reviewed=event.reviewed_source is not None,
        is_reopened=event.is_reopened,
    )
    if previous and is_version and previous.source == event.source:
        # The same version was judged again, possibly from a redacted copy.
        next_row.time = previous.time
        next_row.since = 0 if previous.status is Status.DELETED else previous.since
        next_row.fields = previous.fields if event.fields is None else event.fields
        next_row.record_id_hash = previous.record_id_hash
    if status is Status.INDEXED and next_row.index_key is None:
        next_row.index_key = _limit_key(event.index_key)
    effect = Effect.WRITE if event.kind in _STATUS_BY_KIND else Effect.REMOVE
    return Transition(next_row, effect, erased_copies)


def apply_review(
    row: Row, write: ReviewWrite, now: int, *, is_global: bool, has_index_topic: bool
) -> Row:
    """Return `row` after review's `write`. Applying a write again has no effect.

    A write that leaves the index unchanged has no order relative to the row, so it must not be
    applied again after a later write that `is_kept`.
    """
    held_copies = row.held_copies
    if write.held_copy and write.source == row.source and write.held_copy not in held_copies:
        held_copies = (*held_copies, write.held_copy)
    if not write.index_write:
        if write.source != row.source or (write.is_kept and has_index_topic):
            return row
        if row.is_reopened and row.status is Status.INDEXED:
            return row
        if not has_index_topic and row.status in (Status.INDEXED, Status.STOPPED):
            return replace(
                row,
                status=Status.INDEXED if write.is_kept else Status.STOPPED,
                policy=write.policy,
                index_key=write.index_key if row.index_key is None else row.index_key,
                text=write.text,
                held_copies=held_copies,
                is_reviewed=write.is_reviewed,
            )
        if row.status is Status.INDEXED and write.is_reviewed:
            # The gate indexed this version again while the reviewer was rejecting it.
            return replace(row, status=Status.STOPPED, is_reviewed=True, needs_repair=True)
        is_reviewed = row.is_reviewed or write.is_reviewed
        return replace(row, held_copies=held_copies, is_reviewed=is_reviewed)
    last_write = row.index_write
    if (
        last_write
        and last_write.topic_hash == write.index_write.topic_hash
        and last_write.partition == write.index_write.partition
        and last_write.offset >= write.index_write.offset
    ):
        return row
    event = Event(EventKind.KEPT, write.source, record_id_hash=write.record_id_hash)
    is_same = is_same_document(row, event, is_global)
    if is_same and _is_superseded(row, event, now):
        index_key = _limit_key(write.index_key) if row.index_key is None else row.index_key
        return replace(row, index_key=index_key, needs_repair=True)
    is_same_version = write.source == row.source
    return replace(
        row,
        status=Status.INDEXED if write.is_kept else Status.STOPPED,
        source=write.source,
        time=row.time if is_same_version else _get_trusted_time(write.source, now, -1),
        since=row.since if is_same_version and row.status is not Status.DELETED else 0,
        policy=write.policy,
        fields=row.fields if is_same else None,
        record_id_hash=row.record_id_hash if is_same else write.record_id_hash,
        index_key=_limit_key(write.index_key) if write.is_kept else row.index_key,
        index_partition=write.index_write.partition,
        index_write=write.index_write,
        text=write.text,
        held_copies=held_copies,
        watermarks=_update_watermarks(row, write.source),
        is_reviewed=write.is_reviewed,
        needs_repair=False,
    )


def get_due_time(row: Row, max_stale_ms: int) -> int | None:
    """Return the time at which `apply_time` changes `row`, or None if it never does."""
    if row.needs_repair:
        return 0
    if not row.since:
        return None
    if row.status is Status.DELETED:
        return row.since + DELETED_ROW_RETENTION_MS
    return row.since + max_stale_ms if row.status is Status.INDEXED else None


def apply_time(row: Row, now: int, max_stale_ms: int, truncation: Row | None) -> Transition:
    """Apply what is due at the time `now`, and the `truncation` of the document's table.

    The effect `WRITE` means that the record at `row.text` must be written to the index again.
    """
    event = Event(EventKind.KEPT, row.source)
    if truncation and row.status is not Status.DELETED and _is_superseded(truncation, event, now):
        deleted_row = replace(
            remove_version(row, Status.DELETED),
            source=truncation.source,
            time=truncation.time,
            since=now,
            fields=None,
            text=None,
            held_copies=(),
            watermarks=_update_watermarks(row, truncation.source),
        )
        return Transition(deleted_row, Effect.REMOVE, row.held_copies)
    due_time = get_due_time(row, max_stale_ms)
    if due_time is None or due_time > now:
        return Transition(row, Effect.KEEP)
    if row.needs_repair and row.status is Status.INDEXED:
        next_row = replace(row, index_write=Location(), text=Location(), needs_repair=False)
        return Transition(next_row, Effect.WRITE)
    if row.needs_repair:
        return Transition(remove_version(row, row.status), Effect.REMOVE)
    if row.status is Status.DELETED:
        return Transition(None, Effect.KEEP)
    return Transition(remove_version(row, Status.EXPIRED), Effect.REMOVE)


def remove_version(row: Row, status: Status) -> Row:
    """Return `row` with `status`, after a tombstone on the index topic."""
    return replace(row, status=status, index_write=Location(), needs_repair=False)


def is_same_document(row: Row, event: Event, is_global: bool) -> bool:
    has_other_id = event.record_id_hash and row.record_id_hash not in (0, event.record_id_hash)
    return not has_other_id and (is_global or row.source.topic == event.source.topic)


def _is_superseded(row: Row, event: Event, now: int) -> bool:
    """Return whether `event` precedes the record that `row` describes.

    Order is by offset within a partition, and by timestamp across partitions. A deletion wins if
    the timestamps are equal or one is unknown.
    """
    source, row_source = event.source, row.source
    if source.topic == row_source.topic:
        if is_topic_recreated(source.topic_id, row_source.topic_id):
            return False
        if source.partition == row_source.partition:
            # Without topic ids, only a later timestamp shows that the topic was re-created.
            if not source.topic_id and source.timestamp > row_source.timestamp:
                return False
            if source.offset == row_source.offset:
                return row.status is Status.EXPIRED
            return source.offset < row_source.offset
    if row.watermarks and source.offset <= dict(row.watermarks).get(hash_partition(source), -1):
        return True
    time = _get_trusted_time(source, now, -1)
    if row.status is Status.DELETED and event.kind is not EventKind.DELETED:
        return time <= row.time
    return 0 <= time < row.time


def _precedes_failed_update(row: Row, event: Event) -> bool:
    """Return whether `event` is a version that the failed updates in `row` would have kept."""
    return (
        row.status is Status.NEVER_READ
        and event.kind in (EventKind.KEPT, EventKind.STOPPED)
        and has_same_fields(event.fields, row.fields)
    )


def _keep_version(row: Row, event: Event, now: int) -> Row:
    since = row.since
    if row.status is Status.INDEXED:
        since = 0 if event.kind is EventKind.UNCHANGED else since or now
    if since == row.since and not event.is_quarantined:
        return row
    return replace(row, since=since, held_copies=_add_held_copy(row.held_copies, event))


def _add_held_copy(copies: tuple[HeldCopy, ...], event: Event) -> tuple[HeldCopy, ...]:
    if not event.is_quarantined:
        return copies
    copies = (*(copy for copy in copies if copy.source != event.source), HeldCopy(event.source))
    # Only failed updates accumulate. The first copy may be the current version.
    return copies if len(copies) <= MAX_HELD_COPIES else (copies[0], *copies[2:])


def _update_watermarks(row: Row, source: SourcePosition) -> tuple[tuple[int, int], ...]:
    """Return the watermarks of `row` after the record at `source` replaces its own."""
    if row.source[:2] == source[:2] or not source.topic_id:
        return row.watermarks
    offsets = dict(row.watermarks) | {hash_partition(row.source): row.source.offset}
    offsets.pop(hash_partition(source), None)
    return tuple(offsets.items())[-_MAX_WATERMARKS:]


def _get_trusted_time(source: SourcePosition, now: int, default: int) -> int:
    return source.timestamp if 0 <= source.timestamp <= now + _MAX_CLOCK_SKEW_MS else default


def _limit_key(key: bytes | None) -> bytes | None:
    return key if key is not None and len(key) <= MAX_STORED_KEY_BYTES else None
