// The form that sends a question.

import { renderActionForm } from "../lib/actions.js";
import { fetchJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { renderIcon } from "../lib/icons.js";

const MAX_QUESTION_CHARS = 4000;

/** Returns a function that sends a request and opens its answer. Sending the same request again reuses the answer. */
export function createQuestionSender(signal) {
  let [sentJson, idempotencyKey] = [null, null];
  return async (body) => {
    if (JSON.stringify(body) !== sentJson) {
      // `crypto.randomUUID` is not available over plain HTTP.
      [sentJson, idempotencyKey] = [JSON.stringify(body), crypto.getRandomValues(new Uint32Array(4)).join("-")];
    }
    const headers = { Prefer: "respond-async", "Idempotency-Key": idempotencyKey };
    const { id } = await fetchJson("/ask", { method: "POST", body, headers });
    if (!signal.aborted) location.hash = `#/ask/${id}`;
  };
}

/** `scope.element` is shown beside the button, and `scope.getScope()` gives the request's other fields. */
export function renderComposer({ scope, placeholder, autofocus = false, signal }) {
  const sendQuestion = createQuestionSender(signal);
  const question = h("textarea", {
    name: "question",
    "aria-label": "Question",
    placeholder,
    rows: 1,
    required: true,
    autofocus,
    onkeydown: submitOnEnter,
    oninput: () => question.setCustomValidity(getQuestionError(question.value)),
  });
  const submitButton = h("button.button.primary", { type: "submit" }, "Ask");
  return renderActionForm(
    "form.stack",
    () => sendQuestion({ ...scope.getScope(), question: question.value }),
    h("div.composer", question, h("div.row", scope.element, submitButton)),
  );
}

/** A fixed scope, with a link to `clearUrl` that removes it. */
export function createFixedScope(fields, label, clearUrl, clearLabel) {
  const linkAttributes = { href: clearUrl, "aria-label": clearLabel, title: clearLabel };
  const element = h(
    "span.chip",
    h("span.truncated", label),
    h("a.button.borderless.square", linkAttributes, renderIcon("cross")),
  );
  return { element, getScope: () => fields };
}

// `maxlength` would cut pasted text without a message.
function getQuestionError(text) {
  const charCount = [...text.trim()].length;
  if (charCount <= MAX_QUESTION_CHARS) return charCount ? "" : "Type a question.";
  return `This question has ${charCount.toLocaleString()} characters. The limit is ${MAX_QUESTION_CHARS.toLocaleString()}.`;
}

function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
