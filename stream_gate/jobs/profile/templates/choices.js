// Converts the page state to and from the URL fragment, and builds the approve command.
// The state is { gates, thresholds, cleaning, view, approver, evidence, asSample }. `gates` has every
// gate's settings, and `thresholds` has the enabled thresholds. Each value is a subset of
// { min, max, action }. `cleaning` has a boolean for each kind of noise.

const getBoundRange = (column) => [Math.min(0, column.grid[0]), column.ratio ? 1 : 1e15];

// Rounds `value` to the precision at which predictions are exact.
const roundBound = (column, value) => Number(value.toFixed(column.whole ? 0 : data.decimals));

function clampBound(column, value) {
  const [lowest, highest] = getBoundRange(column);
  return Math.min(Math.max(roundBound(column, value), lowest), highest);
}

// Returns the reason why `value` cannot be a bound on `column`, or null if it can.
function validateBound(column, value) {
  const [lowest, highest] = getBoundRange(column);
  if (!Number.isFinite(value)) return "a limit must be a number";
  if (value >= lowest && value <= highest) return null;
  if (!column.ratio) return value < lowest ? `${value} is below ${lowest}` : `${value} is too large`;
  const hint = value > 1 && value <= 100 ? `. Write ${value}% as ${roundBound(column, value / 100)}` : "";
  return `${value} is not a ratio from 0 to 1${hint}`;
}

const validateBoundOrder = ({ min, max }) => (min > max ? `min ${min} would be above max ${max}` : null);

const getCleaningChanges = ({ cleaning }) =>
  Object.entries(cleaning).filter(([kind, isOn]) => isOn !== data.cleaning[kind].start);

const formatSpec = (name, settings) =>
  `${name}:${Object.entries(settings)
    .map((pair) => pair.join("="))
    .join(",")}`;

function buildSpecs({ gates, thresholds, cleaning }) {
  const getChangedSettings = (name) =>
    Object.entries(gates[name]).filter(([key, value]) => value !== data.gates[name].start[key]);
  const omitDefaultAction = ({ action, ...bounds }) => (action === "reject" ? bounds : { ...bounds, action });
  return [
    ...getCleaningChanges({ cleaning }).map(([kind, isOn]) => ["cleaning", `${kind}=${isOn ? "on" : "off"}`]),
    ...Object.keys(gates)
      .filter((name) => getChangedSettings(name).length)
      .map((name) => ["gate", formatSpec(name, Object.fromEntries(getChangedSettings(name)))]),
    ...Object.entries(thresholds).map(([name, threshold]) => [
      "threshold",
      formatSpec(name, omitDefaultAction(threshold)),
    ]),
  ];
}

function serializeState(state) {
  const { view, approver, evidence, asSample } = state;
  const textParams = Object.entries({ view, approver, evidence, sample: asSample && "yes" }).filter(([, text]) => text);
  const encodeParam = (text) => encodeURIComponent(text.toWellFormed()).replace(/%3A|%3D|%2C|%40/g, decodeURIComponent);
  return `#${[...buildSpecs(state), ...textParams].map(([key, text]) => `${key}=${encodeParam(text)}`).join("&")}`;
}

// Parses the URL fragment `hash`, which may be edited or from another profile. `problems` describes
// each setting that was left out or changed.
function parseState(hash) {
  const params = new URLSearchParams(hash.slice(1));
  const isValidView = (name) =>
    [DUPLICATES_CHECK, CLEANING_VIEW].includes(name) ||
    Object.hasOwn(data.gates, name) ||
    Object.hasOwn(data.signals, name);
  const getInitialSettings = (entries) =>
    Object.fromEntries(Object.entries(entries).map(([name, { start }]) => [name, start]));
  const state = {
    gates: getInitialSettings(data.gates),
    cleaning: getInitialSettings(data.cleaning),
    thresholds: params.size ? {} : { ...data.thresholds },
    view: [params.get("view"), ...Object.keys(data.thresholds), ...Object.keys(data.gates)].find(isValidView),
    approver: params.get("approver") ?? "",
    evidence: params.get("evidence") ?? "",
    asSample: params.size ? params.has("sample") : data.from_topic,
  };
  const problems = [];
  for (const [kind, spec] of params) {
    if (!["gate", "threshold", "cleaning"].includes(kind)) continue;
    const { error, note } = kind === "cleaning" ? applyCleaningSpec(state, spec) : applyCheckSpec(state, kind, spec);
    if (error) problems.push(`The ${kind} setting ${spec} was left out: ${error}.`);
    if (note) problems.push(`The ${kind} setting ${spec} ${note}.`);
  }
  return { state, problems };
}

