import pytest

from tests.support.commands import run_cli
from tests.support.kafka_client import Message
from tests.support.worker import WorkerProcess


class StreamHarness:
    """A test harness for a gate with an index topic and a two-partition input topic."""

    def __init__(self, kafka, prefix, directory):
        self.kafka, self.prefix, self._directory = kafka, prefix, directory
        self.policy_path = directory / "policy.yaml"
        kafka.create_topic(f"{prefix}.raw", 2)

    def start_worker(self, policy_text, *options, wait=True):
        self.policy_path.write_text(policy_text)
        options = "--policy", self.policy_path, "--index-topic", f"{self.prefix}.index", *options
        worker = WorkerProcess(self.kafka.address, self.prefix, *options)
        return worker.wait_for_readiness() if wait else worker

    def send_documents(self, worker, *documents):
        """Produce `documents`, and wait until `worker` has committed them.

        Each is an id, a text or None, and optional extra fields. The parity of the id's last
        character selects the partition.
        """
        messages = [
            Message(
                text and {"doc_id": doc_id, "tenant": "t", "text": text, **dict(*extra_fields)},
                doc_id.encode(),
                {"trace": b"t1"},
                ord(doc_id[-1]) % 2,
            )
            for doc_id, text, *extra_fields in documents
        ]
        self.kafka.produce(f"{self.prefix}.raw", messages)
        worker.wait_until_caught_up(self.kafka, self.prefix)

    def read_latest_records(self, topic):
        """Return the last record for each key of `topic`, omitting tombstones."""
        latest_by_key = {
            message.key: message for message in self.kafka.read(f"{self.prefix}.{topic}")
        }
        return {key: message for key, message in latest_by_key.items() if message.value}

    def read_indexed_ids(self):
        return sorted(key.decode() for key in self.read_latest_records("index"))

    def read_verdict(self, topic, doc_id):
        messages = self.kafka.read(f"{self.prefix}.{topic}")
        verdicts = [message.json["stream_gate"] for message in messages if message.value]
        return [verdict for verdict in verdicts if verdict["doc_id"] == doc_id][-1]

    def run_review(self, *arguments):
        topic_options = "--output-prefix", self.prefix, "--index-topic", f"{self.prefix}.index"
        options = (
            "--broker",
            self.kafka.address,
            *topic_options,
            "--cache-dir",
            self._directory / "cache",
        )
        run_cli("review", *arguments, *options, "--reviewer", "data-team")


@pytest.fixture
def stream(kafka, prefix, tmp_path):
    return StreamHarness(kafka, prefix, tmp_path)
