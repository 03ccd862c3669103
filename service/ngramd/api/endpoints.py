"""The HTTP endpoints of the operations. Each gives both a route and its OpenAPI description."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ngramd.api import scheduling
from ngramd.decoding.ctc.decoder import decode_ctc
from ngramd.decoding.decoder import decode_batch, decode_paths
from ngramd.ranking.rescoring import rank_batch, rank_candidates
from ngramd.schema import ctc, requests, results, spelling
from ngramd.scoring.generation import generate_samples
from ngramd.scoring.occurrences import count_occurrences
from ngramd.scoring.perplexity import (
    compute_log_probability,
    compute_perplexity,
    compute_probability,
)
from ngramd.scoring.prediction import predict_tokens
from ngramd.spelling.documents import complete_spelling, correct_spelling


class Endpoint(NamedTuple):
    """A route that validates a `request_type`, and responds with the result of `operation`."""

    path: str
    operation_id: str  # OpenAPI's operationId is this after "post_" or "get_"
    operation: Callable[..., results.TopLevelResult]
    request_type: type[requests.Request]
    result_types: tuple[type[results.TopLevelResult], ...]
    summary: str
    description: str = ""
    methods: tuple[str, ...] = ("POST",)
    # The model calls that may use the cache. None suits an operation that calls the model once
    # per token or slot, as each call would be a round trip.
    cached_calls: Literal["scores", "predictions"] | None = None
    # From a request and its size in bytes. With the default, it always runs on a thread.
    estimate_cost: Callable[[Any, int], float] = scheduling.estimate_unbounded_cost
    is_spelling: bool = False  # whether `operation` takes the fields of SpellingResources


POST_OR_GET = ("POST", "GET")

ENDPOINTS = (
    Endpoint(
        path="/v1/probability",
        operation_id="probability",
        operation=compute_probability,
        request_type=requests.TextRequest,
        result_types=(results.Probability, results.Probabilities),
        summary="The probability of a text, or of each text of a list.",
        methods=POST_OR_GET,
        cached_calls="scores",
        estimate_cost=scheduling.estimate_scoring_cost,
    ),
    Endpoint(
        path="/v1/log-probability",
        operation_id="log_probability",
        operation=compute_log_probability,
        request_type=requests.TextRequest,
        result_types=(results.LogProbability, results.LogProbabilities),
        summary="The log probability of a text, or of each text of a list.",
        methods=POST_OR_GET,
        cached_calls="scores",
        estimate_cost=scheduling.estimate_scoring_cost,
    ),
    Endpoint(
        path="/v1/perplexity",
        operation_id="perplexity",
        operation=compute_perplexity,
        request_type=requests.TextRequest,
        result_types=(results.Perplexity,),
        summary="The perplexity of a text, or of a list: pooled over all tokens, and per text.",
        methods=POST_OR_GET,
        cached_calls="scores",
        estimate_cost=scheduling.estimate_scoring_cost,
    ),
    Endpoint(
        path="/v1/rank",
        operation_id="rank",
        operation=rank_candidates,
        request_type=requests.RankRequest,
        result_types=(results.Ranking,),
        summary="Order candidates, best first.",
        description="In natural logs, `total = score + lm_weight * (log_probability - "
        "spelling_cost) + word_bonus * words - oov_penalty * oov + boost + "
        "history_weight * history`.",
        methods=POST_OR_GET,
        cached_calls="scores",
        estimate_cost=scheduling.estimate_ranking_cost,
    ),
    Endpoint(
        path="/v1/rank/batch",
        operation_id="rank_batch",
        operation=rank_batch,
        request_type=requests.RankBatchRequest,
        result_types=(results.Rankings,),
        summary="Rank many lists of candidates.",
        cached_calls="scores",
    ),
    Endpoint(
        path="/v1/decode",
        operation_id="decode",
        operation=decode_paths,
        request_type=requests.DecodeRequest,
        result_types=(results.Decoding,),
        summary="The best paths through slots or a word lattice, and each choice's posterior.",
        description="The result equals that of ranking every path, unless `exact` is false.",
        estimate_cost=scheduling.estimate_decoding_cost,
    ),
    Endpoint(
        path="/v1/decode/batch",
        operation_id="decode_batch",
        operation=decode_batch,
        request_type=requests.DecodeBatchRequest,
        result_types=(results.Decodings,),
        summary="Decode many lists of slots or lattices.",
    ),
    Endpoint(
        path="/v1/decode/ctc",
        operation_id="decode_ctc",
        operation=decode_ctc,
        request_type=ctc.DecodeCtcRequest,
        result_types=(ctc.CtcDecoding,),
        summary="The best transcripts of a CTC acoustic model's output, by beam search.",
        description="`log_probs` is smaller and faster as a .npy file. That is either a part of a "
        "multipart body, or the whole body with the other fields in the query string.",
    ),
    Endpoint(
        path="/v1/next",
        operation_id="next_tokens",
        operation=predict_tokens,
        request_type=requests.NextRequest,
        result_types=(results.Prediction,),
        summary="The most probable next tokens after a context.",
        methods=POST_OR_GET,
        cached_calls="predictions",
        estimate_cost=scheduling.estimate_prediction_cost,
    ),
    Endpoint(
        path="/v1/generate",
        operation_id="generate",
        operation=generate_samples,
        request_type=requests.GenerateRequest,
        result_types=(results.Generation,),
        summary="Sample continuations of a context. The same seed gives the same result.",
    ),
    Endpoint(
        path="/v1/correct",
        operation_id="correct",
        operation=correct_spelling,
        request_type=spelling.CorrectRequest,
        result_types=(spelling.CorrectedText, spelling.CorrectedTexts),
        summary="Correct the spelling of raw text, and list each edit.",
        methods=POST_OR_GET,
        is_spelling=True,
    ),
    Endpoint(
        path="/v1/complete",
        operation_id="complete",
        operation=complete_spelling,
        request_type=spelling.CompleteRequest,
        result_types=(spelling.Completions,),
        summary="The most probable phrases that continue a context and a typed prefix.",
        methods=POST_OR_GET,
        is_spelling=True,
    ),
    Endpoint(
        path="/v1/count",
        operation_id="count",
        operation=count_occurrences,
        request_type=requests.CountRequest,
        result_types=(results.Count, results.Counts),
        summary="The number of occurrences of a string in the corpus of a suffix-array model.",
        methods=POST_OR_GET,
    ),
)
