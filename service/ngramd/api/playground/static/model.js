// A model's metadata, and the properties of it that requests reveal.

import { formatNumber } from "./format.js";

/** Return the model `info` with the properties that the views need. `post` sends a request. */
export async function loadModel(info, post) {
  const [normalizationError, decoding, prediction, unspaced] = await Promise.all([
    fetchNormalizationError(post),
    post("v1/decode", { slots: [["a"], ["b"]] }),
    post("v1/next", { top_k: 1 }),
    post("v1/log-probability", { text: "a,b", eos: false, verbatim: true }),
  ]);
  return {
    ...info,
    normalizationError,
    measureName: normalizationError ? "score" : "probability",
    separator: decoding.ranking[0]?.text === "ab" ? "" : " ", // implied between two texts
    tokensIncludeSpaces: prediction.next[0]?.text !== undefined,
    splitsWithoutSpaces: unspaced.tokens > 1,
  };
}

/** Return a one-line summary of a model's metadata. */
export function summarizeModel({ kind, order, smoothing, tokenizer, vocabulary_size, bytes }) {
  const [unit, size] = bytes < 1e6 ? ["kB", bytes / 1e3] : ["MB", bytes / 1e6];
  return [
    ...(kind === "ngram" ? [`${order}-gram`, smoothing] : [kind]),
    tokenizer,
    `vocabulary\u00a0${formatNumber(vocabulary_size)}`,
    `${formatNumber(size, { maximumFractionDigits: 1 })}\u00a0${unit}`,
  ].join(" · ");
}

/** Return the server's message if the model has scores but no probabilities, or else null. */
async function fetchNormalizationError(post) {
  try {
    await post("v1/probability", { text: "" });
    return null;
  } catch (error) {
    if (error.status === 422) return error.message;
    throw error;
  }
}
