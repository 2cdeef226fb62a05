// The API client. Every failure is thrown as a ProblemError.

const CSRF_HEADERS = { "X-Requested-With": "folioscope" };
let renewSession = null;

export class ProblemError extends Error {
  constructor({ detail, hint, status, code, retryAfterS }) {
    super(detail);
    Object.assign(this, { hint, status, code, retryAfterS });
  }
}

/** A request that gets a 401 waits for `renew`, and is then retried. */
export function setSessionRenewer(renew) {
  renewSession = renew;
}

export async function sendRequest(path, { method = "GET", body, headers, signal, renewOnUnauthorized = true } = {}) {
  const init = { method, signal, headers: { ...CSRF_HEADERS, ...headers } };
  if (body !== undefined) {
    init.body = JSON.stringify(body);
    init.headers["Content-Type"] = "application/json";
  }
  return sendWithSessionRenewal(() => fetch(path, init), renewOnUnauthorized);
}

export async function fetchJson(path, options) {
  return (await sendRequest(path, options)).json();
}

/** Returns the created documents. */
export async function uploadFile(file, name, fields, options) {
  return (await postForm("/documents", file, name, fields, options)).documents;
}

/** Uses XMLHttpRequest, because `fetch` cannot report upload progress. */
export async function postForm(path, file, name, fields, { onProgress, signal } = {}) {
  const form = new FormData();
  for (const [key, value] of Object.entries(fields)) if (value) form.append(key, value);
  form.append("file", file, name);
  const send = () =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const request = new XMLHttpRequest();
      request.open("POST", path);
      for (const header of Object.entries(CSRF_HEADERS)) request.setRequestHeader(...header);
      request.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
      request.onload = () => {
        const headers = { "Retry-After": request.getResponseHeader("Retry-After") ?? "" };
        resolve(new Response(request.response || null, { status: request.status, headers }));
      };
      request.onerror = () => reject(new TypeError("The upload broke off."));
      request.onabort = () => reject(signal.reason);
      signal?.addEventListener("abort", () => request.abort());
      request.send(form);
    });
  return (await sendWithSessionRenewal(send, true)).json();
}

/** Fetches the file first, because a plain link would hide an error response. */
export async function downloadFile(path, name) {
  const href = URL.createObjectURL(await (await sendRequest(path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function sendWithSessionRenewal(send, renewOnUnauthorized) {
  for (;;) {
    const response = await send().catch(throwNetworkError);
    if (response.ok) return response;
    if (response.status !== 401 || !renewOnUnauthorized) throw await parseProblem(response);
    await renewSession();
  }
}

function throwNetworkError(error) {
  if (error.name === "AbortError") throw error;
  throw new ProblemError({
    detail: "The service cannot be reached.",
    hint: "Check your connection, and that it is running.",
  });
}

async function parseProblem(response) {
  const { status, headers } = response;
  const problem = await response.json().catch(() => ({})); // a proxy may respond with HTML
  const fallback = { detail: `The request failed with status ${status}.`, hint: "Try again shortly." };
  return new ProblemError({ ...fallback, ...problem, status, retryAfterS: Number(headers.get("Retry-After")) || 1 });
}
