// The status filter and the progress of an extraction.

import { STATUSES } from "../answer/status.js";
import { renderChoice, setChildren, h } from "../lib/dom.js";
import { renderExtractionBadge, renderExtractionProgress } from "./status.js";

const FILTER_STATUSES = ["uncertain", "not_found", "failed"];

/** `onFilter` gets a cell status, or "" for all rows. The counts beside the statuses are cell counts. */
export function createToolbar(store, onFilter) {
  const renderFilter = (value, label) =>
    renderChoice(label, {
      type: "radio",
      name: "status",
      value,
      checked: value === (store.query.status ?? ""),
      onchange: () => onFilter(value),
    });
  const filters = FILTER_STATUSES.map((status) => {
    const count = h("span.count");
    return { status, count, choice: renderFilter(status, [STATUSES[status].label, " ", count]) };
  });
  const choices = [renderFilter("", "All"), filters.map(({ choice }) => choice)];
  const progress = h("div.row", { role: "group", "aria-label": "Progress" });

  function update() {
    const { summary, query } = store;
    for (const { status, count, choice } of filters) {
      count.textContent = summary.progress[status].toLocaleString();
      choice.hidden = status === "failed" && !summary.progress.failed && query.status !== status;
    }
    setChildren(progress, renderExtractionProgress(summary), renderExtractionBadge(summary));
  }

  const filterGroup = h(
    "div.toggle-group",
    { role: "radiogroup", "aria-label": "Show rows with a cell that is" },
    choices,
  );
  return { element: h("div.row.spread", filterGroup, progress), update };
}
