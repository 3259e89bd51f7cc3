// Renders the page from `state`.

const profile = await loadData($("data").textContent);
const disabledThresholds = {}; // The last settings of each disabled threshold, by signal name.
let data = profile; // `renderPage` replaces it with the result of `selectCleaning`.
let state;
let exampleLimit = DEFAULT_EXAMPLE_COUNT;

// Returns the selected gate or signal. A disabled threshold is previewed as if it were enabled.
function getSelectedCheck({ view: name, gates, thresholds }) {
  if (name === DUPLICATES_CHECK)
    return { name, about: "Documents that duplicate another document", settings: {}, actions: [] };
  if (name in gates) return { ...data.gates[name], name, settings: gates[name] };
  const settings = thresholds[name] ?? disabledThresholds[name] ?? getInitialThreshold(name);
  const actions = ACTIONS.filter((action) => action !== "pass" || action === settings.action);
  return { ...data.signals[name], name, column: name, settings, actions, isSignal: true };
}

function replaceThreshold(name, threshold) {
  const thresholds = { ...state.thresholds, [name]: threshold };
  if (!threshold) delete thresholds[name];
  return { ...state, thresholds };
}

// `boundMessage` says why a typed bound was refused or changed.
function renderPage(boundMessage = "") {
  if (data.selectedCleaning !== state.cleaning) data = selectCleaning(profile, state.cleaning);
  const prediction = predictActions(data, state);
  renderPrediction(prediction);
  renderCheckList(prediction);
  renderCommand();
  $("bound-message").textContent = boundMessage;
  $("cleaning").hidden = state.view !== CLEANING_VIEW;
  $("check").hidden = state.view === CLEANING_VIEW;
  if (state.view === CLEANING_VIEW) {
    renderCleaning(prediction);
    updateSources(CLEANING_VIEW, prediction, { stops: [], flags: [] });
  } else {
    renderCheck(getSelectedCheck(state), prediction);
  }
}

function renderCheck(selectedCheck, prediction) {
  const { name, settings, isSignal } = selectedCheck;
  const preview =
    isSignal && !state.thresholds[name] ? predictActions(data, replaceThreshold(name, settings)) : prediction;
  const effect = computeEffect(preview, name);
  renderControls(selectedCheck);
  renderEffect(selectedCheck, prediction, preview, effect);
  renderExamples(selectedCheck, preview, effect);
  updateSources(name, prediction, effect);
}

function renderPrediction({ actions }) {
  const counts = countOccurrences(actions, ACTIONS.length);
  const keptCount = counts[0] + counts[1];
  const reasons = [...data.estimate_reasons];
  if (data.imputedCount) reasons.push(data.imputed_reason.replace("{count}", formatInteger(data.imputedCount)));
  $("kept").textContent = (reasons.length ? "About " : "") + formatPercent(keptCount / data.count);
  $("kept-count").textContent = `is kept: ${formatInteger(keptCount)} of ${formatInteger(data.count)}`;
  $("estimate").hidden = !reasons.length;
  $("estimate").textContent = `These shares are estimates. ${reasons.join(" ")}`;
  $("shares").replaceChildren(
    ...ACTIONS.map((name, action) =>
      createTableRow(name, formatInteger(counts[action]), formatPercent(counts[action] / data.count)),
    ),
  );
  for (const [action, segment] of [...$("bar").children].entries()) segment.style.flexGrow = counts[action];
  $("rules-section").hidden = data.rulesets.length === 1;
  $("rules").replaceChildren(
    ...data.rulesets.map(({ name, rows }) => {
      const fraction = rows.filter((row) => isKept(actions[row])).length / rows.length;
      return createTableRow(
        name ?? "(no rule)",
        formatInteger(rows.length),
        rows.length ? formatPercent(fraction) : "",
      );
    }),
  );
}

// Updates the existing buttons instead of replacing them, to preserve keyboard focus.
function renderCheckList(prediction) {
  const changedNames = buildSpecs(state).map(([kind, spec]) =>
    kind === "cleaning" ? CLEANING_VIEW : spec.slice(0, spec.lastIndexOf(":")),
  );
  const cleaningText = renderCleaningSummary();
  for (const item of document.querySelectorAll("nav button")) {
    const { stops: stoppedRows, flags: flaggedRows } = computeEffect(prediction, item.name);
    const effectText =
      flaggedRows.length && !stoppedRows.length
        ? `flags ${formatPercent(flaggedRows.length / data.count)}`
        : formatPercent(stoppedRows.length / data.count);
    const isReplaceable = item.name in data.gates && item.name !== DETECTOR_CHECK;
    const fallbackText = item.name === CLEANING_VIEW ? cleaningText : isReplaceable ? "replaced" : "";
    item.lastChild.textContent = prediction.failures.has(item.name) ? effectText : fallbackText;
    item.classList.toggle("used", changedNames.includes(item.name));
    item.ariaCurrent = item.name === state.view;
  }
}

