// The Score view: a text colored by token, and its probability and perplexity.

import { createElement, createText, enableArrowKeys } from "../dom.js";
import { formatExp, formatNumber } from "../format.js";
import { getSeparator } from "../spacing.js";
import {
  computeTokenScale,
  explainNullProbability,
  extractTokens,
  renderContextNote,
  renderTokenLegend,
  renderTokens,
  sumLogProbs,
} from "../tokens.js";

const LOG_NAMES = { e: "ln", 10: "log₁₀", 2: "log₂" };

export async function renderScore({ post, fields, model }) {
  const request = { text: fields.text.value };
  if (fields.context.value) request.context = fields.context.value;
  if (!fields.bos.checked) request.bos = false;
  if (request.context || !fields.eos.checked) request.eos = fields.eos.checked;
  if (fields.base.value !== "e") request.base = Number(fields.base.value);

  const isNormalized = !model.normalizationError;
  const [score, perplexity] = await Promise.all([
    post(isNormalized ? "v1/probability" : "v1/log-probability", { ...request, details: true }),
    isNormalized ? post("v1/perplexity", request) : null,
  ]);
  const tokens = extractTokens(score, score.base);
  const maxSurprisal = computeTokenScale([tokens], model);
  const passage = createElement("p.passage", { dir: "auto" }, [
    request.context && createText("span.context", request.context),
    getSeparator(request.context ?? "", request.text, model),
    ...renderTokens(request.text, tokens, maxSurprisal, model),
  ]);
  enableArrowKeys([...passage.querySelectorAll(".token")]);
  const legend = renderTokenLegend(maxSurprisal, "Hover, tap or use the arrow keys.");
  return [
    createElement("div.score-layout", {}, [
      createElement("div", {}, [passage, legend]),
      renderMeasures(score, perplexity, tokens),
    ]),
    ...listNotes(score, perplexity, tokens, model).map((note) => createText("p.note", note)),
    renderContextNote(score),
  ];
}

/** Return the tiles of `score`, and of the `perplexity` response unless it is null. */
function renderMeasures(score, perplexity, tokens) {
  const values = {
    zero: { probability: "0", log: "−∞", perplexity: "∞" },
    undefined: { probability: "undefined", log: "undefined", perplexity: "undefined" },
  }[score.status] ?? {
    probability: formatExp(sumLogProbs(tokens)),
    log: formatNumber(score.log_probability),
    perplexity: perplexity?.perplexity
      ? formatExp(Math.log(perplexity.perplexity), 4)
      : "undefined",
  };
  const measures = [
    perplexity && ["Probability", values.probability],
    [`${perplexity ? "Log probability" : "Log score"} (${LOG_NAMES[score.base]})`, values.log],
    perplexity && ["Perplexity", values.perplexity],
    ["Tokens", formatNumber(score.tokens)],
    ["Unknown", formatNumber(score.oov)],
    score.skipped && ["Skipped", formatNumber(score.skipped), "Not scored, such as punctuation"],
  ];
  const renderTile = ([name, value, title]) =>
    createElement("div", title ? { title } : {}, [createText("dt", name), createText("dd", value)]);
  return createElement("dl.measures", {}, measures.filter(Boolean).map(renderTile));
}

function listNotes(score, perplexity, tokens, model) {
  return [
    model.normalizationError,
    explainNullProbability(tokens),
    score.status === "underflow" &&
      "This probability is too small for a double, so the API returns 0.0 with the status " +
        "“underflow”. The value here is computed from the log probability.",
    perplexity?.tokens === 0 && "Perplexity is undefined: there are no words to average over.",
  ].filter(Boolean);
}
