// The input text, with each token colored by its surprisal (its negative log probability).

import { createElement, createText } from "./dom.js";
import { createSlicer, formatCount, formatExp, formatNumber, quoteToken } from "./format.js";
import { attachTooltip } from "./tooltip.js";

export const BOS = "<s>";
export const EOS = "</s>";
// The color scale ends at no less than this multiple of the uniform distribution's surprisal.
const MIN_SCALE_FACTOR = 1.25;

/** Return the tokens of `result` with `logProb`, a natural log, and its `status` if that is null. */
export function extractTokens(result, base = "e") {
  const scale = base === "e" ? 1 : Math.log(base);
  // `result.status` distinguishes zero from undefined only for the first such token.
  const firstNull = result.per_token.find((token) => token.log_probability === null);
  return result.per_token.map((token) => ({
    ...token,
    logProb: token.log_probability === null ? null : token.log_probability * scale,
    status: token === firstNull ? result.status : undefined,
  }));
}

export function sumLogProbs(tokens) {
  return tokens.reduce((sum, token) => sum + token.logProb, 0);
}

/** Return the surprisal at the end of a color scale on which none of `logProbs` saturates. */
export function computeMaxSurprisal(logProbs, model) {
  const minimum = MIN_SCALE_FACTOR * Math.log(model.vocabulary_size + 1);
  return logProbs.reduce((maximum, logProb) => Math.max(maximum, -logProb), minimum);
}

/** Return the end of the color scale for `tokenLists`. Unknown tokens have a color of their own. */
export function computeTokenScale(tokenLists, model) {
  const spans = tokenLists
    .flatMap(groupTokens)
    .filter(({ tokens }) => !tokens.some((token) => token.oov));
  return computeMaxSurprisal(
    spans.map(({ tokens }) => sumLogProbs(tokens)),
    model,
  );
}

/** Return the reason why `tokens` have no log probability, or null if they have one. */
export function explainNullProbability(tokens) {
  const token = tokens.find(({ status }) => status);
  if (!token) return null;
  const name = token.token === EOS ? "the end of the sentence" : quoteToken(token.token);
  return token.status === "zero"
    ? `Zero: the corpus has the context of ${name}, but never with ${name} next. ` +
        "The model is not smoothed, so one unseen n-gram makes the whole text impossible."
    : `Undefined: the corpus lacks the context of ${name}, so there are no counts to ` +
        "divide. A smoothed model would back off to a shorter context.";
}

/** Return a note if `result` has unknown words in its context, or else null. */
export function renderContextNote({ context_oov: count }) {
  return count
    ? createText("p.note", `The context has ${formatCount(count, "unknown word")}.`)
    : null;
}

/** Return the nodes for `text`: an element for each of `tokens`, and the plain text between them. */
export function renderTokens(text, tokens, maxSurprisal, model) {
  const sliceText = createSlicer(text);
  const nodes = [];
  let offset = 0;
  for (const span of groupTokens(tokens)) {
    const gap = sliceText(offset, span.start);
    const leadingGap = span.isEos ? gap.trimEnd() : gap; // </s> stays on the line of its sentence
    const element = renderSpan(span, sliceText(span.start, span.end), maxSurprisal, model);
    nodes.push(leadingGap, element, gap.slice(leadingGap.length));
    offset = Math.max(offset, span.end);
  }
  return [...nodes, sliceText(offset)];
}

/** Return the legend of a color scale that ends at `maxSurprisal`, followed by `hint`. */
export function renderTokenLegend(maxSurprisal, hint) {
  const maxBits = formatNumber(Math.round(maxSurprisal / Math.LN2));
  return createElement("p.legend", {}, [
    createElement("span", {}, [
      "expected",
      createElement("span.scale"),
      `surprising (${maxBits} bits)`,
    ]),
    createElement("span", {}, [createElement("span.swatch.unknown-token"), "unknown"]),
    createText("span", hint),
  ]);
}

/** Return spans of `tokens`. Tokens that overlap, such as the bytes of a character, share one. */
function groupTokens(tokens) {
  const spans = [];
  for (const token of tokens) {
    const { start, end, field } = token;
    const previous = spans.at(-1);
    const isEos = token.token === EOS;
    const canMerge = previous?.field === field && !previous.isEos && !isEos;
    if (canMerge && (start < previous.end || start === end || previous.start === previous.end)) {
      previous.tokens.push(token);
      previous.end = Math.max(previous.end, end);
    } else {
      spans.push({ start, end, field, isEos, tokens: [token] });
    }
  }
  return spans;
}

function renderSpan({ isEos, tokens }, text, maxSurprisal, model) {
  // P(<unk>) covers all unknown words together, so it understates the surprisal of each one.
  const isUnknown = tokens.some((token) => token.oov);
  // Squaring spreads the high surprisals, where errors are, over most of the scale.
  const level = isUnknown ? 1 : (sumLogProbs(tokens) / maxSurprisal) ** 2;
  const element = createElement("span.token", { level }, [isEos ? EOS : text]);
  element.classList.toggle("eos", isEos);
  element.classList.toggle("unknown", isUnknown);
  element.classList.toggle(
    "impossible",
    tokens.some((token) => token.logProb === null),
  );
  element.classList.toggle(
    "divergence",
    tokens.some((token) => token.isDivergence),
  );
  return attachTooltip(
    element,
    tokens.flatMap((token) => describeToken(token, model)),
  );
}

function describeToken({ token, logProb, order, oov, status }, { measureName }) {
  const name = token === EOS ? "End of sentence" : quoteToken(token) + (oov ? ", unknown" : "");
  if (logProb === null) return [name, `${measureName} ${status ?? "zero or undefined"}`];
  return [
    name,
    `${measureName} ${formatExp(logProb)} · ${formatNumber(Math.abs(logProb) / Math.LN2)} bits`,
    oov ? "scored as <unk>, which covers all unknown words" : `matched order ${order}`,
  ];
}