function applyCleaningSpec(state, spec) {
  const [, kind, value] = spec.match(/^(.*)=(on|off)$/) ?? [];
  if (!Object.hasOwn(state.cleaning, kind)) return { error: "it is not a kind of noise with on or off" };
  state.cleaning[kind] = value === "on";
  return {};
}

function applyCheckSpec(state, kind, spec) {
  const name = spec.replace(/:[^:]*$/, "");
  if (!Object.hasOwn(kind === "gate" ? data.gates : data.signals, name)) {
    const isSkipped = Object.hasOwn(data.skipped, name);
    return {
      error: isSkipped ? `this profile skipped it, because ${data.skipped[name]}` : `this profile has no ${name}`,
    };
  }
  const isGate = kind === "gate";
  const { start, column, actions } = isGate
    ? data.gates[name]
    : { start: { ...getInitialThreshold(name), action: "reject" }, column: name, actions: ACTIONS };
  const settings = isGate ? { ...start } : { action: start.action };
  let note;
  for (const [key, text] of new URLSearchParams(
    spec
      .slice(name.length + 1)
      .replaceAll(",", "&")
      .replaceAll("+", "%2B"),
  )) {
    if (key === "action" && actions.includes(text)) {
      settings.action = text;
      continue;
    }
    if (!BOUNDS.includes(key) || (isGate && !(key in start))) return { error: `${key}=${text} is not allowed` };
    const value = text ? Number(text) : NaN;
    const error = value !== start[key] && validateBound(data.columns[column], value);
    if (error) return { error };
    settings[key] = value === start[key] ? value : roundBound(data.columns[column], value);
    if (settings[key] !== value) note = `was rounded to ${key}=${settings[key]}`;
  }
  const missingBounds = isGate
    ? []
    : Object.keys(data.signals[name].presets[0].bounds).filter((key) => !(key in settings));
  const error = missingBounds.length ? `it needs ${missingBounds.join(" and ")}` : validateBoundOrder(settings);
  if (error) return { error };
  state[isGate ? "gates" : "thresholds"][name] = settings;
  return { note };
}

// Returns the threshold on `signal` that was passed to the profile command, or else a preset.
function getInitialThreshold(signal) {
  return data.thresholds[signal] ?? { ...getPresetBounds(signal, data.signals[signal].presets[1]), action: "reject" };
}

function getPresetBounds(signal, { bounds }) {
  return Object.fromEntries(
    Object.entries(bounds).map(([key, value]) => [key, clampBound(data.columns[signal], value)]),
  );
}

// Resolves the candidate's path relative to this page, so that it is valid after the directory moves.
function getCandidatePath() {
  if (location.protocol !== "file:") return data.candidate.path;
  const { host, pathname } = new URL(data.candidate.name, location.href);
  try {
    return (host && `//${host}`) + decodeURIComponent(pathname).replace(/^\/(?=[A-Za-z]:)/, "");
  } catch {
    return data.candidate.path; // The directory name is not valid UTF-8.
  }
}

function buildApproveCommand(state) {
  const quoteArgument = (argument) =>
    /^[\w@%+=:,./-]+$/.test(argument) ? argument : `'${argument.replaceAll("'", `'\\''`)}'`;
  const lines = [
    ["stream-gate", "approve"],
    [getCandidatePath()],
    ["--out", "approved_policy.yaml"],
    ["--method", "manual", ...(state.asSample ? ["--as-sample"] : [])],
    ["--approver", state.approver],
    ["--evidence", state.evidence],
    ...buildSpecs(state).map(([kind, spec]) => [`--${kind}`, spec]),
  ];
  return lines.map((args) => args.map(quoteArgument).join(" ")).join(" \\\n  ");
}
