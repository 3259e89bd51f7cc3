// The lookup dialog: the history of one document, or a list of recent decisions.

import { getJson } from "./api.js";
import { $, createButton, createElement } from "./dom.js";
import { buildLink } from "./filters.js";

const STATE_MESSAGES = {
  pass: "It passed, and was sent to the index.",
  flag: "It was flagged, and sent to the index.",
  quarantine: "It is in quarantine.",
  reject: "It was rejected.",
  deleted: "It was deleted.",
  expired: "It was removed from the index, because its updates failed for too long.",
  replaced: "Another record has replaced it.",
  indexed: "It is in the index. The verdict of that version has expired.",
  stopped: "It is not in the index. The verdict of its current version has expired.",
};
const NOT_FOUND_MESSAGE = "It is not on any output topic. It never arrived, has not been judged yet, or has expired.";

let latestRequestId = 0;

export function openLookup(id = "") {
  if (!$("lookup").open) $("lookup").showModal();
  $("lookup-id").value = id;
  return id ? fetchAndRender("history", { id }, renderHistory) : fetchAndRender("decisions", {}, renderDecisions);
}

async function fetchAndRender(path, query, render) {
  const requestId = ++latestRequestId;
  $("lookup-state").textContent = "Reading the topics…";
  $("events").replaceChildren();
  $("lookup-open").hidden = true;
  try {
    const response = await getJson(path, query);
    if (requestId === latestRequestId) render(response);
  } catch (error) {
    if (requestId === latestRequestId) $("lookup-state").textContent = error.message;
  }
}

function renderHistory({ doc_id: id, state, events, view }) {
  $("lookup-state").textContent = STATE_MESSAGES[state] ?? NOT_FOUND_MESSAGE;
  $("events").replaceChildren(...events.map(createEventRow));
  $("lookup-open").hidden = !view;
  $("lookup-open").onclick = () => (location.hash = buildLink(view, id));
}

function renderDecisions({ decisions }) {
  $("lookup-state").textContent = decisions.length ? "Or choose one of the latest decisions." : "";
  const rows = decisions.map(({ doc_id: id, outcome, reviewer, time }) =>
    createElement("li", "", createButton("link", () => openLookup(id), createElement("bdi", "", id)), createElement("p", "", `${outcome} by ${reviewer}, ${formatTime(time)}`)),
  );
  $("events").replaceChildren(...rows);
}

function createEventRow({ action, issues, review, source, output, keeps_previous: keepsPrevious, removal_reason: removalReason }) {
  const isDecision = review && !review.reapplied;
  const actor = isDecision ? review.reviewer : action === "deleted" ? "the producer" : "the gate";
  const time = isDecision ? review.time : (review ? output : source).timestamp;
  const details = [
    review?.reapplied && `The decision by ${review.reviewer} was applied again.`,
    ...(review && !review.replayed ? [isDecision && review.note] : (issues ?? []).map(({ message }) => message)),
    keepsPrevious && "Any earlier version stays in the index.",
    removalReason,
  ];
  const description = createElement("p", "", details.filter(Boolean).join(" "));
  return createElement("li", "", createElement("b", "", action), ` by ${actor}, ${formatTime(time)}`, description);
}

const formatTime = (time) => new Date(time).toLocaleString();

$("lookup-form").onsubmit = (event) => {
  event.preventDefault();
  openLookup($("lookup-id").value.trim());
};
