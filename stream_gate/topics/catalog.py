"""Cached metadata and configuration of the gate's topics, which may change at run time."""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from aiokafka import TopicPartition

from stream_gate.core.errors import RefusalError
from stream_gate.kafka.admin import TopicMetadata, describe_topics, may_be_compacted
from stream_gate.kafka.connection import Connection
from stream_gate.kafka.failures import TRANSIENT_ERRORS
from stream_gate.kafka.output_records import OutputTopic
from stream_gate.topics import provisioning
from stream_gate.topics.names import Topics
from stream_gate.topics.provisioning import build_output_topic
from stream_gate.topics.routing import Router

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 30.0


class TopicCatalog:
    """A cache of topic metadata that is refreshed when it expires."""

    def __init__(self, connection: Connection, topics: Topics) -> None:
        self.quarantine_expires = False
        self._connection = connection
        self._topics = topics
        self._metadata: dict[str, TopicMetadata | None] = {}
        self._expires_at = 0.0
        self._provisioned_topics: dict[str, OutputTopic] = {}
        # Copies of `_provisioned_topics`, with size limits lowered after rejected writes. An entry
        # is reset when its topic's configuration changes.
        self._adjusted_topics: dict[str, OutputTopic] = {}

    async def describe_topics(self, names: Collection[str]) -> dict[str, TopicMetadata]:
        """Return the metadata of the topics in `names`, omitting those that do not exist."""
        if time.monotonic() > self._expires_at or not self._metadata.keys() >= set(names):
            requested_names = {*self._metadata, *names}
            async with self._connection.open_admin_client() as admin:
                metadata_by_topic = await describe_topics(admin, requested_names)
            self._update_cache({name: metadata_by_topic.get(name) for name in requested_names})
        return {name: metadata for name in names if (metadata := self._metadata[name])}

    async def require_topics(self, names: Collection[str]) -> dict[str, TopicMetadata]:
        """Return the metadata of the topics in `names`. Raise `RefusalError` if one is missing."""
        metadata_by_topic = await self.describe_topics(names)
        if missing_names := [name for name in names if name not in metadata_by_topic]:
            self.invalidate_cache()
            cause = f"{self._connection.brokers} has no topic {missing_names[0]}."
            remedy = "Start the gate first, and pass the same --output-prefix and --index-topic."
            raise RefusalError("topic_not_found", cause, remedy)
        return metadata_by_topic

    async def list_partitions(self, topic: str) -> list[TopicPartition]:
        metadata = (await self.describe_topics([topic])).get(topic)
        return [
            TopicPartition(topic, partition)
            for partition in range(metadata.partition_count if metadata else 0)
        ]

    async def filter_existing_partitions(
        self, topic_partitions: Collection[TopicPartition]
    ) -> list[TopicPartition]:
        """Return those of `topic_partitions` that exist."""
        if any(
            (metadata := self._metadata.get(name)) and partition >= metadata.partition_count
            for name, partition in topic_partitions
        ):
            self.invalidate_cache()  # The partition may be newer than the cache.
        metadata_by_topic = await self.describe_topics(
            {topic_partition.topic for topic_partition in topic_partitions}
        )
        return [
            topic_partition
            for topic_partition in topic_partitions
            if topic_partition.topic in metadata_by_topic
            and topic_partition.partition < metadata_by_topic[topic_partition.topic].partition_count
        ]

    def get_cached_metadata(self, name: str) -> TopicMetadata | None:
        """Return the cached metadata of the topic `name`, without a request to the cluster."""
        return self._metadata.get(name)

    def invalidate_cache(self) -> None:
        """Mark the cache as expired."""
        self._expires_at = 0.0

    async def create_router(self, names: Collection[str]) -> Router:
        """Return a router for the topics in `names`, with fresh metadata. No topic is created."""
        self.invalidate_cache()
        return self._build_router(self._build_output_topics(await self.require_topics(names)))

    async def provision_topics(self) -> Router:
        """Wait for the input topics, create missing output topics, and return a router for them."""
        async with self._connection.open_admin_client() as admin:
            metadata_by_topic = await provisioning.provision_topics(admin, self._topics)
        self._update_cache(metadata_by_topic)
        output_topics = self._build_output_topics(
            {
                name: metadata
                for name, metadata in metadata_by_topic.items()
                if name not in self._topics.inputs
            }
        )
        for name, topic in output_topics.items():
            if topic != self._provisioned_topics.get(name):
                self._adjusted_topics[name] = replace(topic)
        self._provisioned_topics = output_topics
        return self._build_router(dict(self._adjusted_topics))

    async def have_outputs_changed(self) -> bool:
        """Return whether the output topics are known to have changed since `provision_topics`."""
        self.invalidate_cache()
        with suppress(*TRANSIENT_ERRORS):
            return (
                self._build_output_topics(await self.describe_topics(self._provisioned_topics))
                != self._provisioned_topics
            )
        return False

    async def wait_for_change(self) -> None:
        """Wait until the partition count or configuration of an output topic changes."""
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            if await self.have_outputs_changed():
                return

    def _build_output_topics(
        self, metadata_by_topic: Mapping[str, TopicMetadata]
    ) -> dict[str, OutputTopic]:
        max_request_bytes = self._connection.max_request_bytes
        outputs = {
            name: build_output_topic(name, metadata, max_request_bytes)
            for name, metadata in metadata_by_topic.items()
        }
        quarantine_topic = self._topics.quarantine
        # If the cleanup policy is unknown, assume compaction, which cannot lose a document.
        if quarantine_topic in metadata_by_topic:
            outputs[quarantine_topic].is_compacted = may_be_compacted(
                metadata_by_topic[quarantine_topic]
            )
        return outputs

    def _build_router(self, outputs: Mapping[str, OutputTopic]) -> Router:
        topic_ids = {name: metadata.id for name, metadata in self._metadata.items() if metadata}
        connection = self._connection
        return Router(
            self._topics, outputs, connection.compression, connection.max_request_bytes, topic_ids
        )

    def _update_cache(self, metadata_by_topic: Mapping[str, TopicMetadata | None]) -> None:
        self._metadata |= metadata_by_topic
        self._expires_at = time.monotonic() + _REFRESH_SECONDS
        quarantine_topic = self._topics.quarantine
        metadata = self._metadata.get(quarantine_topic)
        has_retention_limit = metadata is not None and provisioning.has_retention_limit(metadata)
        if has_retention_limit and not self.quarantine_expires:
            log.warning(
                "%s deletes old records even if they have not been reviewed. Set its retention.ms "
                "and retention.bytes to -1.",
                quarantine_topic,
            )
        self.quarantine_expires = has_retention_limit
