"""The offsets that a cache has read to, and the checkpoints that share them between processes."""

import sqlite3

from aiokafka import ConsumerRecord, TopicPartition

from stream_gate.review.sync.cluster import ClusterClient
from stream_gate.review.sync.input_watcher import InputWatcher
from stream_gate.topics.commit_metadata import is_topic_recreated
from stream_gate.topics.headers import INDEX_TOPIC_HEADER
from stream_gate.topics.state.decision_record import Checkpoint


class SyncProgress:
    """The stored positions and checkpoints of one cache. The caller commits to SQLite."""

    def __init__(
        self, cluster: ClusterClient, database: sqlite3.Connection, input_watcher: InputWatcher
    ) -> None:
        self._cluster = cluster
        self._database = database
        self._input_watcher = input_watcher

    def load_positions(self) -> dict[TopicPartition, int]:
        rows = self._database.execute("SELECT topic, partition, next FROM positions")
        return {TopicPartition(topic, partition): position for topic, partition, position in rows}

    def save_position(
        self, topic_partition: TopicPartition, records: list[ConsumerRecord], next_offset: int
    ) -> None:
        last_offset_and_time = (
            (records[-1].offset, records[-1].timestamp) if records else (None, None)
        )
        self._database.execute(
            "INSERT INTO positions VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (topic, partition) "
            "DO UPDATE SET next = ?3, last_offset = coalesce(?4, last_offset), "
            "last_time = coalesce(?5, last_time)",
            (
                *topic_partition,
                next_offset,
                *last_offset_and_time,
                self._cluster.get_topic_id(topic_partition.topic),
            ),
        )

    def build_checkpoint(self) -> Checkpoint:
        """Return the offsets that this cache has read to.

        Other processes may import the checkpoint once this cache's markers are in Kafka.
        """
        watcher = self._input_watcher
        return Checkpoint(
            held={
                topic_partition.partition: next_offset
                for topic_partition, next_offset in self.load_positions().items()
                if topic_partition.topic != self._cluster.settings.topics.decisions
            },
            inputs=sorted(
                (topic_partition.topic, topic_partition.partition, next_offset)
                for topic_partition, next_offset in watcher.get_positions().items()
            ),
            topic_ids=watcher.get_topic_ids(),
            index_topic=self._cluster.settings.topics.index,
        )

    def has_unpublished_checkpoint(self) -> bool:
        return self.build_checkpoint() != self.load_checkpoint()

    def get_index_topic(self) -> str | None:
        """Return the index topic from the records' headers, else from the latest checkpoint."""
        return self.load_checkpoint("gate").index_topic or self.load_checkpoint().index_topic

    def import_checkpoint(self) -> None:
        """Adopt the latest checkpoint from Kafka, if it is ahead of this cache."""
        remote, local = self.load_checkpoint(), self.build_checkpoint()
        if remote == self.load_checkpoint("adopted"):
            return
        covers_local = all(
            remote.held.get(partition, 0) >= next_offset
            for partition, next_offset in local.held.items()
        )
        local_offsets = {
            (topic, partition): next_offset for topic, partition, next_offset in local.inputs
        }
        is_ahead = any(
            next_offset > local_offsets.get((topic, partition), -1)
            for topic, partition, next_offset in remote.inputs
        )
        has_same_topic_ids = not any(
            is_topic_recreated(remote.topic_ids.get(topic), topic_id)
            for topic, topic_id in local.topic_ids.items()
        )
        if covers_local and is_ahead and has_same_topic_ids:
            self._input_watcher.import_checkpoint(remote)
            self.save_checkpoint("adopted", remote)

    def save_index_topic(self, records: list[ConsumerRecord]) -> None:
        if index_topics := [
            value
            for record in records
            for name, value in record.headers
            if name == INDEX_TOPIC_HEADER and value
        ]:
            self.save_checkpoint(
                "gate", Checkpoint(index_topic=index_topics[-1].decode(errors="replace"))
            )

    def load_checkpoint(self, role: str = "latest") -> Checkpoint:
        """Return the stored checkpoint for `role`, or an empty one.

        "latest" is the last one read from Kafka, "adopted" the last one imported, and "gate" holds
        the index topic from the records' headers.
        """
        query = "SELECT body FROM checkpoints WHERE role = ?"
        row = self._database.execute(query, (role,)).fetchone()
        return Checkpoint.model_validate_json(row["body"]) if row else Checkpoint()

    def save_checkpoint(self, role: str, checkpoint: Checkpoint) -> None:
        row = (role, checkpoint.model_dump_json())
        self._database.execute("REPLACE INTO checkpoints VALUES (?, ?)", row)
