"""The immutable types that the worker's stages pass to each other.

    consume ► ConsumedBatch ► process ► OutputBatch ► produce ► Checkpoint ► commit

A batch's `Checkpoint` accompanies it through every stage. It holds no records, so each stage's
input is freed when that stage ends. Types that hold documents have no repr, so that none is logged.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Self

from aiokafka import ConsumerRecord, TopicPartition

from stream_gate.kafka.output_records import OutputRecord
from stream_gate.kafka.private.internals import GroupMembership
from stream_gate.topics.routing import Router
from stream_gate.topics.state.row import Location
from stream_gate.worker.metrics.worker_metrics import BatchCounts
from stream_gate.worker.state.document_store import RowUpdates

# Large enough for a full fetch of web pages. Each batch costs several round trips, regardless of
# its size.
MAX_BATCH_BYTES = 5 * 2**20


@dataclass(frozen=True, slots=True, eq=False)
class Checkpoint:
    """The input position to commit once a batch is delivered.

    `offsets` are the next offsets to read, and `size` is the memory size of the batch's records in
    bytes. `sequence_number` increases in the order of consumption, across sessions.
    """

    offsets: Mapping[TopicPartition, int]
    size: int
    membership: GroupMembership
    sequence_number: int = field(default_factory=count(1).__next__, init=False)


@dataclass(frozen=True, slots=True, repr=False)
class InputBatch:
    """The records of one fetch from the input and repartition topics, including tombstones."""

    records: Sequence[ConsumerRecord]


@dataclass(frozen=True, slots=True, repr=False)
class OrphanBatch:
    """Records of the duplicates topic to judge again, because their original is not indexed."""

    records: Sequence[ConsumerRecord]


class DueBatch:
    """A request to process the rows that are due, which the processor selects."""


@dataclass(frozen=True, slots=True, repr=False)
class OutputBatch:
    """The records to produce. `state_outputs` go to the duplicates topic."""

    outputs: Sequence[OutputRecord] = ()
    state_outputs: Sequence[OutputRecord] = ()
    row_updates: Sequence[RowUpdates] = ()
    counts: Sequence[BatchCounts] = ()

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        return cls(
            [output for batch in batches for output in batch.outputs],
            [output for batch in batches for output in batch.state_outputs],
            [updates for batch in batches for updates in batch.row_updates],
            [counts for batch in batches for counts in batch.counts],
        )


@dataclass(frozen=True, slots=True)
class BatchContext:
    """What the session provides for one batch. `sequence_number` is that of its checkpoint.

    `read_locations` blocks, and returns records by topic hash, partition and offset. `now` is in
    milliseconds since the epoch.
    """

    router: Router
    group: str
    sequence_number: int
    now: int
    is_abandoned: Callable[[], bool]
    read_locations: Callable[[Sequence[Location]], Mapping[tuple[int, int, int], ConsumerRecord]]


# The result of the consume stage. An injected `OutputBatch` needs no processing.
type ConsumedBatch = InputBatch | OrphanBatch | DueBatch | OutputBatch
