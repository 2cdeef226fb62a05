// Badges, notices, toasts, and empty, loading and error states.

import { ProblemError } from "./api.js";
import { h } from "./dom.js";
import { renderIcon } from "./icons.js";

const TONE_ICONS = { success: "check", warning: "alert", error: "alert", neutral: "info" };
const TOAST_MS = 8000;

export function renderBadge(tone, text, iconName) {
  return h(`span.badge.${tone}`, iconName && renderIcon(iconName), text);
}

export function renderNotice(tone, title, ...children) {
  const body = h("div", h("p", children.some(Boolean) ? h("strong", title) : title), ...children);
  return h(`div.notice.${tone}`, { role: tone === "error" && "alert" }, renderIcon(TONE_ICONS[tone]), body);
}

function describeError(error) {
  if (error instanceof ProblemError || error.name === "AbortError") return error;
  reportError(error);
  return { message: "The web app failed on an internal error.", hint: "Reload the page and try again." };
}

export function renderErrorNotice(error) {
  const { message, hint } = describeError(error);
  return renderNotice("error", message, hint && h("p", hint));
}

export function renderEmptyState(iconName, title, ...children) {
  return h("div.state", renderIcon(iconName), h("h2", title), children.map(renderParagraph));
}

function renderParagraph(content) {
  return content && h("p", content);
}

export function renderErrorState(error, retry) {
  const { message, hint } = describeError(error);
  const retryButton = h("button.button", { type: "button", onclick: retry }, "Try again");
  return h("div", { role: "alert" }, renderEmptyState("alert", message, hint, retryButton));
}

export function renderLoadingState() {
  return h("div.state.loading", h("span.spinner"), h("p", "Loading…"));
}

export function showToast(content) {
  document.getElementById("toasts").replaceChildren(content);
  setTimeout(() => content.remove(), TOAST_MS);
}

/** For screen readers only. */
export function announceText(text) {
  document.getElementById("announcer").textContent = text;
}
