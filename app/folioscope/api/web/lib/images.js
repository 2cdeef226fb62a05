// Images of pages, with boxes drawn on them.

import { renderIconButton } from "./actions.js";
import { openDialog } from "./dialogs.js";
import { setChildren, h } from "./dom.js";
import { renderIcon } from "./icons.js";

const WHOLE_PAGE = [0, 0, 1, 1];
const MIN_MARGIN_PX = 12;

export function isWholePage(box) {
  return box.every((edge, index) => edge === WHOLE_PAGE[index]);
}

/** `boxes`, the boxes of `labels`, and `frame`, the part of the page that the image shows, are in page fractions. */
export function renderImage({
  url,
  name,
  size,
  boxes = [],
  labels = [],
  frame = WHOLE_PAGE,
  lazy = false,
  highlightName = "The cited spot",
}) {
  const figure = h("span.image-frame");
  const onerror = () => setChildren(figure, h("span.missing", renderIcon("none"), "This image is not available."));
  const [width, height] = size ?? [];
  if (size) figure.style.setProperty("--aspect", width / height);
  const image = h("img", { loading: lazy && "lazy", src: url, alt: name, width, height, onerror });
  const highlights = boxes.map((box) => renderHighlight("span.highlight", highlightName, box, frame));
  const labelHighlights = labels.map(({ text, box }) =>
    renderHighlight("span.label-highlight", `Header: ${text}`, box, frame),
  );
  return setChildren(figure, image, highlights, labelHighlights);
}

function renderHighlight(selector, name, [x0, y0, x1, y1], [left, top, right, bottom]) {
  const toWidthPercent = (length) => `${(100 * length) / (right - left)}%`;
  const toHeightPercent = (length) => `${(100 * length) / (bottom - top)}%`;
  const highlight = h(selector, { role: "img", "aria-label": name });
  Object.assign(highlight.style, {
    left: toWidthPercent(x0 - left),
    top: toHeightPercent(y0 - top),
    width: toWidthPercent(x1 - x0),
    height: toHeightPercent(y1 - y0),
  });
  return highlight;
}

/** A scrollable image that opens with its first highlight in the center. */
function renderViewport(image) {
  const viewport = h("div.page-viewport", { tabindex: 0, role: "group", "aria-label": image.name }, renderImage(image));
  viewport.querySelector("img").addEventListener("load", () => centerHighlight(viewport));
  return viewport;
}

// scrollIntoView would also scroll the window.
function centerHighlight(viewport) {
  const highlight = viewport.querySelector(".highlight");
  if (!highlight) return;
  const [box, frame] = [highlight.getBoundingClientRect(), viewport.getBoundingClientRect()];
  const getMargin = (frameLength, boxLength) => Math.max(MIN_MARGIN_PX, (frameLength - boxLength) / 2);
  viewport.scrollBy(
    box.left - frame.left - getMargin(viewport.clientWidth, box.width),
    box.top - frame.top - getMargin(viewport.clientHeight, box.height),
  );
}

/** The children of a `.source` card: a header with `title` and the enlarge button, and the page. */
export function renderPageViewer(image, title) {
  const enlargeButton = renderIconButton("enlarge", "Enlarge the page", () => openImageDialog(image));
  return [h("header", h("p.row", title), enlargeButton), renderViewport(image)];
}

export function openImageDialog(image) {
  const viewport = renderViewport(image);
  openDialog(image.name, viewport, "dialog.enlarged");
  viewport.focus(); // so that the arrow keys scroll the page
}

export function renderThumbnail(image) {
  const attributes = { type: "button", "aria-label": `Enlarge ${image.name}`, onclick: () => openImageDialog(image) };
  return h("button.thumbnail", attributes, renderImage({ ...image, lazy: true }));
}
