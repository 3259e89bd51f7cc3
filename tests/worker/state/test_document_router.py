"""Cases that the state machine does not generate."""

import json
from unittest.mock import Mock

import pytest

from stream_gate import Gate, QualityPolicy
from stream_gate.pipeline.pipeline import Pipeline
from stream_gate.pipeline.records import Fields
from stream_gate.topics.names import Topics
from stream_gate.topics.state.decision_record import Outcome
from stream_gate.worker.metrics import configuration_monitor
from stream_gate.worker.time_limit import TimeLimiter, TimeLimitError
from tests.support.records import PROSE
from tests.support.simulation import DAY_MS, Simulation

ADDRESS = "kim.tanaka@riverbank-farms.org"
HOLDING_POLICY = QualityPolicy(gates={"too_long": {"max_word_count": 100, "action": "quarantine"}})


@pytest.fixture
def gate():
    return Simulation(Gate(), Topics(index="index"), Fields(status="status"))


def send_record(gate, members, key=b"a", **options):
    gate.produce_input(key, members and json.dumps(members).encode(), **options)
    gate.run_until_idle()
    return [record.key for record in gate.read_compacted_topic("index")]


@pytest.mark.parametrize("deletion_first", [False, True])
def test_a_future_timestamp_does_not_prevent_a_deletion(gate, deletion_first):
    steps = [({"text": PROSE}, {"timestamp": gate.now + 400 * DAY_MS}), (None, {"partition": 1})]
    for members, options in reversed(steps) if deletion_first else steps:
        indexed_keys = send_record(gate, members, **options)
    assert indexed_keys == []


def test_a_deletion_with_a_future_timestamp_does_not_block_a_new_version(gate):
    send_record(gate, None, timestamp=gate.now + 400 * DAY_MS)
    assert send_record(gate, {"text": PROSE}, partition=1) == [b"a"]


def test_a_version_that_arrives_after_its_failed_update_is_indexed(gate):
    send_record(gate, {"status": 503, "acl": "hr"}, partition=1)
    assert send_record(gate, {"text": PROSE, "acl": "staff"}, timestamp=gate.now - 9) == []
    assert send_record(gate, {"text": PROSE, "acl": "hr"}, timestamp=gate.now - 8) == [b"a"]


def test_not_modified_starts_the_stale_period_again(gate):
    send_record(gate, {"text": PROSE})
    for status in (503, 304, 503):
        send_record(gate, {"status": status})
        gate.now += 10 * DAY_MS
    assert send_record(gate, {"status": 503}) == [b"a"]
    gate.now += 5 * DAY_MS
    assert send_record(gate, {"status": 503}) == []
    assert (
        gate.metrics.registry.get_sample_value(
            "stream_gate_index_removals_total", {"reason": "expired"}
        )
        == 1
    )


def test_the_row_of_a_deleted_document_is_purged_after_30_days(gate):
    send_record(gate, None)
    for days, row_count in ((29, 1), (2, 0)):
        gate.now += days * DAY_MS
        gate.run_until_idle()
        assert len(gate.read_compacted_topic("docs.state")) == row_count


def test_a_key_in_two_input_topics_is_reported():
    gate = Simulation(Gate(), Topics(("one", "two"), index="index"))
    for topic in gate.topics.inputs:
        send_record(gate, {"text": PROSE}, topic=topic)
    assert gate.metrics.registry.get_sample_value("stream_gate_key_collisions_total") == 1


def test_held_pages_that_share_a_key_are_all_retained():
    gate = Simulation(Gate(HOLDING_POLICY), Topics(index="index"))
    for number in range(3):
        send_record(gate, {"url": f"https://docs.example/{number}", "text": PROSE}, b"docs.example")
    assert len(gate.read_compacted_topic("docs.quarantine")) == 3


def test_a_redacted_id_is_in_no_key_header_or_row():
    policy = QualityPolicy(
        gates={"sensitive_data": {"find": ["email"], "redact": True, "action": "flag"}}
    )
    gate = Simulation(Gate(policy), Topics(index="index"))
    assert len(send_record(gate, {"doc_id": ADDRESS, "text": PROSE}, None)) == 1
    for topic in (*gate.topics.outputs, gate.topics.state):
        assert ADDRESS not in repr(gate.read_topic(topic))
    assert send_record(gate, None, ADDRESS.encode()) == []


@pytest.mark.parametrize(
    ("text", "redact"),
    [
        (PROSE, False),
        ("Too short.", False),
        (f"{PROSE} {ADDRESS}", False),
        (f"{PROSE} {ADDRESS}", True),
    ],
    ids=["redacted field", "rejected", "quarantined", "redacted record"],
)
def test_a_row_has_no_digest_of_a_sensitive_value(text, redact):
    settings = {"find": ["email"], "redact": redact, "action": "flag" if redact else "quarantine"}
    gate = Simulation(
        Gate(QualityPolicy(gates={"sensitive_data": settings})), Topics(index="index")
    )
    send_record(gate, {"text": text, "acl": "staff", "metadata": {"owner": ADDRESS}})
    (record,) = gate.read_topic("docs.state")
    assert gate.digester.digest_fields({"acl": "staff"}) in record.value
    assert gate.digester.digest_fields({"metadata": {"owner": ADDRESS}}) not in record.value


