"""KenLM in a minimal Flask view."""

from flask import Flask, Response, request

from benchmarks.baselines.ranking import make_server_ranker

app = Flask(__name__)
rank_candidates = make_server_ranker()


@app.post("/v1/rank")
def post_rank() -> Response:
    return Response(rank_candidates(request.get_data()), content_type="application/json")


@app.get("/readyz")
def get_readiness() -> str:
    return "ready"
