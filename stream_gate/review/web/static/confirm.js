// Confirmation dialog for bulk decisions and overrides.

import { $ } from "./dom.js";

export const DECISION_LABELS = { release: "Release", reject: "Reject", remove: "Remove" };

/** Show the dialog, and return the entered note, or null if the reviewer cancels. */
export async function confirmDecision({ decision, question, consequence, note = "", needsNote }) {
  const dialog = $("confirm");
  $("question").textContent = question;
  $("consequence").textContent = consequence;
  const placeholder = needsNote ? "Why?" : "A note (optional)";
  Object.assign($("bulk-note"), { value: note, required: needsNote, placeholder });
  validateNote();
  $("agree").className = decision === "release" ? "release" : "reject";
  $("agree").textContent = DECISION_LABELS[decision];
  dialog.returnValue = "no";
  dialog.showModal();
  if (needsNote) $("bulk-note").focus();
  await new Promise((resolve) => (dialog.onclose = resolve));
  return dialog.returnValue === "yes" ? $("bulk-note").value : null;
}

/** Mark a required note as invalid if it has only white space. */
function validateNote() {
  const { required, value } = $("bulk-note");
  $("bulk-note").setCustomValidity(required && !value.trim() ? "Give a reason." : "");
}

$("bulk-note").oninput = validateNote;
