"""Cost estimates, which decide whether a request runs on the server's event loop or on a thread.

A view validates a request, estimates its cost once, and defers its computation if that
exceeds `MAX_EVENT_LOOP_COST`. The unit of cost is one byte of plain text scored by a word-level
n-gram model, about 15 ns. An endpoint declares its estimate as `Endpoint.estimate_cost`.
"""

import math
from collections.abc import Callable, Iterator
from wsgiref.types import StartResponse, WSGIEnvironment

import flask
from flask import Response, copy_current_request_context, current_app

from ngramd.model import Model
from ngramd.schema.requests import DecodeRequest, NextRequest, RankRequest, Request, TextRequest

# A key of the WSGI environment, from a server that iterates over a deferred response on a thread.
CAN_DEFER = "ngramd.can_defer"
# About 2,000 sentences, or 4 ms. On a thread, 1,000 sentences took 10% longer.
MAX_EVENT_LOOP_COST = 2**18
COST_PER_TEXT = 64
COST_PER_PREDICTION = 256
DETAILS_FACTOR = 16
BOOSTS_FACTOR = 4
SLOW_TOKENIZER_FACTOR = 32
COST_PER_CHOICE = 128
# The slots that determine a state. Few n-grams of a higher order than 5 match several paths.
STATE_SLOT_COUNT = 4
STATE_FACTOR = 3  # per state and input byte: a token has 2 bytes or more, and a step costs 6
MULTIPART_FACTOR = 32  # a part of 60 bytes takes as long to parse as 2,000 bytes take to score


def estimate_parsing_cost(environ: WSGIEnvironment, body_bytes: int) -> int:
    """Return the cost of parsing the request `environ`, whose body has `body_bytes`."""
    is_multipart = environ.get("CONTENT_TYPE", "").lower().startswith("multipart/")
    return body_bytes * MULTIPART_FACTOR if is_multipart else body_bytes


def estimate_unbounded_cost(request: Request, input_bytes: int) -> float:
    """Return infinity for any `request` and `input_bytes`, so the request runs on a thread."""
    return math.inf


def estimate_scoring_cost(request: TextRequest, input_bytes: int) -> float:
    """Return the cost of scoring `request`, whose body or query has `input_bytes`."""
    text_count = len(request.texts) if request.texts else 1
    cost = input_bytes + text_count * (COST_PER_TEXT + len(request.context or ""))
    return cost * DETAILS_FACTOR if request.details else cost


def estimate_ranking_cost(request: RankRequest, input_bytes: int) -> float:
    """Return the cost of ranking `request`, whose body or query has `input_bytes`."""
    if request.history or request.selection == "mbr":
        return math.inf
    shared_length = len(request.context or "") + len(request.following or "")
    cost = input_bytes + len(request.candidates) * (COST_PER_TEXT + shared_length)
    if request.boosts:
        cost *= BOOSTS_FACTOR
    return cost * DETAILS_FACTOR if request.details else cost


def estimate_decoding_cost(request: DecodeRequest, input_bytes: int) -> float:
    """Return the cost of decoding `request`, whose body has `input_bytes`.

    It is infinite if an alternative may have no token, because a state could then depend on any
    number of slots.
    """
    if request.slots is None or request.distinct:
        return math.inf
    if request.ignore_tokens or request.following or request.details:
        return math.inf
    slot_size = max(map(len, request.slots), default=0)
    cost: int = input_bytes * (STATE_FACTOR * slot_size**STATE_SLOT_COUNT + (request.top_k or 1))
    cost += COST_PER_CHOICE * slot_size * len(request.slots) * (request.top_k or 1)
    if cost <= MAX_EVENT_LOOP_COST:
        for slot in request.slots:
            for choice in slot if len(slot) > 1 else ():
                if not (choice if isinstance(choice, str) else choice.text)[:1].isalnum():
                    return math.inf
    return cost * BOOSTS_FACTOR if request.boosts else cost


def estimate_prediction_cost(request: NextRequest, input_bytes: int) -> float:
    """Return the cost of predicting `request.top_k` tokens for an input of `input_bytes`."""
    return input_bytes + COST_PER_PREDICTION * request.top_k


def get_cost_factor(model: Model) -> float:
    """Return the multiplier of cost estimates for `model`; infinity if its token cost is over 1."""
    if model.language_model.token_cost > 1:
        return math.inf
    tokenizer = model.stored.tokenizer
    return 1 if tokenizer.has_word_units and not tokenizer.prose else SLOW_TOKENIZER_FACTOR


def defer_response(build_response: Callable[[], Response]) -> Response:
    """Return the result of `build_response`, deferred if the current request's server gains by it.

    Flask's hooks would see a deferred response twice, and `flask.g` would be lost between the two.
    """
    if CAN_DEFER in flask.request.environ:
        return _DeferredResponse(build_response)
    return build_response()


class _DeferredResponse(Response):
    """A response that `build_response` computes when the WSGI server iterates over it.

    WSGI allows `start_response` to be called that late. `ngramd serve` takes the delay as a signal
    to iterate on a thread.
    """

    def __init__(self, build_response: Callable[[], Response]) -> None:
        super().__init__()

        @copy_current_request_context
        def finalize_response() -> Response:
            try:
                response = build_response()
            except Exception as error:
                response = current_app.make_response(current_app.handle_user_exception(error))
            return current_app.process_response(response)

        self._finalize_response = finalize_response

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterator[bytes]:
        yield from self._finalize_response()(environ, start_response)
