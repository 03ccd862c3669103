// The Next token view: a bar for each of the most probable tokens, which appends it to the context.

import { createButton, createElement, createText, enableArrowKeys, setFieldValue } from "../dom.js";
import { escapeInvisible, formatExp, formatPercent } from "../format.js";
import { formatContinuation } from "../spacing.js";
import { EOS, renderContextNote } from "../tokens.js";

const PARTIAL_CHARACTER_NOTE =
  "A gray token is one part of a multi-byte character, so it cannot be added to the text alone. " +
  "Type the next character, or copy it from a generated sample.";
const undoStack = [];

export function initializeUndoButton({ context, undo }) {
  undo.addEventListener("click", () => {
    setFieldValue(context, undoStack.pop());
    undo.disabled = !undoStack.length;
    if (undo.disabled) context.focus();
  });
  context.addEventListener("beforeinput", () => {
    undoStack.length = 0; // an undo would discard the typed text
    undo.disabled = true;
  });
}

export async function renderNextTokens({ post, fields, model }) {
  const context = fields.context.value;
  const response = await post("v1/next", { context });
  if (response.status === "undefined") {
    const reason = "Undefined: the corpus lacks this context, and the model is not smoothed.";
    return [createText("p.note", `${reason} Change the context, or choose a smoothed model.`)];
  }

  const appendText = (text) => {
    if (fields.context.value !== context) return; // this result is stale
    undoStack.push(context);
    fields.undo.disabled = false;
    setFieldValue(fields.context, context + formatContinuation(context, text, model));
  };
  const eosChoice = {
    token: EOS,
    text: model.prose ? "\n\n" : "\n", // in prose, a single line break is a space
    log_probability: Math.log(response.end_probability),
  };
  const choices = response.end_probability ? [...response.next, eosChoice] : response.next;
  choices.sort((a, b) => b.log_probability - a.log_probability);
  const buttons = choices.map((choice) => renderChoice(choice, choices[0], model, appendText));
  enableArrowKeys(buttons.filter((button) => !button.disabled));
  return [
    createElement("div", {}, buttons),
    buttons.some((button) => button.disabled) && createText("p.note", PARTIAL_CHARACTER_NOTE),
    renderContextNote(response),
  ];
}

function renderChoice(choice, bestChoice, model, appendText) {
  const { token, text = token, probability, log_probability: logProb, order } = choice;
  const isPartialCharacter = text.includes("\ufffd") && text !== token;
  const showsText = !model.separator && !isPartialCharacter && token !== EOS;
  // An unnormalized model has scores, which are not percentages.
  const value = probability === null ? formatExp(logProb, 2) : formatPercent(Math.exp(logProb));
  const children = [
    createText("bdi", escapeInvisible(showsText ? text : token)),
    createElement("span.bar", { level: Math.exp(logProb - bestChoice.log_probability) }),
    createText("span.value", value),
    createText("span.hint", token === EOS ? "end" : `order ${order}`),
  ];
  const button = createButton("button.choice", {}, children, () => appendText(text));
  button.disabled = isPartialCharacter;
  return button;
}
