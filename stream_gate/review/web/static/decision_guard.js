// Allows a decision only after the document has been on the screen for MIN_DISPLAY_MS.

import { $ } from "./dom.js";

const MIN_DISPLAY_MS = 300;

let latestTimerId = 0;
let isInViewport = false;
let hasElapsed = false;

/** Return why the displayed document cannot be decided yet, or null if it can. */
export function checkDisplayTime() {
  if (hasElapsed) return null;
  if (!isInViewport) $("document").scrollIntoView();
  // Restart the timer, so that a key that is pressed repeatedly decides nothing.
  restartDisplayTimer();
  return isInViewport ? "the document has only just appeared" : "the document was not on the screen";
}

/** Block decisions until the document has been visible for MIN_DISPLAY_MS from now. */
export async function restartDisplayTimer() {
  const timerId = ++latestTimerId;
  setElapsed(false);
  // The second frame starts after the document is painted. A hidden tab gets no frames.
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  await new Promise((resolve) => setTimeout(resolve, MIN_DISPLAY_MS));
  const isVisible = isInViewport && !$("document").ariaBusy && !document.querySelector("dialog[open]");
  if (timerId === latestTimerId) setElapsed(isVisible);
}

function setElapsed(value) {
  hasElapsed = value;
  for (const button of document.querySelectorAll("[data-decision]")) button.ariaDisabled = !value;
}

function handleIntersection(entries) {
  isInViewport = entries.at(-1).isIntersecting;
  restartDisplayTimer();
}

// In a narrow window, the document is below the list. The margin ignores a sliver of it.
new IntersectionObserver(handleIntersection, { rootMargin: "-20% 0px" }).observe($("document"));
document.addEventListener("visibilitychange", restartDisplayTimer);
// A dialog may have covered the document since it was loaded. The event does not bubble.
document.addEventListener("close", () => hasElapsed || restartDisplayTimer(), { capture: true });
