// The Rank view: each candidate's posterior, and the token from which it is below the best one.

import { RequestError } from "../api.js";
import { findDivergence } from "../divergence.js";
import { createElement, createText, enableArrowKeys } from "../dom.js";
import { formatCount, formatExp, formatNumber, formatPercent, quoteToken } from "../format.js";
import { getSeparator } from "../spacing.js";
import {
  computeTokenScale,
  explainNullProbability,
  extractTokens,
  renderContextNote,
  renderTokenLegend,
  renderTokens,
} from "../tokens.js";

const WEIGHT_NAMES = ["lm_weight", "word_bonus", "oov_penalty"];

export async function renderRanking({ post, fields, model }) {
  const candidates = parseCandidates(fields.candidates.value, fields.scores.value);
  if (!candidates.length) return [createText("p.hint", "Type some candidates, one per line.")];
  const context = fields.context.value || undefined;
  const following = fields.following.value || undefined;
  const request = { context, candidates, following, details: true };
  for (const field of WEIGHT_NAMES.map((name) => fields[name])) {
    if (field.value && field.value !== field.defaultValue)
      request[field.name] = field.valueAsNumber;
  }
  const response = await post("v1/rank", request);

  const ranking = response.ranking.map((entry) => ({ ...entry, tokens: extractTokens(entry) }));
  const maxSurprisal = computeTokenScale(
    ranking.map(({ tokens }) => tokens),
    model,
  );
  const hasScores = ranking.some(({ terms }) => terms.score);
  const rows = ranking.map((candidate) => {
    const { comparison, divergence } = compareCandidates(candidate, ranking[0]);
    if (divergence) divergence.isDivergence = true;
    const renderField = (name, text) =>
      renderTokens(
        text,
        candidate.tokens.filter(({ field }) => field === name),
        maxSurprisal,
        model,
      );
    return createElement("li", {}, [
      createElement("p.passage", { dir: "auto" }, [
        context &&
          createText("span.context", context + getSeparator(context, candidate.text, model)),
        createElement("b", {}, renderField("text", candidate.text)),
        following && getSeparator(candidate.text, following, model),
        ...renderField("following", following ?? ""),
      ]),
      createElement("div.bar", { level: candidate.posterior }),
      createText("span.value", formatPercent(candidate.posterior)),
      createText("p.hint.comparison", comparison),
      createText("p.hint.terms", formatTerms(candidate, hasScores)),
    ]);
  });
  const list = createElement("ol.ranking", {}, rows);
  enableArrowKeys([...list.querySelectorAll(".token")]);
  return [
    renderContextNote(ranking[0]),
    list,
    renderTokenLegend(maxSurprisal, "A bar compares these candidates. It is not a confidence."),
  ];
}

/** Return the non-blank lines of `candidateText`, each with the same line of `scoreText`. */
function parseCandidates(candidateText, scoreText) {
  const texts = candidateText.split("\n");
  const scores = scoreText.split("\n").map((line, index) => {
    if (!line.trim()) return undefined;
    const score = Number(line.replace("−", "-"));
    if (!Number.isFinite(score)) {
      const received = quoteToken(line.trim());
      throw new RequestError(`Line ${index + 1} of the scores must be a number, got ${received}.`);
    }
    if (!texts[index]?.trim())
      throw new RequestError(`Line ${index + 1} has a score but no candidate.`);
    return score;
  });
  return texts.flatMap((text, index) => {
    if (!text.trim()) return [];
    return scores[index] === undefined ? text : { text, score: scores[index] };
  });
}

/** Return a sentence that compares `candidate` with `best`, and its token that diverges, if any. */
function compareCandidates(candidate, best) {
  if (candidate.total === null) return { comparison: explainNullProbability(candidate.tokens) };
  if (candidate === best) return { comparison: "The best." };
  if (candidate.total === best.total) return { comparison: "Tied with the best." };
  const odds = `${formatExp(best.total - candidate.total, 2)} times less probable`;
  const getModelScore = ({ terms }) => terms.log_probability - terms.spelling_cost;
  if (getModelScore(candidate) > getModelScore(best)) {
    return { comparison: `${odds}, although the model alone prefers it to the best.` };
  }
  const divergence = findDivergence(candidate, best);
  const location = divergence ? `, and below the best from ${quoteToken(divergence.token)} on` : "";
  return { comparison: `${odds}${location}.`, divergence };
}

function formatTerms({ total, terms, skipped }, hasScores) {
  return [
    skipped && `${formatCount(skipped, "token")} skipped`,
    hasScores && `score ${formatNumber(terms.score)}`,
    total !== null && `total ${formatNumber(total)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}
