"""KenLM in minimal Flask views."""

from flask import Flask, Response, request

from benchmarks.baselines.handlers import load_handlers
from benchmarks.baselines.scoring import Handler

app = Flask(__name__)


def add_route(path: str, handle_body: Handler) -> None:
    @app.post(path, endpoint=path)
    def post_body() -> Response:
        return Response(handle_body(request.get_data()), content_type="application/json")


for route in load_handlers().items():
    add_route(*route)


@app.get("/readyz")
def get_readiness() -> str:
    return "ready"
