import json
import re
import shutil
from collections import Counter

import pytest
from playwright.sync_api import expect

from stream_gate import Gate, QualityPolicy
from stream_gate.policy.blocks import Gates
from tests.support.commands import run_cli, run_cli_json
from tests.support.corpora import generate_crawl, read_jsonl, write_jsonl
from tests.support.profile_page import (
    configure_check,
    fill_approval_form,
    get_action_counts,
    get_approve_command,
    get_source_rows,
    open_profile_report,
    run_profile,
)

LENIENT_POLICY = "{penalties: {detector: 0}, gates: {garbled_text: {action: pass}}}"


def test_command_requires_approval_fields_and_runs_after_directory_move(
    page, tmp_path, monkeypatch
):
    run_profile(tmp_path / "old", generate_crawl(30))
    moved_directory = shutil.move(tmp_path / "old", tmp_path / "it's 100% né #1")
    open_profile_report(page, moved_directory / "profile")
    page.fill("#evidence", "Read.")
    page.fill("#approver", " ")
    expect(page.locator("#copy")).to_be_disabled()
    expect(page.locator("#command")).not_to_contain_text("stream-gate")

    evidence = 'It\'s $(fine); "really" `so` & 1+1'
    fill_approval_form(page, evidence)
    page.check("#as-sample")
    configure_check(page, "too_short", min=80, action="flag")
    configure_check(page, "numbers_ratio", max=1)
    page.reload()
    monkeypatch.chdir(tmp_path)
    run_cli(*get_approve_command(page)[1:])
    assert page.locator("#command").evaluate("box => box.scrollWidth <= box.clientWidth")
    gate = Gate(tmp_path / "approved_policy.yaml", purpose="stream")
    assert (gate.policy.approval.evidence, gate.policy.thresholds[0].max) == (evidence, 1)
    assert gate.policy.gates.too_short.model_dump() == {"min_word_count": 80, "action": "flag"}


def test_url_fragment_persists_state(page, tmp_path):
    threshold_spec = "numbers_ratio:max=0.047619,action=quarantine"
    run_profile(tmp_path, generate_crawl(60), "--threshold", threshold_spec)
    open_profile_report(page, tmp_path / "profile")
    fill_approval_form(page)
    initial_counts = get_action_counts(page)
    assert get_approve_command(page)[-1] == threshold_spec
    configure_check(page, "too_short", min=200)
    updated_counts, command = get_action_counts(page), get_approve_command(page)
    assert initial_counts != updated_counts
    assert command[-4:] == ["--gate", "too_short:min=200", "--threshold", threshold_spec]

    second_page = page.context.new_page()
    second_page.goto(page.url)
    expect(second_page.locator("#min-value")).to_have_value("200")
    assert (get_action_counts(second_page), get_approve_command(second_page)) == (
        updated_counts,
        command,
    )
    page.go_back()
    expect(page.locator("#min-value")).to_have_value("50")
    assert get_action_counts(page) == initial_counts

    configure_check(page, "numbers_ratio")
    page.uncheck("#use")
    page.reload()
    assert "--threshold" not in get_approve_command(page)
    page.goto(f"{page.url}&gate=too_short:min=x,action=no&gate=gone:min=1&threshold=gone:max=1")
    assert not {"--gate", "--threshold"} & set(get_approve_command(page))


def test_slider_range_includes_outliers(page, tmp_path):
    run_profile(tmp_path, [*generate_crawl(600), {"text": ""}, {"text": "word " * 9000}])
    open_profile_report(page, tmp_path / "profile")
    configure_check(page, "word_count")
    page.locator("#min").press("Home")
    page.locator("#max").press("End")
    expect(page.locator("#effect")).to_contain_text("Of the 0 that fail it")


