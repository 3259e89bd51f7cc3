"""Topic metadata and offsets for review, and creation of the decisions topic."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from aiokafka import ConsumerRecord, TopicPartition

from stream_gate.core.errors import RefusalError
from stream_gate.kafka.admin import describe_topics, ensure_topics, is_compacted
from stream_gate.kafka.reader import RangeReader
from stream_gate.review.settings import ReviewSettings
from stream_gate.topics import provisioning
from stream_gate.topics.catalog import TopicCatalog
from stream_gate.topics.routing import Router


class InputPartition(NamedTuple):
    """The current offset range of an input partition, and its topic id."""

    offset_range: range
    topic_id: str = ""


class ClusterClient(TopicCatalog):
    def __init__(self, settings: ReviewSettings, reader: RangeReader) -> None:
        super().__init__(settings.connection, settings.topics)
        self.settings = settings
        self.reader = reader

    async def ensure_decisions_topic(self) -> None:
        """Create the decisions topic if it is missing, and check its retention."""
        settings = self.settings
        quarantine_topic = settings.topics.quarantine
        template = (await self.require_topics([quarantine_topic]))[quarantine_topic]._replace(
            partition_count=1
        )
        topic = settings.topics.decisions
        async with settings.connection.open_admin_client() as admin:
            metadata_by_topic = await ensure_topics(
                admin, {topic: {"cleanup.policy": "compact"}}, template
            )
        if provisioning.has_retention_limit(metadata_by_topic[topic]):
            cause = f"{topic} deletes old records, so reviewed documents would return to the queue."
            raise RefusalError("decisions_expire", cause, "Set its cleanup.policy to compact.")

    async def recreate_decisions_topic(self) -> None:
        """Recreate the decisions topic if it was deleted."""
        if not await self.list_partitions(self.settings.topics.decisions):
            await self.ensure_decisions_topic()
            self.invalidate_cache()

    def get_topic_id(self, topic: str) -> str:
        return metadata.id if (metadata := self.get_cached_metadata(topic)) else ""

    def is_compacted(self, topic: str) -> bool:
        return is_compacted(metadata) if (metadata := self.get_cached_metadata(topic)) else False

    async def decode_registry_records(self, records: Sequence[ConsumerRecord]) -> None:
        """Convert Schema Registry values in `records` to JSON in place, as the worker does."""
        if registry := self.settings.connection.registry:
            await registry.decode_records(records)

    async def fetch_input_partitions(
        self, topic_partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, InputPartition]:
        offset_ranges = await self.fetch_offset_ranges(topic_partitions)
        return {
            topic_partition: InputPartition(offset_range, self.get_topic_id(topic_partition.topic))
            for topic_partition, offset_range in offset_ranges.items()
        }

    async def create_review_router(self) -> Router:
        """Return a router for the current topic configs, whose size limits may have been raised."""
        topics = self.settings.topics
        async with self.settings.connection.open_admin_client() as admin:
            try:
                duplicates_metadata = await describe_topics(admin, [topics.duplicates])
            # The broker denies access even if the topic does not exist.
            except RefusalError:
                duplicates_metadata = {}
        return await self.create_router([*topics.outputs, topics.decisions, *duplicates_metadata])

    async def fetch_offset_ranges(
        self, topic_partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, range]:
        """Return the offset range of each of `topic_partitions`, empty if it does not exist."""
        offset_ranges = await self.reader.fetch_offset_ranges(
            await self.filter_existing_partitions(topic_partitions)
        )
        return {
            topic_partition: offset_ranges.get(topic_partition, range(0))
            for topic_partition in topic_partitions
        }
