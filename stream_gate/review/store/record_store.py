"""The cached records of one output topic, and their decision state."""

import copy
import hashlib
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache as cached
from typing import Any, NamedTuple, Self

import msgspec
from aiokafka import ConsumerRecord

from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import QualityAction
from stream_gate.kafka.output_records import Header
from stream_gate.review.field_filter import FieldFilter, compute_field_hashes
from stream_gate.review.judged_record import CachedMessage, JudgedRecord, sanitize_for_sqlite
from stream_gate.review.serializers import build_search_texts
from stream_gate.review.settings import ReviewSettings
from stream_gate.review.store import cache
from stream_gate.review.store.decision_store import DecisionHistory, DecisionStore
from stream_gate.review.store.queue_query import (
    QueueFilter,
    QueueQuery,
    build_field_sql,
    compute_age_key,
    normalize_source,
)
from stream_gate.review.store.search_index import SearchIndex
from stream_gate.sensitive.redaction import mask_id
from stream_gate.sensitive.scanner import ScannerConfig
from stream_gate.topics.erasure.surrogate_keys import get_original_position
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.state.decision_record import Decision, Outcome

ItemRow = sqlite3.Row | dict[str, Any]  # A row of the `items` table.

_INDEX_BATCH_BYTES = 2**20
_encode_headers = msgspec.msgpack.Encoder().encode
_decode_headers = msgspec.msgpack.Decoder(list[Header]).decode


class ItemState(NamedTuple):
    """The state of one item. `is_open` is True if it still accepts a decision."""

    doc_id: str
    position: tuple[int, int]
    is_open: bool
    is_erased: bool
    history: DecisionHistory


