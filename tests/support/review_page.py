"""Playwright helpers for the review page."""

import re
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.support.commands import run_cli
from tests.support.server_utils import wait_until

CARD = "4539 1488 0343 6467"
TOKENS = {
    "data-team": "a-token-for-the-tests",
    "search-team": "another-token-for-tests",
    "acme-team": "a-limited-token-for-tests",
}
LIMITS = {"acme-team": 'meta.tenant=acme meta.tenant="Acme Labs"'}


def run_cli_in_thread(*arguments):
    """Call `run_cli` in another thread, because Playwright occupies this thread's event loop."""
    with ThreadPoolExecutor() as executor:
        return executor.submit(run_cli, *arguments).result()


def sign_in(page, url=None, name="data-team"):
    if url:
        page.goto(url)
    page.get_by_label("Token").fill(TOKENS[name])
    page.keyboard.press("Enter")


def expect_document_visible(page, doc_id):
    expect(page.locator("article:not([aria-busy]):visible #doc-id")).to_have_text(doc_id)


def wait_until_decidable(page):
    """Advance the page's clock until it accepts a decision, and return the displayed doc_id."""
    doc_id = page.locator("article:not([aria-busy]):visible #doc-id").text_content()
    advance_clock_until(page, page.locator("#release[aria-disabled=false]"), step_ms=350)
    return doc_id


def advance_clock_until(page, locator, step_ms=3000):
    """Advance the page's clock, by default one poll at a time, until `locator` is visible."""
    wait_until(lambda: page.clock.run_for(step_ms) or locator.is_visible(), str(locator))


def flush_decisions(page):
    page.clock.run_for(5000)
    expect(page.locator(".toast", has_text="…")).to_have_count(0)


def quarantine_documents(review_topics, source, count):
    doc_ids = [f"{source}-{index:03}" for index in range(count)]
    documents = [
        {"doc_id": doc_id, "source": source, "text": "A line.\n" * 200} for doc_id in doc_ids
    ]
    review_topics.produce_with_verdicts(documents)
    return doc_ids


def open_queue(page, url, source, count, reviewer="data-team", view="quarantine"):
    """Open the `count` documents from `source` with a fake clock. Return the first doc_id."""
    page.clock.install()
    sign_in(page, f"{url}#view={view}&source={source}", reviewer)
    count_pattern = re.compile(f"^{count} document")
    advance_clock_until(page, page.locator("#matching", has_text=count_pattern))
    return wait_until_decidable(page)


def read_topic_verdicts(review_topics, topic, source):
    """Return the verdicts on `topic` of the documents from `source`, keyed by doc_id."""
    records = (message.json for message in review_topics.read(topic) if message.value)
    return {
        record["doc_id"]: record["stream_gate"]
        for record in records
        if record.get("source") == source
    }
