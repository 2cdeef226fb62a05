// Finds the document that an upload is probably a new version of.

import { fetchJson } from "../lib/api.js";
import { buildUrl } from "../lib/routing.js";
import { caller } from "../session/caller.js";

const PAGE_SIZE = 500;
const MAX_NAME_QUERY_CHARS = 100;

/** Returns a document with the file's name and other content, or null. A single file also matches within a directory. */
export async function findConflictingDocument(file, { name, isSingleFile, fields: { collection } }, signal) {
  if (!caller.collections.includes(collection)) return null;
  const storedName = name.normalize("NFC").trim();
  const documents = await listDocumentsByName(collection, storedName, signal);
  let matches = documents.filter((doc) => doc.name === storedName);
  if (!matches.length && isSingleFile) {
    matches = documents.filter((doc) => doc.name.endsWith(`/${storedName}`));
    if (matches.length > 1) return null;
  }
  // Over plain HTTP there is no `crypto.subtle`, so an unchanged file counts as changed. Replacing with it has no effect.
  if (crypto.subtle && matches.some((doc) => doc.size_bytes === file.size)) {
    const sha256 = await computeSha256(file);
    if (matches.some((doc) => doc.sha256 === sha256)) return null;
  }
  return matches[0] ?? null;
}

async function listDocumentsByName(collection, name, signal) {
  const query = { collection, name: [...name].slice(-MAX_NAME_QUERY_CHARS).join(""), limit: PAGE_SIZE };
  const documents = [];
  let cursor = null;
  do {
    const { items, next } = await fetchJson(buildUrl("/documents", { ...query, cursor }), { signal });
    documents.push(...items);
    cursor = next;
  } while (cursor);
  return documents;
}

async function computeSha256(file) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
  return [...digest].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}
