"""The JSON API of the review page."""

import asyncio
import heapq
import logging
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, TypeAdapter

from stream_gate.core.verdict import QualityAction
from stream_gate.gate import Gate
from stream_gate.review.decisions.requests import (
    OUTCOME_BY_VERB,
    DecisionRequest,
    DecisionVerb,
    get_allowed_verbs,
)
from stream_gate.review.field_filter import FieldFilter
from stream_gate.review.masking import list_sensitive_values
from stream_gate.review.serializers import build_detail
from stream_gate.review.service import ReviewService
from stream_gate.review.store.queue_query import QueueFilter, SortOrder
from stream_gate.review.web.access_control import ApiError, Reviewer
from stream_gate.review.web.leases import LeaseTable
from stream_gate.review.web.lookup import look_up_document
from stream_gate.review.web.view_manager import MAX_VIEW_OFFSETS, ReviewerSession, ViewManager

log = logging.getLogger(__name__)

REVIEWER_KEY = web.RequestKey("reviewer", Reviewer)
_PAGE_SIZE = 50
_MAX_RECENT_DECISIONS = 20
# The list stops a text search at this many matches. A bulk decision has no limit.
_SEARCH_MATCH_LIMIT = 1000
_FILTER_ADAPTER = TypeAdapter(QueueFilter)
_VERB_ADAPTER = TypeAdapter[DecisionVerb](DecisionVerb)

_SessionHandler = Callable[[web.Request, ReviewerSession], Awaitable[dict[str, Any]]]


class _PaginationParams(BaseModel):
    order: SortOrder = "oldest"
    start: Annotated[int, Field(gt=-(2**63), lt=2**63)] | None = None


class _DecisionBody(BaseModel, strict=True, extra="forbid"):
    """The body of POST /api/decisions. `made_by` is the reviewer that the page displayed."""

    ids: list[str] = Field(min_length=1, max_length=5000)
    decision: DecisionVerb
    view: str = QualityAction.QUARANTINE
    origin: QualityAction = Field(QualityAction.QUARANTINE, alias="from")
    made_by: str | None = Field(None, alias="as")
    note: str = ""
    unverified: bool = False
    unredacted: bool = False


