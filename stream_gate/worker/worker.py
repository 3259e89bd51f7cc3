"""The `serve` process: startup, the session loop, and shutdown on a signal."""

import asyncio
import gc
import logging
import os
import signal
import sqlite3
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from prometheus_client import generate_latest

from stream_gate.core.errors import GateError
from stream_gate.kafka import failures
from stream_gate.runtime import probes
from stream_gate.runtime.logs import LogThrottle
from stream_gate.runtime.tasks import run_until_first_completed
from stream_gate.topics.catalog import TopicCatalog
from stream_gate.topics.commit_metadata import is_topic_recreated
from stream_gate.topics.routing import Router
from stream_gate.topics.state.field_digests import FieldDigester
from stream_gate.worker.app import GateApp
from stream_gate.worker.batch import BatchContext, DueBatch, InputBatch, OrphanBatch, OutputBatch
from stream_gate.worker.batch_decoder import BatchDecoder
from stream_gate.worker.batch_processor import BatchProcessor
from stream_gate.worker.consumer_group import check_group_ownership
from stream_gate.worker.erasure_task import run_erasure_loop
from stream_gate.worker.metrics.worker_metrics import WorkerMetrics
from stream_gate.worker.policy_reloader import PolicyReloader
from stream_gate.worker.segment_roll_task import roll_index_segments
from stream_gate.worker.session import Session, open_session
from stream_gate.worker.settings import WorkerSettings
from stream_gate.worker.startup_check import StartupCheck
from stream_gate.worker.state.state_manager import StateManager
from stream_gate.worker.time_limit import TimeLimiter
from stream_gate.worker.watchdog import Watchdog

log = logging.getLogger(__name__)

_MAX_BACKOFF_SECONDS = 5.0
# Time allowed after the drain to leave the group and close connections.
_EXIT_TIMEOUT_SECONDS = 5.0
# Exceeds the object count of the in-flight batches. They have no reference cycles, so a collection
# would free none of them.
_GC_THRESHOLD = 100_000


