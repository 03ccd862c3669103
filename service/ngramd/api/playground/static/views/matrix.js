// The Matrix view: P(column | row) for each pair of a few words, as a heat map.

import { RequestError } from "../api.js";
import { createElement, createText, enableArrowKeys } from "../dom.js";
import { createSlicer, formatCount, formatExp, formatNumber, quoteToken } from "../format.js";
import { BOS, EOS, computeMaxSurprisal } from "../tokens.js";
import { attachTooltip } from "../tooltip.js";

const MAX_WORD_COUNT = 12;
// The key is also the cell's CSS class. A type with a `symbol` has no probability to display.
const CELL_TYPES = {
  stored: { label: "stored in the model" },
  smoothed: { label: "from smoothing" },
  chained: { label: "longer than the model's order", detail: "a product of shorter n-grams" },
  neural: { label: "from the neural network" },
  oov: { label: "scored as <unk>", detail: "that token covers all unknown words" },
  zero: { symbol: "0", label: "zero", detail: "the corpus has the row, but not this pair" },
  undefined: { symbol: "?", label: "undefined", detail: "the corpus lacks this context" },
  invalid: { symbol: "–", label: "not a pair of tokens" },
};

export async function renderMatrix({ post, fields, model }) {
  const texts = [...new Set(fields.words.value.match(/\S+/g))];
  if (!texts.length) return [createText("p.hint", "Type a few words.")];
  if (texts.length > MAX_WORD_COUNT) {
    throw new RequestError(
      `The matrix takes at most ${MAX_WORD_COUNT} words, got ${texts.length}.`,
    );
  }
  const scoreTexts = async (items) => {
    const request = { bos: false, eos: false, details: true, texts: items };
    return (await post("v1/log-probability", request)).results;
  };
  // In prose, a full stop ends the sentence only if another sentence follows it.
  const [wordResults, continuedResults] = await Promise.all([
    scoreTexts(texts),
    model.prose ? scoreTexts(texts.map((text) => `${text} The`)) : [],
  ]);
  const words = createWords(texts, wordResults, continuedResults);
  const pairs = words.flatMap((row) => words.map((column) => ({ row, column })));
  const results = await scoreTexts(
    pairs.map(({ row, column }) => ({ context: row.text, text: column.text })),
  );
  pairs.forEach((pair, index) => (pair.result = results[index]));
  // Punctuation that the model lacks is an unknown word as a text, but is skipped as a context.
  for (const { row, result } of pairs) row.isSkipped = row.isUnknown && !result.context_oov;
  for (const pair of pairs) pair.type = classifyPair(pair, model);

  const skippedCount = wordResults.reduce((sum, { skipped = 0 }) => sum + skipped, 0);
  const summary = [
    `The ${model.measureName} of each column after each row.`,
    !model.separator && "A space is a token of this model, so each pair is joined without one.",
    skippedCount && `${formatCount(skippedCount, "token")} of punctuation skipped.`,
  ];
  return [
    createText("p", summary.filter(Boolean).join(" ")),
    createElement("div.scroll-container", {}, [renderTable(words, pairs, model)]),
    renderLegend(pairs, model),
  ];
}

/**
 * Return the distinct words of `texts`, without the edge punctuation that `results` skipped.
 * `continuedResults`, which may be empty, are of each text with another word after it.
 */
function createWords(texts, results, continuedResults) {
  const containsEos = (tokens = []) => tokens.some(({ token }) => token === EOS);
  const words = results.map(({ per_token: tokens, skipped, oov }, index) => {
    const [start, end] = skipped && tokens.length ? [tokens[0].start, tokens.at(-1).end] : [];
    const text = createSlicer(texts[index])(start, end);
    const isBos = text === BOS && !tokens.length;
    const hasEos = containsEos(tokens);
    const endsSentence = hasEos || (!skipped && containsEos(continuedResults[index]?.per_token));
    const tokenCount = isBos ? 1 : tokens.length;
    return { text, isBos, hasEos, endsSentence, tokenCount, isUnknown: oov > 0 };
  });
  return [...new Map(words.map((word) => [word.text, word])).values()];
}

