"""The output topics' contract, tested with one worker on a real broker."""

import asyncio
import base64
import gzip
import json
import re
import time

import pytest
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from click.testing import CliRunner

from stream_gate.cli import main
from stream_gate.kafka.connection import Connection
from tests.support.kafka_client import Message
from tests.support.records import (
    EDGE_CASE_RECORDS,
    PROSE,
    generate_random_bytes,
    get_expected_outputs,
    get_message_position,
    get_source_position,
    make_page_message,
    make_page_messages,
)
from tests.support.worker import WorkerProcess, get_output_topics

TOPIC_PREFIX = "served"
ZSTD_CONFIG = {"compression.type": "zstd"}


@pytest.fixture(scope="module")
def worker(kafka):
    kafka.create_topic(f"{TOPIC_PREFIX}.raw", 3)
    kafka.create_topic(f"{TOPIC_PREFIX}.more", 1, {"cleanup.policy": "compact"})
    # Pre-created, with a size limit that does not allow for a verdict.
    kafka.create_topic(f"{TOPIC_PREFIX}.reject", 2)
    options = [
        "--input-topic",
        f"{TOPIC_PREFIX}.more",
        "--index-topic",
        f"{TOPIC_PREFIX}.index",
        "--at-least-once",
        "--key-scope=global",
    ]
    with WorkerProcess(kafka.address, TOPIC_PREFIX, *options, fresh=True) as worker:
        yield worker.wait_for_readiness()
        assert worker.stop() == 0


@pytest.fixture
def record_router(kafka, worker):
    """A function that produces records, and returns each with its outputs, except the index
    topic's.
    """

    def route_records(records, settings=(), topic=f"{TOPIC_PREFIX}.raw"):
        return collect_outputs(kafka, worker, kafka.produce(topic, records, settings))

    return route_records


def collect_outputs(kafka, worker, input_messages):
    def is_committed():
        offsets = kafka.fetch_committed_offsets(TOPIC_PREFIX)
        return all(
            offsets.get((message.topic, message.partition), 0) > message.offset
            for message in input_messages
        )

    worker.wait_for_condition(is_committed, "the commit")
    outputs_by_position = {get_message_position(message): [] for message in input_messages}
    for output in kafka.scan(*get_output_topics(TOPIC_PREFIX)):
        erasure_headers = {"stream-gate-action", "stream-gate-erased"} & output.headers.keys()
        if output.value or not erasure_headers:
            key = output.headers.get("stream-gate-key", output.key)
            outputs_by_position.get(get_source_position(output), []).append(
                output._replace(key=key)
            )
    return list(zip(input_messages, outputs_by_position.values(), strict=True))


def test_edge_case_records_match_the_output_of_other_entry_points(record_router):
    results = record_router(
        [Message(value, name.encode()) for name, (value, _) in EDGE_CASE_RECORDS.items()],
        ZSTD_CONFIG,
    )
    expected_outputs = get_expected_outputs([input_message for input_message, _ in results])
    for (input_message, (output,)), value, (_, code) in zip(
        results, expected_outputs, EDGE_CASE_RECORDS.values(), strict=True
    ):
        verdict = output.json["stream_gate"]
        # No earlier version is known, so a failed update cannot keep it.
        stateless_value = re.sub(
            rb'"removal_reason":"[^"]*"', b'"keeps_previous":true', output.value
        )
        assert stateless_value == value, input_message.key
        assert output.topic == f"{TOPIC_PREFIX}.{verdict['action']}"
        codes = [issue["code"] for issue in verdict["issues"]]
        assert code in codes if code else verdict["action"] in ("pass", "flag"), input_message.key


