// The curl command that is equivalent to a request.

import { getApiKey } from "./api-key.js";
import { resolveUrl } from "./api.js";
import { createButton, createCopyButton, createElement, createText } from "./dom.js";

// Control characters that JSON does not escape, and that a terminal would interpret.
const CONTROL_CHARACTERS = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;
// The shell inserts the key, so the command is safe to share. It prints the message if it is unset.
const AUTHORIZATION = ' -H "Authorization: Bearer ${API_KEY:?set it to your API key}"';

const truncationObserver = new ResizeObserver((entries) => {
  for (const { target: code } of entries) {
    const isTruncated = code.scrollHeight > code.clientHeight + 1;
    const toggle = code.parentElement.querySelector("[aria-expanded]");
    toggle.hidden = !isTruncated && toggle.ariaExpanded === "false";
  }
});

/** Return the elements that show a curl command for each `{path, body}` of `requests`. */
export function renderCurlCommands(requests) {
  const hint = "First set the shell variable API_KEY to your key: export API_KEY=…";
  const needsHint = getApiKey() && requests.length;
  return [...requests.map(renderCurlCommand), ...(needsHint ? [createText("p.hint", hint)] : [])];
}

/** Stop observing the size of the commands in `container`, before they are removed. */
export function releaseCurlCommands(container) {
  for (const code of container.querySelectorAll("code")) truncationObserver.unobserve(code);
}

function renderCurlCommand({ path, body }) {
  const code = createText("code", formatCommand(path, body));
  const toggle = createButton(
    "button.link",
    { "aria-expanded": false, hidden: "" },
    ["Expand"],
    () => {
      toggle.ariaExpanded = code.classList.toggle("expanded");
      toggle.textContent = toggle.ariaExpanded === "true" ? "Collapse" : "Expand";
    },
  );
  truncationObserver.observe(code);
  const copyButton = createCopyButton("Copy", code, () => code.textContent);
  return createElement("div.request", {}, [code, createElement("div", {}, [copyButton, toggle])]);
}

function formatCommand(path, body) {
  const escapeCharacter = (text) => `\\u${text.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const json = JSON.stringify(body).replace(CONTROL_CHARACTERS, escapeCharacter);
  const header = getApiKey() ? AUTHORIZATION : "";
  return `curl ${quoteArgument(resolveUrl(path))}${header} -d ${quoteArgument(json)}`;
}

function quoteArgument(argument) {
  return /^[\w./:-]+$/.test(argument) ? argument : `'${argument.replaceAll("'", "'\\''")}'`;
}
