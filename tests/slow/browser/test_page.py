"""What all views share: examples, curl commands, URL state, errors, escaping and layout."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

TEXT_FIELDS = {
    "Score": "text",
    "Correct": "text",
    "Complete": "prefix",
    "Rank": "candidates",
    "Predict": "context",
    "Matrix": "words",
}
SPECIAL_CHARACTERS = 'it\'s "$HOME" `id` $(id) \\ ! %s; é🦆\u202e\x9b &a=#b+ the boat'


def parse_curl_arguments(command, **environment):
    """Return the arguments that a shell passes to curl for `command`."""
    script = f"curl() {{ printf '%s\\0' \"$@\"; }}\n{command}"
    output = subprocess.check_output(["/bin/sh", "-c", script], env=environment, text=True)
    return output.split("\0")[:-1]


@pytest.mark.parametrize("model", ["boat", "harbour", "stupid"])
def test_examples_have_no_unknown_words(open_tab, model):
    playground = open_tab(model=model)
    selectors = {"Score": ".token", "Rank": ".bar", "Predict": ".sample", "Matrix": ".cell"}
    if model != "stupid":
        selectors |= {"Correct": ".passage", "Complete": ".completion"}
    for tab, selector in selectors.items():
        playground.select_tab(tab)
        assert playground.get_texts(selector) != []
        assert playground.get_texts(".passage .unknown, th .unknown, .error:not(:empty)") == []


def test_model_change_replaces_the_example_only_in_unmodified_forms(open_tab):
    playground = open_tab("Rank", following="as typed")
    context = playground.get_field("context").input_value()
    playground.select_model("english")
    expect(playground.get_field("context")).to_have_value(context)
    expect(playground.get_field("following")).to_have_value("as typed")
    assert '"model":"english"' in playground.get_texts("code")[0]
    playground.select_tab("Predict")
    expect(playground.get_field("context")).to_have_value("The American people")


@pytest.mark.isolated
def test_curl_commands_equal_the_sent_requests(open_tab, page):
    playground = open_tab()
    requests = []
    page.on("request", lambda sent: sent.post_data and requests.append(sent))
    for tab, field in TEXT_FIELDS.items():
        playground.select_tab(tab)
        requests.clear()
        playground.fill_fields(**{field: SPECIAL_CHARACTERS})
        commands = playground.get_texts("code")
        assert all(map(str.isprintable, commands))
        parsed = [(url, json.loads(body)) for url, _, body in map(parse_curl_arguments, commands)]
        assert parsed == [(request.url, request.post_data_json) for request in requests] != []
    assert parsed[0][1]["texts"] == SPECIAL_CHARACTERS.split(" ")
    playground.panel.get_by_role("button", name="Copy").first.click()
    assert playground.read_clipboard() == commands[0]


def test_truncated_curl_command_has_an_expand_button(open_tab):
    playground = open_tab("Rank", candidates="boat")
    expand_button = playground.panel.get_by_role("button", name="Expand")
    expect(expand_button).to_be_hidden()
    playground.fill_fields(candidates="boat " * 200)
    code = playground.panel.locator("code")
    is_truncated = "code => code.scrollHeight > code.clientHeight + 1"
    assert code.evaluate(is_truncated)
    expand_button.click()
    assert not code.evaluate(is_truncated)


@pytest.mark.isolated
def test_api_key_is_requested_and_never_displayed(private_server, api_key, page, playground):
    page.goto(f"{private_server.url}/#/rank?rank.context=from+the+link")
    playground.enter_api_key("wrong")
    expect(page.get_by_text("rejected that key")).to_be_visible()
    playground.enter_api_key(api_key)
    playground.wait_until_idle()
    page.reload()
    playground.wait_until_idle()
    expect(playground.get_field("context")).to_have_value("from the link")
    assert api_key not in page.content() + page.url
    assert page.evaluate("localStorage.length") == 0


@pytest.mark.isolated
def test_curl_command_names_the_key_variable_and_succeeds_with_it(
    private_server, api_key, page, playground
):
    page.goto(private_server.url)
    playground.enter_api_key(api_key)
    playground.wait_until_idle()
    expect(playground.panel).to_contain_text("export API_KEY=")
    command = playground.get_texts("code")[0]
    assert "NGRAMD_" not in command

    def run_command(**environment):
        arguments = ["/bin/sh", "-c", command]
        return subprocess.run(arguments, env=environment, capture_output=True, text=True)

    assert "API_KEY: set it to your API key" in run_command().stderr
    assert json.loads(run_command(API_KEY=api_key).stdout)["status"] == "ok"


@pytest.mark.isolated
def test_errors_appear_in_their_panel_until_fixed(open_tab, page):
    playground = open_tab("Predict", seed="-1")
    expect(page.locator("#generate-result").get_by_role("alert")).to_contain_text("seed")
    assert playground.get_texts(".sample") == []
    assert playground.get_texts(".choice") != []
    playground.fill_fields(seed="1")
    assert playground.get_texts(".error") == ["", ""]

    page.route("**/v1/next", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.route("**/v1/generate", lambda route: route.abort())
    playground.fill_fields(seed="2")
    gateway_error, network_error = playground.get_texts(".error")
    assert "502" in gateway_error
    assert "did not respond" in network_error


@pytest.mark.parametrize("path", ["models", "perplexity"])
@pytest.mark.isolated
def test_hung_request_shows_a_message_until_it_completes(public_server, page, playground, path):
    routes = []
    page.clock.install()
    page.route(f"**/v1/{path}", lambda route: routes.append(route))
    with page.expect_request(f"**/v1/{path}"):
        page.goto(public_server.url)
    page.clock.fast_forward(3000)
    status = page.locator("#request-status")
    expect(status).to_contain_text("Still waiting for the server")
    routes[0].continue_()
    playground.wait_until_idle()
    expect(status).to_be_empty()


def test_stale_response_is_ignored(open_tab, page):
    playground = open_tab("Rank")
    # Delay the response after it has arrived, when aborting the request has no effect on it.
    page.evaluate("""() => {
        const parseJson = Response.prototype.json;
        Response.prototype.json = async function () {
            Response.prototype.json = parseJson;
            const body = await parseJson.call(this);
            await new Promise(release => Object.assign(window, {release}));
            return body;
        };
    }""")
    playground.get_field("candidates").fill("river")
    page.wait_for_function("() => 'release' in window")
    playground.fill_fields(candidates="boat")
    page.evaluate("() => { release(); return new Promise(resolve => setTimeout(resolve)); }")
    assert playground.get_texts("li b") == ["boat"]


def test_markup_in_input_and_vocabulary_is_displayed_as_text(open_tab, page):
    markup = "<img/src=x/onerror=alert(1)>"
    playground = open_tab(model="markup", text=f"{markup} <i>typed</i>")
    playground.panel.locator(".token").first.hover()
    expect(playground.tooltip).to_contain_text(markup)
    for tab, field in TEXT_FIELDS.items():
        playground.select_tab(tab)
        playground.fill_fields(**{field: "" if tab in ("Predict", "Complete") else markup})
        assert markup in "".join(playground.get_texts(".passage, bdi")), tab
    assert page.locator("main :is(img, script, i)").count() == 0


def test_reload_restores_the_tab_the_model_and_all_fields(open_tab, page):
    playground = open_tab(text=f"{SPECIAL_CHARACTERS}\nsecond line")
    playground.get_field("eos").uncheck()
    playground.get_field("base").select_option("10")
    playground.select_tab("Rank")
    playground.fill_fields(candidates="am", scores="-1.5", following="")
    playground.select_model("english")
    playground.select_tab("Predict")
    playground.fill_fields(temperature="0.5")
    expect(page).to_have_url(re.compile("temperature=0.5"))
    script = "fields => fields.map(field => [field.value, field.checked])"
    fields = page.locator("#playground :is(input, textarea, select, output)")
    expected = fields.evaluate_all(script)
    page.reload()
    playground.wait_until_idle()
    assert fields.evaluate_all(script) == expected
    expect(page.get_by_role("tab", selected=True)).to_have_text("Predict")


def test_link_to_a_missing_model_reports_it_and_uses_the_default(open_tab, page):
    open_tab(model="missing")
    expect(page.locator("#page-error")).to_contain_text("no model “missing”. Using “boat”")


def test_arrow_keys_select_tabs(open_tab, page):
    playground = open_tab("Rank")
    playground.press_keys("Tab", "Tab", "ArrowRight")
    expect(page.get_by_role("tab", selected=True)).to_have_text("Predict")


@pytest.mark.isolated
def test_narrow_viewport_has_no_horizontal_overflow(open_tab, page):
    page.set_viewport_size({"width": 320, "height": 600})
    playground = open_tab()
    for tab, field in TEXT_FIELDS.items():
        playground.select_tab(tab)
        playground.fill_fields(**{field: "w" * 200 + " a b c d e f g b"})
        assert page.evaluate("document.documentElement.scrollWidth") == 320, tab


@pytest.mark.isolated
def test_color_scheme_follows_the_system(open_tab, page):
    open_tab()
    for scheme, is_dark in [("dark", True), ("light", False)]:
        page.emulate_media(color_scheme=scheme)
        background_red, text_red = page.evaluate("""() => ["backgroundColor", "color"].map(
            name => Number(getComputedStyle(document.body)[name].match(/\\d+/)))""")
        assert (background_red < text_red) == is_dark
