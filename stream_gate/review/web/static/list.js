// The document list and its selection.

import { $, formatAge, createElement } from "./dom.js";
import { pendingIds } from "./outbox.js";

let items = [];
let renderedState;
let onItemOpen = () => {};
const skippedIds = new Set();

export let selectedItem = null;

const isVisible = (item) => !pendingIds.has(item.id) && !item.isGone;
export const getVisibleItems = () => items.filter(isVisible);
export const getAllItems = () => items;

export function setOpenHandler(onOpen) {
  onItemOpen = onOpen;
}

/** Replace the list with `newItems`. The selected item stays in it unless `resetSelection` is set. */
export function setItems(newItems, { resetSelection = false } = {}) {
  const index = items.findIndex((item) => item.id === selectedItem?.id);
  items = [...new Map(newItems.map((item) => [item.id, item])).values()];
  if (!resetSelection && selectedItem && !items.some((item) => item.id === selectedItem.id)) {
    items.splice(index, 0, selectedItem);
  }
  renderList();
  if (resetSelection || !selectedItem) selectFirstAvailable(getVisibleItems());
}

/** Remove the row and the content of the selected item. A stub keeps its index for navigation. */
export function markSelectedGone() {
  const stub = { id: selectedItem.id, isGone: true };
  items = items.map((item) => (item.id === stub.id ? stub : item));
  selectedItem = stub;
  renderList();
}

export function selectItem(item) {
  highlightRow(item.id);
  onItemOpen([item], { isExplicit: true });
}

/** Open the first of `candidates` that is undecided and not leased to another reviewer. */
export function selectFirstAvailable(candidates) {
  highlightRow(candidates[0]?.id);
  onItemOpen(candidates, { isExplicit: false });
}

export function highlightRow(id) {
  selectedItem = items.find((item) => item.id === id) ?? null;
  updateAriaSelection();
  $(`row-${id}`)?.scrollIntoView({ block: "nearest" });
}

/** Return the visible items after the selected item, followed by those before it. */
export function getOtherItems() {
  const { before, after } = splitAtSelection();
  return [...after, ...before];
}

export function getItemAtOffset(offset) {
  const { before, after } = splitAtSelection();
  return offset > 0 ? after[offset - 1] : before.at(offset);
}

function splitAtSelection() {
  const index = items.findIndex((item) => item.id === selectedItem?.id);
  return { before: items.slice(0, Math.max(index, 0)).filter(isVisible), after: items.slice(index + 1).filter(isVisible) };
}

export function skipSelected() {
  skippedIds.add(selectedItem.id);
  renderList();
  selectFirstAvailable([...getOtherItems(), selectedItem].filter(isVisible));
}

export function renderList() {
  // Re-render only on change: replacing rows drops clicks and resets a screen reader's position.
  const state = getVisibleItems().map(({ id, time }) => [id, formatAge(time), skippedIds.has(id)]).join();
  if (state !== renderedState) $("rows").replaceChildren(...getVisibleItems().map(createRow));
  renderedState = state;
  updateAriaSelection();
}

function updateAriaSelection() {
  const id = `row-${selectedItem?.id}`;
  for (const row of $("rows").children) row.ariaSelected = row.id === id;
  $("rows").setAttribute("aria-activedescendant", $(id) ? id : "");
}

function createRow(item) {
  const row = createElement(
    "li",
    skippedIds.has(item.id) ? "skipped" : "",
    createElement("div", "line", createElement("bdi", "source", item.source || item.doc_id), createElement("span", "", formatAge(item.time))),
    Object.assign(createElement("p", "title", item.title || item.doc_id), { dir: "auto" }),
    createElement("div", "line", createElement("b", "", item.score.toFixed(3)), ...item.issues.map((code) => createElement("span", "chip", code))),
  );
  return Object.assign(row, { id: `row-${item.id}`, role: "option", onclick: () => selectItem(item) });
}
