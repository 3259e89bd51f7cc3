"""A deletion erases the text from review, from its cache and, after compaction, from the topics."""

import shutil

from stream_gate.topics.erasure.retention import DAY_MS
from tests.support.commands import get_cli_refusal, run_cli, run_cli_json
from tests.support.corpora import read_jsonl
from tests.support.kafka_client import Message
from tests.support.review import (
    ReviewProcess,
    ReviewTopics,
    list_queued_doc_ids,
    make_gate_output,
    make_text_with_word,
)
from tests.support.server_utils import wait_until
from tests.support.worker import ACTIONS, build_topic_arguments

SECRET = "xylocarpous"


def contains_secret(directory):
    return any(SECRET.encode() in file.read_bytes() for file in directory.iterdir())


def make_quarantined_message(doc_id, key, word="nothing"):
    return Message({"doc_id": doc_id, "text": make_text_with_word(word, 5)}, key)


def shorten_compaction_lag(review_topics):
    """Set the quarantine topic's segment age and maximum compaction lag to one second."""
    for config_key in ("segment.ms", "max.compaction.lag.ms"):
        review_topics.kafka.set_config(review_topics.get_topic_name("quarantine"), config_key, 1000)


def wait_until_erased(review_topics):
    def is_erased():
        return not any(
            SECRET.encode() in (message.value or b"")
            for message in review_topics.read("quarantine")
        )

    wait_until(is_erased, "the cleaner", timeout=120)


def run_audit(review_topics):
    return run_cli_json(
        "audit", *build_topic_arguments(review_topics.kafka.address, review_topics.prefix)
    )


def test_review_erases_deleted_text_immediately(review_topics, tmp_path):
    doc_ids = ("held", "released", "replaced", "kept")
    review_topics.produce_with_verdicts(
        [
            {"doc_id": doc_id, "text": f"{SECRET * (doc_id != 'kept')} and more."}
            for doc_id in doc_ids
        ]
    )
    run_cli("review", "release", "released", "kept", *review_topics.options)
    review_topics.produce_inputs([Message({"text": "Version 2."}, "replaced")])
    with ReviewProcess(*review_topics.options) as review:
        [item] = review.wait_for_readiness().fetch_queue_page(f"search={SECRET}")["items"]
        assert list_queued_doc_ids(review_topics) == ["held"]  # The CLI builds a second cache file.
        assert contains_secret(review_topics.cache_directory)

        deletions = review_topics.produce_inputs([Message(None, doc_id) for doc_id in doc_ids[:3]])
        review_topics.kafka.produce(
            review_topics.get_topic_name("quarantine"),
            [make_gate_output(message, None) for message in deletions[1:]],
        )
        review.wait_for_queue_size(0).wait_for_condition(
            lambda: not contains_secret(review_topics.cache_directory), "the cache to be purged"
        )
        assert review.request_json(f"api/documents/{item['id']}")[0] == 404

    for _ in ("from the cache", "from the topics"):
        for doc_id in doc_ids[:3]:
            assert "document_erased" in get_cli_refusal(
                "review", "show", doc_id, *review_topics.options
            )
        run_cli(
            "review",
            "export",
            "--out",
            tmp_path / "out.jsonl",
            "--overwrite",
            *review_topics.options,
        )
        assert [line["doc_id"] for line in read_jsonl(tmp_path / "out.jsonl")] == ["kept"]
        assert not contains_secret(review_topics.cache_directory)
        shutil.rmtree(review_topics.cache_directory)


