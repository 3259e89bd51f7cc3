"""The review page in headless Chromium, against a real Kafka broker."""

import re

import pytest
from playwright.sync_api import expect

from stream_gate import Gate
from tests.support.corpora import generate_crawl
from tests.support.kafka_client import Message
from tests.support.review_page import (
    CARD,
    expect_document_visible,
    open_queue,
    read_topic_verdicts,
    sign_in,
    wait_until_decidable,
)
from tests.support.server_utils import wait_until
from tests.support.texts import PAGE, PARAGRAPHS
from tests.support.worker import WorkerProcess

# Returns the ids of the controls that overflow their footer, or whose label overflows them.
FIND_CLIPPED_SCRIPT = """(controls) => controls.filter((control) => {
  const [box, footer] = [control, control.closest("footer")].map((e) => e.getBoundingClientRect());
  const isOutside = box.left < footer.left || box.right > footer.right;
  return box.width && (isOutside || control.scrollWidth > control.clientWidth);
}).map(({ id }) => id)"""
XSS_PAYLOAD = "<script>ran=1</script><img src=x onerror='ran=1'><svg onload='ran=1'>\"'"


def test_keyboard_release_end_to_end_executes_no_injected_script(review_server, page, tmp_path):
    review_topics, url = review_server
    policy_path = tmp_path / "policy.yaml"
    policy_path.write_text("gates: {too_long: {max_word_count: 60, action: quarantine}}")
    prose = next(document["text"] for document in generate_crawl(20) if document["kind"] == "prose")
    document = {
        "doc_id": XSS_PAYLOAD,
        "source": XSS_PAYLOAD,
        "url": " JavaScript:ran=1",
        "text": (
            f"Privacy policy\nHome\nSign in\nContact us\nSkip to content\n{prose}\n{XSS_PAYLOAD}"
        ),
    }
    review_topics.produce_inputs([Message(document, "hostile")])
    with WorkerProcess(
        review_topics.kafka.address, review_topics.prefix, "--policy", policy_path
    ) as worker:
        worker.wait_for_delivery(1)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", lambda dialog: requests.append(dialog.message))

    sign_in(page, url + "#issue=too_long")
    expect_document_visible(page, XSS_PAYLOAD)
    expect(page.locator("#text")).to_contain_text(XSS_PAYLOAD)
    expect(page.locator("#text del").first).to_contain_text("Privacy policy")
    expect(page.locator("#issues")).to_contain_text("max 60")
    page.get_by_text("JavaScript:ran=1").click()
    assert page.locator("a:not(#link), body script, svg, img:not(h1 img)").count() == 0
    # Trusted Types would block it even if the page assigned `innerHTML`.
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("text => { document.body.innerHTML = text }", XSS_PAYLOAD)

    page.keyboard.press("n")
    page.keyboard.type("<b>x-ray reads well</b>\n")
    expect(page.locator("#release")).to_be_enabled()
    page.keyboard.press("r")
    expect(page.locator("#toasts")).to_contain_text(f"Releasing {XSS_PAYLOAD}")
    [released_message] = wait_until(
        lambda: [message for message in review_topics.read("pass") if message.key == b"hostile"],
        "the release",
    )
    verdict = released_message.json.pop("stream_gate")
    assert document.items() <= released_message.json.items()
    assert (verdict["action"], verdict["issues"][0]["code"]) == ("pass", "too_long")
    review = verdict["review"]
    assert (review["reviewer"], review["note"]) == ("data-team", "<b>x-ray reads well</b>")
    assert page.evaluate("window.ran") is None
    assert [request_url for request_url in requests if not request_url.startswith(url)] == []


