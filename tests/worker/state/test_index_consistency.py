"""Events after which the index must still match its source, on Apache Kafka."""

import json
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from signal import SIGTERM
from threading import Thread

import pytest
from confluent_kafka.admin import NewTopic

from tests.support import commands
from tests.support.articles import generate_article
from tests.support.kafka import KafkaCluster
from tests.support.kafka_client import Message
from tests.support.records import PROSE, make_page_message
from tests.support.schema_registry import add_schema_header, encode_avro
from tests.support.worker import WorkerProcess, build_topic_arguments

BLOCKED_PAGE = "429 Too Many Requests\nPlease slow down and try again later."
LONG_TEXT = "\n\n".join(map(generate_article, "uvwxyz"))
HOLD_LONG_TEXTS = f"too_long: {{max_word_count: {len(LONG_TEXT.split()) // 2}, action: quarantine}}"
ADDRESS = "kim.tanaka@riverbank-farms.org"
# It is assembled, so that secret scanners do not report this file.
TOKEN = "ghp_" + "x7Kq2Lm9Zr4Tv8Bn1Yc5Hd3Jf6Wg0PsAeUiO"
KEY_SCHEMA = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "long"}]}
VALUE_SCHEMA = {"type": "record", "name": "Page", "fields": [{"name": "text", "type": "string"}]}
GUID = uuid.UUID(int=7)


class Gate:
    """The topics of one gate with an index topic, and the commands that work on them."""

    def __init__(self, kafka, directory, partition_count=4):
        self.kafka, self.prefix = kafka, f"t{uuid.uuid4().hex[:10]}"
        self.policy_path, self._cache_directory = directory / "policy.yaml", directory / "cache"
        self.policy_path.write_text("{}")
        self.index_options = "--index-topic", f"{self.prefix}.index"
        kafka.create_topic(f"{self.prefix}.raw", partition_count, {"max.message.bytes": 2**24})

    def start_worker(self, *options, env=()):
        options = "--policy", self.policy_path, *self.index_options, *options
        return WorkerProcess(self.kafka.address, self.prefix, *options, env=env)

    def send_records(self, worker, *records):
        self.kafka.produce(f"{self.prefix}.raw", records)
        if worker:
            worker.wait_until_caught_up(self.kafka, self.prefix)

    def read_current_records(self, topic="index"):
        """Return the last record of each key of `topic`, unless it is a tombstone."""
        messages = {message.key: message for message in self.kafka.read(f"{self.prefix}.{topic}")}
        return {key: message for key, message in messages.items() if message.value}

    def read_verdicts(self, topic):
        messages = self.kafka.read(f"{self.prefix}.{topic}")
        return [message.json["stream_gate"] for message in messages if message.value]

    def run_review(self, *arguments, status=0):
        options = (
            "--broker",
            self.kafka.address,
            "--output-prefix",
            self.prefix,
            *self.index_options,
        )
        arguments = "review", *arguments, *options, "--cache-dir", self._cache_directory, "--json"
        return json.loads(commands.run_cli(*arguments, status=status).stdout or "null")

    def list_held_ids(self, *options):
        return sorted(item["doc_id"] for item in self.run_review("list", *options)["items"])

    def run_audit(self, *arguments):
        options = build_topic_arguments(self.kafka.address, self.prefix)
        return json.loads(commands.run_cli("audit", *options, *arguments, "--json").stdout)

    def reset_offsets(self):
        self.kafka.commit(self.prefix, f"{self.prefix}.raw", 0)


@pytest.fixture
def gate(kafka, tmp_path):
    return Gate(kafka, tmp_path)


@pytest.fixture(scope="module")
def shared_gate(kafka, tmp_path_factory):
    """A running gate for the cases that need only their own documents, and its worker."""
    gate = Gate(kafka, tmp_path_factory.mktemp("gate"), 1)
    duplicates = "duplicates: {scope: tenant, exact: {action: quarantine}}"
    gate.policy_path.write_text(duplicates)
    with gate.start_worker() as worker:
        yield gate, worker