class ReviewApi:
    """The handlers. They reach records only through a `ReviewerSession`, with its limit."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._leases = LeaseTable()
        self._lookup_lock = asyncio.Lock()

    def get_routes(self, view_manager: ViewManager) -> list[web.RouteDef]:
        def bind_session(handler: _SessionHandler) -> Handler:
            async def handle_request(request: web.Request) -> web.Response:
                session = ReviewerSession(view_manager, request[REVIEWER_KEY])
                return web.json_response(await handler(request, session))

            return handle_request

        document_path = "/api/documents/{id:[0-9a-f]+}"
        routes = [
            (web.get, "/api/queue", self._handle_queue),
            (web.get, "/api/selection", self._handle_selection),
            (web.get, document_path, self._handle_document),
            (web.get, document_path + "/values/{number:[0-9]{1,6}}", self._handle_sensitive_value),
            (web.get, "/api/history", self._handle_history),
            (web.get, "/api/decisions", self._handle_recent_decisions),
            (web.post, "/api/decisions", self._handle_decision),
        ]
        return [define_route(path, bind_session(handler)) for define_route, path, handler in routes]

    async def _handle_queue(self, request: web.Request, session: ReviewerSession) -> dict[str, Any]:
        pagination = _PaginationParams.model_validate(dict(request.query))
        queue_filter = _parse_filter(request)
        service = await _get_view_service(request, session)
        queue_service, scope = session.get_queue_service(), service.scope
        if queue_filter.search:
            await service.build_index(timeout=1)
        queue_query = service.store.query_items(queue_filter, _SEARCH_MATCH_LIMIT)
        page = queue_query.fetch_page(pagination.order, _PAGE_SIZE + 1, pagination.start)
        match_count, facet_counts = queue_query.count_matches()
        return {
            "items": [row.summary for row in page[:_PAGE_SIZE]],
            # A string, because the rank exceeds JavaScript's safe integer range.
            "next": str(page[-1].rank) if len(page) > _PAGE_SIZE else None,
            "matching": match_count,
            "complete": queue_query.is_complete,
            "counts": facet_counts,
            "choices": [] if scope.include_moved else get_allowed_verbs(scope.action),
            "scope": scope.max_offsets and _format_scope_notice(service),
            "open": self._visit_document(service, request.query.get("open", ""), request),
            "held": len(queue_service.store),
            "topic": queue_service.store.topic,
            "reviewer": session.reviewer.name,
            "limit": str(session.reviewer.field_limit),
            "expires": queue_service.cluster.quarantine_expires,
            "stale": service.synchronizer.is_stale,
        }

    async def _handle_selection(
        self, request: web.Request, session: ReviewerSession
    ) -> dict[str, Any]:
        """Return the ids for a bulk `decision`. It lists them, so it excludes later documents."""
        verb = _VERB_ADAPTER.validate_python(request.query.get("decision", "release"))
        service = await _get_view_service(request, session)
        selection = await service.select_for_bulk_decision(_parse_filter(request), verb)
        return {"ids": selection.item_ids, "left_out": selection.left_out_count}

    async def _handle_document(
        self, request: web.Request, session: ReviewerSession
    ) -> dict[str, Any]:
        """Return one document. With the `or` parameter, return the first open, unleased one."""
        service, item_id = await _get_view_service(request, session), request.match_info["id"]
        if "or" in request.query:
            available_ids = (
                candidate_id
                for candidate_id in (item_id, *request.query["or"].split(","))
                if self._is_available(service, candidate_id, request)
            )
            if not (item_id := next(available_ids, "")):
                return {}
        if not (record := service.store.get_record(item_id)):
            raise ApiError(404, "not_found", "It was deleted or replaced, or it has expired.")
        status = self._visit_document(service, item_id, request) or {}
        document_detail = await asyncio.to_thread(
            build_detail, record, service.store.settings.searches, self._gate.pipeline
        )
        if session.reviewer.field_limit:  # The original may be outside the limit.
            document_detail["verdict"].pop("duplicate_of", None)
        return document_detail | status

    async def _handle_sensitive_value(
        self, request: web.Request, session: ReviewerSession
    ) -> dict[str, Any]:
        """Return one unmasked sensitive value. No other response contains one."""
        store, item_id = (await _get_view_service(request, session)).store, request.match_info["id"]
        record, finding_index = store.get_record(item_id), int(request.match_info["number"])
        values, _ = (
            await asyncio.to_thread(list_sensitive_values, record, store.settings.searches)
            if record
            else ([], 0)
        )
        if finding_index >= len(values):
            raise ApiError(404, "not_found", "The document is gone, or has no such value.")
        _, kind, value = values[finding_index]
        log.info(
            "%a revealed value %d (%s) of %s.", session.reviewer.name, finding_index, kind, item_id
        )
        return {"value": value}

    async def _handle_history(
        self, request: web.Request, session: ReviewerSession
    ) -> dict[str, Any]:
        async with self._lookup_lock:
            return await look_up_document(session.get_queue_service(), request.query.get("id", ""))

    async def _handle_recent_decisions(
        self, _: web.Request, session: ReviewerSession
    ) -> dict[str, Any]:
        # Under a limit, each store has only the decisions on its own records.
        decisions_by_id = {
            decision.id: decision
            for service in (session.get_queue_service(), *session.get_active_services())
            for decision in service.store.list_manual_decisions(_MAX_RECENT_DECISIONS)
        }
        decisions = heapq.nlargest(
            _MAX_RECENT_DECISIONS, decisions_by_id.values(), key=lambda decision: decision.time
        )
        return {"decisions": [decision.to_public_dict() for decision in decisions]}

    async def _handle_decision(
        self, request: web.Request, session: ReviewerSession
    ) -> dict[str, Any]:
        # A cross-site form cannot send this content type without a CORS preflight.
        if request.content_type != "application/json":
            raise ApiError(415, "json_needed", "Send application/json.")
        body = _DecisionBody.model_validate_json(await request.read())
        if body.made_by not in (None, reviewer := session.reviewer.name):
            message = f"{body.made_by} made this decision, and {reviewer} is signed in now."
            raise ApiError(409, "reviewer_changed", message)
        decision_request = DecisionRequest(
            outcome=OUTCOME_BY_VERB[body.decision],
            pipeline=self._gate.pipeline,
            reviewer=reviewer,
            origin=body.origin,
            note=body.note,
            unverified=body.unverified,
            unredacted=body.unredacted,
        )
        service = await session.get_service(body.view)
        results = await service.commit_decisions(body.ids, decision_request)
        return {"results": [result.to_dict() for result in results]}

    def _visit_document(
        self, service: ReviewService, item_id: str, request: web.Request
    ) -> dict[str, Any] | None:
        """Record that the tab has `item_id` open, and return its status, or None if it is gone."""
        if not (status := service.get_document_status(item_id)):
            return None
        tab_id, reviewer = request.query.get("tab", ""), request[REVIEWER_KEY].name
        return {**status, "open_by": self._leases.record_visit(item_id, tab_id, reviewer)}

    def _is_available(self, service: ReviewService, item_id: str, request: web.Request) -> bool:
        state, tab_id = service.store.get_state(item_id), request.query.get("tab", "")
        return bool(state and state.is_open and self._leases.is_available(item_id, tab_id))


async def _get_view_service(request: web.Request, session: ReviewerSession) -> ReviewService:
    return await session.get_service(request.query.get("view", QualityAction.QUARANTINE))


def _parse_filter(request: web.Request) -> QueueFilter:
    field_filter = FieldFilter.from_line(" ".join(request.query.getall("where", [])))
    return _FILTER_ADAPTER.validate_python({**request.query, "fields": field_filter})


def _format_scope_notice(service: ReviewService) -> str:
    return (
        f"Showing the newest {MAX_VIEW_OFFSETS:,} records of {service.store.topic}. Look up an "
        "older one by id."
    )
