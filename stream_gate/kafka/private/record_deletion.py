"""DeleteRecords on a producer's connections.

aiokafka's admin client would fetch the metadata of every topic in the cluster for each call.
"""

from collections import defaultdict
from collections.abc import Mapping

from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.protocol.admin import DeleteRecordsRequest

# Later requests on the same connection wait while the broker waits for the replicas.
_TIMEOUT_MS = 1000


async def delete_records(producer: AIOKafkaProducer, offsets: Mapping[TopicPartition, int]) -> None:
    """Delete the records below `offsets`. Raise the first error that a broker returns."""
    client, entries_by_leader = producer.client, defaultdict(list)
    for partition, offset in offsets.items():
        await producer.partitions_for(partition.topic)
        leader = client.cluster.leader_for_partition(partition)
        entries_by_leader[leader, partition.topic].append((partition.partition, offset))
    try:
        for (leader, topic), entries in entries_by_leader.items():
            if leader in (None, -1):
                raise errors.LeaderNotAvailableError
            request = DeleteRecordsRequest([(topic, entries)], _TIMEOUT_MS)
            for _, results, *_ in (await client.send(leader, request)).topics:
                if error_code := next(filter(None, (result[2] for result in results)), 0):
                    raise errors.for_code(error_code)
    except errors.KafkaError:
        client.force_metadata_update()
        raise
