// Buffers each decision for UNDO_WINDOW_MS before sending it. Success is reported only after the
// server confirms the Kafka commit.

import { postJson } from "./api.js";
import { $, createButton, formatDocumentCount, createElement, formatNumber } from "./dom.js";

const UNDO_WINDOW_MS = 5000;
const TOAST_DURATION_MS = 2500;
const BATCH_SIZE = 500;
const MAX_NAMED_FAILURES = 20;
const VERBS = {
  release: { pendingLabel: "Releasing", successLabel: "Released", outcome: "released" },
  reject: { pendingLabel: "Rejecting", successLabel: "Rejected", outcome: "rejected" },
  remove: { pendingLabel: "Removing", successLabel: "Removed", outcome: "removed" },
};

const undoableEntries = [];
const inFlightRequests = new Map();
let failures = [];

/** Ids of the documents with a buffered or in-flight decision. */
export const pendingIds = new Set();

/** Buffer the decision `body`. `onEnd` receives the settled ids, or null after an undo. */
export function submitDecision(body, name, onEnd) {
  const entry = createEntry(body, name, onEnd);
  entry.toast.classList.add("waiting");
  entry.toast.append(createButton("", () => undoDecision(entry), "Undo ", createElement("kbd", "", "U")));
  entry.timer = setTimeout(() => sendEntry(entry), UNDO_WINDOW_MS);
  undoableEntries.push(entry);
}

export function undoDecision(entry = undoableEntries.at(-1)) {
  if (!entry) return;
  closeUndoWindow(entry);
  entry.toast.remove();
  finishEntry(entry, null);
}

/** Send all buffered decisions, and return true if none of the requests failed. */
export async function flushOutbox() {
  const initialFailureCount = failures.length;
  [...undoableEntries].forEach(sendEntry);
  await Promise.all(inFlightRequests.values());
  return failures.length === initialFailureCount;
}

export function showToast(...message) {
  const toast = createElement("div", "toast", createElement("span", "", ...message));
  $("toasts").append(toast);
  setTimeout(() => toast.remove(), TOAST_DURATION_MS);
}

function createEntry(body, name, onEnd) {
  const label = createElement("span", "", createElement("b", body.decision, VERBS[body.decision].pendingLabel), " ", name, "…");
  const toast = createElement("div", "toast", label);
  for (const id of body.ids) pendingIds.add(id);
  $("toasts").append(toast);
  return { body, name, onEnd, label, toast };
}

function closeUndoWindow(entry) {
  clearTimeout(entry.timer);
  if (undoableEntries.includes(entry)) undoableEntries.splice(undoableEntries.indexOf(entry), 1);
  entry.toast.classList.remove("waiting");
  entry.toast.replaceChildren(entry.label);
}

function finishEntry(entry, settledIds) {
  for (const id of entry.body.ids) pendingIds.delete(id);
  entry.onEnd(settledIds);
}

function sendEntry(entry) {
  closeUndoWindow(entry);
  inFlightRequests.set(entry, postBatches(entry).finally(() => inFlightRequests.delete(entry)));
}

async function postBatches(entry) {
  const { body, toast } = entry;
  const results = [];
  let [isCancelled, error] = [false, null];
  if (body.ids.length > BATCH_SIZE) toast.append(createButton("", () => (isCancelled = true), "Stop"));
  try {
    while (results.length < body.ids.length && !isCancelled) {
      if (results.length) entry.label.textContent = `${formatNumber(results.length)} of ${entry.name} so far…`;
      const ids = body.ids.slice(results.length, results.length + BATCH_SIZE);
      results.push(...(await postJson("decisions", { ...body, ids })).results);
    }
  } catch (requestError) {
    error = requestError;
  }
  toast.remove();
  reportResults(entry, results, error);
  finishEntry(entry, results.filter(({ status }) => status !== "unverified").map(({ id }) => id));
}

function reportResults(entry, results, error) {
  const { body, name } = entry;
  const verb = VERBS[body.decision];
  // On a retry, the first attempt may already have been committed.
  const isApplied = ({ status, decision }) =>
    status === "done" || (decision?.outcome === verb.outcome && decision.reviewer === body.as);
  const failedResults = results.filter((result) => !isApplied(result));
  const appliedCount = results.length - failedResults.length;
  const unconfirmedIds = body.ids.slice(results.length);
  const formatSubject = (count) => (count === body.ids.length ? name : formatDocumentCount(count));
  const appliedSuffix = appliedCount ? ` ${verb.successLabel} ${formatDocumentCount(appliedCount)}.` : "";
  if (appliedCount) showToast(createElement("b", body.decision, verb.successLabel), " ", formatSubject(appliedCount));
  for (const { id, doc_id: docId, reason } of failedResults.slice(0, MAX_NAMED_FAILURES)) {
    const subject = docId ?? (body.ids.length === 1 ? name : id);
    failures.push({ count: 1, text: `Not ${verb.outcome}: ${subject}. ${reason}` });
  }
  if (failedResults.length > MAX_NAMED_FAILURES) {
    const count = failedResults.length - MAX_NAMED_FAILURES;
    failures.push({ count, text: `Not ${verb.outcome}: ${formatNumber(count)} more.${appliedSuffix}` });
  }
  if (unconfirmedIds.length) {
    const text = `Not confirmed: ${formatSubject(unconfirmedIds.length)}. ${error?.message ?? "You stopped it."}${appliedSuffix}`;
    const retry = () => sendEntry(createEntry({ ...body, ids: unconfirmedIds }, formatSubject(unconfirmedIds.length), entry.onEnd));
    failures.push({ count: unconfirmedIds.length, text, ids: unconfirmedIds, retry });
  }
  renderFailures();
}

/** Remove the failures that include any of `ids`, because a new decision replaces them. */
export function removeFailures(ids) {
  const decidedIds = new Set(ids);
  failures = failures.filter((failure) => !failure.ids?.some((id) => decidedIds.has(id)));
  renderFailures();
}

function renderFailures() {
  const count = failures.reduce((sum, failure) => sum + failure.count, 0);
  $("failures").hidden = !count;
  $("failed").textContent = `${formatNumber(count)} of your decisions ${count === 1 ? "is" : "are"} not confirmed`;
  $("retry").hidden = !failures.some(({ retry }) => retry);
  $("reasons").replaceChildren(...failures.map(({ text }) => createElement("li", "", text)));
}

function clearFailures() {
  const clearedFailures = failures.splice(0);
  renderFailures();
  return clearedFailures;
}

$("dismiss").onclick = clearFailures;
$("retry").onclick = () => clearFailures().forEach(({ retry }) => retry?.());
addEventListener("pagehide", flushOutbox);
addEventListener("beforeunload", (event) => {
  if ([...undoableEntries, ...inFlightRequests.keys()].some(({ body }) => body.ids.length > 1)) event.preventDefault();
});
