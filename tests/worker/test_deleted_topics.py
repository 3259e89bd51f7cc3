"""Topics that are deleted and re-created while a worker is running."""

import itertools
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.records import make_page_message
from tests.support.worker import WorkerProcess, get_output_topics

DELIVERY_MODES = pytest.mark.parametrize("mode", ["--at-least-once", "--exactly-once"])


def build_pages(key_prefix, count, text=None):
    return [
        make_page_message(f"{key_prefix}{index}", *filter(None, [text])) for index in range(count)
    ]


def read_keys(kafka, *topics):
    return sorted(message.key for message in kafka.scan(*topics))


@DELIVERY_MODES
def test_an_input_recreated_while_the_worker_is_paused_is_read_from_its_start(kafka, prefix, mode):
    input_topic, old_messages, new_messages = (
        f"{prefix}.raw",
        build_pages("old", 100),
        build_pages("new", 300),
    )
    kafka.create_topic(input_topic)
    kafka.produce(input_topic, old_messages)
    with WorkerProcess(kafka.address, prefix, mode) as worker:
        worker.wait_until_caught_up(kafka, prefix)
        worker.process.send_signal(signal.SIGSTOP)
        kafka.recreate_topic(input_topic)
        kafka.produce(input_topic, new_messages)
        topic_id = kafka.fetch_topic_id(input_topic)
        worker.process.send_signal(signal.SIGCONT)
        worker.wait_until_caught_up(kafka, prefix)
        assert read_keys(kafka, *get_output_topics(prefix)) == sorted(
            message.key for message in old_messages + new_messages
        )
        for output in kafka.scan(*get_output_topics(prefix)):
            is_new = output.headers["stream-gate-source-topic-id"].decode() == topic_id
            assert is_new == output.key.startswith(b"new")
        assert f"topic_recreated: {input_topic}" in worker.log
        assert worker.get_metric_value("topics_recreated_total", topic=input_topic) == 1


@DELIVERY_MODES
def test_an_offset_with_a_stale_topic_id_is_ignored(kafka, prefix, mode):
    """Simulate an in-flight commit that is applied to the re-created topic."""
    input_topic = f"{prefix}.raw"
    kafka.create_topic(input_topic)
    commit_metadata = {"output_prefix": prefix, "topic_id": kafka.fetch_topic_id(input_topic)}
    kafka.recreate_topic(input_topic)
    kafka.produce(input_topic, build_pages("new", 5))
    kafka.commit(prefix, input_topic, 3, json.dumps(commit_metadata))
    with WorkerProcess(kafka.address, prefix, mode) as worker:
        worker.wait_until_caught_up(kafka, prefix)
    assert len(read_keys(kafka, *get_output_topics(prefix))) == 5


@DELIVERY_MODES
def test_a_deleted_output_topic_is_recreated_with_the_same_config(kafka, prefix, mode):
    input_topic, reject_topic = f"{prefix}.raw", f"{prefix}.reject"
    kafka.create_topic(input_topic, 3)
    kafka.produce(input_topic, build_pages("before", 9, "Short."))
    with WorkerProcess(kafka.address, prefix, mode) as worker:
        worker.wait_until_caught_up(kafka, prefix)
        config = kafka.fetch_topic_config(reject_topic)
        kafka.delete_output_topic(reject_topic)
        kafka.produce(input_topic, build_pages("after", 9, "Short."))
        worker.wait_until_caught_up(kafka, prefix)
        assert len(kafka.fetch_partitions(reject_topic)) == 3
        assert kafka.fetch_topic_config(reject_topic) == config
        assert set(read_keys(kafka, reject_topic)) == {
            message.key for message in build_pages("after", 9)
        }
        assert f"topic_recreated: {reject_topic}" in worker.log


@DELIVERY_MODES
def test_deleting_an_output_under_load_loses_only_what_the_old_topic_accepted(kafka, prefix, mode):
    input_topic, reject_topic = f"{prefix}.raw", f"{prefix}.reject"
    kafka.create_topic(input_topic)
    producer, stop_event = kafka.create_producer(), threading.Event()

    def produce_continuously():
        for index in itertools.count():
            producer.produce(input_topic, b'{"text":"Short."}', b"%d" % index)
            if stop_event.wait(0.002):
                break
        producer.flush()

    with WorkerProcess(kafka.address, prefix, mode) as worker, ThreadPoolExecutor() as pool:
        future = pool.submit(produce_continuously)
        try:
            worker.wait_for_delivery(100)
            kafka.delete_output_topic(reject_topic)
            (deletion_offset,) = kafka.fetch_end_offsets(input_topic).values()
            worker.wait_for_condition(lambda: "topic_recreated" in worker.log, "the new topic", 60)
        finally:
            stop_event.set()
        future.result()
        worker.wait_until_caught_up(kafka, prefix)
    (end_offset,) = kafka.fetch_end_offsets(input_topic).values()
    offsets = sorted({int(key) for key in read_keys(kafka, reject_topic)})
    assert offsets[0] <= deletion_offset
    assert offsets == list(range(offsets[0], end_offset))


def test_a_deleted_input_stays_deleted_and_the_worker_is_not_ready(kafka, prefix):
    input_topic = f"{prefix}.raw"
    kafka.create_topic(input_topic)
    kafka.produce(input_topic, build_pages("old", 1))
    with WorkerProcess(kafka.address, prefix) as worker:
        worker.wait_until_caught_up(kafka, prefix)
        kafka.get_admin_client().delete_topics([input_topic])[input_topic].result()
        worker.wait_for_condition(
            lambda: f"Waiting for {input_topic} to exist" in worker.log, "a warning", 30
        )
        time.sleep(0.6)
        assert not kafka.fetch_partitions(input_topic)
        assert (worker.get("/readyz")[0], worker.get("/healthz")[0]) == (503, 200)
        kafka.create_topic(input_topic)
        kafka.produce(input_topic, build_pages("new", 1))
        worker.wait_until_caught_up(kafka, prefix)
    assert read_keys(kafka, *get_output_topics(prefix)) == [b"new0", b"old0"]
