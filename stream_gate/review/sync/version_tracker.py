"""Tracking of document versions, and the effect of a newer version on an older one.

A slot is a hash of the input topic and the key or id, which all versions of a document share.
"""

import hashlib
from collections.abc import Iterable
from enum import Enum, auto

from stream_gate.core.verdict import Verdict
from stream_gate.review.store.record_store import ItemRow, RecordStore
from stream_gate.topics.commit_metadata import is_topic_recreated
from stream_gate.topics.erasure.surrogate_keys import should_erase_document
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.identity import IdentityMode
from stream_gate.topics.routing import Envelope
from stream_gate.topics.state.decision_record import (
    Decision,
    Outcome,
    format_current_time,
    shorten_key,
)

_UNVERIFIED_NOTE = "Later input expired before review read it, so a newer version may exist."


class VersionEffect(Enum):
    REPLACES = auto()
    DELETES = auto()
    KEEPS_PREVIOUS = auto()


class DocumentVersion:
    """The fields of an input record that identify its document."""

    def __init__(self, source: SourcePosition, key: bytes | None, payload_id: bytes | None) -> None:
        self.source, self.payload_id = source, payload_id
        candidates = ((False, key, payload_id), (True, payload_id, key))
        self.slots = {
            _compute_slot(source.topic, is_keyed_by_id, identifier)
            for is_keyed_by_id, preferred, fallback in candidates
            if (identifier := fallback if preferred is None else preferred) is not None
        }


def get_slot(envelope: Envelope) -> bytes | None:
    """Return the slot of `envelope`, or None if it has no key or id and thus no other versions."""
    if envelope.name is None:
        return None
    return _compute_slot(envelope.source.topic, bool(envelope.id), envelope.name)


def get_version_effect(verdict: Verdict) -> VersionEffect:
    if verdict.keeps_previous:
        return VersionEffect.KEEPS_PREVIOUS
    return VersionEffect.DELETES if should_erase_document(verdict) else VersionEffect.REPLACES


