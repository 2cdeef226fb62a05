// A virtualized grid: only the rows in view are in the DOM. The focus stays on the grid, with `aria-activedescendant`.

import { setChildren, h } from "../lib/dom.js";
import { debounce } from "../lib/timers.js";
import {
  buildColumnTemplate,
  getCellId,
  getCellPosition,
  HEADER_ROW_INDEX,
  renderDataRow,
  renderHeaderRow,
} from "./grid-rows.js";

const ROW_HEIGHT_PX = 36;
const OVERSCAN_ROW_COUNT = 6;
const LOAD_DELAY_MS = 40; // dragging the scrollbar must not request every block on the way

export class Grid {
  rowIndex = 0;
  columnIndex = 1;
  #header = h("div.grid-header", { role: "rowgroup" });
  #body = h("div.grid-body", { role: "rowgroup" });
  #renderedRows = new Map();
  #headerJson = null;
  #selectedDocumentId = null;
  #store;
  #handlers;
  #scheduleLoad;

  /** `handlers` has `onSelect()`, `onActivate()`, `onShortcut(key)` and `onError(error)`. */
  constructor(store, handlers) {
    [this.#store, this.#handlers] = [store, handlers];
    this.#scheduleLoad = debounce(
      () => store.loadRows(this.listActiveRowIndexes()).catch(handlers.onError),
      LOAD_DELAY_MS,
    );
    this.element = h(
      "div.grid",
      { role: "grid", tabindex: 0, autofocus: true, "aria-label": "Cells" },
      this.#header,
      this.#body,
    );
    this.element.style.setProperty("--row-height", `${ROW_HEIGHT_PX}px`);
    this.element.addEventListener("scroll", () => this.#renderVisibleRows());
    this.element.addEventListener("keydown", (event) => this.#handleKeydown(event));
    this.element.addEventListener("click", (event) => this.#handleClick(event));
    new ResizeObserver(() => this.#renderVisibleRows()).observe(this.element);
  }

  /** The `row`, `column` and `cell` at the cursor. The header has no row, and the document column no column. */
  getSelection() {
    const column = this.#store.summary.columns[this.columnIndex - 1];
    const isHeader = this.rowIndex === HEADER_ROW_INDEX;
    const row = isHeader ? undefined : this.#store.getRow(this.rowIndex);
    return { isHeader, row, column, cell: column && row?.cells[column.name] };
  }

  /** The rendered rows and the selected row. */
  listActiveRowIndexes() {
    return [...this.#renderedRows.keys(), Math.max(0, this.rowIndex)];
  }

  /** Renders the store's current state. The cursor follows its document if the rows were reordered. */
  update() {
    const { summary, query, rowCount } = this.#store;
    const headerJson = JSON.stringify([summary.columns, query]);
    if (headerJson !== this.#headerJson) {
      this.#headerJson = headerJson;
      const { template, minWidthRem } = buildColumnTemplate(summary.columns);
      this.element.style.setProperty("--columns", template);
      this.element.style.setProperty("--columns-width", `${minWidthRem}rem`);
      setChildren(this.#header, renderHeaderRow(summary.columns, query));
      setChildren(this.#body);
      this.#renderedRows.clear();
    }
    this.element.ariaRowCount = rowCount + 1;
    this.#body.style.height = `${rowCount * ROW_HEIGHT_PX}px`;
    const documentRowIndex = this.#store.findRowIndex(this.#selectedDocumentId);
    this.#setCursor(documentRowIndex >= 0 ? documentRowIndex : this.rowIndex, this.columnIndex);
  }

  selectCell(rowIndex, columnIndex) {
    this.#setCursor(rowIndex, columnIndex);
    this.#scrollToCursor();
  }

  #setCursor(rowIndex, columnIndex) {
    this.rowIndex = Math.max(HEADER_ROW_INDEX, Math.min(rowIndex, this.#store.rowCount - 1));
    this.columnIndex = Math.max(0, Math.min(columnIndex, this.#store.summary.columns.length));
    this.#selectedDocumentId = this.getSelection().row?.document_id;
    this.#renderVisibleRows();
    this.#handlers.onSelect();
  }

  #scrollToCursor() {
    const { element } = this;
    if (this.rowIndex !== HEADER_ROW_INDEX) {
      const rowTop = this.rowIndex * ROW_HEIGHT_PX;
      const minScrollTop = rowTop + 2 * ROW_HEIGHT_PX - element.clientHeight; // the header covers one row
      element.scrollTop = Math.min(rowTop, Math.max(element.scrollTop, minScrollTop));
    }
    const { children } = this.#header.firstChild;
    const { offsetLeft, offsetWidth } = children[this.columnIndex];
    const stickyWidth = getComputedStyle(children[0]).position === "sticky" ? children[0].offsetWidth : 0;
    const minScrollLeft = offsetLeft + offsetWidth - element.clientWidth;
    element.scrollLeft =
      this.columnIndex && Math.min(offsetLeft - stickyWidth, Math.max(element.scrollLeft, minScrollLeft));
    this.#renderVisibleRows();
  }

  #renderVisibleRows() {
    const { scrollTop, clientHeight } = this.element;
    const start = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT_PX) - OVERSCAN_ROW_COUNT);
    const end = Math.min(
      this.#store.rowCount,
      Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT_PX) + OVERSCAN_ROW_COUNT,
    );
    for (const [rowIndex, { element, row }] of this.#renderedRows) {
      if (rowIndex >= start && rowIndex < end && isSameRow(row, this.#store.getRow(rowIndex))) continue;
      element.remove();
      this.#renderedRows.delete(rowIndex);
    }
    let nextElement = null; // rows are inserted in order, for screen readers
    for (let rowIndex = end - 1; rowIndex >= start; rowIndex -= 1) {
      const row = this.#store.getRow(rowIndex);
      let element = this.#renderedRows.get(rowIndex)?.element;
      if (!element) {
        element = this.#body.insertBefore(renderDataRow(rowIndex, row, this.#store.summary.columns), nextElement);
        element.style.top = `${rowIndex * ROW_HEIGHT_PX}px`;
      }
      this.#renderedRows.set(rowIndex, { element, row });
      nextElement = element;
    }
    this.#markSelectedCell();
    this.#scheduleLoad();
  }

  #markSelectedCell() {
    const cellId = getCellId(this.rowIndex, this.columnIndex);
    this.element.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    this.element.querySelector(`#${cellId}`)?.setAttribute("aria-selected", "true");
    this.#body.querySelector(".current")?.classList.remove("current");
    this.#renderedRows.get(this.rowIndex)?.element.firstChild.classList.add("current");
    this.element.setAttribute("aria-activedescendant", cellId);
  }

  #handleClick({ target, detail: clickCount }) {
    const cell = target.closest(".grid-cell");
    if (!cell) return;
    this.selectCell(...getCellPosition(cell));
    if (this.rowIndex === HEADER_ROW_INDEX || clickCount === 2) this.#handlers.onActivate();
  }

  #handleKeydown(event) {
    if (event.altKey) return;
    const { rowIndex: row, columnIndex: column } = this;
    const hasControl = event.ctrlKey || event.metaKey;
    const pageRowCount = Math.max(1, Math.floor(this.element.clientHeight / ROW_HEIGHT_PX) - 1);
    const target = {
      ArrowUp: [hasControl ? 0 : row - 1, column],
      ArrowDown: [hasControl ? Infinity : row + 1, column],
      ArrowLeft: [row, column - 1],
      ArrowRight: [row, column + 1],
      PageUp: [Math.max(0, row - pageRowCount), column],
      PageDown: [row + pageRowCount, column],
      Home: [hasControl ? 0 : row, 0],
      End: [hasControl ? Infinity : row, Infinity],
    }[event.key];
    if (target) this.selectCell(...target);
    else if (hasControl || event.repeat)
      return; // a held key must not confirm cells that were never seen
    else if (event.key === "Enter" || event.key === "F2") this.#handlers.onActivate();
    else if (!this.#handlers.onShortcut(event.key.toLowerCase())) return;
    event.preventDefault();
  }
}

function isSameRow(first, second) {
  return first === second || JSON.stringify(first) === JSON.stringify(second);
}