class RecordStore:
    """The cached records of `topic`, or of the topic of `action`. The caller commits to SQLite.

    An item is open while it is on that topic. With `include_moved`, it stays open after a decision
    moves it. A superseded item is closed permanently.

    Every read of an item applies `field_limit`, so an item outside it appears not to exist.
    """

    def __init__(
        self,
        database: sqlite3.Connection,
        settings: ReviewSettings,
        action: QualityAction = QualityAction.QUARANTINE,
        *,
        include_moved: bool = False,
        topic: str | None = None,
    ) -> None:
        self.database = database
        self.action = action
        self.topic = topic or settings.topics.get_action_topic(action)
        self.settings = settings
        self.decisions = DecisionStore(database, settings.topics)
        self.search_index = SearchIndex(database, self._load_search_texts)
        self._execute = database.execute
        self._include_moved = include_moved
        self._needs_purge = False
        self.field_limit = FieldFilter()

    def __len__(self) -> int:
        query = f"SELECT count(*) FROM items WHERE open AND +{build_field_sql(self.field_limit)}"
        return int(self._execute(query).fetchone()[0])

    def restrict(self, field_limit: FieldFilter) -> Self:
        """Return a view of this store, to read only the items that match `field_limit`."""
        store = copy.copy(self)
        store.field_limit &= field_limit
        return store

    def get_oldest_timestamp(self) -> int | None:
        query = f"SELECT time FROM items WHERE open AND {self._limit_sql} ORDER BY age LIMIT 1"
        row = self._execute(query).fetchone()
        return row["time"] if row else None

    def query_items(self, queue_filter: QueueFilter, match_limit: int | None = None) -> QueueQuery:
        queue_filter = replace(queue_filter, fields=queue_filter.fields & self.field_limit)
        if queue_filter.id:
            id_variants = filter(self._find_exact_item_ids, self._list_id_variants(queue_filter.id))
            queue_filter = replace(queue_filter, id=next(id_variants, queue_filter.id))
        return QueueQuery(self.database, self.search_index, queue_filter, match_limit)

    def list_manual_decisions(self, limit: int = -1) -> list[Decision]:
        """Return up to `limit` decisions by reviewers, newest first.

        A decision has no fields, so under a `field_limit` its record must be in this store.
        """
        item_sql = self._limit_sql if self.field_limit else ""
        return list(self.decisions.iter_manual_decisions(limit, item_sql))

    def get_record(self, item_id: str) -> JudgedRecord | None:
        """Return the record of `item_id`, open or closed, or None if it is erased or unknown."""
        message = self._load_message("id = ?", item_id)
        return message and JudgedRecord.from_message(message, self.settings)

    def get_state(self, item_id: str) -> ItemState | None:
        query = f"SELECT * FROM items WHERE id = ? AND {self._limit_sql}"
        if not (row := self._execute(query, (item_id,)).fetchone()):
            return None
        position = row["partition"], row["offset"]
        history = self.decisions.get_history(item_id, _parse_source(row), self.action)
        return ItemState(row["doc_id"], position, bool(row["open"]), bool(row["erased"]), history)

    def find_item_ids(self, identifier: str) -> list[str]:
        """Return the ids of the items whose id, or else doc_id, is `identifier`, oldest first."""
        item_ids = [
            item_id
            for id_variant in self._list_id_variants(identifier)
            for item_id in self._find_exact_item_ids(id_variant)
        ]
        return [identifier] if identifier in item_ids else item_ids

    def resolve_item_id(self, identifier: str) -> str:
        """Return the one item id that matches `identifier`, preferring open items.

        Raise `RefusalError` if there is no match, or more than one.
        """
        item_ids = self.find_item_ids(identifier)
        candidates = [
            item_id for item_id in item_ids if (state := self.get_state(item_id)) and state.is_open
        ] or item_ids[-1:]
        if len(candidates) == 1:
            return candidates[0]
        remedy = (
            "Use an ID from `stream-gate review list`. For a document on another topic, add --from."
        )
        if not candidates:
            raise RefusalError(
                "document_not_found", f"{identifier!a} is not in {self.topic}.", remedy
            )
        cause = (
            f"{len(candidates):,} documents have the doc_id {identifier!a}: "
            f"{', '.join(candidates[:5])}."
        )
        raise RefusalError("document_ambiguous", cause, remedy)

    def add_record(
        self,
        record: JudgedRecord,
        summary: Mapping[str, Any],
        message: ConsumerRecord,
        slot: bytes | None,
        payload_id: bytes | None,
    ) -> ItemRow | None:
        """Insert `record` with its `summary` and return its row, or None if it already exists.

        `slot` and `payload_id` identify other versions of the same document.
        """
        topic_key = None if message.key is None else _hash_key(message.key)
        existing_row = self._execute(
            "SELECT erased FROM items WHERE id = ?", (record.id,)
        ).fetchone()
        if existing_row and not existing_row["erased"]:
            update_sql = "UPDATE items SET partition = ?, offset = ?, topic_key = ? WHERE id = ?"
            self._execute(update_sql, (*record.position, topic_key, record.id))
            return None
        # After an offset reset, the gate can redeliver a record that compaction replaced.
        if existing_row:
            self._execute("DELETE FROM items WHERE id = ?", (record.id,))
        source, (offset, timestamp) = record.envelope.source, get_original_position(message)
        history = self.decisions.get_history(record.id, source, self.action)
        row = {
            **{name: summary[name] for name in ("id", "doc_id", "title", "source", "score")},
            **dict(zip(_SOURCE_COLUMNS, source, strict=True)),
            "latest": history.next_id,
            "open": self._is_open_after(history),
            "partition": message.partition,
            "offset": message.offset,
            "time": timestamp,
            "age": compute_age_key(timestamp, offset),
            "topic_key": topic_key,
            "effective_input_id": source.topic_id,
            "slot": slot,
            "payload_id": payload_id,
            "readable": bool(record.document) or record.is_pointer,
            "site": normalize_source(summary["source"]),
            "kind": self._get_or_create_kind(
                ",".join(summary["issues"]),
                summary["language"],
                summary["policy"],
                bool(record.verdict.keeps_previous and slot),
            ),
        }
        row["seq"] = self._execute(_build_insert_sql(tuple(row)), list(row.values())).lastrowid
        body = (row["seq"], message.key, _encode_headers(message.headers), message.value)
        self._execute("INSERT INTO bodies VALUES (?, ?, ?, ?)", body)
        self.database.executemany(
            "INSERT INTO fields VALUES (?, ?)",
            [(row["seq"], field_hash) for field_hash in compute_field_hashes(record.decoded)],
        )
        if history.last_decision and history.last_decision.deleted:
            self.erase_item(row["seq"])
        return row

    def apply_decision(self, decision: Decision, *, is_published: bool) -> None:
        """Store `decision` and update its items.

        `is_published` is True if it is already in Kafka.
        """
        self.decisions.put_decision(decision, is_published=is_published)
        for row in self._execute("SELECT * FROM items WHERE latest = ?", (decision.id,)).fetchall():
            history = self.decisions.get_history(row["id"], _parse_source(row), self.action)
            self._execute(
                "UPDATE items SET latest = ?, open = open AND ? WHERE seq = ?",
                (history.next_id, self._is_open_after(history), row["seq"]),
            )
            if decision.deleted:
                self.erase_item(row["seq"])

    def erase_item(self, seq: int) -> None:
        """Delete the content of item `seq`, and keep its id.

        `purge_erased_text` removes the remaining copies from the files.
        """
        assignments = "open = 0, erased = 1, title = '', source = '', site = ''"
        if self._execute(
            f"UPDATE items SET {assignments} WHERE seq = ? AND NOT erased", (seq,)
        ).rowcount:
            self._delete_body(seq)

    def compact_key(self, message: ConsumerRecord) -> None:
        """Erase earlier records with the key of `message`, as log compaction eventually will."""
        query = "SELECT seq FROM items WHERE topic_key = ? AND partition = ? AND offset < ?"
        parameters = (_hash_key(message.key), message.partition, message.offset)
        for (seq,) in self._execute(query, parameters).fetchall():
            self.erase_item(seq)

    def expire_items(self, partition: int, start_offset: int) -> int:
        """Delete the items of `partition` below `start_offset`, and return how many were open."""
        query = "DELETE FROM items WHERE partition = ? AND offset < ? RETURNING seq, open"
        deleted_rows = self._execute(query, (partition, start_offset)).fetchall()
        for seq, _ in deleted_rows:
            self._delete_body(seq)
        return sum(is_open for _, is_open in deleted_rows)

    def clear(self) -> None:
        cache.clear_tables(self.database)
        self.search_index.mark_dirty(None)
        self._needs_purge = True

    def purge_erased_text(self, max_shards: int = -1, min_age_seconds: float = 0) -> None:
        """Remove erased text from the database files and from up to `max_shards` index shards."""
        with self.database:
            self._needs_purge |= self.search_index.drop_dirty_shards(max_shards, min_age_seconds)
        if self._needs_purge:
            cache.purge_deleted_rows(self.database)
        self._needs_purge = False

    @property
    def _limit_sql(self) -> str:
        return build_field_sql(self.field_limit, is_point_query=True)

    def _list_id_variants(self, identifier: str) -> list[str]:
        """Return `identifier` and its masked forms, because a doc_id is stored masked."""
        searches = ScannerConfig(), *self.settings.searches
        masked_ids = (mask_id(search.get_scanner(), identifier) for search in searches)
        return list(dict.fromkeys([identifier, *masked_ids]))

    def _find_exact_item_ids(self, identifier: str) -> list[str]:
        condition = f"(id = ?1 OR doc_id = ?1) AND {self._limit_sql}"
        query = f"SELECT id FROM items WHERE {condition} ORDER BY time, seq"
        return [item_id for (item_id,) in self._execute(query, (sanitize_for_sqlite(identifier),))]

    def _delete_body(self, seq: int) -> None:
        self._execute("DELETE FROM bodies WHERE seq = ?", (seq,))
        self._execute("DELETE FROM fields WHERE seq = ?", (seq,))
        self.search_index.mark_dirty(seq)
        self._needs_purge = True

    def _is_open_after(self, history: DecisionHistory) -> bool:
        if history.last_decision and history.last_decision.outcome is Outcome.SUPERSEDED:
            return False
        # A record that is routed back to this topic gets a new item, which replaces this one.
        was_rerouted_here = any(
            decision.action is self.action for decision in history.routing_decisions
        )
        return not history.routing_decisions or (self._include_moved and not was_rerouted_here)

    def _get_or_create_kind(self, *values: object) -> int:
        columns = "(issues, language, policy, keeps_previous)"
        row = self._execute(
            f"SELECT kind FROM kinds WHERE {columns} = (?, ?, ?, ?)", values
        ).fetchone()
        insert_sql = f"INSERT INTO kinds {columns} VALUES (?, ?, ?, ?) RETURNING kind"
        return int((row or self._execute(insert_sql, values).fetchall()[0])["kind"])

    def _load_message(self, condition: str, value: object) -> CachedMessage | None:
        columns = "partition, offset, time, key, value, headers"
        condition = f"{condition} AND {self._limit_sql}"
        query = f"SELECT {columns} FROM items JOIN bodies USING (seq) WHERE {condition}"
        if not (row := self._execute(query, (value,)).fetchone()):
            return None
        return CachedMessage._make((self.topic, *row[:-1], _decode_headers(row["headers"])))

    def _load_search_texts(self, seqs: Iterable[int]) -> dict[int, str]:
        """Return the search texts for a prefix of `seqs`, up to about `_INDEX_BATCH_BYTES`."""
        texts, messages, byte_count = {}, {}, 0
        for seq in seqs:
            texts[seq] = ""
            if message := self._load_message("seq = ?", seq):
                messages[seq] = message
                if (byte_count := byte_count + len(message.value or b"")) > _INDEX_BATCH_BYTES:
                    break
        parsed_records = JudgedRecord.from_messages(list(messages.values()), self.settings)
        records = {
            seq: record for seq, record in zip(messages, parsed_records, strict=True) if record
        }
        search_texts = build_search_texts(list(records.values()), self.settings.searches)
        return texts | dict(zip(records, search_texts, strict=True))


_SOURCE_COLUMNS = ("input", "input_partition", "input_offset", "input_time", "input_id")


@cached
def _build_insert_sql(columns: tuple[str, ...]) -> str:
    return f"INSERT INTO items ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def _parse_source(row: sqlite3.Row) -> SourcePosition:
    return SourcePosition(*(row[name] for name in _SOURCE_COLUMNS))


def _hash_key(key: bytes) -> bytes:
    return hashlib.blake2b(key, digest_size=16).digest()
