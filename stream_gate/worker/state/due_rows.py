"""The outputs for rows that change without an input record: expiry, truncation and repair."""

from stream_gate.core.verdict import QualityAction
from stream_gate.dedup.index import hash_identity
from stream_gate.kafka.output_records import OutputRecord
from stream_gate.topics.erasure.eraser import build_erasure_tombstone
from stream_gate.topics.headers import REMOVED_HEADER
from stream_gate.topics.routing import Envelope, Router
from stream_gate.topics.state import duplicate_record
from stream_gate.topics.state.row import Row, Status, compute_row_key, compute_truncation_key
from stream_gate.topics.state.transitions import Effect, apply_time, remove_version
from stream_gate.worker.batch import BatchContext, OutputBatch
from stream_gate.worker.metrics.worker_metrics import BatchCounts
from stream_gate.worker.state.document_store import DocumentStore, RowUpdates
from stream_gate.worker.state.state_lookup import REPROCESSED_MARKER
from stream_gate.worker.state.text_reader import read_texts

_MAX_BATCH_ROWS = 5000


def process_due_rows(store: DocumentStore, context: BatchContext) -> OutputBatch:
    """Apply the time of `context` to the rows that are due, and stage the result."""
    router, now = context.router, context.now
    rows = store.get_rows(store.find_due_keys(now, _MAX_BATCH_ROWS))
    truncation_keys = {
        key: compute_truncation_key(row.table_hash, store.cache.get_partition(key))
        for key, row in rows.items()
    }
    truncations = store.get_rows(set(truncation_keys.values()))
    outputs, state_outputs = list[OutputRecord](), list[OutputRecord]()
    updates, counts, unchanged_rows = RowUpdates(), BatchCounts(), []
    quarantine_topic = router.outputs[router.quarantine_topic]
    for key, row in rows.items():
        truncation = truncations.get(truncation_keys[key])
        next_row, effect, erased_copies = apply_time(row, now, store.cache.max_stale_ms, truncation)
        if next_row is row:
            unchanged_rows.append((key, row, None))
            continue
        if next_row and effect is Effect.WRITE:
            (record,) = read_texts(store, context, [row])
            if record and record.topic == router.topics.index:
                output = OutputRecord(
                    record.topic, record.partition, record.key, record.value, list(record.headers)
                )
                for location in filter(None, (next_row.index_write, next_row.text)):
                    updates.track_output(location, output, router)
                outputs.append(output)
            else:
                next_row, effect = remove_version(row, Status.EXPIRED), Effect.REMOVE
        if next_row and effect is Effect.REMOVE and next_row.index_key is not None:
            outputs += _build_tombstones(key, next_row, router, updates)
            counts.removal_counts[next_row.status] += (
                row.status is Status.INDEXED or row.needs_repair
            )
            if topic := router.duplicates_topic:
                state_outputs.append(
                    duplicate_record.build_tombstone(topic.name, hash_identity(next_row.index_key))
                )
        outputs += [
            build_erasure_tombstone(quarantine_topic.name, copy.partition, copy.key, copy.source)
            for copy in erased_copies
            if copy.key and quarantine_topic.is_compacted
        ]
        updates.rows[key] = next_row
    store.cache.put_rows(unchanged_rows)  # A truncation marks every row of its table as due.
    store.stage_updates(updates)
    return OutputBatch(outputs, state_outputs, [updates], [counts])


def _build_tombstones(
    row_key: bytes, row: Row, router: Router, updates: RowUpdates
) -> list[OutputRecord]:
    """Return tombstones for the index topic and, for readers that have none, the reject topic."""
    explicit_row_key = None if row_key == compute_row_key(row.index_key or b"") else row_key
    headers = Envelope(row.source, row.index_key, [], row_key=explicit_row_key).to_headers(
        [REPROCESSED_MARKER, (REMOVED_HEADER, row.status.name.lower().encode())]
    )
    reject_topic = router.outputs[router.topics.get_action_topic(QualityAction.REJECT)]
    partition = reject_topic.map_source_partition(row.source.partition)
    outputs = [OutputRecord(reject_topic.name, partition, row.index_key, None, headers)]
    if (index_topic := router.topics.index) and row.index_write:
        partition = row.index_partition % router.outputs[index_topic].partition_count
        outputs.append(OutputRecord(index_topic, partition, row.index_key, None, headers))
        updates.track_output(row.index_write, outputs[-1], router)
    return outputs
