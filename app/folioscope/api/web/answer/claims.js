// The list of claims. Selecting one shows its crops and highlights its boxes on the page.

import { updateRouteParams } from "../lib/routing.js";
import { renderChoice, setChildren, h } from "../lib/dom.js";
import { renderBadge, renderEmptyState } from "../lib/feedback.js";
import { formatCount, formatLocation } from "../lib/format.js";
import { renderCitationViewer, renderCrop } from "./citations.js";
import { renderVerdictBadge } from "./status.js";

const MAX_UNSCROLLED_CLAIMS = 8;

/** Crops are built only for the selected claim, because an answer can have hundreds of claims. */
export function createClaimList(evidence, params) {
  const { claims } = evidence.answer;
  const source = h("section.source.card", { "aria-label": "Cited page" });
  const cropList = h("div.crop-list");
  const buttons = claims.map((claim, index) => renderClaimButton(claim, index, () => selectCitation(index, 0)));
  const items = buttons.map((button) => h("li.claim.card", button));
  const isScrolled = claims.length > MAX_UNSCROLLED_CLAIMS;
  const list = h(isScrolled ? "ol.claims.scrolled" : "ol.claims", { "aria-label": "Claims" }, items);
  list.addEventListener("keydown", (event) => handleListKeydown(event, items, selectClaim));
  const filter = renderUnconfirmedFilter(claims, items, selectCitation);
  let selectedIndex = null;

  function showCitation(index, citationIndex) {
    const { citations } = claims[index];
    if (index !== selectedIndex) {
      selectedIndex = index;
      for (const button of buttons) {
        button.ariaExpanded = button === buttons[index];
        button.tabIndex = isScrolled && button !== buttons[index] ? -1 : 0;
      }
      const crops = citations.map((citation, cropIndex) =>
        renderCrop(evidence, claims[index], citation, () => selectCitation(index, cropIndex)),
      );
      items[index].append(setChildren(cropList, crops));
    }
    [...cropList.children].forEach((crop, cropIndex) => (crop.ariaPressed = cropIndex === citationIndex));
    const citation = citations[citationIndex];
    const pageSize = evidence.ledger.find(({ number }) => number === citation?.entry)?.spot.page_size;
    setChildren(
      source,
      citation
        ? renderCitationViewer(evidence.answer.id, citations, citation, pageSize)
        : renderEmptyState("none", "No page is cited"),
    );
  }

  function selectCitation(index, citationIndex = 0) {
    showCitation(index, citationIndex);
    updateRouteParams({ claim: index + 1, citation: citationIndex && citationIndex + 1 });
  }

  function selectClaim(index) {
    if (items[index].hidden) filter.control.click();
    selectCitation(index);
    buttons[index].focus({ preventScroll: true });
    items[index].scrollIntoView({ block: "nearest" });
  }

  const initialIndex = claims[params.claim - 1] ? params.claim - 1 : 0;
  showCitation(initialIndex, claims[initialIndex].citations[params.citation - 1] ? params.citation - 1 : 0);
  requestAnimationFrame(() => (list.scrollTop = items[selectedIndex].offsetTop));
  const title = h("h2.label", "What the answer rests on", isScrolled && ` · ${formatCount(claims.length, "claim")}`);
  const element = h("section.stack.tight", h("div.row.spread", title, isScrolled && filter), list);
  return { element, source, selectClaim };
}

function handleListKeydown(event, items, selectClaim) {
  const visibleItems = items.filter((item) => !item.hidden);
  const index = visibleItems.indexOf(event.target.closest("li"));
  const target = { ArrowUp: index - 1, ArrowDown: index + 1, Home: 0, End: visibleItems.length - 1 }[event.key];
  if (!visibleItems[target]) return;
  event.preventDefault();
  selectClaim(items.indexOf(visibleItems[target]));
}

function renderClaimButton({ text, citations, verdict, kind, reason }, index, onclick) {
  const body = h(
    "span",
    h("span.user-text.title", text || citations.map((citation) => formatLocation(citation)).join("; ")),
    h(
      "span.row",
      renderVerdictBadge(verdict),
      kind === "visual" && renderBadge("neutral", "Read from the image", "eye"),
    ),
    reason ? h("span.user-text.help", reason) : null,
  );
  return h("button.claim-text", { type: "button", onclick }, h("span.number", index + 1), body);
}

function renderUnconfirmedFilter(claims, items, selectCitation) {
  const isUnconfirmed = ({ verdict }) => verdict !== "supported";
  const unconfirmedCount = claims.filter(isUnconfirmed).length;
  function onchange({ target }) {
    claims.forEach((claim, index) => (items[index].hidden = target.checked && !isUnconfirmed(claim)));
    if (target.checked) selectCitation(claims.findIndex(isUnconfirmed));
  }
  return (
    unconfirmedCount > 0 && renderChoice(`Only the ${unconfirmedCount.toLocaleString()} not confirmed`, { onchange })
  );
}
