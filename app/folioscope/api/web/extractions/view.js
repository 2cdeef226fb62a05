// One extraction: its grid, the selected cell and the actions. The URL stores the sort order and the filter.

import { setChildren, h } from "../lib/dom.js";
import { announceText, renderEmptyState, renderErrorNotice, renderNotice, showToast } from "../lib/feedback.js";
import { renderMeta, renderTime } from "../lib/format.js";
import { renderBackLink, renderPageHeader } from "../lib/navigation.js";
import { getListUrl, updateRouteParams } from "../lib/routing.js";
import { startPolling } from "../lib/timers.js";
import { renderScopeSummary } from "../scope/summary.js";
import { hasRole } from "../session/caller.js";
import { createActionBar, renderRemoveColumnButton } from "./actions.js";
import { Grid } from "./grid.js";
import { canReview, createPanel } from "./panel.js";
import { saveCellReview, selectNextUncertainCell } from "./review.js";
import { RowStore } from "./row-store.js";
import { formatGridSize, getExtractionTitle } from "./status.js";
import { createToolbar } from "./toolbar.js";

const DEFAULT_SORT = { sort: undefined, descending: undefined };

export async function renderExtractionView({ id, params: { sort, descending, status }, signal }) {
  const store = new RowStore(id, { sort, descending, status }, signal);
  await reloadRows(store, [0]);
  const { grid, panel, reloadGrid, changeQuery } = createGridWithPanel(store);
  const actionBar = createActionBar(store, reloadGrid);
  const toolbar = createToolbar(store, (newStatus) => changeQuery({ status: newStatus }));
  const [title, gridSize, errorContainer] = [h("h1.clamped"), h("span"), h("div.output")];
  const emptyState = renderEmptyState("search", "No row matches");
  let renderedSummary = null;

  function update() {
    const { summary } = store;
    title.textContent = getExtractionTitle(summary);
    gridSize.textContent = formatGridSize(summary);
    emptyState.hidden = store.rowCount > 0;
    if (summary.error !== renderedSummary?.error)
      setChildren(errorContainer, summary.error && renderNotice("error", summary.error));
    if (renderedSummary?.status === "running" && summary.status !== "running")
      announceText(`The extraction is ${summary.status}.`);
    for (const component of [actionBar, toolbar, grid]) component.update();
    if (summary.columns.length > renderedSummary?.columns.length) grid.selectCell(grid.rowIndex, Infinity);
    renderedSummary = summary;
  }

  store.addEventListener("change", update);
  update();
  if (store.query.status) selectFirstMatch(store, grid);
  startPolling(signal, () => store.summary.status === "running", reloadGrid, showError);
  const meta = renderMeta(renderScopeSummary(store.summary), gridSize, renderTime(store.summary.created_at));
  return h(
    "div.stack.extraction",
    renderPageHeader([renderBackLink(getListUrl("extractions"), "Extractions"), title, meta], actionBar.elements),
    errorContainer,
    toolbar.element,
    h("div.grid-layout", h("div.grid-card.card", grid.element, emptyState, renderShortcutHelp()), panel.element),
  );
}

function createGridWithPanel(store) {
  const reloadGrid = () => reloadRows(store, grid.listActiveRowIndexes());
  const saveReview = (cell, body) => saveCellReview(store, grid, cell, body);
  const panel = createPanel({
    saveReview,
    focusGrid: () => grid.element.focus({ preventScroll: true }),
    renderColumnActions: (column) => renderRemoveColumnButton(store.summary, column, reloadGrid),
  });
  const onSelect = () => panel.showSelection(grid.getSelection());
  const grid = new Grid(store, { onSelect, onActivate, onShortcut, onError: showError });
  const runningActionIds = new Set();

  function onActivate() {
    const { isHeader, column } = grid.getSelection();
    if (!isHeader) return panel.startCorrection();
    const isAscending = column?.name === store.query.sort && !store.query.descending;
    changeQuery({ sort: column?.name, descending: isAscending });
  }

  /** Returns whether `key` is a shortcut. A second press on the same cell is ignored until the first has finished. */
  function onShortcut(key) {
    const { cell } = grid.getSelection();
    if (key !== "n" && !(key === "c" && canReview(cell))) return false;
    const actionId = `${key} ${cell?.answer_id}`;
    if (runningActionIds.has(actionId)) return true;
    runningActionIds.add(actionId);
    const action = key === "n" ? selectNextUncertainCell(store, grid) : saveReview(cell, { verdict: "right" });
    action.catch(showError).finally(() => runningActionIds.delete(actionId));
    return true;
  }

  async function changeQuery(changes) {
    updateRouteParams(changes);
    await store.reloadRows([0], { ...store.query, ...changes }).catch(showError);
    grid.element.scrollTop = 0;
    if ("status" in changes) selectFirstMatch(store, grid);
  }

  return { grid, panel, reloadGrid, changeQuery };
}

/** Falls back to the default order if the sorted column has been removed. */
async function reloadRows(store, rowIndexes) {
  try {
    await store.reloadRows(rowIndexes);
  } catch (error) {
    if (error.code !== "unknown_column") throw error;
    updateRouteParams(DEFAULT_SORT);
    await store.reloadRows(rowIndexes, { ...store.query, ...DEFAULT_SORT });
  }
}

function selectFirstMatch(store, grid) {
  const index = store.summary.columns.findIndex(
    ({ name }) => store.getRow(0)?.cells[name].status === store.query.status,
  );
  grid.selectCell(0, Math.max(0, index) + 1);
}

function showError(error) {
  if (error.name !== "AbortError") showToast(renderErrorNotice(error));
}

function renderShortcutHelp() {
  const reviewShortcuts = hasRole("analyst") ? { C: "confirm", Enter: "correct" } : {};
  const shortcuts = { "← ↑ ↓ →": "move", N: "next uncertain cell", ...reviewShortcuts };
  return h(
    "p.shortcuts.help",
    Object.entries(shortcuts).map(([key, label]) => h("span", h("kbd", key), ` ${label}`)),
  );
}
