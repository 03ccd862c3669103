"""The playground and the API reference: static files, which use only the public API."""

from importlib import resources

from flask import Blueprint, Response, request, send_from_directory

# Nothing inline, and nothing from another origin. Swagger UI draws its icons from data: URLs.
REFERENCE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# With no trusted types, the browser rejects any attempt to parse a string as markup.
STRICT_POLICY = f"{REFERENCE_POLICY}; require-trusted-types-for 'script'; trusted-types 'none'"

pages = Blueprint("pages", __name__, static_folder="static", static_url_path="/static")


@pages.get("/")
def get_playground() -> Response:
    return pages.send_static_file("index.html")


@pages.get("/docs")
def get_reference() -> Response:
    return pages.send_static_file("reference.html")


@pages.get("/docs/")
def redirect_to_reference() -> Response:
    """Return a redirect to /docs. It is relative, so that it works under a proxy's prefix."""
    return Response(status=308, headers={"Location": "../docs"})


@pages.get("/docs/<any('swagger-ui-bundle.js', 'swagger-ui.css'):name>")
def get_swagger_file(name: str) -> Response:
    return send_from_directory(str(resources.files("flask_swagger_ui") / "dist"), name)


@pages.after_request
def add_security_headers(response: Response) -> Response:
    policy = REFERENCE_POLICY if request.endpoint == "pages.get_reference" else STRICT_POLICY
    response.headers["Content-Security-Policy"] = policy
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response
