// The tab, the model and the modified fields, as the URL fragment "#/rank?model=m&rank.context=a".
// A browser does not send the fragment to the server.

import { getExampleFields } from "./examples.js";

const MIN_WRITE_INTERVAL_MS = 200; // browsers limit the rate of history.replaceState
const forms = [...document.querySelectorAll("[role=tabpanel] form")];
let pendingUrl = null;
let isThrottled = false;

/** Return the `tabName`, `modelName` and query `parameters` of the URL fragment. */
export function readUrlState() {
  const [, tabName, query] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  const parameters = new URLSearchParams(query);
  return { tabName, modelName: parameters.get("model"), parameters };
}

/** Write `tabName`, `modelName` and the modified fields to the URL fragment. */
export function writeUrlState(tabName, modelName) {
  const parameters = new URLSearchParams({ model: modelName });
  for (const form of forms) {
    // If one example field is modified, all are saved, as the example depends on the model.
    const exampleFields = getExampleFields(form);
    const savedFields = exampleFields.some(isModified) ? exampleFields : [];
    for (const field of getStateFields(form)) {
      if (!isModified(field) && !savedFields.includes(field)) continue;
      parameters.set(
        getParameterName(field),
        field.type === "checkbox" ? field.checked : field.value,
      );
    }
  }
  pendingUrl = `#/${tabName}?${parameters}`;
  if (!isThrottled) flushPendingUrl();
}

/** Set each field to its value in `parameters`, or else to its default. */
export function restoreFields(parameters) {
  pendingUrl = null;
  for (const form of forms) {
    form.reset();
    for (const field of getStateFields(form)) {
      const value = parameters.get(getParameterName(field));
      if (value === null) continue;
      if (field.type === "checkbox") field.checked = value === "true";
      else field.value = value;
      if (field.selectedIndex === -1) field.selectedIndex = 0;
    }
  }
}

function flushPendingUrl() {
  isThrottled = pendingUrl !== null;
  if (!isThrottled) return;
  setTimeout(flushPendingUrl, MIN_WRITE_INTERVAL_MS);
  const url = pendingUrl;
  pendingUrl = null;
  history.replaceState(null, "", url);
}

function getStateFields(form) {
  return form.querySelectorAll(":is(input, textarea, select)[name]");
}

function getParameterName(field) {
  return `${field.closest("[role=tabpanel]").id}.${field.name}`;
}

function isModified(field) {
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  return field.options ? field.selectedIndex > 0 : field.value !== field.defaultValue;
}
