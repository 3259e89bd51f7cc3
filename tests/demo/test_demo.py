"""End-to-end tests that run the demo as a subprocess, with its own broker and worker."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from confluent_kafka import Producer
from playwright.sync_api import expect

from stream_gate.cli import main
from stream_gate.demo.bootstrap import BUNDLED_CORPUS_PATH
from tests.support.review_page import run_cli_in_thread
from tests.support.server_utils import wait_until

PROSE = json.loads(BUNDLED_CORPUS_PATH.read_text(encoding="utf-8").splitlines()[0])["text"]
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")


class DemoProcess:
    def __init__(self, directory, *arguments, **environment):
        self.temporary_directory, self._output_path = directory / "tmp", directory / "screen"
        self.temporary_directory.mkdir()
        with self._output_path.open("wb") as output_file:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "stream_gate", "demo", *arguments],
                stdout=output_file,
                stderr=output_file,
                cwd=directory,
                env={**os.environ, "TMPDIR": str(self.temporary_directory), **environment},
                # A shell starts background jobs with SIGINT ignored, so restore the handler.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),  # noqa: PLW1509
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def output(self):
        return self._output_path.read_text(encoding="utf-8", errors="replace")

    def wait_for(self, condition):
        def check_condition():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_until(check_condition, "the demo", 280)

    def find_workers(self):
        worker_paths = []
        for process_path in Path("/proc").glob("[0-9]*"):
            try:
                if os.fsencode(self.temporary_directory) in (process_path / "cmdline").read_bytes():
                    worker_paths.append(process_path)
            except OSError:
                continue  # The process exited after it was listed.
        return worker_paths


@needs_proc
def test_bundled_documents_reach_every_topic_and_sigint_cleans_up(tmp_path, page):
    # A setting for a real cluster, which would make the demo's worker fail if it were inherited.
    with DemoProcess(tmp_path, STREAM_GATE_SASL_MECHANISM="PLAIN") as demo:
        demo.wait_for(lambda: "Ctrl-C stops it" in demo.output)
        preamble, *sections = re.split(r"(?m)^ docs\.\w+ +\d+ of \d+", demo.output)
        expected = [
            ["tide-pool-essay", "tutorial-with-code", "bread-recipe", "support-answer", "raw-web"],
            ["pdf-with-hidden-text", "hidden_text", "notes-full-of-links", "urls_ratio"],
            ["teasers-cut-short", "extracted-twice", "threshold_failed"],
            ["shop-menus-only", "keyword-spam", "too_short", "off_target_language", "invalid_json"],
        ]
        for section, names in zip(sections, expected, strict=True):
            assert [name for name in names if name not in section] == [], demo.output
        assert "DEMO APPROVAL" in preamble
        assert "DEMO APPROVAL" in Path(re.search(r"Policy +(\S+)", sections[-1])[1]).read_text()

        broker = re.search(r"Broker +(\S+)", sections[-1])[1]
        producer = Producer({"bootstrap.servers": broker})
        producer.produce("docs.raw", json.dumps({"doc_id": "late\x1b[2J", "text": PROSE}))
        assert producer.flush(60) == 0
        demo.wait_for(lambda: r"late\x1b[2J" in demo.output)

        page.goto(re.search(r"Review +(\S+)", sections[-1])[1] + "#search=extracted-twice")
        page.get_by_role("heading", name="extracted-twice").wait_for()
        page.locator("#release").click()
        demo.wait_for(
            lambda: re.search(r"(?s)Ctrl-C stops.*docs\.pass\s.*extracted-twice", demo.output)
        )
        page.keyboard.press("l")
        page.get_by_role("button", name="extracted-twice").click()
        expect(page.locator("#events li")).to_contain_text(["quarantine by the gate", "pass by"])
        history = run_cli_in_thread("audit", "--broker", broker, "--doc-id", "extracted-twice")
        assert "extracted-twice: pass" in history.stdout

        assert len(demo.find_workers()) == 2
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(60) == 0
        assert demo.find_workers() == []
        assert list(demo.temporary_directory.iterdir()) == []


@pytest.mark.heavy
def test_file_larger_than_broker_retention_is_fully_routed(tmp_path):
    # The broker retains 5 MiB in each of four partitions.
    lines = [json.dumps({"body": PROSE, "padding": os.urandom(20_000).hex()}) for _ in range(700)]
    lines[300] = json.dumps({"body": "Too short.", "padding": os.urandom(3 * 2**19).hex()})
    lines.append(json.dumps({"body": PROSE, "padding": "x" * 2**22}))
    (tmp_path / "own.jsonl").write_text("\n".join(lines))
    with DemoProcess(tmp_path, "own.jsonl", "--once", "--text-field", "body") as demo:
        assert demo.process.wait(280) == 0, demo.output
    assert "\n700 records are routed: 699 pass, 0 flag, 0 quarantine, 1 reject." in demo.output
    assert re.search(r"Not sent: 1 over 3.5 MiB.*own.jsonl, line 701", demo.output)


@needs_proc
@pytest.mark.heavy
def test_worker_exits_when_the_demo_is_killed(tmp_path):
    with DemoProcess(tmp_path) as demo:
        demo.wait_for(demo.find_workers)
    wait_until(lambda: not demo.find_workers(), "the worker to end", 60)


@pytest.mark.parametrize(
    ("name", "code"), [("missing.jsonl", "input_not_found"), (os.devnull, "input_not_a_file")]
)
def test_input_that_cannot_be_streamed_is_refused_before_anything_starts(name, code):
    result = CliRunner().invoke(main, ["demo", name])
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(code)
