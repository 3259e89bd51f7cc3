"""Browser tests of the profile page's inputs, links, axes, examples and table of sources."""

import random

import pytest
from playwright.sync_api import expect

from stream_gate import Gate
from stream_gate.jobs.profile.page import data
from stream_gate.policy.blocks import Gates
from tests.support.commands import run_cli, run_cli_json
from tests.support.corpora import generate_crawl
from tests.support.noisy_texts import generate_passage
from tests.support.profile_page import (
    configure_check,
    fill_approval_form,
    get_approve_command,
    get_source_rows,
    open_profile_report,
    run_profile,
)

APPROVAL_OPTIONS = "--approver", "data-team@example.com", "--evidence", "A test."


def get_thresholds(page):
    fill_approval_form(page)
    command = get_approve_command(page)
    return [command[index + 1] for index, word in enumerate(command) if word == "--threshold"]


def test_ticking_after_typing_enables_threshold(page, profile_directory):
    open_profile_report(page, profile_directory)
    for signal, target in (("numbers_ratio", "#use"), ("boilerplate_ratio", "#use-row")):
        configure_check(page, signal)
        page.fill("#max-value", "0.12")
        page.click(target)
        expect(page.locator("#use")).to_be_checked()
    assert get_thresholds(page) == ["numbers_ratio:max=0.12", "boilerplate_ratio:max=0.12"]
    page.fill("#max-value", "0.2")
    page.click("#use")
    assert get_thresholds(page) == ["numbers_ratio:max=0.12"]
    page.press("#use", "Space")
    assert get_thresholds(page) == ["numbers_ratio:max=0.12", "boilerplate_ratio:max=0.2"]


def test_invalid_or_rounded_bound_is_reported(page, profile_directory):
    open_profile_report(page, profile_directory)
    message = page.locator("#bound-message")
    configure_check(page, "numbers_ratio", max=0.123456)
    expect(message).to_have_text("0.123456 was rounded to 0.1235.")
    for text, reason in (("15", "Write 15% as 0.15"), ("-1", "not a ratio"), ("", "a number")):
        configure_check(page, "numbers_ratio", max=text)
        expect(message).to_contain_text("max is still 0.1235")
        expect(message).to_contain_text(reason)
    configure_check(page, "word_count", min=60, max=300)
    expect(message).to_be_empty()
    configure_check(page, "word_count", min=400)
    expect(message).to_contain_text("min 400 would be above max 300")
    assert get_thresholds(page) == ["numbers_ratio:max=0.1235", "word_count:min=60,max=300"]


def test_thresholds_of_approved_policy_carry_over(page, profile_directory, tmp_path):
    specs = ["word_count:min=80,max=900", "numbers_ratio:max=0.047619,action=flag"]
    skipped_spec = "stopword_ratio:min=0.1"
    run_cli(
        *("approve", profile_directory / "candidate_policies.yaml", *APPROVAL_OPTIONS),
        *("--out", tmp_path / "old.yaml"),
        *(f"--threshold={spec}" for spec in [*specs, skipped_spec]),
    )
    options = "--policy", tmp_path / "old.yaml", "--min-words", 70
    run_profile(tmp_path, generate_crawl(30), *options, language="any")
    open_profile_report(page, tmp_path / "profile")
    assert get_thresholds(page) == ["word_count:min=70,max=900", specs[1]]
    expect(page.locator("#policy-notice")).to_contain_text(
        f"{skipped_spec}, because it needs a language pack"
    )
    result = run_cli_json(
        *("approve", tmp_path / "profile/candidate_policies.yaml", *APPROVAL_OPTIONS),
        *("--out", tmp_path / "new.yaml", "--threshold", specs[0]),
    )
    messages = {warning["code"]: warning["message"] for warning in result["warnings"]}
    assert messages["thresholds_dropped"].endswith(f"lacks: {specs[1]}, {skipped_spec}.")


def test_link_reports_settings_that_it_cannot_apply(page, profile_directory):
    open_profile_report(page, profile_directory)
    expect(page.locator("#link-notice")).to_be_hidden()
    reasons = {
        "threshold=diacritic_ratio:min=0.1": "this profile skipped it, because the pack",
        "threshold=numbers_ratio:max=15": "15 is not a ratio",
        "threshold=word_count:min=80": "it needs max",
        "gate=gone:min=1": "this profile has no gone",
        "gate=too_short:action=no": "action=no is not allowed",
        "cleaning=menus=off": "not a kind of noise",
        "threshold=boilerplate_ratio:max=0.123456": "rounded to max=0.1235",
    }
    page.goto(f"{page.url}#{'&'.join(reasons)}")
    expect(page.locator("#link-problems li")).to_contain_text(list(reasons.values()))
    expect(page.locator("#link-notice")).to_be_in_viewport()
    assert get_thresholds(page) == ["boilerplate_ratio:max=0.1235"]


