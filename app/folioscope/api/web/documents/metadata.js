// The dialog that edits a document's metadata.

import { renderActionButton, renderIconButton } from "../lib/actions.js";
import { fetchJson, ProblemError } from "../lib/api.js";
import { openFormDialog } from "../lib/dialogs.js";
import { renderSelect, h } from "../lib/dom.js";
import { renderIcon } from "../lib/icons.js";
import { fetchMetadataKeys } from "../scope/metadata-filter.js";

const TYPES = [
  ["string", "Text"],
  ["number", "Number"],
  ["boolean", "True or false"],
  ["object", "List, one per line"],
];

/** Returns `[key, value]` pairs. The `sync.` keys belong to the sync, and are neither shown nor edited. */
export function listMetadataEntries({ metadata }) {
  return Object.entries(metadata).filter(([key]) => !key.startsWith("sync."));
}

export async function showMetadataDialog(doc, onDone) {
  const isNumericByKey = await fetchMetadataKeys([doc.collection]);
  const [list, editors] = [h("div.stack.tight"), new Set()];

  function addEditor(entry) {
    const editor = createEntryEditor(entry, isNumericByKey, () => {
      editors.delete(editor);
      editor.element.remove();
      addButton.focus();
    });
    editors.add(editor);
    return list.appendChild(editor.element).querySelector("input");
  }

  async function submit() {
    const entries = [...editors].map((editor) => editor.getEntry()).filter(Boolean);
    await fetchJson(`/documents/${doc.id}/metadata`, { method: "PATCH", body: buildChanges(doc, entries) });
    onDone();
  }

  const addButton = renderActionButton([renderIcon("plus"), "Add a key"], () => addEditor().focus());
  listMetadataEntries(doc).forEach((entry) => addEditor(entry));
  if (!editors.size) addEditor();
  list.querySelector("input").autofocus = true;
  const keyOptions = h(
    "datalist",
    { id: "metadata-keys" },
    [...isNumericByKey.keys()].map((value) => h("option", { value })),
  );
  const content = [list, keyOptions, h("div", addButton)];
  openFormDialog({ title: "Edit metadata", content, submitLabel: "Save", submit, isWide: true });
}

/** Only the changed keys, so that a concurrent change of another key is kept. */
function buildChanges(doc, entries) {
  const [previous, current] = [new Map(listMetadataEntries(doc)), new Map()];
  for (const [key, value] of entries) {
    if (current.has(key))
      throw new ProblemError({ detail: `The key “${key}” occurs twice.`, hint: "Use a list for several values." });
    current.set(key, value);
  }
  const removals = [...previous.keys()].filter((key) => !current.has(key)).map((key) => [key, null]);
  const updates = entries.filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(previous.get(key)));
  return Object.fromEntries([...removals, ...updates]);
}

function createEntryEditor(entry, isNumericByKey, onRemove) {
  const [key = "", value = ""] = entry ?? [];
  const keyInput = h("input", {
    value: key,
    list: "metadata-keys",
    "aria-label": "Key",
    placeholder: "Key",
    autocomplete: "off",
  });
  const valueInput = h("textarea", { rows: 1, "aria-label": "Value", placeholder: "Value" }, [value].flat().join("\n"));
  const typeSelect = renderSelect({ "aria-label": "Type" }, TYPES, typeof value);
  const element = h(
    "div.metadata-entry",
    keyInput,
    valueInput,
    typeSelect,
    renderIconButton("cross", "Remove this key", onRemove),
  );
  const getInputState = () => JSON.stringify([keyInput.value, valueInput.value, typeSelect.value]);
  const initialState = getInputState();
  let isTypeFixed = Boolean(entry);

  // A new key takes the type that it has in the collection, because a filter does not match 2026 with "2026".
  element.addEventListener("input", ({ target }) => {
    isTypeFixed ||= target === typeSelect;
    if (isTypeFixed) return;
    const isNumeric = isPlainNumber(valueInput.value.trim()) && (isNumericByKey.get(keyInput.value.trim()) ?? true);
    typeSelect.value = isNumeric ? "number" : "string";
  });
  valueInput.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing || typeSelect.value === "object") return;
    event.preventDefault();
    valueInput.form.requestSubmit();
  });

  function getEntry() {
    if (getInputState() === initialState) return entry;
    const [newKey, text] = [keyInput.value.trim(), valueInput.value.trim()];
    if (!newKey && !text) return null;
    if (!newKey) throw new ProblemError({ detail: `The value “${text}” has no key.` });
    return [newKey, parseValue(newKey, text, typeSelect.value, isNumericByKey.get(newKey))];
  }

  return { element, getEntry };
}

/** False for "007" and "1.50", which would not survive a conversion. */
function isPlainNumber(text) {
  return Number.isFinite(Number(text)) && String(Number(text)) === text;
}

function parseValue(key, text, type, isNumericKey) {
  if (type === "string") return text;
  if (type === "object") {
    const items = text
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
    return isNumericKey !== false && items.every(isPlainNumber) ? items.map(Number) : items;
  }
  if (type === "number" && /^-?\d+(\.\d+)?$/.test(text)) return Number(text);
  if (type === "boolean" && /^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  const expected = type === "number" ? "a number such as 1234.5" : "true or false";
  throw new ProblemError({
    detail: `The value “${text}” of “${key}” is not ${expected}.`,
    hint: "Correct it, or choose the type Text.",
  });
}
