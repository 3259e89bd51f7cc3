"""The stateful step of a batch: decision and duplicate lookups, on the processor thread."""

from collections.abc import Sequence
from typing import NamedTuple

from aiokafka import ConsumerRecord

from stream_gate.dedup.index_kernels import (
    DELETED,
    INDEX_ENTRY_DTYPE,
    MARKED_DUPLICATE,
    ORIGINAL,
    REJECTED,
    STOPPED_EXACT,
)
from stream_gate.kafka.output_records import OutputRecord, OutputTopic
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.pipeline.steps.deduplication import build_index_entries
from stream_gate.text.scan import Records
from stream_gate.topics.headers import JUDGED_AGAIN_HEADER
from stream_gate.topics.routing import Envelope, Router
from stream_gate.topics.state import duplicate_record
from stream_gate.topics.state.duplicate_record import (
    build_empty_update,
    compute_index_key,
    compute_owner_id,
    parse_stopped_duplicate,
)
from stream_gate.topics.state.row import parse_review_write
from stream_gate.worker.batch import OrphanBatch
from stream_gate.worker.batch_decoder import TOMBSTONE_ROW, DecodedBatch
from stream_gate.worker.metrics.worker_metrics import BatchCounts
from stream_gate.worker.state.decision_cache import DecisionCache
from stream_gate.worker.state.document_store import DocumentStore
from stream_gate.worker.state.shared_index import SharedDuplicateIndex

REPROCESSED_MARKER = JUDGED_AGAIN_HEADER, b"true"


class DuplicateIndexUpdates(NamedTuple):
    """The records of a batch that change their document's state, with their rows."""

    envelopes: list[Envelope]
    rows: list[int]
    keys: list[bytes]
    entries: Records


class StateLookup:
    """The rows, the decisions and the duplicate index, which is None without its topic.

    If the topic exists, it is updated even when the policy disables deduplication. Otherwise it
    would retain removed originals and deleted duplicates.
    """

    def __init__(self, document_store: DocumentStore, decision_cache: DecisionCache) -> None:
        self.document_store = document_store
        self.decision_cache = decision_cache
        self.shared_index: SharedDuplicateIndex | None = None

    def load_decisions(self, records: Sequence[ConsumerRecord]) -> None:
        """Apply `records` from the decisions topic."""
        self.decision_cache.load_records(records)
        self.document_store.add_review_writes(filter(None, map(parse_review_write, records)))

    def restore_documents(self, batch: OrphanBatch) -> list[tuple[Envelope, bytes]]:
        """Return the envelope and value of each duplicate in `batch` that has no later version."""
        documents = [
            parse_stopped_duplicate(record)
            for record in batch.records
            if self.shared_index and self.shared_index.is_current_duplicate(record)
        ]
        return [
            (envelope._replace(headers=[*envelope.headers, REPROCESSED_MARKER]), value)
            for envelope, value in documents
        ]

    def mark_duplicates(
        self,
        pipeline: Pipeline,
        decoded_batch: DecodedBatch,
        superseded_flags: Sequence[bool],
        judged_batch: Batch,
        router: Router,
        sequence_number: int,
        counts: BatchCounts,
    ) -> DuplicateIndexUpdates | None:
        """Mark the duplicates in `judged_batch`, and return the changes to the index, if any."""
        shared_index, topic = self.shared_index, router.outputs[router.topics.duplicates]
        assert shared_index
        verdicts, changed_envelopes, rows, owners = judged_batch.verdicts, [], [], []
        columns = (
            decoded_batch.envelopes,
            decoded_batch.row_keys,
            decoded_batch.rows,
            superseded_flags,
        )
        for envelope, row_key, row, is_superseded in zip(*columns, strict=True):
            is_applied = not is_superseded and (
                row == TOMBSTONE_ROW or not verdicts.keeps_previous[row]
            )
            # A reprocessed duplicate always gets a state update, or it would remain an orphan
            # indefinitely.
            if is_applied or REPROCESSED_MARKER in envelope.headers:
                changed_envelopes.append(envelope)
                rows.append(row if is_applied else TOMBSTONE_ROW)
                owners.append(
                    (router.topics.repartition, self.document_store.cache.get_partition(row_key))
                    if row_key
                    else envelope.source[:2]
                )
        if not (keys := list(map(compute_index_key, changed_envelopes))):
            return None
        entries = build_index_entries(judged_batch, keys, rows)
        for index in (entries["kind"] == ORIGINAL).nonzero()[0].tolist():
            if not _can_store_duplicate(
                topic, changed_envelopes[index], judged_batch.values[rows[index]]
            ):
                entries["kind"][index] = MARKED_DUPLICATE
        entries["owner"] = [compute_owner_id(*owner) for owner in owners]

        if judged_batch.sketches is not None:
            shared_index.index.adopt_word_digests(
                entries, judged_batch.sketches["word_digest"][rows]
            )
        shared_index.begin_batch(keys, sequence_number)
        if pipeline.deduplicator:
            initial_unchecked_count = shared_index.index.unchecked_count
            pipeline.mark_duplicates(judged_batch, shared_index.index, (entries, rows))
            counts.unchecked_count = shared_index.index.unchecked_count - initial_unchecked_count
        else:
            shared_index.apply_updates(list(map(build_empty_update, keys)))
        return DuplicateIndexUpdates(changed_envelopes, rows, keys, entries)

    def build_state_outputs(
        self, updates: DuplicateIndexUpdates, judged_batch: Batch, router: Router
    ) -> list[OutputRecord]:
        """Return the records for the duplicates topic.

        Call it after routing, which may still quarantine a document.
        """
        assert self.shared_index
        topic, verdicts = router.topics.duplicates, judged_batch.verdicts
        entry_bytes, entry_size = updates.entries.tobytes(), INDEX_ENTRY_DTYPE.itemsize
        outputs = []
        for index, (envelope, row, key) in enumerate(zip(*updates[:3], strict=True)):
            entry = entry_bytes[index * entry_size : (index + 1) * entry_size]
            kind = entry[-1]
            if DELETED < kind < REJECTED and not verdicts.action[row].kept:
                self.shared_index.apply_updates([build_empty_update(key)])
                kind = DELETED
            if kind >= STOPPED_EXACT:
                output = duplicate_record.build_stopped_record(
                    topic, key, entry, envelope, judged_batch.values[row]
                )
            elif kind:
                output = duplicate_record.build_indexed_record(
                    topic, key, entry, verdicts.doc_id[row]
                )
            else:
                output = duplicate_record.build_tombstone(topic, key)
            outputs.append(output)
        return outputs


def _can_store_duplicate(topic: OutputTopic, envelope: Envelope, value: bytes) -> bool:
    """Return whether the record fits the duplicates `topic`. If not, it must not be stopped."""
    if not envelope.headers and len(value) + len(envelope.key or b"") < topic.batch_bytes // 4:
        return True
    output = duplicate_record.build_stopped_record(
        topic.name, bytes(16), bytes(INDEX_ENTRY_DTYPE.itemsize), envelope, value
    )
    return topic.can_accept(output, "none")