def test_a_failed_update_that_repeats_a_sensitive_field_removes_the_document():
    policy = QualityPolicy(gates={"sensitive_data": {"find": ["email"]}})
    gate = Simulation(Gate(policy), Topics(index="index"), Fields(status="status"))
    send_record(gate, {"text": PROSE, "acl": "staff", "owner": ADDRESS})
    assert send_record(gate, {"status": 503, "acl": "staff"}) == [b"a"]
    assert send_record(gate, {"status": 503, "owner": ADDRESS}) == []
    assert b"'owner' had a sensitive value" in gate.read_topic("docs.reject")[-1].value
    digest = gate.digester.digest_fields({"owner": ADDRESS})
    assert not any(digest in record.value for record in gate.read_topic("docs.state"))


def test_an_unmatched_rule_and_generated_ids_are_each_reported_once(monkeypatch, caplog):
    monkeypatch.setattr(configuration_monitor, "RULE_CHECK_DOCUMENT_COUNT", 3)
    rules = [{"name": name, "when": {"source": name}} for name in ("wiki", "tickets")]
    gate = Simulation(Gate(QualityPolicy(rules=rules)), Topics(index="index"))
    for _ in range(2):
        send_record(gate, {"text": PROSE, "source": "wiki"})
    assert caplog.messages == []
    for _ in range(2):
        send_record(gate, {"text": PROSE}, None)
    assert [message.partition(":")[0] for message in caplog.messages] == [
        "generated_ids",
        "rule_unmatched",
    ]
    assert "'tickets'" in caplog.messages[1]
    assert gate.metrics.registry.get_sample_value("stream_gate_unidentified_documents_total") == 2


def test_an_overruled_rejection_is_not_applied_again_after_a_restart():
    gate = Simulation(Gate(HOLDING_POLICY), Topics(index="index"), Fields(status="status"))
    send_record(gate, {"text": PROSE})
    gate.decide_record(gate.read_topic("docs.quarantine")[0], Outcome.REJECTED)
    gate.decide_record(gate.read_topic("docs.reject")[0], Outcome.RELEASED)
    assert send_record(gate, {"status": 503}) == [b"a"]
    gate.assign_partitions([0, 0, 0])
    gate.run_until_idle()
    assert len(gate.read_compacted_topic("index")) == 1


def test_a_rejection_that_no_longer_applies_is_not_applied_after_a_restart(monkeypatch):
    gate = Simulation(Gate(), Topics(index="index"))
    with monkeypatch.context() as patch:
        patch.setattr(TimeLimiter, "run_limited", Mock(side_effect=TimeLimitError))
        send_record(gate, {"text": PROSE})
    gate.decide_record(gate.read_topic("docs.quarantine")[0], Outcome.REJECTED)
    gate.committed_offsets.clear()
    for _ in range(2):
        gate.assign_partitions([0, 0, 0])
        gate.run_until_idle()
        assert len(gate.read_compacted_topic("index")) == 1


def test_a_released_document_expires_without_an_index_topic():
    gate = Simulation(Gate(HOLDING_POLICY), Topics(), Fields(status="status"))
    send_record(gate, {"text": PROSE})
    gate.decide_record(gate.read_topic("docs.quarantine")[0], Outcome.RELEASED)
    send_record(gate, {"status": 503})
    gate.now += 15 * DAY_MS
    gate.run_until_idle()
    assert gate.read_topic("docs.reject")[-1].value is None


def test_a_file_that_fails_to_parse_keeps_its_indexed_version(gate):
    send_record(gate, {"text": PROSE, "acl": "staff"})
    assert send_record(gate, {"file_error": "parser_timeout", "acl": "staff"}) == [b"a"]


def test_only_the_record_over_the_time_limit_is_quarantined(monkeypatch):
    def run_slowly(pipeline, records):
        while "slow" in records.documents.ids:
            pass
        return original_run(pipeline, records)

    original_run = Pipeline.run
    monkeypatch.setattr(Pipeline, "run", run_slowly)
    gate = Simulation(Gate(), Topics(index="index"), record_timeout=0.2)
    gate.produce_input(b"slow", json.dumps({"text": PROSE}).encode())
    assert send_record(gate, {"text": PROSE}) == [b"a"]
    (pointer,) = gate.read_topic("docs.quarantine")
    assert json.loads(pointer.value).keys() == {"source_record", "stream_gate"}
