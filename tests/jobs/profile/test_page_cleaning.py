"""Tests of the switch for each kind of noise, on the profile page and as `--cleaning`."""

import random

import pytest
from playwright.sync_api import expect

from stream_gate import Gate, QualityPolicy
from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.jobs.profile import variant_measurement
from tests.support.commands import get_cli_refusal, run_cli, run_cli_json
from tests.support.corpora import generate_menu
from tests.support.noisy_texts import generate_noisy_text, generate_passage
from tests.support.profile_page import (
    approve_and_filter,
    assert_counts_agree,
    configure_check,
    get_action_counts,
    get_approve_command,
    open_profile_report,
    run_profile,
)
from tests.support.texts import PAGE, PROSE

APPROVAL_OPTIONS = "--approver", "a", "--evidence", "e", "--out", "policy.yaml"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate_records(count):
    rng = random.Random(0)
    return [{"text": generate_noisy_text(rng), "label": "good"} for _ in range(count)]


def test_shows_what_each_kind_removes(page, tmp_path):
    records = [{"doc_id": "<i>a</i>", "text": f"<b>Home</b>\n{PAGE}"}, {"text": PROSE}]
    word_count = run_profile(tmp_path, records)["removed"]["site_boilerplate"]["words"]
    open_profile_report(page, tmp_path / "profile")
    page.click("#show-cleaning")
    entry = page.locator("#removed-site_boilerplate")
    expect(entry).to_be_in_viewport()
    expect(entry).to_contain_text(f"{word_count} words in 1 document (50.0%)")
    expect(entry.locator(".meta")).to_contain_text("<i>a</i>")
    expect(entry.locator(".text")).to_contain_text(f"<b>Home</b> ¶ {PAGE.splitlines()[0]}")
    expect(page.locator("#removed-signatures")).to_contain_text("Not found")


def test_each_switch_is_exact_and_reaches_the_policy(page, tmp_path):
    report = run_profile(tmp_path, generate_records(24))
    entries = report["removed"] | report["removable"]
    assert all(entries[kind]["examples"][0]["excerpt"] for kind in NoiseKind)
    open_profile_report(page, tmp_path / "profile")
    configure_check(page, "too_short", min=70)
    configure_check(page, "cleaning")
    expect(page.locator("#removed-quoted_replies .text").first).to_contain_text("Ida Berg")
    initial_counts = get_action_counts(page)
    expect(page.locator("#switch-effect-hidden_text")).to_contain_text("unflags")
    for kind in NoiseKind:
        page.click(f"#switch-{kind}")
    assert assert_counts_agree(page) != initial_counts
    expect(page.locator("#estimate")).to_be_hidden()
    assert QualityPolicy.load("approved_policy.yaml").cleaning.remove == ("quoted_replies",)

    command, counts = get_approve_command(page), get_action_counts(page)
    page.reload()
    assert (get_approve_command(page), get_action_counts(page)) == (command, counts)
    effect_text = page.text_content("#switch-effect-quoted_replies")
    page.uncheck("#switch-quoted_replies")
    kept_count = sum(map(get_action_counts(page).get, ("pass", "flag")))
    assert f"keeps {kept_count - counts['pass'] - counts['flag']} (" in effect_text


def test_examples_show_text_under_selected_cleaning(page, tmp_path):
    run_profile(tmp_path, [{"text": PAGE}], policy="penalties: {detector: 0}")
    open_profile_report(page, tmp_path / "profile")
    example = page.locator("#examples .text")
    menu_start = " ¶ ".join(PAGE.splitlines()[:2])
    expect(example).not_to_contain_text(menu_start)
    page.goto(f"{page.url}#cleaning=site_boilerplate=off")
    expect(example).to_contain_text(menu_start)


def test_imputed_shares_are_labelled_and_close(page, tmp_path, monkeypatch):
    monkeypatch.setattr(variant_measurement, "MAX_VARIANTS_PER_GROUP", 40)
    rng = random.Random(0)
    texts = [
        f"{generate_menu(rng, 20)}\n{generate_passage(rng, rng.randint(64, 300))}"
        for _ in range(200)
    ]
    run_profile(tmp_path, [{"text": text} for text in texts], policy="penalties: {detector: 0}")
    open_profile_report(page, tmp_path / "profile")
    configure_check(page, "too_long", max=220)
    stopped_count = assert_counts_agree(page)["quarantine"]
    expect(page.locator("#estimate")).to_be_hidden()
    configure_check(page, "cleaning")
    page.uncheck("#switch-site_boilerplate")
    retention, counts = approve_and_filter(page)
    (reason,) = retention["estimate_reasons"]
    expect(page.locator("#estimate")).to_contain_text(reason)
    expect(page.locator("#kept")).to_contain_text("About")
    page_counts = get_action_counts(page)
    assert retention["actions"] == {action: count / 200 for action, count in page_counts.items()}
    error = abs(page_counts["quarantine"] - counts["quarantine"])
    assert error < (counts["quarantine"] - stopped_count) / 3
    assert "keeps about" in run_cli(*get_approve_command(page)[1:], "--overwrite").stdout


def test_option_matches_profile_with_that_cleaning(tmp_path):
    options = "--cleaning", "quoted_replies=on", "--cleaning", "site_boilerplate=off"
    policies = []
    for directory, profile_options, approve_options in (("a", options, ()), ("b", (), options)):
        run_profile(tmp_path / directory, generate_records(16), *profile_options)
        candidate_path = f"{directory}/profile/candidate_policies.yaml"
        run_cli("approve", candidate_path, *APPROVAL_OPTIONS, *approve_options, "--overwrite")
        policies.append(QualityPolicy.load("policy.yaml"))
    assert policies[0].reference == policies[1].reference
    evaluation = run_cli_json("evaluate", "b/a.jsonl", "--policy", candidate_path, *options)
    assert evaluation["policy"]["digest"] == Gate(policies[0]).digest
    for spec in ("menus=off", "signatures", "quoted_replies=off"):
        command = "approve", candidate_path, *APPROVAL_OPTIONS, "--overwrite", *options
        assert get_cli_refusal(*command, "--cleaning", spec).startswith("cleaning_invalid")
