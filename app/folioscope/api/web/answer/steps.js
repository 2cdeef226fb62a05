// Describes the steps of a run. Unlisted kinds, purposes and topics are shown by their identifiers.

import { renderDisclosure, renderDefinitionList, h, renderJson } from "../lib/dom.js";
import { formatCount, formatLocation, humanizeIdentifier } from "../lib/format.js";
import { renderIcon } from "../lib/icons.js";
import { isWholePage, renderThumbnail } from "../lib/images.js";
import { renderModelCall } from "./model-call.js";
import { getRegionImage, isSamePage, isThumbnailGrid } from "./regions.js";

const PURPOSES = {
  answer: "Drafted an answer",
  answer_check: "Checked that the claims support the answer",
  caption: "Described a page",
  check: "Checked claims against their page",
  consolidate: "Chose the evidence to answer from",
  follow_up: "Rewrote the follow-up to stand alone",
  read: "Read the page",
  relevance: "Judged whether the page holds the answer",
  review: "Went over the pages so far",
  screen: "Screened a page for the answer",
  slots: "Worked out what has to be found",
  sweep: "Collected the items on a batch of pages",
  think: "Decided what to do next",
  turn: "Read the page and decided what to do next",
  verify: "Checked the reading against the page",
};
const TOPICS = {
  admitted: { title: "Picked for a closer look" },
  bad_reply: { title: "The model's reply was unusable", icon: "alert", tone: "warning" },
  consolidated: { title: "Narrowed down the evidence" },
  exhausted: { title: "Ran out of new pages", icon: "none" },
  field: { title: "Turned to the next field" },
  first_look: { title: "Took stock after a first look" },
  kept: { title: "Kept as evidence", icon: "check", tone: "success" },
  left_out: { title: "Left out", icon: "none" },
  node: { title: "Summed up this round" },
  not_settled: { title: "Could not confirm the reading", icon: "alert", tone: "warning" },
  passed: { title: "Passed the screening", icon: "check", tone: "success" },
  rejected: { title: "Rejected as not relevant", icon: "cross", tone: "rejected" },
  shared_read: { title: "Could not read the columns together" },
  slots: { title: "Looking for" },
  standalone: { title: "Understood the follow-up as" },
  sweep: { title: "Went through the pages in scope" },
  sweep_progress: { title: "Going through the pages" },
  thought: { title: "Reasoning" },
};
const BINDING_OUTCOMES = {
  bound: { title: "Matched the question to the page structure", icon: "check", tone: "success" },
  ambiguous: { title: "Found more than one matching value", icon: "alert", tone: "warning" },
  partial: { title: "Matched only part of the question", icon: "alert", tone: "warning" },
  absent: { title: "Found that the documents do not state this", icon: "none" },
  undecided: { title: "Could not decide from the page structure", icon: "page" },
};
const MAX_SUMMARY_QUOTES = 3;

/** Each returns a `title` and optionally `text`, `view` and `expandable`, a `[summary, renderContent]` pair. */
const STEP_DESCRIBERS = {
  search: ({ query, hits }) => ({
    icon: "search",
    title: query ? `Searched for “${query}”` : "Searched",
    text: `Found ${formatCount(hits.length, "page")}.`,
    expandable: hits.length > 0 && ["Pages found", () => h("ol.hits", hits.map(renderHit))],
  }),
  view: ({ view }) => ({
    icon: "eye",
    title: isThumbnailGrid(view)
      ? `Looked at thumbnails of ${formatCount(view.thumbnail_pages.length, "page")} of ${view.spot.source.document_name}`
      : (isWholePage(view.spot.box) ? "Looked at " : "Looked closely at ") +
        formatLocation(view.spot.source, view.spot.label),
    view,
  }),
  scope: describeScope,
  find: describePageSelection,
  ask: (step, regions, answerId) => ({
    icon: "speech",
    title: PURPOSES[step.purpose] ?? `Asked the model: ${humanizeIdentifier(step.purpose)}`,
    text: step.reply ? !step.prompt.json_schema && `“${step.reply.text}”` : "The prompt was too long for the model.",
    expandable: ["Exact prompt and reply", () => renderModelCall(answerId, step, regions)],
  }),
  extract: ({ question, passage, span }) => {
    const spanText = [...passage].slice(span.start, span.end).join(""); // the offsets count code points
    const record = [
      ["Question", question],
      ["Passage", passage],
      ["Margin", span.margin],
    ];
    return {
      icon: "page",
      title: "Took a second opinion from the page's words",
      text: spanText ? `“${spanText}”` : "They do not say.",
      expandable: ["Exact passage", () => renderDefinitionList(record)],
    };
  },
  bind: describeBinding,
  note: ({ topic, text, source, details }, regions) => {
    const topicStyle = TOPICS[topic] ?? { title: humanizeIdentifier(topic) };
    const view = source && regions.findLast(({ spot }) => isSamePage(spot.source, source));
    return {
      icon: "note",
      ...topicStyle,
      title: source ? `${topicStyle.title}: ${formatLocation(source, view?.spot.label)}` : topicStyle.title,
      text,
      expandable: Object.keys(details).length > 0 && ["Details", () => renderJson(details)],
    };
  },
  follow: ({ question, answer }) => ({ icon: "speech", title: `Followed on from “${question}”`, text: answer }),
  interrupt: ({ reason }) => ({ icon: "clock", tone: "warning", title: "Stopped early", text: reason }),
  erased: ({ reason }) => ({ icon: "none", title: "Erased", text: reason }),
};

