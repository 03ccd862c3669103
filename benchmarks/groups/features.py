"""Each feature through each interface, on a small and a large input, with varied models."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeAlias

import ngramd
from benchmarks.interleaved_timing import measure_seconds, measure_subcommand
from benchmarks.report import Row
from benchmarks.servers import Server, measure_latency_ms, serve_ngramd
from benchmarks.workspace import MODEL, Workspace
from ngramd.api.endpoints import ENDPOINTS
from ngramd.base_model import BaseModel
from ngramd.io.text_files import expand_paths, read_lines
from ngramd.schema.validation import validate_struct
from ngramd.tokenization.sentences import group_paragraphs

Body: TypeAlias = dict[str, Any]
ModelChoice: TypeAlias = str | dict[str, float]  # a name, or a mixture's weights

CORPUS_WORDS = 4_500_000  # for the models that this group trains
LARGE_INPUT_CHARACTERS = 400_000  # ten times a typical batch
SMALL_CALL_COUNT = 200
ENDPOINTS_BY_PATH = {endpoint.path: endpoint for endpoint in ENDPOINTS}
MAIN_MODEL = Path(MODEL).stem
MIXTURE = {MAIN_MODEL: 0.5, "imported": 0.5}
INTERFACES = ("library", "HTTP", "command")


def _make_texts_body(texts: list[str], **fields: object) -> Body:
    return {"texts": texts, **fields}


def _make_contexts_body(texts: list[str]) -> Body:
    parts = (text.partition(" ") for text in texts)
    return {"texts": [{"context": first_word, "text": rest} for first_word, _, rest in parts]}


def _make_rank_body(texts: list[str], **fields: object) -> Body:
    return {"candidates": texts, **fields}


def _make_decode_body(texts: list[str]) -> Body:
    return {"lists": [{"slots": [[word, "the"] for word in text.split()]} for text in texts]}


class Case(NamedTuple):
    name: str
    model: ModelChoice = MAIN_MODEL
    path: str = "/v1/log-probability"
    make_body: Callable[[list[str]], Body] = _make_texts_body
    command: Sequence[str] = ("score",)
    size_fraction: float = 1  # of LARGE_INPUT_CHARACTERS, where a limit allows no more


_make_details_body = partial(_make_texts_body, details=True)
_make_boosts_body = partial(_make_rank_body, boosts={"of the": 1, "zz": 1})
CASES = [
    Case("Scoring"),
    Case("Order 2", "order-2"),
    Case("Order 10", "order-10"),
    Case("A pruned ARPA import", "imported"),
    Case("A vocabulary of millions", "millions"),
    Case("Chinese characters", "unspaced"),
    Case("Raw prose", "prose"),
    Case("A suffix array", "suffixes"),
    Case("A mixture of two", MIXTURE, command=()),
    Case("`details`", make_body=_make_details_body, command=("score", "--details")),
    Case("A context per text", make_body=_make_contexts_body, command=("score", "--jsonl")),
    Case("Perplexity of each text", path="/v1/perplexity", command=("perplexity", "--each")),
    Case("Ranking", MAIN_MODEL, "/v1/rank", _make_rank_body, ("rank",)),
    Case("Boosts", MAIN_MODEL, "/v1/rank", _make_boosts_body, ("rank",)),
    Case("Decoding", MAIN_MODEL, "/v1/decode/batch", _make_decode_body, ("decode",), 0.25),
]
GENERATION = {"max_tokens": 10, "seed": 1}
PREDICTION_CALLS = {
    "`/v1/next`": ("/v1/next", {}),
    "`/v1/next` with a prefix": ("/v1/next", {"prefix": "s"}),
    "10 tokens": ("/v1/generate", GENERATION),
    "10 tokens, `top_k` 40": ("/v1/generate", GENERATION | {"top_k": 40}),
    "10 tokens, `top_p` 0.9": ("/v1/generate", GENERATION | {"top_p": 0.9}),
    "10 tokens, `temperature` 0.7": ("/v1/generate", GENERATION | {"temperature": 0.7}),
}
PREDICTION_MODELS: dict[str, ModelChoice] = {
    "main model": MAIN_MODEL,
    "vocabulary of millions": "millions",
    "suffix array": "suffixes",
    "mixture": MIXTURE,
}


def measure_features(workspace: Workspace) -> Iterator[Row]:
    """Yield the times of a cold start, of each of CASES and of each of PREDICTION_CALLS."""
    yield from _measure_cold_start(workspace)
    texts = _train_models(workspace)
    paths = [workspace.work / f"{name}.ngram" for name in texts]
    with serve_ngramd(workspace, 1, *paths, cache_policy="off") as server:
        for case in CASES:
            yield from _measure_case(workspace, server, case, texts[_list_names(case.model)[0]])
        contexts = [text.split()[0] for text in texts[MAIN_MODEL][:SMALL_CALL_COUNT]]
        for name, (path, fields) in PREDICTION_CALLS.items():
            for model_name, choice in PREDICTION_MODELS.items():
                stride = 1 if choice == MAIN_MODEL else 10
                bodies = [{"context": context, **fields} for context in contexts[::stride]]
                durations = _measure_calls(workspace, server, choice, path, bodies)
                for interface, seconds in zip(INTERFACES, durations, strict=False):
                    yield Row(f"{name}, {model_name}, {interface}", "ms", seconds * 1e3)


def _measure_case(
    workspace: Workspace, server: Server, case: Case, texts: list[str]
) -> Iterator[Row]:
    size = int(LARGE_INPUT_CHARACTERS * case.size_fraction * len(texts) / sum(map(len, texts)))
    measure = partial(_measure_calls, workspace, server, case.model, case.path)
    small_s = measure([case.make_body([text]) for text in texts[-SMALL_CALL_COUNT:]])
    for interface, seconds in zip(INTERFACES, small_s, strict=False):
        yield Row(f"{case.name}, one text, {interface}", "µs", seconds * 1e6)
    shards = [(texts * 3)[index * size : (index + 1) * size] for index in range(3)]
    tenth_s = measure([case.make_body(shard[: len(shard) // 10]) for shard in shards])[0]
    large_s = [*measure(list(map(case.make_body, shards)))]
    if case.command:
        arguments = [*case.command, workspace.work / f"{case.model}.ngram"]
        large_path = _write_input(workspace, "large.txt", case.make_body(shards[0]))
        small_path = _write_input(workspace, "minimal.txt", case.make_body(texts[:1]))
        large_s.append(
            median(measure_subcommand(arguments, large_path, small_path) for _ in shards)
        )
    token_count = _load_model(workspace, case.model).pooled_perplexity(shards[0]).tokens
    for interface, seconds in zip(INTERFACES, large_s, strict=False):
        yield Row(f"{case.name}, large input, {interface}", "ns/token", seconds / token_count * 1e9)
    name = f"{case.name}, time per token relative to a tenth of the input"
    yield Row(name, "x", large_s[0] / tenth_s / 10, decimals=1)


def _measure_calls(
    workspace: Workspace, server: Server, choice: ModelChoice, path: str, bodies: list[Body]
) -> tuple[float, float]:
    """Return the median seconds of `bodies` through the library, and through HTTP."""
    model, endpoint = _load_model(workspace, choice), ENDPOINTS_BY_PATH[path]

    def call_library(body: Body) -> None:
        model.execute(endpoint.operation, validate_struct(body, endpoint.request_type))

    call_library(bodies[-1])
    library_s = median(measure_seconds(call_library, body) for body in bodies)
    with server.connect() as connection:
        http_ms = median(
            measure_latency_ms(connection, path, b | {"model": choice}) for b in bodies
        )
    return library_s, http_ms / 1e3


def _list_names(choice: ModelChoice) -> list[str]:
    return [choice] if isinstance(choice, str) else list(choice)


def _load_model(workspace: Workspace, choice: ModelChoice) -> BaseModel:
    models = list(map(workspace.load_model, _list_names(choice)))
    return models[0] if isinstance(choice, str) else ngramd.mix(models)


def _write_input(workspace: Workspace, name: str, body: Body) -> Path:
    """Return the file `name`, with the items of `body` as a command reads them."""
    items = body.get("texts") or body.get("lists") or [body]
    lines = (
        item.replace("\n", " ") if isinstance(item, str) else json.dumps(item) for item in items
    )
    return workspace.write_lines(name, lines)


def _train_models(workspace: Workspace) -> dict[str, list[str]]:
    """Train the missing models, and return the test texts of each by its name."""

    def train_model(name: str, corpus: Any, **options: Any) -> None:
        if not (workspace.work / f"{name}.ngram").exists():
            ngramd.train(corpus, workspace.work / f"{name}.ngram", **options)

    corpus = workspace.write_corpus_prefix(CORPUS_WORDS)
    train_model("order-2", corpus, order=2)
    train_model("order-10", corpus, order=10)
    train_model("suffixes", corpus, kind="suffix-array")
    train_model("exported", corpus, prune=[0, 0, 1])
    ngramd.convert(workspace.work / "exported.ngram", workspace.work / "exported.arpa")
    ngramd.convert(workspace.work / "exported.arpa", workspace.work / "imported.ngram")
    train_model("millions", map(_add_suffixes, read_lines(corpus)), order=3)
    train_model("prose", corpus, tokenizer="words", case="lower", prose=True)
    unspaced = list(read_lines(workspace.require_option("unspaced")))
    train_model("unspaced", unspaced[::2], tokenizer="characters")
    prose_paths = expand_paths([workspace.require_option("prose")])
    prose_lines = (line for path in prose_paths for line in read_lines(path))
    word_models = [MAIN_MODEL, "order-2", "order-10", "suffixes", "imported"]
    return dict.fromkeys(word_models, workspace.sentences) | {
        "millions": list(map(_add_suffixes, workspace.sentences)),
        "prose": [paragraph for _, paragraph in group_paragraphs(prose_lines)],
        "unspaced": unspaced[1::2],
    }


def _add_suffixes(sentence: str) -> str:
    """Return `sentence` with a hash of it appended to its words, which enlarges the vocabulary."""
    return sentence.replace(" ", f"{sum(sentence.encode()) % 3_000} ")


def _measure_cold_start(workspace: Workspace) -> Iterator[Row]:
    with serve_ngramd(workspace, 1):  # fills the cache of compiled kernels
        pass
    with workspace.get_file(MODEL).open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with serve_ngramd(workspace, 1) as server, server.connect() as connection:
        body = {"candidates": workspace.sentences[:30]}
        latency_ms = measure_latency_ms(connection, "/v1/rank", body)
    yield Row("Cold page cache, start-up", "s", server.startup_s)
    yield Row("Cold page cache, first request", "ms", latency_ms)
