"""Batches in which an invalid list fails alone, if `on_error` is "skip".

A list can fail validation, a limit or the operation. Each stage first takes the whole batch, so a
valid one costs nothing more. Only after an error are the lists examined one by one, and each
invalid one is replaced by an empty list that carries its error.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from msgspec.structs import replace

from ngramd.common.cancellation import check_cancellation
from ngramd.errors import InputError
from ngramd.schema.limits import LIBRARY_LIMITS, Limits
from ngramd.schema.request_limits import check_list_count
from ngramd.schema.requests import (
    DecodeBatchRequest,
    DecodeList,
    RankBatchRequest,
    RankList,
    Request,
)
from ngramd.schema.results import Decoding, Id, Ranking
from ngramd.schema.validation import is_collection, validate_value

BatchRequest: TypeAlias = RankBatchRequest | DecodeBatchRequest
RequestT = TypeVar("RequestT", bound=Request)

MAX_MESSAGE_CHARACTERS = 1_000
_FIRST_LIST = re.compile(r"lists\[0\]\.")  # how a message refers to the only list of a batch


class _FailedRankList(RankList):
    error: Any = None  # a message; as a `str` it would be subject to the limit on names


class _FailedDecodeList(DecodeList):
    error: Any = None


_FAILED_TYPES = _FailedRankList, _FailedDecodeList


def load_batch(
    load: Callable[[Any], RequestT], values: Any, limits: Limits = LIBRARY_LIMITS
) -> RequestT:
    """Return the request `load(values)`. If it skips errors, each list is validated separately."""
    if not (
        isinstance(values, dict)
        and isinstance(values.get("on_error"), str)
        and values["on_error"] == "skip"
        and is_collection(values.get("lists"))
    ):
        return load(values)
    request: Any = load(values | {"lists": []})
    items = list(values["lists"])
    check_list_count(len(items), limits)
    list_type = RankList if isinstance(request, RankBatchRequest) else DecodeList
    for item in items:
        try:
            request.lists.append(validate_value(item, list_type, ""))
        except InputError as error:
            list_id = item.get("id") if isinstance(item, Mapping) else getattr(item, "id", None)
            list_id = list_id if type(list_id) in (str, int) else None
            request.lists.append(_make_failed_list(request, list_id, error))
    loaded: RequestT = request
    return loaded


def skip_oversized_lists(check: Callable[[Any], object], request: Any, limits: Limits) -> bool:
    """Replace each list of `request` that fails `check` alone, which checks a batch's `limits`.

    Returns whether any was replaced. None is unless `request` is a batch that skips errors.
    """
    if getattr(request, "on_error", None) != "skip":
        return False
    check_list_count(len(request.lists), limits)
    has_failure = False
    for index, item in enumerate(request.lists):
        if error := _find_error(check, _isolate_list(request, item)):
            failed = request.lists[index] = _make_failed_list(request, item.id, error)
            if _find_error(check, _isolate_list(request, failed)):
                failed.id = None
            has_failure = True
    return has_failure


def run_batch(run: Callable[[Any], Any], request: Any) -> Any:
    """Return `run(request)`, with an error as the result of each invalid list if it skips them."""
    if request.on_error == "fail":
        return run(request)
    with suppress(InputError):
        return _run_valid_lists(run, request)
    run(replace(request, lists=[]))  # raises if a shared option is invalid
    lists = []
    for item in request.lists:
        check_cancellation()
        errors = (_find_error(run, trial) for trial in _iter_trial_batches(request, item))
        error = next(filter(None, errors), None)
        lists.append(_make_failed_list(request, item.id, error) if error else item)
    return _run_valid_lists(run, replace(request, lists=lists))


def _run_valid_lists(run: Callable[[Any], Any], request: Any) -> Any:
    """Return the result of `run` on the valid lists of `request`, with the others' errors."""
    valid_lists = [item for item in request.lists if not isinstance(item, _FAILED_TYPES)]
    result = run(replace(request, lists=valid_lists))
    valid_results = iter(result.results)
    result.results = [
        _build_failed_result(item) if isinstance(item, _FAILED_TYPES) else next(valid_results)
        for item in request.lists
    ]
    result.error_count = len(request.lists) - len(valid_lists)
    return result


def _iter_trial_batches(request: BatchRequest, item: Any) -> Iterator[BatchRequest]:
    """Yield batches that have the errors of `item`, and take time linear in its own size.

    Each trial has the limits of a request to itself. So the texts that are scored with every
    candidate are tried apart from the candidates, and the search is the narrowest.
    """
    if isinstance(item, _FAILED_TYPES):
        return
    item = replace(item, top_k=1, details=False)
    empty_fields: dict[str, Any]
    if isinstance(item, RankList):
        item = replace(item, selection=None)
        empty_fields = {"candidates": [""]}
    else:
        item = replace(item, beam=1, distinct=False, arc_posteriors=False)
        empty_fields = {"slots": [], "lattice": None, "slot_times": None}
    yield _isolate_list(request, replace(item, context=None, following=None))
    if item.context or item.following:
        yield _isolate_list(request, replace(item, **empty_fields))


def _isolate_list(request: BatchRequest, item: Any) -> BatchRequest:
    """Return a batch of only `item`, with the options of `request` that affect its validity."""
    return type(request)(lists=[item], model=request.model, verbatim=request.verbatim)


def _find_error(function: Callable[[Any], object], request: BatchRequest) -> InputError | None:
    try:
        function(request)
    except InputError as error:
        return error
    return None


def _make_failed_list(request: BatchRequest, list_id: Id | None, error: InputError) -> Any:
    message = _FIRST_LIST.sub("", str(error))[:MAX_MESSAGE_CHARACTERS]
    if isinstance(request, RankBatchRequest):
        return _FailedRankList([], id=list_id, error=message)
    return _FailedDecodeList([], id=list_id, error=message)


def _build_failed_result(item: _FailedRankList | _FailedDecodeList) -> Ranking | Decoding:
    if isinstance(item, _FailedRankList):
        return Ranking([], item.id, item.error)
    return Decoding([], [], False, id=item.id, error=item.error)
