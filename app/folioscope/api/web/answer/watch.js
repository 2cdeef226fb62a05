// Watches a pending answer: streams its steps, and then renders its result.

import { renderActionButton } from "../lib/actions.js";
import { fetchJson, ProblemError } from "../lib/api.js";
import { setChildren, h } from "../lib/dom.js";
import { announceText, renderEmptyState, renderNotice, renderErrorNotice } from "../lib/feedback.js";
import { renderImage } from "../lib/images.js";
import { sleep } from "../lib/timers.js";
import { caller, hasRole } from "../session/caller.js";
import { STATUSES } from "./status.js";
import { createStepList } from "./steps.js";
import { getRegionImage, isSamePage, isThumbnailGrid } from "./regions.js";

const RETRY_S = 2;

/** `render(evidence)` provides the content of `body` once the status is no longer `pending`. */
export async function watchAnswer({ id, signal }, render) {
  const loadEvidence = () => fetchJson(`/answers/${id}/evidence`, { signal });
  const evidence = await loadEvidence();
  const { answer } = evidence;
  const body = h("div", { tabindex: -1 });
  if (answer.status !== "pending") return { evidence, body: setChildren(body, render(evidence)) };

  const progress = createProgressPanel(answer);
  waitUntilFinished(id, loadEvidence, progress, signal).then(
    (finalEvidence) => {
      if (body.contains(document.activeElement)) body.focus({ preventScroll: true });
      setChildren(body, render(finalEvidence));
      announceText(`${STATUSES[finalEvidence.answer.status].label}. ${finalEvidence.answer.answer ?? ""}`);
    },
    (error) => signal.aborted || setChildren(body, renderErrorNotice(error)),
  );
  return { evidence, body: setChildren(body, progress.element) };
}

async function waitUntilFinished(id, loadEvidence, progress, signal) {
  for (;;) {
    let lastError = await readEventStream(id, progress, signal);
    try {
      const evidence = await loadEvidence(); // also detects an expired session, which EventSource cannot report
      if (evidence.answer.status !== "pending") return evidence;
    } catch (error) {
      if (signal.aborted || error.status === 404) throw error;
      lastError = error;
    }
    progress.showWarning(
      lastError ? renderErrorNotice(lastError) : renderNotice("warning", "The connection was lost. Trying again…"),
    );
    await sleep(RETRY_S, signal);
  }
}

/** Resolves when the stream ends, with a ProblemError if the service sent one. */
function readEventStream(id, progress, signal) {
  return new Promise((resolve) => {
    const events = new EventSource(`/answers/${id}/events`);
    const closeStream = (event) => {
      events.close();
      resolve(event.type === "error" && event.data ? new ProblemError(JSON.parse(event.data)) : null);
    };
    events.addEventListener("step", (event) => progress.addStep(Number(event.lastEventId), JSON.parse(event.data)));
    events.addEventListener("answer", closeStream);
    events.addEventListener("error", closeStream);
    signal.addEventListener("abort", closeStream);
  });
}

function createProgressPanel(answer) {
  const steps = createStepList(answer.id, []);
  const warning = h("div.output");
  const viewport = h("div.page-viewport", renderEmptyState("eye", "Pages appear here as they are read"));
  const cancelQuestion = () => fetchJson(`/answers/${answer.id}/cancel`, { method: "POST" });
  const canCancel = answer.key_id === caller.key_id || hasRole("operator");
  const heading = h(
    "div.row.in-progress",
    h("span.spinner"),
    h("h2", "Working on it"),
    canCancel && renderActionButton("Cancel", cancelQuestion),
  );
  steps.list.ariaLive = "polite";
  const regions = [];
  let [lastStepNumber, shownRegion] = [0, null];

  function addStep(number, step) {
    if (number <= lastStepNumber) return; // a reopened stream starts from the first step
    lastStepNumber = number;
    setChildren(warning);
    steps.addStep(step);
    if (step.kind !== "view" || isThumbnailGrid(step.view)) return;
    regions.push(step.view);
    // Show the page's first rendered region, which is wider than a later zoom.
    const firstRegion = regions.find(({ spot }) => isSamePage(spot.source, step.view.spot.source));
    if (firstRegion !== shownRegion)
      setChildren(viewport, renderImage(getRegionImage(answer.id, (shownRegion = firstRegion))));
  }

  const element = h("div.split", h("div.stack", heading, warning, steps.list), h("div.source.card", viewport));
  return { element, addStep, showWarning: (content) => setChildren(warning, content) };
}
