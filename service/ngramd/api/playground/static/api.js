// The client of the public API.

import { getApiKey } from "./api-key.js";

const SLOW_REQUEST_MS = 3000;
let slowRequestCount = 0;

/** An error whose message is for the user. `status` is the HTTP status, if there is one. */
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Return the URL of `path`. It is relative to the page, so that a proxy may add a prefix. */
export function resolveUrl(path) {
  const url = new URL(path, document.baseURI);
  return url.origin + url.pathname;
}

/** Return the JSON response to a POST of `body`, or to a GET if `body` is undefined. */
export async function sendRequest(path, body, signal) {
  let isSlow = false;
  const timer = setTimeout(() => {
    isSlow = true;
    updateSlowRequestCount(1);
  }, SLOW_REQUEST_MS);
  try {
    return await fetchJson(path, body, signal);
  } finally {
    clearTimeout(timer);
    if (isSlow) updateSlowRequestCount(-1);
  }
}

/** Return a function that aborts the signal that it last returned, and returns a new one. */
export function createSignalFactory() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

async function fetchJson(path, body, signal) {
  const headers = getApiKey() ? { Authorization: `Bearer ${getApiKey()}` } : {};
  const options = { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal };
  const response = await fetch(resolveUrl(path), options).catch(() => {
    throw new RequestError("The server did not respond. Check that it is running, and try again.");
  });
  const json = await response.json().catch(() => null); // a proxy's errors are not JSON
  if (response.ok && json) return json;
  if (response.status === 401 && !signal?.aborted) dispatchEvent(new Event("unauthorized"));
  const message = json?.detail ?? `The response (status ${response.status}) is not valid JSON.`;
  throw new RequestError(message, response.status);
}

function updateSlowRequestCount(change) {
  slowRequestCount += change;
  document.querySelector("#request-status").textContent = slowRequestCount
    ? "Still waiting for the server. It may be busy or unreachable."
    : "";
}
