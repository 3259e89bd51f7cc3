"""The page submits only the intended decisions, and reports their status accurately."""

import random
import re

import pytest
from playwright.sync_api import expect

from tests.support.kafka_client import Message
from tests.support.review_page import (
    TOKENS,
    advance_clock_until,
    expect_document_visible,
    flush_decisions,
    open_queue,
    quarantine_documents,
    read_topic_verdicts,
    run_cli_in_thread,
    wait_until_decidable,
)


def test_shortcuts_are_independent_of_focus_and_caps_lock(review_server, page):
    review_topics, url = review_server
    quarantine_documents(review_topics, "focus", 4)
    first_doc_id = open_queue(page, url, "focus", 4)
    page.locator("#reject").click()
    second_doc_id = wait_until_decidable(page)
    for key in ("Space", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("document.querySelector('article').scrollTop") > 0
    page.get_by_role("button", name=re.compile("^focus")).focus()
    page.keyboard.press("Space")
    assert "source=focus" in page.url
    page.get_by_label("Order").focus()
    page.keyboard.press("j")
    assert wait_until_decidable(page) != second_doc_id

    page.locator("body").dispatch_event("keydown", {"key": "r", "shiftKey": True})
    expect(page.get_by_role("dialog")).to_contain_text("Release 3 documents?")
    page.keyboard.press("Escape")
    flush_decisions(page)
    assert (
        list(read_topic_verdicts(review_topics, "reject", "focus")),
        read_topic_verdicts(review_topics, "pass", "focus"),
    ) == ([first_doc_id], {})


def test_a_loading_document_inherits_no_note_or_decision(review_server, page):
    review_topics, url = review_server
    quarantine_documents(review_topics, "slow", 2)
    first_doc_id = open_queue(page, url, "slow", 2)
    page.route("**/api/documents/*", lambda route: None)
    page.get_by_placeholder("Add a note").fill("Only for the first")
    with page.expect_request("**/api/documents/*"):
        page.locator("#release").click()
    page.keyboard.press("r")
    expect(page.locator("#toasts")).to_contain_text("Nothing was decided")
    expect(page.get_by_placeholder("Add a note")).to_have_value("")
    page.unroute_all()
    flush_decisions(page)
    notes = {
        doc_id: verdict["review"]["note"]
        for doc_id, verdict in read_topic_verdicts(review_topics, "pass", "slow").items()
    }
    assert notes == {first_doc_id: "Only for the first"}


def test_a_decision_is_bound_to_its_reviewer(review_server, page):
    review_topics, url = review_server
    quarantine_documents(review_topics, "names", 2)
    open_queue(page, url, "names", 2)
    page.keyboard.press("r")
    second_doc_id = wait_until_decidable(page)
    page.evaluate("token => { sessionStorage.token = token }", TOKENS["search-team"])
    flush_decisions(page)
    expect(page.locator("#failures")).to_contain_text("data-team made this decision")
    expect(page.locator("#reviewer")).to_have_text("Reviewing as search-team")

    wait_until_decidable(page)
    page.keyboard.press("r")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    reviewer_by_doc_id = {
        doc_id: verdict["review"]["reviewer"]
        for doc_id, verdict in read_topic_verdicts(review_topics, "pass", "names").items()
    }
    assert reviewer_by_doc_id == {second_doc_id: "search-team"}


def test_an_interrupted_bulk_decision_reports_progress_and_can_be_retried(review_server, page):
    review_topics, url = review_server
    doc_ids, post_requests = quarantine_documents(review_topics, "cut", 520), []

    def abort_second_request(route):
        post_requests.append(route)
        (route.abort if len(post_requests) == 2 else route.continue_)()

    open_queue(page, url, "cut", 520)
    page.route("**/api/decisions", abort_second_request)
    page.keyboard.press("Shift+R")
    page.get_by_role("dialog").get_by_role("button", name="Release").click()
    expect(page.locator("#toasts")).to_contain_text("Releasing 520 documents")
    flush_decisions(page)
    expected_message = re.compile("Not confirmed: 20 documents.*Released 500 documents")
    expect(page.locator("#failures")).to_contain_text(expected_message)
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#matching")).to_have_text("0 documents")
    expect(page.locator("#failures")).to_be_hidden()
    assert sorted(read_topic_verdicts(review_topics, "pass", "cut")) == doc_ids


def test_an_open_document_is_marked_when_it_is_decided_replaced_or_deleted(review_server, page):
    review_topics, url = review_server
    quarantine_documents(review_topics, "marks", 3)
    first_doc_id = open_queue(page, url, "marks", 3)
    run_cli_in_thread("review", "reject", first_doc_id, "--reviewer", "ops", *review_topics.options)
    expect(page.locator("#remark")).to_contain_text("Already rejected by ops")
    page.keyboard.press("r")
    expect(page.locator("#toasts")).to_contain_text("“Release” does not apply here")

    page.keyboard.press("s")
    review_topics.produce_inputs(
        [Message({"text": "Version 2."}, doc_id := wait_until_decidable(page))]
    )
    expect(page.locator("#remark")).to_contain_text("Replaced by a newer version")
    expect_document_visible(page, doc_id)
    review_topics.produce_inputs([Message(None, doc_id)])
    expect(page.locator("#empty")).to_contain_text("This document is gone")
    expect(page.locator("#text")).to_be_empty()


def test_two_reviewers_are_given_different_documents(review_server, page, browser):
    review_topics, url = review_server
    quarantine_documents(review_topics, "shared", 70)
    with browser.new_context() as context:
        pages, decided_ids = [page, context.new_page()], []
        for reviewer_page, reviewer in zip(pages, ("data-team", "search-team"), strict=True):
            open_queue(reviewer_page, url, "shared", 70, reviewer)
        for reviewer_page in random.Random(0).choices(pages, k=40):
            decided_ids.append(wait_until_decidable(reviewer_page))
            reviewer_page.keyboard.press("x")
        for reviewer_page in pages:
            flush_decisions(reviewer_page)
    assert len(decided_ids) - len(set(decided_ids)) < 0.05 * len(decided_ids)
    assert read_topic_verdicts(review_topics, "reject", "shared").keys() == set(decided_ids)


def test_a_second_key_press_does_not_decide_the_next_document(review_server, page):
    review_topics, url = review_server
    quarantine_documents(review_topics, "twice", 2)
    first_doc_id = open_queue(page, url, "twice", 2)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.keyboard.press("r")
    expect(page.locator("article:not([aria-busy]) #doc-id")).not_to_have_text(first_doc_id)
    for _ in range(4):
        page.clock.run_for(250)
        page.keyboard.press("r")
    expect(page.locator("#toasts")).to_contain_text("has only just appeared")
    flush_decisions(page)
    assert list(read_topic_verdicts(review_topics, "pass", "twice")) == [first_doc_id]


@pytest.mark.parametrize("change", ["resent", "deleted"])
def test_typing_stays_in_the_note_when_the_document_changes(review_server, page, change):
    review_topics, url = review_server
    quarantine_documents(review_topics, change, 3)
    doc_id = open_queue(page, url, change, 3)
    page.keyboard.type("nThe first part, ")
    if change == "resent":
        review_topics.produce_with_verdicts([{"doc_id": doc_id, "source": change, "text": "New."}])
        advance_clock_until(page, page.locator("#remark", has_text="Replaced by a newer version"))
    else:
        review_topics.produce_inputs([Message(None, doc_id)])
        advance_clock_until(page, page.get_by_text("This document is gone"))
    for word in ("just ", "relax ", "sir"):
        page.keyboard.type(word)
        page.clock.run_for(1500)
    expect(page.locator("#note")).to_be_focused()
    expect(page.locator("#note")).to_have_value("The first part, just relax sir")
    expect(page.locator(".toast")).to_have_count(0)
    page.keyboard.type("\nj")
    assert wait_until_decidable(page) != doc_id
    expect(page.locator("#note")).to_have_value("")


def test_a_deleted_document_leaves_the_page(review_server, page):
    review_topics, url = review_server
    document = {"doc_id": "zebra", "source": "erased", "url": "https://a.example/zebra"}
    review_topics.produce_with_verdicts([{**document, "text": "A private zebra story."}])
    [other_doc_id] = quarantine_documents(review_topics, "erased", 1)
    assert open_queue(page, url, "erased", 2) == "zebra"
    review_topics.produce_inputs([Message(None, "zebra")])
    advance_clock_until(page, page.get_by_text("This document is gone"))
    expect(page.locator("#rows li")).to_have_count(1)
    assert "zebra" not in page.content()
    page.get_by_role("button", name="Open the next one").click()
    expect_document_visible(page, other_doc_id)


def test_both_reviewers_are_told_that_they_share_a_document(review_server, page, browser):
    review_topics, url = review_server
    quarantine_documents(review_topics, "presence", 2)
    doc_id = open_queue(page, url, "presence", 2)
    with browser.new_context() as context:
        colleague_page = context.new_page()
        assert open_queue(colleague_page, url, "presence", 2, "search-team") != doc_id
        colleague_page.keyboard.press("k")
        expect(colleague_page.locator("#remark")).to_have_text("data-team has this document open.")
        advance_clock_until(page, page.get_by_text("search-team has this document open."))
        colleague_page.keyboard.press("j")
        advance_clock_until(page, page.locator("article:has(#remark[hidden])"))


def test_a_bulk_decision_follows_a_search_and_names_each_clash(review_server, page):
    review_topics, url = review_server
    quarantine_documents(review_topics, "clash", 1)
    review_topics.produce_with_verdicts(
        [{"doc_id": f"stoat-{index}", "source": "clash", "text": "A stoat."} for index in range(3)]
    )
    open_queue(page, url, "clash", 4)
    page.route("**/api/queue?*", lambda route: None)  # The list for the search never arrives.
    page.get_by_label("Search").press_sequentially("stoat")
    page.locator("#release-all").click()
    expect(page.get_by_role("dialog")).to_contain_text("Release 3 documents?")
    run_cli_in_thread(
        "review", "reject", "stoat-0", "stoat-2", "--reviewer", "ops", *review_topics.options
    )
    page.locator("#agree").click()
    expect(page.locator(".toast.waiting")).to_be_visible()
    flush_decisions(page)
    assert sorted(
        text.split(" at ")[0] for text in page.locator("#reasons li").all_inner_texts()
    ) == [f"Not released: stoat-{index}. Already rejected by ops" for index in (0, 2)]
    assert list(read_topic_verdicts(review_topics, "pass", "clash")) == ["stoat-1"]


def test_the_document_opens_when_the_server_is_reachable_again(review_server, page):
    review_topics, url = review_server
    quarantine_documents(review_topics, "outage", 2)
    first_doc_id = open_queue(page, url, "outage", 2)
    page.route("**/api/**", lambda route: route.abort())
    page.keyboard.press("j")
    expect(page.locator("#empty")).to_contain_text("cannot be reached")
    page.unroute_all()
    advance_clock_until(page, page.locator("article:not([aria-busy])"))
    assert wait_until_decidable(page) != first_doc_id
    expect(page.get_by_text("cannot be reached").filter(visible=True)).to_have_count(0)
