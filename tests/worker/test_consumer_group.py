"""Two gates that are configured with the same consumer group."""

import time
from contextlib import closing

from confluent_kafka import Consumer

from tests.support.records import make_page_messages
from tests.support.server_utils import wait_until
from tests.support.worker import WorkerProcess, get_output_topics


def start_second_gate(kafka, prefix):
    return WorkerProcess(kafka.address, prefix, "--output-prefix", f"{prefix}.second")


def assert_refused(worker):
    with worker:
        assert worker.process.wait(30) == 2
    assert "group_in_use" in worker.log


def test_the_second_gate_is_refused_whether_the_first_is_new_running_or_stopped(kafka, prefix):
    kafka.create_topic(f"{prefix}.raw", 4)
    with WorkerProcess(kafka.address, prefix) as first_worker:
        first_worker.wait_for_readiness()
        assert_refused(start_second_gate(kafka, prefix))
        kafka.produce(f"{prefix}.raw", make_page_messages(20))
        first_worker.wait_until_caught_up(kafka, prefix)
        assert_refused(start_second_gate(kafka, prefix))
        assert first_worker.log.count("Assigned") == 1
        assert first_worker.stop() == 0
    assert_refused(start_second_gate(kafka, prefix))
    assert len(kafka.read(*get_output_topics(prefix))) == 20
    assert not kafka.fetch_partitions(f"{prefix}.second.pass")


def test_one_of_two_concurrently_started_gates_consumes_the_entire_input(kafka, prefix):
    kafka.create_topic(f"{prefix}.raw", 4)
    with (
        WorkerProcess(kafka.address, prefix) as first_worker,
        start_second_gate(kafka, prefix) as second_worker,
    ):
        exited_workers = wait_until(
            lambda: [worker for worker in (first_worker, second_worker) if worker.process.poll()],
            "a refusal",
            60,
        )
        assert_refused(*exited_workers)
        kafka.produce(f"{prefix}.raw", make_page_messages(20))
        (second_worker if first_worker in exited_workers else first_worker).wait_for_delivery(20)


def test_gates_with_different_inputs_may_share_a_group(kafka, prefix):
    for name in (prefix, f"{prefix}.b"):
        kafka.create_topic(f"{name}.raw")
        kafka.produce(f"{name}.raw", make_page_messages(3))
    with WorkerProcess(kafka.address, prefix) as first_worker:
        first_worker.wait_until_caught_up(kafka, prefix)
        with WorkerProcess(kafka.address, f"{prefix}.b", "--group", prefix) as second_worker:
            second_worker.wait_for_delivery(3)


def test_a_group_is_refused_until_another_application_leaves_and_its_offsets_are_kept(
    kafka, prefix
):
    input_topic = f"{prefix}.raw"
    for topic in (input_topic, *get_output_topics(prefix)):
        kafka.create_topic(topic)
    kafka.produce(input_topic, make_page_messages(10))
    kafka.commit(prefix, input_topic, 7)
    settings = {"group.id": prefix, "partition.assignment.strategy": "roundrobin"}
    other_consumer = Consumer(
        {"bootstrap.servers": kafka.address, "enable.auto.commit": False, **settings}
    )
    other_consumer.subscribe([input_topic])
    try:
        wait_until(lambda: other_consumer.poll(0.1), "the other member to join")
        assert_refused(WorkerProcess(kafka.address, prefix))
    finally:
        other_consumer.close()
    with WorkerProcess(kafka.address, prefix) as worker:
        worker.wait_until_caught_up(kafka, prefix)
    assert len(kafka.read(*get_output_topics(prefix))) == 3


def test_a_worker_waits_for_a_member_that_writes_no_state(kafka, prefix):
    kafka.create_topic(f"{prefix}.raw", 2)
    kafka.produce(f"{prefix}.raw", make_page_messages(1))
    settings = {"group.id": prefix, "partition.assignment.strategy": "roundrobin"}
    settings |= {"enable.auto.commit": False, "heartbeat.interval.ms": 200}
    with WorkerProcess(kafka.address, prefix) as worker:
        worker.wait_until_caught_up(kafka, prefix)
        with closing(Consumer({"bootstrap.servers": kafka.address, **settings})) as old_worker:
            old_worker.subscribe([f"{prefix}.raw"])
            worker.wait_for_condition(
                lambda: (old_worker.poll(0.1), "old_worker" in worker.log)[1], "the warning", 30
            )
            kafka.produce(f"{prefix}.raw", make_page_messages(10))
            time.sleep(1)
            assert worker.get("/readyz")[0] == 200, "a rolling upgrade must be able to continue"
            assert worker.get_metric_value("documents_total") == 1
        worker.wait_for_delivery(11, timeout=30)
