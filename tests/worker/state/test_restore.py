"""Loss of the state, damage to it, and its movement between workers."""

from confluent_kafka.admin import NewPartitions

from tests.support.kafka_client import Message
from tests.support.records import PROSE
from tests.support.server_utils import wait_until

BLOCKED_PAGE = "429 Too Many Requests\nPlease slow down and try again later."


def test_lost_or_damaged_state_is_rebuilt_and_unfit_state_is_refused(stream, kafka):
    state_topic, staff = f"{stream.prefix}.state", {"acl": "staff"}
    with stream.start_worker("{}") as worker:
        stream.send_documents(worker, *((name, PROSE, staff) for name in "abcd"))
        kafka.get_admin_client().delete_topics([state_topic])[state_topic].result()
        worker.wait_for_condition(lambda: "Built 4 rows" in worker.log, "the rebuild", 60)
        stream.send_documents(
            worker, ("a", BLOCKED_PAGE, staff), ("b", BLOCKED_PAGE, {"acl": "hr"})
        )
        assert worker.stop() == 0
    assert stream.read_indexed_ids() == ["a", "c", "d"]

    rows = [row for row in stream.read_latest_records("state").values() if row.key != b"header"]
    kafka.produce(
        state_topic, [Message(b"\1damaged", row.key, partition=row.partition) for row in rows]
    )
    with stream.start_worker("{}") as worker:
        stream.send_documents(
            worker, ("c", BLOCKED_PAGE, staff), ("d", BLOCKED_PAGE, {"acl": "hr"})
        )
        assert worker.get_metric_value("state_damaged_total") == 4
        assert worker.stop() == 0
    assert stream.read_indexed_ids() == ["a", "c"]

    partitions = [NewPartitions(f"{stream.prefix}.{name}", 3) for name in ("state", "repartition")]
    for future in kafka.get_admin_client().create_partitions(partitions).values():
        future.result()
    wait_until(
        lambda: all(len(kafka.fetch_partitions(entry.topic)) == 3 for entry in partitions),
        "partitions",
    )
    with stream.start_worker("{}", wait=False) as worker:
        assert worker.wait() == 2
    assert "state_unfit" in worker.log


def test_two_workers_split_the_rows_and_forward_records(stream, kafka):
    names = [f"d{number}" for number in range(40)]
    with stream.start_worker("{}") as worker, stream.start_worker("{}") as other_worker:
        workers = worker, other_worker
        stream.send_documents(worker, *((name, PROSE) for name in names))
        kafka.produce(
            f"{stream.prefix}.raw", [Message(None, name, partition=0) for name in names[10:]]
        )
        worker.wait_for_condition(
            lambda: stream.read_indexed_ids() == names[:10], "the deletions", 60
        )
        worker.wait_for_condition(
            lambda: sum(entry.get_metric_value("indexed_documents") for entry in workers) == 10,
            "the metric",
            60,
        )
        assert all(0 < entry.get_metric_value("state_rows") < 40 for entry in workers)
        assert sum(entry.get_metric_value("forwarded_total") for entry in workers) > 0
        worker.wait_for_condition(
            lambda: not kafka.read(f"{stream.prefix}.repartition"), "the purge", 20
        )
        assert sum(entry.get_metric_value("purge_failing") for entry in workers) == 0

        headers = {"stream-gate-group": "another-gate"}
        kafka.produce(f"{stream.prefix}.repartition", [Message(b"{}", "x", headers)])
        worker.wait_for_condition(
            lambda: any(entry.get_metric_value("purge_failing") for entry in workers),
            "the metric",
            20,
        )
        assert len(kafka.read(f"{stream.prefix}.repartition")) == 1
