// The current view and filter. They are stored in the URL hash, so that links preserve them.

import { $, createButton, createElement, formatNumber, shortenDigest } from "./dom.js";

const INPUT_FIELDS = ["search", "source", "where", "min_score", "max_score"];
const FILTER_KEYS = [...INPUT_FIELDS, "issue", "language", "policy", "index", "id"];
const DEBOUNCE_MS = 200;

let debounceTimer;
let onFilterChange;
let renderedState;

const getHashParams = () => new URLSearchParams(location.hash.slice(1));

export const getView = () => getHashParams().get("view") || "quarantine";
export const buildLink = (view, id) => `#${new URLSearchParams({ view, id })}`;

export function getFilter() {
  return Object.fromEntries([...getHashParams()].filter(([name, value]) => value && FILTER_KEYS.includes(name)));
}

export function describeFilter() {
  const parts = Object.entries(getFilter()).map(([name, value]) => (name === "where" ? value : `${name.replace("_", " ")} “${value}”`));
  return parts.length ? `All with ${parts.join(" and ")}` : "All in this view";
}

export function initFilters(onChange) {
  onFilterChange = onChange;
  for (const name of INPUT_FIELDS) $(name).onchange = applyInputs;
  $("search").oninput = () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(applyInputs, DEBOUNCE_MS);
  };
  $("clear").onclick = () => setFilter({});
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.onclick = () => (location.hash = `view=${tab.dataset.view}`);
  }
  addEventListener("hashchange", () => setFilter(getFilter()));
  syncInputs();
}

function applyInputs() {
  clearTimeout(debounceTimer);
  const filter = getFilter();
  const entries = INPUT_FIELDS.map((name) => [name, $(name).value.trim()]);
  if (entries.some(([name, value]) => value !== (filter[name] ?? ""))) setFilter({ ...filter, ...Object.fromEntries(entries) });
}

export function renderFacetCounts(counts) {
  const filter = getFilter();
  if (renderedState === (renderedState = JSON.stringify([counts, filter]))) return;
  const focusedKey = document.activeElement.dataset.choice;
  for (const [facet, values] of Object.entries(counts)) {
    const entries = Object.entries(values).sort((a, b) => b[1] - a[1]);
    if (filter[facet] && !Object.hasOwn(values, filter[facet])) entries.push([filter[facet], null]);
    const buttons = entries.map(([value, count]) => createFacetButton(facet, value, count, filter));
    $(`facet-${facet}`).querySelector("ul").replaceChildren(...buttons.map((button) => createElement("li", "", button)));
    if (facet === "index") $("facet-index").hidden = !buttons.length;
    buttons.find((button) => button.dataset.choice === focusedKey)?.focus();
  }
}

function createFacetButton(facet, value, count, filter) {
  const isSelected = filter[facet] === value;
  const name = createElement("bdi", "", facet === "policy" ? shortenDigest(value) : value);
  const toggleFacet = () => setFilter({ ...getFilter(), [facet]: isSelected ? "" : value });
  const button = createButton("", toggleFacet, name, count !== null && createElement("span", "", formatNumber(count)));
  button.dataset.choice = `${facet}:${value}`;
  return Object.assign(button, { title: value, ariaPressed: isSelected });
}

function setFilter(filter) {
  const entries = Object.entries({ view: getHashParams().get("view"), ...filter }).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(entries)}`);
  syncInputs();
  onFilterChange();
}

function syncInputs() {
  const filter = getFilter();
  for (const name of INPUT_FIELDS) {
    if ($(name).value.trim() !== (filter[name] ?? "")) $(name).value = filter[name] ?? "";
  }
  $("clear").hidden = !Object.keys(filter).length;
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.ariaCurrent = tab.dataset.view === getView() ? "page" : null;
  }
}
