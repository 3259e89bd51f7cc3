"""Runs an embedded broker, with `stream-gate serve` and `review` as subprocesses."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from confluent_kafka import Producer

from stream_gate.core.errors import GateError
from stream_gate.pipeline.decoding.decoder import MAX_RECORD_BYTES
from stream_gate.pipeline.records import Fields
from stream_gate.topics.names import Topics

HOST = "127.0.0.1"
TOPICS = Topics()
_STARTUP_TIMEOUT_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Service:
    """A server subprocess that the demo runs."""

    name: str
    port: int
    process: subprocess.Popen[bytes]
    log_path: Path

    def check_running(self) -> None:
        """Raise `GateError` if the process has exited."""
        if self.process.poll() is not None:
            raise self.build_error(f"ended with status {self.process.returncode}")

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
        while not self._is_ready():
            self.check_running()
            if time.monotonic() > deadline:
                raise self.build_error(f"was not ready after {_STARTUP_TIMEOUT_SECONDS} s")
            time.sleep(0.05)

    def _is_ready(self) -> bool:
        connection = HTTPConnection(HOST, self.port, timeout=5)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    def build_error(self, problem: str) -> GateError:
        """Return a `GateError` that describes `problem` and includes the end of the log."""
        log_tail = self.log_path.read_text(errors="replace")[-2000:].strip() or "nothing"
        return GateError(
            "demo_worker_failed", f"the {self.name} {problem}.", f"Its output: {log_tail}"
        )


@dataclass(frozen=True, slots=True)
class Cluster:
    """The demo's broker and worker. `producer` hosts the broker, which stops when it is closed."""

    broker: str
    producer: Producer
    worker: Service


@contextmanager
def start_cluster(policy_path: Path, fields: Fields, directory: Path) -> Iterator[Cluster]:
    """Start a broker and a worker with `policy_path`, logging to `directory`. Kill it on exit."""
    producer = Producer(
        {
            "test.mock.num.brokers": 1,
            "message.max.bytes": MAX_RECORD_BYTES,
            "enable.idempotence": True,
            "log_level": 0,
        }
    )
    [broker_metadata] = producer.list_topics(timeout=60).brokers.values()
    broker = f"{broker_metadata.host}:{broker_metadata.port}"
    for topic in (*TOPICS.inputs, *TOPICS.outputs, *TOPICS.internal_topics):
        # The mock broker creates a topic on a metadata request.
        producer.list_topics(topic, timeout=60)
    arguments = [
        *("serve", f"--broker={broker}", f"--policy={policy_path}", "--session-timeout=4"),
        # Profiling has already found documents in this input.
        "--accept-unusable-start",
    ]
    with _start_service("worker", arguments, fields, directory) as worker:
        yield Cluster(broker, producer, worker)


def start_review_server(
    cluster: Cluster, fields: Fields, directory: Path
) -> AbstractContextManager[Service]:
    arguments = ["review", f"--broker={cluster.broker}", f"--cache-dir={directory / 'cache'}"]
    return _start_service("review server", arguments, fields, directory)


@contextmanager
def _start_service(
    name: str, arguments: list[str], fields: Fields, directory: Path
) -> Iterator[Service]:
    port, log_path = _find_free_port(), directory / f"{arguments[0]}.log"
    command = [
        *(sys.executable, "-P", "-m", "stream_gate.demo.exit_with_parent", *arguments),
        *(f"--http={HOST}:{port}", "--log-level=warning"),
        *(
            f"--{attribute.replace('_', '-')}-field={path}"
            for attribute, path in fields.paths.items()
        ),
        *([f"--format={fields.format}"] if fields.format else []),
    ]
    # Do not pass settings or credentials for a real cluster to the subprocess.
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith("STREAM_GATE_")
    }
    with (
        log_path.open("wb") as log_file,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=log_file,
            stderr=log_file,
            env=environment,
            # Only the demo receives Ctrl-C, and it then kills the subprocess.
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Service(name, port, process, log_path)
        finally:
            # No graceful shutdown is needed, because the topics exist only in the demo's memory.
            process.kill()
            process.wait()


def _find_free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])
