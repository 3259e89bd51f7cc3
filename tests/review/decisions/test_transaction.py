"""Each document gets exactly one outcome, under concurrent reviewers and failures."""

import json
import signal
import subprocess
import sys

from aiokafka import AIOKafkaClient, AIOKafkaProducer, errors

from stream_gate.review.decisions import transaction
from tests.support.commands import run_cli, run_cli_json
from tests.support.kafka_client import Message
from tests.support.review import COMMAND, list_queued_doc_ids
from tests.support.server_utils import wait_until

# Runs the CLI, and sends itself SIGKILL after the step `argv[1]` of its second transaction.
SELF_KILLING_SCRIPT = """
import os, sys, aiokafka
from stream_gate.cli import main
from stream_gate.review.decisions import transaction

name = sys.argv.pop(1)
owner = transaction if name == "write_outputs" else aiokafka.AIOKafkaProducer
step, results = getattr(owner, name), []

async def run_step_and_kill(*args, **kwargs):
    results.append(await step(*args, **kwargs))
    # The second transaction. Each one writes its outputs, and then its decisions.
    if len(results) == (4 if name == "write_outputs" else 2):
        os.kill(os.getpid(), 9)
    return results[-1]

setattr(owner, name, run_step_and_kill)
main()
"""


def make_documents(count):
    return [{"doc_id": f"d{index}", "text": f"Text {index}."} for index in range(count)]


def start_bulk_decision(review_topics, verb, reviewer="reviewer"):
    args = [verb, "--all", "--yes", "--json", "--reviewer", reviewer, *review_topics.options]
    return subprocess.Popen([*COMMAND, *args], stdout=subprocess.PIPE)


def read_decisions(review_topics):
    return [
        message.json for message in review_topics.read("decisions") if message.key != b"checkpoint"
    ]


def test_sigkill_during_a_bulk_release_loses_and_duplicates_no_records(review_topics):
    review_topics.produce_with_verdicts(make_documents(2200))
    all_doc_ids = list_queued_doc_ids(review_topics)
    for step, remaining_count in [("write_outputs", 1700), ("commit_transaction", 700)]:
        args = ["review", "release", "--all", "--yes", *review_topics.options]
        process = subprocess.run(
            [sys.executable, "-c", SELF_KILLING_SCRIPT, step, *args], check=False
        )
        assert process.returncode == -signal.SIGKILL
        wait_until(
            lambda remaining_count=remaining_count: (
                len(list_queued_doc_ids(review_topics)) == remaining_count
            ),
            f"a queue of {remaining_count}",
        )

    run_cli("review", "release", "--all", "--yes", *review_topics.options)
    assert review_topics.read_doc_ids("pass") == review_topics.read_doc_ids("index") == all_doc_ids
    assert sorted(decision["doc_id"] for decision in read_decisions(review_topics)) == all_doc_ids
    assert list_queued_doc_ids(review_topics) == []


def test_conflicting_processes_commit_one_outcome_per_document(review_topics):
    review_topics.produce_with_verdicts(make_documents(2000))
    all_doc_ids = list_queued_doc_ids(review_topics)
    # One reviewer's two simultaneous releases would be equal, and each would be reported as done.
    processes = [
        start_bulk_decision(review_topics, verb, f"reviewer{index}")
        for index, verb in enumerate(("release", "reject", "release"))
    ]
    reports = [json.loads(process.communicate()[0]) for process in processes]

    assert review_topics.read_doc_ids("pass", "reject") == all_doc_ids
    assert sum(report["statuses"].get("done", 0) for report in reports) == 2000
    action_by_doc_id = {
        decision["doc_id"]: decision["action"] for decision in read_decisions(review_topics)
    }
    assert len(read_decisions(review_topics)) == 2000
    assert sorted(
        doc_id for doc_id in action_by_doc_id if action_by_doc_id[doc_id] == "pass"
    ) == review_topics.read_doc_ids("pass")


def test_a_stalled_producer_is_fenced_by_the_next_reviewer(review_topics, monkeypatch):
    review_topics.produce_with_verdicts(make_documents(1))
    original_write = transaction.write_outputs

    async def write_and_stall(*args, **kwargs):
        offsets = await original_write(*args, **kwargs)
        monkeypatch.undo()
        with start_bulk_decision(review_topics, "reject") as competing_process:
            assert json.load(competing_process.stdout)["statuses"] == {"done": 1}
        return offsets

    monkeypatch.setattr(transaction, "write_outputs", write_and_stall)
    assert (
        "Already rejected"
        in run_cli("review", "release", "d0", *review_topics.options, status=1).output
    )
    assert (review_topics.read_doc_ids("reject"), review_topics.read("pass", "index")) == (
        ["d0"],
        [],
    )


def test_coordinator_lookup_is_retried_when_no_broker_is_available(review_topics, monkeypatch):
    review_topics.produce_with_verdicts(make_documents(1))
    original_lookup = AIOKafkaClient.coordinator_lookup

    async def look_up_without_broker(client, *args):
        monkeypatch.undo()
        client.get_random_node = lambda: None
        return await original_lookup(client, *args)

    monkeypatch.setattr(AIOKafkaClient, "coordinator_lookup", look_up_without_broker)
    run_cli("review", "release", "d0", *review_topics.options)
    assert review_topics.read_doc_ids("pass") == ["d0"]


def test_a_commit_with_a_lost_response_is_applied_once(review_topics, monkeypatch):
    review_topics.produce_with_verdicts(make_documents(1))
    original_commit = AIOKafkaProducer.commit_transaction

    async def commit_and_time_out(producer):
        await original_commit(producer)
        raise errors.RequestTimedOutError

    monkeypatch.setattr(AIOKafkaProducer, "commit_transaction", commit_and_time_out)
    assert run_cli_json("review", "release", "d0", *review_topics.options)["statuses"] == {
        "done": 1
    }
    assert review_topics.read_doc_ids("pass") == ["d0"]


def test_a_bulk_release_progresses_during_concurrent_deletions(review_topics, monkeypatch):
    """Every transaction of over 100 documents races with a deletion of one of them."""
    review_topics.produce_with_verdicts(make_documents(1200))
    original_write, written_keys, deleted_ids = transaction.write_outputs, [], []

    async def delete_then_write(producer, outputs, *args, **kwargs):
        keys = [
            output.key for output in outputs if output.topic == review_topics.get_topic_name("pass")
        ]
        written_keys.extend(keys)
        assert len(written_keys) < 3600
        if len(keys) > 100:
            deleted_ids.append(keys[-1].decode())
            review_topics.produce_inputs([Message(None, keys[-1])])
        return await original_write(producer, outputs, *args, **kwargs)

    monkeypatch.setattr(transaction, "write_outputs", delete_then_write)
    run_cli("review", "release", "--all", "--yes", *review_topics.options, status=1)
    assert review_topics.read_doc_ids("pass") == sorted(
        {document["doc_id"] for document in make_documents(1200)} - set(deleted_ids)
    )
