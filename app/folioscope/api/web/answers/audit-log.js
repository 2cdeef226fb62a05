import { renderFileButton, renderResultButton } from "../lib/actions.js";
import { fetchJson, downloadFile, ProblemError } from "../lib/api.js";
import { setChildren, h } from "../lib/dom.js";
import { renderNotice, renderErrorNotice } from "../lib/feedback.js";
import { formatCount } from "../lib/format.js";

export const AUDIT_DESCRIPTION = "Checks that no record of the service, and no file that it vouches for, was altered.";

export function renderAuditControls() {
  const output = h("div.output", { role: "status" });

  async function handleHeadFile([file]) {
    setChildren(output, renderNotice("neutral", "Checking…"));
    setChildren(output, await verifyWithHead(file).catch(renderErrorNotice));
  }

  return h(
    "div.stack",
    h(
      "div.row",
      renderResultButton("Check the log", output, () => fetchJson("/audit/verify").then(renderVerification)),
      renderResultButton("Save its head", output, () => downloadFile("/audit/head", "head.json")),
      renderFileButton("Check against a saved head", { accept: ".json" }, handleHeadFile),
    ),
    h("p.help", "The head is the log's signed end. Kept elsewhere, it exposes a later rollback."),
    output,
  );
}

async function verifyWithHead(file) {
  const body = await new Response(file).json().catch(() => {
    throw new ProblemError({
      detail: "That file is not a saved head.",
      hint: "Choose the head.json that was saved here.",
    });
  });
  return renderVerification(await fetchJson("/audit/verify", { method: "POST", body }));
}

function renderVerification({ valid, records, head, first_fault: fault, warnings }) {
  const warningElements = warnings.map((warning) => h("p", warning));
  if (valid) {
    const signer = head && h("p", "Signed by ", h("code", head.signer));
    return renderNotice(
      warnings.length ? "warning" : "success",
      `The log is intact: ${formatCount(records, "record")}.`,
      signer,
      ...warningElements,
    );
  }
  const faultLocation = [fault.record && `record ${fault.record}`, fault.subject].filter(Boolean).join(", ");
  return renderNotice(
    "error",
    "The log does not verify.",
    h("p", fault.problem, faultLocation && ` (${faultLocation})`),
    ...warningElements,
  );
}
