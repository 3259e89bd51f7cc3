import json

import pytest
from click.testing import CliRunner
from confluent_kafka import TopicPartition

from stream_gate.cli import main
from tests.support.kafka_client import Message
from tests.support.records import make_page_message, make_page_messages
from tests.support.review import make_gate_output
from tests.support.worker import WorkerProcess, build_topic_arguments, get_output_topics

REVIEW_METADATA = {
    "gate_action": "reject",
    "reviewer": "data-team@example.com",
    "time": "2026-01-02",
}


@pytest.fixture(scope="module")
def processed_prefix(kafka):
    """A topic prefix with 23 processed input records and 5 unprocessed ones.

    The processed records are 20 pages, and one document that passes, is rejected and is deleted.
    """
    prefix = "audited"
    kafka.create_topic(f"{prefix}.raw")
    versions = [
        make_page_message("é"),
        make_page_message("é", "Gone."),
        Message(None, "é".encode()),
    ]
    kafka.produce(f"{prefix}.raw", [*make_page_messages(20), *versions])
    with WorkerProcess(kafka.address, prefix, "--exactly-once") as worker:
        worker.wait_for_condition(
            lambda: worker.get_metric_value("tombstones_total"), "the last record"
        )
        assert worker.stop() == 0
    kafka.produce(f"{prefix}.raw", make_page_messages(5, start=20))
    return prefix


def run_audit(kafka, prefix, *options):
    return CliRunner().invoke(
        main, ["audit", *build_topic_arguments(kafka.address, prefix), *options]
    )


def run_audit_json(kafka, prefix, *options):
    result = run_audit(kafka, prefix, "--json", *options)
    return result.exit_code, json.loads(result.stdout)


def test_consumer_lag_is_not_reported_as_missing(kafka, processed_prefix):
    exit_code, audit_report = run_audit_json(kafka, processed_prefix)
    assert (exit_code, audit_report["documents"], audit_report["tombstones"]) == (0, 22, 1)
    assert sum(audit_report["actions"].values()) == 22
    assert (audit_report["missing"]["count"], audit_report["repeated"]["count"]) == (0, 0)
    assert audit_report["offsets_after_range"] == 5


def test_range_beyond_committed_offset_lists_missing_offsets(kafka, processed_prefix):
    result = run_audit(kafka, processed_prefix, "--from-offset", "21", "--to-offset", "24")
    assert result.exit_code == 1
    assert [word for word in result.stdout.split() if "@" in word] == [
        f"{processed_prefix}.raw[0]@23",
        f"{processed_prefix}.raw[0]@24",
    ]


def test_repeated_reviewed_and_expired_records_are_distinguished(kafka, processed_prefix, prefix):
    messages_by_action = {}
    for action in ("pass", "flag", "quarantine", "reject"):
        kafka.create_topic(f"{prefix}.{action}")
        messages_by_action[action] = kafka.produce(
            f"{prefix}.{action}", kafka.read(f"{processed_prefix}.{action}")
        )
    repeated_message, rejected_message = (
        messages_by_action["reject"][1],
        messages_by_action["reject"][2],
    )
    released_value = rejected_message.json
    released_value["stream_gate"] |= {"action": "pass", "review": REVIEW_METADATA}
    kafka.produce(f"{prefix}.reject", [repeated_message, b"someone else's"])
    kafka.produce(f"{prefix}.pass", [rejected_message._replace(value=released_value)])
    for future in (
        kafka.get_admin_client().delete_records([TopicPartition(f"{prefix}.reject", 0, 1)]).values()
    ):
        future.result()

    exit_code, audit_report = run_audit_json(kafka, processed_prefix, "--output-prefix", prefix)
    assert exit_code == 1
    for category, record in {
        "missing": messages_by_action["reject"][0],
        "repeated": repeated_message,
    }.items():
        offset = int(record.headers["stream-gate-source-offset"])
        assert [example["offset"] for example in audit_report[category]["examples"]] == [offset]
    assert (audit_report["reviewed"], audit_report["not_from_the_gate"]) == (1, 1)
    assert audit_report["trimmed_topics"] == [f"{prefix}.reject"]
    _, history = run_audit_json(
        kafka, processed_prefix, "--output-prefix", prefix, "--doc-id", released_value["doc_id"]
    )
    assert [event["action"] for event in history["events"]] == ["reject", "pass"]


