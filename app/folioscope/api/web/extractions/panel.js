// The details of the selected cell, column or document. A cell is shown with its highlighted source.

import { renderCitationViewer } from "../answer/citations.js";
import { renderActionButton } from "../lib/actions.js";
import { renderChoice, setChildren, h } from "../lib/dom.js";
import { renderBadge, renderNotice } from "../lib/feedback.js";
import { renderIcon } from "../lib/icons.js";
import { debounce } from "../lib/timers.js";
import { hasRole } from "../session/caller.js";
import { formatCellValue, getCellState } from "./cells.js";
import { formatColumnType } from "./columns.js";
import { renderCorrectionForm } from "./correction.js";

const SOURCE_DELAY_MS = 60; // a held arrow key must not request every page on the way

export function canReview(cell) {
  return hasRole("analyst") && Boolean(cell?.answer_id) && ["answered", "uncertain", "not_found"].includes(cell.status);
}

/** `handlers` has `saveReview(cell, body)`, `focusGrid()` and `renderColumnActions(column)`. */
export function createPanel(handlers) {
  const [details, controls, source] = [h("div.stack.tight"), h("div"), h("div.source")];
  const element = h(
    "section.cell-panel.card",
    { "aria-label": "Selected cell" },
    h("div.stack.tight", details, controls),
    source,
  );
  const scheduleSource = debounce(() => showSource(source, selection.cell), SOURCE_DELAY_MS);
  let [selection, renderedJson] = [{}, null];

  /** An unchanged cell is not rendered again, so that polling keeps a correction that is being typed. */
  function showSelection(newSelection) {
    const { isHeader, row, column, cell } = (selection = newSelection);
    const json = JSON.stringify([isHeader, row?.document_id, row?.source, column, cell]);
    if (json === renderedJson) return;
    renderedJson = json;
    if (element.contains(document.activeElement)) handlers.focusGrid();
    setChildren(
      details,
      isHeader
        ? renderColumnDetails(column)
        : row && (cell ? renderCellDetails(selection) : renderDocumentDetails(row)),
    );
    showControls();
    setChildren(source);
    scheduleSource();
  }

  function showControls() {
    const { isHeader, column, cell } = selection;
    const confirmCell = () => handlers.saveReview(cell, { verdict: "right" });
    setChildren(
      controls,
      isHeader && column ? handlers.renderColumnActions(column) : renderCellActions(cell, confirmCell, startCorrection),
    );
  }

  function startCorrection() {
    const { cell } = selection;
    if (!canReview(cell)) return;
    function closeForm() {
      handlers.focusGrid();
      showControls();
    }
    const saveReview = (body) => handlers.saveReview(cell, body).then(closeForm);
    setChildren(controls, renderCorrectionForm(selection, saveReview, closeForm));
    const input = controls.querySelector("[name=correction]");
    input.focus();
    input.select?.();
  }

  return { element, showSelection, startCorrection };
}

function renderCellActions(cell, confirmCell, startCorrection) {
  function renderShortcutButton(label, key, action) {
    const button = renderActionButton([label, h("kbd", { "aria-hidden": "true" }, key)], action);
    return Object.assign(button, { ariaKeyShortcuts: key });
  }
  return h(
    "div.row.cell-actions",
    canReview(cell) && [
      renderShortcutButton("Confirm", "C", confirmCell),
      renderShortcutButton("Correct", "Enter", startCorrection),
    ],
    cell?.answer_id && h("a.forward-link", { href: `#/answers/${cell.answer_id}` }, "Full record", renderIcon("right")),
  );
}

function renderColumnDetails(column) {
  if (!column) return [h("h2", "Document"), h("p.muted", "Each row is one document. Choose a cell to see its source.")];
  return [h("h2.user-text", column.name), h("p.user-text", column.question), h("p.help", formatColumnType(column))];
}

function renderDocumentDetails({ document_id: id, document_name: name, source }) {
  return [
    h("h2.user-text", name),
    source !== "current" &&
      renderNotice("warning", `This document has since been ${source}. Refresh to update the row.`),
    h("a.forward-link", { href: `#/documents/${id}` }, "Open the document", renderIcon("right")),
  ];
}

function renderCellDetails({ row, column, cell }) {
  const { label, tone, icon } = getCellState(cell);
  const [text, extractedText] = [
    formatCellValue(cell),
    formatCellValue({ ...cell, value: cell.extracted_value ?? null }),
  ];
  const isAbsent = cell.status === "not_found" || cell.review === "corrected";
  const hasResult = !["pending", "failed", "cancelled"].includes(cell.status);
  return [
    h("div", h("h2.label.user-text", column.question), !cell.citations.length && h("p.help", row.document_name)),
    h(
      "div.row.spread",
      hasResult &&
        h(text ? "p.cell-value.user-text" : "p.cell-value.muted", text || (isAbsent ? "Not stated" : "No value")),
      renderBadge(tone, label, icon),
    ),
    text !== extractedText && h("p.help", `Extracted as: ${extractedText || "no value"}`),
    !extractedText && cell.text && h("p.help.user-text", `Read as: ${cell.text}`),
    cell.reason && h("p.help.user-text", cell.reason),
    cell.warnings.map((warning) => renderNotice("warning", warning)),
  ];
}

function showSource(container, cell) {
  if (!cell?.citations.length) return;
  const { answer_id: answerId, citations } = cell;
  const choices = citations.map((citation, index) =>
    renderChoice(index + 1, {
      type: "radio",
      name: "citation",
      checked: !index,
      onchange: () => showCitation(citation),
    }),
  );
  const choiceRow = h(
    "div.row.source-choices",
    { hidden: citations.length === 1 },
    h("span.help", "Source"),
    h("div.toggle-group", { role: "radiogroup", "aria-label": "Source" }, choices),
  );
  function showCitation(citation) {
    while (choiceRow.nextSibling) choiceRow.nextSibling.remove(); // `choiceRow` has the focus
    choiceRow.after(...renderCitationViewer(answerId, citations, citation));
  }
  setChildren(container, choiceRow);
  showCitation(citations[0]);
}
