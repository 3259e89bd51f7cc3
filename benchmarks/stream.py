"""Benchmarks `serve` on Apache Kafka: CPU time against Curator, option overhead and latency.

Each worker has a production configuration: an approved policy, drift monitoring, zstd and an index
topic.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import fastavro
import numpy as np
import psutil
from confluent_kafka import Consumer, TopicPartition

from benchmarks import common, peers
from tests.support.commands import run_cli
from tests.support.kafka import KafkaCluster
from tests.support.schema_registry import add_schema_header, encode_avro, run_schema_registry
from tests.support.worker import WorkerProcess, get_output_topics

# Unlike the test brokers, this enables the JVM's optimizing compiler.
JVM_OPTIONS = ("-Xmx768m", "-XX:+UseSerialGC")
PARTITIONS, ROUNDS = 4, 3
_LATENCY_RATE, _LATENCY_SECONDS = 200, 10
_copy_ids = itertools.count()


def encode_json(record):
    return json.dumps(record, ensure_ascii=False).encode()


class Workload(NamedTuple):
    """A benchmark workload. Its backlog contains `records`, repeated `copy_count` times."""

    records: list
    copy_count: int
    options: tuple = ()
    encode: object = encode_json
    required_topic: str = ""  # The suffix of a topic that the worker must write to.

    def build_backlog(self, copy_count):
        """Return `copy_count` encoded copies of `records`.

        Each has unique ids and a unique tenant, so that none is a new version or a duplicate.
        """
        return [
            self.encode(
                {**record, "doc_id": f"{record['doc_id']} {copy_id}", "tenant": str(copy_id)}
            )
            for copy_id in itertools.islice(_copy_ids, copy_count)
            for record in self.records
        ]


def create_approved_policy(corpus_directory, directory, draft_yaml):
    """Approve `draft_yaml` with three additional thresholds, and return the policy's path."""
    directory.mkdir()
    (draft_path := directory / "draft.yaml").write_text(draft_yaml)
    corpus_path = corpus_directory / "dev_crawl.jsonl.gz"
    run_cli(
        "profile",
        corpus_path,
        "--out",
        directory / "profile",
        "--language",
        "en",
        "--policy",
        draft_path,
    )
    thresholds = ["word_count:min=80,max=20000", "numbers_ratio:max=0.15", "urls_ratio:max=0.1"]
    run_cli(
        *(
            "approve",
            directory / "profile/candidate_policies.yaml",
            "--out",
            directory / "policy.yaml",
        ),
        *("--approver", "benchmark", "--evidence", "For timing only.", "--method", "manual"),
        *("--as-sample", *(f"--threshold={threshold}" for threshold in thresholds)),
    )
    return directory / "policy.yaml"


def make_avro_encoder(registry, field_names):
    fields = [{"name": name, "type": ["null", "string"]} for name in field_names]
    schema = {"type": "record", "name": "Page", "fields": fields}
    schema_id, parsed_schema = registry.register("pages", schema), fastavro.parse_schema(schema)
    return lambda record: add_schema_header(schema_id, encode_avro(parsed_schema, record))


@contextmanager
def create_temporary_topics(kafka):
    prefix = uuid.uuid4().hex
    kafka.create_topic(f"{prefix}.raw", PARTITIONS, {"max.message.bytes": 8 * 2**20})
    yield prefix
    topic_names = [
        name for name in kafka.get_admin_client().list_topics().topics if name.startswith(prefix)
    ]
    for future in kafka.get_admin_client().delete_topics(topic_names).values():
        future.result()


def start_worker(kafka, prefix, policy, options):
    """Start a worker with `policy`. A `--policy` in `options` overrides it."""
    default_options = (
        "--policy",
        policy,
        "--index-topic",
        f"{prefix}.index",
        "--session-timeout",
        60,
    )
    return WorkerProcess(kafka.address, prefix, *default_options, *options, fresh=True)


