"""Reapplication of a reviewer's decision when a document arrives again with the same text."""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import msgspec
from aiokafka import ConsumerRecord
from pydantic import ValidationError

from stream_gate.core.verdict import QualityAction, Review, Verdict, VerdictColumns
from stream_gate.pipeline.batch import Batch
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.pipeline.records import Records
from stream_gate.policy.checks import DOMAIN_CODES
from stream_gate.runtime.temporary_database import open_temporary_database
from stream_gate.sensitive.rules import ALL_KINDS
from stream_gate.topics.headers import REOPENED_HEADER, SourcePosition
from stream_gate.topics.identity import IdentityMode, extract_record_ids
from stream_gate.topics.state.decision_record import (
    Decision,
    Outcome,
    compute_text_digest,
    has_new_findings,
    shorten_key,
)
from stream_gate.topics.state.row import hash_value
from stream_gate.worker.batch_decoder import TOMBSTONE_ROW, DecodedBatch

_REVIEWER_OUTCOMES = (Outcome.RELEASED, Outcome.REJECTED, Outcome.REMOVED)
_NO_TEXT_CODES = frozenset({"scoring_failed", "nothing_to_extract"})
_SCHEMA = """
CREATE TABLE decisions (
    document INTEGER, text_digest TEXT, value BLOB, PRIMARY KEY (document, text_digest)
) WITHOUT ROWID;
-- The last decision on each input record, by a hash of its position.
CREATE TABLE decided_records (source INTEGER PRIMARY KEY, time TEXT, is_kept INTEGER);
"""


class _PastDecision(NamedTuple):
    """A cached decision. Instances are ordered by `offset`."""

    offset: int
    is_released: bool
    is_redacted: bool
    findings: dict[str, int]
    reviewer: str
    time: str
    note: str
    source: SourcePosition
    is_copy: bool


_decode_decision = msgspec.json.Decoder(_PastDecision).decode