@pytest.fixture(scope="module")
def debezium_gate(kafka, tmp_path_factory):
    gate = Gate(kafka, tmp_path_factory.mktemp("gate"))
    with gate.start_worker("--format", "debezium", "--identity", "id") as worker:
        yield gate, worker


@pytest.fixture(scope="module")
def registry_gate(kafka, tmp_path_factory):
    gate = Gate(kafka, tmp_path_factory.mktemp("gate"))
    region = {"name": "region", "type": ["null", "string"], "default": None}
    schemas = {
        "/schemas/ids/1": KEY_SCHEMA,
        "/schemas/ids/2": KEY_SCHEMA | {"fields": [*KEY_SCHEMA["fields"], region]},
        f"/schemas/guids/{GUID}": VALUE_SCHEMA,
    }
    options = "--accept-unusable-start", "--schema-registry"
    with serve_schemas(schemas) as url, gate.start_worker(*options, url) as worker:
        yield gate, worker


@contextmanager
def serve_schemas(schemas_by_path):
    """Serve Confluent's API for schemas. The registry of the other tests has no GUIDs."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            schema = schemas_by_path.get(self.path)
            self.send_response(200 if schema else 404)
            self.end_headers()
            body = {"schema": json.dumps(schema)} if schema else {"error_code": 40403}
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def build_page(doc_id, text=PROSE, **members):
    return Message({"doc_id": doc_id, "text": text, **members}, doc_id)


def build_change(row_id, table="pages", op="u", **columns):
    event = {
        "op": op,
        "source": {"table": table},
        "after": {"id": row_id, "text": PROSE, **columns},
    }
    return Message(event, json.dumps({"id": row_id}))


def test_a_failed_update_that_changes_a_field_removes_the_document(shared_gate):
    gate, worker = shared_gate
    gate.send_records(
        worker, *(build_page(name, acl="staff", fetched_at=10**9) for name in ("f1", "f2", "f3"))
    )
    gate.send_records(
        worker,
        build_page("f1", " ", acl="hr"),
        build_page("f2", BLOCKED_PAGE, acl="hr"),
        build_page("f3", BLOCKED_PAGE, acl="staff", title="Slow down", fetched_at=2 * 10**9),
    )
    assert gate.read_current_records().keys() & {b"f1", b"f2", b"f3"} == {b"f3"}
    history = gate.run_audit("--doc-id", "f2")
    assert (history["indexed"], history["reason"]) == (False, "The field 'acl' has changed.")
    assert gate.run_audit("--doc-id", "f3")["indexed"]


def test_a_boolean_deleted_field_deletes(debezium_gate):
    gate, worker = debezium_gate
    rows = [{"id": name, "text": PROSE, "__deleted": False} for name in ("b1", "b2", "b3")]
    deletions = rows[0] | {"__deleted": True}, rows[1] | {"__op": "d"}
    gate.send_records(worker, *(Message(row, row["id"]) for row in (*rows, *deletions)))
    assert gate.read_current_records().keys() & {b"b1", b"b2", b"b3"} == {b"b3"}


def test_an_update_without_its_text_is_joined_with_the_indexed_text(debezium_gate):
    gate, worker = debezium_gate
    gate.send_records(worker, build_change("j1", visibility="public"))
    gate.send_records(
        worker, build_change("j1", visibility="private", text="__debezium_unavailable_value")
    )
    assert gate.read_current_records()[b"j1"].json["after"] == {
        "id": "j1",
        "text": PROSE,
        "visibility": "private",
    }


@pytest.mark.parametrize("options", [(), ("--identity", "id")], ids=["keyless", "by id"])
def test_a_deletion_wins_on_any_partition(gate, options):
    names = [f"d{number}" for number in range(100)]
    key = "docs.example" if options else None
    gate.send_records(
        None,
        *(
            Message({"doc_id": name, "text": PROSE}, key, partition=number % 4)
            for number, name in enumerate(names)
        ),
    )
    gate.send_records(None, *(Message(None, name) for name in names[1:]))
    with gate.start_worker(*options) as worker:
        gate.send_records(worker)
    assert list(gate.read_current_records()) == [b"d0"]
    assert gate.run_audit()["complete"]


def test_a_mongodb_delete_event_is_identified_by_its_key(debezium_gate):
    gate, worker = debezium_gate
    object_id = {"$oid": "65a1f0c2e4b0a1b2c3d4e5f6"}
    key = json.dumps({"id": json.dumps(object_id)})
    gate.send_records(
        worker, Message({"op": "c", "after": json.dumps({"_id": object_id, "text": PROSE})}, key)
    )
    assert object_id["$oid"].encode() in gate.read_current_records()
    gate.send_records(worker, Message({"op": "d", "before": None, "after": None}, key))
    assert object_id["$oid"].encode() not in gate.read_current_records()


def test_a_truncation_deletes_the_documents_of_its_table(debezium_gate):
    gate, worker = debezium_gate
    names = [f"t{number}".encode() for number in range(8)]
    gate.send_records(
        worker,
        *(build_change(name.decode(), "notes" if name == b"t0" else "drafts") for name in names),
    )
    gate.send_records(worker, Message({"op": "t", "source": {"table": "drafts"}}, partition=0))
    worker.wait_for_condition(
        lambda: gate.read_current_records().keys() & names == {b"t0"}, "the removals", 20
    )


def test_pages_with_one_key_and_different_urls_are_different_documents(gate):
    gate.policy_path.write_text(f"gates: {{{HOLD_LONG_TEXTS}}}")
    texts = [LONG_TEXT] * 2 + [PROSE] * 10
    urls = [f"https://docs.example/{number}" for number in range(len(texts))]
    gate.send_records(
        None,
        *(
            Message({"url": url, "text": text}, "docs.example")
            for url, text in zip(urls, texts, strict=True)
        ),
    )
    with gate.start_worker() as worker:
        assert worker.process.wait(20) == 2
    assert "identity_needed" in worker.log
    with gate.start_worker("--identity", "id") as worker:
        gate.send_records(worker)
    assert {key.decode() for key in gate.read_current_records()} == set(urls[2:])
    assert gate.list_held_ids("--identity", "id") == urls[:2]


def test_two_tables_with_the_same_key_need_a_key_scope(gate, kafka):
    other_topic = f"{gate.prefix}.other"
    kafka.create_topic(other_topic)
    kafka.produce(other_topic, [build_change(1, "notes")])
    gate.send_records(None, build_change(1), Message(None, build_change(1).key))
    options = "--format", "debezium", "--input-topic", other_topic
    with gate.start_worker(*options) as worker:
        assert worker.process.wait(20) == 2
    assert "--key-scope" in worker.log
    with gate.start_worker(*options, "--key-scope", "topic") as worker:
        worker.wait_for_delivery(2)
        gate.send_records(worker)
        assert worker.stop() == 0
    assert list(gate.read_current_records()) == [f'{other_topic}/{{"id": 1}}'.encode()]


def test_an_avro_key_is_compared_by_value(registry_gate):
    gate, worker = registry_gate
    old_key, new_key = (
        add_schema_header(1, encode_avro(KEY_SCHEMA, {"id": 5})),
        add_schema_header(2, b"\x0a\0"),
    )
    gate.send_records(worker, Message({"text": PROSE}, old_key, partition=0))
    gate.send_records(worker, Message({"text": f"New. {PROSE}"}, new_key, partition=1))
    gate.send_records(worker, Message(None, new_key, partition=1))
    messages = [
        message
        for message in gate.kafka.read(f"{gate.prefix}.index")
        if message.key in (old_key, new_key)
    ]
    assert [(message.key, message.partition, bool(message.value)) for message in messages] == [
        (old_key, 0, True),
        (old_key, 0, True),
        (old_key, 0, False),
    ]


def test_a_policy_reaches_the_index_without_republishing_old_versions(kafka, tmp_path):
    gate, text = Gate(kafka, tmp_path, 1), f"{PROSE} Write to {ADDRESS} for a copy."
    with gate.start_worker() as worker:
        gate.send_records(
            worker,
            build_page("a", f"Old. {text}"),
            build_page("a", text),
            build_page("b", text),
            Message(None, "b"),
        )
        assert worker.stop() == 0
    record_count = len(kafka.read(f"{gate.prefix}.index"))
    gate.policy_path.write_text(
        "gates: {sensitive_data: {find: [email], redact: true, action: flag}}"
    )
    replay = "replay", "--from", "index", "--policy", gate.policy_path, "--allow-unvalidated-policy"
    report = gate.run_review(*replay, "--apply")
    assert (report["moving"], gate.run_review(*replay)["moving"]) == (1, 0)
    with gate.start_worker() as worker:
        worker.wait_for_condition(
            lambda: worker.get_metric_value("indexed_documents", policy=report["policy"]) == 1,
            "the metric",
            20,
        )
        assert worker.stop() == 0
    gate.reset_offsets()
    with gate.start_worker() as worker:
        gate.send_records(worker)
    new_messages = kafka.read(f"{gate.prefix}.index")[record_count:]
    assert {message.json["text"] for message in new_messages if message.value} == {
        text.replace(ADDRESS, "[email]")
    }
    assert list(gate.read_current_records()) == [b"a"]
    assert kafka.fetch_topic_config(f"{gate.prefix}.index")["cleanup.policy"] == "compact"


def test_every_tool_agrees_when_a_release_no_longer_applies(kafka, tmp_path):
    gate = Gate(kafka, tmp_path, 1)
    gate.policy_path.write_text(f"gates: {{{HOLD_LONG_TEXTS}}}")
    with gate.start_worker() as worker:
        gate.send_records(worker, build_page("a", f"{LONG_TEXT} Write to {ADDRESS} for a copy."))
        assert worker.stop() == 0
    gate.run_review("release", "a")
    gate.policy_path.write_text(f"gates: {{{HOLD_LONG_TEXTS}, sensitive_data: {{find: [email]}}}}")
    gate.reset_offsets()
    with gate.start_worker() as worker:
        gate.send_records(worker)
    history = gate.run_audit("--doc-id", "a")
    assert (gate.read_current_records(), history["state"], gate.list_held_ids()) == (
        {},
        "quarantine",
        ["a"],
    )
    gate.run_review("release", "a", "--policy", gate.policy_path)
    history = gate.run_audit("--doc-id", "a")
    assert (list(gate.read_current_records()), history["state"], history["indexed"]) == (
        [b"a"],
        "pass",
        True,
    )


def test_a_copy_that_replaced_its_original_is_no_longer_held(shared_gate):
    gate, worker = shared_gate
    gate.send_records(worker, build_page("r1", tenant="r"), build_page("r2", tenant="r"))
    assert "r2" in gate.list_held_ids()
    gate.send_records(worker, Message(None, "r1"))
    worker.wait_for_condition(lambda: b"r2" in gate.read_current_records(), "the copy", 20)
    assert "r2" not in gate.list_held_ids()
    gate.run_review("reject", "r2", status=1)
    gate.run_review("reject", "r2", "--from", "pass")
    assert b"r2" not in gate.read_current_records()


def test_rejecting_a_copy_does_not_stop_its_original(shared_gate):
    gate, worker = shared_gate
    text = generate_article("n")
    gate.send_records(
        worker, build_page("n1", text, tenant="n"), build_page("n2", f"{text} Thanks.", tenant="n")
    )
    gate.run_review("reject", "n2", "--from", "flag")
    time.sleep(1.5)  # Nothing shows that the worker has read the duplicates topic.
    gate.send_records(worker, build_page("n1", f"Now {text}", tenant="n"))
    assert gate.read_current_records().keys() & {b"n1", b"n2"} == {b"n1"}


def test_only_the_same_indexed_text_is_an_exact_duplicate(shared_gate):
    gate, worker = shared_gate
    endings = ["We use C#.", "We use C.", "So a != b.", "So a = b.", "It is 5%.", "It is 5."]
    pages = [
        build_page(f"e{index}", f"{PROSE} {ending}", tenant="e")
        for index, ending in enumerate(endings)
    ]
    pages += [build_page(f"s{index}", tenant=scope) for index, scope in enumerate([[], [], {}, {}])]
    copy = build_page("copy", f"{PROSE}\n{endings[0]} ", tenant="e")
    gate.send_records(worker, *pages, copy)
    assert {page.key.encode() for page in pages} <= gate.read_current_records().keys()
    assert b"copy" not in gate.read_current_records()


def test_a_replaced_version_is_erased_from_quarantine(shared_gate):
    gate, worker = shared_gate
    gate.send_records(worker, build_page("q1", f"{PROSE} The token is {TOKEN}."))
    assert b"q1" in gate.read_current_records("quarantine")
    gate.send_records(worker, build_page("q1"))
    assert not any(
        TOKEN.encode() in message.value
        for message in gate.read_current_records("quarantine").values()
    )


def test_a_slow_record_is_quarantined_and_stalls_no_other(gate):
    gate.policy_path.write_text("gates: {sensitive_data: {redact: true}}")
    slow_record = build_page("slow", "4539 1488 0343 6467, " * (15 * 2**20 // 21))
    environment = {"STREAM_GATE_RECORD_TIMEOUT": "1"}
    with gate.start_worker(env=environment) as worker:
        gate.send_records(worker, make_page_message("first"))
        records = [record._replace(partition=0) for record in (slow_record, build_page("next"))]
        gate.kafka.produce(f"{gate.prefix}.raw", records, {"message.max.bytes": 2**24})
        with gate.start_worker(env=environment) as other_worker:
            worker.wait_for_condition(
                lambda: b"next" in gate.read_current_records() and gate.read_verdicts("quarantine"),
                "the records",
                60,
            )
            assert "Starting again" not in worker.log + other_worker.log
    ((issue,),) = [verdict["issues"] for verdict in gate.read_verdicts("quarantine")]
    assert (issue["code"], issue["message"]) == (
        "scoring_failed",
        "Judging took more than 1 s of CPU time.",
    )


def test_routing_continues_while_the_decisions_topic_has_no_leader(java, tmp_path):
    with KafkaCluster(tmp_path / "kafka", 3) as kafka:
        gate = Gate(kafka, tmp_path, 1)
        topic = NewTopic(
            f"{gate.prefix}.decisions",
            1,
            replica_assignment=[[2]],
            config={"min.insync.replicas": "1"},
        )
        kafka.get_admin_client().create_topics([topic])[topic.topic].result()
        with gate.start_worker("--at-least-once") as worker:
            gate.send_records(worker, make_page_message("a"))
            kafka.nodes[2].stop(SIGTERM)
            gate.send_records(None, make_page_message("b"))
            worker.wait_for_delivery(2, timeout=60)
            assert f"{topic.topic} has no leader" in worker.log
            assert worker.get_metric_value("decisions_unreadable") == 1


def test_a_schema_guid_in_a_header_is_used_and_not_forwarded(registry_gate):
    gate, worker = registry_gate
    headers = {"__value_schema_id": b"\1" + GUID.bytes, "trace": b"t1"}
    gate.send_records(worker, Message(encode_avro(VALUE_SCHEMA, {"text": PROSE}), "g1", headers))
    message = gate.read_current_records().get(b"g1")
    assert (message and message.json["text"]) == PROSE
    assert message.headers.keys() & headers.keys() == {"trace"}
