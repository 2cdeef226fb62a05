// The text and the state of a cell.

import { STATUSES } from "../answer/status.js";

const SCALE_NAMES = { 1e3: "thousand", 1e6: "million", 1e9: "billion", 1e12: "trillion" };
// "min2" leaves a year ungrouped. The formatters are shared, because constructing one is slow.
const PLAIN_FORMAT = new Intl.NumberFormat(undefined, { useGrouping: "min2", maximumFractionDigits: 20 });
const AMOUNT_FORMAT = new Intl.NumberFormat(undefined, { maximumFractionDigits: 20 });
const CENTS_FORMAT = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 20 });
const REVIEWS = {
  confirmed: { label: "Confirmed", tone: "success", icon: "check" },
  corrected: { label: "Corrected", tone: "busy", icon: "pencil" },
  rejected: { label: "Rejected", tone: "error", icon: "cross" },
};

/** Returns the `label`, `tone` and `icon` of the cell's review, or else of its status. */
export function getCellState({ review, status }) {
  return REVIEWS[review] ?? STATUSES[status];
}

export function needsReview({ review, status }) {
  return status === "uncertain" && !review;
}

/** Returns "" for a null value. */
export function formatCellValue({ value, unit, scale }) {
  if (value === null) return "";
  if (Array.isArray(value)) return value.map((item) => formatCellValue({ value: item })).join("; ");
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value !== "number") return typeof value === "string" ? value : JSON.stringify(value);
  const scaleText = scale && scale !== 1 ? ` ${SCALE_NAMES[scale] ?? `× ${scale}`}` : "";
  if (/\p{Sc}$/u.test(unit)) {
    const format = Number.isInteger(value) || scaleText ? AMOUNT_FORMAT : CENTS_FORMAT;
    return `${value < 0 ? "−" : ""}${unit}${format.format(Math.abs(value))}${scaleText}`;
  }
  if (!unit) return PLAIN_FORMAT.format(value) + scaleText;
  return `${AMOUNT_FORMAT.format(value)}${scaleText}${unit === "%" ? "" : " "}${unit}`;
}