class DecisionCache:
    """The latest decision for each text of each document, on disk.

    Only the processor thread uses it.
    """

    def __init__(self, identity: IdentityMode | None) -> None:
        self._identity = identity
        self._database = open_temporary_database(_SCHEMA, cache_megabytes=2)
        self._is_empty = True

    def clear_decisions(self) -> None:
        self._database.execute("DELETE FROM decisions")
        self._database.execute("DELETE FROM decided_records")

    def load_records(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            try:
                decision = Decision.model_validate_json(record.value or b"")
            except ValidationError:
                continue  # Not a decision: for example, a checkpoint.
            if not (subject := decision.subject):
                continue
            self._is_empty = False
            self._database.execute(
                "REPLACE INTO decided_records VALUES (?, ?, ?)",
                (
                    _hash_key(*subject.source[:4]),
                    decision.time,
                    bool(decision.action and decision.action.kept),
                ),
            )
            if decision.outcome in _REVIEWER_OUTCOMES and subject.text_digest:
                past_decision = _PastDecision(
                    record.offset,
                    decision.outcome is Outcome.RELEASED,
                    decision.redacted,
                    subject.findings,
                    decision.reviewer or "",
                    decision.time,
                    decision.note,
                    subject.source,
                    subject.is_copy,
                )
                document = self._hash_document(
                    subject.id or subject.key, subject.own_id, decision.doc_id
                )
                self._database.execute(
                    "REPLACE INTO decisions VALUES (?, ?, ?)",
                    (document, subject.text_digest, json.dumps(past_decision)),
                )

    def reapply_decisions(
        self,
        pipeline: Pipeline,
        decoded_batch: DecodedBatch,
        judged_batch: Batch,
        reviewed_rows: Collection[int],
    ) -> dict[int, SourcePosition]:
        """Override the verdicts in `judged_batch` for documents that a reviewer has decided on.

        `reviewed_rows` have the text of their last decision, possibly redacted. Return the source
        of the version that the reviewer saw, for each overridden row.
        """
        records, reviewed_sources = judged_batch.records, {}
        for row, decisions_by_digest in self._find_decisions(decoded_batch, judged_batch).items():
            record, verdict = records.select_rows([row]), judged_batch.verdicts[row]
            if _NO_TEXT_CODES.intersection(verdict.codes):
                continue
            # The reviewer saw the gate's output text, which may have been redacted.
            (prepared_batch,) = pipeline.prepare_batches(record)
            past_decision = _find_latest_decision(
                decisions_by_digest,
                *prepared_batch.documents.texts,
                judged_batch.documents.texts[row],
                records.documents.texts[row],  # An earlier policy may not have cleaned it.
            )
            if row in reviewed_rows and not past_decision:
                past_decision = max(decisions_by_digest.values())
            if not past_decision or not (
                overridden_batch := _override_verdict(pipeline, record, verdict, past_decision)
            ):
                continue
            # A document that was released with redactions may have been rejected later.
            latest_decision = _find_latest_decision(
                decisions_by_digest, *overridden_batch.documents.texts
            )
            if latest_decision and latest_decision.offset > past_decision.offset:
                latest_decision = latest_decision._replace(
                    is_redacted=past_decision.is_redacted, findings=past_decision.findings
                )
                overridden_batch = (
                    _override_verdict(pipeline, record, verdict, latest_decision)
                    or overridden_batch
                )
            if judged_batch.values is records.values:
                judged_batch.values = records.values.copy()
            judged_batch.verdicts[row] = overridden_batch.verdicts[0]
            judged_batch.values[row] = overridden_batch.values[0]
            reviewed_sources[row] = past_decision.source
            # A sketch from before redaction does not match the indexed text, and the sketch of a
            # rejected copy would stop its original.
            is_rejected_copy = past_decision.is_copy and not past_decision.is_released
            if (
                past_decision.is_redacted or is_rejected_copy
            ) and judged_batch.sketches is not None:
                judged_batch.sketches["digest"][row] = 0
        return reviewed_sources

    def mark_reopened_records(self, batch: DecodedBatch, verdicts: VerdictColumns) -> DecodedBatch:
        """Add `REOPENED_HEADER` to each record of `batch` whose decision no longer applies.

        The header gives the record a new review id, so that it can be decided again. A record that
        both review and the gate stopped needs none.
        """
        if self._is_empty:
            return batch
        envelopes = list(batch.envelopes)
        query = "SELECT time FROM decided_records WHERE source = ? AND (is_kept OR ?)"
        for index, (envelope, row) in enumerate(zip(batch.envelopes, batch.rows, strict=True)):
            if row == TOMBSTONE_ROW or verdicts.review[row]:
                continue
            parameters = _hash_key(*envelope.source[:4]), verdicts.action[row].kept
            for (time,) in self._database.execute(query, parameters):
                headers = [*envelope.headers, (REOPENED_HEADER, time.encode())]
                envelopes[index] = envelope._replace(headers=headers)
        return replace(batch, envelopes=envelopes)

    def _find_decisions(
        self, decoded_batch: DecodedBatch, judged_batch: Batch
    ) -> dict[int, dict[str, _PastDecision]]:
        """Return the decisions on the document of each row that has any, by text digest."""
        if self._is_empty:
            return {}
        records, envelopes = judged_batch.records, decoded_batch.document_envelopes
        record_ids = extract_record_ids(records, [envelope.key for envelope in envelopes])
        rows_by_document: dict[int, list[int]] = {}
        for row in records.valid_rows:
            key, doc_id = shorten_key(envelopes[row].name), judged_batch.verdicts.doc_id[row]
            # Release 0.2.0 recorded no id for a page that has only a URL.
            for record_id in (
                shorten_key(record_ids[row]),
                *([None] if envelopes[row].url else []),
            ):
                rows_by_document.setdefault(self._hash_document(key, record_id, doc_id), []).append(
                    row
                )
        query = "SELECT * FROM decisions WHERE document IN (SELECT value FROM json_each(?))"
        decisions: dict[int, dict[str, _PastDecision]] = {}
        for document, digest, value in self._database.execute(
            query, (json.dumps(list(rows_by_document)),)
        ):
            decision = _decode_decision(value)
            for row in rows_by_document[document]:
                decisions_by_digest = decisions.setdefault(row, {})
                decisions_by_digest[digest] = max(
                    decision, decisions_by_digest.get(digest, decision)
                )
        return decisions

    def _hash_document(self, key: bytes | None, record_id: bytes | None, doc_id: str) -> int:
        """Hash a document's identity. Without `--identity`, it is both `key` and `record_id`."""
        if key is None:  # `doc_id` was derived from the URL and text.
            return _hash_key(None, doc_id)
        return _hash_key(key, None if self._identity or record_id == key else record_id)


def _hash_key(*parts: object) -> int:
    return hash_value(ascii(parts).encode())


def _find_latest_decision(
    decisions_by_digest: dict[str, _PastDecision], *texts: str
) -> _PastDecision | None:
    return max(
        filter(None, (decisions_by_digest.get(compute_text_digest(text)) for text in set(texts))),
        default=None,
    )


def _override_verdict(
    pipeline: Pipeline, record: Records, verdict: Verdict, past_decision: _PastDecision
) -> Batch | None:
    """Return `record` as a batch with `past_decision` applied to `verdict`.

    Return None if a released document has new findings, or if its redaction cannot be repeated.
    """
    if past_decision.is_released and has_new_findings(verdict, past_decision.findings):
        return None
    review = Review(
        verdict.action,
        past_decision.reviewer,
        past_decision.time,
        past_decision.note,
        redacted=past_decision.is_redacted or None,
        reapplied=True,
    )
    action = QualityAction.PASS if past_decision.is_released else QualityAction.REJECT
    scanner = None
    # The current policy may no longer search for all the redacted kinds.
    if past_decision.is_redacted:
        search = pipeline.scanner.config
        if past_decision.findings.keys() - {*ALL_KINDS, *search.kinds, *DOMAIN_CODES}:
            return None  # The redacted pattern was removed from the policy.
        kinds = tuple(
            kind
            for kind in ALL_KINDS
            if kind in search.builtin_kinds or kind in past_decision.findings
        )
        scanner = search._replace(builtin_kinds=kinds).get_scanner()
    try:
        return pipeline.apply_manual_verdicts(
            record, [replace(verdict, action=action, review=review)], redact_with=scanner
        )
    except TimeoutError:
        return None