function describeScope({ summary: { documents, is_complete: isComplete } }) {
  const renderDocument = ({ name, page_count }) =>
    h("li", name, h("span.muted", ` · ${formatCount(page_count, "page")}`));
  return {
    icon: "page",
    title: `Listed ${formatCount(documents.length, "document")} in scope`,
    text: !isComplete && "The scope has more. These are the ones that the search reached.",
    expandable: documents.length > 0 && ["Documents", () => h("ol.hits", documents.map(renderDocument))],
  };
}

function describePageSelection({ filter: { phrase }, selection: { pages, total, page_count: pageCount } }) {
  const renderPage = ({ source, label }) => h("li", formatLocation(source, label));
  return {
    icon: phrase ? "search" : "page",
    title: phrase ? `Searched for the exact phrase “${phrase}”` : `Looked up ${formatCount(total, "page")}`,
    text: phrase ? `It is on ${total.toLocaleString()} of ${formatCount(pageCount, "page")}.` : null,
    expandable: pages.length > 0 && ["Pages found", () => h("ol.hits", pages.map(renderPage))],
  };
}

function describeBinding({ question, value, binding: { result, pages } }) {
  const { outcome, reason, evidence, calculation, unmatched_terms } = result;
  const style = BINDING_OUTCOMES[outcome];
  const quotes = evidence.slice(0, MAX_SUMMARY_QUOTES).map(({ quote }) => quote && `“${quote}”`);
  if (evidence.length > MAX_SUMMARY_QUOTES) quotes.push(`and ${evidence.length - MAX_SUMMARY_QUOTES} more`);
  const quotesText = quotes.filter(Boolean).join(", ");
  const record = [
    ["Question", question],
    ["Proposed value", value],
    ["Answer", result.answer],
    ["Calculation", calculation && `${calculation.expression} = ${calculation.result}`],
    ["Not matched", unmatched_terms.join(", ")],
    ...evidence.map((item, index) => [
      humanizeIdentifier(item.kind),
      `${item.quote} (${formatLocation(item, pages[index].label)})`,
    ]),
  ].filter(([, text]) => text);
  return {
    ...style,
    title: value === null ? style.title : `Checked “${value}”: ${style.title.toLowerCase()}`,
    text: [reason, quotesText && outcome === "absent" && "Nearest:", quotesText].filter(Boolean).join(" "),
    expandable: ["Values and labels", () => renderDefinitionList(record)],
  };
}

function describeUnknownStep(step) {
  return { icon: "note", title: humanizeIdentifier(step.kind), expandable: ["Details", () => renderJson(step)] };
}

function renderHit({ source, label, score, text }) {
  return h(
    "li",
    h("p", formatLocation(source, label), h("span.muted", ` · score ${score.toFixed(2)}`)),
    h("p.muted", text),
  );
}

/** With `showDetails`, each step can be expanded to show its full record. */
export function createStepList(answerId, steps, { showDetails = false } = {}) {
  const list = h("ol.steps", { "aria-label": "Steps" });
  const regions = [];

  function addStep(step) {
    if (step.kind === "view") regions.push(step.view);
    const description = (STEP_DESCRIBERS[step.kind] ?? describeUnknownStep)(step, regions, answerId);
    const body = h(
      "div",
      h("p.title", showDetails && h("span.ordinal", list.children.length + 1), description.title),
      description.text && h("p.muted.user-text", description.text),
      showDetails && description.expandable && renderDisclosure(...description.expandable),
    );
    const image = description.view && renderThumbnail(getRegionImage(answerId, description.view));
    list.append(
      h(`li.step.${description.tone ?? "neutral"}`, h("span.marker", renderIcon(description.icon)), body, image),
    );
  }

  steps.forEach(addStep);
  return { list, addStep };
}
