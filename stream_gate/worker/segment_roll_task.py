"""The background task that lets the broker compact an idle index topic."""

import asyncio
from collections.abc import Callable

from stream_gate.kafka.admin import is_compacted
from stream_gate.kafka.output_records import OutputRecord
from stream_gate.topics.catalog import TopicCatalog
from stream_gate.topics.erasure.eraser import SEGMENT_ROLL_KEY
from stream_gate.topics.erasure.retention import DAY_MS
from stream_gate.topics.headers import ERASED_HEADER
from stream_gate.worker.batch import OutputBatch
from stream_gate.worker.session import Session
from stream_gate.worker.settings import WorkerSettings

_FIRST_ROLL_SECONDS = 3600.0


async def roll_index_segments(
    settings: WorkerSettings, catalog: TopicCatalog, get_session: Callable[[], Session | None]
) -> None:
    """Write a tombstone to each partition of a compacted index topic, twice a day.

    Compaction skips the active segment, which the broker rolls only on a write.
    """
    topics = settings.topics
    await asyncio.sleep(_FIRST_ROLL_SECONDS)
    while True:
        session, metadata = get_session(), catalog.get_cached_metadata(topics.index or "")
        if session and metadata and topics.index and is_compacted(metadata):
            consumer = session.batch_consumer
            if consumer.membership and consumer.is_assigned(topics.inputs[0], 0):
                outputs = [
                    OutputRecord(
                        topics.index, partition, SEGMENT_ROLL_KEY, None, [(ERASED_HEADER, b"true")]
                    )
                    for partition in range(session.router.outputs[topics.index].partition_count)
                ]
                consumer.inject_batch(OutputBatch(outputs), consumer.membership)
        await asyncio.sleep(DAY_MS / 2000)