def test_axis_fits_chunks(page, tmp_path):
    rng = random.Random(0)
    run_profile(tmp_path, [{"text": generate_passage(rng, count)} for count in range(32, 200, 4)])
    open_profile_report(page, tmp_path / "profile")
    configure_check(page, "word_count")
    labels = page.locator("#plot .tick + text").all_text_contents()
    assert 100 <= max(int(label.replace(",", "")) for label in labels) <= 200
    configure_check(page, "too_long")
    max_word_count = Gates().too_long.max_word_count
    expect(page.locator("#plot")).to_contain_text(f"max {max_word_count:,} →")
    expect(page.locator("#max-value")).to_have_value(str(max_word_count))


@pytest.mark.parametrize("preview_count", [0, 1000])
def test_examples_are_nearest_and_have_full_ids(page, tmp_path, monkeypatch, preview_count):
    for name in ("MAX_TOTAL_TEXT_CHARS", "_EXAMPLES_PER_STEP"):
        monkeypatch.setattr(data, name, 0)
    monkeypatch.setattr(data, "MAX_PREVIEW_COUNT", preview_count)
    monkeypatch.setattr(data, "_EXAMPLES_PER_SIDE", 1)
    records = [
        record | {"doc_id": f"https://docs.example/{'section/' * 30}{record['doc_id']}"}
        for record in generate_crawl(150)
    ]
    run_profile(tmp_path, records)
    verdicts = Gate().judge_batch(records)
    word_counts = {item.doc_id: item.word_count for item in verdicts if item.action.kept}
    open_profile_report(page, tmp_path / "profile")
    configure_check(page, "too_short", min=250)
    for css_class, expected_counts in (
        ("kept", sorted(count for count in word_counts.values() if count >= 250)),
        ("alone", sorted((count for count in word_counts.values() if count < 250), reverse=True)),
    ):
        panel = page.locator(f"#examples .{css_class}")
        ids = [caption.split()[-1] for caption in panel.locator(".meta").all_text_contents()]
        assert [word_counts[doc_id] for doc_id in ids[:3]] == expected_counts[:3]
        expect(panel.locator(".text")).to_have_count(3)
        assert panel.locator(".meta").first.evaluate("box => box.scrollWidth <= box.clientWidth")
    assert ("does not include" in page.text_content("#examples")) == (preview_count == 0)


def test_sources_can_be_sorted_and_searched(page, tmp_path):
    records = generate_crawl(78)
    sources = [f"s{number}.example" for number in range(1, 13) for _ in range(number)]
    run_profile(tmp_path, [a | {"source": b} for a, b in zip(records, sources, strict=True)])
    open_profile_report(page, tmp_path / "profile")

    def sort_by(title, column):
        page.locator("#source-columns").get_by_role("button", name=title).click()
        return [row[column] for row in get_source_rows(page)]

    assert sort_by("Source", 0) == [f"s{number}.example" for number in range(1, 9)]
    assert sort_by("Documents", 1) == list(map(str, range(12, 4, -1)))
    assert sort_by("Documents", 1) == list(map(str, range(1, 9)))
    kept_percents = [float(text[:-1]) for text in sort_by("Kept", 2)]
    assert kept_percents == sorted(kept_percents) != kept_percents[::-1]
    page.fill("#source-search", "S1")
    configure_check(page, "too_short", min=300)
    assert {row[0] for row in get_source_rows(page)} == {f"s{n}.example" for n in (1, 10, 11, 12)}
    page.fill("#source-search", "missing")
    expect(page.locator("#no-sources")).to_be_visible()


@pytest.mark.parametrize("width", [400, 1440])
def test_opened_signal_is_scrolled_into_view(page, profile_directory, width):
    page.set_viewport_size({"width": width, "height": 700})
    open_profile_report(page, profile_directory)
    page.click("#more-examples")
    page.locator("#examples article").last.scroll_into_view_if_needed()
    expect(page.locator("#name")).not_to_be_in_viewport()
    last_signal = page.locator("#signals button").last
    last_signal.click()
    for selector in ("#name", "#plot"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    if width == 1440:
        page.reload()
        expect(last_signal).to_be_in_viewport()
