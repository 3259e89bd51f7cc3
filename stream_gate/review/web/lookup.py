"""Lookup of a document's history, and of the view that contains it."""

import asyncio
from typing import Any

from aiokafka import ConsumerRecord

from stream_gate.core.verdict import QualityAction
from stream_gate.jobs.audit.history import read_document_history
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.review.service import ReviewService
from stream_gate.review.web.view_manager import format_record_view_name


async def look_up_document(queue_service: ReviewService, doc_id: str) -> dict[str, Any]:
    """Return the history of `doc_id` from the four output topics, as `audit --doc-id` does."""
    settings, field_limit = queue_service.cluster.settings, queue_service.store.field_limit

    def is_within_limit(message: ConsumerRecord) -> bool:
        record = JudgedRecord.from_message(message, settings)
        return bool(record and field_limit.matches_record(record.decoded))

    report = await asyncio.to_thread(
        read_document_history,
        settings.connection,
        settings.topics,
        doc_id,
        predicate=is_within_limit if field_limit else None,
    )
    for event in report["events"]:
        del event["duplicate_of"]  # It is not masked, and may be outside the limit.
    if report["state"] not in QualityAction:
        return {**report, "view": None}
    output = report["current"]["output"]
    position = output["partition"], output["offset"]
    report["view"] = format_record_view_name(QualityAction(report["state"]), *position)
    if report["state"] == QualityAction.QUARANTINE:
        for state in filter(
            None, map(queue_service.store.get_state, queue_service.store.find_item_ids(doc_id))
        ):
            if state.position == position and state.is_open:
                report["view"] = QualityAction.QUARANTINE
            elif state.position == position:  # The outputs of its decisions have expired.
                report["state"] = state.history.current_action
                report["indexed"] = state.history.current_action.kept
                report["events"] += [
                    {"action": decision.action, "review": decision.to_public_dict()}
                    for decision in state.history.routing_decisions
                ]
    return report