def test_compaction_removes_only_deleted_text(kafka, prefix, tmp_path):
    review_topics = ReviewTopics(kafka, prefix, tmp_path / "cache", topics=["raw"])
    retained_messages = [
        make_quarantined_message("a", "host"),
        make_quarantined_message("b", "host"),
        make_quarantined_message("c", None),
        make_quarantined_message("d", "d"),
    ]
    retained_messages += [Message({"text": make_text_with_word("no id", 5)})]
    deleted_messages = [
        make_quarantined_message("k", "k", SECRET),
        make_quarantined_message("by-url", "url", SECRET),
        make_quarantined_message("keyless", None, SECRET),
    ]
    deleted_messages += [
        make_quarantined_message("404", "host", SECRET),
        make_quarantined_message("null", "null", SECRET),
    ]
    deletions = [Message(None, key) for key in ("k", "url", "keyless")]
    deletions += [Message({"doc_id": "404", "text": "Gone.", "status": 404}, "host")]
    deletions += [Message({"text": None}, "null"), Message(b"a failed fetch", "d")]
    review_topics.produce_inputs([make_quarantined_message("first", "first")])
    with review_topics.start_gate_worker("--status-field", "status") as worker:
        worker.wait_for_delivery(1)
        for name in ("index", *ACTIONS):
            config = kafka.fetch_topic_config(review_topics.get_topic_name(name))
            config_key = (
                "max.compaction.lag.ms" if name in ("quarantine", "index") else "retention.ms"
            )
            assert 0 < int(config[config_key]) <= 30 * DAY_MS - 2 * int(config["segment.ms"])
        shorten_compaction_lag(review_topics)
        review_topics.produce_inputs([*retained_messages, *deleted_messages])
        worker.wait_until_caught_up(kafka, prefix)
        review_topics.produce_inputs(deletions)
        worker.wait_until_caught_up(kafka, prefix)
        assert worker.stop() == 0
    # The restarted worker reads its pending erasures from the topic.
    with review_topics.start_gate_worker("--status-field", "status"):
        wait_until_erased(review_topics)

    *explicit_ids, generated_id = sorted(
        list_queued_doc_ids(review_topics, "--status-field", "status"), key=len
    )
    assert explicit_ids == ["a", "b", "c", "d", "first"]
    report = run_audit(review_topics)
    assert (report["complete"], report["erased"], report["repeated"]["count"]) == (True, 5, 0)
    run_cli("review", "release", "a", "c", generated_id, *review_topics.options)
    assert {message.key for message in review_topics.read("pass") if message.value} == {
        b"host",
        None,
    }


def test_legacy_topics_are_upgraded(review_topics, tmp_path):
    kafka, quarantine_topic = review_topics.kafka, review_topics.get_topic_name("quarantine")
    kafka.set_config(quarantine_topic, "max.message.bytes", 3_000_000)
    records = [
        make_quarantined_message("a", "host"),
        make_quarantined_message("b", "host"),
        make_quarantined_message("c", None),
        make_quarantined_message("d", "d"),
    ]
    records += [
        make_quarantined_message("old", "old", SECRET),
        make_quarantined_message("later", "url", SECRET),
        Message(None, "old"),
    ]
    with review_topics.start_gate_worker("--identity", "id") as worker:
        review_topics.produce_inputs(records)
        worker.wait_until_caught_up(kafka, review_topics.prefix)
        worker.wait_for_condition(
            lambda: "review upgrade-topics" in worker.log, "the upgrade warning"
        )
    options = [*review_topics.options, "--identity", "id"]
    run_cli("review", "release", "a", *options)
    initial_listing = run_cli_json("review", "list", *options)

    assert "dry run" in run_cli("review", "upgrade-topics", *options).stdout
    assert kafka.fetch_topic_config(quarantine_topic)["cleanup.policy"] == "delete"
    assert run_cli_json("review", "upgrade-topics", "--apply", *options)["copied"] == 4
    assert run_cli_json("review", "upgrade-topics", *options)["changes"] == {}
    assert kafka.fetch_topic_config(quarantine_topic)["max.message.bytes"] == "3000000"
    assert (
        int(kafka.fetch_topic_config(review_topics.get_topic_name("pass"))["retention.ms"])
        == 28 * DAY_MS
    )
    assert run_cli_json("review", "list", *options) == initial_listing

    shorten_compaction_lag(review_topics)
    review_topics.produce_inputs([Message(None, "later")])
    with review_topics.start_gate_worker("--identity", "id") as worker:
        worker.wait_until_caught_up(kafka, review_topics.prefix)
        wait_until_erased(review_topics)
    shutil.rmtree(review_topics.cache_directory)
    assert list_queued_doc_ids(review_topics, "--identity", "id") == ["b", "c", "d"]
    assert run_cli_json("review", "export", "--out", tmp_path / "out.jsonl", *options)["good"] == 1
    report = run_audit(review_topics)
    assert (report["complete"], report["repeated"]["count"]) == (True, 0)


def test_the_upgrade_adds_no_deletion_to_document_history(review_topics):
    (input_message,) = review_topics.produce_inputs([make_quarantined_message("a", "url")])
    review_topics.kafka.produce(
        review_topics.get_topic_name("quarantine"), [make_gate_output(input_message, "quarantine")]
    )
    assert (
        run_cli_json("review", "upgrade-topics", "--apply", *review_topics.options)["copied"] == 1
    )
    cluster_options = (
        "--broker",
        review_topics.kafka.address,
        "--output-prefix",
        review_topics.prefix,
    )
    assert run_cli_json("audit", "--doc-id", "a", *cluster_options)["state"] == "quarantine"
