// The text and the table of an answer, with citation marks such as [2] as links to the claims.

import { h } from "../lib/dom.js";
import { buildRouteUrl } from "../lib/routing.js";

const LONG_TEXT_CHARS = 60;
const CITATION_MARK = /(\[[1-9]\d*\])/;
const MARKDOWN_TABLE = /(?:^[ \t]*\|.*\|[ \t]*(?:\n|$)){2,}/gm;
const NUMERIC_CELL = /^[-−+(]?\p{Sc}?\s?[-−(]?\d[\d.,\s]*[%)]*(\s*\[\d+\])*$/u;

/** `selectClaim` gets the 0-based index of the claim whose mark was activated. */
export function renderAnswerText({ answer, table, claims }, selectClaim) {
  const linkMarks = (text) => linkCitationMarks(text, claims, selectClaim);
  function renderParagraph(text) {
    const isLong = table || text.length > LONG_TEXT_CHARS;
    return text && h(isLong ? "p.answer.user-text.long" : "p.answer.user-text", linkMarks(text));
  }
  if (!table) return renderParagraph(answer);
  const { index = answer.length, 0: tableText = "" } = [...answer.matchAll(MARKDOWN_TABLE)].at(-1) ?? {};
  const [before, after] = [answer.slice(0, index), answer.slice(index + tableText.length)];
  return [renderParagraph(before.trim()) || null, renderTable(table, linkMarks), renderParagraph(after.trim()) || null];
}

/** A bracketed number that is not the number of a claim, such as [2024], stays text. */
function linkCitationMarks(text, claims, selectClaim) {
  const parts = text.replace(/ (?=\[\d+\])/g, "\u00a0").split(CITATION_MARK); // a mark never starts a line
  return parts.map((part, partIndex) => {
    const number = partIndex % 2 ? Number(part.slice(1, -1)) : 0;
    const claim = claims[number - 1];
    if (!claim) return part;
    const isSupported = claim.verdict === "supported";
    const attributes = {
      href: buildRouteUrl({ claim: number, citation: null }),
      title: claim.text,
      "aria-label": isSupported ? `Claim ${number}` : `Claim ${number}, not confirmed`,
      onclick(event) {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        selectClaim(number - 1);
      },
    };
    return h(`a.citation-mark.${isSupported ? "busy" : "warning"}`, attributes, part);
  });
}

function renderTable({ columns, rows }, linkMarks) {
  const isNumeric = columns.map((_, index) => rows.every((row) => !row[index] || NUMERIC_CELL.test(row[index])));
  const renderCell = (tag, content, index) =>
    h(`${tag}.user-text${index && isNumeric[index] ? ".numeric" : ""}`, content);
  const headerRow = h(
    "tr",
    columns.map((text, index) => renderCell("th", text, index)),
  );
  const bodyRows = rows.map((row) =>
    h(
      "tr",
      row.map((text, index) => renderCell("td", linkMarks(text), index)),
    ),
  );
  const attributes = { tabindex: 0, role: "group", "aria-label": "Table" };
  return h("div.table-frame.card", attributes, h("table.data-table", h("thead", headerRow), h("tbody", bodyRows)));
}
