// Loads the rows of an extraction in blocks, for one sort order and filter at a time.

import { fetchJson } from "../lib/api.js";
import { buildUrl } from "../lib/routing.js";

const BLOCK_ROW_COUNT = 50; // a response has at most 5,000 cells, and an extraction at most 100 columns
const MAX_CACHED_BLOCKS = 40;

/** Fires `change` when `summary`, `rowCount` or any row has changed. */
export class RowStore extends EventTarget {
  summary = null;
  rowCount = 0;
  #blocks = new Map();
  #requests = new Map();
  #generation = 0;
  #latestReloadNumber = 0;

  /** `query` has the sort and filter parameters of the API. */
  constructor(id, query, signal) {
    super();
    Object.assign(this, { id, query, signal });
  }

  /** Returns undefined if the row is not loaded. */
  getRow(rowIndex) {
    return this.#blocks.get(getBlockIndex(rowIndex))?.[rowIndex % BLOCK_ROW_COUNT];
  }

  /** Returns -1 if the document is not among the loaded rows. */
  findRowIndex(documentId) {
    for (const [blockIndex, rows] of this.#blocks) {
      const index = rows.findIndex((row) => row.document_id === documentId);
      if (index >= 0) return blockIndex * BLOCK_ROW_COUNT + index;
    }
    return -1;
  }

  /** Loads those of `rowIndexes` that are not cached. */
  async loadRows(rowIndexes) {
    const missingIndexes = listBlockIndexes(rowIndexes).filter((blockIndex) => !this.#blocks.has(blockIndex));
    for (const blockIndex of missingIndexes) {
      if (!this.#requests.has(blockIndex)) this.#requests.set(blockIndex, this.#loadBlock(blockIndex));
    }
    await Promise.all(missingIndexes.map((blockIndex) => this.#requests.get(blockIndex)));
  }

  /** Replaces the cache with the current blocks of `rowIndexes`. The old rows stay visible until then. */
  async reloadRows(rowIndexes, query = this.query) {
    const [reloadNumber, blockIndexes] = [++this.#latestReloadNumber, listBlockIndexes(rowIndexes)];
    this.query = query;
    const responses = await Promise.all(blockIndexes.map((blockIndex) => this.#fetchBlock(blockIndex)));
    if (reloadNumber !== this.#latestReloadNumber) return;
    this.#generation += 1;
    this.#blocks.clear();
    this.#requests.clear();
    responses.forEach((response, index) => this.#storeBlock(blockIndexes[index], response));
    this.dispatchEvent(new Event("change"));
  }

  async #loadBlock(blockIndex) {
    const generation = this.#generation;
    const response = await this.#fetchBlock(blockIndex).finally(() => {
      if (generation === this.#generation) this.#requests.delete(blockIndex);
    });
    if (generation !== this.#generation) return;
    this.#storeBlock(blockIndex, response);
    this.dispatchEvent(new Event("change"));
  }

  #fetchBlock(blockIndex) {
    const params = { ...this.query, cursor: blockIndex * BLOCK_ROW_COUNT, limit: BLOCK_ROW_COUNT };
    return fetchJson(buildUrl(`/extractions/${this.id}`, params), { signal: this.signal });
  }

  #storeBlock(blockIndex, { rows, total, ...summary }) {
    Object.assign(this, { summary, rowCount: total });
    this.#blocks.set(blockIndex, rows);
    if (this.#blocks.size > MAX_CACHED_BLOCKS) this.#blocks.delete(this.#blocks.keys().next().value);
  }
}

function getBlockIndex(rowIndex) {
  return Math.floor(Math.max(0, rowIndex) / BLOCK_ROW_COUNT);
}

function listBlockIndexes(rowIndexes) {
  return [...new Set(rowIndexes.map(getBlockIndex))];
}
