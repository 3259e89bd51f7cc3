"""A worker's duplicate index: the duplicates topic, overlaid with the worker's in-flight writes.

A batch updates the index immediately, so that the next batch is compared with it. Its documents are
then pending: their records on the topic may be stale, and are buffered. Once the topic has been
read past the batch's writes, the topic's state takes precedence. This also rolls back a batch that
was never delivered.

Only the processor thread uses the index.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from aiokafka import ConsumerRecord

from stream_gate.dedup.index import KEY_BYTES, DuplicateIndex, get_key_hashes
from stream_gate.dedup.index_kernels import INDEX_ENTRY_DTYPE, REJECTED, STOPPED_EXACT
from stream_gate.topics.state.duplicate_record import (
    IndexUpdate,
    build_empty_update,
    parse_index_update,
)


@dataclass(slots=True)
class _PendingDocument:
    sequence_number: int
    updates: list[IndexUpdate]


class SharedDuplicateIndex:
    """The index and its pending documents.

    `last_sequence_number` is that of the last batch that modified the index.
    """

    def __init__(self, capacity: int) -> None:
        self.index = DuplicateIndex()
        self.capacity = capacity
        self.last_sequence_number = self._corrupt_count = 0
        self._pending_documents: dict[bytes, _PendingDocument] = {}

    @property
    def pending_count(self) -> int:
        return len(self._pending_documents)

    def pop_corrupt_count(self) -> int:
        """Return the number of corrupt records since the last call, and reset it."""
        count, self._corrupt_count = self._corrupt_count, 0
        return count

    def begin_batch(self, keys: Sequence[bytes], sequence_number: int) -> None:
        """Mark `keys` as pending before the batch with `sequence_number` modifies them."""
        self.last_sequence_number = sequence_number
        previous_entries = self.index.get_entries(get_key_hashes(keys))
        for index, (key, kind) in enumerate(
            zip(keys, previous_entries["kind"].tolist(), strict=True)
        ):
            if pending_document := self._pending_documents.get(key):
                pending_document.sequence_number = self.last_sequence_number
            else:
                # On rollback, removing an original is safe, but removing a stopped duplicate would
                # lose the document.
                rollback_update = (
                    IndexUpdate(key, previous_entries[index].tobytes())
                    if kind >= STOPPED_EXACT
                    else build_empty_update(key)
                )
                self._pending_documents[key] = _PendingDocument(
                    self.last_sequence_number, [rollback_update]
                )

    def load_records(self, records: Iterable[ConsumerRecord]) -> None:
        """Apply `records` from the duplicates topic, buffering those of pending documents."""
        updates = []
        for record in records:
            if not (update := parse_index_update(record)):
                self._corrupt_count += 1
                update = build_empty_update((record.key or b"")[:KEY_BYTES].ljust(KEY_BYTES, b"\0"))
            if not (pending_document := self._pending_documents.get(update.key)):
                updates.append(update)
            elif update.entry[-1] == REJECTED:
                pending_document.updates.append(update)
            else:
                pending_document.updates = [update]
        self.apply_updates(updates)

    def resolve_pending(self, sequence_number: int) -> None:
        """Apply the buffered updates of batches up to `sequence_number`.

        Call it once the topic has been read past all writes of those batches.
        """
        keys = [
            key
            for key, pending_document in self._pending_documents.items()
            if pending_document.sequence_number <= sequence_number
        ]
        self.apply_updates(
            [update for key in keys for update in self._pending_documents.pop(key).updates]
        )

    def apply_updates(self, updates: Sequence[IndexUpdate]) -> None:
        if updates:
            _, entries, doc_ids = zip(*updates, strict=True)
            self.index.put_entries(
                np.frombuffer(bytearray().join(entries), INDEX_ENTRY_DTYPE), doc_ids, self.capacity
            )

    def is_current_duplicate(self, record: ConsumerRecord) -> bool:
        """Return whether the stopped duplicate in `record` is its document's latest version."""
        (entry,) = self.index.get_entries(get_key_hashes([record.key]))
        is_latest = entry["kind"] >= STOPPED_EXACT and entry["offset"] == record.offset
        return bool(is_latest) and record.key not in self._pending_documents
