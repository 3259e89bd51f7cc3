"""The `wire` fuzz target: Kafka record batches, our headers and keys, and state topic records."""

import json
from contextlib import suppress
from unittest.mock import patch

import numpy as np
from aiokafka import ConsumerRecord
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from pydantic import ValidationError

from stream_gate.dedup.index import get_key_hashes, hash_identity
from stream_gate.dedup.index_kernels import (
    INDEX_ENTRY_DTYPE,
    ORIGINAL,
    STOPPED_EXACT,
    STOPPED_NEAR,
    LookupConfig,
)
from stream_gate.kafka.output_records import CODECS
from stream_gate.kafka.private import record_batches
from stream_gate.topics.erasure.surrogate_keys import SurrogateKey, get_original_position
from stream_gate.topics.headers import COPY_OF_HEADER, HEADER_PREFIX, SourcePosition
from stream_gate.topics.routing import Envelope
from stream_gate.topics.state import duplicate_record
from stream_gate.topics.state.decision_record import Decision, DecisionSubject, Outcome
from stream_gate.worker.state.shared_index import SharedDuplicateIndex
from tests.fuzz.mutation import BYTE_TOKENS, mutate_sequence, mutate_tree, overwrite_random_bytes

MUTATION_TOKENS = [*BYTE_TOKENS, b"-", b":", b",", b"9", b"9" * 70, b"_", b" "]


def fuzz_wire(rng):
    rng.choice(
        [
            _fuzz_fetch_response,
            _fuzz_fetch_response,
            _fuzz_headers,
            _fuzz_duplicates_topic,
            _fuzz_decision_record,
        ]
    )(rng)


def _generate_field(rng):
    size = rng.choice([0, 1, 63, 64, 300, 9000])
    return rng.choice([None, rng.randbytes(size), b"a" * size])


def _fuzz_fetch_response(rng):
    """Check the parsing of record batches with arbitrary field contents and a truncated last batch.

    A broker validates the structure of a batch, but not the contents of its fields.
    """
    batches, expected = [], []
    for _ in range(rng.randint(1, 3)):
        codec = rng.choice(list(CODECS.values()))
        builder, rows = _DefaultRecordBatchBuilderPy(2, codec, 0, -1, -1, 0, 2**30), []
        for offset in sorted(rng.sample(range(200), rng.randint(1, 4))):
            header_names = rng.choices(
                ["", "a", "é" * 40, _InvalidUtf8String("\ufffd")], k=rng.randint(0, 3)
            )
            headers = [(name, _generate_field(rng)) for name in header_names]
            rows.append(
                (offset, rng.getrandbits(42), _generate_field(rng), _generate_field(rng), headers)
            )
            builder.append(*rows[-1])
        batches.append(bytes(builder.build()))
        expected.append(rows)
    truncated_batch = batches[0][: rng.randrange(len(batches[0]))]
    fetched_batches = record_batches.FetchedBatches(b"".join([*batches, truncated_batch]))
    actual = []
    with patch.object(record_batches, "_MAX_EAGER_PARSE_BYTES", rng.choice([100, 5000, 2**22])):
        while fetched_batches.has_next():
            # Skip repeated offsets, as the consumer does.
            batch, records_by_offset = fetched_batches.next_batch(), {}
            assert batch.validate_crc()
            for record in batch:
                records_by_offset.setdefault(
                    record.offset,
                    (
                        record.offset,
                        record.timestamp,
                        record.key,
                        record.value,
                        list(record.headers),
                    ),
                )
            actual.append(list(records_by_offset.values()))
    assert actual == expected
    # Keep the batch header intact.
    corrupted_batch = batches[0][:61] + overwrite_random_bytes(batches[0][61:], rng)
    is_crc_valid = record_batches.FetchedBatches(corrupted_batch).next_batch().validate_crc()
    assert is_crc_valid == (corrupted_batch == batches[0])


class _InvalidUtf8String(str):
    __slots__ = ()

    def encode(self, *_):
        return b"\xff"


def _generate_source(rng):
    numbers = (rng.getrandbits(bit_count) for bit_count in (10, 61, 42))
    return SourcePosition("docs.raw-1", *numbers, rng.choice(["", "AbC-_9"]))


def _make_consumer_record(key, value, headers, offset=7):
    return ConsumerRecord("topic", 0, offset, 5, 0, key, value, None, 0, 0, headers)


