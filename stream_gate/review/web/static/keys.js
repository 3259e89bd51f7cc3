// Keyboard shortcuts and button handlers. Shortcuts are independent of focus, except in inputs.

import { $ } from "./dom.js";

/** Register `commands`, each a `[key, buttonId, handler]` tuple. `key` or `buttonId` may be null. */
export function bindCommands(commands) {
  addEventListener("keydown", (event) => handleKeydown(event, commands));
  for (const [, id, handler] of commands) {
    // Ignore the second click of a double click, which would apply to the next document.
    if (id) $(id).onclick = (event) => event.detail > 1 || handler();
  }
  // Move focus off a clicked button, or Enter would activate it again for the next document.
  document.addEventListener("click", moveFocusToList, { capture: true });
}

function moveFocusToList({ target, detail }) {
  if (target.closest("dialog") || !target.closest("button")) return;
  if (detail || target.closest("footer")) $("rows").focus({ preventScroll: true });
}

function handleKeydown(event, commands) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (document.querySelector("dialog[open]")) return;
  if (target.matches("input")) {
    if (key === "Escape" || key === "Enter") $("rows").focus({ preventScroll: true });
    return;
  }
  // Space presses a focused button, except where the reviewer could undo a filter or make a
  // decision while meaning to scroll.
  if (key === " " && target.matches("button:not(#filters *, #bulk *, #actions .line *)")) return;
  if (key.startsWith("Arrow") && target.closest("article, select")) return;
  // Derive the letter case from `shiftKey` alone, so that Caps Lock has no effect.
  const normalizedKey = key.length > 1 ? key : event.shiftKey ? key.toUpperCase() : key.toLowerCase();
  const [, , handler] = commands.find(([commandKey]) => commandKey === normalizedKey) ?? [];
  if (!handler) return;
  event.preventDefault();
  if (target.matches("button, select")) $("rows").focus({ preventScroll: true });
  if (!(event.repeat && "rxRX".includes(normalizedKey))) handler(); // Ignore auto-repeat.
}
