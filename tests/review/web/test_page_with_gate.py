"""The review page on the outputs of a real worker, for documents with several versions."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.kafka_client import Message
from tests.support.review import make_text_with_word
from tests.support.review_page import (
    CARD,
    flush_decisions,
    open_queue,
    run_cli_in_thread,
    wait_until_decidable,
)

BLOCKED_PAGE = (
    "Access denied. Please verify that you are a human to continue. Enable JavaScript and cookies, "
    "and complete the security check to access this website."
)


@pytest.fixture(scope="module")
def send_to_gate(review_server):
    """A function that has a real worker judge documents, keyed by their doc_id."""
    review_topics, _ = review_server
    with review_topics.start_gate_worker() as worker:
        sent_count = 0

        def send_documents(*documents):
            nonlocal sent_count
            messages = [Message(document, document["doc_id"]) for document in documents]
            sent_count += len(review_topics.produce_inputs(messages))
            worker.wait_for_delivery(sent_count)

        yield send_documents


def test_release_all_leaves_out_a_blocked_page(review_server, send_to_gate, page):
    review_topics, url = review_server
    article = {"doc_id": "article", "source": "blocked", "text": make_text_with_word("gannet")}
    send_to_gate(article)
    send_to_gate(
        {**article, "text": BLOCKED_PAGE}, {**article, "doc_id": "brief", "text": "Brief."}
    )
    open_queue(page, url, "blocked", 2, view="reject")
    page.keyboard.press("Shift+R")
    expect(page.get_by_role("dialog")).to_contain_text(
        re.compile(r"Release 1 document\?.*leaves out 1 document whose previous", re.DOTALL)
    )
    page.keyboard.type("Short pages are fine\n")
    expect(page.locator(".toast.waiting")).to_be_visible()
    flush_decisions(page)
    arguments = "--from", "reject", "--source", "blocked", "--yes", *review_topics.options
    assert "Leaving out 1 " in run_cli_in_thread("review", "release", *arguments).stderr
    indexed_texts = [
        (message.key, message.json["text"])
        for message in review_topics.read("index")
        if message.value and message.json.get("source") == "blocked"
    ]
    assert sorted(indexed_texts) == [(b"article", article["text"]), (b"brief", "Brief.")]

    page.get_by_role("button", name="previous version kept 1").click()
    page.keyboard.press("Shift+R")
    expect(page.get_by_role("dialog")).to_contain_text("Each replaces the previous version")


def test_failed_fetches_are_found_by_their_source(review_server, send_to_gate, page):
    review_topics, url = review_server
    documents = [
        {
            "doc_id": f"down-{index}",
            "url": f"https://down.example/{index}",
            "text": make_text_with_word("tern"),
        }
        for index in range(3)
    ]
    send_to_gate(*({**document, "warc_http_status": 200} for document in documents))
    send_to_gate(*({**document, "warc_http_status": 503} for document in documents))
    open_queue(page, url, "down.example", 3, view="reject")
    expect(page.locator("#url")).to_contain_text("https://down.example/")
    arguments = "--source", "down.example", "--yes", *review_topics.options
    assert "Removed 3 of 3 documents" in run_cli_in_thread("review", "remove", *arguments).stdout
    assert not [doc_id for doc_id in review_topics.read_indexed_doc_ids() if "down-" in doc_id]


def test_history_of_a_masked_id_shows_one_decision_applied_again(review_server, send_to_gate, page):
    review_topics, url = review_server
    document = {
        "doc_id": f"card {CARD}",
        "source": "again",
        "text": make_text_with_word("skua", 5),
    }
    send_to_gate(document)
    masked_id = open_queue(page, url, "again", 1)
    assert masked_id.startswith("card [card]#")
    page.get_by_role("button", name="History").click()
    expect(page.locator("#lookup-state")).to_have_text("It is in quarantine.")
    page.keyboard.press("Escape")
    wait_until_decidable(page)
    page.keyboard.type("nA good text\nr")
    flush_decisions(page)
    send_to_gate(document)

    page.keyboard.press("l")
    page.get_by_role("button", name=masked_id).click()
    expect(page.locator("#events li")).to_have_text(
        [
            re.compile("^quarantine by the gate"),
            re.compile("^pass by data-team.*A good text$"),
            re.compile("^pass by the gate.*The decision by data-team was applied again.$"),
        ]
    )
    assert CARD not in page.content()
    arguments = "--doc-id", document["doc_id"], *review_topics.options[:-2]
    assert len(json.loads(run_cli_in_thread("audit", "--json", *arguments).stdout)["events"]) == 3
