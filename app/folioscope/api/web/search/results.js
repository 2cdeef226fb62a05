// The hits of a search. Selecting one shows its page with the matches highlighted.

import { renderActionButton } from "../lib/actions.js";
import { setChildren, h } from "../lib/dom.js";
import { announceText, renderEmptyState, renderNotice } from "../lib/feedback.js";
import { formatCount, formatLocation, formatPage, renderMeta } from "../lib/format.js";
import { isWholePage, openImageDialog, renderPageViewer } from "../lib/images.js";
import { buildUrl } from "../lib/routing.js";

const WORD_SEGMENTER = new Intl.Segmenter(undefined, { granularity: "word" });
const STOP_WORDS = new Set(
  "a an and are at by did for from how in is of on or the to was were what which with".split(" "),
);

/** `fetchPage(cursor)` returns the following hits. */
export function renderSearchResults({ query, mode }, result, fetchPage) {
  const summary = formatSummary(mode, result);
  announceText(summary);
  if (!result.hits.length) {
    const hint =
      mode === "exact" ? "Check the spelling, or try Best matches." : "Check the collections and the filter.";
    return [renderOmissions(result), renderEmptyState("search", summary, hint)];
  }
  const list = h("ol.rows.card.search-hits", { "aria-label": "Hits", onkeydown: moveFocus });
  const source = h("section.source.card", { "aria-label": "Page" });
  const moreButton = renderActionButton("Show more", async () => appendHits(await fetchPage(cursor))[0]?.focus());
  let cursor = null;

  function selectHit(hit, button) {
    list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    button.ariaCurrent = "true";
    const link = h("a", { href: buildUrl(`#/documents/${hit.document_id}`, { page: hit.page }) }, hit.document_name);
    setChildren(
      source,
      renderPageViewer(getHitImage(hit), [link, h("span.muted", formatPage(hit.page, hit.page_label))]),
    );
  }

  function appendHits({ hits, next }) {
    const buttons = hits.map((hit) => renderHitButton(hit, query));
    buttons.forEach((button, index) => {
      const hit = hits[index];
      button.addEventListener("focus", () => button.ariaCurrent || selectHit(hit, button));
      // A narrow screen has no room for the page beside the list.
      button.addEventListener("click", () =>
        source.offsetParent ? button.focus() : openImageDialog(getHitImage(hit)),
      );
      list.append(h("li", button));
    });
    cursor = next;
    moreButton.hidden = !next;
    return buttons;
  }

  selectHit(result.hits[0], appendHits(result)[0]);
  return [
    h("h2.label", summary),
    renderOmissions(result),
    h("div.split.search", h("div.stack", list, moreButton), source),
  ];
}

function formatSummary(mode, { hits, total, document_count: documentCount }) {
  if (mode !== "exact") return hits.length ? `The best ${formatCount(hits.length, "page")}` : "No page was found";
  return total
    ? `${formatCount(total, "page")} in ${formatCount(documentCount, "document")}`
    : "No page holds this phrase";
}

function renderOmissions({
  documents_pending: pendingCount,
  documents_failed: failedCount,
  pages_unreadable: unreadableCount,
}) {
  const omissions = [
    pendingCount && `${formatCount(pendingCount, "document")} still being read`,
    failedCount && formatCount(failedCount, "failed document"),
    unreadableCount && formatCount(unreadableCount, "unreadable page"),
  ].filter(Boolean);
  return omissions.length > 0 && renderNotice("warning", `Not searched: ${omissions.join(", ")}.`);
}

function getHitImage(hit) {
  const boxes = (hit.boxes ?? [hit.box]).filter((box) => !isWholePage(box));
  return { url: hit.image_url, name: formatLocation(hit, hit.page_label), boxes, highlightName: "Match" };
}

function renderHitButton(hit, query) {
  return h(
    "button.main",
    { type: "button" },
    h("span.title", hit.document_name),
    h(
      "span.snippet.user-text",
      hit.highlights ? markRanges(hit.text, hit.highlights) : markQueryWords(hit.text, query),
    ),
    renderMeta(
      formatPage(hit.page, hit.page_label),
      hit.match_count && formatCount(hit.match_count, "match", "matches"),
    ),
  );
}

/** `ranges` are sorted `[start, end]` offsets in code points. */
function markRanges(text, ranges) {
  const codePoints = [...text];
  const slice = (start, end) => codePoints.slice(start, end).join("");
  let offset = 0;
  const parts = ranges.map(([start, end]) => [
    slice(offset, start),
    h("mark", slice(Math.max(offset, start), (offset = end))),
  ]);
  return [parts, slice(offset)];
}

/** A ranked hit has no offsets, so the words that it shares with `query` are marked. */
function markQueryWords(text, query) {
  const getTerm = ({ segment }) => segment.normalize("NFKC").toLowerCase();
  const queryWords = [...WORD_SEGMENTER.segment(query)].filter(({ isWordLike }) => isWordLike);
  const terms = new Set(queryWords.map(getTerm).filter((term) => !STOP_WORDS.has(term)));
  return [...WORD_SEGMENTER.segment(text)].map((word) =>
    terms.has(getTerm(word)) ? h("mark", word.segment) : word.segment,
  );
}

function moveFocus(event) {
  const item = event.target.closest("li");
  const target = { ArrowUp: item.previousElementSibling, ArrowDown: item.nextElementSibling }[event.key];
  if (!target) return;
  event.preventDefault();
  target.querySelector("button").focus();
}
