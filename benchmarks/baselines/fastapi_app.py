"""KenLM in a minimal FastAPI view: async, to avoid the thread pool, and without Pydantic."""

from fastapi import FastAPI, Request, Response

from benchmarks.baselines.ranking import make_server_ranker

app = FastAPI(openapi_url=None)
rank_candidates = make_server_ranker()


@app.post("/v1/rank")
async def post_rank(request: Request) -> Response:
    return Response(rank_candidates(await request.body()), media_type="application/json")


@app.get("/readyz")
async def get_readiness() -> str:
    return "ready"