def test_undo_skip_double_click_and_tab_close(review_server, page):
    review_topics, url = review_server
    for doc_id in ("undone", "skipped", "clicked", "closed", "last"):
        review_topics.produce_with_verdicts(
            [{"doc_id": doc_id, "source": "keys", "url": "https://example.com/a", "text": "."}]
        )
    page.clock.install()
    sign_in(page, url + "#source=keys")
    expect(page.locator("#matching")).to_have_text("5 documents")
    expect(page.locator("#url a")).to_have_attribute("href", "https://example.com/a")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)

    for expected_doc_id, key in [
        ("undone", "x"),
        ("skipped", "u"),
        ("undone", "j"),
        ("skipped", "s"),
    ]:
        assert wait_until_decidable(page) == expected_doc_id
        page.keyboard.press(key)
    assert wait_until_decidable(page) == "clicked"
    page.locator("#reject").dblclick(delay=150)
    page.clock.run_for(5000)
    expect(page.locator("#matching")).to_have_text("4 documents")
    assert wait_until_decidable(page) == "closed"
    page.keyboard.press("x")
    page.goto("about:blank")
    wait_until(
        lambda: len(read_topic_verdicts(review_topics, "reject", "keys")) >= 2, "both rejections"
    )
    assert sorted(read_topic_verdicts(review_topics, "reject", "keys")) == ["clicked", "closed"]


def test_search_pagination_and_bulk_decision(review_server, page):
    review_topics, url = review_server
    texts = ["An otter swims."] * 120 + ["A heron waits."] * 5
    documents = [
        {"doc_id": f"b{index}", "source": "bulk", "text": text} for index, text in enumerate(texts)
    ]
    review_topics.produce_with_verdicts(documents)
    page.clock.install()
    sign_in(page, url)
    page.get_by_role("button", name="bulk 125").click()
    page.keyboard.press("/")
    page.keyboard.type("Otter\n")
    expect(page.locator("#matching")).to_have_text("120 documents")
    page.get_by_role("listbox").get_by_role("option").last.scroll_into_view_if_needed()
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(100)

    page.keyboard.press("Shift+R")
    expect(page.get_by_role("dialog")).to_contain_text("Release 120 documents?")
    review_topics.produce_with_verdicts(
        [{"doc_id": "late", "source": "bulk", "text": "An otter, after the count."}]
    )
    page.get_by_role("dialog").get_by_role("button", name="Release").click()
    expect(page.locator("#toasts")).to_contain_text("Releasing 120 documents")
    page.clock.run_for(5000)
    expect_document_visible(page, "late")
    assert sorted(read_topic_verdicts(review_topics, "pass", "bulk")) == sorted(
        document["doc_id"] for document in documents[:120]
    )


