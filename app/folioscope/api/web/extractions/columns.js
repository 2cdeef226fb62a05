// The form fields that define columns.

import { renderActionButton, renderIconButton } from "../lib/actions.js";
import { renderField, renderSelect, h } from "../lib/dom.js";
import { renderIcon } from "../lib/icons.js";

const COLUMN_TYPES = {
  string: { label: "Text", schema: { type: "string" } },
  number: { label: "Number", schema: { type: "number" } },
  integer: { label: "Whole number", schema: { type: "integer" } },
  date: { label: "Date", schema: { type: "string", format: "date" } },
  boolean: { label: "Yes or no", schema: { type: "boolean" } },
  enum: { label: "One of a list" },
  array: { label: "List of text", schema: { type: "array", items: { type: "string" } } },
};
const EXAMPLE_COLUMN = { name: "Total", question: "What is the total due?" };
const TYPE_OPTIONS = Object.entries(COLUMN_TYPES).map(([type, { label }]) => [type, label]);

/** Returns the key of COLUMN_TYPES that corresponds to a column's JSON Schema. */
export function getColumnType({ schema }) {
  if (schema?.enum) return "enum";
  if (schema?.format === "date") return "date";
  return [schema?.type].flat().find((type) => Object.hasOwn(COLUMN_TYPES, type)) ?? "string";
}

export function formatColumnType(column) {
  return column.schema?.enum ? `One of: ${column.schema.enum.join(", ")}` : COLUMN_TYPES[getColumnType(column)].label;
}

/** `getColumns` omits the columns whose fields are all empty. */
export function createColumnListEditor(initialColumns, onChange = () => {}) {
  const [list, editors] = [h("ol.stack", { "aria-label": "Columns" }), new Set()];

  function addEditor(column = {}) {
    const editor = createColumnEditor(column, editors.size ? {} : EXAMPLE_COLUMN, () => {
      editors.delete(editor);
      editor.element.remove();
      if (!editors.size) addEditor();
      addButton.focus();
      handleInput();
    });
    editors.add(editor);
    return list.appendChild(editor.element).querySelector("input");
  }

  const getColumns = () => [...editors].filter((editor) => !editor.isEmpty()).map((editor) => editor.getColumn());

  function updateRequiredFields() {
    const hasColumns = getColumns().length > 0;
    for (const editor of editors) editor.setRequired(!hasColumns || !editor.isEmpty());
  }

  function handleInput() {
    updateRequiredFields();
    onChange();
  }

  const addButton = renderActionButton([renderIcon("plus"), "Add another column"], () => addEditor().focus());
  (initialColumns.length ? initialColumns : [{}]).forEach((column) => addEditor(column));
  list.addEventListener("input", handleInput);
  updateRequiredFields();
  return { element: h("div.stack", list, h("div", addButton)), getColumns };
}

function createColumnEditor(column, example, onRemove) {
  const nameInput = h("input", { value: column.name, placeholder: example.name, autocomplete: "off" });
  const questionInput = h("input", {
    value: column.question,
    placeholder: example.question,
    autocomplete: "off",
  });
  const typeSelect = renderSelect({ oninput: showChoices }, TYPE_OPTIONS, getColumnType(column));
  const choicesInput = h("textarea", { rows: 2 }, column.schema?.enum?.join("\n"));
  const choicesField = renderField("Choices, one per line", choicesInput);

  function showChoices() {
    choicesField.hidden = typeSelect.value !== "enum";
  }

  function getColumn() {
    const choices = choicesInput.value.split("\n").map((line) => line.trim());
    const schema = COLUMN_TYPES[typeSelect.value].schema ?? { enum: [...new Set(choices.filter(Boolean))] };
    return { name: nameInput.value.trim(), question: questionInput.value.trim(), schema };
  }

  function setRequired(isRequired) {
    nameInput.required = questionInput.required = isRequired;
    choicesInput.required = isRequired && !choicesField.hidden;
  }

  showChoices();
  const element = h(
    "li.column-editor",
    renderField("Column name", nameInput),
    renderField("Question", questionInput),
    renderField("Type", typeSelect),
    choicesField,
    renderIconButton("cross", "Remove this column", onRemove),
  );
  return { element, getColumn, setRequired, isEmpty: () => !nameInput.value.trim() && !questionInput.value.trim() };
}
