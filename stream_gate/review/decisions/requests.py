"""Conversion of a reviewer's `DecisionRequest` to output records."""

import secrets
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from aiokafka import TopicPartition

from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import QualityAction, Review, Verdict
from stream_gate.kafka.output_records import OutputRecord
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.decoding.verdict_parser import decode_raw_base64
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.pipeline.steps.deduplication import DUPLICATE, NEAR_DUPLICATE
from stream_gate.review.decisions.results import DecisionResult, DecisionStatus
from stream_gate.review.decisions.transaction import DecisionEntry
from stream_gate.review.decisions.writes import build_write_headers
from stream_gate.review.judged_record import JudgedRecord, sanitize_for_sqlite
from stream_gate.review.masking import NotSearchedError, get_verdict_scanner
from stream_gate.review.store.record_store import ItemState, RecordStore
from stream_gate.review.sync.cluster import ClusterClient
from stream_gate.sensitive.scanner import ScannerConfig
from stream_gate.topics.headers import SourcePosition, strip_gate_headers
from stream_gate.topics.routing import Router
from stream_gate.topics.state import duplicate_record
from stream_gate.topics.state.decision_record import (
    MAX_NOTE_CHARS,
    Decision,
    DecisionSubject,
    Outcome,
    compute_text_digest,
    extract_findings,
    format_current_time,
    has_new_findings,
    shorten_key,
)

DecisionVerb = Literal["release", "reject", "remove"]
OUTCOME_BY_VERB = {
    "release": Outcome.RELEASED,
    "reject": Outcome.REJECTED,
    "remove": Outcome.REMOVED,
}

# Size limits for one Kafka transaction.
_MAX_BATCH_DOCUMENTS, _MAX_BATCH_BYTES = 500, 8 * 2**20
_MAX_NAME_CHARS = 200


def get_allowed_verbs(
    current_action: QualityAction, record: JudgedRecord | None = None
) -> list[DecisionVerb]:
    """Return the verbs allowed for `record` on the topic of `current_action`.

    If `record` is None, return those allowed for any record on that topic.
    """
    has_no_document = record and not (record.document or record.is_pointer)
    keeps_previous = record and record.verdict.keeps_previous and record.envelope.name is not None
    allowed_by_verb: dict[DecisionVerb, object] = {
        "release": current_action is QualityAction.QUARANTINE
        or (current_action is not QualityAction.PASS and not has_no_document),
        "reject": current_action is not QualityAction.REJECT,
        "remove": keeps_previous and not current_action.kept,
    }
    return [verb for verb, is_allowed in allowed_by_verb.items() if is_allowed]


def adjust_indexed_verdict(old_verdict: Verdict, verdict: Verdict) -> Verdict:
    """Return the new `verdict` of an indexed document, with what a replay cannot judge again.

    A reviewer's release stands unless there are new findings, as when the document arrives again.
    """
    review = old_verdict.review
    verdict = replace(verdict, doc_id=old_verdict.doc_id, keeps_previous=None)
    if review and review.is_manual:
        if not has_new_findings(verdict, extract_findings(old_verdict)):
            review = review._replace(gate_action=verdict.action, reapplied=True)
            return replace(verdict, action=QualityAction.PASS, review=review)
    elif old_verdict.duplicate_of and verdict.action.kept:
        issues = (
            issue for issue in old_verdict.issues if issue.code in (DUPLICATE, NEAR_DUPLICATE)
        )
        is_flagged = QualityAction.FLAG in (verdict.action, old_verdict.action)
        return replace(
            verdict,
            action=QualityAction.FLAG if is_flagged else QualityAction.PASS,
            quality_score=min(verdict.quality_score, old_verdict.quality_score),
            issues=(*verdict.issues, *issues),
            duplicate_of=old_verdict.duplicate_of,
            similarity=old_verdict.similarity,
        )
    return verdict


