"""A worker's rows: its partitions of the state topic, with its in-flight writes and review's.

A batch stages its rows at once, so that the next batch sees them. They enter the on-disk cache
when the batch is delivered. Review does not write rows. Each decision says what it wrote, and every
reader of the state applies that to its own copy of the row.

Only the processor thread uses the store.
"""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from stream_gate.kafka.output_records import OutputRecord
from stream_gate.runtime.temporary_database import open_temporary_database
from stream_gate.topics.routing import Router
from stream_gate.topics.state.row import (
    Location,
    ReviewWrite,
    Row,
    decode_state,
    encode_state,
    get_state_partition,
)
from stream_gate.topics.state.row_cache import RowCache
from stream_gate.topics.state.transitions import apply_review

# For each row: review's last write to the index, and its last other write unless a release
# follows it.
_SCHEMA = """
CREATE TABLE writes (
    position INTEGER PRIMARY KEY, row_key BLOB, changes_index INTEGER, key_hash INTEGER,
    is_new INTEGER, value BLOB, UNIQUE (row_key, changes_index)
);
CREATE INDEX new_writes ON writes (position) WHERE is_new;
"""
_WRITE_BATCH_SIZE = 1000


@dataclass(slots=True, eq=False, repr=False)
class RowUpdates:
    """The rows that one batch changes. A row of None is purged.

    `outputs_by_location` has each unacknowledged `Location` and its output, by `id(location)`.
    """

    rows: dict[bytes, Row | None] = field(default_factory=dict)
    outputs_by_location: dict[int, tuple[Location, OutputRecord]] = field(default_factory=dict)
    records: Sequence[OutputRecord] = ()
    positions: dict[int, int] | None = None

    def track_output(self, location: Location, output: OutputRecord, router: Router) -> None:
        """Make `location` refer to `output`."""
        location.topic_hash = router.topic_hashes[output.topic]
        location.partition = output.partition
        self.outputs_by_location[id(location)] = location, output

    def build_records(
        self, router: Router, offsets_by_output: dict[int, int]
    ) -> Sequence[OutputRecord]:
        """Return the state topic's records, given the offset of each output by `id(output)`."""
        for location, output in self.outputs_by_location.values():
            location.offset = offsets_by_output[id(output)]
        topic = router.outputs[router.topics.state]
        self.records = [
            OutputRecord(
                topic.name,
                get_state_partition(key, topic.partition_count),
                key,
                None if row is None else encode_state(row),
                [],
            )
            for key, row in self.rows.items()
        ]
        return self.records

    def mark_delivered(self, offsets_by_output: dict[int, int]) -> None:
        """Record that `records` are committed, at the offsets given by `id(record)`."""
        self.outputs_by_location = {}
        self.positions = {
            record.partition: offsets_by_output[id(record)] + 1 for record in self.records
        }


