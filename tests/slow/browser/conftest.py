"""Fixtures for headless Chromium and two real servers, one of which requires an API key."""

import itertools
import os
import shutil
from contextlib import closing, contextmanager, nullcontext

import pytest
from playwright.sync_api import expect, sync_playwright

import ngramd
from tests.servers import TIMEOUT_S, Server

SAM_CORPUS = ["I am Sam", "Sam I am", "I do not like green eggs and ham"]
CHINESE_CORPUS = ["我爱北京", "他在上海", "我在北海"]
MARKUP_CORPUS = ["<img/src=x/onerror=alert(1)> <b>bold</b> &amp; <script>alert(2)</script>"]
ENGLISH_CORPUS = ["we want to make the state of the world strong", *SAM_CORPUS]
SPELLING_CORPUS = ["the boat drifts slowly", "the boat drifts", "the coat drifts"] * 20
# Each of the three words is far less probable than 1 / vocabulary size, and than <unk>.
RARE_WORDS_ARPA = """\\data\\
ngram 1=6

\\1-grams:
-0.5\t<unk>
-99\t<s>
-0.5\t</s>
-6.7\tteh
-4.7\tstore
-5.1\tmilk

\\end\\
"""
PAGE_LOAD_COUNTER = itertools.count()

expect.set_options(timeout=TIMEOUT_S * 1000 / 3)  # a first request may compile kernels


def pytest_configure(config):
    config.addinivalue_line("markers", "isolated: the test changes its browser context")


@contextmanager
def run_server(directory, *model_paths, **settings):
    with closing(Server(directory / "log", *model_paths, **settings)) as server:
        server.wait_until_ready()
        yield server


@pytest.fixture(scope="package")
def public_server(arpa_model, trigram_model, tmp_path_factory):
    """A server without API keys, whose default model is `arpa_model`."""
    directory = tmp_path_factory.mktemp("public_server")
    training_configs = {
        "bytes": (CHINESE_CORPUS, {"tokenizer": "bytes", "order": 3}),
        "characters": (SAM_CORPUS, {"tokenizer": "characters"}),
        "chinese": (CHINESE_CORPUS, {"tokenizer": "words", "order": 3}),
        "english": (ENGLISH_CORPUS, {}),
        "markup": (MARKUP_CORPUS, {}),
        "min-count": (SAM_CORPUS, {"min_count": 2}),
        "mle": (SAM_CORPUS, {"smoothing": "mle"}),
        "punctuation": (["yes, sir."], {"tokenizer": "words+punctuation", "prose": True}),
        "spelling": (SPELLING_CORPUS, {"tokenizer": "words", "order": 3}),
        "stupid": (SAM_CORPUS, {"smoothing": "stupid-backoff"}),
    }
    for name, (corpus, options) in training_configs.items():
        ngramd.train(corpus, directory / f"{name}.ngram", **{"order": 2, "bits": 32, **options})
    (directory / "rare.arpa").write_text(RARE_WORDS_ARPA)
    ngramd.convert(directory / "rare.arpa", directory / "rare.ngram", bits=32)
    paths = [model.stored.file.path for model in (arpa_model, trigram_model)]
    with run_server(directory, *paths, *directory.glob("*.ngram")) as server:
        yield server


@pytest.fixture(scope="package")
def api_key():
    return "test-api-key-0123456789"


@pytest.fixture(scope="package")
def private_server(trigram_model, api_key, tmp_path_factory):
    """A server that requires `api_key`. No model has the name in the OpenAPI examples."""
    directory = tmp_path_factory.mktemp("private_server")
    paths = trigram_model.stored.file.path, directory / "corpus.ngram"
    ngramd.train(SAM_CORPUS, paths[1], kind="suffix-array")
    with run_server(directory, *paths, api_keys=api_key) as server:
        yield server


# Not session-scoped: Playwright's running event loop would break asyncio.run in other tests.
@pytest.fixture(scope="package")
def browser():
    # The headless shell is Chromium without its window, which is costly to draw without a GPU.
    executable = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if executable is None:
        skip_or_fail = pytest.fail if os.environ.get("CI") else pytest.skip
        skip_or_fail("chromium is not on PATH; install it, as `make test` does when run as root")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])


@contextmanager
def open_page(browser):
    """Yield a page in a new context, and a list of its errors and its external requests."""
    errors = []

    def record_console_error(message):
        # The browser also logs each 4xx response, which the page handles.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    def record_external_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:")):
            errors.append(request.url)

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.on("weberror", lambda event: errors.append(event.error))
        context.on("console", record_console_error)
        context.on("request", record_external_request)
        yield context.new_page(), errors


@pytest.fixture(scope="package")
def shared_page(browser):
    with open_page(browser) as (page, errors):
        yield page, errors


@pytest.fixture
def page(request, browser, shared_page):
    """A page that fails its test on an uncaught error, a CSP violation or an external request.

    A new context is slow, so only a test with the mark `isolated` gets one.
    """
    is_isolated = request.node.get_closest_marker("isolated")
    with open_page(browser) if is_isolated else nullcontext(shared_page) as (page, errors):
        errors.clear()
        yield page
    assert errors == []


class Playground:
    """The page object of the playground. `panel` is the selected tab's content."""

    def __init__(self, page):
        self.page = page
        self.panel = page.get_by_role("tabpanel")
        self.tooltip = page.locator("#tooltip")

    def wait_until_idle(self):
        self.page.wait_for_function(
            """() => document.querySelector("#playground")?.hidden === false
                && !document.querySelector("[aria-busy=true]")""",
            timeout=TIMEOUT_S * 1000,
        )

    def select_tab(self, name):
        self.page.get_by_role("tab", name=name).click()
        self.wait_until_idle()

    def select_model(self, name):
        self.page.get_by_label("Model", exact=True).select_option(name)
        self.wait_until_idle()

    def enter_api_key(self, key):
        expect(self.page.get_by_label("API key")).to_be_focused()
        self.page.keyboard.insert_text(key)
        self.page.keyboard.press("Enter")

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def get_field(self, name):
        return self.panel.locator(f"[name={name}]")

    def fill_fields(self, **values):
        for name, value in values.items():
            self.get_field(name).fill(value)
        self.wait_until_idle()

    def get_texts(self, selector):
        return self.panel.locator(selector).all_text_contents()

    def get_levels(self, selector):
        """Return the color intensity or bar length, from 0 to 1, of each match of `selector`."""
        script = "nodes => nodes.map(node => Number(node.style.getPropertyValue('--level')))"
        return self.panel.locator(selector).evaluate_all(script)

    def get_background_colors(self, selector):
        script = "nodes => nodes.map(node => getComputedStyle(node).backgroundColor)"
        return self.panel.locator(selector).evaluate_all(script)

    def get_measures(self):
        return dict(zip(self.get_texts("dt"), self.get_texts("dd"), strict=True))

    def read_clipboard(self):
        expect(self.panel.get_by_role("button", name="Copied")).to_be_visible()
        return self.page.evaluate("navigator.clipboard.readText()")


@pytest.fixture
def playground(page):
    """The page object, for a test that navigates by itself."""
    return Playground(page)


@pytest.fixture
def open_tab(playground, public_server):
    """A function that opens `tab` with `model`, fills in `values`, and returns the Playground."""

    def open_and_fill(tab="Score", model="", **values):
        # A new query string forces a page load, which a new fragment does not.
        query = next(PAGE_LOAD_COUNTER)
        playground.page.goto(f"{public_server.url}/?{query}#/{tab.lower()}?model={model}")
        playground.wait_until_idle()
        playground.fill_fields(**values)
        return playground

    return open_and_fill
