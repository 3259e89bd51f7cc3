"""The page's views other than the queue. Each is synced from Kafka only while it is in use."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from stream_gate.core.errors import GateError
from stream_gate.core.verdict import QualityAction
from stream_gate.gate import Gate
from stream_gate.kafka import failures
from stream_gate.review.scope import QUEUE_SCOPE, Scope, make_position_scope
from stream_gate.review.service import ReviewService, open_service
from stream_gate.review.settings import ReviewSettings
from stream_gate.review.web.access_control import ApiError, Reviewer

MAX_VIEW_OFFSETS = 10_000
_POLL_INTERVAL_SECONDS = 1.0
_IDLE_TIMEOUT_SECONDS = 300.0
_MAX_VIEWS = 8
_RECORD_VIEW_PATTERN = re.compile(r"(pass|flag|quarantine|reject)-(\d{1,9})-(\d{1,18})")


def format_record_view_name(action: QualityAction, partition: int, offset: int) -> str:
    """Return the name of the view that contains only the record at `partition` and `offset`."""
    return f"{action}-{partition}-{offset}"


async def run_maintenance(service: ReviewService) -> None:
    """Purge erased text and extend the search index, between two polls of Kafka."""
    search_index = service.store.search_index
    # Other views delay the purge: their records expire constantly, and their file is already
    # unlinked.
    purge_delay = 0 if service.scope is QUEUE_SCOPE else _IDLE_TIMEOUT_SECONDS
    service.store.purge_erased_text(
        max_shards=int(search_index.is_complete), min_age_seconds=purge_delay
    )
    if search_index.is_complete:
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    await service.build_index(_POLL_INTERVAL_SECONDS)


@dataclass
class _View:
    task: asyncio.Task[None]
    service_future: asyncio.Future[ReviewService]
    last_access_time: float = field(default_factory=time.monotonic)


class ViewManager:
    """Opens views on demand. `get_queue_service` raises until the server is ready."""

    def __init__(
        self, settings: ReviewSettings, gate: Gate, get_queue_service: Callable[[], ReviewService]
    ) -> None:
        self.get_queue_service = get_queue_service
        self._settings = settings
        self._gate = gate
        self._views: dict[str, _View] = {}

    async def get_service(self, view_name: str) -> ReviewService:
        queue_service = self.get_queue_service()
        if view_name == QualityAction.QUARANTINE:
            return queue_service
        if view_name not in self._views or self._views[view_name].task.done():
            scope = _parse_view_scope(view_name)
            self._evict_views()
            service_future: asyncio.Future[ReviewService] = asyncio.Future()
            task = asyncio.create_task(self._run_view(view_name, scope, service_future))
            self._views[view_name] = _View(task, service_future)
        view = self._views[view_name]
        view.last_access_time = time.monotonic()
        return await asyncio.shield(view.service_future)

    def get_active_services(self) -> list[ReviewService]:
        active_views = (view for view in self._views.values() if not view.task.done())
        return [view.service_future.result() for view in active_views if view.service_future.done()]

    async def close(self) -> None:
        tasks = [view.task for view in self._views.values() if view.task.cancel()]
        await asyncio.gather(*tasks, return_exceptions=True)

    def _evict_views(self) -> None:
        self._views = {
            view_name: view for view_name, view in self._views.items() if not view.task.done()
        }
        recent_views = sorted(self._views.values(), key=lambda view: -view.last_access_time)
        for view in recent_views[_MAX_VIEWS:]:
            view.last_access_time = -_IDLE_TIMEOUT_SECONDS

    async def _run_view(
        self, view_name: str, scope: Scope, service_future: asyncio.Future[ReviewService]
    ) -> None:
        try:
            async with open_service(self._settings, scope, self._gate) as service:
                await service.sync_cache()
                service_future.set_result(service)
                while self._is_in_use(view_name) or service.write_lock.locked():
                    await run_maintenance(service)
                    # After an error, the API reports the view as stale.
                    with suppress(GateError, *failures.TRANSIENT_ERRORS):
                        await service.sync_cache()
                del self._views[view_name]
        except Exception as error:
            if service_future.done():
                raise
            service_future.set_exception(error)

    def _is_in_use(self, view_name: str) -> bool:
        return time.monotonic() < self._views[view_name].last_access_time + _IDLE_TIMEOUT_SECONDS


class ReviewerSession:
    """One reviewer's access to the views. Each service is restricted to the reviewer's limit."""

    def __init__(self, view_manager: ViewManager, reviewer: Reviewer) -> None:
        self.reviewer = reviewer
        self._view_manager = view_manager

    def get_queue_service(self) -> ReviewService:
        return self._view_manager.get_queue_service().restrict(self.reviewer.field_limit)

    async def get_service(self, view_name: str) -> ReviewService:
        return (await self._view_manager.get_service(view_name)).restrict(self.reviewer.field_limit)

    def get_active_services(self) -> list[ReviewService]:
        services = self._view_manager.get_active_services()
        return [service.restrict(self.reviewer.field_limit) for service in services]


def _parse_view_scope(view_name: str) -> Scope:
    if view_name in (QualityAction.FLAG, QualityAction.REJECT):
        return Scope(QualityAction(view_name), max_offsets=MAX_VIEW_OFFSETS)
    if not (match := _RECORD_VIEW_PATTERN.fullmatch(view_name)):
        raise ApiError(404, "not_found", "There is no such view.")
    return make_position_scope(QualityAction(match[1]), {(int(match[2]), int(match[3]))})
