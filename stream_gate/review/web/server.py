"""The `review` process, which serves the page and syncs with Kafka until SIGTERM or SIGINT."""

import asyncio
import logging
import signal
import time
from contextlib import suppress

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from stream_gate.core.errors import GateError, RefusalError
from stream_gate.gate import Gate
from stream_gate.kafka import failures
from stream_gate.review.service import ReviewService, make_unavailable_error, open_service
from stream_gate.review.settings import ReviewSettings
from stream_gate.review.web.access_control import AccessControl, ApiError
from stream_gate.review.web.api import ReviewApi
from stream_gate.review.web.app import create_app
from stream_gate.review.web.metrics import QueueCollector
from stream_gate.review.web.view_manager import ViewManager, run_maintenance
from stream_gate.runtime import allocator, probes
from stream_gate.runtime.logs import LogThrottle
from stream_gate.runtime.tasks import gather_or_cancel, run_until_first_completed

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 1.0
_CHECKPOINT_INTERVAL_SECONDS = 60.0
_DRAIN_TIMEOUT_SECONDS = 10.0


class ReviewServer:
    """The review server.

    The constructor raises if `http_address` needs authentication and has none.
    """

    def __init__(
        self,
        settings: ReviewSettings,
        http_address: tuple[str, int],
        access_control: AccessControl,
        gate: Gate,
    ) -> None:
        access_control.validate_config(http_address[0])
        self._settings = settings
        self._http_address = http_address
        self._gate = gate
        self._view_manager = ViewManager(settings, gate, self._require_service)
        self._app = create_app(ReviewApi(gate).get_routes(self._view_manager), access_control)
        self._service: ReviewService | None = None
        self._unready_reason = "starting"
        self._warning_throttle = LogThrottle()
        self._stop_event = asyncio.Event()
        self._registry = CollectorRegistry()
        self._registry.register(QueueCollector(lambda: self._service))
        ProcessCollector(registry=self._registry)

    async def run(self) -> None:
        allocator.configure_malloc_thresholds()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, self._stop_event.set)
        async with probes.serve_probes(self._http_address, self, self._app):
            try:
                await run_until_first_completed(self._run_service(), self._drain_on_stop())
            finally:
                await self._view_manager.close()

    def render_metrics(self) -> bytes:
        return generate_latest(self._registry)

    def get_liveness_error(self) -> None:
        """Return None.

        A response proves that the event loop runs, and a restart fixes no outage.
        """

    def get_readiness_error(self) -> str | None:
        return None if self._service else self._unready_reason

    def _require_service(self) -> ReviewService:
        if not self._service:
            raise ApiError(503, "not_ready", f"The server is {self._unready_reason}.")
        return self._service

    async def _run_service(self) -> None:
        while True:
            try:
                async with open_service(self._settings, gate=self._gate) as service:
                    await self._run_sync_loop(service)
            except RefusalError as error:
                if error.code != "topic_not_found":
                    raise
                # The gate creates the topics, and may still be starting.
                self._unready_reason = "waiting for the gate's topics"
                self._log_warning(f"Waiting: {error}")
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def _run_sync_loop(self, service: ReviewService) -> None:
        await service.cluster.create_review_router()
        self._unready_reason = "reading the quarantine topic"
        await gather_or_cancel(service.sync_cache(), asyncio.to_thread(self._gate.spans, "Warm."))
        await service.transaction_runner.check_index_topic()
        log.info("%d documents are in quarantine. The review page is ready.", len(service.store))
        self._service, next_checkpoint_time = service, 0.0
        while True:
            try:
                await service.cluster.recreate_decisions_topic()
                await service.sync_cache()
                is_checkpoint_due = time.monotonic() > next_checkpoint_time
                if service.store.decisions.get_pending_markers(1) or (
                    is_checkpoint_due and service.synchronizer.progress.has_unpublished_checkpoint()
                ):
                    await service.publish_markers()
                    next_checkpoint_time = time.monotonic() + _CHECKPOINT_INTERVAL_SECONDS
            except (GateError, *failures.TRANSIENT_ERRORS) as error:
                service.cluster.invalidate_cache()
                gate_error = (
                    error if isinstance(error, GateError) else make_unavailable_error(error)
                )
                self._log_warning(f"{gate_error.cause} Trying again.")
                if gate_error.code == "topic_not_found":
                    self._service = None
                    raise
            await run_maintenance(service)

    async def _drain_on_stop(self) -> None:
        """Wait for the stop signal, then for open transactions, which would block consumers."""
        await self._stop_event.wait()
        service, self._service, self._unready_reason = self._service, None, "stopping"
        if service:
            with suppress(TimeoutError):
                lock_acquisitions = (
                    active_service.write_lock.acquire()
                    for active_service in (service, *self._view_manager.get_active_services())
                )
                await asyncio.wait_for(gather_or_cancel(*lock_acquisitions), _DRAIN_TIMEOUT_SECONDS)

    def _log_warning(self, message: str) -> None:
        if self._warning_throttle.should_log():
            log.warning("%s", message)
