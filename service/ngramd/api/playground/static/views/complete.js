// The Complete view: the most probable phrases that continue the typed text.

import { createButton, createElement, createText, enableArrowKeys, setFieldValue } from "../dom.js";
import { formatPercent } from "../format.js";

const MAX_DISPLAYED_PREFIX_LENGTH = 30;

/** In the text field of `form`, make Enter accept the best completion, and Down focus it. */
export function initializeCompletion(form) {
  form.elements.prefix.addEventListener("keydown", (event) => {
    const bestChoice = form.querySelector(".choice");
    if (!bestChoice || event.isComposing || !["Enter", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") bestChoice.click();
    else bestChoice.focus();
  });
}

export async function renderCompletions({ post, fields }) {
  const prefix = fields.prefix.value;
  const max_words = fields.max_words.value ? fields.max_words.valueAsNumber : undefined;
  const { completions } = await post("v1/complete", { prefix, max_words });
  if (!completions.length) return [createText("p.note", "The model has no word with this prefix.")];

  const acceptCompletion = (text) => {
    if (fields.prefix.value !== prefix) return; // this result is stale
    setFieldValue(fields.prefix, `${text} `);
    fields.prefix.focus();
    fields.prefix.scrollLeft = fields.prefix.scrollWidth;
  };
  const buttons = completions.map(({ text, probability }) => {
    const children = [
      renderPhrase(prefix, text),
      createElement("span.bar", { level: probability / completions[0].probability }),
      createText("span.value", formatPercent(probability)),
    ];
    return createButton("button.choice.completion", {}, children, () => acceptCompletion(text));
  });
  enableArrowKeys(buttons);
  return [createElement("div", {}, buttons)];
}

/** Return an element for `completion` that emphasizes the part that differs from `prefix`. */
function renderPhrase(prefix, completion) {
  const characters = [...completion];
  const prefixCharacters = [...prefix];
  let commonLength = prefixCharacters.findIndex(
    (character, index) => character !== characters[index],
  );
  if (commonLength < 0) commonLength = prefixCharacters.length;
  let start = Math.min(commonLength, prefixCharacters.length - MAX_DISPLAYED_PREFIX_LENGTH);
  // Truncate at a word boundary, if the common part has one.
  start = start > 0 ? start + characters.slice(start, commonLength).indexOf(" ") + 1 : 0;
  return createElement("bdi", {}, [
    createText("span.context", (start ? "…" : "") + characters.slice(start, commonLength).join("")),
    createText("b", characters.slice(commonLength).join("")),
  ]);
}
