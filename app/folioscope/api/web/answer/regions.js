// Finds the page regions that were rendered for the reader, in the steps of a run.

import { formatLocation } from "../lib/format.js";

export function listRenderedRegions(steps) {
  return steps.filter((step) => step.kind === "view" && !isThumbnailGrid(step.view)).map((step) => step.view);
}

/** The image shows several pages, and `spot` is only the first of them. */
export function isThumbnailGrid(region) {
  return region.thumbnail_pages?.length > 0;
}

export function isSamePage(first, second) {
  return first.version_id === second.version_id && first.page === second.page;
}

/** The argument of `renderImage` for a rendered region. */
export function getRegionImage(answerId, { spot, image, size }) {
  return {
    url: `/answers/${answerId}/images/${image}`,
    name: formatLocation(spot.source, spot.label),
    size,
    frame: spot.box,
  };
}

export function getEntryPageUrl(answerId, entryNumber) {
  return `/answers/${answerId}/entries/${entryNumber}/page`;
}

/** The page image of a ledger entry, in the cited version. */
export function getEntryPageImage(answerId, { number, spot }) {
  return {
    url: getEntryPageUrl(answerId, number),
    name: formatLocation(spot.source, spot.label),
    size: spot.page_size,
  };
}
