// The spaces between adjacent texts. `loadModel` gets the tokenizer's behavior from the API.

const NO_SPACE_BEFORE = /^[\p{Terminal_Punctuation}\p{Pe}]/u;
const TWO_IDEOGRAPHS = /^\p{Ideographic}{2}$/u;

/** Return the space to display between `left` and `right`, or "" if `model` implies none. */
export function getSeparator(left, right, model) {
  if (/(^|\s)$/.test(left) || /^(\s|$)/.test(right)) return "";
  const junction = [...left.slice(-2)].at(-1) + [...right][0];
  const isUnspaced = NO_SPACE_BEFORE.test(right) || TWO_IDEOGRAPHS.test(junction);
  return isUnspaced && model.splitsWithoutSpaces ? "" : model.separator;
}

/** Return the text to append to `context` for the predicted text `prediction`. */
export function formatContinuation(context, prediction, model) {
  return (model.tokensIncludeSpaces ? "" : getSeparator(context, prediction, model)) + prediction;
}
