// A metadata filter: a chip for each condition, and the dialog that edits a condition.

import { renderActionButton, renderIconButton } from "../lib/actions.js";
import { fetchJson, ProblemError } from "../lib/api.js";
import { openDialog, openFormDialog } from "../lib/dialogs.js";
import { renderChoice, renderField, renderSelect, setChildren, h } from "../lib/dom.js";
import { renderEmptyState, renderErrorNotice } from "../lib/feedback.js";
import { renderIcon } from "../lib/icons.js";
import { buildUrl, parseJsonParam } from "../lib/routing.js";
import { debounce } from "../lib/timers.js";
import { formatCondition } from "./summary.js";

const MAX_LISTED_VALUES = 50;
const OPERATORS = [
  ["values", "is one of"],
  ["range", "is in a range"],
];

/** `filterParam` is the initial filter as JSON. `getCollections` returns the names of the collections whose keys and values are offered. */
export function createMetadataFilter(filterParam, getCollections, onChange) {
  const conditions = new Map(Object.entries(parseJsonParam(filterParam, Object) ?? {}));
  const chips = h("span.contents");
  const addButton = renderActionButton(
    [renderIcon("filter"), "Filter by metadata"],
    () => showConditionDialog(getCollections(), setCondition),
    "button.borderless",
  );

  function showChips() {
    const renderChip = ([key, condition]) =>
      h(
        "span.chip",
        h("span.truncated", formatCondition([key, condition])),
        renderIconButton("cross", `Remove the filter on ${key}`, () => setCondition(key, null)),
      );
    setChildren(chips, [...conditions].map(renderChip));
  }

  function setCondition(key, condition) {
    if (condition === null) conditions.delete(key);
    else conditions.set(key, condition);
    showChips();
    addButton.focus();
    onChange();
  }

  showChips();
  const getFilter = () => (conditions.size ? Object.fromEntries(conditions) : null);
  return { element: h("span.contents", chips, addButton), getFilter };
}

async function fetchItems(collections, suffix, params) {
  const getPath = (name) => buildUrl(`/collections/${encodeURIComponent(name)}/metadata${suffix}`, params);
  return (await Promise.all(collections.map((name) => fetchJson(getPath(name))))).flatMap(({ items }) => items);
}

/** Maps each metadata key of `collections` to whether all of its values are numbers. */
export async function fetchMetadataKeys(collections) {
  const isNumericByKey = new Map();
  for (const { key, types } of await fetchItems(collections, "")) {
    isNumericByKey.set(key, (isNumericByKey.get(key) ?? true) && !types.includes("text"));
  }
  return isNumericByKey;
}

async function showConditionDialog(collections, setCondition) {
  const isNumericByKey = await fetchMetadataKeys(collections);
  const title = "Filter by metadata";
  if (!isNumericByKey.size) {
    const hint = "An operator can edit it on a document's page, or load a CSV manifest under Documents.";
    return openDialog(title, renderEmptyState("filter", "These documents have no metadata", hint));
  }
  const keySelect = renderSelect(
    { autofocus: true, onchange: showEditor },
    [...isNumericByKey.keys()].map((key) => [key, key]),
  );
  const operatorSelect = renderSelect({ onchange: showEditor }, OPERATORS);
  const editorContainer = h("div.stack.tight");
  let editor;

  function showEditor() {
    const key = keySelect.value;
    editor =
      operatorSelect.value === "range"
        ? createRangeEditor(isNumericByKey.get(key))
        : createValueEditor(collections, key);
    setChildren(editorContainer, editor.elements);
  }

  async function submit() {
    const condition = editor.getCondition();
    if (condition === null)
      throw new ProblemError({ detail: "Choose a value, or give at least one end of the range." });
    setCondition(keySelect.value, condition);
  }

  showEditor();
  const selects = h("div.filters", renderField("Key", keySelect), renderField("Condition", operatorSelect));
  openFormDialog({ title, content: [selects, editorContainer], submitLabel: "Apply", submit });
}

function createRangeEditor(isNumeric) {
  const attributes = isNumeric ? { type: "number", step: "any" } : { placeholder: "Text, or a date as 2026-01-31" };
  const inputs = { gte: h("input", attributes), lte: h("input", attributes) };
  function getCondition() {
    const bounds = Object.entries(inputs)
      .filter(([, input]) => input.value.trim())
      .map(([bound, input]) => [bound, isNumeric ? input.valueAsNumber : input.value.trim()]);
    return bounds.length ? Object.fromEntries(bounds) : null;
  }
  return {
    elements: h("div.filters", renderField("From", inputs.gte), renderField("Through", inputs.lte)),
    getCondition,
  };
}

function createValueEditor(collections, key) {
  const selectedValues = new Set();
  const list = h("div.value-list.stack.tight", { role: "group", "aria-label": "Values" });
  const textInput = h("input", { type: "search", "aria-label": "Find a value", placeholder: "Find a value" });

  function renderValue([value, documentCount]) {
    const onchange = ({ target }) => (target.checked ? selectedValues.add(value) : selectedValues.delete(value));
    const label = [String(value), documentCount > 0 && h("span.muted", ` · ${documentCount.toLocaleString()}`)];
    return renderChoice(label, { checked: selectedValues.has(value), onchange });
  }

  async function loadValues() {
    const text = textInput.value;
    const items = await fetchItems(collections, "/values", { key, text: text.trim(), limit: MAX_LISTED_VALUES });
    if (text !== textInput.value) return;
    const counts = new Map([...selectedValues].map((value) => [value, 0])); // a selected value stays visible
    for (const { value, documents } of items) counts.set(value, (counts.get(value) ?? 0) + documents);
    setChildren(
      list,
      [...counts].map(renderValue),
      !items.length && h("p.muted", "No value matches."),
      items.length >= MAX_LISTED_VALUES && h("p.help", "These are the most frequent values. Type to find others."),
    );
  }

  const showValues = () => loadValues().catch((error) => setChildren(list, renderErrorNotice(error)));
  textInput.addEventListener("input", debounce(showValues));
  showValues();
  return { elements: [textInput, list], getCondition: () => (selectedValues.size ? [...selectedValues] : null) };
}
