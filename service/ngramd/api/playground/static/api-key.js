// The API key. It is in session storage, which a closed tab discards, and open tabs share it.

const STORAGE_KEY = "ngramd API key";
const channel = new BroadcastChannel(STORAGE_KEY);
const listeners = [];

/** Return the API key, or null if none is set. */
export function getApiKey() {
  return sessionStorage.getItem(STORAGE_KEY);
}

/** Set the API key to `key` in every open tab of this origin. Null removes it. */
export function setApiKey(key) {
  storeApiKey(key);
  channel.postMessage({ type: "update", key });
}

/** Call `listener` after each change of the API key. */
export function addApiKeyListener(listener) {
  listeners.push(listener);
}

function storeApiKey(key) {
  if (key === getApiKey()) return;
  if (key) sessionStorage.setItem(STORAGE_KEY, key);
  else sessionStorage.removeItem(STORAGE_KEY);
  for (const listener of listeners) listener();
}

channel.addEventListener("message", ({ data }) => {
  if (data.type === "update") storeApiKey(data.key);
  else if (getApiKey()) channel.postMessage({ type: "update", key: getApiKey() });
});
if (!getApiKey()) channel.postMessage({ type: "request" });
