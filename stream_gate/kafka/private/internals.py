"""Wrappers for aiokafka's private API. Its version is pinned, and tests cover each wrapper."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple

from aiokafka import (
    AIOKafkaConsumer,
    AIOKafkaProducer,
    ConsumerRecord,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.consumer.fetcher import FetchResult
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.admin import CreateTopicsRequest
from aiokafka.protocol.metadata import MetadataRequest

type RecordBatch = BatchBuilder

# Memory overhead per record, in addition to its bytes, once it is parsed, judged and routed.
_RECORD_OVERHEAD_BYTES = 2048
_SHUTDOWN_TIMEOUT_SECONDS = 2.0
_client_tasks: ContextVar[set[asyncio.Task[Any]]] = ContextVar("client_tasks")


class GroupMembership(NamedTuple):
    """The group generation and member id of an assignment, which the broker uses for fencing."""

    group: str
    generation: int
    member_id: str


@asynccontextmanager
async def run_client[Client: (AIOKafkaConsumer, AIOKafkaProducer)](
    client: Client,
) -> AsyncIterator[Client]:
    """Start `client`, and on exit stop it within a timeout, regardless of the cluster's state.

    aiokafka's `stop` blocks during an outage, and a producer's would flush abandoned records.
    """
    asyncio.get_running_loop().set_task_factory(_create_tracked_task)
    tasks: set[asyncio.Task[Any]] = set()
    context = copy_context()
    context.run(_client_tasks.set, tasks)
    try:
        await asyncio.create_task(client.start(), context=context)
        if isinstance(client, AIOKafkaConsumer):
            # Fetch from a broker only after its last response is consumed. aiokafka would otherwise
            # buffer a response for every partition.
            client._fetcher._prefetch_backoff = 3600
        yield client
    finally:
        if isinstance(client, AIOKafkaConsumer):
            stop_task = asyncio.create_task(client.stop(), context=context)
            await asyncio.wait([stop_task], timeout=_SHUTDOWN_TIMEOUT_SECONDS)
        client._closed = True
        while tasks:  # Some aiokafka tasks suppress the first cancellation.
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.01)
        network_client = client._client if isinstance(client, AIOKafkaConsumer) else client.client
        with suppress(TimeoutError):
            await asyncio.wait_for(network_client.close(), _SHUTDOWN_TIMEOUT_SECONDS / 4)


def _create_tracked_task(
    loop: asyncio.AbstractEventLoop, coro: Any, **options: Any
) -> asyncio.Task[Any]:
    task = asyncio.Task(coro, loop=loop, **options)
    context = options.get("context")
    tasks = context.get(_client_tasks) if context else _client_tasks.get(None)
    if tasks is not None:
        tasks.add(task)
        task.add_done_callback(tasks.discard)
    return task


def estimate_record_size(record: ConsumerRecord) -> int:
    size: int = _RECORD_OVERHEAD_BYTES + record.serialized_key_size + record.serialized_value_size
    for name, value in record.headers:
        size += 128 + len(name) + len(value or b"")
    return size


async def poll_records(
    consumer: AIOKafkaConsumer,
    max_bytes: int,
    timeout_ms: int,
    estimate_size: Callable[[ConsumerRecord], int] = estimate_record_size,
) -> tuple[list[ConsumerRecord], int]:
    """Return fetched records and their size in memory, at most one record over `max_bytes`.

    `getmany` can limit only the record count, and a small compressed fetch may decompress to
    gigabytes.
    """
    first_poll = await consumer.getmany(timeout_ms=timeout_ms, max_records=1)
    records = [record for partition_records in first_poll.values() for record in partition_records]
    size = sum(map(estimate_size, records))
    fetcher = consumer._fetcher
    for partition, fetch_result in list(fetcher._records.items()) if records else ():
        if type(fetch_result) is not FetchResult:
            continue  # An error, which the next `getmany` raises.
        if size < max_bytes and fetch_result.check_assignment(partition):
            # `getone` would check the assignment and update the position for each record.
            for record in fetch_result._partition_records:
                records.append(record)
                if (size := size + estimate_size(record)) >= max_bytes:
                    break
            fetch_result._update_position()
        if size >= max_bytes:
            break
        del fetcher._records[partition]
        fetcher._notify(fetcher._wait_consume_future)
    return records, size


def get_position(consumer: AIOKafkaConsumer, partition: TopicPartition) -> int:
    """Return the next offset to consume from `partition`.

    The public method is a coroutine, so the position could change while it is awaited.
    """
    offset: int = consumer._subscription.subscription.assignment.state_value(partition).position
    return offset


def get_membership(consumer: AIOKafkaConsumer) -> GroupMembership:
    coordinator = consumer._coordinator
    return GroupMembership(coordinator.group_id, coordinator.generation, coordinator.member_id)


def is_coordinator_known(consumer: AIOKafkaConsumer) -> bool:
    """Return whether `consumer` is connected to its group coordinator."""
    return consumer._coordinator.coordinator_id is not None


async def send_to_coordinator(consumer: AIOKafkaConsumer, request: Any) -> Any:
    """Send `request` to the group coordinator and return the response. Retry retriable errors."""
    while True:
        await consumer._coordinator.ensure_coordinator_known()
        try:
            return await consumer._coordinator._send_req(request)
        except errors.KafkaError as error:
            if not error.retriable:
                raise
        await asyncio.sleep(0.1)


async def fetch_committed_offsets(
    consumer: AIOKafkaConsumer, partitions: Collection[TopicPartition]
) -> dict[TopicPartition, OffsetAndMetadata]:
    """Return the group's offsets in one request. The public method sends one per partition."""
    return dict(await consumer._coordinator.fetch_committed_offsets(partitions))


