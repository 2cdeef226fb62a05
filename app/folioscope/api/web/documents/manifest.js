// The dialog that loads metadata for many documents from a CSV manifest.

import { postForm } from "../lib/api.js";
import { openFormDialog } from "../lib/dialogs.js";
import { renderDefinitionList, renderField, renderSelect, setChildren, h } from "../lib/dom.js";
import { renderErrorNotice, renderNotice, showToast } from "../lib/feedback.js";
import { formatCount } from "../lib/format.js";
import { getDefaultCollection, listCollectionOptions } from "../session/caller.js";

const MAX_LISTED_ROWS = 100;
const HELP =
  "The column “name” holds the document's name, and every other column is a key. An empty cell changes nothing.";

export function showManifestDialog(currentCollection, onDone) {
  const collection = renderSelect(
    { onchange: showPreview },
    listCollectionOptions(),
    currentCollection || getDefaultCollection(),
  );
  const fileInput = h("input", {
    type: "file",
    accept: ".csv,.tsv,.txt",
    required: true,
    autofocus: true,
    onchange: showPreview,
  });
  const preview = h("div.output", { role: "status" });
  let latestRequestNumber = 0;

  function sendManifest(fields) {
    const [file] = fileInput.files;
    return postForm(`/collections/${encodeURIComponent(collection.value)}/metadata`, file, file.name, fields);
  }

  async function showPreview() {
    const requestNumber = ++latestRequestNumber;
    setChildren(preview);
    if (!fileInput.files.length) return;
    const content = await sendManifest({ dry_run: true }).then(renderPreview, renderErrorNotice);
    if (requestNumber === latestRequestNumber) setChildren(preview, content);
  }

  async function submit() {
    const { documents_changed: changedCount, unmatched } = await sendManifest({});
    const message = `The metadata of ${formatCount(changedCount, "document")} was changed.`;
    showToast(
      renderNotice(
        unmatched.length ? "warning" : "success",
        message,
        unmatched.length > 0 && h("p", formatUnmatched(unmatched)),
      ),
    );
    onDone();
  }

  const content = [renderField("Collection", collection), renderField("CSV file", fileInput, HELP), preview];
  openFormDialog({ title: "Load metadata", content, submitLabel: "Apply", submit });
}

function formatUnmatched(unmatched) {
  return `${formatCount(unmatched.length, "row matches", "rows match")} no document.`;
}

function renderPreview({
  rows,
  documents_changed: changedCount,
  documents_unchanged: unchangedCount,
  keys,
  unmatched,
}) {
  const unmatchedItems = unmatched.slice(0, MAX_LISTED_ROWS).map(({ row, name }) => h("li", `Row ${row}: ${name}`));
  if (unmatched.length > MAX_LISTED_ROWS)
    unmatchedItems.push(h("li", `and ${unmatched.length - MAX_LISTED_ROWS} more`));
  return h(
    "div.stack",
    renderDefinitionList([
      ["Rows", rows.toLocaleString()],
      ["Keys", keys.join(", ")],
      ["Will change", formatCount(changedCount, "document")],
      ["Already current", unchangedCount > 0 && formatCount(unchangedCount, "document")],
    ]),
    unmatched.length > 0 &&
      renderNotice("warning", formatUnmatched(unmatched), h("ul.failures", { tabindex: 0 }, unmatchedItems)),
  );
}