function renderControls({
  name,
  about: description,
  column: columnName,
  settings,
  actions,
  isSignal,
  presets,
  start: initialSettings,
}) {
  const column = data.columns[columnName];
  $("name").textContent = name;
  $("description").textContent = `${description}.`;
  $("use-row").hidden = !isSignal;
  $("use").checked = name in state.thresholds;
  $("reset").hidden =
    !initialSettings || Object.keys(initialSettings).every((key) => initialSettings[key] === settings[key]);
  $("action").hidden = !actions.length;
  for (const option of $("action").options) option.disabled = !actions.includes(option.value);
  $("action").value = settings.action ?? "";
  $("chart").hidden = !column;
  $("curves").hidden = !BOUNDS.some((bound) => bound in settings);
  $("duplicates").hidden = name !== DUPLICATES_CHECK;
  for (const bound of BOUNDS) {
    $(`${bound}-row`).hidden = !(bound in settings);
    if (!(bound in settings)) continue;
    const [value, position] = [settings[bound], Math.round(getGridPosition(column.grid, settings[bound]))];
    Object.assign($(bound), { max: column.grid.length - 1, value: position, ariaValueText: value });
    Object.assign($(`${bound}-value`), { step: column.whole ? 1 : "any", value });
  }
  $("presets").hidden = !presets;
}

// Returns a phrase such as " stops 3 (1.0%), and flags 6 (2.0%)" as nodes, or [] if all counts are 0.
function renderChanges(changeCounts, isEstimate) {
  const renderCount = (count) => createStrong(`${formatInteger(count)} (${formatPercent(count / data.count)})`);
  return ["stops", "flags", "keeps", "unflags"]
    .filter((verb) => changeCounts[verb])
    .flatMap((verb, index) => [
      index ? ", and " : " ",
      `${verb} ${isEstimate ? "about " : ""}`,
      renderCount(changeCounts[verb]),
    ]);
}

function renderEffect(
  { name, column, settings, isSignal },
  prediction,
  preview,
  { failedRows, stops: stoppedRows, flags: flaggedRows },
) {
  const alreadyStoppedCount = failedRows.filter((row) => !isKept(preview.actions[row])).length - stoppedRows.length;
  let changeCounts = { stops: stoppedRows.length, flags: flaggedRows.length };
  if (isSignal)
    changeCounts = countActionChanges(
      (preview === prediction ? predictActions(data, replaceThreshold(name)) : prediction).actions,
      preview.actions,
    );
  const changes = renderChanges(changeCounts, data.imputedCount > 0);
  const prefix = !isSignal
    ? "This check alone"
    : preview === prediction
      ? "This threshold newly"
      : "If you use it, this threshold newly";
  $("effect").hidden = !preview.failures.has(name);
  $("effect").replaceChildren(
    ...(changes.length ? [prefix, ...changes, ". "] : ["It does not change which documents are kept or flagged. "]),
    `Of the ${formatInteger(failedRows.length)} that fail it, other gates stop ${formatInteger(alreadyStoppedCount)} anyway.`,
  );
  $("notes").replaceChildren(...[...generateNotes(name, isSignal)].map(createNote));
  if (column) {
    $("plot").replaceChildren(
      ...renderPlot(
        column,
        settings,
        preview.actions,
        new Set([...stoppedRows, ...flaggedRows]),
        $("plot").clientWidth,
      ),
    );
  }
}

function* generateNotes(name, isSignal) {
  const [defaultRuleset, ...rules] = data.rulesets;
  const replacedGates = defaultRuleset.checks.filter((check) => check.signal === name).map((check) => check.name);
  if (replacedGates.length) yield `A threshold on ${name} replaces ${replacedGates.join(" and ")}.`;
  const signal = defaultRuleset.checks.find((check) => check.name === name)?.signal;
  if (signal in state.thresholds) yield `Your threshold on ${signal} replaces this gate.`;
  const hasOverride = (rule) =>
    rule.own_signals.includes(isSignal ? name : signal) ||
    rule.checks.some((check) => check.outranks && [check.name, check.signal].includes(name));
  for (const rule of rules.filter(hasOverride))
    yield `The rule ${rule.name} has its own setting for this, which takes priority.`;
}

function renderExamples(selectedCheck, preview, effect) {
  const bounds = BOUNDS.filter((bound) => bound in selectedCheck.settings);
  const panels =
    selectedCheck.name === DUPLICATES_CHECK
      ? renderDuplicatePairs(preview, exampleLimit)
      : (bounds.length ? bounds : [null]).map((bound) =>
          renderBoundExamples(bound, selectedCheck, preview, effect, exampleLimit),
        );
  $("examples").replaceChildren(...panels);
  $("more-examples").textContent =
    `Show ${exampleLimit === DEFAULT_EXAMPLE_COUNT ? EXPANDED_EXAMPLE_COUNT : DEFAULT_EXAMPLE_COUNT} on each side`;
}

function renderCommand() {
  const isComplete = state.approver.trim() && state.evidence.trim();
  for (const id of ["approver", "evidence"]) if ($(id).value !== state[id]) $(id).value = state[id];
  $("as-sample").checked = state.asSample;
  $("command").textContent = isComplete
    ? buildApproveCommand(state)
    : "Fill in the approver and the evidence to get the command.";
  $("copy").disabled = !isComplete;
  $("copy").textContent = "Copy the command";
}