def test_key_and_headers_are_preserved_and_gate_headers_cannot_be_forged(kafka, record_router):
    input_headers = {
        "trace": b"\xff",
        "none": None,
        "Stream-Gate-Action": b"pass",
        "stream-gate-x": b"",
    }
    message = Message({"text": "Short."}, b"\xfe\x01", input_headers, partition=2, timestamp=1000)
    ((input_message, (output,)),) = record_router([message, make_page_message("first")])[:1]
    verdict = output.json["stream_gate"]
    assert (output.key, verdict["doc_id"]) == (b"\xfe\x01", "fe01")
    assert output.headers == {
        "trace": b"\xff",
        "none": None,
        "stream-gate-action": b"reject",
        "stream-gate-score": str(verdict["quality_score"]).encode(),
        "stream-gate-issues": b"too_short",
        "stream-gate-policy": verdict["policy"].encode(),
        "stream-gate-policy-status": b"unapproved",
        "stream-gate-source-topic": f"{TOPIC_PREFIX}.raw".encode(),
        "stream-gate-source-topic-id": kafka.fetch_topic_id(f"{TOPIC_PREFIX}.raw").encode(),
        "stream-gate-source-partition": b"2",
        "stream-gate-source-offset": str(input_message.offset).encode(),
        "stream-gate-source-timestamp": b"1000",
        "stream-gate-index-topic": f"{TOPIC_PREFIX}.index".encode(),
    }
    assert abs(output.timestamp / 1000 - time.time()) < 600
    # Input partition 2, modulo the reject topic's 2 partitions.
    assert output.partition == 0


def test_a_record_with_no_timestamp_or_an_invalid_header_name_is_routed(kafka, worker):
    class Latin1String(str):
        def encode(self, *_):
            return super().encode("latin-1")

    async def produce_batch():
        batch = BatchBuilder(2**20, 0)
        batch._builder = _DefaultRecordBatchBuilderPy(2, 0, 0, -1, -1, 0, 2**20)
        value = json.dumps({"text": PROSE}).encode()
        batch.append(timestamp=-1, key=None, value=value)
        batch.append(timestamp=-1, key=None, value=value, headers=[(Latin1String("café"), b"v")])
        async with Connection(kafka.address).create_producer(enable_idempotence=False) as producer:
            return await (await producer.send_batch(batch, f"{TOPIC_PREFIX}.raw", partition=0))

    first_metadata = asyncio.run(produce_batch())
    input_messages = [first_metadata, first_metadata._replace(offset=first_metadata.offset + 1)]
    (_, (no_timestamp_output,)), (_, (invalid_header_output,)) = collect_outputs(
        kafka, worker, input_messages
    )
    assert no_timestamp_output.headers["stream-gate-source-timestamp"] == b"-1"
    assert invalid_header_output.headers["caf\ufffd"] == b"v"


def test_created_topics_have_the_input_partition_count_and_a_larger_size_limit(kafka, worker):
    for name in ("pass", "flag", "quarantine", "index"):
        assert len(kafka.fetch_partitions(f"{TOPIC_PREFIX}.{name}")) == 3
        assert (
            int(kafka.fetch_topic_config(f"{TOPIC_PREFIX}.{name}")["max.message.bytes"]) > 2 * 2**20
        )
    assert kafka.fetch_topic_config(f"{TOPIC_PREFIX}.quarantine")["retention.ms"] == "-1"


def test_a_tombstone_goes_to_all_four_topics(record_router):
    for input_message, tombstones in record_router(
        [make_page_message("a"), Message(None, b"a"), Message(None)]
    )[1:]:
        assert sorted(output.topic for output in tombstones) == sorted(
            get_output_topics(TOPIC_PREFIX)
        )
        assert {(output.key, output.value) for output in tombstones} == {(input_message.key, None)}


def test_the_index_topic_never_keeps_a_stale_version(kafka, record_router):
    versions_by_key = {
        "stopped": [PROSE, "Gone."],
        "corrected": ["Draft.", PROSE + "\0", PROSE],
        "deleted": [PROSE, None],
        "restored": [PROSE, None, PROSE + " It is back."],
    }
    record_router(
        [
            make_page_message(key, text) if text else Message(None, key)
            for key, texts in versions_by_key.items()
            for text in texts
        ]
    )
    ((keyless_message, _),) = record_router([{"text": "Unkeyed, and stopped."}])
    indexed_texts = {key: [] for key in versions_by_key}
    for record in kafka.scan(f"{TOPIC_PREFIX}.index"):
        assert get_source_position(record) != get_message_position(keyless_message)
        text = record.value and record.json["text"]
        indexed_texts.get((record.key or b"").decode(errors="replace"), []).append(text)
    assert indexed_texts == {
        "stopped": [PROSE, None],
        "corrected": [None, PROSE + "\0", PROSE],
        "deleted": [PROSE, None],
        "restored": [PROSE, None, PROSE + " It is back."],
    }


