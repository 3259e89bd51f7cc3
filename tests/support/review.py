"""Topics with quarantined documents, and `stream-gate review` in a subprocess."""

import json
import sys
import time
from urllib.error import HTTPError
from urllib.request import Request

from confluent_kafka import TopicPartition

from stream_gate.review.settings import ReviewSettings
from tests.support.commands import run_cli_json
from tests.support.corpora import generate_crawl
from tests.support.kafka_client import Message
from tests.support.server_utils import open_url
from tests.support.worker import ACTIONS, WorkerProcess

COMMAND = (sys.executable, "-m", "stream_gate", "review")
SETTINGS = ReviewSettings(connection=None)  # For tests that need no broker.
POLICY = "sha256:" + "ab" * 32


class ReviewTopics:
    """A gate's topics, populated with the verdicts that a test specifies."""

    def __init__(
        self, kafka, prefix, cache_directory, partitions=2, topics=("raw", "index", *ACTIONS)
    ):
        self.kafka, self.prefix, self.cache_directory = kafka, prefix, cache_directory
        for name in topics:
            kafka.create_topic(self.get_topic_name(name), partitions, {"retention.ms": -1})

    @property
    def options(self):
        topics = ("--output-prefix", self.prefix, "--index-topic", self.get_topic_name("index"))
        return ["--broker", self.kafka.address, *topics, "--cache-dir", str(self.cache_directory)]

    def get_topic_name(self, name):
        return f"{self.prefix}.{name}"

    def read(self, *names, **settings):
        return self.kafka.read(*map(self.get_topic_name, names), **settings)

    def read_doc_ids(self, *names):
        return sorted(
            message.json["stream_gate"]["doc_id"] for message in self.read(*names) if message.value
        )

    def produce_inputs(self, messages):
        """Produce `messages` to the input topic only, as records that the gate has not yet
        consumed.
        """
        now_ms = int(time.time() * 1000)
        return self.kafka.produce(
            self.get_topic_name("raw"), [message._replace(timestamp=now_ms) for message in messages]
        )

    def produce_with_verdicts(self, documents, action="quarantine"):
        """Produce `documents` to the input topic and, with verdicts, to the topic of `action`.

        A document's `verdict` member overrides fields of its verdict. Its doc_id is the record key.
        """
        input_records = [
            {key: value for key, value in document.items() if key != "verdict"}
            for document in documents
        ]
        input_messages = self.produce_inputs(
            [
                Message(document, document.get("doc_id"), {"trace": b"t1"})
                for document in input_records
            ]
        )
        output_messages = [
            make_gate_output(message, action, **document.get("verdict", {}))
            for message, document in zip(input_messages, documents, strict=True)
        ]
        return self.kafka.produce(self.get_topic_name(action), output_messages)

    def start_gate_worker(self, *options):
        """Start a real worker whose policy quarantines documents of over 400 words."""
        policy_path = self.cache_directory.with_name("policy.yaml")
        policy_path.write_text("gates: {too_long: {max_word_count: 400, action: quarantine}}")
        index_options = ("--index-topic", self.get_topic_name("index"))
        return WorkerProcess(
            self.kafka.address, self.prefix, "--policy", policy_path, *index_options, *options
        )

    def read_indexed_doc_ids(self):
        """Return the sorted doc_ids that remain after replaying the index topic."""
        latest_by_key = {message.key: message for message in self.read("index")}
        return sorted(
            message.json["stream_gate"]["doc_id"]
            for message in latest_by_key.values()
            if message.value
        )

    def expire_all_records(self, name):
        """Delete every record of the topic `name`, to simulate retention."""
        topic = self.get_topic_name(name)
        end_offsets = [
            TopicPartition(topic, partition, -1) for partition in self.kafka.fetch_partitions(topic)
        ]
        for future in self.kafka.get_admin_client().delete_records(end_offsets).values():
            future.result()


def make_text_with_word(word, paragraph_count=1):
    """Return a good text that contains `word`.

    With a `paragraph_count` of 5, it exceeds the word limit of `start_gate_worker`.
    """
    texts = [
        document["text"].replace("\n", " ")
        for document in generate_crawl(30)
        if document["kind"] == "prose"
    ]
    return " ".join([f"It begins with {word}.", *texts[:paragraph_count]])


def list_queued_doc_ids(review_topics, *options):
    """Return the sorted doc_ids that `review list` prints."""
    items = run_cli_json("review", "list", "--limit", 10_000, *review_topics.options, *options)[
        "items"
    ]
    return sorted(item["doc_id"] for item in items)


def make_gate_output(message, action, **verdict_overrides):
    """Return the output record that the gate would write for `message` with `action`."""
    source_fields = {
        name: getattr(message, name) for name in ("topic", "partition", "offset", "timestamp")
    }
    headers = {f"stream-gate-source-{name}": str(value) for name, value in source_fields.items()}
    value = message.value and message.json
    if value:
        issue = {
            "code": "high_boilerplate",
            "message": "78% of it looks like menus.",
            "signal": "boilerplate_ratio",
            "value": 0.78,
            "max": 0.6,
        }
        value["stream_gate"] = {
            "doc_id": value.get("doc_id", "minted"),
            "action": action,
            "quality_score": 0.41,
            "issues": [issue],
            "word_count": 300,
            "boilerplate_ratio": 0.78,
            "language": "en",
            "policy": POLICY,
            "policy_status": "approved",
            **verdict_overrides,
        }
    return Message(value, message.key, {**(message.headers or {}), **headers}, message.partition)


def make_quarantine_record(document, offset, key=None, **verdict_overrides):
    """Return a quarantine record as a consumer would fetch it, for tests that need no broker."""
    source = Message(json.dumps(document).encode(), key, None, 0, 1000 * offset, "raw", offset)
    output = make_gate_output(source, "quarantine", **verdict_overrides)
    headers = [(name, value.encode()) for name, value in output.headers.items()]
    overrides = {
        "value": json.dumps(output.value).encode(),
        "headers": headers,
        "topic": "docs.quarantine",
    }
    return source._replace(**overrides)


def request_json(url, body=None, headers=(), timeout=120):
    """GET `url`, or POST `body` to it. Return the HTTP status and the parsed JSON response."""
    data = None if body is None else json.dumps(body).encode()
    request = Request(url, data, {"Content-Type": "application/json", **dict(headers)})
    try:
        with open_url(request, timeout=timeout) as response:
            return response.status, json.load(response)
    except HTTPError as response:
        return response.code, json.load(response)


class ReviewProcess(WorkerProcess):
    """The review server in a subprocess, with the same probes and shutdown as a worker."""

    def __init__(self, *options, env=(), fresh=False):
        self._start_process("stream_gate", ["review"], options, env, fresh)
        self.url = f"http://127.0.0.1:{self.port}/"

    def request_json(self, path, body=None, headers=(), timeout=120):
        return request_json(self.url + path, body, headers, timeout)

    def fetch_queue_page(self, query=""):
        status, response = self.request_json(f"api/queue?{query}")
        assert status == 200, response
        return response

    def wait_for_queue_size(self, count):
        self.wait_for_condition(
            lambda: self.fetch_queue_page()["held"] == count, f"a queue of {count}"
        )
        return self

    def post_decision(self, decision, *ids, **extra_fields):
        status, response = self.request_json(
            "api/decisions", {"ids": ids, "decision": decision, **extra_fields}
        )
        assert status == 200, response
        return [result["status"] for result in response["results"]]
