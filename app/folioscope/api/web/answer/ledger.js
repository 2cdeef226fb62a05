// The evidence panel: the chain, the ledger and the rejected pages.

import { h, renderSection } from "../lib/dom.js";
import { renderBadge, renderEmptyState } from "../lib/feedback.js";
import { formatCount, formatPercent } from "../lib/format.js";
import { isWholePage, renderThumbnail } from "../lib/images.js";
import { getRegionImage, isSamePage, getEntryPageImage, listRenderedRegions } from "./regions.js";

const MAX_CLAIM_BADGES = 5;

export function renderEvidencePanel(evidence) {
  const { chain, ledger } = evidence;
  const isInChain = ({ number }) => chain.some((entry) => entry.number === number);
  const groups = [
    renderGroup(
      "Chain",
      "What the answer was written from, in the order of the argument.",
      chain.map((entry) => renderEntryCard(evidence, entry, renderClaimBadges(evidence, entry))),
    ),
    renderGroup(
      "Ledger",
      "Everything that was kept along the way, in the order found.",
      ledger.map((entry) =>
        renderEntryCard(
          evidence,
          entry,
          isInChain(entry) ? renderBadge("success", "In the chain") : renderBadge("neutral", "Not used"),
        ),
      ),
    ),
    renderGroup("Rejected", "Pages that were looked at and set aside.", renderRejectedCards(evidence)),
  ].filter(Boolean);
  return groups.length ? h("div.stack.spacious", groups) : renderEmptyState("none", "There is no evidence on record");
}

function renderGroup(title, explanation, cards) {
  return cards.length > 0 && renderSection(title, explanation, h("ol.entries", cards));
}

function renderCard(image, text, ...tags) {
  const body = h("div", h("p.title", image.name), text ? h("p.muted.user-text", text) : null, h("p.row", tags));
  return h("li.entry.card", renderThumbnail(image), body);
}

function renderEntryCard({ answer }, entry, tags) {
  const { number, spot, observation, probability } = entry;
  const image = { ...getEntryPageImage(answer.id, entry), boxes: isWholePage(spot.box) ? [] : [spot.box] };
  const probabilityText = probability === null ? "" : ` · ${formatPercent(probability)} sure`;
  return renderCard(image, observation, h("span.help", `Entry ${number}${probabilityText}`), tags);
}

function renderClaimBadges({ claims }, { number }) {
  const claimNumbers = claims.flatMap(({ citations }, index) =>
    citations.some(({ entry }) => entry === number) ? [index + 1] : [],
  );
  if (claimNumbers.length > MAX_CLAIM_BADGES) return renderBadge("busy", formatCount(claimNumbers.length, "claim"));
  return claimNumbers.map((claimNumber) => renderBadge("busy", `Claim ${claimNumber}`));
}

/** Not every policy records rejections, so these are the rendered pages that have no ledger entry. */
function renderRejectedCards({ answer, run, steps, ledger }) {
  const notes = steps.filter((step) => step.kind === "note" && step.topic === "rejected" && step.source);
  const listedSources = ledger.map(({ spot }) => spot.source);
  const labelCropUrls = answer.claims.flatMap(({ citations }) => citations.flatMap((item) => item.label_crop_urls));
  return listRenderedRegions(steps).flatMap((region) => {
    if (labelCropUrls.some((url) => url.endsWith(region.image))) return []; // a cited header of a continued table
    const matchesPage = (source) => isSamePage(source, region.spot.source);
    const note = notes.find(({ source }) => matchesPage(source));
    if (listedSources.some(matchesPage) || !(run || note)) return []; // an unfinished run has no ledger
    listedSources.push(region.spot.source);
    return [renderCard(getRegionImage(answer.id, region), note?.text)];
  });
}
