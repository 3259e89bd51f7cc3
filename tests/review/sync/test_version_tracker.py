"""A release never overwrites a newer version or a deletion with the same key."""

import shutil
from functools import cache

from aiokafka import TopicPartition
from hypothesis import given
from hypothesis import strategies as st

from stream_gate import Gate
from stream_gate.review.decisions import transaction
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.review.serializers import build_summaries
from stream_gate.review.store.cache import open_cache
from stream_gate.review.store.queue_query import QueueFilter
from stream_gate.review.store.record_store import RecordStore
from stream_gate.review.sync.cluster import InputPartition
from stream_gate.review.sync.input_watcher import InputWatcher
from stream_gate.review.sync.version_tracker import VersionTracker, get_slot
from tests.support.commands import run_cli, run_cli_json
from tests.support.corpora import generate_crawl
from tests.support.kafka_client import Message
from tests.support.review import (
    SETTINGS,
    list_queued_doc_ids,
    make_gate_output,
    make_quarantine_record,
)

get_pipeline = cache(lambda: Gate().pipeline)


def test_a_newer_version_supersedes_before_the_gate_consumes_it(review_topics):
    review_topics.produce_with_verdicts(generate_crawl(4))
    assert len(list_queued_doc_ids(review_topics)) == 4
    review_topics.produce_inputs([Message({"text": "Version 2."}, "d0"), Message(None, "d1")])
    review_topics.produce_with_verdicts([{"doc_id": "d2", "text": "Version 2, held as well."}])

    release_result = run_cli("review", "release", "d0", *review_topics.options, status=1)
    assert "Replaced by a newer version" in release_result.stdout
    assert (
        "Deleted at" in run_cli("review", "release", "d1", *review_topics.options, status=1).stdout
    )
    run_cli("review", "release", "--all", "--yes", *review_topics.options)
    text_by_key = {message.key: message.json["text"] for message in review_topics.read("index")}
    assert sorted(text_by_key) == [b"d2", b"d3"]
    assert text_by_key[b"d2"] == "Version 2, held as well."


def test_a_version_that_arrives_during_the_release_aborts_it(review_topics, monkeypatch):
    review_topics.produce_with_verdicts(generate_crawl(2))
    original_write, pending_messages = (
        transaction.write_outputs,
        [Message({"text": "Version 2."}, "d0")],
    )

    async def produce_then_write(*args, **kwargs):
        if pending_messages:
            review_topics.produce_inputs([pending_messages.pop()])
        return await original_write(*args, **kwargs)

    monkeypatch.setattr(transaction, "write_outputs", produce_then_write)
    run_cli("review", "release", "d0", "d1", *review_topics.options, status=1)
    assert review_topics.read_doc_ids("pass") == review_topics.read_doc_ids("index") == ["d1"]


def test_markers_survive_input_expiry_and_cache_deletion(review_topics):
    review_topics.produce_with_verdicts(generate_crawl(3))
    review_topics.produce_inputs(
        [Message({"text": "Version 2."}, "d0"), *(Message({}, f"k{index}") for index in range(9))]
    )
    run_cli("review", "reject", "d1", *review_topics.options)
    review_topics.expire_all_records("raw")
    shutil.rmtree(review_topics.cache_directory)

    assert list_queued_doc_ids(review_topics) == ["d2"]
    run_cli("review", "release", "d2", *review_topics.options)


def test_a_release_requires_unverified_if_input_expired_unread(review_topics):
    review_topics.produce_with_verdicts(
        [*generate_crawl(3), {"text": "It has no key, and so no other version."}]
    )
    [deletion] = review_topics.produce_inputs([Message(None, "d2")])
    review_topics.kafka.produce(
        review_topics.get_topic_name("quarantine"), [make_gate_output(deletion, None)]
    )
    review_topics.produce_inputs([Message({}, f"k{index}") for index in range(9)])
    review_topics.expire_all_records("raw")

    assert list_queued_doc_ids(review_topics) == ["d0", "d1", "minted"]
    assert (
        "--unverified"
        in run_cli("review", "release", "d0", *review_topics.options, status=1).stderr
    )
    run_cli("review", "release", "minted", *review_topics.options)
    run_cli("review", "reject", "d1", *review_topics.options)
    shutil.rmtree(review_topics.cache_directory)
    assert (
        run_cli_json("review", "show", "d0", *review_topics.options)["decision"]["outcome"]
        == "unverified"
    )
    run_cli("review", "release", "d0", "--unverified", *review_topics.options)
    assert review_topics.read_doc_ids("pass") == ["d0", "minted"]


def test_a_failed_fetch_supersedes_nothing(review_topics):
    review_topics.produce_with_verdicts(generate_crawl(3))
    failed_fetch = {"doc_id": "d0", "text": "Service unavailable.", "status": 503}
    review_topics.produce_inputs(
        [Message(failed_fetch, "d0"), Message(b"not json", "d1"), Message({"text": None}, "d2")]
    )
    options = ["--status-field", "status", *review_topics.options]

    assert list_queued_doc_ids(review_topics, *options[:2]) == ["d0", "d1"]
    run_cli("review", "release", "d0", "d1", *options)
    assert review_topics.read_indexed_doc_ids() == ["d0", "d1"]
    assert list_queued_doc_ids(review_topics, "--text-field", "typo") == []


@given(keys=st.lists(st.sampled_from("abcdef"), min_size=1, max_size=20), data=st.data())
def test_only_the_last_version_of_a_key_stays_open_in_any_read_order(keys, data, tmp_path_factory):
    """Outputs arrive in any order, and the input is read ahead by any number of records."""
    topic_partition, offset_range = TopicPartition("raw", 0), range(len(keys))
    inputs = [
        Message(b'{"text":"."}', key.encode(), [], 0, index, "raw", index)
        for index, key in enumerate(keys)
    ]
    offsets = data.draw(st.lists(st.sampled_from(offset_range), unique=True))

    def scan_input(max_records):
        for _, offset in watcher.get_pending_rechecks():
            watcher.recheck_record(topic_partition, offset, inputs[offset])
        for start in watcher.get_positions().values():
            stop = min(start + max_records, len(keys))
            watcher.scan_records(topic_partition, inputs[start:stop], stop)

    with open_cache(tmp_path_factory.getbasetemp(), "versions", temporary=True) as database:
        store = RecordStore(database, SETTINGS)
        watcher = InputWatcher(store, VersionTracker(store, None), get_pipeline)
        for offset in offsets:
            message = make_quarantine_record({"text": "."}, offset, inputs[offset].key)
            record = JudgedRecord.from_message(message, SETTINGS)
            item = store.add_record(
                record, *build_summaries([record], ()), message, get_slot(record.envelope), None
            )
            watcher.watch_item(item, InputPartition(offset_range), is_verified=False)
            scan_input(data.draw(st.integers(0, len(keys))))
        scan_input(len(keys))
        open_offsets = {
            store.get_state(item).position[1]
            for item in store.query_items(QueueFilter()).fetch_ids()
        }
    assert open_offsets == {offset for offset in offsets if keys[offset] not in keys[offset + 1 :]}
