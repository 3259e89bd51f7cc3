"""An on-disk copy of some partitions of the state topic."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched

from aiokafka import ConsumerRecord

from stream_gate.runtime.temporary_database import open_temporary_database
from stream_gate.topics.state.row import (
    HEADER_KEY,
    ROW_KEY_BYTES,
    PartitionHeader,
    Row,
    Status,
    decode_state,
    encode_state,
    get_state_partition,
    is_truncation_key,
)
from stream_gate.topics.state.transitions import get_due_time

_SCHEMA = """
-- `policy` is an index into `_policies` if the document is indexed, and otherwise -1.
CREATE TABLE rows (
    key BLOB UNIQUE, partition INTEGER, due INTEGER, policy INTEGER, table_hash INTEGER, value BLOB
);
CREATE INDEX by_due ON rows (due) WHERE due NOT NULL;
CREATE TABLE counts (policy INTEGER PRIMARY KEY, count INTEGER);
INSERT INTO counts VALUES (-1, 0);
CREATE TRIGGER on_insert AFTER INSERT ON rows BEGIN
    UPDATE counts SET count = count + 1 WHERE policy = new.policy;
END;
CREATE TRIGGER on_update AFTER UPDATE OF policy ON rows WHEN old.policy != new.policy BEGIN
    UPDATE counts SET count = count + 1 WHERE policy = new.policy;
    UPDATE counts SET count = count - 1 WHERE policy = old.policy;
END;
CREATE TRIGGER on_delete AFTER DELETE ON rows BEGIN
    UPDATE counts SET count = count - 1 WHERE policy = old.policy;
END;
"""
_UPSERT_SQL = (
    "INSERT INTO rows VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (key) DO UPDATE SET "
    "due = iif(?7 AND due = 0, 0, excluded.due), policy = excluded.policy, "
    "table_hash = excluded.table_hash, value = excluded.value"
)
_QUERY_KEY_COUNT = 256

# A row's key, the row or None to delete it, and its encoding if that is known.
type RowEntry = tuple[bytes, Row | None, bytes | None]


class RowCache:
    """The rows of a state topic with `partition_count` partitions.

    `positions` has the next offset to read in each partition, `headers` the header of each complete
    partition, and `damaged_keys` the keys whose latest record could not be decoded. `load_records`
    adds to `loaded_partitions`.
    """

    def __init__(self, partition_count: int, max_stale_ms: int = 0) -> None:
        self.partition_count = partition_count
        self.max_stale_ms = max_stale_ms
        self.positions: dict[int, int] = {}
        self.headers: dict[int, PartitionHeader] = {}
        self.damaged_keys: set[tuple[int, bytes]] = set()
        self.loaded_partitions: set[int] = set()
        self._database = open_temporary_database(_SCHEMA, cache_megabytes=24)
        self._policies: dict[str, int] = {}
        self._new_truncations: set[tuple[int, int]] = set()

    def close(self) -> None:
        self._database.close()

    def load_records(self, records: Sequence[ConsumerRecord]) -> None:
        """Apply `records` from the state topic."""
        entries: list[RowEntry] = []
        for record in records:
            key, value, partition = record.key, record.value, record.partition
            if self.damaged_keys:
                self.damaged_keys.discard((partition, key))
            if key == HEADER_KEY:
                self.headers.pop(partition, None)
                if header := decode_state(PartitionHeader, value or b""):
                    self.headers[partition] = header
            elif key and len(key) == ROW_KEY_BYTES and self.get_partition(key) == partition:
                row = None if value is None else decode_state(Row, value)
                entries.append((key, row, value))
                if row is None and value is not None:
                    self.damaged_keys.add((partition, key))
        self.loaded_partitions.update(record.partition for record in records)
        self.put_rows(entries)

    def get_partition(self, row_key: bytes) -> int:
        return get_state_partition(row_key, self.partition_count)

    def get_rows(self, keys: Collection[bytes]) -> dict[bytes, Row]:
        """Return the rows that exist for `keys`."""
        rows: dict[bytes, Row] = {}
        for key_batch in batched(keys, _QUERY_KEY_COUNT, strict=False):
            # A constant parameter count lets SQLite reuse the prepared statement.
            parameters = key_batch + (None,) * (_QUERY_KEY_COUNT - len(key_batch))
            query = f"SELECT key, value FROM rows WHERE key IN ({','.join('?' * len(parameters))})"
            rows.update(_decode_rows(self._database.execute(query, parameters)))
        return rows

    def iter_rows(self) -> Iterator[tuple[bytes, Row]]:
        return _decode_rows(self._database.execute("SELECT key, value FROM rows"))

    def put_rows(self, entries: Iterable[RowEntry], *, keep_due: bool = False) -> None:
        """Store `entries`. The last entry for a key applies.

        With `keep_due`, a row that a truncation made due stays due.
        """
        upserts, deleted_keys = [], []
        for key, row, value in {entry[0]: entry for entry in entries}.values():
            if row is None:
                deleted_keys.append((key,))
                continue
            partition, due_time = self.get_partition(key), get_due_time(row, self.max_stale_ms)
            policy = self._get_policy_index(row.policy) if row.status is Status.INDEXED else -1
            upserts.append(
                (
                    key,
                    partition,
                    due_time,
                    policy,
                    row.table_hash,
                    value or encode_state(row),
                    keep_due,
                )
            )
            if row.status is Status.DELETED and is_truncation_key(key, row):
                self._new_truncations.add((row.table_hash, partition))
        self._database.executemany(_UPSERT_SQL, upserts)
        self._database.executemany("DELETE FROM rows WHERE key = ?", deleted_keys)

    def find_due_keys(self, now: int, limit: int) -> list[bytes]:
        """Return up to `limit` keys whose rows are due at `now`, or whose table was truncated."""
        while self._new_truncations:
            self._database.execute(
                "UPDATE rows SET due = 0 WHERE table_hash = ? AND partition = ? AND "
                "substr(key, 5, 4) != CAST('trnc' AS BLOB)",
                self._new_truncations.pop(),
            )
        query = "SELECT key FROM rows WHERE due <= ? LIMIT ?"
        return [key for (key,) in self._database.execute(query, (now, limit))]

    def retain_partitions(self, partitions: Collection[int]) -> None:
        """Delete all that is cached for other partitions than `partitions`."""
        if removed_partitions := self.positions.keys() - partitions:
            self._database.execute(
                "DELETE FROM rows WHERE partition IN (SELECT value FROM json_each(?))",
                (json.dumps(list(removed_partitions)),),
            )
        for partition in removed_partitions:
            del self.positions[partition]
            self.headers.pop(partition, None)
        self.damaged_keys = {entry for entry in self.damaged_keys if entry[0] in partitions}

    def count_rows(self) -> tuple[int, dict[str, int]]:
        """Return the number of rows, and the number of indexed documents for each policy."""
        counts = dict(self._database.execute("SELECT policy, count FROM counts"))
        return sum(counts.values()), {
            policy: counts[index] for policy, index in self._policies.items() if counts[index]
        }

    def _get_policy_index(self, policy: str) -> int:
        if (index := self._policies.get(policy)) is None:
            index = self._policies[policy] = len(self._policies)
            self._database.execute("INSERT INTO counts VALUES (?, 0)", (index,))
        return index


def _decode_rows(entries: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, Row]]:
    return ((key, row) for key, value in entries if (row := decode_state(Row, value)))
