"""KenLM in minimal FastAPI views: async, to avoid the thread pool, and without Pydantic."""

from fastapi import FastAPI, Request, Response

from benchmarks.baselines.handlers import load_handlers
from benchmarks.baselines.scoring import Handler

app = FastAPI(openapi_url=None)


def add_route(path: str, handle_body: Handler) -> None:
    @app.post(path)
    async def post_body(request: Request) -> Response:
        return Response(handle_body(await request.body()), media_type="application/json")


for route in load_handlers().items():
    add_route(*route)


@app.get("/readyz")
async def get_readiness() -> str:
    return "ready"
