"""The API reference at /docs, on a server that requires an API key."""

from urllib.parse import urlsplit

import pytest
import yaml
from playwright.sync_api import expect

pytestmark = pytest.mark.isolated


@pytest.fixture(scope="module")
def openapi_paths(private_server):
    return yaml.safe_load(private_server.request("GET", "/openapi.yaml").body)["paths"]


def execute_operation(page, operation):
    """Return the response to the example of the collapsed `operation`."""
    operation.locator(".opblock-summary-control").click()
    # Expanding an operation changes the URL, at which the browser also fetches the icon.
    with page.expect_response(lambda response: response.request.resource_type == "fetch") as event:
        operation.get_by_role("button", name="Execute").click()
    return event.value


def load_reference(page, url):
    """Load `url`, and wait until the page has used the API key to list the models."""
    with page.expect_response(lambda response: response.url.endswith("/v1/models") and response.ok):
        page.goto(url)


def normalize_text(markdown):
    return " ".join(markdown.replace("`", "").split())


def test_examples_succeed_with_the_playground_key_and_descriptions_are_intact(
    private_server, api_key, openapi_paths, page, playground
):
    page.goto(private_server.url)
    playground.enter_api_key(api_key)
    playground.wait_until_idle()
    load_reference(page, f"{private_server.url}/docs")
    expected = [
        (method.upper(), path.format(name="harbour"), specification)
        for path, specifications in openapi_paths.items()
        for method, specification in specifications.items()
    ]
    operations = page.locator(".opblock")
    expect(operations).to_have_count(len(expected))
    for operation, (method, path, specification) in zip(operations.all(), expected, strict=True):
        response = execute_operation(page, operation)
        assert response.status == 200, response.text()
        assert (response.request.method, urlsplit(response.url).path) == (method, path)
        # Markdown would consume a leading "+", a pair of "*", or "<s>".
        displayed_text = normalize_text(operation.text_content())
        for item in [specification, *specification.get("parameters", [])]:
            assert normalize_text(item.get("description", "")) in displayed_text
        operation.locator(".opblock-summary-control").click()


def test_key_from_the_reference_persists_and_is_shared_with_other_tabs(
    private_server, api_key, page
):
    page.goto(f"{private_server.url}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(api_key)
    page.locator(".modal-ux button[type=submit]").click()
    load_reference(page, f"{private_server.url}/docs")
    assert execute_operation(page, page.locator(".opblock").first).status == 200

    other_tab = page.context.new_page()
    other_tab.goto(private_server.url)
    expect(other_tab.locator(".token").first).to_be_visible()
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux").get_by_text("Logout").click()
    expect(other_tab.get_by_label("API key")).to_be_visible()
