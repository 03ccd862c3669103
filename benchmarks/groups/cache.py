"""Two replicas that share one Redis, with held-out contexts at their natural frequencies."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice, product
from typing import get_args

from benchmarks.report import BenchmarkError, Row
from benchmarks.servers import RedisServer, serve_ngramd
from benchmarks.workspace import Workspace
from ngramd.cache import CachePolicy

CONTEXTS_PER_ROUND = 4_000
MAX_CONTEXT_WORDS = 5
FIELDS = {
    "/v1/next": {},
    "/v1/probability": {"text": "the"},
    "/v1/rank": {"candidates": ["the", "a", "his", "of"]},
}


def compare_policies(workspace: Workspace) -> Iterator[Row]:
    """Yield the mean latency and the hit rate of each endpoint in FIELDS under each policy."""
    prefixes = (
        " ".join(words[:length])
        for words in map(str.split, workspace.all_sentences)
        for length in range(min(len(words), MAX_CONTEXT_WORDS + 1))
    )
    contexts = list(islice(prefixes, CONTEXTS_PER_ROUND * workspace.rounds))
    policies, seconds, hit_counts = get_args(CachePolicy), defaultdict(float), Counter()
    with ExitStack() as stack:
        url, connections = stack.enter_context(closing(RedisServer(workspace))).url, {}
        for (database, policy), replica in product(enumerate(policies), range(2)):
            settings = {
                "cache_policy": policy,
                "redis_url": f"{url}/{database}",
                "keepalive_s": 600,
            }
            server = stack.enter_context(serve_ngramd(workspace, 1, name=policy, **settings))
            connections[policy, replica] = stack.enter_context(server.connect())
            connections[policy, replica].request("GET", "/readyz")
            connections[policy, replica].getresponse().read()
        for index, context in enumerate(contexts):
            # The first server loads the model's entries into the CPU's cache, so the order rotates.
            rotated = policies[index % len(policies) :] + policies[: index % len(policies)]
            for path, policy in product(FIELDS, rotated):
                body = json.dumps({"context": context, **FIELDS[path]}).encode()
                connection, start = connections[policy, index // 7 % 2], time.perf_counter()
                connection.request("POST", path, body)
                (response := connection.getresponse()).read()
                seconds[path, policy] += time.perf_counter() - start
                hit_counts[path, policy] += response.headers["X-Cache"] == "hit"
                if response.status != 200:
                    raise BenchmarkError(f"{path} returned {response.status} under {policy}.")
    for path, policy in product(FIELDS, ("auto", "always")):
        mean_us, off_us = (seconds[path, each] / len(contexts) * 1e6 for each in (policy, "off"))
        name = f"`{path}` under `{policy}`"
        row = Row(name, "µs", mean_us, "`off`", off_us, speedups=[off_us / mean_us])
        yield row.require_speedup(0.95 if policy == "auto" else None)
        yield Row(f"{name}, hits", "%", 100 * hit_counts[path, policy] / len(contexts), decimals=0)