def measure_backlog(kafka, prefix, worker, values):
    """Return the CPU and wall-clock seconds per record to process `values`.

    `worker` is suspended while they are produced.
    """
    process, target_offset = psutil.Process(worker.process.pid), len(values)
    target_offset += sum(kafka.fetch_committed_offsets(prefix).values())
    process.suspend()
    kafka.produce(f"{prefix}.raw", values, {"sticky.partitioning.linger.ms": 0})
    start_times = np.array([sum(process.cpu_times()[:2]), time.monotonic()])
    process.resume()
    while sum(kafka.fetch_committed_offsets(prefix).values()) < target_offset:
        assert worker.process.poll() is None, worker.log
        time.sleep(0.05)
    return ([sum(process.cpu_times()[:2]), time.monotonic()] - start_times) / len(values)


def measure_workloads(kafka, policy, workloads):
    """Return a table row with each workload's minimum cost over `ROUNDS` rounds.

    The rounds are interleaved with Curator's runs.
    """
    cascade, rows = peers.build_curator_cascade(), []
    texts = [record["text"] for record in next(iter(workloads.values())).records]
    with ExitStack() as stack:
        workers, measurements, peer_seconds = {}, {name: [] for name in workloads}, []
        for name, workload in workloads.items():
            prefix = stack.enter_context(create_temporary_topics(kafka))
            worker = stack.enter_context(
                start_worker(kafka, prefix, policy, workload.options)
            ).wait_for_readiness()
            workers[name] = worker, partial(measure_backlog, kafka, prefix, worker), prefix
        for _ in range(ROUNDS):
            peer_seconds.append(
                common.measure_cpu_seconds(lambda: list(map(cascade, texts))) / len(texts)
            )
            for name, workload in workloads.items():
                # Run twice: after an idle period, drift monitoring samples more than under steady
                # load.
                for _ in range(2):
                    measurements[name].append(
                        workers[name][1](workload.build_backlog(workload.copy_count))
                    )
        baseline_cpu = np.array(next(iter(measurements.values())))[:, 0]
        for name, workload in workloads.items():
            cpu_seconds, wall_seconds = np.min(measurements[name], axis=0)
            if workload.required_topic:
                end_offsets = kafka.fetch_end_offsets(
                    f"{workers[name][2]}.{workload.required_topic}"
                )
                assert sum(end_offsets.values()) > len(workload.records), f"{name} was not enabled"
            mean_bytes = np.mean(list(map(len, workload.build_backlog(1))))
            # Compare within each round, because the host's speed changes between rounds.
            added_cpu = np.median(np.array(measurements[name])[:, 0] / baseline_cpu) - 1
            timing_cells = (
                f"{cpu_seconds * 1e6:,.0f}",
                f"{min(peer_seconds) * 1e6:,.0f}",
                f"{min(peer_seconds) / cpu_seconds:.1f}×",
            )
            overhead = f"{added_cpu:+.0%}" if added_cpu else ""
            throughput_cells = (
                f"{1 / wall_seconds:,.0f}",
                f"{mean_bytes:,.0f}",
                f"{cpu_seconds / mean_bytes * 1e6:.3f}",
            )
            rows.append(
                (
                    name,
                    *timing_cells,
                    overhead,
                    *throughput_cells,
                    f"{workers[name][0].get_peak_megabytes():.0f}",
                )
            )
    return rows