class DocumentStore:
    """The rows of the state `partitions` that this worker owns."""

    cache: RowCache

    def __init__(self, max_stale_ms: int) -> None:
        self.partitions: Collection[int] = ()
        self._max_stale_ms = max_stale_ms
        self._state_topic: tuple[int, int] | None = None
        self._staged_updates: deque[RowUpdates] = deque()
        self._staged_rows: dict[bytes, Row | None] = {}
        self._review_writes = open_temporary_database(_SCHEMA, cache_megabytes=2)

    def assign_partitions(self, router: Router, partitions: Collection[int]) -> None:
        """Discard undelivered rows, and own `partitions`. The caller then loads `cache`."""
        name = router.topics.state
        self._flush_delivered_rows()
        self._staged_updates.clear()
        self._staged_rows.clear()
        state_topic = router.topic_hashes[name], router.outputs[name].partition_count
        if state_topic != self._state_topic:
            if self._state_topic:
                self.cache.close()
            self.cache = RowCache(state_topic[1], self._max_stale_ms)
            self._state_topic = state_topic
        self.partitions = frozenset(partitions)

    def is_owner(self, row_key: bytes) -> bool:
        return self.cache.get_partition(row_key) in self.partitions

    def get_rows(self, keys: Collection[bytes]) -> dict[bytes, Row]:
        """Return the rows that exist for `keys`, including staged ones."""
        staged_rows = self._staged_rows
        rows = self.cache.get_rows([key for key in keys if key not in staged_rows])
        return rows | {key: row for key in keys if (row := staged_rows.get(key))}

    def get_undelivered_output(self, location: Location) -> OutputRecord | None:
        entries = (
            updates.outputs_by_location.get(id(location)) for updates in self._staged_updates
        )
        return next((entry[1] for entry in entries if entry), None)

    def stage_updates(self, updates: RowUpdates) -> None:
        self._staged_updates.append(updates)
        self._staged_rows |= updates.rows

    def find_due_keys(self, now: int, limit: int) -> list[bytes]:
        """Return up to `limit` keys for `apply_time`, except those with a staged row."""
        keys = self.cache.find_due_keys(now, limit + len(self._staged_rows))
        return [key for key in keys if key not in self._staged_rows][:limit]

    def add_review_writes(self, writes: Iterable[ReviewWrite]) -> None:
        """Store `writes`, in the order of the decisions topic, for `sync_rows`."""
        execute = self._review_writes.execute
        for write in writes:
            key = write.row_key
            if write.is_kept:
                execute("DELETE FROM writes WHERE row_key = ? AND NOT changes_index", (key,))
            execute(
                "REPLACE INTO writes VALUES (NULL, ?, ?, ?, 1, ?)",
                (key, bool(write.index_write), int.from_bytes(key[:4]), encode_state(write)),
            )

    def reset_review_writes(self) -> None:
        """Make `sync_rows` apply review's writes again to the partitions with newly loaded rows."""
        self._review_writes.executemany(
            "UPDATE writes SET is_new = 1 WHERE key_hash % ? = ?",
            [(self.cache.partition_count, partition) for partition in self.cache.loaded_partitions],
        )
        self.cache.loaded_partitions.clear()

    def sync_rows(self, router: Router, now: int) -> None:
        """Move delivered rows to the cache, and apply review's new writes."""
        self._flush_delivered_rows()
        query = (
            "SELECT position, value FROM writes WHERE is_new AND position > ? ORDER BY 1 LIMIT ?"
        )
        position = 0
        while entries := self._review_writes.execute(
            query, (position, _WRITE_BATCH_SIZE)
        ).fetchall():
            position = entries[-1][0]
            # A staged row has no offsets yet, so its order relative to a write is unknown.
            writes = {
                write_position: write
                for write_position, value in entries
                if (write := decode_state(ReviewWrite, value))
                and write.row_key not in self._staged_rows
            }
            self._apply_review_writes(writes.values(), router, now)
            self._review_writes.executemany(
                "UPDATE writes SET is_new = 0 WHERE position = ?", zip(writes, strict=True)
            )

    def _apply_review_writes(
        self, writes: Collection[ReviewWrite], router: Router, now: int
    ) -> None:
        rows = self.cache.get_rows({write.row_key for write in writes})
        topics = router.topics
        index_hash = router.topic_hashes.get(topics.index or "")
        for write in writes:
            is_current = not write.index_write or write.index_write.topic_hash == index_hash
            if is_current and (row := rows.get(write.row_key)):
                rows[write.row_key] = apply_review(
                    row, write, now, is_global=topics.is_global, has_index_topic=bool(topics.index)
                )
        self.cache.put_rows(((key, row, None) for key, row in rows.items()), keep_due=True)

    def _flush_delivered_rows(self) -> None:
        while self._staged_updates and (positions := self._staged_updates[0].positions) is not None:
            updates = self._staged_updates.popleft()
            values = [record.value for record in updates.records]
            self.cache.put_rows(zip(updates.rows, updates.rows.values(), values, strict=True))
            for partition, position in positions.items():
                self.cache.positions[partition] = max(
                    position, self.cache.positions.get(partition, 0)
                )
            later_keys = set[bytes]().union(*(later.rows for later in self._staged_updates))
            for key in updates.rows.keys() - later_keys:
                del self._staged_rows[key]
