// Renders the switch of each kind of noise, and how switching it would change the actions.

function renderCleaning({ actions }) {
  for (const [kind, isOn] of Object.entries(state.cleaning)) {
    const switchedState = { ...state, cleaning: { ...state.cleaning, [kind]: !isOn } };
    const switchedData = selectCleaning(profile, switchedState.cleaning);
    const changeCounts = countActionChanges(actions, predictActions(switchedData, switchedState).actions);
    const changes = renderChanges(changeCounts, data.imputedCount + switchedData.imputedCount > 0);
    $(`switch-${kind}`).checked = isOn;
    $(`removed-${kind}`).classList.toggle("off", !isOn);
    $(`switch-effect-${kind}`).replaceChildren(
      `Switching it ${isOn ? "off" : "on"}`,
      ...(changes.length ? [" newly", ...changes, "."] : [" does not change which documents are kept or flagged."]),
    );
  }
}

function renderCleaningSummary() {
  const settings = Object.entries(state.cleaning);
  const enabledCount = settings.filter(([, isOn]) => isOn).length;
  const changes = getCleaningChanges(state).map(([kind, isOn]) => `${kind} ${isOn ? "on" : "off"}`);
  $("cleaning-summary").textContent = changes.length
    ? `You switched ${changes.join(", ")}.`
    : $("cleaning-summary").dataset.initialText;
  return `${enabledCount} of ${settings.length} on`;
}