@dataclass(frozen=True, slots=True, kw_only=True)
class DecisionRequest:
    """A decision on documents that are currently on the topic of `origin`.

    If `unverified` is set, documents that may have a newer version are sent too.

    `pipeline` scores a replay, and redacts and encodes a manual decision. A release is redacted
    unless `unredacted` is set.
    """

    outcome: Outcome
    pipeline: Pipeline
    reviewer: str
    origin: QualityAction = QualityAction.QUARANTINE
    note: str = ""
    unverified: bool = False
    unredacted: bool = False

    def __post_init__(self) -> None:
        if not 0 < len(self.reviewer.strip()) <= _MAX_NAME_CHARS:
            cause = f"a reviewer needs a name of 1 to {_MAX_NAME_CHARS} characters."
            raise RefusalError("reviewer_invalid", cause, "Set --reviewer.")
        if len(self.note) > MAX_NOTE_CHARS:
            cause = (
                f"the note has {len(self.note):,} characters. The maximum is {MAX_NOTE_CHARS:,}."
            )
            raise RefusalError("note_too_long", cause, "Shorten it.")

    def is_applicable(self, record: JudgedRecord) -> bool:
        manual_outcomes = map(OUTCOME_BY_VERB.get, get_allowed_verbs(self.origin, record))
        return self.outcome in (Outcome.REPLAYED, *manual_outcomes)

    def apply_to_record(
        self, record: JudgedRecord, searches: Sequence[ScannerConfig]
    ) -> Batch | None:
        """Return a batch of `record` with its new verdict, or None if a replay has no document."""
        if self.outcome is Outcome.REPLAYED:
            if not record.document:
                return None
            batch = self.pipeline.run(record.decoded)
            if record.verdict.action.kept:
                verdict = adjust_indexed_verdict(record.verdict, batch.verdicts[0])
                if verdict.action.kept and not batch.verdicts.action[0].kept:
                    return self.pipeline.apply_manual_verdicts(record.decoded, [verdict])
                batch.verdicts[0] = verdict
            return batch
        # Only the action changes. The gate's score and issues are preserved.
        action = QualityAction.PASS if self.outcome is Outcome.RELEASED else QualityAction.REJECT
        verdict = replace(record.verdict, action=action)
        if self.outcome is not Outcome.REJECTED or self.origin.kept:
            verdict.keeps_previous = None
        # Raises `NotSearchedError` for the same records that cannot be masked for display.
        scanner = get_verdict_scanner(record.verdict, searches) if action.kept else None
        return self.pipeline.apply_manual_verdicts(
            record.decoded, [verdict], redact_with=None if self.unredacted else scanner
        )


