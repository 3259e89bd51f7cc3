"""Documents that share a key, or have none."""

from tests.support.commands import run_cli, run_cli_json
from tests.support.kafka_client import Message
from tests.support.records import PROSE
from tests.support.worker import WorkerProcess, build_topic_arguments


def build_message(doc_id, key, text=PROSE, partition=-1):
    return Message({"doc_id": doc_id, "text": text}, key, partition=partition)


def start_worker(kafka, prefix, *options):
    return WorkerProcess(kafka.address, prefix, "--index-topic", f"{prefix}.index", *options)


def read_indexed_keys(kafka, prefix):
    """Return the undeleted keys of the index topic, and assert that each has a single partition."""
    latest_values, partition_by_key = {}, {}
    for record in kafka.scan(f"{prefix}.index"):
        assert partition_by_key.setdefault(record.key, record.partition) == record.partition
        latest_values[record.key] = record.value
    return {key for key, value in latest_values.items() if value}


def produce_and_wait(kafka, prefix, worker, *records):
    kafka.produce(f"{prefix}.raw", records)
    worker.wait_until_caught_up(kafka, prefix)


def test_pages_keyed_by_host_need_an_identity_and_then_all_are_indexed(kafka, prefix):
    kafka.create_topic(f"{prefix}.raw", 4)
    kafka.produce(
        f"{prefix}.raw", [build_message(f"p{index}", "example.com") for index in range(30)]
    )
    with start_worker(kafka, prefix) as worker:
        assert worker.process.wait(30) == 2
    assert "identity_needed" in worker.log
    assert not kafka.fetch_committed_offsets(prefix)

    with start_worker(kafka, prefix, "--identity", "id") as worker:
        worker.wait_until_caught_up(kafka, prefix)
        rejected_message = build_message("p0", "example.com", "Gone.")
        produce_and_wait(
            kafka,
            prefix,
            worker,
            rejected_message,
            Message(None, "p1"),
            Message(None, "example.com"),
        )
        assert worker.get_metric_value("shared_keys_total") == 0
    assert read_indexed_keys(kafka, prefix) == {b"p%d" % index for index in range(2, 30)}
    passed_records = [record for record in kafka.scan(f"{prefix}.pass") if record.value]
    assert {record.key for record in passed_records} == {b"example.com"}
    assert len({record.headers["stream-gate-id"] for record in passed_records}) == 30

    audit_command = ["audit", *build_topic_arguments(kafka.address, prefix), "--doc-id"]
    assert [run_cli_json(*audit_command, doc_id)["state"] for doc_id in ("p1", "p2")] == [
        "deleted",
        "pass",
    ]
    run_cli(*audit_command[:-1])


def test_a_shared_key_after_startup_is_reported_and_not_fatal(kafka, prefix):
    kafka.create_topic(f"{prefix}.raw")
    with start_worker(kafka, prefix) as worker:
        produce_and_wait(kafka, prefix, worker, build_message("a", "k"), build_message("a", "k"))
        assert worker.get_metric_value("shared_keys_total") == 0
        produce_and_wait(
            kafka,
            prefix,
            worker,
            build_message("b", "k"),
            Message(None, "k"),
            build_message("c", "k"),
        )
        assert worker.get_metric_value("shared_keys_total") == 1
        assert "--identity id" in worker.log
        assert worker.stop() == 0
    with start_worker(kafka, prefix) as worker:
        produce_and_wait(kafka, prefix, worker, build_message("d", "k"))


def test_documents_without_a_key_are_replaced_and_deleted_by_their_id(kafka, prefix):
    kafka.create_topic(f"{prefix}.raw", 4)
    with start_worker(kafka, prefix) as worker:
        produce_and_wait(
            kafka,
            prefix,
            worker,
            *(build_message(doc_id, None, partition=1) for doc_id in "abcdefg"),
        )
        produce_and_wait(kafka, prefix, worker, build_message("a", None, "Gone.", partition=1))
        assert worker.stop() == 0
    with start_worker(kafka, prefix) as worker:  # The new worker has not seen these ids.
        produce_and_wait(
            kafka, prefix, worker, *(Message(None, doc_id, partition=1) for doc_id in "bc")
        )
        produce_and_wait(
            kafka,
            prefix,
            worker,
            build_message("h", None, partition=1),
            build_message("k", "k", partition=2),
        )
        produce_and_wait(
            kafka, prefix, worker, Message(None, "h", partition=1), Message(None, "k", partition=2)
        )
    assert read_indexed_keys(kafka, prefix) == {b"d", b"e", b"f", b"g"}
