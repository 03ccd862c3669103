"""For each endpoint, requests at the default limits. The server's tests send them too."""

import random
from itertools import cycle, islice
from string import ascii_lowercase


def generate_largest_requests(words):
    """Yield (path, fields). `words` must be short, so that a body can hold `max_tokens` of them."""
    stream = cycle(words)

    def make_texts(count, length):
        return [" ".join(islice(stream, length)) for _ in range(count)]

    long_texts, short_texts = make_texts(100_000, 39), make_texts(20_000, 9)
    for path in ("/v1/probability", "/v1/log-probability", "/v1/perplexity"):
        yield path, {"texts": long_texts}
    yield "/v1/perplexity", {"texts": short_texts, "details": True}
    boosts = dict.fromkeys(make_texts(10_000, 8), 1)
    yield "/v1/rank", {"candidates": make_texts(100_000, 38), "boosts": boosts}
    yield "/v1/rank", {"candidates": short_texts, "details": True}
    yield "/v1/rank", {"candidates": make_texts(100_000, 1), "following": make_texts(1, 38)[0]}
    lists = [
        {"candidates": make_texts(10, 30), "context": make_texts(1, 5)[0]} for _ in range(10_000)
    ]
    yield "/v1/rank/batch", {"lists": lists}
    yield "/v1/decode", {"slots": [make_texts(20, 1) for _ in range(5_000)], "top_k": 250}
    yield "/v1/decode", {"slots": [make_texts(500, 2) for _ in range(200)]}
    yield "/v1/decode/batch", {"lists": [{"slots": [make_texts(2, 1)] * 5} for _ in range(10_000)]}
    yield "/v1/next", {"context": make_texts(1, 3_900_000)[0], "top_k": 10_000}
    yield "/v1/generate", {"samples": 10_000, "max_tokens": 1, "top_p": 0.9, "temperature": 1.5}
    yield "/v1/generate", {"samples": 500, "max_tokens": 20, "top_p": 0.9, "temperature": 1.5}


def generate_largest_search_requests(words):
    """Yield (path, fields) for MBR, lattices, spelling and CTC."""
    rng = random.Random(0)
    candidates = [" ".join(rng.choices(words, k=640)) for _ in range(256)]  # max_mbr_steps
    yield "/v1/rank", {"candidates": candidates, "selection": "mbr"}
    arcs = [{"from": i // 20, "to": i // 20 + 1, "text": rng.choice(words)} for i in range(99_000)]
    yield "/v1/decode", {"lattice": {"arcs": arcs, "start": 0, "end": arcs[-1]["to"]}}
    misspelled = " ".join("".join(rng.choices(words, k=3)) for _ in range(25_000))
    yield "/v1/correct", {"text": misspelled[:40_000]}
    yield "/v1/correct", {"text": "ab" * 20_000}
    yield "/v1/complete", {"context": "the", "prefix": "s", "top_k": 2_000, "max_words": 5}
    labels = ["<pad>", "|", *ascii_lowercase]
    uniform_frames = [[0] * len(labels)] * 30_000  # logits; near max_json_values
    yield "/v1/decode/ctc", {"labels": labels, "log_probs": uniform_frames, "beam": 2_000}
