// The Generate view: sampled continuations of the context.

import { createElement, createText, setFieldValue } from "../dom.js";
import { formatNumber } from "../format.js";
import { formatContinuation } from "../spacing.js";

const SAMPLE_COUNT = 3;
const MAX_TOKENS = 30;
const MAX_SEED = 100_000;

export function initializeSeedButton({ seed, reseed }) {
  reseed.addEventListener("click", () => setFieldValue(seed, Math.floor(Math.random() * MAX_SEED)));
}

export async function renderSamples({ post, fields, model }) {
  const context = fields.context.value;
  const temperature = fields.temperature.valueAsNumber;
  const seed = fields.seed.value ? fields.seed.valueAsNumber : undefined;
  const samples = temperature ? SAMPLE_COUNT : 1; // greedy samples are identical
  const request = { context, samples, max_tokens: MAX_TOKENS, temperature, seed };
  const response = await post("v1/generate", request);

  const lastLine = context.split("\n").at(-1);
  const rows = response.samples.map((sample) => {
    const caption = `log ${model.measureName} ${formatNumber(sample.log_probability)}`;
    return createElement("li", {}, [
      createElement("p.passage", { dir: "auto" }, [
        createText("span.context", lastLine),
        createText("span.sample", formatContinuation(lastLine, sample.text, model)),
        !sample.finished && createText("span.context", "\u00a0…"),
      ]),
      createText("p.hint", sample.finished ? caption : `${caption}, unfinished`),
    ]);
  });
  return [
    createElement("ol.samples", {}, rows),
    seed === undefined && createText("p.hint", `The server chose the seed ${response.seed}.`),
  ];
}
