"""A Kafka test client based on librdkafka, which shares no code with the product's client."""

import asyncio
import json
import time
from contextlib import suppress
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, structs
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from tests.support.server_utils import wait_until

_QUIET_SETTINGS = {"log_level": 0}
_MAX_MESSAGE_BYTES = 100 * 2**20


class Message(NamedTuple):
    """A record to produce, or a consumed record. A dict `value` is serialized as JSON."""

    value: bytes | dict | None
    key: bytes | str | None = None
    headers: dict | None = None
    partition: int = -1
    timestamp: int = 0
    topic: str | None = None
    offset: int | None = None

    @property
    def json(self):
        return json.loads(self.value)


class LibrdkafkaClient:
    def __init__(self, address):
        self.address = address
        self._settings = {"bootstrap.servers": address, **_QUIET_SETTINGS}
        self._admin = None
        self._has_coordinator = False

    def get_admin_client(self):
        if self._admin is None:
            self._admin = AdminClient({**self._settings, "reconnect.backoff.max.ms": 300})
        return self._admin

    def create_topic(self, topic, partitions=1, config=()):
        config = {name: str(value) for name, value in dict(config).items()}
        self.get_admin_client().create_topics([NewTopic(topic, partitions, config=config)])[
            topic
        ].result()
        self.fetch_end_offsets(topic)

    def delete_topic(self, topic):
        self.get_admin_client().delete_topics([topic])[topic].result()
        wait_until(lambda: not self.fetch_partitions(topic), f"{topic} to be deleted")

    def delete_output_topic(self, topic):
        """Delete `topic`, which a worker may create again at once, and wait for the broker."""
        topic_id = self.fetch_topic_id(topic)

        def is_deleted():
            try:
                return self.fetch_topic_id(topic) != topic_id
            except KafkaException as error:
                return error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART

        self.get_admin_client().delete_topics([topic])[topic].result()
        # The controller responds before the broker deletes the log and stops accepting writes.
        wait_until(is_deleted, f"{topic} to be deleted")

    def recreate_topic(self, topic, partitions=1, config=()):
        self.delete_topic(topic)
        self.create_topic(topic, partitions, config)

    def fetch_topic_id(self, topic):
        """Return the id of `topic` in URL-safe Base64, as Kafka's tools print it."""
        description = (
            self.get_admin_client().describe_topics(TopicCollection([topic]))[topic].result()
        )
        return str(description.topic_id).replace("+", "-").replace("/", "_")

    def commit(self, group, topic, offset, metadata=""):
        """Commit `offset` for partition 0 of `topic`. `group` must have no members.

        Uses aiokafka, because librdkafka appends a NUL to `metadata`.
        """

        async def commit_offset():
            settings = {"group_id": group, "enable_auto_commit": False}
            async with AIOKafkaConsumer(bootstrap_servers=self.address, **settings) as consumer:
                consumer.assign([topic_partition := structs.TopicPartition(topic, 0)])
                await consumer.commit({topic_partition: (offset, metadata)})
                await consumer.position(topic_partition)

        asyncio.run(commit_offset())

    def fetch_end_offsets(self, *topics, stable=False):
        """Return the end offsets by (topic, partition), once every partition has a leader.

        With `stable`, return the last stable offsets.
        """
        isolation_level = (
            IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        )

        def try_list_offsets():
            request = dict.fromkeys(self._list_topic_partitions(topics), OffsetSpec.latest())
            futures = self.get_admin_client().list_offsets(request, isolation_level=isolation_level)
            if not any(future.exception() for future in futures.values()):
                return {
                    (topic_partition.topic, topic_partition.partition): future.result().offset
                    for topic_partition, future in futures.items()
                }
            return None

        return wait_until(try_list_offsets, f"the leaders of {topics}")

    def _list_topic_partitions(self, topics):
        return [
            TopicPartition(topic, partition, OFFSET_BEGINNING)
            for topic in topics
            for partition in wait_until(
                lambda name=topic: self.fetch_partitions(name), f"{topic} to appear"
            )
        ]

    def fetch_partitions(self, topic):
        """Return the partition metadata of `topic` by partition number, or {} if it
        does not exist.
        """
        metadata = self.get_admin_client().list_topics(timeout=60).topics.get(topic)
        return metadata.partitions if metadata else {}

    def fetch_topic_config(self, topic):
        (future,) = (
            self.get_admin_client().describe_configs([ConfigResource("topic", topic)]).values()
        )
        return {name: entry.value for name, entry in future.result().items()}

    def set_config(self, topic, name, value):
        entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.get_admin_client().incremental_alter_configs([resource])[resource].result()
        wait_until(lambda: self.fetch_topic_config(topic)[name] == str(value), f"{name} to change")

    def fetch_committed_offsets(self, group):
        """Return the committed offsets of `group` by (topic, partition)."""
        self._wait_for_coordinator()
        request = [ConsumerGroupTopicPartitions(group)]

        def try_list_offsets():  # A newly started coordinator returns errors at first.
            future = self.get_admin_client().list_consumer_group_offsets(request)[group]
            return not future.exception() and future.result()

        response = wait_until(try_list_offsets, f"the offsets of {group}")
        return {
            (topic_partition.topic, topic_partition.partition): topic_partition.offset
            for topic_partition in response.topic_partitions
            if topic_partition.offset >= 0
        }

    def _wait_for_coordinator(self):
        """Wait for the cluster's first group coordinator with a consumer. librdkafka's admin client
        has crashed the process during that wait.
        """
        if not self._has_coordinator:
            consumer = Consumer({**self._settings, "group.id": "reader"})

            def try_fetch_offset():  # Fails with NOT_COORDINATOR while the coordinator loads.
                with suppress(KafkaException):
                    return consumer.committed([TopicPartition("any", 0)], timeout=240)

            wait_until(try_fetch_offset, "the group coordinator", timeout=240)
            consumer.close()
            self._has_coordinator = True

    def create_producer(self, settings=()):
        defaults = {"enable.idempotence": True, "message.max.bytes": _MAX_MESSAGE_BYTES}
        return Producer({**self._settings, **defaults, **dict(settings)})

    def produce(self, topic, records, settings=()):
        """Produce `records` (`Message` objects or raw values) to `topic`.

        Return them as messages with their partitions and offsets.
        """
        producer = self.create_producer(settings)
        messages, errors = [], []

        def make_delivery_callback(index):
            def on_delivery(error, report):
                errors.extend([error] if error else [])
                position = {
                    "topic": topic,
                    "partition": report.partition(),
                    "offset": report.offset(),
                }
                messages[index] = messages[index]._replace(**position)

            return on_delivery

        for index, record in enumerate(records):
            message = record if isinstance(record, Message) else Message(record)
            if isinstance(message.value, dict):
                message = message._replace(value=json.dumps(message.value).encode())
            messages.append(message)
            while len(producer) > 5000:
                producer.poll(0.05)
            producer.produce(
                topic,
                message.value,
                message.key,
                message.partition,
                on_delivery=make_delivery_callback(index),
                timestamp=message.timestamp,
                headers=message.headers or {},
            )
        assert producer.flush(240) == 0
        assert not errors, errors[0]
        return messages

    def scan(self, *topics, min_count=0, timeout=120, isolation="read_committed"):
        """Yield the records of `topics` until every partition is at its end and `min_count` records
        have been read.
        """
        deadline = time.monotonic() + timeout
        topic_partitions = self._list_topic_partitions(topics)
        consumer_settings = {
            "group.id": "reader",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
        }
        fetch_settings = {"fetch.wait.max.ms": 50, "fetch.queue.backoff.ms": 10, "check.crcs": True}
        consumer = Consumer(
            {**self._settings, **consumer_settings, **fetch_settings, "isolation.level": isolation}
        )
        consumer.assign(topic_partitions)
        pending_partitions, count = (
            {
                (topic_partition.topic, topic_partition.partition)
                for topic_partition in topic_partitions
            },
            0,
        )
        try:
            while pending_partitions or count < min_count:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"read {count} of {min_count} records from {topics}")
                if (message := consumer.poll(0.2)) is None:
                    continue
                if not message.error():
                    count += 1
                    pending_partitions.add((message.topic(), message.partition()))
                    yield _convert_message(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    pending_partitions.discard((message.topic(), message.partition()))
        finally:
            consumer.close()

    def read(self, *topics, min_count=0, timeout=120):
        return list(self.scan(*topics, min_count=min_count, timeout=timeout))


def _convert_message(message):
    headers = dict(message.headers() or ())
    metadata = (message.partition(), message.timestamp()[1], message.topic(), message.offset())
    return Message(message.value(), message.key(), headers, *metadata)
