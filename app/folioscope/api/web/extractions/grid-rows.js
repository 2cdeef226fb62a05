// The header row and the data rows of the grid. Column 0 is the document.

import { h } from "../lib/dom.js";
import { renderIcon } from "../lib/icons.js";
import { formatCellValue, getCellState } from "./cells.js";
import { getColumnType } from "./columns.js";

export const HEADER_ROW_INDEX = -1;
const COLUMN_WIDTHS_REM = { string: 10.5, array: 13, enum: 8.5, number: 8, integer: 7, date: 7.5, boolean: 6.5 };

export function getCellId(rowIndex, columnIndex) {
  return `cell_${rowIndex}_${columnIndex}`;
}

/** Returns the `[rowIndex, columnIndex]` of a cell element. */
export function getCellPosition({ id }) {
  return id.split("_").slice(1).map(Number);
}

export function buildColumnTemplate(columns) {
  const widths = columns.map((column) => COLUMN_WIDTHS_REM[getColumnType(column)]);
  const template = widths.map((width) => `minmax(${width}rem, ${width}fr)`).join(" ");
  return { template, minWidthRem: widths.reduce((sum, width) => sum + width, 0) };
}

function isNumeric(column) {
  return ["number", "integer"].includes(getColumnType(column));
}

function renderRow(rowIndex, cells) {
  cells.forEach((cell, columnIndex) => (cell.id = getCellId(rowIndex, columnIndex)));
  return h("div.grid-row", { role: "row", "aria-rowindex": rowIndex + 2 }, cells);
}

export function renderHeaderRow(columns, { sort, descending }) {
  const cells = [null, ...columns].map((column) => {
    const direction = (column?.name ?? "") === (sort ?? "") && (descending ? "descending" : "ascending");
    return h(
      column && isNumeric(column) ? "div.grid-cell.numeric" : "div.grid-cell",
      { role: "columnheader", "aria-sort": direction, title: column?.question },
      h("span.truncated.user-text", column?.name ?? "Document"),
      direction && renderIcon(descending ? "down" : "up"),
    );
  });
  return renderRow(HEADER_ROW_INDEX, cells);
}

/** `row` is undefined while it is loading. */
export function renderDataRow(rowIndex, row, columns) {
  const cells = columns.map((column) => renderCell(row?.cells[column.name], column));
  const documentCell = h(
    "div.grid-cell.warning",
    { role: "rowheader", title: row?.document_name },
    row ? h("span.truncated.user-text", row.document_name) : h("span.placeholder"),
    row && row.source !== "current" && [renderIcon("refresh"), h("span.visually-hidden", ` (since ${row.source})`)],
  );
  return renderRow(rowIndex, [documentCell, ...cells]);
}

function renderCell(cell, column) {
  const element = h(isNumeric(column) ? "div.grid-cell.numeric" : "div.grid-cell", { role: "gridcell" });
  if (!cell || cell.status === "pending") {
    element.append(h("span.placeholder", { role: "img", "aria-label": "Pending" }));
    return element;
  }
  const [text, { label, tone, icon }] = [formatCellValue(cell), getCellState(cell)];
  element.append(text ? h("span.truncated.user-text", text) : h("span.muted", "–"));
  if (cell.status === "answered" && !cell.review) return element;
  element.classList.add(tone);
  element.title = label;
  if (cell.status !== "not_found" || cell.review) element.append(renderIcon(icon));
  element.append(h("span.visually-hidden", ` (${label})`));
  return element;
}
