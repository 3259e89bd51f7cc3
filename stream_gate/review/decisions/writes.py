"""The description of a decision's outputs, from which the workers update its document's row."""

from collections.abc import Sequence

from stream_gate.core.verdict import Verdict
from stream_gate.kafka.output_records import Header, OutputRecord
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.topics.erasure.surrogate_keys import SurrogateKey
from stream_gate.topics.headers import REVIEW_WRITE_HEADER
from stream_gate.topics.routing import Router, resolve_row_key
from stream_gate.topics.state.row import (
    MAX_STORED_KEY_BYTES,
    HeldCopy,
    Location,
    ReviewWrite,
    encode_state,
    hash_value,
)


def build_write_headers(
    record: JudgedRecord,
    verdict: Verdict,
    outputs: Sequence[OutputRecord],
    router: Router,
    offsets: Sequence[int],
) -> list[Header]:
    """Return the headers of the decision that gave `record` the new `verdict`.

    The decision wrote `outputs` at `offsets`. The first is the one for the verdict's action.
    """
    envelope, topics, review = record.envelope, router.topics, verdict.review
    if not (row_key := envelope.row_key or resolve_row_key(topics, envelope.name, envelope.source)):
        return []
    locations = {
        output.topic: Location(router.topic_hashes[output.topic], output.partition, offset)
        for output, offset in zip(outputs, offsets, strict=True)
    }
    action_output, index_write = outputs[0], locations.get(topics.index or "")
    index_key = envelope.get_index_key() or b""
    needs_key = index_write or verdict.action.kept
    write = ReviewWrite(
        row_key,
        envelope.source,
        0 if topics.identity or envelope.id else hash_value(record.payload_id),
        verdict.policy,
        verdict.action.kept,
        bool(review and review.is_manual),
        index_write if index_write and verdict.action.kept else locations[action_output.topic],
        index_key if needs_key and len(index_key) <= MAX_STORED_KEY_BYTES else None,
        index_write,
    )
    if action_output.topic == router.quarantine_topic and SurrogateKey.parse(action_output.key):
        write.held_copy = HeldCopy(envelope.source, action_output.partition, action_output.key)
    return [(REVIEW_WRITE_HEADER, encode_state(write))]
