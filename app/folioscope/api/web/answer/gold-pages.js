// Selects the gold pages of a review, from the pages that the run rendered or any others in the collection.

import { renderActionButton } from "../lib/actions.js";
import { buildUrl } from "../lib/routing.js";
import { fetchJson } from "../lib/api.js";
import { renderChoice, renderField, setChildren, h } from "../lib/dom.js";
import { formatLocation } from "../lib/format.js";
import { listRenderedRegions } from "./regions.js";

const DOCUMENT_PAGE_SIZE = 500;

export function createGoldPagePicker({ answer, steps }, review) {
  const list = h("div.stack.tight");
  const optionsByPage = new Map();

  function getOrAddOption(source, label) {
    const key = `${source.document_id}/${source.page}`;
    if (!optionsByPage.has(key)) {
      const name = h("span", formatLocation(source, label));
      const checkbox = list.appendChild(renderChoice(name)).control;
      optionsByPage.set(key, { checkbox, name, gold: { document_id: source.document_id, page: source.page } });
    }
    return optionsByPage.get(key);
  }

  for (const { spot } of listRenderedRegions(steps)) getOrAddOption(spot.source, spot.label);
  for (const gold of review?.gold_pages ?? []) {
    const previousCount = optionsByPage.size;
    const { checkbox, name } = getOrAddOption({ ...gold, document_name: gold.document_id });
    checkbox.checked = true;
    if (optionsByPage.size > previousCount) loadDocumentName(name, gold);
  }
  const addPageContainer = h("div");
  const checkPage = (source) => (getOrAddOption(source).checkbox.checked = true);
  setChildren(
    addPageContainer,
    renderActionButton("Name another page", () => showAddPageForm(addPageContainer, answer.collection, checkPage)),
  );
  const help = h("p.help", "For a right answer, the cited pages count unless you tick others.");
  return {
    element: h(
      "fieldset",
      h("legend.label", "Pages that hold the answer"),
      h("div.stack.tight", list, addPageContainer, help),
    ),
    getSelectedPages: () =>
      [...optionsByPage.values()].filter(({ checkbox }) => checkbox.checked).map(({ gold }) => gold),
  };
}

async function loadDocumentName(element, { document_id, page }) {
  const { name } = await fetchJson(`/documents/${document_id}`).catch(() => ({ name: document_id })); // may be deleted
  setChildren(element, formatLocation({ document_name: name, page }));
}

async function showAddPageForm(container, collection, checkPage) {
  const documentSelect = h("select");
  const page = h("input.page-number", { type: "number", min: 1, value: 1 });
  const moreButton = renderActionButton("List more documents", loadDocuments, "button.borderless");
  let cursor = null;

  async function loadDocuments() {
    const { items, next } = await fetchJson(buildUrl("/documents", { collection, cursor, limit: DOCUMENT_PAGE_SIZE }));
    documentSelect.append(
      ...items.filter(({ pages }) => pages).map(({ id, name }) => h("option", { value: id }, name)),
    );
    cursor = next;
    moreButton.hidden = !next;
  }

  function addPage() {
    const [option] = documentSelect.selectedOptions;
    if (!option || !page.reportValidity()) return;
    checkPage({ document_id: option.value, document_name: option.text, page: page.valueAsNumber || 1 });
  }

  page.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // Enter would submit the review without this page
    addPage();
  });
  await loadDocuments();
  setChildren(
    container,
    h(
      "div.row.fields",
      renderField("Document", documentSelect),
      renderField("Page", page),
      renderActionButton("Add", addPage),
      moreButton,
    ),
  );
  documentSelect.focus();
}