def measure_latency(kafka, prefix, values):
    """Return the median and p99 seconds from producing an input to consuming its output."""
    count, samples = _LATENCY_RATE * _LATENCY_SECONDS, []
    low_latency_settings = {"fetch.queue.backoff.ms": 1, "fetch.wait.max.ms": 100, "log_level": 0}
    consumer = Consumer(
        {"bootstrap.servers": kafka.address, "group.id": "timing", **low_latency_settings}
    )
    end_offsets = kafka.fetch_end_offsets(*get_output_topics(prefix))
    consumer.assign(
        [
            TopicPartition(*topic_partition, end_offset)
            for topic_partition, end_offset in end_offsets.items()
        ]
    )

    def produce_at_fixed_rate():
        producer, start = kafka.create_producer({"linger.ms": 0}), time.monotonic()
        for index, value in zip(range(count), itertools.cycle(values)):
            time.sleep(max(start + index / _LATENCY_RATE - time.monotonic(), 0))
            producer.produce(f"{prefix}.raw", value, headers={"sent": repr(time.monotonic())})
            producer.poll(0)
        producer.flush()

    threading.Thread(target=produce_at_fixed_rate, daemon=True).start()
    while len(samples) < count:
        if (record := consumer.poll(120)).value():
            samples.append(time.monotonic() - float(dict(record.headers())["sent"]))
    consumer.close()
    # Discard the first fifth as warm-up.
    return np.percentile(samples[count // 5 :], [50, 99])


def compare_latencies(kafka, policy, workload):
    values, results = workload.build_backlog(1), {}
    with create_temporary_topics(kafka) as prefix:
        for topic in get_output_topics(prefix):
            kafka.create_topic(topic, PARTITIONS)
        command = [sys.executable, "-m", "benchmarks.stream_forwarder", kafka.address, prefix]
        with subprocess.Popen(command) as forwarder:
            try:
                kafka.produce(f"{prefix}.raw", values)
                kafka.read(f"{prefix}.pass", min_count=len(values))
                results["aiokafka, forwarding only"] = measure_latency(kafka, prefix, values)
            finally:
                forwarder.kill()
    for option in ("--at-least-once", "--exactly-once"):
        with (
            create_temporary_topics(kafka) as prefix,
            start_worker(kafka, prefix, policy, [option]) as worker,
        ):
            measure_backlog(kafka, prefix, worker.wait_for_readiness(), values)
            results[f"`serve {option}`"] = measure_latency(kafka, prefix, values)
    baseline_p99 = next(iter(results.values()))[1]
    return [
        (name, f"{median * 1e3:.0f}", f"{p99 * 1e3:.0f}", f"{p99 / baseline_p99:.1f}×")
        for name, (median, p99) in results.items()
    ]


def main(corpus_directory):
    records = common.read_dataset(corpus_directory, "dev_crawl")
    page_workload = Workload(records, 4)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = stack.enter_context(KafkaCluster(directory, jvm_options=JVM_OPTIONS))
        policy = create_approved_policy(corpus_directory, directory / "usual", "{}")
        duplicates_policy = create_approved_policy(
            corpus_directory, directory / "duplicates", "duplicates: {scope: tenant}"
        )
        with run_schema_registry(directory) as registry:
            encode = make_avro_encoder(registry, [*records[0], "tenant"])
            page_workloads = {
                "12 KB pages": page_workload,
                "With `--at-least-once`": page_workload._replace(options=["--at-least-once"]),
                "As Avro": page_workload._replace(
                    options=["--schema-registry", registry.url], encode=encode
                ),
                "With duplicates": page_workload._replace(
                    options=["--policy", duplicates_policy], required_topic="duplicates"
                ),
                "With `--shadow-policy`": page_workload._replace(
                    options=["--shadow-policy", policy]
                ),
            }
            rows = measure_workloads(kafka, policy, page_workloads)
        for name, size, count, copy_count in (
            ("500-byte chunks", 500, 10_000, 3),
            ("50 KB documents", 50_000, 200, 8),
        ):
            rows += measure_workloads(
                kafka,
                policy,
                {name: Workload(common.resize_records(records, size, count), copy_count)},
            )
        header = ["Records", "CPU µs each", "Curator's µs", "Ratio", "Added CPU", "Per second"]
        common.print_table([*header, "Bytes each", "CPU s per MB", "Peak MB"], rows)
        header = [f"At {_LATENCY_RATE:,} pages a second", "Median ms", "p99 ms", "Ratio"]
        common.print_table(header, compare_latencies(kafka, policy, page_workload))


if __name__ == "__main__":
    main(common.parse_corpus_directory(__doc__))
