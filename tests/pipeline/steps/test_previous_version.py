import json

import numpy as np
import pandas as pd
import pytest

from stream_gate import Gate, QualityPolicy
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.records import Fields
from stream_gate.pipeline.steps.previous_version import is_deletion
from stream_gate.signals import measure_functions
from tests.support.commands import run_cli
from tests.support.corpora import read_jsonl, write_jsonl
from tests.support.texts import MENU, PROSE

STATUS_FIELDS = Fields(status="http.status")
DEBEZIUM_FIELDS = Fields(format="debezium")


def get_index_effect(record, fields=STATUS_FIELDS):
    value = record if isinstance(record, bytes) else json.dumps(record).encode()
    (verdict,) = Gate().pipeline.run(decode_records([value], fields)).verdicts
    assert not (verdict.keeps_previous and verdict.action.kept)
    if verdict.action.kept:
        return "indexed"
    return "keeps" if verdict.keeps_previous else "deletes" if is_deletion(verdict) else "stopped"


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"text": PROSE}, "indexed"),
        ({"text": MENU}, "stopped"),
        ({"text": ""}, "stopped"),
        ({"text": " \n\f"}, "stopped"),
        ({"text": "429 Too Many Requests\nPlease slow down and try again later."}, "keeps"),
        ({"text": "404 Not Found\nThe page that you asked for does not exist."}, "deletes"),
        ({"text": None}, "deletes"),
        ({"body": PROSE}, "keeps"),
        ({"text": {"plain": PROSE}}, "keeps"),
        (b"<doc/>", "keeps"),
        (b'{"text": "\xff"}', "keeps"),
        ({"text": None, "http": {"status": 503}}, "keeps"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_only_new_content_or_a_deletion_changes_the_index(record, expected):
    assert get_index_effect(record) == expected


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([200, "200", 200.0, "203 Non-Authoritative", None, "", float("nan")], "indexed"),
        ([304, 403, "429", 500, 0, -1, "timeout", True, [200]], "keeps"),
        ([301, 308, 401, 404, "410 Gone", 451], "deletes"),
    ],
)
def test_http_status_takes_precedence_over_the_text(statuses, expected):
    assert {
        get_index_effect({"text": PROSE, "http": {"status": status}}) for status in statuses
    } == {expected}


@pytest.mark.parametrize("status", [np.int64(200), np.float32("nan"), pd.NA])
def test_a_status_may_come_from_a_data_frame(status):
    assert (
        Gate().judge({"text": PROSE, "http": {"status": status}}, fields=STATUS_FIELDS).action.kept
    )


def test_status_field_is_ignored_unless_configured():
    assert get_index_effect({"text": PROSE, "status": 404, "": 404}, Fields()) == "indexed"


def test_nested_null_text_deletes_but_a_null_parent_does_not():
    fields = Fields(text="page.body")
    assert get_index_effect({"page": {"body": None}}, fields) == "deletes"
    assert get_index_effect({"page": None}, fields) == "keeps"


def test_change_events():
    assert (
        get_index_effect(
            {"op": "d", "before": {"id": 1, "text": PROSE}, "after": None}, DEBEZIUM_FIELDS
        )
        == "deletes"
    )
    unchanged_row = {"id": 1, "text": "__debezium_unavailable_value"}
    assert get_index_effect({"op": "u", "after": unchanged_row}, DEBEZIUM_FIELDS) == "keeps"
    assert (
        get_index_effect({"op": "u", "after": {"id": 1, "text": ""}}, DEBEZIUM_FIELDS) == "stopped"
    )


def test_a_scoring_failure_keeps_the_previous_version_until_it_is_released(monkeypatch):
    monkeypatch.setattr(measure_functions.size, "measure_size", lambda *_: 1 / 0)
    pipeline, records = (
        Gate().pipeline,
        decode_records([json.dumps({"text": PROSE}).encode()], Fields()),
    )
    (verdict,) = pipeline.run(records).verdicts
    assert (verdict.action, verdict.keeps_previous) == ("quarantine", True)
    verdict.action = type(verdict.action).PASS
    assert pipeline.apply_manual_verdicts(records, [verdict]).verdicts.keeps_previous == [None]


def test_a_file_of_failed_fetches_is_filtered_and_not_refused(tmp_path):
    file = write_jsonl(tmp_path / "a.jsonl", [{"text": PROSE, "code": code} for code in (503, 404)])
    run_cli("filter", file, "--status-field", "code", "--out", tmp_path / "out")
    verdicts = [record["stream_gate"] for record in read_jsonl(tmp_path / "out/reject.jsonl")]
    assert [verdict.get("keeps_previous") for verdict in verdicts] == [True, None]


@pytest.mark.parametrize(
    "text", ["Forbidden", "Access Denied.\n403", "Just a moment...", "Loading…"]
)
def test_a_page_that_is_only_a_title_keeps_the_previous_version(text):
    assert get_index_effect({"text": text}) == "keeps"


def test_a_gate_that_only_flags_erases_nothing():
    policy = QualityPolicy(gates={"blocked_page": {"action": "flag"}})
    verdict = Gate(policy).judge("404 Not Found\nThe page that you asked for does not exist.")
    assert (verdict.action, verdict.keeps_previous, is_deletion(verdict)) == ("reject", None, False)


def test_python_api_accepts_the_status_field():
    assert is_deletion(Gate().judge({"text": PROSE, "http": {"status": 410}}, fields=STATUS_FIELDS))
