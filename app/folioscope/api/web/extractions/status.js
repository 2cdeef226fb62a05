// The status and progress of an extraction.

import { h } from "../lib/dom.js";
import { renderBadge } from "../lib/feedback.js";
import { formatCount } from "../lib/format.js";

const BADGES = {
  running: ["busy", "Running", "clock"],
  done: ["success", "Done", "check"],
  failed: ["error", "Failed", "alert"],
  cancelled: ["neutral", "Cancelled", "cross"],
};

export function getExtractionTitle({ name, columns }) {
  return name || columns.map((column) => column.name).join(", ");
}

export function renderExtractionBadge({ status }) {
  return renderBadge(...BADGES[status]);
}

export function formatGridSize({ progress, columns }) {
  return `${formatCount(progress.documents, "document")}, ${formatCount(columns.length, "column")}`;
}

export function renderExtractionProgress({ status, progress: { cells, pending } }) {
  if (status !== "running") return null;
  return h(
    "p.row.ingest-progress",
    h("progress", { max: cells || 1, value: cells - pending, "aria-label": "Cells computed" }),
    h("span.help", `${(cells - pending).toLocaleString()} of ${formatCount(cells, "cell")}`),
  );
}
