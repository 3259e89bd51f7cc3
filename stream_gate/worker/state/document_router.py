"""Routing of judged records according to their documents' rows, on the processor thread."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from stream_gate.core.verdict import QualityAction
from stream_gate.kafka.output_records import OutputRecord
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.decoding.record_errors import SUPERSEDED_ISSUE, is_unchanged_issue
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.pipeline.steps.redaction import WITHHELD_RECORD
from stream_gate.sensitive.redaction import mask_labels
from stream_gate.topics.erasure.eraser import build_erasure_tombstone
from stream_gate.topics.erasure.surrogate_keys import SurrogateKey, should_erase_document
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.routing import Envelope, Router
from stream_gate.topics.state.field_digests import (
    FieldDigester,
    find_changed_field,
    is_field_withheld,
)
from stream_gate.topics.state.row import (
    MAX_STORED_KEY_BYTES,
    Row,
    Status,
    compute_truncation_key,
)
from stream_gate.topics.state.transitions import Effect, Event, EventKind, Transition, apply_record
from stream_gate.worker.batch_decoder import TOMBSTONE_ROW, DecodedBatch
from stream_gate.worker.metrics.worker_metrics import BatchCounts
from stream_gate.worker.state.document_store import DocumentStore, RowUpdates
from stream_gate.worker.state.record_events import build_unjudged_events, digest_sensitive_records
from stream_gate.worker.state.state_lookup import REPROCESSED_MARKER

_NO_ROW_REASON = "The gate knows no earlier version whose fields it could compare."


class DocumentRouter:
    """Applies one judged batch to the rows of its documents, and builds its outputs.

    A transition needs the final verdict, but deduplication and the size check change a verdict and
    need the transitions. So `plan_transitions` has no lasting effect, and runs again after those.
    `reviewed_sources` has `Event.reviewed_source` by row.
    """

    def __init__(
        self,
        decoded_batch: DecodedBatch,
        judged_batch: Batch,
        reviewed_sources: Mapping[int, SourcePosition],
        *,
        pipeline: Pipeline,
        router: Router,
        store: DocumentStore,
        digester: FieldDigester,
        now: int,
    ) -> None:
        self._decoded_batch, self._judged_batch = decoded_batch, judged_batch
        self._reviewed_sources = reviewed_sources
        self._pipeline, self._router, self._digester, self._now = pipeline, router, digester, now
        self._store = store
        self._is_failed = judged_batch.verdicts.keeps_previous.copy()
        self._events = build_unjudged_events(decoded_batch, router, digester)
        self._storable_fields = digest_sensitive_records(judged_batch, digester)
        self._truncation_keys = [
            compute_truncation_key(event.table_hash, store.cache.get_partition(key))
            if key and event and event.table_hash
            else None
            for key, event in zip(decoded_batch.row_keys, self._events, strict=True)
        ]
        keys = {*decoded_batch.row_keys, *self._truncation_keys}
        self._stored_rows = store.get_rows(list(filter(None, keys)))
        # The results of `plan_transitions`, with one item for each Kafka record.
        self.envelopes = list(decoded_batch.envelopes)
        self._transitions: list[Transition | None] = []
        self._previous_rows: list[Row | None] = []

    @property
    def superseded_flags(self) -> list[bool]:
        return [bool(entry and entry.effect is Effect.SUPERSEDED) for entry in self._transitions]

    def plan_transitions(self) -> None:
        """Compute each record's transition, and show its effect in the verdict and envelope."""
        rows, decoded_batch = dict(self._stored_rows), self._decoded_batch
        is_global = self._router.topics.is_global
        self._transitions, self._previous_rows = [], []
        entries = zip(decoded_batch.row_keys, decoded_batch.rows, self._events, strict=True)
        for index, (key, row, event) in enumerate(entries):
            previous_row = transition = None
            if key and event:
                previous_row, truncation_key = rows.get(key), self._truncation_keys[index]
                transition = apply_record(
                    previous_row,
                    event if row == TOMBSTONE_ROW else self._add_verdict(event, row),
                    self._now,
                    is_global=is_global,
                    truncation=rows.get(truncation_key) if truncation_key else None,
                )
                if transition.row:
                    rows[key] = transition.row
                    if row in self._storable_fields and transition.row is not previous_row:
                        self._withhold_digests(transition.row, event, row)
                    self.envelopes[index] = _address_envelope(
                        decoded_batch.envelopes[index], event, transition.row
                    )
                if row != TOMBSTONE_ROW and transition.effect is not Effect.WRITE:
                    self._update_verdict(row, transition.effect, previous_row, event)
            self._transitions.append(transition)
            self._previous_rows.append(previous_row)

    def route_records(self, counts: BatchCounts) -> tuple[list[OutputRecord], RowUpdates]:
        """Return the outputs in input order and the changed rows, and stage those rows."""
        outputs_by_row = self._route_documents()
        all_outputs: list[OutputRecord] = []
        updates, decoded_batch = RowUpdates(), self._decoded_batch
        for index, (envelope, row) in enumerate(
            zip(self.envelopes, decoded_batch.rows, strict=True)
        ):
            transition, key = self._transitions[index], decoded_batch.row_keys[index]
            is_superseded = bool(transition and transition.effect is Effect.SUPERSEDED)
            if row == TOMBSTONE_ROW:
                outputs = self._route_tombstone(envelope, counts, is_superseded=is_superseded)
            elif is_superseded:
                outputs = self._route_superseded_document(envelope, row, outputs_by_row[row])
            else:
                outputs = outputs_by_row[row]
            all_outputs += outputs
            if key is None and row != TOMBSTONE_ROW and row not in decoded_batch.records.errors:
                counts.unidentified_sources.append(envelope.source)
            if not (transition and key and (event := self._events[index])):
                continue
            previous_row = self._previous_rows[index]
            _count_transition(counts, self._router, previous_row, event, transition)
            if transition.row and transition.row is not previous_row:
                updates.rows[key] = transition.row
                self._fill_placeholders(transition, envelope, outputs, updates)
                if transition.erased_copies:
                    all_outputs += self._erase_copies(transition, envelope, outputs)
        self._store.stage_updates(updates)
        return all_outputs, updates

    def _add_verdict(self, event: Event, row: int) -> Event:
        verdicts = self._judged_batch.verdicts
        action, issues = verdicts.action[row], verdicts.issues[row]
        # Undo the previous plan.
        verdicts.keeps_previous[row], verdicts.removal_reason[row] = self._is_failed[row], None
        if issues and issues[-1] is SUPERSEDED_ISSUE:
            verdicts.issues[row] = issues[:-1]
        if self._is_failed[row]:
            is_unchanged = any(map(is_unchanged_issue, issues))
            kind = EventKind.UNCHANGED if is_unchanged else EventKind.FAILED
        elif action.kept:
            kind = EventKind.KEPT
        else:
            kind = EventKind.DELETED if should_erase_document(verdicts[row]) else EventKind.STOPPED
        return Event(
            kind,
            event.source,
            verdicts.policy[row],
            event.fields,
            event.record_id_hash,
            event.table_hash,
            event.index_key,
            event.index_partition,
            action is QualityAction.QUARANTINE,
            self._reviewed_sources.get(row),
            event.is_reopened,
        )

    def _withhold_digests(self, state_row: Row, event: Event, row: int) -> None:
        """Remove from `state_row` the digests of sensitive values that the index does not show."""
        batch = self._judged_batch
        is_unredacted = batch.values[row] == batch.records.values[row]
        is_published = is_unredacted and state_row.status is Status.INDEXED
        if event.fields and state_row.fields is event.fields and not is_published:
            state_row.fields = self._storable_fields[row]

    def _update_verdict(
        self, row: int, effect: Effect, previous_row: Row | None, event: Event
    ) -> None:
        verdicts = self._judged_batch.verdicts
        if effect is Effect.SUPERSEDED:
            verdicts.keeps_previous[row] = True
            verdicts.issues[row] += (SUPERSEDED_ISSUE,)
        elif effect is Effect.REMOVE:
            verdicts.keeps_previous[row], verdicts.removal_reason[row] = None, _NO_ROW_REASON
            fields = previous_row.fields if previous_row else None
            if (
                fields is not None
                and event.fields
                and (name_digest := find_changed_field(fields, event.fields))
            ):
                name = self._digester.find_field_name(
                    self._judged_batch.records.rows[row] or {}, name_digest
                )
                (masked_name,) = mask_labels(self._pipeline.scanner, [name])
                change = (
                    "had a sensitive value, which cannot be compared"
                    if is_field_withheld(fields, name_digest)
                    else "has changed"
                )
                verdicts.removal_reason[row] = f"The field {masked_name[:100]!a} {change}."

    def _route_documents(self) -> list[list[OutputRecord]]:
        """Return the outputs of each row, with a pointer record for one that cannot be written."""
        judged_batch, router = self._judged_batch, self._router
        verdicts = judged_batch.verdicts
        pointer_rows = {
            row for row, value in enumerate(judged_batch.values) if value is WITHHELD_RECORD
        }
        while True:
            self.plan_transitions()
            envelopes = replace(self._decoded_batch, envelopes=self.envelopes).document_envelopes
            outputs_by_row = router.route_documents(
                envelopes, judged_batch.encode_records(), verdicts
            )
            oversized_rows = {row for row, outputs in enumerate(outputs_by_row) if not outputs}
            if not (oversized_rows := oversized_rows - pointer_rows):
                break
            for row in oversized_rows:
                verdicts.keeps_previous[row] = self._is_failed[row]
                self._pipeline.quarantine_oversized_record(
                    judged_batch, row, str(envelopes[row].source)
                )
                self._is_failed[row] = verdicts.keeps_previous[row]
            pointer_rows |= oversized_rows
        return [
            outputs
            if outputs and row not in pointer_rows
            else router.route_pointer(envelopes[row], verdicts[row])
            for row, outputs in enumerate(outputs_by_row)
        ]

    def _route_superseded_document(
        self, envelope: Envelope, row: int, outputs: list[OutputRecord]
    ) -> list[OutputRecord]:
        verdicts = self._judged_batch.verdicts
        if REPROCESSED_MARKER in envelope.headers:  # It was routed when it first arrived.
            return []
        if verdicts.action[row] is not QualityAction.QUARANTINE:
            return outputs
        # There is nothing to review, and a replaced version must not be retained.
        verdicts.action[row] = QualityAction.REJECT
        return self._router.route_pointer(envelope, verdicts[row])

    def _route_tombstone(
        self, envelope: Envelope, counts: BatchCounts, *, is_superseded: bool
    ) -> list[OutputRecord]:
        if outputs := self._router.route_tombstone(envelope, is_superseded=is_superseded):
            counts.tombstone_count += 1
            return outputs
        # An oversized tombstone is quarantined, so it counts as a document.
        location = str(envelope.source)
        verdict = self._pipeline.build_oversized_verdict(location, "The deletion", location)
        verdict.keeps_previous = is_superseded or None
        counts.oversized_tombstones.append((verdict, envelope.source.timestamp))
        return self._router.route_pointer(envelope, verdict)

    def _fill_placeholders(
        self,
        transition: Transition,
        envelope: Envelope,
        outputs: Sequence[OutputRecord],
        updates: RowUpdates,
    ) -> None:
        row, router, action_output = transition.row, self._router, outputs[0]
        assert row
        if (
            row.held_copies
            and action_output.topic == router.quarantine_topic
            and action_output.value
        ):
            copy, key = row.held_copies[-1], action_output.key or b""
            # A truncation has no record from which to take the key.
            needs_key = SurrogateKey.parse(key) or (
                row.table_hash and len(key) <= MAX_STORED_KEY_BYTES
            )
            if copy.source == envelope.source:
                copy.partition, copy.key = action_output.partition, key if needs_key else None
        if transition.effect is Effect.KEEP:
            return
        index_output = next(
            (output for output in outputs if output.topic == router.topics.index), None
        )
        if row.index_write and index_output:
            updates.track_output(row.index_write, index_output, router)
        if row.text:
            is_indexed = index_output and row.status is Status.INDEXED
            updates.track_output(
                row.text, index_output if is_indexed and index_output else action_output, router
            )

    def _erase_copies(
        self, transition: Transition, envelope: Envelope, outputs: Sequence[OutputRecord]
    ) -> list[OutputRecord]:
        """Return tombstones for the erased copies, except those that one of `outputs` replaces."""
        topic = self._router.outputs[self._router.quarantine_topic]
        replaced_records = {output[:3] for output in outputs}
        tombstones = [
            build_erasure_tombstone(
                topic.name, copy.partition, copy.key or envelope.name, copy.source
            )
            for copy in transition.erased_copies
            if topic.is_compacted
        ]
        return [tombstone for tombstone in tombstones if tombstone[:3] not in replaced_records]


def _address_envelope(envelope: Envelope, event: Event, row: Row) -> Envelope:
    """Return `envelope` with the key and partition that `row` has on the index topic."""
    if row.index_partition != event.index_partition:
        envelope = envelope._replace(index_partition=row.index_partition)
    if row.index_key not in (None, event.index_key):
        envelope = envelope._replace(index_key=row.index_key)
    return envelope


def _count_transition(
    counts: BatchCounts, router: Router, row: Row | None, event: Event, transition: Transition
) -> None:
    if transition.effect is Effect.SUPERSEDED:
        counts.superseded_count += 1
    if not row or row.status is Status.DELETED:
        return
    if transition.effect is Effect.REMOVE and row.status is Status.INDEXED:
        counts.removal_counts[Status.FIELDS_CHANGED] += 1
    if row.source.topic != event.source.topic:
        if not router.topics.key_scope:
            counts.key_collisions.append(event.source)
    elif event.record_id_hash and row.record_id_hash not in (0, event.record_id_hash):
        counts.shared_keys.append(event.source)
