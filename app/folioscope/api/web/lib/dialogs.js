import { renderActionButton, renderActionForm, renderIconButton } from "./actions.js";
import { h } from "./dom.js";

export function openDialog(title, content, selector = "dialog") {
  const close = () => dialog.close();
  const header = h("header", h("h2", title), renderIconButton("cross", "Close", close));
  const dialog = h(selector, { "aria-label": title }, header, content);
  dialog.addEventListener("close", () => {
    removeEventListener("hashchange", close);
    dialog.remove();
  });
  addEventListener("hashchange", close);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Stays open and shows the error until `submit` succeeds or the user cancels. */
export function openFormDialog({ title, content, submitLabel, isDestructive = false, isWide = false, submit }) {
  const buttons = h(
    "div.row.end",
    renderActionButton("Cancel", () => dialog.close()),
    h(`button.button.${isDestructive ? "danger" : "primary"}`, { type: "submit" }, submitLabel),
  );
  const submitAndClose = (values) => submit(values).then(() => dialog.close());
  const dialog = openDialog(
    title,
    renderActionForm("form.stack", submitAndClose, content, buttons),
    isWide ? "dialog.wide" : "dialog",
  );
}
