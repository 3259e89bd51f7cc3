// Predicts each sampled document's action from the gate and threshold settings in `state`.
// page/checks.py defines the format of a check. An action is an index into ACTIONS.

const ACTIONS = ["pass", "flag", "quarantine", "reject"];
const BOUNDS = ["min", "max"];
const DETECTOR_CHECK = "low_quality";
const DUPLICATES_CHECK = "duplicates";
const CLEANING_VIEW = "cleaning";
const isKept = (action) => action < ACTIONS.indexOf("quarantine");

async function loadData(base64) {
  const compressed = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const headerLength = bytes.indexOf(0);
  const arrayTypes = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float64: Float64Array };
  const reviveArray = (_, value) =>
    value?.$array
      ? new arrayTypes[value.$array](bytes.slice(headerLength + 1 + value.start, headerLength + 1 + value.end).buffer)
      : value;
  const data = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headerLength)), reviveArray);
  data.sourceSizes = countOccurrences(data.source_of, data.sources.length);
  return data;
}

// Returns `profile` with one value per sampled document, as measured under the `cleaning` switches.
// It selects the same rows as variants.py. `ownRows` has each document's row in the table, and
// `valueRows` the row of its values, which is its donor's if it is imputed.
function selectCleaning(profile, cleaning) {
  const { count, variants } = profile;
  const switchMask = Object.entries(profile.cleaning).reduce(
    (mask, [kind, { bit, start }]) => (cleaning[kind] === start ? mask : mask | bit),
    0,
  );
  const documentMasks = new Uint8Array(count);
  variants.rows.forEach((row, variant) => (documentMasks[row] |= variants.switches[variant]));
  const ownRows = new Uint32Array(count).map((_, row) => row);
  variants.rows.forEach((row, variant) => {
    if (variants.switches[variant] === (documentMasks[row] & switchMask)) ownRows[row] = count + variant;
  });
  const valueRows = variants.donors.map((donor, row) => ownRows[ownRows[donor] === donor ? row : donor]);
  const selectCodes = (column) => {
    let codes; // Computed on first use, because a prediction reads few of the columns.
    const getCodes = () => (codes ??= column.codes.slice(0, count).map((_, row) => column.codes[valueRows[row]]));
    return Object.defineProperty({ ...column }, "codes", { get: getCodes });
  };
  return {
    ...profile,
    columns: Object.fromEntries(Object.entries(profile.columns).map(([name, column]) => [name, selectCodes(column)])),
    selectedCleaning: cleaning,
    ownRows,
    valueRows,
    imputedCount: valueRows.filter((valueRow, row) => valueRow !== ownRows[row]).length,
  };
}

function countOccurrences(indices, size) {
  const counts = new Uint32Array(size);
  for (const index of indices) counts[index]++;
  return counts;
}

const getValue = (column, row) => column.levels[column.codes[row]];
const isOutside = (value, { min, max }) => value < (min ?? -Infinity) || value > (max ?? Infinity);

// Returns the effective checks of `ruleset`. A threshold replaces the gates on its signal, and a
// rule's settings take precedence over both.
function resolveChecks(ruleset, { gates, thresholds }) {
  const getInheritedSettings = ({ follows }) => Object.entries(follows).map(([key, gate]) => [key, gates[gate][key]]);
  let checks = ruleset.checks.map((check) => ({ ...check, ...Object.fromEntries(getInheritedSettings(check)) }));
  for (const [signal, threshold] of Object.entries(thresholds)) {
    if (ruleset.own_signals.includes(signal)) continue;
    const thresholdCheck = { ...threshold, name: signal, column: signal };
    checks = checks.filter((check) => check.signal !== signal || check.outranks);
    for (const gate of checks) if (gate.signal === signal) thresholdCheck[gate.max === null ? "min" : "max"] = null;
    checks.push(thresholdCheck);
  }
  return checks;
}

function findFailingRows(data, check, rows) {
  const [column, maskColumn] = [data.columns[check.column], data.columns[check.among]];
  const failsByLevel = column.levels.map((value) => isOutside(value, check) !== Boolean(check.inverted));
  const { codes } = column;
  return rows.filter((row) => failsByLevel[codes[row]] && (!maskColumn || getValue(maskColumn, row)));
}

