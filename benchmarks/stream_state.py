"""Measures the time, memory and disk that a worker needs to load the state topic."""

import re
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import common
from benchmarks.stream import JVM_OPTIONS
from stream_gate.pipeline.records import Fields
from stream_gate.topics.erasure.retention import STATE_TOPIC_CONFIG
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.state.field_digests import FieldDigester
from stream_gate.topics.state.row import (
    Location,
    Row,
    Status,
    compute_row_key,
    encode_state,
    get_state_partition,
)
from tests.support.kafka import KafkaCluster
from tests.support.worker import WorkerProcess

PARTITIONS = 4


def produce_rows(kafka, prefix, count):
    """Produce the rows of `count` indexed pages, each with a URL as its key and four fields."""
    kafka.create_topic(topic := f"{prefix}.state", PARTITIONS, STATE_TOPIC_CONFIG)
    producer = kafka.create_producer({"compression.type": "zstd", "linger.ms": 100})
    digester, now = FieldDigester(Fields()), int(time.time() * 1000)
    for number in range(count):
        url = f"https://example.com/a/long/path/to/page/{number:020}"
        fields = digester.digest_fields({"doc_id": url, "url": url, "source": "a", "acl": "staff"})
        source, location = (
            SourcePosition(f"{prefix}.raw", 0, number, now, "i" * 22),
            Location(2**31, 0, number),
        )
        key = compute_row_key(url.encode())
        row = Row(
            Status.INDEXED,
            source,
            now,
            0,
            "sha256:" + "a" * 64,
            fields,
            2**62,
            0,
            url.encode(),
            0,
            location,
            location,
        )
        producer.produce(topic, encode_state(row), key, get_state_partition(key, PARTITIONS))
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()


def measure_restore(kafka, count):
    prefix = f"state{count}"
    kafka.create_topic(f"{prefix}.raw", PARTITIONS)
    produce_rows(kafka, prefix, count)
    with WorkerProcess(kafka.address, prefix, fresh=True) as worker:
        worker.wait_for_condition(lambda: "Loaded" in worker.log, "the restore", timeout=3600)
        loaded_count, seconds = re.search(r"Loaded (\d+) .* in ([\d.]+) s", worker.log).groups()
        assert int(loaded_count) == count
        cpu_seconds = sum(psutil.Process(worker.process.pid).cpu_times()[:2])
        files = Path(f"/proc/{worker.process.pid}/fd").iterdir()
        disk_bytes = sum(
            path.stat().st_size for path in files if "stream-gate-" in str(path.resolve())
        )
        peak_megabytes = worker.get_peak_megabytes()
        return (
            f"{count:,}",
            seconds,
            f"{cpu_seconds:.1f}",
            f"{peak_megabytes:.0f}",
            f"{disk_bytes / 1e6:.0f}",
        )


def main(counts=(0, 10**6)):
    with (
        tempfile.TemporaryDirectory() as directory,
        KafkaCluster(directory, jvm_options=JVM_OPTIONS) as kafka,
    ):
        header = ["Rows", "Seconds to restore", "CPU seconds since the start", "Peak MB", "Disk MB"]
        common.print_table(header, (measure_restore(kafka, count) for count in counts))


if __name__ == "__main__":
    main()
