// Buttons and forms that show a busy state, ignore repeated clicks and display errors.

import { setChildren, h } from "./dom.js";
import { renderErrorNotice, showToast } from "./feedback.js";
import { renderIcon } from "./icons.js";

// Uses `aria-busy`, because `disabled` would remove the keyboard focus.
async function runWithBusyState(button, action, showError) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") showError(renderErrorNotice(error));
  } finally {
    button.ariaBusy = null;
  }
}

export function renderActionButton(label, action, classNames = "button") {
  const button = h(
    `button.${classNames}`,
    { type: "button", onclick: () => runWithBusyState(button, action, showToast) },
    label,
  );
  return button;
}

export function renderIconButton(iconName, label, action) {
  return Object.assign(renderActionButton(renderIcon(iconName), action, "button.borderless.square"), {
    title: label,
    ariaLabel: label,
  });
}

/** A button whose result or error is shown in `output`. */
export function renderResultButton(label, output, action, classNames) {
  async function showResult() {
    setChildren(output);
    setChildren(output, await action().catch(renderErrorNotice));
  }
  return renderActionButton(label, showResult, classNames);
}

/** `submit` gets the form's values. A failure is shown below the fields. */
export function renderActionForm(selector, submit, ...children) {
  const errorContainer = h("div.output");
  const form = h(selector, children, errorContainer);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setChildren(errorContainer);
    const values = Object.fromEntries(new FormData(form));
    const showError = (notice) => setChildren(errorContainer, notice);
    runWithBusyState(form.querySelector("[type=submit]"), () => submit(values), showError);
  });
  return form;
}

/** A button that opens the browser's file chooser. */
export function renderFileButton(label, attributes, onFiles, classNames) {
  const input = h("input", { type: "file", hidden: true, ...attributes });
  input.addEventListener("change", () => {
    const files = [...input.files];
    input.value = ""; // otherwise selecting the same file again fires no event
    if (files.length) onFiles(files);
  });
  return [renderActionButton(label, () => input.click(), classNames), input];
}
