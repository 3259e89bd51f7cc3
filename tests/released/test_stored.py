"""Checks that the stored artifacts of each release still load and give the same results."""

import base64
import json
import shutil
from pathlib import Path

import pytest
import yaml

from stream_gate import Gate
from tests.support.commands import run_cli, run_cli_json
from tests.support.corpora import read_filter_output, read_jsonl
from tests.support.kafka_client import Message
from tests.support.worker import WorkerProcess

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/policy.yaml"))


@pytest.fixture(params=RELEASES, ids=lambda directory: directory.name)
def release_directory(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def read_stable_results(directory, policy):
    """Return the records in `directory` by doc_id, without the fields that an upgrade may change.

    Those are the policy digest, message texts, new verdict fields, and issues from gates that are
    not in `policy`. Such gates must not change any action or score.
    """
    known_codes = {*yaml.safe_load(policy.read_text())["gates"], "threshold_failed", "low_quality"}
    stable_fields = ("action", "quality_score", "word_count", "boilerplate_ratio", "language")
    records = {}
    for record in read_filter_output(directory):
        verdict = record.pop("stream_gate")
        issues = [
            (issue["code"], issue.get("value"))
            for issue in verdict["issues"]
            if issue["code"] in known_codes
        ]
        verdict_fields = {name: verdict[name] for name in (*stable_fields, "policy_status")}
        records[verdict["doc_id"]] = (record, verdict_fields, issues)
    return records


def run_filter(release_directory, policy):
    run_cli(
        "filter",
        release_directory / "documents.jsonl",
        "--out",
        release_directory / "today",
        "--policy",
        policy,
    )
    return read_stable_results(release_directory / "today", release_directory / "policy.yaml")


@pytest.mark.parametrize(
    ("policy", "output"), [("policy.yaml", "filtered"), ("fitted_policy.yaml", "fitted")]
)
def test_a_policy_runs_as_approved_with_the_same_verdicts(release_directory, policy, output):
    assert Gate(release_directory / policy, purpose="stream").status == "approved"
    assert run_filter(release_directory, release_directory / policy) == read_stable_results(
        release_directory / output, release_directory / policy
    )


def test_fitted_model_results_differ_from_the_default_model(release_directory):
    policy = release_directory / "policy.yaml"
    assert read_stable_results(release_directory / "fitted", policy) != read_stable_results(
        release_directory / "filtered", policy
    )


def test_a_profile_can_be_approved(release_directory):
    policy = release_directory / "again.yaml"
    run_cli(
        *("approve", release_directory / "profile/candidate_policies.yaml", "--out", policy),
        *("--input", release_directory / "documents.jsonl", "--approver", "a", "--evidence", "e"),
        *("--threshold", "numbers_ratio:max=0.02,action=quarantine"),
    )
    assert run_filter(release_directory, policy) == read_stable_results(
        release_directory / "filtered", release_directory / "policy.yaml"
    )
    stored_data, current_data = (
        yaml.safe_load(path.read_text()) for path in (release_directory / "policy.yaml", policy)
    )
    assert current_data["reference"]["action_shares"] == stored_data["reference"]["action_shares"]


def test_cleaning_cannot_be_approved_on_a_profile_without_it(release_directory):
    result = run_cli(
        *("approve", release_directory / "profile/candidate_policies.yaml"),
        *("--out", release_directory / "again.yaml", "--approver", "a", "--evidence", "e"),
        *("--cleaning", "signatures=on"),
        status=2,
    )
    assert "cleaning_not_profiled" in result.output


def test_audit_accepts_stored_output_and_detects_corruption(release_directory):
    output = release_directory / "filtered"
    assert "60" in run_cli("audit", output).stdout
    (output / "reject.jsonl").write_text("")
    assert "digest_mismatch" in run_cli("audit", output, status=1).output


def decode_bytes(value):
    """Returns the bytes of a {"base64": ...} value, and a string or None unchanged."""
    return base64.b64decode(value["base64"]) if isinstance(value, dict) else value


def decode_record(record):
    headers = {name: decode_bytes(value) for name, value in record["headers"].items()}
    key, value = decode_bytes(record["key"]), decode_bytes(record["value"])
    return {**record, "key": key, "value": value, "headers": headers}


def restore_topics(kafka, topics):
    """Recreate `topics` from a dump, writing the outputs in one transaction as the gate did.

    The transaction marker occupies an offset, which the stored review state accounts for.
    """
    producer = kafka.create_producer({"transactional.id": "restoring"})
    producer.init_transactions()
    producer.begin_transaction()
    for topic, dump in topics.items():
        settings = {"cleanup.policy": dump["cleanup"], "retention.ms": -1}
        kafka.create_topic(topic, dump["partitions"], settings)
        records = map(decode_record, dump["records"])
        if topic.endswith(".raw"):
            kafka.produce(topic, [Message(**record) for record in records])
        else:
            for record in records:
                producer.produce(topic, **record)
    producer.commit_transaction()


def test_stored_review_decisions_still_apply(release_directory, kafka):
    topics = json.loads((release_directory / "topics.json").read_text())
    prefix = next(iter(topics)).removesuffix(".raw")
    release_options = []
    if "stream-gate-source-topic-id" in topics[f"{prefix}.quarantine"]["records"][0]["headers"]:
        # The restored input topic has a new topic id, so review would treat its records as newer
        # versions. Without them, it marks the quarantined document as unverified.
        topics[f"{prefix}.raw"]["records"] = []
        release_options.append("--unverified")
    restore_topics(kafka, topics)
    options = ["--broker", kafka.address, "--cache-dir", release_directory / "cache"]
    options += ["--output-prefix", prefix, "--index-topic", f"{prefix}.index"]
    labels = read_jsonl(release_directory / "labels.jsonl")
    assert {row["label"] for row in labels} == {"good", "junk"}

    [stored_item] = json.loads((release_directory / "queue.json").read_text())["items"]
    [listed_item] = run_cli_json("review", "list", *options)["items"]
    assert stored_item.items() <= listed_item.items()

    run_cli("review", "export", "--out", release_directory / "today.jsonl", *options)
    exported_labels = read_jsonl(release_directory / "today.jsonl")
    assert all(
        stored_data.items() <= current_data.items()
        for stored_data, current_data in zip(labels, exported_labels, strict=True)
    )

    for row in labels:  # Repeating a decision produces no new record.
        decision = "release" if row["label"] == "good" else "reject"
        assert "Already" in run_cli("review", decision, row["doc_id"], *options).stdout
    run_cli("review", "release", stored_item["id"], *release_options, *options)
    released_doc_ids = [row["doc_id"] for row in labels if row["label"] == "good"]
    passed_doc_ids = [
        message.json["doc_id"] for message in kafka.read(f"{prefix}.pass") if message.value
    ]
    assert sorted(passed_doc_ids) == sorted([*released_doc_ids, stored_item["doc_id"]])


def test_the_upgrade_builds_the_state_and_keeps_every_document(release_directory, kafka, prefix):
    dump = (release_directory / "topics.json").read_text()
    topics = json.loads(dump.replace(next(iter(json.loads(dump))).removesuffix(".raw"), prefix))
    restore_topics(kafka, topics)
    options = ["--broker", kafka.address, "--output-prefix", prefix]
    options += ["--index-topic", f"{prefix}.index"]
    review_options = [*options, "--cache-dir", release_directory / "cache"]
    index_records = kafka.read(f"{prefix}.index")
    is_indexed_by_key = {record.key.decode(): bool(record.value) for record in index_records}
    assert set(is_indexed_by_key.values()) == {True, False}
    listing = run_cli_json("review", "list", *review_options)

    upgrade_command = "review", "upgrade-topics", "--apply", *review_options
    assert [run_cli_json(*upgrade_command)["rows"] for _ in range(2)] == [len(is_indexed_by_key), 0]
    assert kafka.fetch_topic_config(f"{prefix}.index")["cleanup.policy"] == "compact"
    assert sorted(kafka.read(f"{prefix}.index"), key=repr) == sorted(index_records, key=repr)
    assert run_cli_json("review", "list", *review_options) == listing
    for key, is_indexed in is_indexed_by_key.items():
        assert run_cli_json("audit", "--doc-id", key, *options)["indexed"] == is_indexed


@pytest.mark.parametrize(
    "topics_path",
    sorted(Path(__file__).parent.glob("*/duplicates_topics.json")),
    ids=lambda path: path.parent.name,
)
def test_a_worker_restores_the_duplicates_topic(topics_path, kafka):
    topics = json.loads(topics_path.read_text())
    restore_topics(kafka, topics)
    input_topic = next(iter(topics))
    prefix = input_topic.removesuffix(".raw")
    input_records = topics[input_topic]["records"]
    texts = {
        record["key"]: json.loads(record["value"])["text"]
        for record in input_records
        if record["value"]
    }
    # Skip the stored input, so that the worker's state can come only from the duplicates topic.
    kafka.commit(prefix, input_topic, len(input_records))

    def get_indexed_texts():
        latest_by_key = {message.key.decode(): message for message in kafka.read(f"{prefix}.index")}
        return {
            key: message.json["text"] for key, message in latest_by_key.items() if message.value
        }

    policy_path = topics_path.with_name("duplicates_policy.yaml")
    options = ("--policy", policy_path, "--index-topic", f"{prefix}.index")
    with WorkerProcess(kafka.address, prefix, *options) as worker:
        duplicates = [
            Message({"doc_id": f"{id_prefix}2", "text": texts[f"{id_prefix}1"]}, f"{id_prefix}2")
            for id_prefix in "bc"
        ]
        kafka.produce(input_topic, [*duplicates, Message(None, "a1")])
        worker.wait_until_caught_up(kafka, prefix)
        worker.wait_for_condition(
            lambda: "a2" in get_indexed_texts(), "the promotion of a2", timeout=60
        )
        assert worker.get_metric_value("documents_total", action="reject") == 1
        assert worker.get_metric_value("duplicates_damaged_total") == 0

    assert get_indexed_texts() == {"a2": texts["a1"], "b1": texts["b1"], "c2": texts["c1"]}
    verdicts = {
        message.key: message.json["stream_gate"]
        for message in kafka.read(f"{prefix}.reject")
        if message.value
    }
    assert verdicts[b"b2"]["duplicate_of"] == "b1"