/** Return the reason why `column` cannot follow `row`, or null if it can. */
function explainInvalidPair({ row, column }) {
  const skippedWord = [row, column].find((word) => word.isSkipped || !word.tokenCount);
  if (skippedWord) return `${quoteToken(skippedWord.text)} is not a token of this model`;
  if (column.isBos) return `${BOS} is never predicted`;
  if (row.endsSentence) return `${quoteToken(row.text)} ends the sentence. Use the row ${BOS}`;
  if (column.hasEos && column.tokenCount > 1) return "the column spans two sentences";
  return null;
}

/** Return the key in CELL_TYPES for `pair`. */
function classifyPair(pair, model) {
  const { row, column, result } = pair;
  if (explainInvalidPair(pair)) return "invalid";
  if (result.status !== "ok") return result.status;
  if (row.isUnknown || column.isUnknown) return "oov";
  if (model.kind === "neural") return "neural";
  // A word may have several tokens. Each must match all preceding tokens that the order allows.
  const maxOrder = model.order ?? Infinity;
  const isMatched = ({ order }, index) => order >= Math.min(row.tokenCount + index + 1, maxOrder);
  if (!result.per_token.every(isMatched)) return "smoothed";
  return row.tokenCount + result.tokens <= maxOrder ? "stored" : "chained";
}

function renderTable(words, pairs, model) {
  const logProbs = pairs
    .filter(({ type }) => !CELL_TYPES[type].symbol)
    .map(({ result }) => result.log_probability);
  const maxSurprisal = computeMaxSurprisal(logProbs, model);
  const cells = pairs.map((pair) => renderCell(pair, maxSurprisal, model));
  enableArrowKeys(cells, words.length);
  const renderHeader = (word, scope) =>
    createElement("th", { scope }, [createText(word.isUnknown ? "bdi.unknown" : "bdi", word.text)]);
  const renderRow = (word, index) => {
    const rowCells = cells.slice(index * words.length, (index + 1) * words.length);
    return createElement("tr", {}, [renderHeader(word, "row"), ...rowCells]);
  };
  return createElement("table.matrix", { "aria-label": "Each column after each row" }, [
    createElement("tr", {}, [
      createElement("td"),
      ...words.map((word) => renderHeader(word, "col")),
    ]),
    ...words.map(renderRow),
  ]);
}

function renderCell(pair, maxSurprisal, model) {
  const { symbol, label, detail = explainInvalidPair(pair) } = CELL_TYPES[pair.type];
  const logProb = pair.result.log_probability;
  const attributes = symbol ? {} : { level: (1 + logProb / maxSurprisal) ** 1.5 };
  const cell = createElement(`td.cell.${pair.type}`, attributes, [
    symbol ?? formatCellValue(logProb),
  ]);
  return attachTooltip(cell, [
    `${quoteToken(pair.column.text)} after ${quoteToken(pair.row.text)}`,
    !symbol && `${model.measureName} ${formatExp(logProb)}`,
    detail ? `${label}: ${detail}` : label,
  ]);
}

function formatCellValue(logProb) {
  const probability = Math.exp(logProb);
  if (probability > 0.00095 || probability === 0) return formatExp(logProb, 2);
  return probability.toExponential(0).replace("-", "−");
}

/** Return a legend with the number of `pairs` of each type that occurs. */
function renderLegend(pairs, model) {
  const entries = Object.entries(CELL_TYPES).map(([type, { symbol, label }]) => {
    const count = pairs.filter((pair) => pair.type === type).length;
    const swatch = createText(`span.swatch.${type}`, symbol);
    return count && createElement("span.entry", {}, [swatch, `${label} (${formatNumber(count)})`]);
  });
  return createElement("p.legend", {}, [
    createElement("span", {}, ["rare", createElement("span.scale.heat"), "probable"]),
    ...entries,
    model.smoothing === "kneser-ney" &&
      model.order > 2 &&
      createText("span", "After one word, Kneser-Ney uses continuation counts, not frequencies."),
  ]);
}
