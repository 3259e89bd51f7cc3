"""Seeded random keys and clicks, with network faults and documents that change."""

import random
from itertools import count

from tests.support.kafka_client import Message
from tests.support.review_page import flush_decisions, open_queue, quarantine_documents
from tests.support.server_utils import wait_until

# Records each decision that the page starts, with what was on the screen at the preceding input.
# It uses only the DOM, and none of the page's own state.
RECORDER_SCRIPT = """
window.decisions = [];
let shown = null;
let latestInput = null;
new MutationObserver((mutations) => {
  const article = document.querySelector("article:not([aria-busy]):not([hidden])");
  const [docId, text] = ["#doc-id", "#text"].map((id) => article?.querySelector(id).textContent);
  const isUnchanged = docId === shown?.docId && text === shown?.text;
  if (!isUnchanged) shown = { docId, text, time: performance.now() };
  for (const node of mutations.flatMap(({ addedNodes }) => [...addedNodes])) {
    if (!node.matches?.(".toast.waiting")) continue;
    decisions.push({ ...latestInput, toast: node.firstChild.textContent });
  }
}).observe(document, { subtree: true, childList: true, attributes: true });
const track = (verb) => {
  const shownMs = performance.now() - shown?.time;
  latestInput = { ...shown, verb, shownMs, isTyping: Boolean(window.isTyping) };
};
addEventListener("keydown", ({ key }) => track({ r: "release", x: "reject" }[key]), true);
addEventListener("click", ({ target }) => track(target.closest("#release, #reject")?.id), true);
"""
ACTIONS = (
    *"rxrxrxjksub",
    "Space",
    "Enter",
    "#release",
    "#reject",
    "note",
    "change",
    "pause",
    "pause",
)


class RandomReviewer:
    def __init__(self, page, review_topics):
        self._page, self._review_topics = page, review_topics
        self._network_rng, self._input_rng = random.Random(1), random.Random(2)
        self._delayed_routes, self._versions = [], count(2)

    def inject_network_fault(self, route):
        self._network_rng.choices(
            [route.continue_, route.abort, lambda: self._delayed_routes.append(route)], [12, 1, 4]
        )[0]()

    def resume_requests(self, probability=1):
        routes, rng = self._delayed_routes, self._input_rng
        while routes and rng.random() < probability:
            routes.pop(rng.randrange(len(routes))).continue_()

    def perform_random_action(self):
        page, rng = self._page, self._input_rng
        action = rng.choice(ACTIONS)
        if action == "note":
            self.type_note(lambda _: None)
        elif action == "change":
            if doc_id := self._get_displayed_doc_id():
                self._change_document(doc_id, is_deletion=rng.random() < 0.5)
        elif action == "pause":
            page.clock.run_for(rng.choice([400, 3000]))
        elif not action.startswith("#"):
            page.keyboard.press(action)
        elif box := page.locator(action).bounding_box():
            page.mouse.click(box["x"] + 9, box["y"] + 9, click_count=rng.choice([1, 1, 2]))
        self.resume_requests(probability=0.6)
        page.clock.run_for(rng.choice([20, 100, 250, 400]))

    def type_note(self, interrupt):
        """Type a note that is full of shortcuts, and call `interrupt` with the doc_id halfway."""
        page = self._page
        if not (doc_id := self._get_displayed_doc_id()):
            return
        page.keyboard.press("n")
        page.evaluate("isTyping = true")
        page.keyboard.type(f"{doc_id} ")
        interrupt(doc_id)
        for word in ("jr ", "sx ", "kr "):
            page.keyboard.type(word)
            page.clock.run_for(400)
        assert page.evaluate("document.activeElement.id") == "note"
        page.evaluate("isTyping = false")
        page.keyboard.press("Enter")

    def type_note_during_change(self, *, is_deletion):
        notice = self._page.locator("#empty:visible, #remark:visible").filter(
            has_text="is gone" if is_deletion else "Replaced"
        )

        def change_and_wait(doc_id):
            self._change_document(doc_id, is_deletion=is_deletion)
            self._poll_until(notice.is_visible)

        # Start with a document that has not changed.
        self._poll_until(lambda: self._page.keyboard.press("s") or self._is_decidable())
        self.type_note(change_and_wait)

    def _is_decidable(self):
        self._page.wait_for_timeout(50)
        return self._get_displayed_doc_id() and self._page.locator("#remark").is_hidden()

    def _poll_until(self, condition):
        def poll():
            self._page.clock.run_for(3000)
            self.resume_requests()
            return condition()

        wait_until(poll, "the page")

    def _get_displayed_doc_id(self):
        return self._page.evaluate(
            "document.querySelector('article:not([aria-busy]):not([hidden]) h2')?.textContent"
        )

    def _change_document(self, doc_id, *, is_deletion):
        if is_deletion:
            self._review_topics.produce_inputs([Message(None, doc_id)])
        else:
            text = f"Version {next(self._versions)}."
            self._review_topics.produce_with_verdicts(
                [{"doc_id": doc_id, "source": "random", "text": text}]
            )


def test_only_a_document_that_was_shown_for_300_ms_is_decided(review_server, page):
    review_topics, url = review_server
    quarantine_documents(review_topics, "random", 80)
    page.add_init_script(RECORDER_SCRIPT)
    open_queue(page, url, "random", 80)
    reviewer = RandomReviewer(page, review_topics)
    page.route("**/api/**", reviewer.inject_network_fault)
    for round_index in range(4):
        for _ in range(40):
            reviewer.perform_random_action()
        reviewer.type_note_during_change(is_deletion=round_index % 2 == 0)
    page.route("**/api/**", lambda route: route.continue_())
    reviewer.resume_requests()
    flush_decisions(page)

    started_decisions = page.evaluate("decisions")
    for decision in started_decisions:
        label = {"release": "Releasing", "reject": "Rejecting"}[decision["verb"]]
        assert decision["toast"] == f"{label} {decision['docId']}…"
        assert decision["shownMs"] >= 300
        assert not decision["isTyping"]
    intended_decisions = {
        (decision["verb"], decision["docId"], decision["text"]) for decision in started_decisions
    }
    committed_decisions = [
        (verb, message.json)
        for verb, topic in (("release", "pass"), ("reject", "reject"))
        for message in review_topics.read(topic)
        if message.value and message.json["source"] == "random"
    ]
    assert committed_decisions
    for verb, record in committed_decisions:
        assert (verb, record["doc_id"], record["text"]) in intended_decisions
        note_words = set(record["stream_gate"]["review"]["note"].split())
        assert note_words <= {record["doc_id"], "jr", "sx", "kr"}
