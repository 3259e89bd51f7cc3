// Entry point: queue polling, document loading and command handlers.

import { getJson, hasToken, isTransientError, signOut, tabId } from "./api.js";
import { DECISION_LABELS, confirmDecision } from "./confirm.js";
import { checkDisplayTime } from "./decision_guard.js";
import { $, createButton, formatDocumentCount, formatNumber, setText } from "./dom.js";
import * as filters from "./filters.js";
import { bindCommands } from "./keys.js";
import * as list from "./list.js";
import { openLookup } from "./lookup.js";
import { flushOutbox, removeFailures, pendingIds, submitDecision, showToast, undoDecision } from "./outbox.js";
import { renderDocument, renderEmptyState, renderLoading, renderStatus } from "./document_view.js";
import { toggleRemovedText } from "./text_view.js";

const POLL_INTERVAL_MS = 3000;
const PREFETCH_ROWS = 20;
const MAX_CANDIDATES = 100;
const CONSEQUENCES = {
  release: "go to the pass topic and the index",
  reject: "go to the reject topic, and not be indexed",
  remove: "be removed from the index",
};

let pageCount = 1;
let queue = null;
let reviewer = null;
let [latestLoadId, latestOpenId] = [0, 0];
let shouldResetSelection = true;
/** The displayed document, or null while one is loading. Decisions apply only to this document. */
let currentDocument = null;
/** A function that opens the selected document again, if a transient error prevented it. */
let retryOpen = null;
const draftNotes = new Map();

function resetQueue() {
  [pageCount, shouldResetSelection, queue] = [1, true, null];
  list.setItems([], { resetSelection: true });
  setText("matching", "Reading…");
  for (const name of ["release", "reject"]) $(`${name}-all`).disabled = false;
  loadQueue();
}

async function loadQueue() {
  const [requestId, polledDocument] = [++latestLoadId, currentDocument];
  try {
    const response = await fetchQueue(polledDocument);
    if (requestId !== latestLoadId) return;
    renderQueue(response);
    if (polledDocument && polledDocument === currentDocument) updateDocumentStatus(response.open);
    list.setItems(response.items, { resetSelection: shouldResetSelection });
    shouldResetSelection = false;
    retryOpen?.();
  } catch (error) {
    if (requestId !== latestLoadId) return;
    setText("banner", error.message);
    if (!queue) setText("matching", "No result");
  }
}

async function fetchQueue(polledDocument) {
  const query = { view: filters.getView(), ...filters.getFilter(), order: $("order").value };
  const response = await getJson("queue", { ...query, ...(polledDocument && { open: polledDocument.id, tab: tabId }) });
  for (let page = 1; page < pageCount && response.next; page++) {
    const { items, next } = await getJson("queue", { ...query, start: response.next });
    Object.assign(response, { items: [...response.items, ...items], next });
  }
  return response;
}

function renderQueue(response) {
  [queue, reviewer] = [response, response.reviewer];
  setText("held", formatNumber(queue.held));
  setText("reviewer", `Reviewing as ${queue.reviewer}`);
  setText("limit", queue.limit && `Limited to ${queue.limit}`);
  setText("matching", `${queue.complete ? "" : "At least "}${formatDocumentCount(queue.matching)}`);
  setText("scope", queue.scope);
  $("sign-out").hidden = !hasToken();
  for (const name of ["release", "reject"]) {
    Object.assign($(`${name}-all`), { hidden: !queue.choices.includes(name), disabled: !queue.matching });
  }
  filters.renderFacetCounts(queue.counts);
  const expiryWarning = `${queue.topic} deletes old records even if they have not been reviewed. Set its retention.ms and retention.bytes to -1.`;
  const staleWarning = "Kafka has not been read for a while, so this list may be out of date.";
  setText("banner", queue.stale ? staleWarning : queue.expires && expiryWarning);
}

function loadNextPage() {
  if (!queue?.next) return;
  queue.next = null;
  pageCount += 1;
  loadQueue();
}