def test_keeps_previous_event_is_listed_but_does_not_change_state(kafka, prefix):
    kafka.create_topic(f"{prefix}.raw")
    kafka.produce(f"{prefix}.raw", [make_page_message("a"), Message({"doc_id": "a"}, "a")])
    with WorkerProcess(kafka.address, prefix) as worker:
        worker.wait_for_delivery(2)
    _, history = run_audit_json(kafka, prefix, "--doc-id", "a")
    assert [event["keeps_previous"] for event in history["events"]] == [None, True]
    assert history["state"] == "pass"


def test_latest_review_determines_state(kafka, processed_prefix, prefix):
    """A replay moves a rejected document to quarantine, and a reviewer then releases it."""
    rejected_message = kafka.read(f"{processed_prefix}.reject")[0]
    kafka.create_topic(f"{prefix}.flag")
    for action, time in [("reject", None), ("quarantine", "09:00"), ("pass", "10:00")]:
        value = rejected_message.json
        value["stream_gate"]["action"] = action
        if time:
            value["stream_gate"]["review"] = REVIEW_METADATA | {
                "time": f"2027-01-02T{time}:00.000+00:00"
            }
        kafka.create_topic(f"{prefix}.{action}")
        kafka.produce(f"{prefix}.{action}", [rejected_message._replace(value=value)])

    _, history = run_audit_json(
        kafka, processed_prefix, "--output-prefix", prefix, "--doc-id", value["doc_id"]
    )
    assert [event["action"] for event in history["events"]] == ["reject", "quarantine", "pass"]
    assert history["state"] == "pass"


def test_document_history(kafka, processed_prefix):
    exit_code, history = run_audit_json(kafka, processed_prefix, "--doc-id", "é")
    assert (exit_code, history["state"]) == (0, "deleted")
    assert [event["source"]["offset"] for event in history["events"]] == [20, 21, 22]
    stdout = run_audit(kafka, processed_prefix, "--doc-id", "é").stdout
    assert "too_short" in stdout
    assert stdout.endswith(f"é: {history['state']}\n")
    assert run_audit_json(kafka, processed_prefix, "--doc-id", "d") == (
        1,
        {"doc_id": "d", "state": None, "events": []},
    )


@pytest.mark.parametrize(
    ("options", "expected_code"),
    [
        (["--group", "another"], "group_not_found"),
        (["--partition", "3"], "partition_not_found"),
        (["--output-prefix", "absent"], "topic_not_found"),
    ],
)
def test_unknown_group_partition_or_topic_is_refused(
    kafka, processed_prefix, options, expected_code
):
    result = run_audit(kafka, processed_prefix, *options)
    assert (result.exit_code, result.stderr.partition(":")[0]) == (2, expected_code)


@pytest.mark.parametrize("has_topic_ids", [True, False], ids=["topic ids", "no topic ids"])
def test_outputs_of_deleted_topic_do_not_match_recreated_topic(kafka, prefix, has_topic_ids):
    def produce_with_outputs(records, action):
        input_messages = kafka.produce(input_topic, records)
        headers = (
            {"stream-gate-source-topic-id": kafka.fetch_topic_id(input_topic)}
            if has_topic_ids
            else {}
        )
        kafka.produce(
            f"{prefix}.{action}",
            [
                make_gate_output(message._replace(headers=headers), action)
                for message in input_messages
            ],
        )

    input_topic = f"{prefix}.raw"
    config = {"retention.ms": -1}  # The records have timestamps from 1970.
    for topic in (input_topic, *get_output_topics(prefix)):
        kafka.create_topic(topic, config=config)
    produce_with_outputs([make_page_message(doc_id, timestamp=1000) for doc_id in "bca"], "pass")
    kafka.recreate_topic(input_topic, config=config)
    new_timestamp = 1000 if has_topic_ids else 2000
    produce_with_outputs([make_page_message("a", timestamp=new_timestamp)], "reject")
    kafka.produce(
        input_topic, [make_page_message(doc_id, timestamp=new_timestamp) for doc_id in "de"]
    )
    kafka.commit(prefix, input_topic, 3)

    exit_code, audit_report = run_audit_json(kafka, prefix)
    assert (exit_code, audit_report["missing"]["count"], audit_report["repeated"]["count"]) == (
        1,
        2,
        0,
    )
    assert audit_report["from_earlier_inputs"] == 3
    if has_topic_ids:
        assert run_audit_json(kafka, prefix, "--doc-id", "a")[1]["state"] == "reject"
