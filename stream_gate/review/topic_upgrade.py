"""Conversion of the topics of earlier releases, and construction of their document state.

Compaction would drop quarantined records with a null or shared key. Before it is enabled, each such
record is appended to the quarantine topic again under a unique key. The same applies to records
without a key on the index topic.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import aclosing, closing
from typing import Any

from aiokafka import ConsumerRecord, TopicPartition

from stream_gate.core.errors import RefusalError
from stream_gate.kafka.admin import TopicMetadata, is_compacted, update_topic_config
from stream_gate.kafka.output_records import OutputRecord
from stream_gate.kafka.private.internals import run_client
from stream_gate.kafka.reader import open_reader
from stream_gate.kafka.writer import write_outputs
from stream_gate.pipeline.decoding.verdict_parser import parse_verdict
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.review.settings import ReviewSettings
from stream_gate.review.sync.cluster import ClusterClient
from stream_gate.topics import provisioning
from stream_gate.topics.erasure import retention
from stream_gate.topics.erasure.eraser import build_erasure_tombstone, parse_deletion
from stream_gate.topics.erasure.surrogate_keys import (
    SurrogateKey,
    get_distinct_id,
    is_unique_document_key,
)
from stream_gate.topics.headers import COPY_OF_HEADER, SOURCE_KEY_HEADER
from stream_gate.topics.names import Topics
from stream_gate.topics.routing import Envelope
from stream_gate.topics.state.field_digests import FieldDigester
from stream_gate.topics.state.restorer import StateRestorer
from stream_gate.topics.state.row_cache import RowCache

log = logging.getLogger(__name__)

_EXPIRED_INDEX_MESSAGE = (
    "index_expired: records of %s have expired, so their documents get no row. Such a document "
    "leaves the index at its next failed update or status 304. Send every document again after "
    "the upgrade."
)


async def upgrade_topics(cluster: ClusterClient, *, apply: bool) -> dict[str, Any]:
    """Return the config changes that the topics need, and make them if `apply` is set.

    It is safe to rerun after any failure.
    """
    topics = cluster.settings.topics
    quarantine_topic = topics.quarantine
    metadata_by_topic = await cluster.require_topics(topics.outputs)
    changes = {
        name: _compute_config_changes(name, metadata, topics)
        for name, metadata in metadata_by_topic.items()
    }
    changes = {name: config_changes for name, config_changes in changes.items() if config_changes}
    existing_topics = await cluster.describe_topics(topics.internal_topics)
    new_configs = retention.build_topic_configs(topics)
    new_topics = {
        name: new_configs[name] for name in topics.internal_topics if name not in existing_topics
    }
    if topics.index and topics.state in new_topics:
        offset_ranges = await cluster.fetch_offset_ranges(
            await cluster.list_partitions(topics.index)
        )
        if any(offsets.start for offsets in offset_ranges.values()):
            log.warning(_EXPIRED_INDEX_MESSAGE, topics.index)
    copied_count = row_count = 0
    if apply:
        if "cleanup.policy" in changes.get(quarantine_topic, ()):
            for topic_partition in await cluster.list_partitions(quarantine_topic):
                copied_count += await _rekey_partition(cluster, topic_partition)
        if topics.index and "cleanup.policy" in changes.get(topics.index, ()):
            copied_count += await _add_index_keys(cluster, topics.index)
        async with cluster.settings.connection.open_admin_client() as admin:
            for name, config_changes in changes.items():
                await update_topic_config(admin, name, config_changes)
            template = metadata_by_topic[quarantine_topic]
            max_bytes = int(template.config["max.message.bytes"])
            await provisioning.ensure_gate_topics(admin, topics, max_bytes, template)
        row_count = await _build_state(cluster)
    return {
        "applied": apply,
        "changes": changes | new_topics,
        "copied": copied_count,
        "rows": row_count,
    }


async def _build_state(cluster: ClusterClient) -> int:
    """Write the rows of the state partitions that are incomplete, and return their number."""

    async def run_directly(function: Callable[[], Any]) -> Any:
        return function()

    settings, topics = cluster.settings, cluster.settings.topics
    router = await cluster.create_router([*topics.outputs, topics.state])
    partitions = range(router.outputs[topics.state].partition_count)
    with closing(RowCache(len(partitions))) as cache:
        async with open_reader(
            settings.connection, isolation_level="read_uncommitted"
        ) as uncommitted_reader:
            restorer = StateRestorer(
                connection=settings.connection,
                router=router,
                fields=settings.fields,
                digester=FieldDigester(settings.fields, settings.volatile_fields),
                cache=cache,
                reader=cluster.reader,
                uncommitted_reader=uncommitted_reader,
                run_on_cache_thread=run_directly,
            )
            await restorer.load_partitions(partitions)
            incomplete_partitions = restorer.find_incomplete_partitions(partitions)
            return (
                await restorer.rebuild_partitions(incomplete_partitions)
                if incomplete_partitions
                else 0
            )


async def _add_index_keys(cluster: ClusterClient, topic: str) -> int:
    """Append each record of the index `topic` that has no key again, with its `doc_id` as key."""
    offset_ranges = await cluster.fetch_offset_ranges(await cluster.list_partitions(topic))
    router, copied_count = await cluster.create_router([topic]), 0
    producer = cluster.settings.connection.create_producer()
    async with run_client(producer), aclosing(cluster.reader.iter_chunks(offset_ranges)) as chunks:
        async for _, records, _ in chunks:
            outputs = [
                OutputRecord(
                    topic,
                    record.partition,
                    verdict.doc_id.encode(errors="replace"),
                    record.value,
                    [*record.headers, (SOURCE_KEY_HEADER, None)],
                )
                for record in records
                if record.key is None and (verdict := parse_verdict(record.value))
            ]
            copied_count += len(await write_outputs(producer, outputs, router, transactional=False))
    return copied_count


def _compute_config_changes(topic: str, metadata: TopicMetadata, topics: Topics) -> dict[str, str]:
    config = metadata.config
    if not config:
        cause = f"cannot read the settings of {topic}."
        raise RefusalError("not_authorized", cause, "Grant DescribeConfigs and AlterConfigs on it.")
    retention_ms = int(config["retention.ms"])
    has_short_retention = 0 <= retention_ms <= int(retention.MAX_RETENTION_CONFIG["retention.ms"])
    if topic == topics.quarantine:
        target_config = retention.COMPACTED_CONFIG
    elif is_compacted(metadata):
        target_config = {}
    elif topic == topics.index:
        target_config = retention.COMPACTED_CONFIG
    elif has_short_retention:
        expires_within_limit = retention_ms + int(config["segment.ms"]) <= 30 * retention.DAY_MS
        target_config = (
            {}
            if expires_within_limit
            else {"segment.ms": retention.MAX_RETENTION_CONFIG["segment.ms"]}
        )
    else:
        target_config = retention.MAX_RETENTION_CONFIG
    return {key: value for key, value in target_config.items() if config.get(key) != value}


async def _rekey_partition(cluster: ClusterClient, topic_partition: TopicPartition) -> int:
    offset_ranges = await cluster.fetch_offset_ranges([topic_partition])
    rekeyer = _RecordRekeyer(cluster.settings)
    await cluster.reader.read_ranges(offset_ranges, rekeyer.index_records)
    router, written_count, copied_count = await cluster.create_review_router(), 0, 0
    producer = cluster.settings.connection.create_producer()
    async with run_client(producer), aclosing(cluster.reader.iter_chunks(offset_ranges)) as chunks:
        async for _, records, _ in chunks:
            outputs = [output for record in records for output in rekeyer.iter_outputs(record)]
            await write_outputs(producer, outputs, router, transactional=False)
            written_count += len(outputs)
            copied_count += sum(output.value is not None for output in outputs)
    current_ranges = await cluster.fetch_offset_ranges([topic_partition])
    if current_ranges[topic_partition].stop > offset_ranges[topic_partition].stop + written_count:
        cause = (
            f"{topic_partition.topic} is still being written to, and compaction could drop those "
            "records."
        )
        raise RefusalError("gate_running", cause, "Stop the gate, then run this again.")
    return copied_count


class _RecordRekeyer:
    """Rekeys one partition. Pass all its records to `index_records` before `iter_outputs`."""

    def __init__(self, settings: ReviewSettings) -> None:
        self._settings = settings
        self._last_offset_by_key: dict[bytes | None, int] = {}
        self._deletion_offsets: dict[tuple[str, str], int] = {}

    def index_records(
        self, _: TopicPartition, records: list[ConsumerRecord], _next_offset: int
    ) -> None:
        for record in records:
            self._last_offset_by_key[record.key] = record.offset
            if deletion := parse_deletion(record):
                self._deletion_offsets[deletion[:2]] = record.offset

    def iter_outputs(self, record: ConsumerRecord) -> Iterator[OutputRecord]:
        if SurrogateKey.parse(record.key) or (record.value is None and record.key is not None):
            return
        judged_record = JudgedRecord.from_message(record, self._settings)
        topics = self._settings.topics
        envelope = judged_record.envelope if judged_record else Envelope.from_output(record)
        doc_id = judged_record.verdict.doc_id if judged_record else None
        unique_key = SurrogateKey.from_document(
            envelope.source, envelope.name, get_distinct_id(topics, envelope.name, doc_id)
        )
        deletion_offset = max(
            self._deletion_offsets.get((unique_key.key_digest, key_doc_id), -1)
            for key_doc_id in ("", unique_key.id_digest)
        )
        is_live = deletion_offset <= record.offset
        is_last = record.key is not None and self._last_offset_by_key[record.key] == record.offset
        is_version = not (judged_record and judged_record.verdict.keeps_previous)
        if (
            is_live
            and is_last
            and is_version
            and is_unique_document_key(topics, record.key, doc_id)
        ):
            return
        topic_partition = record.topic, record.partition
        if is_live:
            headers = [
                *record.headers,
                (COPY_OF_HEADER, b"%d,%d" % (record.offset, record.timestamp)),
            ]
            yield unique_key.apply_to_output(
                OutputRecord(*topic_partition, record.key, record.value, headers)
            )
        # Tombstone the old key. Otherwise compaction would retain the original, and a later
        # deletion might not erase it.
        if is_last:
            yield build_erasure_tombstone(*topic_partition, record.key, envelope.source)