def test_a_failed_recrawl_keeps_the_previous_version_in_the_index(kafka, record_router):
    blocked_page_text = "429 Too Many Requests\nPlease slow down and try again later."
    recrawls = {
        "blocked": {"text": blocked_page_text},
        "textless": {"doc_id": "textless"},
        "truncated": b'{"text": "Cu',
    }
    record_router([make_page_message(key) for key in [*recrawls, "emptied"]])
    results = record_router(
        [Message(value, key) for key, value in (recrawls | {"emptied": {"text": None}}).items()]
    )
    keeps_previous_headers = [
        output.headers.get("stream-gate-keeps-previous") for _, (output,) in results
    ]
    assert keeps_previous_headers == [b"true", b"true", b"true", None]
    index = {record.key: record.value for record in kafka.scan(f"{TOPIC_PREFIX}.index")}
    assert all(json.loads(index[key.encode()])["text"] == PROSE for key in recrawls)
    assert index[b"emptied"] is None


def test_an_oversized_record_is_quarantined_as_a_pointer(record_router):
    oversized_messages = [
        Message(generate_random_bytes(1_048_000), b"value", {"kept": b"1"}),
        Message(b"{", generate_random_bytes(1_048_300)),
        Message(None, generate_random_bytes(1_048_400)),
    ]
    _, *quarantined_results, (_, (next_output,)) = record_router(
        [make_page_message("before"), *oversized_messages, make_page_message("after")]
    )
    assert next_output.json["text"] == PROSE
    for input_message, (output,) in quarantined_results:
        verdict, pointer = output.json["stream_gate"], output.json["source_record"]
        assert (output.topic, verdict["action"]) == (f"{TOPIC_PREFIX}.quarantine", "quarantine")
        assert [issue["code"] for issue in verdict["issues"]] == ["record_too_large"]
        assert (pointer["topic"], pointer["partition"], pointer["offset"]) == get_message_position(
            input_message
        )
        assert output.key == input_message.key


def test_a_pointer_deletes_the_indexed_version_only_if_the_new_one_is_stopped(kafka, record_router):
    record_router([make_page_message("grown"), make_page_message("rejected")])
    headers = {f"header-{header_index}": b"" for header_index in range(100_001)}
    texts = {"grown": PROSE, "rejected": "Too short."}
    record_router(
        [Message({"text": text}, key, headers) for key, text in texts.items()], ZSTD_CONFIG
    )
    index = {record.key: record.value for record in kafka.scan(f"{TOPIC_PREFIX}.index")}
    assert json.loads(index[b"grown"])["text"] == PROSE
    assert index[b"rejected"] is None


def test_a_record_at_the_inputs_limit_still_passes(record_router):
    padding = base64.b64encode(generate_random_bytes(785_000)).decode()
    ((input_message, (output,)),) = record_router([{"text": PROSE, "padding": padding}])
    assert len(input_message.value) > 1_047_000
    assert output.json["padding"] == padding


def test_oversized_decompressed_records_do_not_affect_others_in_the_batch(record_router, worker):
    oversized_value, decompression_bomb = (
        b'{"text": "%b"}' % (b"a" * (size_mib << 20)) for size_mib in (17, 90)
    )
    single_batch_config = {**ZSTD_CONFIG, "linger.ms": 500, "batch.size": 100 << 20}
    records = [
        Message(value, partition=0)
        for value in ({"text": PROSE}, decompression_bomb, {"text": PROSE}, oversized_value)
    ]
    verdicts = [
        output.json["stream_gate"] for _, (output,) in record_router(records, single_batch_config)
    ]
    too_large_flags = [
        any(issue["code"] == "record_too_large" for issue in value["issues"]) for value in verdicts
    ]
    assert too_large_flags == [False, True, False, True]
    assert {verdicts[1]["action"], verdicts[3]["action"]} == {"reject"}
    assert worker.get_peak_megabytes() < 500


