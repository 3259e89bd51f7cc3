"""User data of consumer group members, which other clients can read with DescribeGroups."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment as Assignment
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata as Subscription


def create_assignor(user_data: bytes, follower_topic: str) -> type:
    """Return aiokafka's default assignor, extended to send `user_data`.

    Each partition of `follower_topic` goes to the member that has the input partition with the same
    number, if there is one. It keeps the default protocol name, so members without user data can
    also join.
    """

    class UserDataAssignor(RoundRobinPartitionAssignor):  # type: ignore[misc]
        @classmethod
        def metadata(cls, topics: Iterable[str]) -> Subscription:
            return Subscription(cls.version, list(topics), user_data)

        @classmethod
        def assign(cls, cluster: Any, members: Mapping[str, Subscription]) -> dict[str, Assignment]:
            input_subscriptions = {
                member: Subscription(
                    cls.version,
                    [topic for topic in entry.subscription if topic != follower_topic],
                    b"",
                )
                for member, entry in members.items()
            }
            assignments = super().assign(cluster, input_subscriptions)
            followers = sorted(
                member for member in members if follower_topic in members[member].subscription
            )
            inputs = sorted(
                (topic, partition, member)
                for member in followers
                for topic, partitions in assignments[member].assignment
                for partition in partitions
            )
            owners = {partition: member for _, partition, member in reversed(inputs)}
            partitions_by_member = defaultdict(list)
            for partition in sorted(cluster.partitions_for_topic(follower_topic) or ()):
                owner = owners.get(partition, followers[partition % len(followers)])
                partitions_by_member[owner].append(partition)
            for member, partitions in partitions_by_member.items():
                entries = [*assignments[member].assignment, (follower_topic, partitions)]
                assignments[member] = Assignment(cls.version, entries, b"")
            return dict(assignments)

    return UserDataAssignor


async def fetch_subscriptions(
    admin: AIOKafkaAdminClient, group: str
) -> list[tuple[list[str], bytes]]:
    """Return the topics and user data of each member of `group`. Empty during a rebalance."""
    try:
        (response,) = await admin.describe_consumer_groups([group])
    except errors.IncompatibleBrokerVersion:  # Raised for the demo's embedded broker.
        return []
    (_, _, _, protocol_type, _, member_entries, *_) = response.groups[0]
    subscriptions = [
        Subscription.decode(member_metadata)
        for *_, member_metadata, _ in member_entries
        if member_metadata and protocol_type == "consumer"
    ]
    return [(member.subscription, member.user_data or b"") for member in subscriptions]
