// The search screen. The query, mode and scope are route parameters, so that a search can be shared.

import { fetchJson } from "../lib/api.js";
import { renderChoice, setChildren, h } from "../lib/dom.js";
import { renderEmptyState, renderErrorState, renderLoadingState } from "../lib/feedback.js";
import { renderPageHeader } from "../lib/navigation.js";
import { updateRouteParams } from "../lib/routing.js";
import { createScopeControls } from "../scope/controls.js";
import { buildScopeParams } from "../scope/summary.js";
import { caller, renderNoDocuments } from "../session/caller.js";
import { renderSearchResults } from "./results.js";

const PAGE_SIZE = 25;
const MODES = { ranked: "Best matches", exact: "Exact phrase" };
const MODE_HELP = "Best matches ranks pages by meaning and words. Exact phrase lists every page that holds the phrase.";

export function renderSearchView({ params, signal }) {
  if (!caller.collections.length) return renderNoDocuments("There are no documents to search yet");
  const results = h("div.stack");
  const scope = createScopeControls(params, runSearch);
  const queryAttributes = {
    type: "search",
    name: "query",
    "aria-label": "Search for",
    placeholder: "Words or a phrase",
  };
  const initialMode = params.mode === "exact" ? "exact" : "ranked";
  const modeChoices = Object.entries(MODES).map(([value, label]) =>
    renderChoice(label, { type: "radio", name: "mode", value, checked: value === initialMode, onchange: runSearch }),
  );
  const form = h(
    "form.stack.tight",
    { role: "search", onsubmit: (event) => (event.preventDefault(), runSearch()) },
    h(
      "div.search-bar",
      h("input", { ...queryAttributes, value: params.query, autofocus: true }),
      h("button.button.primary", { type: "submit" }, "Search"),
    ),
    h(
      "div.row.spread",
      h("div.toggle-group", { role: "radiogroup", "aria-label": "Mode" }, modeChoices),
      scope.element,
    ),
  );
  let searchController = new AbortController();

  async function runSearch() {
    const [query, mode] = [form.elements.query.value.trim(), form.elements.mode.value];
    const request = { ...scope.getScope(), query, mode, k: PAGE_SIZE };
    updateRouteParams({ query, mode, ...buildScopeParams(request) });
    searchController.abort();
    const searchSignal = AbortSignal.any([signal, (searchController = new AbortController()).signal]);
    if (!query) return setChildren(results, renderEmptyState("search", "Find pages in your documents", MODE_HELP));
    const fetchPage = (cursor) =>
      fetchJson("/search", { method: "POST", body: { ...request, cursor }, signal: searchSignal });
    setChildren(results, renderLoadingState());
    const content = await fetchPage()
      .then((result) => renderSearchResults(request, result, fetchPage))
      .catch((error) => renderErrorState(error, runSearch));
    if (!searchSignal.aborted) setChildren(results, content);
  }

  runSearch();
  return h("div.stack", renderPageHeader(h("h1", "Search")), form, results);
}
