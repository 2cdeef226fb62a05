// Saves the review of a cell, and finds the next cell that needs one.

import { sendRequest } from "../lib/api.js";
import { announceText, renderNotice, showToast } from "../lib/feedback.js";
import { needsReview } from "./cells.js";

/** With the filter for uncertain cells, the cursor then moves to the next one. */
export async function saveCellReview(store, grid, cell, body) {
  await sendRequest(`/answers/${cell.answer_id}/review`, { method: "PUT", body });
  await store.reloadRows(grid.listActiveRowIndexes());
  announceText(body.verdict === "right" ? "Confirmed." : "Corrected.");
  const isStillSelected = grid.getSelection().cell?.answer_id === cell.answer_id;
  if (isStillSelected && store.query.status === "uncertain") await selectNextUncertainCell(store, grid);
}

/** Searches from the cursor in reading order, and continues at the first row. */
export async function selectNextUncertainCell(store, grid) {
  const { columns, progress } = store.summary;
  const [startRowIndex, startColumnIndex] = grid.rowIndex < 0 ? [0, 0] : [grid.rowIndex, grid.columnIndex];
  for (let offset = 0; progress.uncertain && store.rowCount && offset <= store.rowCount; offset += 1) {
    const rowIndex = (startRowIndex + offset) % store.rowCount;
    // A concurrent reload discards the block that is being loaded.
    if (!store.getRow(rowIndex)) await store.loadRows([rowIndex]).then(() => store.loadRows([rowIndex]));
    const cells = store.getRow(rowIndex)?.cells ?? {};
    const index = columns.findIndex(
      ({ name }, position) => (offset || position >= startColumnIndex) && needsReview(cells[name] ?? {}),
    );
    if (index >= 0) return grid.selectCell(rowIndex, index + 1);
  }
  showToast(renderNotice("success", "No uncertain cell is left to review here."));
}
