"""The group consumer, and a check that two gates do not split one stream by sharing a group."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import cache

from aiokafka import AIOKafkaConsumer, OffsetAndMetadata, errors
from aiokafka.admin import AIOKafkaAdminClient
from pydantic import BaseModel, ValidationError

from stream_gate.core.errors import RefusalError
from stream_gate.kafka.admin import describe_topics
from stream_gate.kafka.connection import FETCH_BYTES
from stream_gate.kafka.private import group_members
from stream_gate.topics.commit_metadata import CommitMetadata
from stream_gate.topics.identity import KEY_COLLISION_REMEDY
from stream_gate.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

_get_first_join_time = cache(time.time)  # The time at which this process first joined its group.


class _MemberMetadata(BaseModel):
    """A worker's user data in its group.

    If two gates conflict, the earlier `started` has priority.
    """

    output_prefix: str
    started: float


def create_group_consumer(settings: WorkerSettings) -> AIOKafkaConsumer:
    user_data = _MemberMetadata(
        output_prefix=settings.topics.prefix, started=_get_first_join_time()
    ).model_dump_json()
    return settings.connection.create_consumer(
        group_id=settings.group,
        partition_assignment_strategy=[
            group_members.create_assignor(user_data.encode(), settings.topics.repartition)
        ],
        auto_offset_reset="none",  # aiokafka would silently skip records that retention deleted.
        session_timeout_ms=int(settings.session_timeout * 1000),
        heartbeat_interval_ms=int(min(settings.session_timeout / 8, 1) * 1000),
        rebalance_timeout_ms=int(settings.rebalance_timeout * 1000),
        max_partition_fetch_bytes=FETCH_BYTES,
        fetch_max_wait_ms=100,
        metadata_max_age_ms=30_000,
    )


async def check_group_ownership(settings: WorkerSettings, *, is_first_join: bool = False) -> None:
    """Raise `RefusalError` if a gate with another output prefix uses the consumer group.

    Set `is_first_join` for the check before this worker joins, which avoids a rebalance of the
    other gate. That check also refuses a new group that needs `--key-scope` and lacks it.
    """
    async with settings.connection.open_admin_client() as admin:
        while True:
            # Expected on a new cluster.
            with suppress(errors.CoordinatorNotAvailableError):
                commits = await _fetch_commits(admin, settings)
                metadata_entries = filter(None, map(CommitMetadata.from_commit, commits))
                prefixes = {metadata.output_prefix for metadata in metadata_entries}
                prefixes = prefixes or await _fetch_member_prefixes(
                    admin, settings, is_first_join=is_first_join
                )
                break
            await asyncio.sleep(0.1)
    if other_prefixes := prefixes - {settings.topics.prefix}:
        cause = (
            f"the group {settings.group!r} is used by a gate with the output prefix "
            f"{min(other_prefixes)}, but this gate has {settings.topics.prefix}. Each would get "
            "only part "
            "of the input."
        )
        remedy = (
            "Give this gate its own --group. To move a gate to a new prefix, stop it and set the "
            "group's offsets again: kafka-consumer-groups.sh --reset-offsets --to-current."
        )
        raise RefusalError("group_in_use", cause, remedy)
    topics = settings.topics
    if (
        is_first_join
        and not commits
        and topics.index
        and len(topics.inputs) > 1
        and not topics.key_scope
    ):
        cause = f"several input topics feed {topics.index}, and two of them may have the same key."
        raise RefusalError("key_scope_needed", cause, KEY_COLLISION_REMEDY)


async def wait_for_old_workers(settings: WorkerSettings) -> None:
    """Wait until the group has no worker that writes outputs without rows, as before 0.3.0."""
    topics = settings.topics
    async with settings.connection.open_admin_client() as admin:
        subscriptions = await group_members.fetch_subscriptions(admin, settings.group)
    if any(
        topics.repartition not in names and not set(names).isdisjoint(topics.inputs)
        for names, _ in subscriptions
    ):
        log.warning("old_worker: waiting for the workers of an earlier release to leave the group.")
        await asyncio.Future()  # Each departure starts a rebalance, which cancels this task.


async def _fetch_commits(
    admin: AIOKafkaAdminClient, settings: WorkerSettings
) -> list[OffsetAndMetadata]:
    """Return the group's committed offsets for the input topics."""
    metadata_by_topic = await describe_topics(admin, settings.topics.inputs)
    topic_partitions = [
        (name, partition)
        for name in metadata_by_topic
        for partition in range(metadata_by_topic[name].partition_count)
    ]
    if not topic_partitions:
        return []
    commits = await admin.list_consumer_group_offsets(settings.group, None, topic_partitions)
    return [commit for commit in commits.values() if commit.offset >= 0]


async def _fetch_member_prefixes(
    admin: AIOKafkaAdminClient, settings: WorkerSettings, *, is_first_join: bool
) -> set[str]:
    """Return the output prefixes of the members that subscribed to the input topics earlier."""
    prefixes = set()
    for topics, user_data in await group_members.fetch_subscriptions(admin, settings.group):
        if set(topics).isdisjoint(settings.topics.inputs):
            continue
        try:
            member = _MemberMetadata.model_validate_json(user_data)
        except ValidationError:
            if is_first_join:  # The member is not a gate, and would take part of the input.
                prefixes.add("(unknown)")
        else:
            if is_first_join or member.started <= _get_first_join_time():
                prefixes.add(member.output_prefix)
    return prefixes