def test_headers_are_forwarded_intact_or_the_record_becomes_a_pointer(record_router, worker):
    many_headers = {f"h{index}": b"v" * 900 for index in range(12_000)}
    header_sets = [many_headers, {"large": b"a" * (40 << 20)}, {"larger": b"a" * (46 << 20)}]
    header_sets += [dict.fromkeys(map(str, range(110_000)), b"v" * size) for size in (1, 40)]
    results = record_router(
        [Message({"text": PROSE}, None, headers) for headers in header_sets], ZSTD_CONFIG
    )
    for input_message, (output,) in results[:2]:
        assert output.topic == f"{TOPIC_PREFIX}.pass"
        has_all_headers = input_message.headers.items() <= output.headers.items()
        assert has_all_headers
    for input_message, (output,) in results[2:]:
        assert output.json["source_record"]["offset"] == input_message.offset
    assert worker.get_peak_megabytes() < 700


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_input(record_router, codec):
    results = record_router(make_page_messages(20), {"compression.type": codec, "linger.ms": 100})
    assert [output.value for _, (output,) in results] == get_expected_outputs(
        [message for message, _ in results]
    )


def test_only_committed_transactional_input_is_routed(kafka, worker):
    topic = f"{TOPIC_PREFIX}.more"
    producer = kafka.create_producer({"transactional.id": TOPIC_PREFIX})
    producer.init_transactions()
    for key, operation in [("no", "abort"), ("yes", "commit"), ("never", "abort")]:
        producer.begin_transaction()
        producer.produce(topic, json.dumps({"text": PROSE}), key)
        producer.flush()
        getattr(producer, f"{operation}_transaction")()
    # Three records and three transaction markers: offset 6 means that the markers are committed
    # too.
    worker.wait_for_condition(
        lambda: kafka.fetch_committed_offsets(TOPIC_PREFIX).get((topic, 0)) == 6,
        "a commit past the last marker",
    )
    assert [
        message.key
        for message in kafka.scan(*get_output_topics(TOPIC_PREFIX))
        if get_source_position(message)[0] == topic
    ] == [b"yes"]


def test_metrics_count_delivered_documents(record_router, worker):
    def read_counts():
        too_short_count = worker.get_metric_value("issues_total", code="too_short")
        return worker.get_metric_value("documents_total", action="reject"), too_short_count

    record_router([make_page_message("usable")])
    initial_counts = read_counts()
    record_router([make_page_message(str(index), "Short.") for index in range(7)])
    assert read_counts() == (initial_counts[0] + 7, initial_counts[1] + 7)
    assert worker.get_metric_value("policy_info", role="active", status="unapproved") == 1
    assert worker.get("/healthz") == (200, "ok\n")
    assert PROSE[:30] not in worker.log


@pytest.mark.parametrize("mode", [[], ["--exactly-once"]], ids=["at-least-once", "exactly-once"])
def test_each_corpus_record_is_delivered_once_with_the_same_verdict_as_filter(
    kafka, prefix, corpus, tmp_path, mode
):
    crawl_path = corpus / "dev_crawl.jsonl.gz"
    assert (
        CliRunner().invoke(main, ["filter", str(crawl_path), "--out", f"{tmp_path}/o"]).exit_code
        == 0
    )
    lines = gzip.decompress(crawl_path.read_bytes()).splitlines()
    kafka.create_topic(f"{prefix}.raw", 4)
    kafka.produce(f"{prefix}.raw", lines)
    with WorkerProcess(kafka.address, prefix, *mode) as worker:
        worker.wait_for_delivery(len(lines))
    output_messages = kafka.read(*get_output_topics(prefix), min_count=len(lines))
    for topic in get_output_topics(prefix):
        expected_lines = (
            (tmp_path / "o" / f"{topic.partition('.')[2]}.jsonl").read_bytes().splitlines()
        )
        # `filter` has no index, so it gives every failed update `keeps_previous`.
        assert sorted(
            re.sub(rb'"removal_reason":"[^"]*"', b'"keeps_previous":true', message.value)
            for message in output_messages
            if message.topic == topic
        ) == sorted(expected_lines)
    original_values = sorted(
        message.value[: message.value.rindex(b',"stream_gate":')] + b"}"
        for message in output_messages
    )
    assert original_values == sorted(lines)