function getFailureAction(data, { action, column, reject_probability }, row) {
  const isDoubtful = action === "reject" && getValue(data.columns[column], row) <= reject_probability;
  return ACTIONS.indexOf(isDoubtful ? "quarantine" : action);
}

// Returns each row's action in `actions`. `failures` maps a check name to the `rows` that fail it,
// and to `actionsWithoutCheck`, the action that each would get if it passed that check.
function predictActions(data, state) {
  const actions = new Uint8Array(data.count);
  const failures = new Map();
  const getFailures = (name) =>
    failures.get(name) ?? failures.set(name, { rows: [], actionsWithoutCheck: [] }).get(name);
  const recordFailure = ({ rows, actionsWithoutCheck }, row, action) =>
    rows.push(row) && actionsWithoutCheck.push(action);
  const [strictestActions, secondStrictestActions] = [new Uint8Array(data.count), new Uint8Array(data.count)];
  const baseScores = new Float64Array(data.count).fill(1);

  for (const ruleset of data.rulesets) {
    const [passBand, flagBand, quarantineBand] = ruleset.bands;
    const getDetectorPenalty = (row) => ruleset.weight * getValue(data.columns.junk_probability, row);
    const decideAction = (minAction, score) => {
      const roundedScore = Math.round(score * 1000) / 1000;
      return Math.max(
        minAction,
        (roundedScore < passBand) + (roundedScore < flagBand) + (roundedScore < quarantineBand),
      );
    };
    const checkResults = resolveChecks(ruleset, state).map((check) => ({
      failure: getFailures(check.name),
      rows: findFailingRows(data, check, ruleset.rows),
      getAction: (row) => getFailureAction(data, check, row),
      penalty: check.penalty ?? 0,
    }));
    for (const { rows, getAction, penalty } of checkResults) {
      for (const row of rows) {
        const action = getAction(row);
        secondStrictestActions[row] = Math.max(secondStrictestActions[row], Math.min(strictestActions[row], action));
        strictestActions[row] = Math.max(strictestActions[row], action);
        baseScores[row] -= penalty;
      }
    }
    const detectorFailures = getFailures(DETECTOR_CHECK);
    for (const row of ruleset.rows) {
      actions[row] = decideAction(strictestActions[row], baseScores[row] - getDetectorPenalty(row));
      if (decideAction(0, baseScores[row] - getDetectorPenalty(row)) > decideAction(0, baseScores[row])) {
        recordFailure(detectorFailures, row, decideAction(strictestActions[row], baseScores[row]));
      }
    }
    for (const { failure, rows, getAction, penalty } of checkResults) {
      for (const row of rows) {
        const isStrictest = getAction(row) === strictestActions[row];
        const minAction = isStrictest ? secondStrictestActions[row] : strictestActions[row];
        recordFailure(failure, row, decideAction(minAction, baseScores[row] + penalty - getDetectorPenalty(row)));
      }
    }
  }
  if (data.duplicates) getFailures(DUPLICATES_CHECK);
  for (const [row, action] of data.duplicates ? findDuplicates(data, actions) : []) {
    recordFailure(getFailures(DUPLICATES_CHECK), row, actions[row]);
    actions[row] = Math.max(actions[row], action);
  }
  return { actions, failures };
}

// Returns the rows that fail the check `name`, and those that only this check stops or flags.
function computeEffect({ actions, failures }, name) {
  const { rows, actionsWithoutCheck } = failures.get(name) ?? { rows: [] };
  const changedRows = rows.filter(
    (row, index) => isKept(actionsWithoutCheck[index]) && actionsWithoutCheck[index] < actions[row],
  );
  return {
    failedRows: rows,
    stops: changedRows.filter((row) => !isKept(actions[row])),
    flags: changedRows.filter((row) => isKept(actions[row])),
  };
}

function countActionChanges(oldActions, newActions) {
  const counts = { stops: 0, flags: 0, keeps: 0, unflags: 0 };
  newActions.forEach((action, row) => {
    if (isKept(action) !== isKept(oldActions[row])) counts[isKept(action) ? "keeps" : "stops"]++;
    else if (isKept(action) && action !== oldActions[row]) counts[action > oldActions[row] ? "flags" : "unflags"]++;
  });
  return counts;
}
