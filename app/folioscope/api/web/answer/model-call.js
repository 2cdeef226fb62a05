// One model call, exactly as it was recorded.

import { renderDisclosure, h, renderJson } from "../lib/dom.js";
import { formatCount, renderMeta, formatPercent } from "../lib/format.js";
import { renderThumbnail } from "../lib/images.js";
import { getRegionImage } from "./regions.js";

export function renderModelCall(answerId, { prompt, reply }, regions) {
  function renderPart(content) {
    if (typeof content === "string") return h("pre", content);
    const region = regions.find(({ image }) => image === content.sha256);
    return h(
      "div.row",
      region && renderThumbnail(getRegionImage(answerId, region)),
      h("code", `image ${content.sha256.slice(0, 12)}`),
    );
  }
  return h(
    "div.stack.tight",
    prompt.messages.map(({ role, parts }) => renderMessage(role, parts.map(renderPart))),
    reply && renderMessage("reply", h("pre", reply.text)),
    renderMeta(
      reply && `${formatCount(reply.input_tokens, "token")} in, ${reply.output_tokens} out`,
      `at most ${prompt.max_tokens}`,
      `temperature ${prompt.temperature}`,
      reply && reply.probability !== null && `probability ${formatPercent(reply.probability)}`,
      reply?.truncated && "cut off at the limit",
      prompt.choices && `one of: ${prompt.choices.join(", ")}`,
    ),
    prompt.json_schema && renderDisclosure("The form that the reply had to take", () => renderJson(prompt.json_schema)),
  );
}

function renderMessage(role, content) {
  return h("div.message", h("p.label", role), content);
}
