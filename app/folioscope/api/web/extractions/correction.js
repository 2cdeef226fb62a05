// The form that corrects a cell.

import { renderActionButton, renderActionForm } from "../lib/actions.js";
import { renderField, renderSelect, h } from "../lib/dom.js";
import { getColumnType } from "./columns.js";

const HELP = { array: "Separate the items with semicolons. ", date: "As 2026-01-31. " };

/** `saveReview` gets the body of a review. An empty value means that the document does not say. */
export function renderCorrectionForm({ column, cell }, saveReview, onCancel) {
  function submit(values) {
    const correction = values.correction.trim();
    return saveReview(correction ? { verdict: "wrong", correction } : { verdict: "wrong", unanswerable: true });
  }
  const help = `${HELP[getColumnType(column)] ?? ""}Leave it empty if the document does not say.`;
  const form = renderActionForm(
    "form.stack.tight",
    submit,
    renderField("Correct value", renderValueInput(column, cell.value), help),
    h("div.row", h("button.button.primary", { type: "submit" }, "Save"), renderActionButton("Cancel", onCancel)),
  );
  form.addEventListener("keydown", (event) => {
    if (event.key === "Escape") onCancel();
    if (event.key !== "Enter" || !event.target.matches("select")) return;
    event.preventDefault(); // Enter would open the list of options
    form.requestSubmit();
  });
  return form;
}

function renderValueInput(column, value) {
  const type = getColumnType(column);
  const text = type === "boolean" && value !== null ? (value ? "Yes" : "No") : [value ?? []].flat().join("; ");
  const choices = type === "boolean" ? ["Yes", "No"] : column.schema?.enum?.map(String);
  if (!choices) return h("input", { name: "correction", value: text, autocomplete: "off" });
  return renderSelect({ name: "correction" }, [["", "Not stated"], ...choices.map((choice) => [choice, choice])], text);
}