def _fuzz_headers(rng):
    """Check that headers and keys round-trip, and that corrupted ones give bounded integers."""
    source = _generate_source(rng)
    headers = [*source.to_headers(), (COPY_OF_HEADER, b"3,4"), ("theirs", _generate_field(rng))]
    envelope = Envelope.from_output(_make_consumer_record(b"k", b"", headers))
    assert envelope == Envelope(source, b"k", headers[-1:])
    record_key = SurrogateKey.from_document(source, _generate_field(rng), _generate_field(rng))
    assert SurrogateKey.parse(record_key.encode()) == record_key

    index = rng.randrange(len(headers))
    name, value = headers[index]
    headers[index] = name, rng.choice([None, mutate_sequence(value or b"", MUTATION_TOKENS, rng)])
    record = _make_consumer_record(
        mutate_sequence(record_key.encode(), MUTATION_TOKENS, rng), b"", headers
    )
    envelope, parsed_key = Envelope.from_output(record), SurrogateKey.parse(record.key)
    assert not any(name.startswith(HEADER_PREFIX) for name, _ in envelope.headers)
    numbers = [
        *envelope.source[1:4],
        *get_original_position(record),
        *(parsed_key.source[1:4] if parsed_key else ()),
    ]
    assert all(abs(number) < 10**19 for number in numbers)


def _fuzz_duplicates_topic(rng):
    """Check that corrupted records of some documents do not affect the index entry of another."""
    shared_index = SharedDuplicateIndex(capacity=1000)
    outputs = [
        _generate_index_update(hash_identity(b"%d" % rng.randrange(9)), rng) for _ in range(30)
    ]
    entry = _generate_entry(key := hash_identity(b"whole"), ORIGINAL, rng)
    shared_index.load_records(
        [_make_consumer_record(*duplicate_record.build_indexed_record("", key, entry, "whole")[2:])]
    )
    for offset, (_, _, key, value, headers) in enumerate(outputs):
        assert duplicate_record.parse_index_update(_make_consumer_record(key, value, headers))
        corrupt_bytes = rng.choice(
            [overwrite_random_bytes, lambda data, _: mutate_sequence(data, BYTE_TOKENS, rng)]
        )
        read_key = key if rng.random() < 0.9 else rng.choice([None, corrupt_bytes(key, rng)])
        shared_index.load_records(
            [_make_consumer_record(read_key, value and corrupt_bytes(value, rng), headers, offset)]
        )
    assert set(shared_index.index.find_orphans(settings_hash=1)) <= set(range(len(outputs)))
    duplicate_entry = np.frombuffer(bytearray(entry), INDEX_ENTRY_DTYPE)
    duplicate_entry["key_hash"] = get_key_hashes([hash_identity(b"copy")])
    search = LookupConfig(rng.choice([0.5, 0.8]), STOPPED_EXACT, STOPPED_NEAR, 1000)
    assert (
        shared_index.index.find_duplicates(duplicate_entry, [b"copy"], search)[0].doc_id == "whole"
    )


def _generate_entry(key, kind, rng):
    return key[:8] + rng.randbytes(INDEX_ENTRY_DTYPE.itemsize - 9) + bytes([kind])


def _generate_index_update(key, rng):
    envelope = Envelope(_generate_source(rng), b"k", [])
    return rng.choice(
        [
            duplicate_record.build_indexed_record(
                "", key, _generate_entry(key, ORIGINAL, rng), "id"
            ),
            duplicate_record.build_stopped_record(
                "", key, _generate_entry(key, STOPPED_NEAR, rng), envelope, b"{}"
            ),
            duplicate_record.build_rejection_marker("", key),
            duplicate_record.build_tombstone("", key),
        ]
    )


def _fuzz_decision_record(rng):
    identity_fields = {name: _generate_field(rng) for name in ("key", "id", "own_id")}
    subject = DecisionSubject(
        **identity_fields, text_digest=None, source=_generate_source(rng), copy_at=("flag", 0, 1)
    )
    decision = Decision(id="a", doc_id="b", outcome=Outcome.RELEASED, time="", subject=subject)
    serialized = decision.model_dump_json()
    assert Decision.model_validate_json(serialized) == decision
    with suppress(ValidationError):
        parsed_decision = Decision.model_validate_json(
            json.dumps(mutate_tree(json.loads(serialized), rng))
        )
        assert Decision.model_validate_json(parsed_decision.model_dump_json()) == parsed_decision
