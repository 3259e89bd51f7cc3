"""Playwright helpers for the profile report page."""

import shlex

from playwright.sync_api import expect

from tests.support.commands import run_cli_json
from tests.support.corpora import write_jsonl


def open_profile_report(page, profile_directory):
    page.goto((profile_directory / "profile_report.html").as_uri())
    expect(page.locator("#kept")).to_contain_text("%")


def configure_check(page, name, action=None, **bounds):
    """Select the gate or signal `name`, enter its `bounds` and set its `action`."""
    page.locator(f'nav button[name="{name}"]').click()
    for bound, value in bounds.items():
        page.fill(f"#{bound}-value", str(value))
        page.press(f"#{bound}-value", "Enter")
    if action:
        page.select_option("#action", action)


def fill_approval_form(page, evidence="Read both sides."):
    page.fill("#approver", "data-team@example.com")
    page.fill("#evidence", evidence)


def get_approve_command(page):
    expect(page.locator("#copy")).to_be_enabled()
    expect(page.locator("#command")).to_contain_text("stream-gate")
    return shlex.split(page.locator("#command").text_content().replace("\\\n", ""))


def get_action_counts(page):
    """Return the document count that the page displays for each action."""
    cells = page.locator("#shares td").all_text_contents()
    return dict(
        zip(cells[::3], (int(count.replace(",", "")) for count in cells[1::3]), strict=True)
    )


def get_source_rows(page):
    """Return the cells of each row that the table of sources displays."""
    return [row.split("\t") for row in page.locator("#sources tr").all_inner_texts()]


def run_profile(directory, records, *extra_options, policy=None, language="en"):
    """Write `records` to a.jsonl in `directory`, profile them, and return the report.

    `policy` is the YAML text of the base policy, which is written to base.yaml.
    """
    directory.mkdir(exist_ok=True)
    input_path = write_jsonl(directory / "a.jsonl", records)
    if policy:
        (directory / "base.yaml").write_text(policy)
        extra_options += "--policy", directory / "base.yaml"
    options = "--out", directory / "profile", "--language", language, *extra_options
    return run_cli_json("profile", input_path, *options)


def approve_and_filter(page):
    """Run the page's command, then `filter` on a.jsonl, in the working directory.

    Return the retention that `approve` predicted, and the counts of `filter`.
    """
    fill_approval_form(page)
    retention = run_cli_json(*get_approve_command(page)[1:], "--overwrite")["retention"]
    filter_options = "--policy", "approved_policy.yaml", "--out", "f", "--overwrite"
    return retention, run_cli_json("filter", "a.jsonl", *filter_options)["counts"]


def assert_counts_agree(page):
    """Assert that the page, `approve` and `filter` give each action the same count. Return them."""
    retention, counts = approve_and_filter(page)
    page_counts, command = get_action_counts(page), get_approve_command(page)
    assert page_counts == {action: counts[action] for action in retention["actions"]}, command
    assert retention["actions"] == {
        action: count / counts["input"] for action, count in page_counts.items()
    }, command
    assert bool(retention["estimate_reasons"]) == ("About" in page.text_content("#kept"))
    return page_counts
