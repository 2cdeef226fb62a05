// The form that starts an extraction. The URL stores the draft, so that it survives a reload and can be shared.

import { renderActionForm } from "../lib/actions.js";
import { fetchJson } from "../lib/api.js";
import { renderField, renderSection, renderSelect, setChildren, h } from "../lib/dom.js";
import { renderErrorNotice } from "../lib/feedback.js";
import { renderBackLink, renderPageHeader } from "../lib/navigation.js";
import { buildUrl, getListUrl, parseJsonParam, updateRouteParams } from "../lib/routing.js";
import { debounce } from "../lib/timers.js";
import { createMetadataFilter } from "../scope/metadata-filter.js";
import { buildScopeParams } from "../scope/summary.js";
import { caller, getDefaultCollection, listCollectionOptions, renderNoDocuments } from "../session/caller.js";
import { createColumnListEditor } from "./columns.js";

const PREVIEW_DOCUMENT_COUNT = 5;
const COLUMNS_HELP = "Each column asks every document one question. A cell stays empty if its document does not say.";
const ESTIMATE_HELP = "From a dry run, which calls no model. You can cancel at any time and keep the finished cells.";

export function renderCreateView({ params, signal }) {
  if (!caller.collections.length) return renderNoDocuments("There are no documents to extract from yet");
  const onChange = debounce(() => signal.aborted || updateDraft());
  const initialCollection = caller.collections.includes(params.collection) ? params.collection : getDefaultCollection();
  const collection = renderSelect(
    { "aria-label": "Collection", onchange: onChange },
    listCollectionOptions(),
    initialCollection,
  );
  const metadataFilter = createMetadataFilter(params.filter, () => [collection.value], onChange);
  const columnEditor = createColumnListEditor(parseJsonParam(params.columns, Array) ?? [], onChange);
  const nameInput = h("input", { value: params.name, autocomplete: "off", oninput: onChange });
  const [documents, estimate] = [createPreview(loadDocumentNames, signal), createPreview(loadEstimate, signal)];
  const getScope = () => ({ collection: collection.value, filter: metadataFilter.getFilter() });

  function updateDraft() {
    const [scope, columns] = [getScope(), columnEditor.getColumns()];
    updateRouteParams({
      ...buildScopeParams(scope),
      name: nameInput.value,
      columns: columns.length && JSON.stringify(columns),
    });
    documents.update(scope);
    estimate.update({
      ...scope,
      columns: columns.filter(isCompleteColumn),
    });
  }

  async function submit() {
    const body = { ...getScope(), name: nameInput.value.trim() || null, columns: columnEditor.getColumns() };
    const { id } = await fetchJson("/extractions", { method: "POST", body });
    if (!signal.aborted) location.hash = `#/extractions/${id}`;
  }

  columnEditor.element.addEventListener("keydown", preventImplicitSubmit);
  updateDraft();
  const scopeFields = h("div.stack.tight", h("div.row", collection, metadataFilter.element), documents.element);
  const startButton = h("button.button.primary", { type: "submit" }, "Start extraction");
  const startFields = h("div.row.fields", renderField("Name (optional)", nameInput), startButton);
  return renderActionForm(
    "form.stack.spacious",
    submit,
    renderPageHeader([renderBackLink(getListUrl("extractions"), "Extractions"), h("h1", "New extraction")]),
    renderSection("Documents", "Each document becomes a row.", scopeFields),
    renderSection("Columns", COLUMNS_HELP, columnEditor.element),
    renderSection("Estimate", ESTIMATE_HELP, h("div.stack", estimate.element, startFields)),
  );
}

/** Enter in a column's field must not start an extraction whose other columns are not defined yet. */
function preventImplicitSubmit(event) {
  if (event.key === "Enter" && event.target.matches("input")) event.preventDefault();
}

function isCompleteColumn({ name, question, schema }) {
  return name && question && schema.enum?.length !== 0;
}

/** Shows the result of `load(request)` for the latest distinct request. */
function createPreview(load, signal) {
  const element = h("div", { role: "status" });
  let latestJson = null;
  async function update(request) {
    const json = JSON.stringify(request);
    if (json === latestJson) return;
    latestJson = json;
    const content = await load(request, signal).catch(renderErrorNotice);
    if (json === latestJson) setChildren(element, content);
  }
  return { element, update };
}

async function loadDocumentNames(scope, signal) {
  const query = buildScopeParams(scope);
  const { items, next } = await fetchJson(buildUrl("/documents", { ...query, limit: PREVIEW_DOCUMENT_COUNT }), {
    signal,
  });
  if (!items.length) return h("p.help", "No document matches.");
  const listLink = next && [" and ", h("a", { href: buildUrl("#/documents", query) }, "others")];
  return h("p.help", items.map(({ name }) => name).join(", "), listLink);
}

async function loadEstimate(request, signal) {
  if (!request.columns.length) return h("p.muted", "Define a column to see the estimate.");
  const estimate = await fetchJson("/extractions", { method: "POST", body: { ...request, dry_run: true }, signal });
  const formatRange = ({ min, max }, options) =>
    min === max
      ? max.toLocaleString(undefined, options)
      : `${min.toLocaleString(undefined, options)} to ${max.toLocaleString(undefined, options)}`;
  const metrics = [
    ["Documents", estimate.documents.toLocaleString()],
    ["Pages", estimate.pages.toLocaleString()],
    ["Cells", estimate.cells.toLocaleString()],
    ["Model calls", formatRange(estimate.calls)],
    ["Tokens", formatRange(estimate.tokens, { notation: "compact" })],
  ];
  return h(
    "dl.metrics.card",
    metrics.map(([label, value]) => h("div", h("dt.help", label), h("dd", value))),
  );
}
