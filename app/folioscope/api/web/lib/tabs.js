import { updateRouteParams } from "./routing.js";
import { setChildren, h } from "./dom.js";

/** Each tab is `{ name, label, build }`. Built panels are cached, which preserves their form input. */
export function renderTabs(label, tabs, selectedName) {
  const panel = h("div", { id: "tab-panel", role: "tabpanel", tabindex: 0 });
  const panelCache = [];
  const buttons = tabs.map((tab, index) => {
    const attributes = { id: `tab-${tab.name}`, type: "button", role: "tab", "aria-controls": panel.id };
    return h(
      "button",
      { ...attributes, onclick: () => selectTab(index), onkeydown: (e) => handleKeydown(e, index) },
      tab.label,
    );
  });

  function showTab(selectedIndex) {
    buttons.forEach((button, index) => {
      Object.assign(button, { ariaSelected: index === selectedIndex, tabIndex: index === selectedIndex ? 0 : -1 });
    });
    panel.setAttribute("aria-labelledby", buttons[selectedIndex].id);
    setChildren(panel, (panelCache[selectedIndex] ??= tabs[selectedIndex].build()));
  }

  function selectTab(index) {
    showTab(index);
    buttons[index].focus();
    updateRouteParams({ tab: tabs[index].name });
  }

  function handleKeydown(event, index) {
    const target = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[event.key];
    if (target === undefined || event.altKey) return;
    event.preventDefault();
    selectTab((target + tabs.length) % tabs.length);
  }

  const initialIndex = tabs.findIndex((tab) => tab.name === selectedName);
  showTab(Math.max(0, initialIndex));
  return h("section.tabs", h("div", { role: "tablist", "aria-label": label }, buttons), panel);
}
