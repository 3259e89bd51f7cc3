"""Random interleavings of events, after which the index must equal `IndexModel`.

Set `STATE_MACHINE_EXAMPLES` for a longer run.
"""

import json
import os
from functools import cache
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from stream_gate import Gate, QualityPolicy
from stream_gate.pipeline.records import Fields
from stream_gate.topics.identity import IdentityMode, KeyScope
from stream_gate.topics.names import Topics
from stream_gate.topics.state.decision_record import Outcome
from tests.support.articles import generate_article
from tests.support.simulation import DAY_MS, PARTITIONS, Simulation
from tests.worker.state.index_model import IndexModel, Version

ARTICLES = [generate_article(name) for name in "abc"]
# The first policy quarantines the longest text, and the second also the one before it.
TEXTS = [*ARTICLES[:2], "\n\n".join(ARTICLES[1:]), "\n\n".join(ARTICLES * 2), "Too short."]
MAX_WORD_COUNTS = [len(TEXTS[2].split()) * 5 // 4, len(TEXTS[2].split()) * 3 // 4]
MODES = {
    "key": {},
    "identity key": {"identity": IdentityMode.KEY},
    "identity id": {"identity": IdentityMode.ID},
    "url": {"identity": IdentityMode.ID},
    "keyless": {},
    "topic scope": {"inputs": ("one", "two"), "key_scope": KeyScope.TOPIC},
    "global scope": {"inputs": ("one", "two"), "key_scope": KeyScope.GLOBAL},
    "debezium": {"identity": IdentityMode.ID},
    "duplicates": {},
}
doc_ids, acls = st.sampled_from("abc"), st.sampled_from(["staff", "hr"])
partitions = st.sampled_from(PARTITIONS)
# The topic and partition of a record, unless the input is partitioned by document.
routes = st.tuples(st.integers(0, 1), partitions)
unless_mode = lambda *modes: precondition(lambda machine: machine.mode not in modes)  # noqa: E731


@cache
def create_gate(policy_number, *, has_duplicates):
    too_long = {"max_word_count": MAX_WORD_COUNTS[policy_number], "action": "quarantine"}
    duplicates = {"duplicates": {"scope": "none"}} if has_duplicates else {}
    return Gate(QualityPolicy(gates={"too_long": too_long}, **duplicates))


@cache
def is_kept(gate, text):
    return gate.judge(text).action.kept


class IndexMachine(RuleBasedStateMachine):
    def __init__(self, mode):
        super().__init__()
        self.mode, self.serials = mode, count()
        gate = create_gate(0, has_duplicates=mode == "duplicates")
        fields = Fields(id="id", status="status", format="debezium" if mode == "debezium" else None)
        self.gate = Simulation(gate, Topics(index="index", **MODES[mode]), fields)
        self.model = IndexModel(lambda text: is_kept(self.gate.gate, text))
        self.inputs = []

    @initialize(is_partitioned=st.booleans())
    def choose_partitioning(self, is_partitioned):
        self.is_partitioned = is_partitioned

    @rule(doc_id=doc_ids, route=routes, text=st.sampled_from(TEXTS), acl=acls)
    def update_document(self, doc_id, route, text, acl):
        version = Version(next(self.serials), text, acl)
        self.model.update_document(self.send_record(doc_id, route, version._asdict()), version)

    @rule(
        doc_id=doc_ids,
        route=routes,
        members=st.sampled_from([None, {"status": 410}, {"text": None}, {"text": " "}]),
    )
    def delete_document(self, doc_id, route, members):
        self.model.delete_document(self.send_record(doc_id, route, members))

    @unless_mode("debezium")
    @rule(doc_id=doc_ids, route=routes, acl=st.none() | acls)
    def fail_update(self, doc_id, route, acl):
        self.wait_for_other_partitions()
        name = self.send_record(doc_id, route, {"status": 503} | ({"acl": acl} if acl else {}))
        self.model.fail_update(name, acl, self.gate.now)

    @precondition(lambda machine: machine.mode == "debezium")
    @rule(doc_id=doc_ids, route=routes, acl=acls)
    def update_without_text(self, doc_id, route, acl):
        previous = self.model.get_document(doc_id.encode()).version
        if previous:
            self.wait_for_other_partitions()
            version = Version(next(self.serials), previous.text, acl)
            members = version._asdict() | {"text": "__debezium_unavailable_value"}
            self.model.update_document(self.send_record(doc_id, route, members), version)

    @precondition(lambda machine: machine.mode == "debezium")
    @rule(partition=partitions)
    def truncate_table(self, partition):
        self.produce_input(None, b'{"op":"t","source":{"table":"t"}}', partition, "docs.raw")
        for name in self.model.documents:
            self.model.delete_document(name)

    @rule(
        topic_number=st.integers(0, 2),
        partition=partitions,
        count=st.integers(1, 3),
        deliver=st.booleans(),
    )
    def consume_records(self, topic_number, partition, count, deliver):
        topics = [self.gate.topics.repartition, *self.gate.topics.inputs]
        worker = self.gate.get_owner(partition)
        worker.consume_records(topics[topic_number % len(topics)], partition, count)
        if deliver:
            worker.deliver_batches()

    @rule(owners=st.tuples(*[st.integers(0, 1)] * len(PARTITIONS)), restart=st.booleans())
    def rebalance_workers(self, owners, restart):
        self.gate.assign_partitions(owners, restart=restart)

    @unless_mode("duplicates")
    @rule(choice=st.integers(0, 20), is_released=st.booleans())
    def decide_on_any_version(self, choice, is_released):
        self.check_index()
        actions = ["quarantine", "reject" if is_released else "pass"]
        messages = [
            message
            for action in actions
            for message in self.gate.read_topic(f"docs.{action}")
            if b'"serial"' in (message.value or b"")
            and b'"superseded"' not in message.value
            and b"unavailable_value" not in message.value
        ]
        if messages:
            message = messages[-1 - choice % len(messages)]
            self.gate.decide_record(message, Outcome.RELEASED if is_released else Outcome.REJECTED)
            headers = dict(message.headers)
            name = headers.get("stream-gate-index-key") or self.parse_row(message)["name"].encode()
            self.model.decide_version(name, self.parse_version(message), is_released=is_released)
            self.check_index()

    @unless_mode("duplicates")
    @rule(policy_number=st.integers(0, 1), replay=st.booleans())
    def change_policy(self, policy_number, replay):
        self.check_index()
        self.gate.gate = create_gate(policy_number, has_duplicates=False)
        if replay:
            for message in self.gate.read_compacted_topic("index"):
                self.gate.decide_record(message, Outcome.REPLAYED)
            self.model.replay_index()

    @rule()
    def reset_offsets(self):
        """Consume the input again in its true order. No old version may reach the index."""
        self.check_index()
        sizes = {partition: len(self.gate.logs["index", partition]) for partition in PARTITIONS}
        self.gate.committed_offsets |= dict.fromkeys(self.inputs, 0)
        self.gate.assign_partitions([0] * len(PARTITIONS), restart=False)
        for topic, partition in self.inputs:
            self.gate.workers[0].consume_records(topic, partition, 1)
        self.model.reset_offsets(self.gate.now)
        self.gate.run_until_idle()
        for partition, size in sizes.items():
            for message in self.gate.logs["index", partition][size:]:
                if message.value:
                    assert self.parse_version(message) == self.model.documents[message.key].version
        self.check_index()

    @unless_mode("duplicates")
    @rule(days=st.sampled_from([1, 8, 15]))
    def advance_clock(self, days):
        self.check_index()
        # A deleted document's row is kept for 30 days, which is longer than the input's retention.
        if self.gate.now + days * DAY_MS < 1_800_000_000_000 + 29 * DAY_MS:
            self.gate.now += days * DAY_MS + 1000
            self.check_index()

    @rule()
    def check_index(self):
        self.gate.run_until_idle()
        self.model.expire_versions(self.gate.now)
        messages = self.gate.read_compacted_topic("index")
        index, expected_index = (
            {message.key: self.parse_version(message) for message in messages},
            self.model.get_index(),
        )
        assert len(index) == len(messages), "a key is on two partitions"
        if self.mode == "duplicates":
            assert index.items() <= expected_index.items()
            assert {version.text for version in index.values()} == {
                version.text for version in expected_index.values()
            }
        else:
            assert index == expected_index
        counts = [worker.store.cache.count_rows()[1] for worker in self.gate.workers]
        assert sum(sum(entry.values()) for entry in counts) == len(index)

    def teardown(self):
        self.check_index()

    def wait_for_other_partitions(self):
        """A record without a text is compared with the versions that the gate has read."""
        if not self.is_partitioned:
            self.gate.run_until_idle()

    def send_record(self, doc_id, route, members):
        """Produce a record with `members`, or a tombstone. Return its key on the index topic."""
        inputs = self.gate.topics.inputs
        if self.is_partitioned:
            route = route[0] * (self.mode == "topic scope"), ord(doc_id) % len(PARTITIONS)
        topic, name = inputs[route[0] % len(inputs)], doc_id
        if self.mode == "url":
            name = f"https://docs.example/{doc_id}"
        row = members and {"url" if self.mode == "url" else "id": name, "name": name, **members}
        key = name.encode()
        if self.mode == "debezium":
            key, row = (
                b'{"id":"%b"}' % key,
                row and {"op": "u", "source": {"table": "t"}, "after": row},
            )
        elif row and self.mode in ("identity id", "url", "keyless"):
            key = None if self.mode == "keyless" else b"docs.example"
        self.produce_input(key, row and json.dumps(row).encode(), route[1], topic)
        return (f"{topic}/{name}" if self.mode == "topic scope" else name).encode()

    def produce_input(self, key, value, partition, topic):
        self.gate.produce_input(key, value, partition, topic)
        self.inputs.append((topic, partition))

    @staticmethod
    def parse_row(message):
        record = json.loads(message.value)
        return record.get("after", record)

    def parse_version(self, message):
        return Version(*map(self.parse_row(message).get, Version._fields))


def test_the_policies_differ_on_one_text():
    verdicts = [
        [is_kept(create_gate(number, has_duplicates=False), text) for text in TEXTS]
        for number in (0, 1)
    ]
    assert verdicts == [[True, True, True, False, False], [True, True, False, False, False]]


@pytest.mark.parametrize("mode", MODES)
def test_the_index_equals_the_model(mode):
    example_count = int(os.environ.get("STATE_MACHINE_EXAMPLES", "12"))
    run_state_machine_as_test(
        lambda: IndexMachine(mode),
        settings=settings(max_examples=example_count, stateful_step_count=50),
    )
