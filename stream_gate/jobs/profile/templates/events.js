// Changes `state` in response to the user's input, and renders the page for the first time.

// Sets `state` to `newState`, pushes a browser history entry and renders the page.
function commitState(newState, boundMessage = "") {
  state = newState;
  if (serializeState(state) !== location.hash) history.pushState(null, "", serializeState(state));
  renderPage(boundMessage);
}

function mergeSettings(changes) {
  const { name, settings, isSignal } = getSelectedCheck(state);
  const newSettings = { ...settings, ...changes };
  return isSignal ? replaceThreshold(name, newSettings) : { ...state, gates: { ...state.gates, [name]: newSettings } };
}

// Moves `bound` to its slider's position. The other bound moves too if they would cross.
function dragBound(bound) {
  const { column, settings } = getSelectedCheck(state);
  const value = clampBound(data.columns[column], data.columns[column].grid[$(bound).valueAsNumber]);
  const { min, max } = { ...settings, [bound]: value };
  state = mergeSettings(min > max ? { min: value, max: value } : { [bound]: value });
  renderPage();
}

// Applies the number in the field of `bound`, or says why it is invalid.
function applyTypedBound(bound) {
  const { column: columnName, settings } = getSelectedCheck(state);
  const [column, typedValue] = [data.columns[columnName], $(`${bound}-value`).valueAsNumber];
  const value = roundBound(column, typedValue);
  const error = validateBound(column, typedValue) ?? validateBoundOrder({ ...settings, [bound]: value });
  if (error) renderPage(`${bound} is still ${settings[bound]}, because ${error}.`);
  else
    commitState(
      mergeSettings({ [bound]: value }),
      value === typedValue ? "" : `${typedValue} was rounded to ${value}.`,
    );
}

function openView(name) {
  exampleLimit = DEFAULT_EXAMPLE_COUNT;
  commitState({ ...state, view: name });
  revealView();
}

function revealView() {
  const [list, item] = [$("lists"), document.querySelector('nav [aria-current="true"]')];
  const [listBox, itemBox] = [list.getBoundingClientRect(), item.getBoundingClientRect()];
  list.scrollTop += Math.min(itemBox.top - listBox.top, 0) + Math.max(itemBox.bottom - listBox.bottom, 0);
  const section = $(state.view === CLEANING_VIEW ? "cleaning" : "controls");
  // "nearest" would not scroll a tall section that already covers the viewport.
  section.scrollIntoView({ block: section.getBoundingClientRect().top < 0 ? "start" : "nearest" });
}

function loadLink() {
  const { state: linkedState, problems } = parseState(location.hash);
  state = linkedState;
  $("link-problems").replaceChildren(...problems.map((problem) => createElement("li", {}, problem)));
  $("link-notice").hidden = !problems.length;
  renderPage();
  if (problems.length) $("link-notice").scrollIntoView({ block: "nearest" });
  else if (location.hash) revealView();
}

function createNavItem(name) {
  const item = createButton(createElement("span", {}, name), () => openView(name));
  item.append(createElement("small", {}));
  return createElement("li", {}, Object.assign(item, { name }));
}

$("text-steps").append(createNavItem(CLEANING_VIEW));
$("gates").append(...[...Object.keys(data.gates), DUPLICATES_CHECK].map(createNavItem));
$("signals").append(...Object.keys(data.signals).map(createNavItem));
Object.values(data.signals)[0].presets.forEach(({ share: fraction }, index) => {
  const onclick = () =>
    commitState(mergeSettings(getPresetBounds(state.view, data.signals[state.view].presets[index])));
  $("presets").append(createButton(`${Math.round(fraction * 100)}%`, onclick));
});

for (const bound of BOUNDS) {
  $(bound).oninput = () => dragBound(bound);
  $(bound).onchange = () => commitState(state);
  $(`${bound}-value`).onchange = () => applyTypedBound(bound);
}
for (const kind of Object.keys(data.cleaning)) {
  $(`switch-${kind}`).onchange = ({ target }) =>
    commitState({ ...state, cleaning: { ...state.cleaning, [kind]: target.checked } });
}
$("action").onchange = () => commitState(mergeSettings({ action: $("action").value }));
$("reset").onclick = () => commitState(mergeSettings(data.gates[state.view].start));

// Pressing the checkbox blurs a typed bound, which enables the threshold before the click arrives.
// So a click inverts the state that the user saw at pointerdown.
let wasUsedAtPointerDown = null;
$("use-row").onpointerdown = () => void (wasUsedAtPointerDown = $("use").checked);
$("use").onkeydown = () => void (wasUsedAtPointerDown = null);
$("use").onchange = () => {
  const { name, settings } = getSelectedCheck(state);
  const isUsed = wasUsedAtPointerDown === null ? $("use").checked : !wasUsedAtPointerDown;
  wasUsedAtPointerDown = null;
  disabledThresholds[name] = settings;
  commitState(replaceThreshold(name, isUsed && settings), $("bound-message").textContent);
};
$("record").oninput = () => {
  state = { ...state, approver: $("approver").value, evidence: $("evidence").value, asSample: $("as-sample").checked };
  history.replaceState(null, "", serializeState(state));
  renderCommand();
};
$("more-examples").onclick = () => {
  exampleLimit = exampleLimit === DEFAULT_EXAMPLE_COUNT ? EXPANDED_EXAMPLE_COUNT : DEFAULT_EXAMPLE_COUNT;
  renderPage();
};
$("show-cleaning").onclick = () => openView(CLEANING_VIEW);
$("search").oninput = () => {
  const query = $("search").value.trim().toLowerCase();
  for (const item of document.querySelectorAll("nav button")) {
    const { about: description = "" } = data.gates[item.name] ?? data.signals[item.name] ?? {};
    const kinds = item.name === CLEANING_VIEW ? Object.keys(data.cleaning) : [];
    item.hidden = ![item.name, description, ...kinds].join(" ").toLowerCase().includes(query);
  }
};
$("copy").onclick = async () => {
  getSelection().selectAllChildren($("command"));
  await navigator.clipboard.writeText($("command").textContent);
  $("copy").textContent = "Copied";
};
addEventListener("hashchange", loadLink);
let viewportWidth = innerWidth; // Ignore height changes: mobile scrolling triggers them, and rendering collapses expanded text.
addEventListener("resize", () => viewportWidth !== (viewportWidth = innerWidth) && renderPage());
loadLink();