async def watch_producer(producer: AIOKafkaProducer) -> None:
    """Wait until the sender task of `producer` exits, then raise, since it can no longer send."""
    await asyncio.shield(producer._sender.sender_task)
    raise errors.ProducerClosed


def get_transaction_error(producer: AIOKafkaProducer) -> BaseException | None:
    """Return the exception that failed the current transaction, or None."""
    waiter: asyncio.Future[None] | None = producer._txn_manager._transaction_waiter
    return waiter.exception() if waiter and waiter.done() else None


def create_batch(max_bytes: int, codec: int, *, transactional: bool) -> RecordBatch:
    """Create a record batch with its own `max_bytes` and `codec`.

    The producer's public method uses one size and one codec for all topics.
    """
    return BatchBuilder(max_bytes, codec, is_transactional=transactional)


def compute_wire_size(batch: RecordBatch) -> int:
    """Close and compress `batch`, and return its size in bytes."""
    return len(batch._build())


def parse_addresses(addresses: list[str]) -> list[tuple[str, int]]:
    return [(host, port) for host, port, _ in collect_hosts(addresses, randomize=False)]


async def probe_broker(host: str, port: int, settings: dict[str, Any]) -> None:
    """Connect to one broker and raise any error, which a client's `start` would suppress."""
    connection = await create_conn(host, port, **settings)
    try:
        # ApiVersions needs no authentication, so send a metadata request to verify it.
        response = await connection.send(MetadataRequest([]))
        # A cluster whose brokers are all fenced also lists none, until they have recovered.
        if not response.brokers and settings["security_protocol"].startswith("SASL"):
            raise errors.SaslAuthenticationFailed("it answers no request, as after a bad token")
    finally:
        connection.close()


async def can_create_topics(admin: AIOKafkaAdminClient) -> bool:
    """Return whether the broker supports the CreateTopics API."""
    connection = await admin._client._get_conn(admin._client.get_random_node())
    if connection is None:
        raise errors.NodeNotReadyError
    return CreateTopicsRequest.API_KEY in connection._versions
