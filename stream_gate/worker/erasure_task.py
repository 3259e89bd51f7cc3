"""The background erasure task, active in the worker that is assigned the first input partition."""

import asyncio
import logging
from collections.abc import Callable

from stream_gate.core.errors import GateError
from stream_gate.kafka import failures
from stream_gate.kafka.admin import TopicMetadata, may_be_compacted
from stream_gate.kafka.reader import open_reader
from stream_gate.runtime.logs import LogThrottle
from stream_gate.topics.catalog import TopicCatalog
from stream_gate.topics.erasure.eraser import QuarantineEraser
from stream_gate.topics.provisioning import has_retention_limit
from stream_gate.worker.session import Session
from stream_gate.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS, _RETRY_SECONDS = 3.0, 30.0


async def run_erasure_loop(
    settings: WorkerSettings, catalog: TopicCatalog, get_session: Callable[[], Session | None]
) -> None:
    """Run the eraser until cancelled.

    Its errors are logged and retried, and do not stop the worker.
    """
    topics, log_throttle, has_warned = settings.topics, LogThrottle(), False
    quarantine_topic = topics.quarantine

    def get_metadata_if_owner() -> TopicMetadata | None:
        current_session = get_session()
        is_owner = (
            current_session
            and not current_session.is_closed
            and current_session.batch_consumer.is_assigned(topics.inputs[0], 0)
        )
        return catalog.get_cached_metadata(quarantine_topic) if is_owner else None

    while True:
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        if not (initial_metadata := get_metadata_if_owner()):
            continue
        if not may_be_compacted(initial_metadata):
            if not has_retention_limit(initial_metadata) and not has_warned:
                log.warning(
                    "%s keeps the text of deleted documents. Run `stream-gate review "
                    "upgrade-topics`.",
                    quarantine_topic,
                )
            has_warned = True
            continue
        try:
            async with open_reader(settings.connection) as reader:
                eraser = QuarantineEraser(settings.connection, topics, reader, initial_metadata.id)
                while (metadata := get_metadata_if_owner()) and eraser.tailer.can_resume(
                    metadata.id
                ):
                    await eraser.process_new_records(metadata)
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        except (GateError, *failures.TRANSIENT_ERRORS) as error:
            cause = (
                error.cause if isinstance(error, GateError) else failures.describe_error(error)[1]
            )
            if log_throttle.should_log():
                log.warning("erasure_failed: cannot read and write %s: %s", quarantine_topic, cause)
            await asyncio.sleep(_RETRY_SECONDS)
