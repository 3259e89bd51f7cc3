"""Browser tests of the shares under a policy with a `duplicates` block."""

import random
from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.support.commands import run_cli_json
from tests.support.corpora import read_filter_output
from tests.support.noisy_texts import generate_duplicated_records, generate_passage
from tests.support.profile_page import (
    assert_counts_agree,
    configure_check,
    get_source_rows,
    open_profile_report,
    run_profile,
)

POLICY = "{duplicates: {scope: none}, penalties: {detector: 0}}"


def test_loosened_gate_exposes_duplicates(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(0)
    texts = [generate_passage(rng, word_count) for word_count in [32] * 5 + [80] * 5]
    run_profile(tmp_path, [{"text": text} for text in texts * 3], policy=POLICY)
    open_profile_report(page, tmp_path / "profile")
    assert assert_counts_agree(page)["reject"] == 25
    configure_check(page, "too_short", min=10)
    assert assert_counts_agree(page)["reject"] == 20
    expect(page.locator("#kept")).to_have_text("33.3%")


@pytest.mark.usefixtures("small_batches")
def test_first_in_input_order_is_the_original(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = generate_duplicated_records(random.Random(1), 120)
    records = [record | {"source": f"s{index // 2}"} for index, record in enumerate(records)]
    run_profile(tmp_path, records, "--workers", 2, policy=POLICY)
    open_profile_report(page, tmp_path / "profile")
    assert_counts_agree(page)
    kept_counts = Counter(
        record["source"]
        for record in read_filter_output(tmp_path / "f")
        if record["stream_gate"]["action"] in ("pass", "flag")
    )
    page.click("#more-sources")
    assert {row[0]: row[2] for row in get_source_rows(page)} == {
        record["source"]: f"{kept_counts[record['source']] / 2:.1%}" for record in records
    }


@pytest.mark.usefixtures("small_batches")
def test_partial_sample_keeps_input_order_and_is_an_estimate(page, tmp_path):
    text = generate_passage(random.Random(2), 80)
    records = [{"doc_id": str(index), "text": text} for index in range(200)]
    report = run_profile(tmp_path, records, "--sample-size", 20, policy=POLICY)
    pairs = report["duplicates"]["examples"]["exact"]
    assert len(pairs) == 10
    assert all(int(pair["duplicate_of"]) < int(pair["doc_id"]) for pair in pairs)
    open_profile_report(page, tmp_path / "profile")
    expect(page.locator("#kept")).to_have_text("About 5.0%")
    retention = run_cli_json(
        *("approve", tmp_path / "profile/candidate_policies.yaml", "--out", tmp_path / "p.yaml"),
        *("--approver", "a", "--evidence", "e"),
    )["retention"]
    assert retention["stopped_by"] == {"duplicate": 0.95}
    expect(page.locator("#estimate")).to_contain_text(" ".join(retention["estimate_reasons"]))
    expect(page.locator("#estimate")).to_contain_text("only if its original was sampled")