def test_displays_documents_newly_stopped_by_threshold(page, profile_directory, crawl_file):
    open_profile_report(page, profile_directory)
    configure_check(page, "word_count", min=50, max=100_000)
    expect(page.locator("#effect")).to_contain_text("It does not change")
    configure_check(page, "word_count", min=200)
    page.click("#more-examples")
    records = {record["doc_id"]: record for record in read_jsonl(crawl_file)}
    gate = Gate(QualityPolicy().with_min_words(0))
    word_counts = {
        verdict.doc_id: verdict.word_count
        for verdict in map(gate.judge, records.values())
        if verdict.action.kept
    }
    failing_ids = [doc_id for doc_id, word_count in word_counts.items() if word_count < 200]
    # `too_short` already stops the others.
    newly_stopped_ids = [doc_id for doc_id in failing_ids if word_counts[doc_id] >= 50]
    expect(page.locator("#effect")).to_contain_text(
        f"This threshold newly stops {len(newly_stopped_ids)} ("
    )
    for css_class, expected_ids in (
        ("kept", word_counts.keys() - failing_ids),
        ("alone", failing_ids),
    ):
        captions = (
            page.locator(f"#examples .{css_class}").first.locator(".meta").all_text_contents()
        )
        displayed_ids = [caption.split()[-1] for caption in captions]
        assert set(displayed_ids) <= set(expected_ids)
        assert [abs(word_counts[doc_id] - 200) for doc_id in displayed_ids] == sorted(
            abs(word_counts[doc_id] - 200) for doc_id in expected_ids
        )[:20]
    article = page.locator("#examples .alone article").first
    article.get_by_role("button", name="Read it all").click()
    assert article.locator(".text").text_content() == records[displayed_ids[0]]["text"]
    counts_by_source = Counter(records[doc_id]["source"] for doc_id in failing_ids)
    rows = get_source_rows(page)
    assert {row[0]: int(row[3]) for row in rows} == counts_by_source
    assert [int(row[3]) for row in rows] == sorted(counts_by_source.values(), reverse=True)

    configure_check(page, "word_count", action="flag")
    expect(page.locator("#effect")).to_contain_text("This threshold newly flags")
    expect(page.locator("#examples .alone h3").first).to_contain_text("Flagged only by this check")


def test_lists_all_sources_and_counts_duplicates(page, tmp_path):
    records = [
        record | {"source": f"s{index}.example"} for index, record in enumerate(generate_crawl(30))
    ]
    records += [record | {"doc_id": f"copy-{record['doc_id']}"} for record in records[:12]]
    policy_path = tmp_path / "policy.yaml"
    policy_path.write_text("duplicates: {scope: none, near: {action: pass}}")
    run_profile(tmp_path, records, "--policy", policy_path)
    open_profile_report(page, tmp_path / "profile")
    page.get_by_role("button", name="Show all 30").click()
    expect(page.locator("#sources tr")).to_have_count(30)
    configure_check(page, "duplicates")
    expect(page.locator("#examples .alone h3").first).to_have_text("Exact duplicate")
    expect(page.locator("#estimate")).to_be_hidden()
    manifest = run_cli_json(
        "filter", tmp_path / "a.jsonl", "--policy", policy_path, "--out", tmp_path / "f"
    )
    assert get_action_counts(page).items() <= manifest["counts"].items()


@pytest.mark.parametrize("document_count", [1, 300])
def test_every_signal_renders_offline_with_neutral_text(page, tmp_path, document_count):
    input_path = write_jsonl(tmp_path / "a.jsonl", generate_crawl(document_count))
    report = run_cli_json("profile", input_path, "--out", tmp_path, "--language", "en")
    requests, console_messages = [], []
    page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
    page.on("console", lambda message: console_messages.append(message.text))
    open_profile_report(page, tmp_path)
    rendered_views = page.evaluate(
        """[...document.querySelectorAll("nav button")].map((button) => {
            button.click();
            return [button.name, plot.innerHTML, document.body.innerText];
        })"""
    )
    gates = set(Gates.model_fields) - {"domains"} | {"low_quality", "duplicates", "cleaning"}
    assert {name for name, _, _ in rendered_views} == set(report["signals"]) | gates
    for name, plot, text in rendered_views:
        expected_substrings = ("<rect", 'class="micro"', 'class="macro"', name)
        assert name in gates or all(substring in plot for substring in expected_substrings)
        assert not re.search(r"NaN|undefined|null|Infinity|\bbad\b", plot + text)
    expect(page.locator("#skipped li")).to_contain_text(list(report["skipped"]))
    assert (requests, console_messages) == (["file"], [])


def test_corpus_text_is_escaped(page, tmp_path):
    xss_payload = "</script><img src=x onerror=document.title='hit'><!-- {{ 7*7 }}"
    input_path = tmp_path / "<b onclick=x>.jsonl"
    input_path.write_text(
        json.dumps({"doc_id": xss_payload, "source": xss_payload, "text": xss_payload + "\ud800"})
    )
    (tmp_path / "lenient.yaml").write_text(LENIENT_POLICY)
    run_cli(
        "profile",
        input_path,
        "--out",
        tmp_path,
        "--language",
        "any",
        "--policy",
        tmp_path / "lenient.yaml",
    )
    open_profile_report(page, tmp_path)
    expect(page.locator("article .text").first).to_contain_text(xss_payload)
    expect(page.locator("article .meta").first).to_contain_text(xss_payload)
    expect(page.locator("h1")).to_contain_text(input_path.name)
    expect(page.locator("img, b")).to_have_count(0)


def test_fits_narrow_viewport(page, profile_directory):
    page.set_viewport_size({"width": 400, "height": 800})
    open_profile_report(page, profile_directory)
    configure_check(page, "duplicate_paragraph_char_ratio", max=0.01)
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
