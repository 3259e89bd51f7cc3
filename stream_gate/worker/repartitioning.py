"""Forwarding of a record to the worker that has its document's row.

A row's partition follows from the document's identity, and the input may be partitioned in any
other way. The worker that is assigned a partition of the repartition topic is the only writer of
the same partition of the state topic.
"""

from functools import partial

from stream_gate.kafka.output_records import Header, OutputRecord
from stream_gate.pipeline.decoding.record_errors import TRUNCATED_ISSUE
from stream_gate.topics.headers import GROUP_HEADER, OVERSIZED_HEADER
from stream_gate.topics.identity import compute_table_hash
from stream_gate.topics.routing import Envelope, Router
from stream_gate.topics.state.row import compute_truncation_key, get_state_partition
from stream_gate.topics.state.transitions import Event, EventKind, apply_record
from stream_gate.worker.batch import BatchContext, OutputBatch
from stream_gate.worker.batch_decoder import TOMBSTONE_ROW, DecodedBatch
from stream_gate.worker.metrics.worker_metrics import BatchCounts
from stream_gate.worker.state.document_store import DocumentStore, RowUpdates

OVERSIZED_MARKER: Header = OVERSIZED_HEADER, b"true"


def forward_records(
    batch: DecodedBatch, store: DocumentStore, context: BatchContext, counts: BatchCounts
) -> tuple[DecodedBatch, OutputBatch]:
    """Return the records that this worker must judge, and the outputs for other workers.

    A truncation concerns every state partition, so each gets a row for it.
    """
    records = batch.records
    build_output = partial(_build_forwarded_record, context.router, context.group)
    outputs, local_indices, updates = [], [], RowUpdates()
    entries = zip(batch.envelopes, batch.row_keys, batch.rows, strict=True)
    for index, (envelope, row_key, row) in enumerate(entries):
        value = None if row == TOMBSTONE_ROW else records.values[row]
        if records.errors.get(row) is TRUNCATED_ISSUE:
            table_hash = compute_table_hash(
                records.json_objects[row], envelope.source.topic, records.fields
            )
            event = Event(EventKind.DELETED, envelope.source, table_hash=table_hash)
            keys = [
                compute_truncation_key(table_hash, partition)
                for partition in range(store.cache.partition_count)
            ]
            is_forwarded_copy = row_key in keys
            for key in [row_key] if row_key and is_forwarded_copy else keys:
                if store.is_owner(key):
                    previous_row = updates.rows.get(key) or store.get_rows([key]).get(key)
                    updates.rows[key] = apply_record(
                        previous_row, event, context.now, is_global=True
                    ).row
                else:
                    outputs.append(build_output(envelope._replace(row_key=key), key, value))
            if is_forwarded_copy:
                continue
        if row_key is None or store.is_owner(row_key):
            local_indices.append(index)
        else:
            outputs.append(build_output(envelope, row_key, value))
    counts.forwarded_count = len(outputs)
    store.stage_updates(updates)
    return batch.select_records(local_indices), OutputBatch(outputs, (), [updates], [counts])


def _build_forwarded_record(
    router: Router, group: str, envelope: Envelope, row_key: bytes, value: bytes | None
) -> OutputRecord:
    """Return the record that forwards `value` to the owner of `row_key` in the consumer `group`.

    If it is too large, only its identity is forwarded, and the owner quarantines a pointer record.
    """
    topic = router.outputs[router.topics.repartition]
    partition = get_state_partition(row_key, topic.partition_count)
    stub_envelope = envelope._replace(headers=[] if value is None else [OVERSIZED_MARKER])
    candidates = (
        (envelope, value and bytes(value)),
        (stub_envelope, None if value is None else b"{}"),
        (Envelope(envelope.source, None, [OVERSIZED_MARKER], row_key=row_key), b"{}"),
    )
    for candidate, candidate_value in candidates:
        headers = candidate.to_headers([(GROUP_HEADER, group.encode())])
        output = OutputRecord(topic.name, partition, candidate.key, candidate_value, headers)
        if topic.can_accept(output, router.compression):
            break
    return output
