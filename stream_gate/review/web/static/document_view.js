// Renders the current document: its metadata, its issues with their thresholds, and its text.

import { getJson } from "./api.js";
import { restartDisplayTimer } from "./decision_guard.js";
import { $, createButton, createElement, formatNumber, setText, shortenDigest } from "./dom.js";
import { buildLink, getView } from "./filters.js";
import { renderText } from "./text_view.js";

const CONTENT_ELEMENT_IDS = ["doc-id", "url", "facts", "score", "remark", "issues", "sensitive", "removed", "text"];
const CONTENT_NOTICES = {
  pointer: "This record was too large for its topic. A release fetches it from the input.",
  record: "This record has no text in the text field, so it is shown whole.",
};

export function renderDocument(detail) {
  const { verdict, input } = detail;
  $("doc-id").replaceChildren(createElement("bdi", "", detail.doc_id));
  $("url").replaceChildren(detail.url ? createUrlNode(detail.url) : "");
  const metadata = [
    detail.source,
    detail.language,
    verdict.word_count != null && `${formatNumber(verdict.word_count)} words`,
    `policy ${shortenDigest(detail.policy)} (${verdict.policy_status})`,
    `${input.topic} ${input.partition}@${input.offset}`,
  ];
  $("facts").replaceChildren(...metadata.filter(Boolean).map((field) => createElement("bdi", "", field)));
  $("score").textContent = detail.score.toFixed(3);
  $("link").href = buildLink(getView(), detail.doc_id);
  $("issues").replaceChildren(...verdict.issues.map(createIssueRow));
  const omittedValueCount = detail.sensitive_count - detail.sensitive.length;
  $("sensitive").replaceChildren(
    ...detail.sensitive.map((description, index) => createSensitiveRow(detail.id, description, index)),
    ...(omittedValueCount ? [createElement("li", "", `And ${formatNumber(omittedValueCount)} more.`)] : []),
  );
  renderText(detail);
  [$("empty").hidden, $("document").hidden] = [true, false];
  $("document").ariaBusy = null;
  $("document").scrollTop = 0;
  renderStatus(detail);
  restartDisplayTimer();
}

/** Render the notices and decision buttons, which can change while the document is displayed. */
export function renderStatus(detail) {
  setText("remark", getNotices(detail).filter(Boolean).join(" "));
  renderButtons(detail);
}

export function renderLoading() {
  $("document").ariaBusy = true;
  restartDisplayTimer();
}

/** Replace the document with a message. The note field stays, so that it never loses the focus. */
export function renderEmptyState(title, hint, ...children) {
  $("empty").replaceChildren(createElement("h2", "", title), createElement("p", "", hint), ...children);
  [$("empty").hidden, $("document").hidden] = [false, true];
  for (const id of CONTENT_ELEMENT_IDS) $(id).replaceChildren();
  $("link").removeAttribute("href");
  renderButtons({ choices: [] });
}

/** Disable the common buttons instead of hiding them, so that none moves under the pointer. */
function renderButtons({ choices, sensitive_count: sensitiveCount }) {
  for (const id of ["release", "reject"]) $(id).disabled = !choices.includes(id);
  $("remove").hidden = !choices.includes("remove");
  $("release-unredacted").hidden = $("release").disabled || !sensitiveCount;
  $("release-label").textContent = sensitiveCount ? "Release redacted" : "Release";
}

/** Return a link labelled with the parsed URL if `text` is http or https, else plain text. */
function createUrlNode(text) {
  const url = URL.canParse(text) ? new URL(text) : null;
  if (!["http:", "https:"].includes(url?.protocol)) return createElement("bdi", "", text);
  const link = createElement("a", "", url.href);
  return Object.assign(link, { href: url.href, target: "_blank", rel: "noopener noreferrer" });
}

function getNotices({ decision, verdict, content, open_by: otherReviewers, choices, sensitive_count: sensitiveCount }) {
  const { review } = verdict;
  return [
    decision && (decision.reviewer ? `Already ${decision.outcome} by ${decision.reviewer}.` : ""),
    decision?.note,
    !decision && review && `Sent here by ${review.reviewer}. The gate said ${review.gate_action}.`,
    !decision && review?.note,
    verdict.duplicate_of && `It is a duplicate of ${verdict.duplicate_of}.`,
    ...otherReviewers.map((reviewer) => `${reviewer} has this document open.`),
    verdict.keeps_previous && "This record did not change the index, so any previous version is still there.",
    verdict.keeps_previous && choices.includes("release") && "A release replaces that version.",
    sensitiveCount && choices.includes("release") && "A release rewrites this document: it replaces each sensitive value below with a marker.",
    CONTENT_NOTICES[content],
  ];
}

/** Return the row for sensitive value `index`. "Reveal" fetches the value, and "Hide" removes it. */
function createSensitiveRow(id, description, index) {
  const value = createElement("code", "");
  const toggleButton = createButton("link", async () => {
    const request = !value.textContent && getJson(`documents/${id}/values/${index}`, { view: getView() });
    value.textContent = request ? await request.then((response) => response.value, (error) => error.message) : "";
    toggleButton.textContent = request ? "Hide" : "Reveal";
  }, "Reveal");
  return createElement("li", "", createElement("span", "", description), toggleButton, value);
}

function createIssueRow({ code, message, signal, value, min, max }) {
  const description = createElement("div", "", createElement("b", "", code), createElement("p", "", message));
  // With no `signal`, `value` is a count or a status code that `message` already includes.
  if (!signal || typeof value !== "number") return createElement("li", "", description);
  const isMinBound = min != null && !(max != null && value > max);
  const bound = isMinBound ? min : max;
  const valueLabel = createElement(
    "p",
    "",
    createElement("b", "", formatNumber(value)),
    bound != null && ` ${isMinBound ? "min" : "max"} ${formatNumber(bound)}`,
  );
  const measurement = createElement("div", "measure", valueLabel, createGauge(value, bound, isMinBound), signal);
  return createElement("li", "", description, measurement);
}

/** Return a gauge that shows the allowed range for `bound`, with a marker at `value`. */
function createGauge(value, bound, isMinBound) {
  const maxValue = Math.max(value, bound ?? 0);
  const toPercent = (amount) => `${(100 * Math.max(amount, 0)) / (maxValue <= 1 ? 1 : 1.15 * maxValue)}%`;
  const gauge = createElement("div", "gauge", createElement("i", "allowed"), createElement("i", "value"));
  const [allowedRange, valueMarker] = gauge.children;
  if (bound != null) {
    Object.assign(allowedRange.style, isMinBound ? { left: toPercent(bound), right: 0 } : { width: toPercent(bound) });
  }
  valueMarker.style.left = toPercent(value);
  return gauge;
}