class DecisionBatcher:
    """Splits the decisions on a list of documents into batches, one for each transaction.

    A new version of any document aborts the transaction, so the batch size shrinks after an abort
    and grows after a commit.
    """

    def __init__(
        self,
        store: RecordStore,
        cluster: ClusterClient,
        request: DecisionRequest,
        item_ids: Sequence[str],
    ) -> None:
        self.pending_ids = deque(dict.fromkeys(item_ids))
        self._requested_ids = list(self.pending_ids)
        self._store = store
        self._cluster = cluster
        self._request = request
        self._results: dict[str, DecisionResult] = {}
        self._attempted_decisions: dict[str, list[Decision]] = {}
        self._expected_results: list[DecisionResult] = []
        self._batch_size = _MAX_BATCH_DOCUMENTS

    @property
    def results(self) -> list[DecisionResult]:
        return [self._results[item_id] for item_id in self._requested_ids]

    async def prepare_entries(self, router: Router) -> list[DecisionEntry]:
        self._expected_results, byte_count = [], 0
        entries: list[DecisionEntry] = []
        for item_id in self.pending_ids:
            if len(entries) == self._batch_size or byte_count > _MAX_BATCH_BYTES:
                break
            state = self._store.get_state(item_id)
            entry_or_result = await self._build_entry(item_id, state, router)
            if isinstance(entry_or_result, DecisionEntry):
                entries.append(entry_or_result)
                byte_count += sum(len(output.value or b"") for output in entry_or_result.outputs)
                self._attempted_decisions.setdefault(item_id, []).append(entry_or_result.decision)
                entry_or_result = DecisionResult(
                    item_id, DecisionStatus.DONE, entry_or_result.decision
                )
            self._expected_results.append(entry_or_result._replace(doc_id=state and state.doc_id))
        return entries

    def on_abort(self, entry_count: int) -> None:
        self._batch_size = max(entry_count // 4, 1)

    def on_commit(self, entries: Sequence[DecisionEntry]) -> None:
        """Store the last `prepare_entries` results, and requeue the ids not in `entries`."""
        committed_ids = {entry.decision.id for entry in entries}
        for result in self._expected_results:
            self.pending_ids.popleft()
            decision = result.decision if result.status is DecisionStatus.DONE else None
            if (
                decision
                and decision.id not in committed_ids
                and self._store.decisions.get_decision(decision.id) != decision
            ):
                self.pending_ids.append(result.id)
            else:
                self._results[result.id] = result
                self._attempted_decisions.pop(result.id, None)
        self._batch_size = min(self._batch_size + self._batch_size // 8 + 1, _MAX_BATCH_DOCUMENTS)

    def _get_final_result(self, item_id: str, state: ItemState) -> DecisionResult | None:
        history = state.history
        for decision in self._attempted_decisions.get(item_id, ()):
            # The commit succeeded, but its response was lost.
            if decision in history.decisions:
                return DecisionResult(item_id, DecisionStatus.DONE, decision)
        if state.is_open and history.current_action is self._request.origin:
            return None
        if history.last_decision and history.last_decision.outcome is Outcome.SUPERSEDED:
            return DecisionResult(item_id, DecisionStatus.SUPERSEDED, history.last_decision)
        if history.routing_decisions:
            return DecisionResult(
                item_id, DecisionStatus.ALREADY_DECIDED, history.routing_decisions[-1]
            )
        return DecisionResult(item_id, DecisionStatus.NOT_FOUND)

    async def _build_entry(
        self, item_id: str, state: ItemState | None, router: Router
    ) -> DecisionEntry | DecisionResult:
        request = self._request
        if state and (result := self._get_final_result(item_id, state)):
            return result
        if not state or not (record := self._store.get_record(item_id)):
            return DecisionResult(item_id, DecisionStatus.NOT_FOUND)
        if request.outcome in (Outcome.RELEASED, Outcome.REPLAYED):
            record = await fetch_original_record(record, self._cluster)
        if not request.is_applicable(record):
            return DecisionResult(item_id, DecisionStatus.NOT_POSSIBLE)
        try:
            batch = request.apply_to_record(record, self._store.settings.searches)
        except NotSearchedError, TimeoutError:
            return DecisionResult(item_id, DecisionStatus.NOT_SEARCHED)
        if not batch:  # A pointer record whose original has expired.
            return DecisionResult(item_id, DecisionStatus.TOO_LARGE)
        (verdict,) = batch.verdicts
        replaces_previous = bool(record.verdict.keeps_previous and not verdict.keeps_previous)
        changes_index = verdict.action.kept or request.origin.kept or replaces_previous
        marker = state.history.last_decision
        if changes_index and not request.unverified and marker and not marker.is_final:
            return DecisionResult(item_id, DecisionStatus.UNVERIFIED, marker)
        decision = Decision(
            id=state.history.next_id,
            doc_id=state.doc_id,
            outcome=request.outcome,
            action=verdict.action,
            reviewer=sanitize_for_sqlite(request.reviewer),
            time=format_current_time(),
            note=sanitize_for_sqlite(request.note).strip(),
            origin=record.verdict.action
            if self._store.topic == router.topics.index
            else request.origin,
            redacted=batch.values != record.decoded.values,
            replaces=replaces_previous,
            subject=_build_subject(record, self._store.action),
            nonce=secrets.token_hex(4),
        )
        outputs = _build_outputs(record, batch, decision, router)
        if not changes_index:
            # The gate already deleted the document from the index, or kept its previous version.
            # Another tombstone could delete a newer version.
            outputs = [output for output in outputs if output.value is not None]
        elif (
            outputs
            and router.duplicates_topic
            and not (verdict.action.kept and request.origin.kept)
        ):
            outputs.append(
                _build_duplicates_output(router.duplicates_topic.name, record, request.outcome)
            )
        if not outputs:
            return DecisionResult(item_id, DecisionStatus.TOO_LARGE)
        describe_write = partial(build_write_headers, record, batch.verdicts[0], outputs, router)
        return DecisionEntry(decision, outputs, describe_write)


async def fetch_original_record(record: JudgedRecord, cluster: ClusterClient) -> JudgedRecord:
    """Return `record` with its pointer resolved or its Schema Registry value decoded.

    Return `record` unchanged if neither gives a document.
    """
    settings, envelope = cluster.settings, record.envelope
    registry, source = settings.connection.registry, envelope.source
    topic_partition = TopicPartition(source.topic, source.partition)
    value = decode_raw_base64(record.decoded.json_objects[0]) if registry else None
    if (
        record.is_pointer
        and source.offset in (await cluster.fetch_offset_ranges([topic_partition]))[topic_partition]
    ):
        message = await cluster.reader.read_record(topic_partition, source.offset)
        if message and SourcePosition.from_record(message)[:4] == source[:4]:
            value = message.value
            envelope = envelope._replace(
                key=message.key, headers=strip_gate_headers(message.headers)
            )
    if value is None:
        return record
    values = await registry.decode_values([value]) if registry else [value]
    decoded = decode_records(values, settings.fields, [envelope.key])
    original_record = replace(record, envelope=envelope, decoded=decoded)
    return original_record if original_record.document else record


def _build_subject(record: JudgedRecord, action: QualityAction) -> DecisionSubject:
    envelope, document = record.envelope, record.document
    return DecisionSubject(
        key=shorten_key(envelope.key),
        id=shorten_key(envelope.id),
        own_id=shorten_key(record.payload_id),
        text_digest=compute_text_digest(document.text) if document else None,
        source=envelope.source,
        copy_at=(action, *record.position),
        findings=extract_findings(record.verdict),
        is_copy=record.verdict.duplicate_of is not None,
    )


def _build_duplicates_output(topic: str, record: JudgedRecord, outcome: Outcome) -> OutputRecord:
    """Return the duplicates-topic output that marks the document as no longer indexed."""
    key = duplicate_record.compute_index_key(record.envelope)
    # The marker stops every similar document, which for a copy includes its original.
    if outcome is Outcome.REJECTED and not record.verdict.duplicate_of:
        return duplicate_record.build_rejection_marker(topic, key)
    return duplicate_record.build_tombstone(topic, key)


def _build_outputs(
    record: JudgedRecord, batch: Batch, decision: Decision, router: Router
) -> list[OutputRecord]:
    """Return the outputs for `decision`, or an empty list if a kept record is too large."""
    previous_review = record.verdict.review
    gate_action = (
        previous_review.gate_action
        if previous_review and not previous_review.replayed
        else record.verdict.action
    )
    is_replay = decision.outcome is Outcome.REPLAYED or None
    review_fields = decision.model_dump(include={"reviewer", "time", "note"})
    review = Review(
        gate_action, **review_fields, replayed=is_replay, redacted=decision.redacted or None
    )
    if is_replay and (standing_release := batch.verdicts.review[0]):
        review = standing_release._replace(time=decision.time, replayed=True)
    batch.verdicts.review = [review]
    (outputs,) = router.route_documents([record.envelope], batch.encode_records(), batch.verdicts)
    if batch.verdicts.action[0].kept:
        return [] if record.is_pointer else outputs or []
    return outputs or router.route_pointer(record.envelope, batch.verdicts[0])
