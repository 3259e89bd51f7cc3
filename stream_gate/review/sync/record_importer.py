"""Applies the records of the cached topic to the store: new items, versions and deletions."""

import logging
from collections.abc import Mapping
from typing import Any

from aiokafka import ConsumerRecord, TopicPartition

from stream_gate.pipeline.decoding.record_errors import DELETED, SUPERSEDED_ISSUE
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.review.scope import Scope
from stream_gate.review.serializers import build_summaries
from stream_gate.review.store.record_store import RecordStore
from stream_gate.review.sync.cluster import ClusterClient, InputPartition
from stream_gate.review.sync.input_watcher import InputWatcher
from stream_gate.review.sync.version_tracker import (
    DocumentVersion,
    VersionEffect,
    VersionTracker,
    get_slot,
    get_version_effect,
)
from stream_gate.topics.erasure.surrogate_keys import get_original_position
from stream_gate.topics.headers import DOC_ID_HEADER, ERASED_HEADER, REMOVED_HEADER, SourcePosition
from stream_gate.topics.routing import Envelope

log = logging.getLogger(__name__)


class RecordImporter:
    """Imports the records in `scope`. The caller commits to SQLite."""

    def __init__(
        self,
        cluster: ClusterClient,
        store: RecordStore,
        scope: Scope,
        version_tracker: VersionTracker,
        input_watcher: InputWatcher,
    ) -> None:
        self._cluster = cluster
        self._store = store
        self._scope = scope
        self._version_tracker = version_tracker
        self._input_watcher = input_watcher

    def apply_records(
        self,
        records: list[ConsumerRecord],
        judged_records: list[JudgedRecord | None],
        input_partitions: dict[TopicPartition, InputPartition],
        verified_end_offset: int,
    ) -> None:
        # On the index topic, each record replaces the one before it, whatever their sources.
        store, is_index = self._store, self._scope.is_index
        is_compacted = is_index or self._cluster.is_compacted(store.topic)
        versions = {
            index: _make_version(judged_record)
            for index, judged_record in enumerate(judged_records)
            if judged_record
        }
        occupied_slots = self._version_tracker.find_occupied_slots(versions.values())
        records_in_scope = {
            index: judged_record
            for index, judged_record in enumerate(judged_records)
            if judged_record and self._is_in_scope(judged_record)
        }
        rows = build_summaries(list(records_in_scope.values()), store.settings.searches)
        summary_by_index = dict(zip(records_in_scope, rows, strict=True))
        for index, (record, judged_record) in enumerate(zip(records, judged_records, strict=True)):
            if record.value is None:
                if not is_index:
                    self._apply_tombstone(record)
            elif not judged_record:
                log.warning(
                    "The record at %s has no verdict. Skipping it.",
                    SourcePosition.from_record(record),
                )
            else:
                if not is_index and not occupied_slots.isdisjoint(versions[index].slots):
                    self._version_tracker.apply_version(
                        versions[index], get_version_effect(judged_record.verdict)
                    )
                if index in summary_by_index:
                    input_partition = input_partitions[
                        TopicPartition(*judged_record.envelope.source[:2])
                    ]
                    is_verified = get_original_position(record)[0] < verified_end_offset
                    occupied_slots |= self._add_item(
                        record,
                        judged_record,
                        summary_by_index[index],
                        input_partition,
                        is_verified=is_verified,
                    )
            if is_compacted and record.key is not None:
                store.compact_key(record)

    def _is_in_scope(self, judged_record: JudgedRecord) -> bool:
        # A CDC delete event can contain the deleted text, and a superseded record is closed.
        predicate = self._scope.predicate
        return {DELETED, SUPERSEDED_ISSUE.code}.isdisjoint(judged_record.verdict.codes) and (
            not predicate or predicate(judged_record)
        )

    def _apply_tombstone(self, record: ConsumerRecord) -> None:
        """Apply a tombstone from the cached topic, whose retention is longer than the input's."""
        headers, envelope = dict(record.headers), Envelope.from_output(record)
        if headers.keys().isdisjoint((ERASED_HEADER, REMOVED_HEADER)):
            version = DocumentVersion(
                envelope.source, envelope.key, envelope.id or headers.get(DOC_ID_HEADER)
            )
            self._version_tracker.persist_version(version, VersionEffect.DELETES)

    def _add_item(
        self,
        record: ConsumerRecord,
        judged_record: JudgedRecord,
        summary: Mapping[str, Any],
        input_partition: InputPartition,
        *,
        is_verified: bool,
    ) -> set[bytes]:
        """Insert `judged_record`, and return a set with the slot that it occupies, if any."""
        slot = get_slot(judged_record.envelope)
        payload_id = self._version_tracker.get_distinct_id(judged_record.payload_id)
        if (
            not (item := self._store.add_record(judged_record, summary, record, slot, payload_id))
            or not slot
        ):
            return set()
        if item["open"]:
            self._input_watcher.watch_item(item, input_partition, is_verified=is_verified)
        self._version_tracker.apply_persisted_versions(item)
        return {slot}


def _make_version(judged_record: JudgedRecord) -> DocumentVersion:
    envelope = judged_record.envelope
    return DocumentVersion(envelope.source, envelope.key, envelope.id or judged_record.payload_id)
