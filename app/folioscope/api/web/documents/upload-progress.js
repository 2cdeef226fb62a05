// The progress of the current uploads, with their failures and name conflicts.

import { renderActionButton } from "../lib/actions.js";
import { setChildren, h } from "../lib/dom.js";
import { announceText } from "../lib/feedback.js";
import { formatCount } from "../lib/format.js";
import { batch, dismissBatch, resolveConflicts, retryFailures, uploadEvents } from "./queue.js";

const MAX_LISTED_CONFLICTS = 50;

export function renderProgressPanel(signal) {
  const [title, progressBar] = [h("p.title"), h("progress", { "aria-label": "Upload" })];
  const [failures, conflicts] = [h("ul.failures"), h("div.stack.tight.output")];
  const closeButton = renderActionButton("", dismissBatch);
  const retryButton = renderActionButton("Upload again", retryFailures);
  const panel = h(
    "section.batch.card.stack.tight",
    { "aria-label": "Upload", tabindex: -1 },
    h("div.row", title, closeButton),
    progressBar,
    conflicts,
    failures,
    retryButton,
  );
  const updateFailures = createListUpdater(failures, (list) => list.map(renderFailure));
  const updateConflicts = createListUpdater(conflicts, renderConflicts);

  function updatePanel() {
    panel.hidden = !batch;
    if (!batch) return;
    const { pending, ingesting, sentCount, fraction } = batch;
    const hadFocus = panel.contains(document.activeElement);
    setChildren(title, formatBatchSummary(batch));
    setChildren(closeButton, pending.length ? "Stop" : "Dismiss");
    retryButton.hidden = !batch.failures.some(({ item }) => item);
    Object.assign(progressBar, {
      hidden: !pending.length,
      max: sentCount + pending.length || 1,
      value: sentCount + fraction,
    });
    updateFailures(batch.failures);
    updateConflicts(batch.conflicts);
    if (hadFocus && (!panel.contains(document.activeElement) || document.activeElement.hidden)) panel.focus();
    if (!pending.length && !ingesting.length) announceText(title.textContent);
  }

  uploadEvents.addEventListener("progress", updatePanel, { signal });
  updatePanel();
  return panel;
}

/** Progress events are frequent, so a list is rendered only when it was replaced or has grown. */
function createListUpdater(element, render) {
  let [renderedList, renderedLength] = [null, 0];
  return (list) => {
    if (list === renderedList && list.length === renderedLength) return;
    [renderedList, renderedLength] = [list, list.length];
    setChildren(element, render(list));
  };
}

function formatBatchSummary({ pending, ingesting, failures, conflicts, sentCount, readyCount }) {
  if (pending.length) return `Uploading ${sentCount + 1} of ${sentCount + pending.length}: ${pending[0].name}`;
  if (conflicts.length)
    return `${formatCount(conflicts.length, "file has", "files have")} the name of an existing document`;
  const parts = [
    readyCount && `${readyCount} ready`,
    ingesting.length && `${ingesting.length} being read`,
    failures.length && `${failures.length} failed`,
  ];
  const title = `${ingesting.length ? "Sent" : "Finished with"} ${formatCount(sentCount, "file")}`;
  return [title, parts.filter(Boolean).join(", ")].filter(Boolean).join(": ");
}

function renderFailure({ id, name, reason }) {
  return h("li", id ? h("a", { href: `#/documents/${id}` }, name) : h("strong", name), " ", h("span.muted", reason));
}

function renderConflicts(conflicts) {
  if (!conflicts.length) return null;
  const renderButtons = (selection, labels) =>
    h(
      "div.row.end",
      Object.entries(labels).map(([action, label]) =>
        renderActionButton(label, () => resolveConflicts(selection, action)),
      ),
    );
  const renderConflict = (conflict) =>
    h(
      "li.row.spread",
      h("a", { href: `#/documents/${conflict.doc.id}` }, conflict.doc.name),
      renderButtons([conflict], { replace: "Replace", keep: "Keep both", skip: "Skip" }),
    );
  return [
    h("p.help", "Replace it if this is a new version. If you keep both, answers can come from either."),
    h("ul.failures", { "aria-label": "Name conflicts" }, conflicts.slice(0, MAX_LISTED_CONFLICTS).map(renderConflict)),
    conflicts.length > 1 &&
      renderButtons([...conflicts], { replace: "Replace all", keep: "Keep all", skip: "Skip all" }),
  ];
}
