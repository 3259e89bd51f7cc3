"""Erasure of quarantined records that log compaction alone does not remove.

When a document is deleted, the eraser writes tombstones for its records with surrogate keys.
Compaction skips the active segment, so the eraser also rolls that segment on an idle partition. All
its state is read from the topic, and its writes are idempotent.
"""

from collections import defaultdict

from aiokafka import ConsumerRecord, TopicPartition

from stream_gate.kafka.admin import TopicMetadata
from stream_gate.kafka.connection import Connection
from stream_gate.kafka.output_records import OutputRecord
from stream_gate.kafka.private.internals import run_client
from stream_gate.kafka.reader import RangeReader
from stream_gate.kafka.topic_tailer import TopicTailer
from stream_gate.kafka.writer import write_outputs
from stream_gate.topics.catalog import TopicCatalog
from stream_gate.topics.erasure.idle_segments import IdleSegmentTracker
from stream_gate.topics.erasure.surrogate_keys import SurrogateKey
from stream_gate.topics.headers import DOC_ID_HEADER, ERASED_HEADER, SourcePosition
from stream_gate.topics.names import Topics
from stream_gate.topics.routing import Envelope

SEGMENT_ROLL_KEY = b"stream-gate-new-segment"


def parse_deletion(record: ConsumerRecord) -> SurrogateKey | None:
    """Return the key of the document that a tombstone on the quarantine topic deletes.

    Return None if `record` is not a tombstone, or if the eraser wrote it.
    """
    if record.value is not None or ERASED_HEADER in (headers := dict(record.headers)):
        return None
    envelope = Envelope.from_output(record)
    return SurrogateKey.from_document(envelope.source, envelope.name, headers.get(DOC_ID_HEADER))


def build_erasure_tombstone(
    topic: str, partition: int, key: bytes | None, source: SourcePosition
) -> OutputRecord:
    """Return a tombstone that erases a quarantined record, and that indexers must ignore."""
    return OutputRecord(
        topic, partition, key, None, [(ERASED_HEADER, b"true"), *source.to_headers()]
    )


class QuarantineEraser:
    """The eraser for the quarantine topic with `topic_id`. Create a new instance after an error."""

    def __init__(
        self, connection: Connection, topics: Topics, reader: RangeReader, topic_id: str
    ) -> None:
        self._connection = connection
        self._catalog = TopicCatalog(connection, topics)
        self._reader = reader
        self._topic = topics.quarantine
        self.tailer = TopicTailer(self._topic, topic_id)
        # Maps a document's key digest to the surrogate keys of its quarantined records, and each
        # surrogate key to its partition.
        self._quarantined_keys: dict[str, dict[bytes, int]] = defaultdict(dict)
        self._idle_segments = IdleSegmentTracker()
        self._outputs: list[OutputRecord] = []
        self._has_new_deletion = False

    async def process_new_records(self, metadata: TopicMetadata) -> None:
        """Read the records added since the last call, and write the tombstones that they need."""
        self._outputs, self._has_new_deletion = [], False
        new_ranges = await self.tailer.read_new_records(
            self._reader, self._index_records, metadata.partition_count
        )
        if new_ranges is None:
            return
        # Use a second pass, since a deletion may be in another partition.
        if self._quarantined_keys and self._has_new_deletion:
            await self._reader.read_ranges(new_ranges, self._apply_deletions)
        for deletion in self._idle_segments.find_overdue_records(metadata.config):
            source = Envelope.from_output(deletion).source
            self._add_tombstone(deletion.partition, SEGMENT_ROLL_KEY, source)
        if self._outputs:
            router = await self._catalog.create_router([self._topic])
            async with run_client(producer := self._connection.create_producer()):
                await write_outputs(producer, self._outputs, router, transactional=False)

    async def _index_records(self, records: list[ConsumerRecord]) -> None:
        for record in records:
            is_deletion = record.value is None and record.key != SEGMENT_ROLL_KEY
            self._idle_segments.track_record(record, needs_compaction=is_deletion)
            self._has_new_deletion |= is_deletion
            if surrogate_key := SurrogateKey.parse(record.key):
                if record.value is None:
                    self._remove_key(surrogate_key.key_digest, record.key)
                else:
                    self._quarantined_keys[surrogate_key.key_digest][record.key] = record.partition

    def _apply_deletions(
        self, _: TopicPartition, records: list[ConsumerRecord], _next_offset: int
    ) -> None:
        for deletion in filter(None, map(parse_deletion, records)):
            self._erase_document(deletion)

    def _erase_document(self, deletion: SurrogateKey) -> None:
        for key, partition in list(self._quarantined_keys.get(deletion.key_digest, {}).items()):
            surrogate_key = SurrogateKey.parse(key)
            assert surrogate_key
            is_other_document = surrogate_key.id_digest and deletion.id_digest not in (
                "",
                surrogate_key.id_digest,
            )
            if not is_other_document and deletion.source.is_after(surrogate_key.source):
                self._add_tombstone(partition, key, surrogate_key.source)
                self._remove_key(surrogate_key.key_digest, key)

    def _remove_key(self, key_digest: str, key: bytes) -> None:
        self._quarantined_keys[key_digest].pop(key, None)
        if not self._quarantined_keys[key_digest]:
            del self._quarantined_keys[key_digest]

    def _add_tombstone(self, partition: int, key: bytes, source: SourcePosition) -> None:
        self._outputs.append(build_erasure_tombstone(self._topic, partition, key, source))
