"""Reading of the output record that has a document's current text."""

from collections.abc import Mapping, Sequence

from aiokafka import ConsumerRecord, TopicPartition
from msgspec.structs import astuple

from stream_gate.kafka.output_records import OutputRecord
from stream_gate.kafka.reader import RangeReader
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.routing import Router
from stream_gate.topics.state.row import Location, Row
from stream_gate.worker.batch import BatchContext
from stream_gate.worker.state.document_store import DocumentStore


def read_texts(
    store: DocumentStore, context: BatchContext, rows: Sequence[Row]
) -> list[ConsumerRecord | OutputRecord | None]:
    """Return the output record with the current text of each of `rows`, or None."""
    outputs = [store.get_undelivered_output(row.text) if row.text else None for row in rows]
    pairs = list(zip(rows, outputs, strict=True))
    locations = [row.text for row, output in pairs if row.text and not output]
    stored_records = context.read_locations(locations) if locations else {}
    records = [
        output or (stored_records.get(astuple(row.text)) if row.text else None)
        for row, output in pairs
    ]
    return [
        record if record and SourcePosition.from_headers(record.headers) == row.source else None
        for row, record in zip(rows, records, strict=True)
    ]


async def read_locations(
    reader: RangeReader, router: Router, locations: Sequence[Location]
) -> Mapping[tuple[int, int, int], ConsumerRecord]:
    """Return the records that exist at `locations`, by topic hash, partition and offset."""
    topics_by_hash = {topic_hash: name for name, topic_hash in router.topic_hashes.items()}
    records = {}
    for topic_hash, partition in {(entry.topic_hash, entry.partition) for entry in locations}:
        if topic := topics_by_hash.get(topic_hash):
            offsets = [
                entry.offset
                for entry in locations
                if (entry.topic_hash, entry.partition) == (topic_hash, partition)
            ]
            for record in await reader.read_offsets(TopicPartition(topic, partition), offsets):
                records[topic_hash, partition, record.offset] = record
    return records
