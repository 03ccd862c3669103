// The entry point of the playground: it loads the selected model, and passes it to each panel.

import { addApiKeyListener, getApiKey, setApiKey } from "./api-key.js";
import { createSignalFactory, sendRequest } from "./api.js";
import { applyExample, clearStaleExample, selectExample } from "./examples.js";
import { loadModel, summarizeModel } from "./model.js";
import { Panel } from "./panel.js";
import { getSelectedTabName, initializeTabs, selectTab } from "./tabs.js";
import { readUrlState, restoreFields, writeUrlState } from "./url-state.js";
import { initializeCompletion, renderCompletions } from "./views/complete.js";
import { renderCorrections } from "./views/correct.js";
import { initializeSeedButton, renderSamples } from "./views/generate.js";
import { renderMatrix } from "./views/matrix.js";
import { initializeUndoButton, renderNextTokens } from "./views/next.js";
import { renderRanking } from "./views/rank.js";
import { renderScore } from "./views/score.js";

const playground = document.querySelector("#playground");
const modelSelect = document.querySelector("#model");
const pageError = document.querySelector("#page-error");
const keyForm = document.querySelector("#key-form");
const panels = Object.entries({
  score: renderScore,
  correct: renderCorrections,
  complete: renderCompletions,
  rank: renderRanking,
  next: renderNextTokens,
  generate: renderSamples,
  matrix: renderMatrix,
}).map(([name, renderView]) => new Panel(document.querySelector(`#${name}-result`), renderView));
const createSignal = createSignalFactory();
let models, model, example;

function refreshPanels() {
  if (!model) return;
  for (const panel of panels) panel.setModel(model);
  saveState();
}

function saveState() {
  writeUrlState(getSelectedTabName(), model.name);
  for (const output of playground.querySelectorAll("output")) {
    output.value = document.getElementById(output.htmlFor).valueAsNumber.toFixed(2);
  }
}

/** Load the model of `modelSelect`. If `urlState` is given, restore its tab and fields. */
async function loadSelectedModel(signal, urlState) {
  const info = models[modelSelect.selectedIndex];
  const post = (path, fields) => sendRequest(path, { model: info.name, ...fields }, signal);
  const loaded = await Promise.all([loadModel(info, post), selectExample(info, post, example)]);
  if (signal.aborted) return;
  [model, example] = loaded;
  applyExample(example);
  if (urlState) {
    restoreFields(urlState.parameters);
    selectTab(urlState.tabName);
  }
  document.querySelector("#model-summary").textContent = summarizeModel(model);
  document.querySelector("#sentence-hint").textContent = model.prose
    ? "The model splits it into sentences."
    : "A line break ends a sentence.";
  playground.hidden = false;
  refreshPanels();
}

async function loadPage(signal) {
  const urlState = readUrlState();
  const { modelName } = urlState;
  keyForm.hidden = true;
  ({ models } = await sendRequest("v1/models", undefined, signal));
  const createOption = ({ name }) => new Option(name, name, false, name === modelName);
  modelSelect.replaceChildren(...models.map(createOption));
  if (modelName && modelSelect.value !== modelName) {
    pageError.textContent = `This server has no model “${modelName}”. Using “${modelSelect.value}”.`;
  }
  await loadSelectedModel(signal, urlState);
}

/** Run `load(signal)` after aborting the previous one, and show its error if it fails. */
async function runLoader(load) {
  const signal = createSignal();
  pageError.textContent = "";
  modelSelect.ariaBusy = true;
  try {
    await load(signal);
  } catch (error) {
    if (signal.aborted) return;
    if (error.status !== 401) pageError.textContent = error.message;
    if (model) modelSelect.value = model.name; // the panels still show its results
  }
  if (!signal.aborted) modelSelect.ariaBusy = false;
}

function showKeyForm() {
  if (!keyForm.hidden) return;
  keyForm.querySelector(".error").textContent = getApiKey() ? "The server rejected that key." : "";
  playground.hidden = true;
  keyForm.hidden = false;
  keyForm.elements.key.focus();
}

function submitKey(event) {
  event.preventDefault();
  const key = keyForm.elements.key.value.trim();
  keyForm.reset();
  if (key === getApiKey()) runLoader(loadPage);
  else setApiKey(key);
}

const predictFields = document.querySelector("#predict form").elements;
initializeUndoButton(predictFields);
initializeSeedButton(predictFields);
initializeCompletion(document.querySelector("#complete form"));
initializeTabs(refreshPanels);
playground.addEventListener("input", (event) => {
  if (event.target === modelSelect) return;
  clearStaleExample(event);
  saveState();
});
modelSelect.addEventListener("change", () => runLoader(loadSelectedModel));
keyForm.addEventListener("submit", submitKey);
addEventListener("unauthorized", showKeyForm);
addEventListener("hashchange", () => runLoader(loadPage));
addApiKeyListener(() => runLoader(loadPage));
runLoader(loadPage);