def test_verdicts_can_be_overridden(review_server, page):
    review_topics, url = review_server
    rejected_documents = [
        {"doc_id": f"r{index}", "source": "wrong", "text": f"Word{index} here."}
        for index in range(3)
    ]
    failed_fetch = {
        "doc_id": "wall",
        "source": "wrong",
        "text": ".",
        "verdict": {"keeps_previous": True},
    }
    review_topics.produce_with_verdicts([*rejected_documents, failed_fetch], "reject")
    review_topics.produce_with_verdicts(
        [{"doc_id": "marked", "source": "wrong", "text": "On its way."}], "flag"
    )

    def submit_override(note):
        page.get_by_placeholder("Why?").fill("   ")
        page.keyboard.press("Enter")
        expect(page.locator("dialog[open] #bulk-note:invalid")).to_be_visible()
        page.get_by_placeholder("Why?").fill(note)
        page.keyboard.press("Enter")
        expect(page.locator(".toast.waiting")).to_be_visible()
        page.clock.run_for(5000)

    page.clock.install()
    sign_in(page, url + "#view=reject&source=WWW.Wrong")
    expect(page.locator("#matching")).to_have_text("4 documents")
    page.get_by_label("Search").fill("word1")
    expect(page.locator("#matching")).to_have_text("1 document")
    expect_document_visible(page, "r1")
    expect(page.locator("#link")).to_have_attribute("href", "#view=reject&id=r1")
    page.locator("#release").click()
    submit_override("A good page")
    expect(page.locator("#toasts")).to_contain_text("Released r1")

    page.keyboard.press("l")
    page.get_by_label("Document id").fill("r1")
    page.keyboard.press("Enter")
    expect(page.locator("#events li")).to_contain_text(["reject by the gate", "A good page"])
    page.get_by_role("button", name="Open").click()
    expect(page.locator("#reject")).to_be_enabled()
    assert wait_until_decidable(page) == "r1"
    page.keyboard.press("x")
    submit_override("My mistake")
    expect(page.locator("#toasts")).to_contain_text("Rejected r1")
    review = read_topic_verdicts(review_topics, "reject", "wrong")["r1"]["review"]
    assert (review["reviewer"], review["note"]) == ("data-team", "My mistake")

    page.get_by_role("button", name="Rejected").click()
    page.get_by_role("button", name="previous version kept 1").click()
    expect_document_visible(page, "wall")
    page.get_by_role("button", name="Remove from the index").click()
    submit_override("The site has closed")
    expect(page.locator("#toasts")).to_contain_text("Removed wall")
    index_entries = [
        (message.key, bool(message.value))
        for message in review_topics.read("index")
        if message.key in (b"r1", b"wall")
    ]
    assert sorted(index_entries, key=lambda entry: entry[0]) == [
        (b"r1", True),
        (b"r1", False),
        (b"wall", False),
    ]

    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_role("button", name="Flagged").click()
    expect_document_visible(page, "marked")
    expect(page.get_by_label("Source", exact=True)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_removed_text_is_named_and_can_be_hidden(review_server, page):
    review_topics, url = review_server
    # The card number in the content quarantines the page.
    linked_paragraph = f"{PARAGRAPHS[1]} See [the map](https://example.com/map). Use card {CARD}."
    text = f"Shop with card {CARD}\n{PAGE.replace(PARAGRAPHS[1], linked_paragraph)}"
    verdict = Gate().judge(text)
    review_topics.produce_inputs(
        [Message({"doc_id": "page", "source": "cut", "text": text}, "cut")]
    )
    with WorkerProcess(review_topics.kafka.address, review_topics.prefix) as worker:
        worker.wait_for_delivery(1)

    sign_in(page, url + "#source=cut")
    expect_document_visible(page, "page")
    word_count = verdict.removed["site_boilerplate"]
    expect(page.locator("#removed")).to_have_text(f"site_boilerplate: {word_count} words")
    first_removal = page.locator("#text del").first
    expect(first_removal).to_have_attribute("data-label", "site_boilerplate")
    expect(first_removal).to_contain_text("Shop with card [card]")
    assert page.text_content("#text") == text.replace(CARD, "[card]")
    page.keyboard.press("b")
    assert page.inner_text("#text").strip() == verdict.clean_text.replace(CARD, "[card]")


def test_every_control_is_usable_at_any_width(review_server, page):
    review_topics, url = review_server
    document = {"doc_id": "wide", "source": "widths", "text": f"Pay with card {CARD} today."}
    review_topics.produce_with_verdicts([{**document, "verdict": {"keeps_previous": True}}])
    open_queue(page, url, "widths", 1)
    page.get_by_role("button", name="Reveal").focus()
    page.keyboard.press("Space")
    expect(page.locator("#sensitive code")).to_have_text(CARD)

    for width in (1920, 1366, 1280, 1201, 1024, 960, 901, 768, 375):
        page.set_viewport_size({"width": width, "height": 700})
        page.locator("#actions").scroll_into_view_if_needed()
        for name in ("note", "remove", "release-unredacted", "skip", "reject", "release"):
            expect(page.locator(f"#{name}")).to_be_in_viewport(ratio=0.99)
        assert page.locator("footer :is(button, input)").evaluate_all(FIND_CLIPPED_SCRIPT) == []
        assert page.locator("#note").bounding_box()["width"] >= 180
        assert page.evaluate("document.documentElement.scrollWidth") == width

    page.evaluate("scrollTo(0, 0)")  # At this width, the document is below the list.
    expect(page.locator("#release")).to_be_disabled()
    page.keyboard.press("x")
    expect(page.locator("#toasts")).to_have_text(
        re.compile("^Nothing was decided: .* not on the screen")
    )
    expect(page.locator("#doc-id")).to_be_in_viewport()
