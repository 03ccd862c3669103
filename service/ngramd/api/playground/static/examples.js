// The initial text of each form: English if the model supports it, or else text that it generates.

import { createSlicer } from "./format.js";

// The spaces around the candidates matter to a model of characters or bytes.
const ENGLISH_EXAMPLE = {
  probeText: "We want to make the state of the world strong.",
  forms: {
    score: {
      text:
        "The state of our Union is strong.\n" +
        "We will create millions of new jobs, and balance the federal budget with a wombat.",
    },
    correct: {
      text:
        "We beleive in a beter future for our childern.\n" +
        "The presdent asked Congress to work to gether, but there plan dosnt help theworld.",
    },
    complete: { prefix: "I ask the Congress to p" },
    rank: { context: "It is time to ", candidates: "make\nstop\nwin\nwni", following: " the war." },
    predict: { context: "The American people" },
    matrix: { words: "we want to create new jobs every year" },
  },
};
const MATRIX_WORD_COUNT = 7;
const CANDIDATE_COUNT = 4;

/** Return an example for `model`: `currentExample` if it suits, so that models can be compared. */
export async function selectExample(model, post, currentExample = ENGLISH_EXAMPLE) {
  for (const example of new Set([currentExample, ENGLISH_EXAMPLE])) {
    if (await supportsText(model, post, example.probeText)) return example;
  }
  try {
    return await generateExample(post);
  } catch (error) {
    if (error.status === 422) return currentExample; // not every model can generate
    throw error;
  }
}

/** Make `example` the default of each form, and the value of each form that is unmodified. */
export function applyExample(example) {
  for (const [formName, values] of Object.entries(example.forms)) {
    const fields = getExampleFields(document.querySelector(`#${formName} form`));
    const isModified = fields.some((field) => field.value !== field.defaultValue);
    for (const field of fields) {
      const value = isModified ? field.value : values[field.name];
      field.defaultValue = values[field.name];
      field.value = value;
    }
  }
}

/** Return the fields of `form` that an example sets. */
export function getExampleFields(form) {
  return [...form.querySelectorAll("[data-example]")];
}

/** Clear an optional example field when the user has modified all other example fields. */
export function clearStaleExample({ target }) {
  if (!target.matches("[data-example]")) return;
  const fields = getExampleFields(target.form);
  const unmodifiedFields = fields.filter((field) => field.value === field.defaultValue);
  const [field] = unmodifiedFields;
  if (unmodifiedFields.length === 1 && field !== target && field.dataset.example === "optional") {
    field.value = "";
  }
}

/**
 * Return whether `model` knows every token of `text`, and predicts it better than a uniform
 * distribution. The second condition is for a byte model, which knows every token.
 */
async function supportsText(model, post, text) {
  const { oov, tokens, log_probability } = await post("v1/log-probability", { text });
  return oov === 0 && -log_probability / tokens < Math.log(model.vocabulary_size / 2);
}

async function generateExample(post) {
  const { samples } = await post("v1/generate", { samples: 20, max_tokens: 24, seed: 1 });
  const getRank = ({ finished, text }) => 2 * !text.includes("\ufffd") + finished;
  samples.sort((a, b) => getRank(b) - getRank(a) || b.text.length - a.text.length);
  const text = samples[0].text.replaceAll("\ufffd", ""); // a byte model's invalid UTF-8
  const { per_token } = await post("v1/log-probability", { text, eos: false, details: true });

  const sliceText = createSlicer(text);
  const tokens = per_token.filter(({ start, end }) => sliceText(start, end).trim());
  const words = tokens.map(({ start, end }) => sliceText(start, end));
  const slotIndex = Math.min(2, Math.floor(tokens.length / 2));
  const { start, end } = tokens[slotIndex] ?? { start: 0, end: 0 };
  const context = sliceText(0, start);
  const candidates = [...new Set(words.slice(slotIndex))].slice(0, CANDIDATE_COUNT).join("\n");
  const forms = {
    score: { text },
    correct: { text: text.replace(/(\p{Ll}{3})(\p{Ll})(?=\p{Ll})/u, "$1$2$2") }, // doubles a letter
    complete: { prefix: sliceText(0, start + 1) },
    rank: { context, candidates, following: sliceText(end) },
    predict: { context },
    matrix: { words: [...new Set(words)].slice(0, MATRIX_WORD_COUNT).join(" ") },
  };
  return { probeText: text, forms };
}