class Worker:
    """A `serve` process. The constructor raises for an unusable policy, before it connects."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._metrics = metrics = WorkerMetrics()
        active_policy = PolicyReloader("active", settings, metrics)
        shadow_policy = (
            PolicyReloader("shadow", settings, metrics) if settings.shadow_policy else None
        )
        self._policies = [active_policy, shadow_policy] if shadow_policy else [active_policy]
        decoder = BatchDecoder(settings.fields, settings.group)
        digester = FieldDigester(
            settings.fields, settings.volatile_fields, lambda: active_policy.gate.pipeline.scanner
        )
        time_limiter = TimeLimiter(settings.record_timeout)
        self._state_manager = StateManager(
            settings,
            digester,
            lambda: active_policy.gate.pipeline.deduplicator,
            metrics,
            self._run_in_executor,
        )
        self._processor = BatchProcessor(
            decoder,
            digester,
            active_policy,
            shadow_policy,
            self._state_manager.state_lookup,
            time_limiter,
            metrics,
        )
        self._startup_check = StartupCheck(settings, decoder)
        self._executor = ThreadPoolExecutor(1, "judge")
        self._catalog = TopicCatalog(settings.connection, settings.topics)
        self._topic_ids: Mapping[str, str] = {}
        self._session: Session | None = None
        self._watchdog = Watchdog(settings, metrics, lambda: self._session, time_limiter)
        self._stop_event = asyncio.Event()

    async def run(self) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, self._on_signal)
        async with probes.serve_probes(self._settings.http, self):
            await self._settings.connection.check_connectivity()
            for policy in self._policies:
                await asyncio.to_thread(policy.gate.warm)
            # Otherwise each full collection would pause the stream to traverse Numba's objects.
            gc.freeze()
            gc.set_threshold(_GC_THRESHOLD)
            app = GateApp(self._settings)
            await run_until_first_completed(
                self._run_sessions(app),
                app.run(),
                self._drain_on_stop(),
                self._watchdog.run(),
                roll_index_segments(self._settings, self._catalog, lambda: self._session),
                run_erasure_loop(self._settings, self._catalog, lambda: self._session),
                *(policy.watch_file() for policy in self._policies),
            )
        log.info("Stopped.")

    def render_metrics(self) -> bytes:
        session = self._session
        self._metrics.set_lag(
            session.batch_consumer.get_lag() if session and not session.is_closed else {}
        )
        self._metrics.ready_gauge.set(self.get_readiness_error() is None)
        return generate_latest(self._metrics.registry)

    def get_liveness_error(self) -> str | None:
        return "stalled: there is a backlog and no progress" if self._watchdog.is_stalled else None

    def get_readiness_error(self) -> str | None:
        if self._stop_event.is_set():
            return "stopping"
        if self._session is None:
            return "starting"
        if self._settings.connection.registry_is_down:
            return "waiting for the schema registry: see the log"
        return None if self._session.is_ready else "cannot read the input: see the log"

    async def _process_in_executor(
        self, batch: InputBatch | OrphanBatch | DueBatch, context: BatchContext
    ) -> OutputBatch:
        return await self._run_in_executor(partial(self._processor.process_batch, batch, context))

    async def _run_in_executor[T](self, function: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._executor, function)
        except sqlite3.Error as error:
            cause = f"the cache of document state in {tempfile.gettempdir()} failed: {error}."
            remedy = "Free some disk space there, or set TMPDIR. The state itself is in Kafka."
            raise GateError("cache_failed", cause, remedy) from error

    async def _run_session(
        self, app: GateApp, router: Router, transactional_id: str | None
    ) -> None:
        self._report_recreated_topics(router)
        session_arguments = self._settings, router, self._startup_check, self._metrics
        async with open_session(
            *session_arguments, self._process_in_executor, self._state_manager, transactional_id
        ) as session:
            self._session = session
            await run_until_first_completed(
                session.run(app),
                self._state_manager.run(session.batch_consumer),
                self._drain_on_topic_change(session),
                self._watchdog.raise_on_stall(),
            )

    async def _run_sessions(self, app: GateApp) -> None:
        settings = self._settings
        transactional_id = f"{settings.group}-{uuid.uuid4()}" if settings.exactly_once else None
        backoff, log_throttle = 0.0, LogThrottle()
        while not self._stop_event.is_set():
            started_at = time.monotonic()
            try:
                await check_group_ownership(settings, is_first_join=self._session is None)
                async with self._state_manager.restore_state(
                    await self._catalog.provision_topics()
                ) as router:
                    await self._run_session(app, router, transactional_id)
            except failures.TRANSIENT_ERRORS as error:
                # The error may be caused by a topic configuration that has just changed.
                if (
                    fatal_error := failures.get_fatal_error(error)
                ) and not await self._catalog.have_outputs_changed():
                    raise fatal_error from error
                error_name, description = failures.describe_error(error)
                self._metrics.delivery_failures.labels(error_name).inc()
                if log_throttle.should_log(error_name):
                    log.warning("Starting again from the committed offsets, after %s.", description)
                gc.collect()  # Free the failed session's batches.
                has_delivered = self._session and (self._session.last_delivery_at or 0) > started_at
                backoff = 0.1 if has_delivered else min(2 * backoff + 0.1, _MAX_BACKOFF_SECONDS)
                if not self._stop_event.is_set():
                    await asyncio.sleep(backoff)
        raise _build_drain_error("the connection failed while stopping.")

    def _report_recreated_topics(self, router: Router) -> None:
        for name, topic_id in router.topic_ids.items():
            if is_topic_recreated(topic_id, self._topic_ids.get(name)):
                self._metrics.topics_recreated.labels(name).inc()
                is_input = name in router.topics.inputs
                consequence = (
                    "Reading it from its start" if is_input else "Its old records are lost"
                )
                log.error(
                    "topic_recreated: %s was deleted and created again. %s.", name, consequence
                )
        self._topic_ids = router.topic_ids

    async def _drain_on_topic_change(self, session: Session) -> None:
        """Wait until the output topics change, then drain `session`, whose router is stale."""
        await self._catalog.wait_for_change()
        log.info("The output topics' partitions or settings have changed. Reconnecting.")
        await session.batch_consumer.drain()

    def _on_signal(self) -> None:
        if self._session is None:
            # No record has been read yet, and a compiling thread cannot be interrupted.
            os._exit(0)
        if not self._stop_event.is_set():
            log.info("Stopping: delivering what is in flight.")
            self._stop_event.set()
            force_exit_timer = threading.Timer(
                self._settings.drain_timeout + _EXIT_TIMEOUT_SECONDS, os._exit, [1]
            )
            force_exit_timer.daemon = True
            force_exit_timer.start()

    async def _drain_on_stop(self) -> None:
        await self._stop_event.wait()
        try:
            async with asyncio.timeout(self._settings.drain_timeout):
                if self._session and not self._session.is_closed:
                    await self._session.batch_consumer.drain()
        except failures.TRANSIENT_ERRORS as error:
            cause = f"could not deliver and commit in time: {failures.describe_error(error)[1]}."
            raise _build_drain_error(cause) from error


def _build_drain_error(cause: str) -> GateError:
    remedy = "Nothing is lost: the next worker reads the uncommitted records again."
    return GateError("drain_incomplete", cause, remedy)