async function openDocument(candidates, { isExplicit }) {
  const requestId = ++latestOpenId;
  currentDocument = retryOpen = null;
  // With no document to open, keep what is being typed.
  if (candidates.length) $("note").value = "";
  if (!candidates.length) return renderEmptyState(...getEmptyState());
  renderLoading();
  const [firstId, ...fallbackIds] = candidates.slice(0, MAX_CANDIDATES).map(({ id }) => id);
  const query = { view: filters.getView(), tab: tabId };
  if (!isExplicit && !filters.getFilter().id) query.or = fallbackIds.join();
  try {
    const response = await getJson(`documents/${firstId}`, query);
    if (requestId !== latestOpenId) return;
    list.highlightRow(response.id);
    if (!list.getItemAtOffset(PREFETCH_ROWS)) loadNextPage();
    if (!response.id) return renderEmptyState("Other reviewers have the remaining documents open", "Choose one to open it anyway.");
    renderDocument((currentDocument = response));
    $("note").value ||= draftNotes.get(response.id) ?? "";
  } catch (error) {
    if (requestId !== latestOpenId) return;
    if (error.status === 404) return showDocumentGone();
    const retry = () => openDocument(candidates, { isExplicit });
    if (isTransientError(error)) retryOpen = retry;
    renderEmptyState("This document cannot be shown", error.message, createButton("", retry, "Try again"));
  }
}

/** Render the polled `state` of the current document. It is null if the document was erased or expired. */
function updateDocumentStatus(state) {
  if (state) return renderStatus(Object.assign(currentDocument, state, state.stands !== currentDocument.stands && { choices: [], stands: currentDocument.stands }));
  showDocumentGone();
}

/** Remove the selected document from the page. The next one opens only when the reviewer asks. */
function showDocumentGone() {
  currentDocument = null;
  if (list.selectedItem) list.markSelectedGone();
  renderEmptyState("This document is gone", "It was deleted or replaced, or it has expired.", createButton("", skipDocument, "Open the next one"));
}

function getEmptyState() {
  const { id } = filters.getFilter();
  if (!queue) return ["", ""];
  if (pendingIds.size) return ["That was the last one", "Your decisions are being sent."];
  if (id) return ["It is not in this view", "", createButton("", () => openLookup(id), "Look it up")];
  if (!$("clear").hidden) return ["No document matches", "Search finds whole words. Try fewer, or clear the filters."];
  return [filters.getView() === "quarantine" ? "The queue is empty" : "Nothing here", "New documents appear as they arrive."];
}

/** Return why `decision` does not apply to the document `item` now, or null if it does. */
function checkDecision(item, decision) {
  if (!item || item !== currentDocument) return "the document is not on the screen";
  return item.choices.includes(decision) ? null : `“${DECISION_LABELS[decision]}” does not apply here`;
}

const showRefusal = (reason) => showToast(`Nothing was decided: ${reason}.`);

async function decideCurrent(decision, { unredacted = false } = {}) {
  if (!list.selectedItem) return;
  const item = currentDocument;
  let refusal = checkDecision(item, decision) ?? checkDisplayTime();
  if (refusal) return showRefusal(refusal);
  const body = { ...buildDecisionBody(decision, item.stands), ids: [item.id], note: $("note").value, unredacted };
  const isOverride = item.stands !== "quarantine";
  body.unverified = item.decision?.outcome === "unverified" && (isOverride || decision !== "reject");
  if (body.unverified || unredacted || (isOverride && !body.note.trim())) {
    const question = `${DECISION_LABELS[decision]} ${item.doc_id}${body.unverified ? " anyway" : ""}?`;
    const outcome = body.unverified ? item.decision.note : `It will ${CONSEQUENCES[decision]}.`;
    const consequence = outcome + (unredacted ? " Whoever can search the index will see its sensitive values." : "");
    body.note = await confirmDecision({ decision, question, consequence, note: body.note, needsNote: isOverride });
    if (body.note === null) return;
    if ((refusal = checkDecision(item, decision))) return showRefusal(refusal);
  }
  const nextItems = list.getOtherItems();
  $("note").value = "";
  queueDecision(body, item.doc_id);
  list.selectFirstAvailable(nextItems.filter(({ id }) => id !== item.id));
}

