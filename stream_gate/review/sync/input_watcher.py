"""Watches the input for newer versions of open documents, even before the gate consumes them.

Invariant for each watched partition: every open document from it that has a key or an id has been
compared with all later records below `next_offset`, or is marked unverified.

The input is read ahead of the gate, so a newer version can be read before the older one is
quarantined. The SQLite table "versions" therefore stores the slots from `min_offset` to
`next_offset`. A document from below `min_offset`, which occurs only if the gate reprocesses its
input, rewinds the watch.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from aiokafka import ConsumerRecord, TopicPartition

from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.decoding.json_parser import JsonObject
from stream_gate.pipeline.decoding.record_errors import TEXT_UNCHANGED
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.review.store.record_store import ItemRow, RecordStore
from stream_gate.review.sync.cluster import InputPartition
from stream_gate.review.sync.version_tracker import (
    DocumentVersion,
    VersionEffect,
    VersionTracker,
    build_same_document_sql,
    get_version_effect,
)
from stream_gate.topics.commit_metadata import is_topic_recreated
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.identity import IdentityMode, extract_key_id, extract_record_ids
from stream_gate.topics.state.decision_record import Checkpoint
from stream_gate.topics.state.field_digests import FieldDigester, has_same_fields

_PARTITION_CONDITION = "input = ? AND partition = ?"
_WATCHED_ITEMS_SQL = "FROM items WHERE open AND slot NOT NULL AND input = ? AND input_partition = ?"


class _WatchState(NamedTuple):
    next_offset: int
    min_offset: int
    max_item_offset: int
    topic_id: str


class InputWatcher:
    """Watches input partitions. The pipeline distinguishes a new version from a failed fetch."""

    def __init__(
        self,
        store: RecordStore,
        version_tracker: VersionTracker,
        get_pipeline: Callable[[], Pipeline],
    ) -> None:
        self._store = store
        self._execute = store.database.execute
        self._version_tracker = version_tracker
        self._get_pipeline = get_pipeline
        self._digester = FieldDigester(
            store.settings.fields, store.settings.volatile_fields, lambda: get_pipeline().scanner
        )

    def get_positions(self) -> dict[TopicPartition, int]:
        """Return the next offset to read for each watched partition."""
        rows = self._execute("SELECT input, partition, next FROM watches")
        return {TopicPartition(topic, partition): position for topic, partition, position in rows}

    def get_topic_ids(self) -> dict[str, str]:
        return dict(
            self._execute("SELECT input, topic_id FROM watches WHERE topic_id != ''").fetchall()
        )

    def remove_idle_watches(self) -> None:
        """Delete the watches of partitions that have no open items."""
        for topic_partition in self.get_positions():
            if not self._execute(f"SELECT 1 {_WATCHED_ITEMS_SQL}", topic_partition).fetchone():
                self._delete_watch(topic_partition)

    def import_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Replace all watches with those of `checkpoint`. It must cover every cached document."""
        self._execute("DELETE FROM watches")
        self._execute("DELETE FROM versions")
        for topic, partition, position in checkpoint.inputs:
            watch = _WatchState(position, position, -1, checkpoint.topic_ids.get(topic, ""))
            self._save_watch(TopicPartition(topic, partition), watch)

    def watch_item(
        self, item: ItemRow, input_partition: InputPartition, *, is_verified: bool
    ) -> None:
        """Start watching for newer versions of `item`.

        `is_verified` is True if an imported checkpoint covers it.
        """
        topic_partition = TopicPartition(item["input"], item["input_partition"])
        offset_range = input_partition.offset_range
        # If the topic was recreated, every record in it is newer than `item`.
        is_from_deleted_topic = is_topic_recreated(
            item["effective_input_id"], input_partition.topic_id
        )
        offset = -1 if is_from_deleted_topic else item["input_offset"]
        if (watch := self._load_watch(topic_partition)) and is_topic_recreated(
            watch.topic_id, input_partition.topic_id
        ):
            self.resume_watch(topic_partition, input_partition)
            watch, is_verified = self._load_watch(topic_partition), False
        is_uncovered = not watch or (offset + 1 < watch.min_offset and not is_verified)
        has_offset_gap = is_uncovered and not offset_range.start <= offset + 1 <= offset_range.stop
        if has_offset_gap or (is_from_deleted_topic and not is_verified):
            self._version_tracker.mark_unverified(item)
        if not watch or is_uncovered:
            start = min(
                max(offset + 1, offset_range.start),
                watch.min_offset if watch else offset_range.stop,
            )
            watch = _WatchState(
                start, start, watch.max_item_offset if watch else offset, input_partition.topic_id
            )
        self._save_watch(
            topic_partition, watch._replace(max_item_offset=max(watch.max_item_offset, offset))
        )
        self._execute(
            f"UPDATE versions SET due = 1 WHERE ({build_same_document_sql(item['payload_id'])}) "
            "AND +partition = :partition AND +offset > :offset",
            {
                "slot": item["slot"],
                "payload_id": item["payload_id"],
                "partition": topic_partition[1],
                "offset": offset,
            },
        )

    def get_pending_rechecks(self) -> list[tuple[TopicPartition, int]]:
        """Return the positions of records that were read before an older version was cached.

        Pass each to `recheck_record`.
        """
        rows = self._execute("SELECT DISTINCT input, partition, offset FROM versions WHERE due")
        return [(TopicPartition(topic, partition), offset) for topic, partition, offset in rows]

    def recheck_record(
        self, topic_partition: TopicPartition, offset: int, record: ConsumerRecord | None
    ) -> None:
        watch = self._load_watch(topic_partition)
        condition = f"{_PARTITION_CONDITION} AND offset = ?"
        if watch and record:
            self._apply_versions([record], watch.topic_id)
        else:  # The record has expired, so its effect is unknown.
            slots_query = f"SELECT slot FROM versions WHERE {condition}"
            query = f"SELECT * FROM items WHERE open AND slot IN ({slots_query})"
            for item in self._execute(query, (*topic_partition, offset)).fetchall():
                self._version_tracker.mark_unverified(item)
        self._execute(f"UPDATE versions SET due = 0 WHERE {condition}", (*topic_partition, offset))

    def scan_records(
        self, topic_partition: TopicPartition, records: Sequence[ConsumerRecord], end_offset: int
    ) -> None:
        """Process the input `records` from the watch's `next_offset` up to `end_offset`."""
        watch = self._load_watch(topic_partition)
        assert watch
        rows = [
            (
                *topic_partition,
                version.source.offset,
                slot,
                self._version_tracker.get_distinct_id(version.payload_id),
            )
            for version in self._apply_versions(records, watch.topic_id)
            if version.source.offset > watch.max_item_offset
            for slot in version.slots
        ]
        self._store.database.executemany("REPLACE INTO versions VALUES (?, ?, ?, ?, ?, 0)", rows)
        min_offset = max(watch.min_offset, min(watch.max_item_offset + 1, end_offset))
        self._execute(
            f"DELETE FROM versions WHERE {_PARTITION_CONDITION} AND offset < ?",
            (*topic_partition, min_offset),
        )
        self._save_watch(
            topic_partition, watch._replace(next_offset=end_offset, min_offset=min_offset)
        )

    def resume_watch(
        self, topic_partition: TopicPartition, input_partition: InputPartition
    ) -> range:
        """Return the unread offset range of `topic_partition`.

        If unread records have expired or the topic was recreated, mark the affected items
        unverified.
        """
        watch, offset_range = self._load_watch(topic_partition), input_partition.offset_range
        assert watch
        is_recreated = (
            is_topic_recreated(watch.topic_id, input_partition.topic_id)
            or watch.next_offset > offset_range.stop
        )
        if not is_recreated and offset_range.start <= watch.next_offset:
            self._save_watch(
                topic_partition, watch._replace(topic_id=input_partition.topic_id or watch.topic_id)
            )
            return range(watch.next_offset, offset_range.stop)
        for item in self._execute(f"SELECT * {_WATCHED_ITEMS_SQL}", topic_partition).fetchall():
            if is_recreated or item["input_offset"] + 1 < offset_range.start:
                self._version_tracker.mark_unverified(item)
        if is_recreated:  # Items with no topic id are also from the deleted topic.
            condition = "input = ? AND input_partition = ? AND effective_input_id = ''"
            self._execute(
                f"UPDATE items SET effective_input_id = 'earlier' WHERE {condition}",
                topic_partition,
            )
        self._delete_watch(topic_partition)
        self._save_watch(
            topic_partition,
            _WatchState(offset_range.start, offset_range.start, -1, input_partition.topic_id),
        )
        return offset_range

    def _apply_versions(
        self, records: Sequence[ConsumerRecord], topic_id: str
    ) -> list[DocumentVersion]:
        non_tombstones = [record for record in records if record.value is not None]
        fields = self._store.settings.fields
        decoded = decode_records(
            [record.value for record in non_tombstones],
            fields,
            [record.key for record in non_tombstones],
        )
        row_by_offset = {record.offset: row for row, record in enumerate(non_tombstones)}
        payload_ids = extract_record_ids(decoded, [record.key for record in non_tombstones])
        rows = [row_by_offset.get(record.offset) for record in records]
        versions = [
            DocumentVersion(
                SourcePosition.from_record(record, topic_id),
                record.key,
                (None if row is None else payload_ids[row]) or self._get_key_id(record.key),
            )
            for record, row in zip(records, rows, strict=True)
        ]
        occupied_slots = self._version_tracker.find_occupied_slots(versions)
        for version, row in zip(versions, rows, strict=True):
            if occupied_slots.isdisjoint(version.slots):
                continue
            if row is None:
                self._version_tracker.apply_version(
                    version, VersionEffect.DELETES, is_current_input=True
                )
            elif older_items := self._version_tracker.find_older_items(
                version, is_deletion=False, is_current_input=True
            ):
                (verdict,) = self._get_pipeline().run(decoded.select_rows([row])).verdicts
                effect = get_version_effect(verdict)
                if effect is VersionEffect.KEEPS_PREVIOUS and (
                    TEXT_UNCHANGED in verdict.codes
                    or self._has_changed_field(decoded.rows[row], older_items)
                ):
                    effect = VersionEffect.REPLACES
                self._version_tracker.apply_version(version, effect, is_current_input=True)
        return versions

    def _get_key_id(self, key: bytes | None) -> bytes | None:
        settings = self._store.settings
        is_identified_by_id = settings.topics.identity is IdentityMode.ID
        return extract_key_id(key, settings.fields) if is_identified_by_id else None

    def _has_changed_field(self, failed_row: JsonObject | None, items: Sequence[ItemRow]) -> bool:
        """Return whether the failed update `failed_row` changes a field of one of `items`."""
        failed_fields = self._digester.digest_fields(failed_row)
        records = filter(None, (self._store.get_record(item["id"]) for item in items))
        rows = [record.decoded.rows[0] for record in records if record.document]
        stored_fields = (
            map(self._digester.digest_fields, rows)
            if self._store.action.kept
            else self._digester.digest_nonsensitive_fields(rows)
        )
        return not all(has_same_fields(fields, failed_fields) for fields in stored_fields)

    def _load_watch(self, topic_partition: TopicPartition) -> _WatchState | None:
        columns = "next, min_offset, max_item_offset, topic_id"
        query = f"SELECT {columns} FROM watches WHERE {_PARTITION_CONDITION}"
        row = self._execute(query, topic_partition).fetchone()
        return _WatchState(*row) if row else None

    def _save_watch(self, topic_partition: TopicPartition, watch: _WatchState) -> None:
        self._execute("REPLACE INTO watches VALUES (?, ?, ?, ?, ?, ?)", (*topic_partition, *watch))

    def _delete_watch(self, topic_partition: TopicPartition) -> None:
        self._execute(f"DELETE FROM watches WHERE {_PARTITION_CONDITION}", topic_partition)
        self._execute(f"DELETE FROM versions WHERE {_PARTITION_CONDITION}", topic_partition)
