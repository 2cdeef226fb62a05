// Creates all elements. A string child always becomes a text node, never markup.

/** Hyperscript: `h("a.muted", { href, onclick }, "text", node, [more])`. The attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, rest);
}

/** Replaces the children. Null and false are skipped, so that a child can be conditional. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

export function renderField(label, control, help) {
  return h("label.field", h("span.label", label), control, help && h("span.help", help));
}

export function renderChoice(label, attributes) {
  return h("label.choice", h("input", { type: "checkbox", ...attributes }), h("span", label));
}

/** `options` maps each value to its `{ label, help }`. */
export function renderRadioChoices(name, options, checkedValue) {
  return Object.entries(options).map(([value, { label, help }]) =>
    renderChoice([h("strong", label), h("span.help", help)], {
      type: "radio",
      name,
      value,
      checked: value === checkedValue,
    }),
  );
}

/** Options are `[value, text]` pairs. */
export function renderSelect(attributes, options, selectedValue) {
  const renderOption = ([value, text]) => h("option", { value, selected: value === selectedValue }, text);
  return h("select", attributes, options.map(renderOption));
}

/** A list of `[name, value]` pairs, without those that have no value. */
export function renderDefinitionList(pairs) {
  const presentPairs = pairs.filter(([, value]) => isPresent(value));
  return h(
    "dl.definition-list",
    presentPairs.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

/** Its content is built when it is first opened, so that hidden images are not fetched. */
export function renderDisclosure(summary, build) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(h("div.disclosure-content", build())), { once: true });
  return details;
}

export function renderJson(value) {
  return h("pre", JSON.stringify(value, null, 2));
}

/** A heading and a description, with `content` beside them. */
export function renderSection(title, description, content) {
  return h(
    "section.side-by-side",
    { "aria-label": title },
    h("div", h("h2", title), h("p.muted", description)),
    content,
  );
}

/** Like `setChildren`, but moves the focus to the new element that has the id of the focused one. */
export function replaceKeepingFocus(element, ...children) {
  const focusedId = element.contains(document.activeElement) && document.activeElement.id;
  setChildren(element, children);
  if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
}
