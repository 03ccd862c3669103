// The entry point of the API reference: Swagger UI on this server's OpenAPI document.

import { addApiKeyListener, getApiKey, setApiKey } from "./api-key.js";
import { createSignalFactory, sendRequest } from "./api.js";

const SECURITY_SCHEME = "apiKey";
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const createSignal = createSignalFactory();

function applyColorScheme() {
  document.documentElement.classList.toggle("dark-mode", darkScheme.matches);
}

/** Return a Swagger UI plugin that shares the key of the Authorize dialog with the playground. */
function createApiKeyPlugin() {
  const wrapAction = (getKey) => (action) => (payload) => {
    const result = action(payload);
    const key = getKey(payload);
    if (key !== getApiKey()) setApiKey(key);
    return result;
  };
  const wrapActions = {
    authorize: wrapAction((payload) => payload[SECURITY_SCHEME]?.value?.trim() || null),
    logout: wrapAction(() => null),
  };
  return { statePlugins: { auth: { wrapActions } } };
}

function applyApiKey() {
  if (getApiKey()) ui.preauthorizeApiKey(SECURITY_SCHEME, getApiKey());
  else if (ui.authSelectors.authorized().size) ui.authActions.logout([SECURITY_SCHEME]);
  setExampleModels();
}

/** Put served models in the examples that need one. The document is public, so it names none. */
async function setExampleModels() {
  const signal = createSignal();
  const response = await sendRequest("v1/models", undefined, signal).catch(() => null);
  if (!response || signal.aborted) return; // it is repeated when the key changes
  const spec = ui.specSelectors.specJson().toJS();
  spec.paths["/v1/models/{name}"].get.parameters[0].example = response.models[0].name;
  const suffixArray = response.models.find(({ kind }) => kind === "suffix-array");
  if (suffixArray) {
    const { get, post } = spec.paths["/v1/count"];
    post.requestBody.content["application/json"].example.model = suffixArray.name;
    get.parameters.find(({ name }) => name === "model").example = suffixArray.name;
  }
  ui.specActions.updateSpec(JSON.stringify(spec));
}

darkScheme.addEventListener("change", applyColorScheme);
applyColorScheme();

let isLoaded = false;
const ui = SwaggerUIBundle({
  url: "openapi.yaml",
  dom_id: "#reference",
  deepLinking: true,
  tryItOutEnabled: true,
  displayRequestDuration: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null, // the default is a service on the internet
  plugins: [createApiKeyPlugin],
  onComplete() {
    if (isLoaded) return; // updateSpec triggers this callback again
    isLoaded = true;
    addApiKeyListener(applyApiKey);
    applyApiKey();
  },
});
