"""One input topic, its load generator and its workers, in one delivery mode."""

import random
import time
from functools import partial

from stream_gate import Gate
from tests.faults.load_generator import PARTITIONS, SIZE_LIMIT, LoadGenerator
from tests.faults.verifier import verify_trial
from tests.support.server_utils import wait_until
from tests.support.worker import WorkerProcess, get_output_topics

SESSION_SECONDS, REQUEST_SECONDS, DRAIN_SECONDS, STALL_SECONDS = 3, 5, 3, 8
_BURST_SIZE = 300


class Trial:
    load_generator_class = LoadGenerator

    def __init__(self, kafka, directory, mode, seed, *, shared_keys=False, module="stream_gate"):
        self.kafka, self.mode, self.prefix = kafka, mode, f"{mode}-{seed}"
        self.random = random.Random(f"{mode} {seed}")
        self.workers, self.gates = [], {}
        self._module = module
        self._identity_options = ["--identity", "id"] if shared_keys else []
        self._archived_records = {}
        self._policy_path = directory / f"{self.prefix}.yaml"
        self._output_topics = [*get_output_topics(self.prefix), f"{self.prefix}.index"]
        kafka.create_topic(f"{self.prefix}.raw", PARTITIONS)
        for topic in self._output_topics:
            kafka.create_topic(topic, PARTITIONS, {"max.message.bytes": SIZE_LIMIT})
        self.write_policy()
        self.load_generator = self.load_generator_class(
            kafka, f"{self.prefix}.raw", seed, shared_keys=shared_keys
        )
        self.load_generator.start()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for worker in self.workers:
            worker.__exit__(*exc_info)

    def build_policy_yaml(self):
        """Return the next policy, which has a higher `min_word_count` than the previous one."""
        return f"gates: {{too_short: {{min_word_count: {50 + 23 * len(self.gates)}}}}}"

    def write_policy(self):
        """Atomically replace the policy file, and return the new policy's digest."""
        temporary_path = self._policy_path.with_suffix(".new")
        temporary_path.write_text(self.build_policy_yaml())
        gate = Gate(temporary_path)
        self.gates[gate.digest] = gate
        temporary_path.replace(self._policy_path)
        return gate.digest

    def scale_workers_to(self, count=2):
        """Start workers until there are `count`, and wait until all have joined the group."""
        options = [
            *(
                f"--{self.mode}",
                "--policy",
                self._policy_path,
                "--index-topic",
                self._output_topics[-1],
            ),
            *("--session-timeout", SESSION_SECONDS, "--request-timeout", REQUEST_SECONDS),
            *("--drain-timeout", DRAIN_SECONDS, "--stall-timeout", STALL_SECONDS),
            *("--status-field", "status", "--volatile-field", "n", *self._identity_options),
        ]
        while len(self.workers) < count:
            worker = WorkerProcess(self.kafka.address, self.prefix, *options, module=self._module)
            self.workers.append(worker)
        for worker in self.workers:
            worker.wait_for_readiness()

    def pop_busy_worker(self):
        """Remove and return a random worker, at a random time while it processes a backlog."""
        worker = self.random.choice(self.workers)
        self.apply_load(worker)
        self.workers.remove(worker)
        time.sleep(self.random.uniform(0, 0.1))
        return worker

    def apply_load(self, worker=None):
        """Wait until `worker` delivers a document from one burst, then produce another burst as a
        backlog.
        """
        worker = worker or self.workers[0]
        initial_count = worker.get_metric_value("documents_total")
        self.load_generator.produce_burst(_BURST_SIZE)
        worker.wait_for_delivery(initial_count + 1)
        self.load_generator.produce_burst(_BURST_SIZE)

    def wait_for_commits(self):
        """Wait until the group has committed the current input, and what it forwarded."""
        for name in ("raw", "repartition"):
            self._wait_for_topic_commits(f"{self.prefix}.{name}")

    def _wait_for_topic_commits(self, topic):
        end_offsets = self.kafka.fetch_end_offsets(topic)

        def is_caught_up():
            committed_offsets = self.kafka.fetch_committed_offsets(self.prefix)
            return all(
                committed_offsets.get(topic_partition, 0) >= end_offset
                for topic_partition, end_offset in end_offsets.items()
            )

        self.workers[0].wait_for_condition(is_caught_up, f"{self.prefix} to catch up", timeout=600)

    def wait_for_stable_outputs(self):
        """Wait until all input is committed and the output topics have no open transaction."""
        self.wait_for_commits()
        fetch_offsets = partial(self.kafka.fetch_end_offsets, *self._output_topics)
        wait_until(
            lambda: fetch_offsets(stable=True) == fetch_offsets(),
            "dead workers' transactions to time out",
        )

    def archive_topic(self, topic):
        """Save the records of `topic` in memory, so that they can be verified after it
        is deleted.
        """
        for isolation_level in ("read_committed", "read_uncommitted"):
            self._archived_records[topic, isolation_level] = list(
                self.scan(topic, isolation=isolation_level)
            )

    def scan(self, *topics, isolation="read_committed"):
        """Yield the archived and the current records of `topics`."""
        for topic in topics:
            yield from self._archived_records.get((topic, isolation), ())
            yield from self.kafka.scan(topic, isolation=isolation, timeout=1800)

    def finish(self):
        self.scale_workers_to()
        self.load_generator.finish()
        self.wait_for_stable_outputs()
        for worker in self.workers:
            worker.kill()
        return verify_trial(self)
