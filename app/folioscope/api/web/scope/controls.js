// The controls that select collections and a metadata filter.

import { renderChoice, setChildren, h } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { caller, getDefaultCollection } from "../session/caller.js";
import { createMetadataFilter } from "./metadata-filter.js";

const POPOVER_GAP_PX = 4;

/** `params` are route parameters. Collections that are deleted or that the key cannot access are not preselected. */
export function createScopeControls(params, onChange = () => {}) {
  const requestedNames = params.collection?.split(",") ?? [];
  let selectedNames = caller.collections.filter((name) => requestedNames.includes(name));
  if (!selectedNames.length) selectedNames = [getDefaultCollection()];
  const metadataFilter = createMetadataFilter(params.filter, () => selectedNames, onChange);
  const picker = renderCollectionPicker(selectedNames, (names) => {
    selectedNames = names;
    onChange();
  });

  function getScope() {
    const collections = selectedNames.length > 1 ? { collections: selectedNames } : { collection: selectedNames[0] };
    return { ...collections, filter: metadataFilter.getFilter() };
  }

  return { element: h("div.row.scope", "in", picker, metadataFilter.element), getScope };
}

function renderCollectionPicker(initialNames, onChange) {
  const choices = caller.collections.map((value) =>
    renderChoice(value, { value, checked: initialNames.includes(value) }),
  );
  const popover = h(
    "div.popover.card.stack.tight",
    { popover: true, role: "group", "aria-label": "Collections" },
    choices,
  );
  const label = h("span.truncated");
  const button = h("button.button.dropdown", { type: "button" }, h("span.visually-hidden", "Collections: "), label);
  button.popoverTargetElement = popover;
  const showNames = (names) =>
    setChildren(label, names.length > 2 ? formatCount(names.length, "collection") : names.join(", "));

  popover.addEventListener("change", ({ target }) => {
    if (!popover.querySelector(":checked")) target.checked = true; // a scope needs a collection
    const names = [...popover.querySelectorAll(":checked")].map(({ value }) => value);
    showNames(names);
    onChange(names);
  });
  popover.addEventListener("beforetoggle", () => {
    const { left, bottom } = button.getBoundingClientRect();
    popover.style.top = `${bottom + scrollY + POPOVER_GAP_PX}px`;
    popover.style.left = `min(${left}px, 100% - var(--width) - 1rem)`;
  });
  showNames(initialNames);
  return [button, popover];
}
