"""Startup checks for settings that would reject an entire topic or merge documents by key."""

import logging
from collections import Counter
from contextlib import aclosing

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import Issue
from stream_gate.kafka.private.internals import run_client
from stream_gate.kafka.reader import open_reader
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.decoding.record_errors import EVENT_CODES
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.identity import SHARED_KEY_REMEDY, extract_record_ids
from stream_gate.worker.batch_decoder import BatchDecoder
from stream_gate.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

# A few invalid records do not indicate a wrong setting. Without this minimum, one record could
# block every startup.
_MIN_UNUSABLE_RECORDS = 10
_MAX_SAMPLE_RECORDS = 200
_MAX_SAMPLE_BYTES = 16 * 2**20
_REMEDY = (
    "Nothing was committed. Check --input-topic, the field options and the producer's format. To "
    "reject these records and continue, add --accept-unusable-start."
)


class StartupCheck:
    """A check of an input topic's first records, run before the worker consumes it."""

    def __init__(self, settings: WorkerSettings, decoder: BatchDecoder) -> None:
        self._settings = settings
        self._decoder = decoder
        self._sampled_topics: set[str] = set()

    async def __call__(self, topic: str, partitions: list[TopicPartition], *, is_new: bool) -> None:
        """Check `topic`. `is_new` is true if the group has no committed offsets for it."""
        settings, topics = self._settings, self._settings.topics
        if is_new and not settings.accept_unusable_start:
            await _wait_for_usable_record(settings, topic)
        if topics.index and topic not in self._sampled_topics:
            records = await _read_sample(settings, partitions)
            if is_new and not topics.identity:
                if registry := settings.connection.registry:
                    await registry.decode_with_retry(records)
                _check_unique_keys(settings, records)
            self._decoder.observe_keys(records)
            # Check only once: a shared key never stops a running worker.
            self._sampled_topics.add(topic)


async def _read_sample(
    settings: WorkerSettings, partitions: list[TopicPartition]
) -> list[ConsumerRecord]:
    sample: list[ConsumerRecord] = []
    async with (
        open_reader(settings.connection) as reader,
        aclosing(reader.iter_chunks(await reader.fetch_offset_ranges(partitions))) as chunks,
    ):
        async for _, records, _ in chunks:
            sample += records
            sample_bytes = sum(
                record.serialized_value_size + record.serialized_key_size for record in sample
            )
            if len(sample) >= _MAX_SAMPLE_RECORDS or sample_bytes > _MAX_SAMPLE_BYTES:
                break
    return sample[:_MAX_SAMPLE_RECORDS]


def _check_unique_keys(settings: WorkerSettings, records: list[ConsumerRecord]) -> None:
    ids_by_key: dict[bytes | None, bytes] = {}
    for record in records:
        if record.key is None or record.value is None:
            ids_by_key.pop(record.key, None)
            continue
        (record_id,) = extract_record_ids(
            decode_records([record.value], settings.fields), [record.key]
        )
        if record_id and ids_by_key.setdefault(record.key, record_id) != record_id:
            cause = (
                "records with different ids or URLs share one Kafka key, as at "
                f"{SourcePosition.from_record(record)}. "
                "Nothing was committed."
            )
            raise RefusalError("identity_needed", cause, SHARED_KEY_REMEDY)


async def _wait_for_usable_record(settings: WorkerSettings, topic: str) -> None:
    """Wait for a usable record at the start of `topic`.

    Raise `RefusalError` if the sample has none.
    """
    issues: list[Issue] = []
    tombstone_count = reported_issue_count = 0
    async with run_client(
        settings.connection.create_consumer(topic, fetch_max_wait_ms=50)
    ) as consumer:
        while len(issues) < _MAX_SAMPLE_RECORDS:
            records_by_partition = await consumer.getmany(timeout_ms=500, max_records=1)
            for (record,) in records_by_partition.values():
                if record.value is None:
                    tombstone_count += 1
                    continue
                if settings.connection.registry:
                    await settings.connection.registry.decode_with_retry([record])
                decode_issue = decode_records([record.value], settings.fields).errors.get(0)
                if decode_issue is None or decode_issue.code in EVENT_CODES:
                    return
                issues.append(decode_issue)
            if records_by_partition or not await _is_caught_up(consumer):
                continue
            if tombstone_count and not issues:
                return
            if len(issues) >= _MIN_UNUSABLE_RECORDS:
                break
            if len(issues) > reported_issue_count:
                reported_issue_count = len(issues)
                log.warning(
                    "Waiting for a usable record: %s %s", _format_cause(topic, issues), _REMEDY
                )
    raise RefusalError("input_unusable", _format_cause(topic, issues), _REMEDY)


async def _is_caught_up(consumer: AIOKafkaConsumer) -> bool:
    for partition in consumer.assignment():
        end_offset = consumer.last_stable_offset(partition)
        if end_offset is None or await consumer.position(partition) < end_offset:
            return False
    return True


def _format_cause(topic: str, issues: list[Issue]) -> str:
    most_common_code = Counter(issue.code for issue in issues).most_common(1)[0][0]
    example_issue = next(issue for issue in issues if issue.code == most_common_code)
    return (
        f"none of the first {len(issues)} records of {topic} is a usable document "
        f"({most_common_code}). "
        f"{example_issue.message}"
    )
