// The crop and the highlighted page of a citation.

import { buildUrl } from "../lib/routing.js";
import { h } from "../lib/dom.js";
import { renderBadge } from "../lib/feedback.js";
import { formatPage, formatLocation } from "../lib/format.js";
import { isWholePage, renderImage, renderPageViewer } from "../lib/images.js";
import { getRegionImage, getEntryPageUrl, listRenderedRegions } from "./regions.js";

/** A cell, chart point or field is marked apart from its labels. A sentence is marked as a whole. */
function getHighlights(citations) {
  return {
    boxes: citations
      .map(({ box, value_box, labels }) => (labels.length ? value_box : box))
      .filter((box) => !isWholePage(box)),
    labels: citations.flatMap(({ labels, page }) => labels.filter((label) => label.page === page)),
  };
}

export function renderCrop({ answer, steps }, claim, citation, onclick) {
  const findRegion = (url) => listRenderedRegions(steps).find(({ image }) => url.endsWith(image));
  const region = findRegion(citation.crop_url);
  const name = `Close-up of ${formatLocation(citation, citation.page_label)}`;
  const highlights = getHighlights(citation.quote ? [citation] : []);
  const cropImage = region && { ...getRegionImage(answer.id, region), ...highlights };
  const otherPageLabels = citation.labels.filter(({ page }) => page !== citation.page);
  return h(
    "button.crop-button",
    { type: "button", onclick },
    otherPageLabels.map((label, index) => {
      const url = citation.label_crop_urls[index];
      return renderOtherPageLabel(label, url, url && findRegion(url));
    }),
    h("span.crop", renderImage({ ...cropImage, url: citation.crop_url, name, lazy: true })),
    renderQuote(claim, citation),
    h("span.location", formatLocation(citation, citation.page_label), renderSourceBadge(citation)),
  );
}

/** A header of a continued table. The reader's image grid can stretch a small crop, so its aspect ratio is restored. */
function renderOtherPageLabel({ text, page }, url, region) {
  const image = region && h("img.label-crop", { src: url, alt: `Header: ${text}` });
  if (region) {
    const { box, page_size: pageSize } = region.spot;
    image.style.aspectRatio = ((box[2] - box[0]) * pageSize[0]) / ((box[3] - box[1]) * pageSize[1]);
  }
  return h("span.other-page-label", image, h("span.muted.user-text", `Header “${text}” is on ${formatPage(page)}.`));
}

function renderQuote(claim, { quote, value_box }) {
  if (value_box && quote === claim.text) return null; // the claim above the crop is the quote
  return quote ? h("q.user-text", quote) : h("span.muted", "Read from the picture, not from printed words.");
}

function renderSourceBadge({ source }) {
  return source !== "current" && renderBadge("warning", `Since ${source}`);
}

/** The page of `selected`, with the highlights of all `citations` on it. `pageSize` reserves its space while it loads. */
export function renderCitationViewer(answerId, citations, selected, pageSize) {
  const samePageCitations = citations.filter(
    (other) => other.document_id === selected.document_id && other.page === selected.page,
  );
  // The selected box comes first, because the first highlight is scrolled into view.
  const highlights = getHighlights([...new Set([selected, ...samePageCitations])]);
  const image = {
    url: getEntryPageUrl(answerId, selected.entry),
    name: formatLocation(selected, selected.page_label),
    size: pageSize,
    ...highlights,
  };
  const href = buildUrl(`#/documents/${selected.document_id}`, {
    page: selected.source === "current" && selected.page,
  });
  return renderPageViewer(image, [
    h("a", { href }, selected.document_name),
    h("span.muted", formatPage(selected.page, selected.page_label)),
    renderSourceBadge(selected),
  ]);
}
