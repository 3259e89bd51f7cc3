"""Selection of the records that a cache stores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from aiokafka import TopicPartition

from stream_gate.core.verdict import QualityAction
from stream_gate.kafka.reader import OffsetRanges
from stream_gate.review.judged_record import JudgedRecord


@dataclass(frozen=True, slots=True)
class Scope:
    """The subset of the topic of `action` that a cache stores.

    `max_offsets` limits it to that many of the latest offsets, and `start_offsets` to the given
    partitions from the given offsets. `predicate` then filters the records. If `include_moved` is
    set, a record that a decision moved to another topic accepts further decisions. If `is_index` is
    set, the records are the current ones of the index topic instead, whatever their action.
    """

    action: QualityAction
    predicate: Callable[[JudgedRecord], bool] | None = None
    max_offsets: int | None = None
    start_offsets: Mapping[int, int] | None = None
    include_moved: bool = False
    is_index: bool = False

    def restrict_ranges(self, offset_ranges: OffsetRanges) -> dict[TopicPartition, range]:
        offset_count = sum(map(len, offset_ranges.values()))
        restricted_ranges = {}
        for topic_partition, offset_range in offset_ranges.items():
            start = offset_range.start
            if self.max_offsets and offset_count > self.max_offsets:
                start = offset_range.stop - len(offset_range) * self.max_offsets // offset_count
            if self.start_offsets is not None:
                start = max(
                    start, self.start_offsets.get(topic_partition.partition, offset_range.stop)
                )
            restricted_ranges[topic_partition] = range(start, offset_range.stop)
        return restricted_ranges


# The quarantine queue. Its cache persists between runs, and the newer versions that it detects are
# published to the decisions topic.
QUEUE_SCOPE = Scope(QualityAction.QUARANTINE)
INDEX_SCOPE = Scope(QualityAction.PASS, is_index=True)


def make_position_scope(action: QualityAction, positions: set[tuple[int, int]]) -> Scope:
    """Return the scope of the records at `positions`, including those moved by a decision.

    Each position is a `(partition, offset)` pair on the topic of `action`.
    """
    start_offsets = dict(sorted(positions, reverse=True))
    return Scope(
        action,
        lambda record: record.position in positions,
        start_offsets=start_offsets,
        include_moved=True,
    )
