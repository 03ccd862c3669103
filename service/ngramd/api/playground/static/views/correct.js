// The Correct view: the text with its edits inline. Each edit has a menu of alternatives.

import {
  createButton,
  createCopyButton,
  createElement,
  createText,
  enableArrowKeys,
  positionPopup,
} from "../dom.js";
import { createSlicer, formatCount, formatPercent } from "../format.js";

// The user's selections persist during typing. The key is the original and the text before it.
const SELECTION_CONTEXT_LENGTH = 30;
const selections = new Map();

export async function renderCorrections({ post, fields }) {
  const text = fields.text.value;
  if (!text.trim()) return [createText("p.hint", "Type or paste some text.")];
  const request = { text, keep_words: fields.keep_words.value.match(/[^\s,]+/g) ?? undefined };
  if (fields.min_posterior.value !== fields.min_posterior.defaultValue) {
    request.min_posterior = fields.min_posterior.valueAsNumber;
  }
  const { corrections } = await post("v1/correct", request);

  const sliceText = createSlicer(text);
  const edits = corrections.map((correction) => createEdit(correction, sliceText));
  const interleaveEdits = (mapEdit) => [
    ...edits.flatMap((edit, index) => [
      sliceText(edits[index - 1]?.end ?? 0, edit.start),
      mapEdit(edit),
    ]),
    sliceText(edits.at(-1)?.end ?? 0),
  ];
  const passage = createElement("p.passage", { dir: "auto" }, interleaveEdits(renderEdit));
  enableArrowKeys([...passage.querySelectorAll(".edit")]);
  const summary = edits.length
    ? `${formatCount(edits.length, "correction")}. Click one, or press Enter on it, for alternatives.`
    : "No corrections.";
  const getCorrectedText = () => interleaveEdits((edit) => edit.selected).join("");
  return [
    passage,
    createElement("p.legend", {}, [
      createText("span.summary", summary),
      createCopyButton("Copy corrected text", passage, getCorrectedText),
    ]),
  ];
}

/** Return the state of one correction: its `options`, with the original among them, and `selected`. */
function createEdit({ start, end, original, replacement, posterior, alternatives }, sliceText) {
  const key = sliceText(Math.max(0, start - SELECTION_CONTEXT_LENGTH), end);
  const options = [{ text: replacement, posterior }, ...alternatives];
  const selected = selections.get(key) ?? replacement;
  // The response omits improbable alternatives.
  for (const text of [selected, original]) {
    if (!options.some((option) => option.text === text)) options.push({ text });
  }
  return { key, start, end, original, options, selected };
}

function renderEdit(edit) {
  const attributes = { "aria-haspopup": "menu", "aria-expanded": false };
  const button = createButton("button.edit", attributes, [], () => {
    if (button.ariaExpanded === "true")
      button.focus(); // the menu closes when it loses the focus
    else openMenu(edit, button);
  });
  button.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the menu's focus
  updateEditButton(edit, button);
  return button;
}

function updateEditButton({ original, selected }, button) {
  const isReverted = selected === original;
  button.classList.toggle("reverted", isReverted);
  button.ariaLabel = isReverted
    ? `${original}, unchanged`
    : `${original}, corrected to ${selected}`;
  button.replaceChildren(
    ...(isReverted ? [original] : [createText("del", original), createText("ins", selected)]),
  );
}

function openMenu(edit, button) {
  const items = edit.options.map(({ text, posterior }) => {
    const children = [
      createText("bdi", text),
      createText("span.hint", text === edit.original ? "original" : ""),
      createText("span.value", posterior === undefined ? "" : formatPercent(posterior)),
    ];
    const attributes = { role: "menuitemradio", "aria-checked": text === edit.selected };
    return createButton("button", attributes, children, () => {
      edit.selected = text;
      selections.set(edit.key, text);
      updateEditButton(edit, button);
      button.focus();
    });
  });
  const menu = createElement("div.menu", { role: "menu", "aria-label": "Alternatives" }, items);
  menu.addEventListener("mousedown", (event) => event.preventDefault()); // Safari would blur it
  menu.addEventListener("keydown", ({ key }) => ["Escape", "Tab"].includes(key) && button.focus());
  menu.addEventListener("focusout", ({ relatedTarget }) => {
    if (menu.contains(relatedTarget)) return;
    button.ariaExpanded = false;
    menu.hidden = true;
    setTimeout(() => menu.remove()); // this event may be part of the removal of its parent
  });
  button.closest(".result").append(menu);
  button.ariaExpanded = true;
  positionPopup(menu, button);
  enableArrowKeys(items);
  items.find((item) => item.ariaChecked === "true").focus();
}
