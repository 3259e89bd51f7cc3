"""Replay of quarantined, rejected or indexed documents under another policy or field names."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from stream_gate.core.verdict import QualityAction
from stream_gate.gate import Gate
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.review.decisions.requests import (
    DecisionRequest,
    adjust_indexed_verdict,
    fetch_original_record,
)
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.review.serializers import build_summaries
from stream_gate.review.service import ReviewService
from stream_gate.review.store.queue_query import QueueFilter
from stream_gate.topics.state.decision_record import Outcome

_MAX_BATCH_RECORDS, _MAX_BATCH_BYTES, _MAX_EXAMPLES = 200, 4 * 2**20, 3


def make_issue_predicate(issue_code: str) -> Callable[[JudgedRecord], bool]:
    """Return a predicate for records that a policy rejected with `issue_code`.

    It excludes manual rejections.
    """

    def has_issue(record: JudgedRecord) -> bool:
        review = record.verdict.review
        return issue_code in record.verdict.codes and (not review or bool(review.replayed))

    return has_issue


class Replay:
    """One replay. `new_actions` maps the id of each document to send to its action."""

    def __init__(self, service: ReviewService, gate: Gate) -> None:
        self.new_actions: dict[str, QualityAction] = {}
        self._service = service
        self._gate = gate
        self._origin, self._is_index = service.scope.action, service.scope.is_index
        self._action_counts = Counter[str]()
        self._unreadable_count = 0
        self._examples: dict[str, list[dict[str, Any]]] = {}

    async def dry_run(self, queue_filter: QueueFilter) -> dict[str, Any]:
        """Score the documents matching `queue_filter` and return a report, without producing."""
        store = self._service.store
        batch, byte_count = [], 0
        for record in filter(
            None, map(store.get_record, await self._service.find_matching_ids(queue_filter))
        ):
            batch.append(await fetch_original_record(record, self._service.cluster))
            byte_count += len(batch[-1].value)
            if len(batch) == _MAX_BATCH_RECORDS or byte_count > _MAX_BATCH_BYTES:
                self._judge_batch(batch)
                batch, byte_count = [], 0
        self._judge_batch(batch)
        kept_ids = (item_id for item_id, action in self.new_actions.items() if action.kept)
        return {
            "from": "index" if self._is_index else self._origin,
            "policy": self._gate.digest,
            "policy_status": self._gate.status,
            "actions": {action: self._action_counts[action] for action in QualityAction},
            "moving": len(self.new_actions),
            "unreadable": self._unreadable_count,
            "unverified": 0
            if self._is_index
            else sum(store.decisions.get_decision(item_id) is not None for item_id in kept_ids),
            "examples": self._examples,
        }

    def build_request(self, **request_fields: Any) -> DecisionRequest:
        # A version that the gate has read would have replaced the record on the index topic.
        request_fields["unverified"] |= self._is_index
        return DecisionRequest(
            outcome=Outcome.REPLAYED,
            pipeline=self._gate.pipeline,
            origin=self._origin,
            **request_fields,
        )

    def _judge_batch(self, batch: list[JudgedRecord]) -> None:
        # Skip records with no document, so that a wrong --text-field cannot move the whole
        # quarantine topic to reject.
        readable_records = [record for record in batch if record.document]
        self._unreadable_count += len(batch) - len(readable_records)
        values = [record.value for record in readable_records]
        keys = [record.envelope.key for record in readable_records]
        verdicts = self._gate.pipeline.run(
            decode_records(values, self._service.store.settings.fields, keys)
        ).verdicts
        for record, new_verdict in zip(readable_records, verdicts, strict=True):
            verdict = new_verdict
            if self._is_index:
                # Under the same policy, only the record's redaction could change its verdict.
                is_current = new_verdict.policy == record.verdict.policy
                verdict = (
                    record.verdict
                    if is_current
                    else adjust_indexed_verdict(record.verdict, verdict)
                )
            self._action_counts[verdict.action] += 1
            is_moved = verdict.action is not record.verdict.action
            # Another policy may also change the indexed text, for example by redacting it.
            if is_moved or (self._is_index and verdict.policy != record.verdict.policy):
                self.new_actions[record.id] = verdict.action
            if is_moved and len(self._examples.setdefault(verdict.action, [])) < _MAX_EXAMPLES:
                (summary,) = build_summaries([record], self._service.store.settings.searches)
                self._examples[verdict.action].append(
                    {**summary, "new_score": verdict.quality_score}
                )