class VersionTracker:
    """Closes items that have a newer version, and erases items whose document was deleted."""

    def __init__(self, store: RecordStore, identity: IdentityMode | None) -> None:
        self._store = store
        self._execute = store.database.execute
        self._identity = identity

    def get_distinct_id(self, payload_id: bytes | None) -> bytes | None:
        """Return the shortened `payload_id`, or None if the key alone identifies a document."""
        return None if self._identity is IdentityMode.KEY else shorten_key(payload_id)

    def find_occupied_slots(self, versions: Iterable[DocumentVersion]) -> set[bytes]:
        """Return the slots of `versions` that contain an item.

        This runs one query in total, while `find_older_items` runs two per version.
        """
        slots = [slot for version in versions for slot in version.slots]
        query = f"SELECT slot FROM items WHERE slot IN ({', '.join('?' * len(slots))})"
        return {slot for (slot,) in self._execute(query, slots)}

    def find_older_items(
        self, version: DocumentVersion, *, is_deletion: bool, is_current_input: bool
    ) -> list[ItemRow]:
        """Return the items that `version` may supersede.

        `is_current_input` is True if `version` is from the existing input topic, not a deleted one.
        """
        payload_id = self.get_distinct_id(version.payload_id)
        return [
            item
            for slot in version.slots
            for item in self._find_slot_items(slot, payload_id, is_deletion)
            if _is_newer_version(
                version.source, item, is_deletion=is_deletion, is_current_input=is_current_input
            )
        ]

    def apply_version(
        self, version: DocumentVersion, effect: VersionEffect, *, is_current_input: bool = False
    ) -> None:
        is_deletion = effect is VersionEffect.DELETES
        for item in self.find_older_items(
            version, is_deletion=is_deletion, is_current_input=is_current_input
        ):
            # With wrong field names every record is unusable, so an unusable record never
            # supersedes a readable one.
            if effect is not VersionEffect.KEEPS_PREVIOUS or not item["readable"]:
                self._supersede_item(item, version.source, is_deletion=is_deletion)

    def persist_version(self, version: DocumentVersion, effect: VersionEffect) -> None:
        """Apply `version`, and store it for older versions read later from other partitions."""
        self.apply_version(version, effect)
        payload_id = self.get_distinct_id(version.payload_id)
        is_deletion = effect is VersionEffect.DELETES
        for slot in version.slots:
            row = (slot, payload_id, is_deletion, *version.source)
            self._execute("REPLACE INTO persisted_versions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def apply_persisted_versions(self, item: ItemRow) -> None:
        query = (
            f"SELECT * FROM persisted_versions WHERE {build_same_document_sql(item['payload_id'])}"
        )
        parameters = {"slot": item["slot"], "payload_id": item["payload_id"]}
        for _, _, is_deletion, *source in self._execute(query, parameters).fetchall():
            if _is_newer_version(
                SourcePosition(*source), item, is_deletion=is_deletion, is_current_input=False
            ):
                self._supersede_item(item, SourcePosition(*source), is_deletion=is_deletion)

    def mark_unverified(self, item: ItemRow) -> None:
        if not self._store.decisions.get_decision(item["latest"]):
            self._add_marker(item, Outcome.UNVERIFIED, _UNVERIFIED_NOTE)

    def _find_slot_items(
        self, slot: bytes, payload_id: bytes | None, include_closed: bool
    ) -> list[ItemRow]:
        condition = "NOT erased" if include_closed else "open"
        query = f"SELECT * FROM items WHERE ({build_same_document_sql(payload_id)}) AND {condition}"
        return self._execute(query, {"slot": slot, "payload_id": payload_id}).fetchall()

    def _supersede_item(
        self, item: ItemRow, newer_source: SourcePosition, *, is_deletion: bool
    ) -> None:
        if item["open"]:
            note = (
                f"{'Deleted' if is_deletion else 'Replaced by a newer version'} at {newer_source}."
            )
            self._add_marker(item, Outcome.SUPERSEDED, note, is_deleted=is_deletion)
        if is_deletion:
            self._store.erase_item(item["seq"])

    def _add_marker(
        self, item: ItemRow, outcome: Outcome, note: str, *, is_deleted: bool = False
    ) -> None:
        fields = {"id": item["latest"], "doc_id": item["doc_id"], "time": format_current_time()}
        marker = Decision(**fields, outcome=outcome, note=note, deleted=is_deleted)
        self._store.apply_decision(marker, is_published=False)


def build_same_document_sql(payload_id: bytes | None) -> str:
    """Return the SQL condition for one document's rows, with parameters `:slot`, `:payload_id`.

    Records with the same key and different ids are different documents.
    """
    if payload_id is None:
        return "slot = :slot"
    return "slot = :slot AND payload_id = :payload_id OR slot = :slot AND payload_id IS NULL"


def _is_newer_version(
    source: SourcePosition, item: ItemRow, *, is_deletion: bool, is_current_input: bool
) -> bool:
    """Return whether the record at `source` supersedes `item`.

    Partitions have no mutual order, so across partitions only a deletion does.
    """
    source_fields = (
        item[name]
        for name in ("input_partition", "input_offset", "input_time", "effective_input_id")
    )
    item_source = SourcePosition(item["input"], *source_fields)
    if is_topic_recreated(source.topic_id, item_source.topic_id):
        return is_current_input or source.is_after(item_source)
    return (is_deletion or source.partition == item_source.partition) and source.is_after(
        item_source
    )


def _compute_slot(topic: str, is_keyed_by_id: bool, identifier: bytes) -> bytes:
    hash_input = b"%b %d %b" % (topic.encode(), is_keyed_by_id, shorten_key(identifier) or b"")
    return hashlib.blake2b(hash_input, digest_size=16).digest()
