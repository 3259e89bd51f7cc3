"""Tests that call `GateStage` directly, without starting Ray."""

import json
import pickle
import random

import pandas as pd
import pyarrow as pa
import pytest
from nemo_curator.tasks import DocumentBatch

from stream_gate import Gate, QualityPolicy
from stream_gate.core.errors import GateError, RefusalError
from stream_gate.nemo import GateStage
from stream_gate.pipeline.records import Fields
from tests.support.corpora import SENTENCES, generate_crawl, generate_prose
from tests.support.sensitive import generate_card_number


def run_stage(stage, data):
    return stage.process(DocumentBatch(dataset_name="test", data=data)).data


@pytest.mark.parametrize("create_table", [pd.DataFrame, pa.Table.from_pylist])
def test_rows_get_the_same_verdicts_as_records(create_table):
    rows = [
        {"doc_id": 2**60 + 1, "page": {"body": SENTENCES["en"]}, "language": None},
        {"doc_id": 2, "page": {"body": SENTENCES["en"]}, "language": "de"},
        {"doc_id": 3, "page": {"body": None}, "language": None},
    ]
    frame = run_stage(GateStage(fields=Fields(text="page.body")), create_table(rows))
    verdicts = list(map(json.loads, frame["stream_gate"]))
    assert verdicts[0] == Gate().judge({"doc_id": 2**60 + 1, "text": SENTENCES["en"]}).to_dict()
    assert [verdict["issues"][0]["code"] for verdict in verdicts[1:]] == [
        "off_target_language",
        "missing_text",
    ]
    assert frame["stream_gate_action"].tolist() == ["pass", "reject", "reject"]


def test_stage_drops_only_actions_not_in_keep():
    records = generate_crawl(40)
    kept_ids = [verdict.doc_id for verdict in Gate().judge_batch(records) if verdict.action.kept]
    frame = run_stage(GateStage(keep=["pass", "flag"]), pd.DataFrame(records))
    assert frame["doc_id"].tolist() == kept_ids
    assert 0 < len(kept_ids) < len(records)


def test_a_policy_bound_to_one_corpus_is_refused():
    with pytest.raises(RefusalError, match="policy_needs_sample"):
        GateStage(QualityPolicy(corpus={"fingerprint": "0" * 64}), allow_unvalidated_policy=True)


def test_unpickling_fails_if_the_policy_digest_differs():
    stage = GateStage(QualityPolicy().with_languages("vi"))
    assert pickle.loads(pickle.dumps(stage)).gate.digest == stage.gate.digest
    stage.gate.digest = "sha256:of another version"
    with pytest.raises(GateError, match="worker_differs"):
        pickle.loads(pickle.dumps(stage))


def test_stage_accepts_a_format():
    stage = GateStage(fields=Fields(format="elasticsearch"))
    frame = run_stage(stage, pd.DataFrame([{"_id": "a", "_source": {"text": SENTENCES["en"]}}]))
    verdict = json.loads(frame["stream_gate"][0])
    assert (verdict["doc_id"], verdict["action"]) == ("a", "pass")


def test_redaction_changes_only_cells_with_sensitive_data():
    rng = random.Random(0)
    text, card_number = generate_prose(rng), generate_card_number(rng).value
    cells = {
        "text": [text, f"{text} {card_number}"],
        "notes": [{"paid": card_number}, None],
        "n": [1, 2],
    }
    policy = QualityPolicy(gates={"sensitive_data": {"redact": True}})
    frame = run_stage(GateStage(policy), pd.DataFrame(cells))
    assert frame["text"].tolist() == [text, f"{text} [card]"]
    assert frame["notes"].tolist() == [{"paid": "[card]"}, None]
    assert frame["n"].dtype == "int64"


def test_redaction_of_a_joined_text_clears_the_cell_with_its_parts():
    rng = random.Random(0)
    text, card_number = generate_prose(rng), generate_card_number(rng).value
    elements = [{"type": "NarrativeText", "text": part} for part in (text, card_number)]
    policy = QualityPolicy(gates={"sensitive_data": {"redact": True}})
    stage = GateStage(policy, fields=Fields(format="unstructured"))
    frame = run_stage(stage, pd.DataFrame({"elements": [elements], "n": [1]}))
    assert (frame["elements"].tolist(), frame["n"].tolist()) == ([None], [1])
    assert json.loads(frame["stream_gate"][0])["clean_text"].endswith("[card]")
