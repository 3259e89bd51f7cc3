import json
import random
import subprocess
import sys

from stream_gate.signals.registry import SIGNALS
from tests.support.commands import get_cli_refusal, run_cli, run_cli_json
from tests.support.corpora import generate_menu, generate_prose, read_filter_output

PAGE_TEXT = f"{generate_menu(random.Random(0))}\n{generate_prose(random.Random(0))}"


def test_verdict_matches_filter(crawl_file, tmp_path):
    run_cli("filter", crawl_file, "--out", tmp_path)
    record = read_filter_output(tmp_path)[-1]
    explanation = run_cli_json("explain", crawl_file, "--id", record["doc_id"])
    assert "".join(span["text"] for span in explanation.pop("spans")) == record["text"]
    assert explanation == record["stream_gate"]


def test_prints_value_and_bound_of_each_issue(tmp_path):
    (tmp_path / "note").write_text("Far too few words.")
    lines = run_cli("explain", tmp_path / "note", "--all-signals").stdout.splitlines()
    assert lines[0].startswith("REJECT")
    assert "    word_count is 4, min 50" in lines
    assert any(line.startswith("numbers_ratio") for line in lines)


def test_marks_boilerplate_and_truncates_by_default(tmp_path):
    (tmp_path / "page.txt").write_text(PAGE_TEXT)
    full_output = run_cli("explain", tmp_path / "page.txt", "--full").stdout
    assert "\nx [site_boilerplate]\n" in full_output
    assert "\nx Privacy policy\n" in full_output
    assert f"\n  {PAGE_TEXT.splitlines()[-2][:60]}" in full_output
    assert len(run_cli("explain", tmp_path / "page.txt").stdout) < len(full_output)


def test_terminal_control_sequences_are_escaped(tmp_path):
    control_text = "\x1b]0;title\x07\x9b2J\u202e[red]\ud800"
    (tmp_path / "a.json").write_text(
        json.dumps({"doc_id": control_text, "text": control_text}, indent=1)
    )
    output = run_cli("explain", tmp_path / "a.json").stdout
    assert r"\x1b]0;title\x07\x9b2J\u202e[red]\ud800" in output
    assert output.replace("\n", "").isprintable()
    assert r"\x1b]0;title\x07" in get_cli_refusal("explain", tmp_path / control_text[:-1])


def test_multiple_documents_require_id(crawl_file):
    assert "--id" in get_cli_refusal("explain", crawl_file)
    assert "document_not_found" in get_cli_refusal("explain", crawl_file, "--id", "absent")


def test_reads_plain_text_from_stdin():
    command = [sys.executable, "-m", "stream_gate", "explain", "-", "--json"]
    stdout = subprocess.check_output(command, input=f"[Home]\n{PAGE_TEXT}".encode())
    verdict = json.loads(stdout)
    assert verdict["word_count"] + sum(verdict["removed"].values()) == 1 + len(PAGE_TEXT.split())


def test_signals_lists_the_registry():
    assert [signal["name"] for signal in run_cli_json("signals")] == list(SIGNALS)
    _, *rows = run_cli("signals").stdout.split("\n\n")[0].splitlines()
    assert [row.split()[0] for row in rows] == list(SIGNALS)


def test_prints_the_bands_of_the_matching_rule(tmp_path):
    policy_path, record_path = tmp_path / "policy.yaml", tmp_path / "record.jsonl"
    policy_path.write_text("rules: [{name: wiki, when: {source: wiki}, bands: {pass: 0.9}}]")
    record_path.write_text(json.dumps({"text": generate_prose(random.Random(0)), "source": "wiki"}))
    assert "pass from 0.9," in run_cli("explain", record_path, "--policy", policy_path).output
