"""Discovery of the gate's topics, and creation of missing output topics."""

import logging

from aiokafka.admin import AIOKafkaAdminClient

from stream_gate.core.errors import RefusalError
from stream_gate.kafka.admin import (
    ConfigRejectedError,
    TopicMetadata,
    describe_topics,
    ensure_topics,
    is_compacted,
    may_be_compacted,
    wait_for_topics,
)
from stream_gate.kafka.output_records import (
    CODECS,
    MAX_OUTPUT_BYTES,
    REQUEST_OVERHEAD_BYTES,
    OutputTopic,
)
from stream_gate.topics.erasure import retention
from stream_gate.topics.names import Topics

log = logging.getLogger(__name__)

_DEFAULT_MAX_BYTES = 1_048_588  # Kafka's default `max.message.bytes`.
_VERDICT_BYTES = 2**16


async def provision_topics(admin: AIOKafkaAdminClient, topics: Topics) -> dict[str, TopicMetadata]:
    """Wait for the input topics, create missing output topics, and return the metadata of both."""
    inputs = await wait_for_topics(admin, topics.inputs)
    template = max(inputs.values(), key=lambda topic_metadata: topic_metadata.partition_count)
    size_limits = (
        topic_metadata.config.get("max.message.bytes", _DEFAULT_MAX_BYTES)
        for topic_metadata in inputs.values()
    )
    max_input_bytes = min(max(map(int, size_limits)), MAX_OUTPUT_BYTES)
    # Base64 expands a non-JSON record by a third, and clean text can double a document's size.
    max_output_bytes = min(2 * max_input_bytes + _VERDICT_BYTES, MAX_OUTPUT_BYTES)
    try:
        return inputs | await ensure_gate_topics(admin, topics, max_output_bytes, template)
    except ConfigRejectedError as error:
        # Managed clusters cap `max.message.bytes`. The input's value is known to be allowed.
        log.warning(
            "Retrying with the input topic's max.message.bytes, after this error: %s", error.cause
        )
        return inputs | await ensure_gate_topics(admin, topics, max_input_bytes, template)


def build_state_access_error(topics: Topics) -> RefusalError:
    cause = f"this account may not use {topics.state} and {topics.repartition}."
    remedy = "Grant it Read and Write on both topics, and Create unless they exist."
    return RefusalError("not_authorized", cause, remedy)


async def ensure_gate_topics(
    admin: AIOKafkaAdminClient, topics: Topics, max_bytes: int, template: TopicMetadata
) -> dict[str, TopicMetadata]:
    """Create the missing output and internal topics like `template`, and return their metadata."""
    size_config = {"max.message.bytes": str(max_bytes)}
    configs = {
        name: size_config | config for name, config in retention.build_topic_configs(topics).items()
    }
    await describe_topics(admin, topics.outputs)  # Report a missing right to these first.
    try:
        existing_topics = await describe_topics(admin, topics.internal_topics)
    except RefusalError as error:
        raise build_state_access_error(topics) from error
    if existing_topics:  # A state partition is owned through the same repartition partition.
        partition_count = next(iter(existing_topics.values())).partition_count
        internal_configs = {name: configs[name] for name in topics.internal_topics}
        await ensure_topics(
            admin, internal_configs, template._replace(partition_count=partition_count)
        )
    metadata_by_topic = await ensure_topics(admin, configs, template)
    state, repartition = (metadata_by_topic[name] for name in topics.internal_topics)
    if has_retention_limit(state) or not may_be_compacted(state):
        cause = f"{topics.state} is not purely compacted, so it could lose rows."
        raise RefusalError("state_unfit", cause, "Set its cleanup.policy to compact.")
    if state.partition_count != repartition.partition_count or is_compacted(repartition):
        cause = f"{topics.repartition} is compacted, or has other partitions than {topics.state}."
        remedy = "Give both the same number of partitions, and set its cleanup.policy to delete."
        raise RefusalError("state_unfit", cause, remedy)
    return metadata_by_topic


def build_output_topic(
    name: str, topic_metadata: TopicMetadata, max_request_bytes: int
) -> OutputTopic:
    topic_limit = int(topic_metadata.config.get("max.message.bytes", MAX_OUTPUT_BYTES))
    limit = min(topic_limit, MAX_OUTPUT_BYTES, max_request_bytes - REQUEST_OVERHEAD_BYTES)
    topic_codec = topic_metadata.config.get("compression.type", "producer").replace(
        "uncompressed", "none"
    )
    compression = topic_codec if topic_codec in CODECS else None
    return OutputTopic(
        name,
        topic_metadata.partition_count,
        limit,
        is_compacted(topic_metadata),
        has_retention_limit(topic_metadata),
        compression,
    )


def has_retention_limit(topic_metadata: TopicMetadata) -> bool:
    """Return whether the topic is known to delete old records by time or size."""
    has_limit = any(
        int(topic_metadata.config.get(name, "-1")) >= 0
        for name in retention.UNLIMITED_RETENTION_CONFIG
    )
    return has_limit and "delete" in topic_metadata.config.get("cleanup.policy", "")
