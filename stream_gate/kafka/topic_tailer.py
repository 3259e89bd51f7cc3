"""An incremental reader of a topic, starting at its first offset."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing

from aiokafka import ConsumerRecord, TopicPartition

from stream_gate.kafka.reader import OffsetRanges, RangeReader

RecordsCallback = Callable[[list[ConsumerRecord]], Awaitable[object]]

# The broker removes a tombstone after a day, and a reader that misses it retains the deleted entry.
_MAX_IDLE_SECONDS = 6 * 3600


def get_unread_ranges(
    offset_ranges: OffsetRanges, positions: Mapping[TopicPartition, int]
) -> OffsetRanges:
    """Return the part of each of `offset_ranges` that starts at its partition's position."""
    return {
        partition: range(max(positions.get(partition, 0), offset_range.start), offset_range.stop)
        for partition, offset_range in offset_ranges.items()
    }


class TopicTailer:
    """The read positions in a topic. They outlive sessions, so a failure forces no full reread."""

    def __init__(self, topic: str, topic_id: str, *, has_tombstones: bool = True) -> None:
        self._max_idle_seconds = _MAX_IDLE_SECONDS if has_tombstones else math.inf
        self.topic_partition = TopicPartition(topic, 0)
        self.topic_id = topic_id
        self._positions: dict[TopicPartition, int] = {}
        self._last_read_at = time.time()
        self._is_invalid = False

    @property
    def position(self) -> int:
        """The next offset to read in `topic_partition`, the first partition."""
        return self._positions.get(self.topic_partition, 0)

    def can_resume(self, topic_id: str) -> bool:
        """Return whether the positions are still valid for the topic with `topic_id`."""
        is_recent = time.time() - self._last_read_at < self._max_idle_seconds
        return topic_id == self.topic_id and is_recent and not self._is_invalid

    async def read_new_records(
        self, reader: RangeReader, callback: RecordsCallback, partition_count: int = 1
    ) -> OffsetRanges | None:
        """Pass all new committed records to `callback`, and return their offset ranges.

        Return None if earlier reads are now invalid.
        """
        offset_ranges = await reader.fetch_offset_ranges(
            [TopicPartition(self.topic_partition.topic, index) for index in range(partition_count)]
        )
        self._is_invalid |= any(
            0 < self._positions.get(partition, 0) < offset_range.start
            for partition, offset_range in offset_ranges.items()
        )
        if not self.can_resume(self.topic_id):
            return None
        unread_ranges = get_unread_ranges(offset_ranges, self._positions)
        async with aclosing(reader.iter_chunks(unread_ranges)) as chunks:
            async for partition, records, position in chunks:
                await callback(records)
                self._positions[partition] = position
        for partition, offset_range in offset_ranges.items():
            self._positions[partition] = max(self._positions.get(partition, 0), offset_range.stop)
        self._last_read_at = time.time()
        return unread_ranges

    def check_truncation(self, end_offset: int) -> None:
        """Invalidate the position if it is past `end_offset`, since the log was truncated."""
        self._is_invalid |= end_offset < self.position