async function decideAll(decision) {
  if (!reviewer || $(`${decision}-all`).hidden) return;
  const [body, initialHash] = [buildDecisionBody(decision, filters.getView()), location.hash];
  const selection = await getJson("selection", { view: body.view, ...filters.getFilter(), decision }).catch((error) => showToast(error.message));
  if (!selection) return;
  // A dialog that opened now would take the keys that are meant for something else.
  if (location.hash !== initialHash || document.querySelector("dialog[open], input:focus")) return showRefusal("you had moved on before the count arrived");
  body.ids = selection.ids.filter((id) => !pendingIds.has(id));
  const exclusion = selection.left_out ? ` ${describeExclusion(selection.left_out)}` : "";
  if (!body.ids.length) return showToast(`There is nothing to ${decision}.${exclusion}`);
  const replacesPrevious = decision === "release" && filters.getFilter().index;
  const warning = replacesPrevious ? " Each replaces the previous version that is in the index." : exclusion;
  const consequence = `${filters.describeFilter()} ${CONSEQUENCES[decision]}.${warning}`;
  const name = formatDocumentCount(body.ids.length);
  const needsNote = body.from !== "quarantine";
  body.note = await confirmDecision({ decision, question: `${DECISION_LABELS[decision]} ${name}?`, consequence, needsNote });
  if (body.note === null) return;
  queueDecision(body, name);
  list.selectFirstAvailable(list.getVisibleItems());
}

const describeExclusion = (count) =>
  `This leaves out ${formatDocumentCount(count)} whose previous version is in the index, and would be replaced.`;

/** Return the common request fields. The server rejects the request if `as` is not the signed-in reviewer. */
const buildDecisionBody = (decision, from) => ({ decision, from, view: filters.getView(), as: reviewer });

function queueDecision(body, name) {
  removeFailures(body.ids);
  submitDecision(body, name, (settledIds) => {
    if (body.view !== filters.getView()) return;
    if (settledIds) {
      const removedIds = new Set(settledIds);
      list.setItems(list.getAllItems().filter(({ id }) => !removedIds.has(id)));
    } else {
      const item = list.getAllItems().find(({ id }) => id === body.ids[0]);
      list.renderList();
      if (item && !item.isGone) list.selectItem(item);
    }
    loadQueue();
  });
  list.renderList();
}

function toggleTheme() {
  const root = document.documentElement;
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = localStorage.theme = (root.dataset.theme ?? systemTheme) === "dark" ? "light" : "dark";
}

const skipDocument = () => list.selectedItem && list.skipSelected();
const moveSelection = (offset) => list.getItemAtOffset(offset) && list.selectItem(list.getItemAtOffset(offset));

bindCommands([
  ["r", "release", () => decideCurrent("release")],
  [null, "release-unredacted", () => decideCurrent("release", { unredacted: true })],
  ["x", "reject", () => decideCurrent("reject")],
  [null, "remove", () => decideCurrent("remove")],
  ["s", "skip", skipDocument],
  ["R", "release-all", () => decideAll("release")],
  ["X", "reject-all", () => decideAll("reject")],
  ["b", "fold", toggleRemovedText],
  ["l", "show-lookup", () => openLookup()],
  [null, "show-history", () => currentDocument && openLookup(currentDocument.doc_id)],
  ["?", "show-help", () => $("help").showModal()],
  ["u", null, () => undoDecision()],
  ["j", null, () => moveSelection(1)],
  ["k", null, () => moveSelection(-1)],
  ["ArrowDown", null, () => moveSelection(1)],
  ["ArrowUp", null, () => moveSelection(-1)],
  [" ", null, () => $("document").scrollBy(0, 0.8 * $("document").clientHeight)],
  ["n", null, () => $("note").focus()],
  ["/", null, () => $("search").select()],
  [null, "theme", toggleTheme],
  [null, "sign-out", async () => (await flushOutbox()) && signOut()],
]);

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
$("note").oninput = () => currentDocument && draftNotes.set(currentDocument.id, $("note").value);
$("order").onchange = resetQueue;
$("rows").onscroll = ({ target }) => {
  if (target.scrollTop && target.scrollTop + 2 * target.clientHeight > target.scrollHeight) loadNextPage();
};
filters.initFilters(resetQueue);
list.setOpenHandler(openDocument);

for (;;) {
  if (!document.hidden || !queue) await loadQueue();
  await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
}
