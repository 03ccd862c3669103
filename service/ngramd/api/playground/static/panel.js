// A panel shows the result or the error of the latest input of its form, with its curl commands.

import { createSignalFactory, sendRequest } from "./api.js";
import { releaseCurlCommands, renderCurlCommands } from "./curl.js";
import { createElement } from "./dom.js";

const DEBOUNCE_MS = 60;

export class Panel {
  #root;
  #form;
  #renderView;
  #model;
  #createSignal = createSignalFactory();
  #error = createElement("p.error", { role: "alert" });
  #result = createElement("div.result");
  #requests = createElement("div.requests");

  /** `renderView({post, fields, model})` sends requests with `post`, and returns the nodes to show. */
  constructor(root, renderView) {
    this.#root = root;
    this.#renderView = renderView;
    this.#form = root.closest("form");
    root.append(this.#error, this.#result, this.#requests);
    this.#form.addEventListener("input", () => this.#refreshResult(DEBOUNCE_MS));
    this.#form.addEventListener("submit", (event) => event.preventDefault());
  }

  /** Use `model` for later requests, and refresh the result if the panel is visible. */
  setModel(model) {
    this.#model = model;
    if (!this.#root.closest("[hidden]")) this.#refreshResult(0);
  }

  async #refreshResult(delayMs) {
    const signal = this.#createSignal();
    this.#result.ariaBusy = true;
    await new Promise((resolve) => setTimeout(resolve, delayMs));
    if (signal.aborted) return;

    const model = this.#model;
    const requests = [];
    const post = (path, fields) => {
      const body = { model: model.name, ...fields };
      requests.push({ path, body });
      return sendRequest(path, body, signal);
    };
    let nodes = [];
    let errorMessage = "";
    try {
      nodes = await this.#renderView({ post, fields: this.#form.elements, model });
    } catch (error) {
      errorMessage = error.message;
    }
    if (!signal.aborted) this.#showResult(nodes, errorMessage, requests);
  }

  #showResult(nodes, errorMessage, requests) {
    const hadFocus = this.#result.contains(document.activeElement);
    this.#error.textContent = errorMessage;
    this.#result.replaceChildren(...nodes.filter(Boolean));
    releaseCurlCommands(this.#requests);
    this.#requests.replaceChildren(...renderCurlCommands(requests));
    this.#result.ariaBusy = false;
    if (hadFocus) this.#result.querySelector("[tabindex='0']")?.focus({ preventScroll: true });
  }
}
