// Describes the scope of a request, and converts it to route parameters.

import { fetchJson } from "../lib/api.js";
import { setChildren, h } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";

/** `scope` is a request body with `collection` or `collections`, and optionally `document_ids` and `filter`. */
export function renderScopeSummary({ collection, collections, document_ids: documentIds, filter }) {
  const collectionText = (collections ?? [collection]).join(", ");
  const conditions = Object.entries(filter ?? {}).map(formatCondition);
  const documents = documentIds && h("span", `${formatCount(documentIds.length, "document")} of ${collectionText}`);
  if (documentIds?.length === 1) {
    fetchJson(`/documents/${encodeURIComponent(documentIds[0])}`).then(
      ({ id, name }) => setChildren(documents, h("a", { href: `#/documents/${id}` }, name)),
      (error) => error.status === 404 && setChildren(documents, `a deleted document of ${collectionText}`),
    );
  }
  return ["in ", documents ?? collectionText, conditions.length > 0 && `, where ${conditions.join(" and ")}`];
}

export function formatCondition([key, condition]) {
  if (condition?.constructor !== Object) return `${key} is ${[condition].flat().join(" or ")}`;
  const { gte = null, lte = null } = condition;
  if (gte !== null && lte !== null) return `${key} is from ${gte} to ${lte}`;
  return gte === null ? `${key} is at most ${lte}` : `${key} is at least ${gte}`;
}

/** A collection name cannot contain a comma. */
export function buildScopeParams({ collection, collections, filter }) {
  return { collection: collections?.join(",") ?? collection, filter: filter && JSON.stringify(filter) };
}
