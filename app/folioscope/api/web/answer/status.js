// Labels and descriptions of answer statuses and claim verdicts.

import { renderBadge } from "../lib/feedback.js";

export const STATUSES = {
  answered: {
    label: "Answered",
    tone: "success",
    icon: "check",
    description: "Every claim passed its check against the page.",
  },
  uncertain: {
    label: "Uncertain",
    tone: "warning",
    icon: "alert",
    description: "This is the best reading, but it could not be confirmed. Look at the page before you rely on it.",
  },
  not_found: {
    label: "Not found",
    tone: "neutral",
    icon: "none",
    headline: "No answer was found",
    description: "Try other words, or check that the right document is in this collection.",
  },
  pending: { label: "In progress", tone: "busy", icon: "clock" },
  failed: {
    label: "Failed",
    tone: "error",
    icon: "alert",
    headline: "The question could not be answered",
    description: "This says nothing about what the documents hold.",
  },
  cancelled: { label: "Cancelled", tone: "neutral", icon: "cross", headline: "Stopped before there was an answer" },
  erased: {
    label: "Erased",
    tone: "neutral",
    icon: "none",
    headline: "This answer was erased",
    description: "The question and the audit log's records remain.",
  },
};

const VERDICTS = {
  supported: ["success", "Confirmed on the page", "check"],
  unsupported: ["warning", "Not confirmed", "alert"],
  disputed: ["warning", "Sources disagree", "alert"],
};

export function renderStatusBadge(status) {
  const { tone, label, icon } = STATUSES[status];
  return renderBadge(tone, label, icon);
}

export function renderVerdictBadge(verdict) {
  return renderBadge(...VERDICTS[verdict]);
}

export function renderReviewBadge({ reviews, review_verdict: verdict }) {
  const countSuffix = reviews.length > 1 ? ` (${reviews.length} reviews)` : "";
  return verdict && renderBadge(verdict === "right" ? "neutral" : "error", `Marked ${verdict}${countSuffix}`);
}

export function hasResult(answer) {
  return answer.usage !== null;
}
