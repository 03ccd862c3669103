"""Batches in which an invalid list fails alone, if `on_error` is "skip".

A list can fail validation, a limit or the operation. Each stage first takes the whole batch, so a
valid one costs nothing more. Only after an error are smaller chunks tried, down to single lists,
and each invalid one is replaced by an empty list that carries its error.
"""

import heapq
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

from msgspec.structs import replace

from ngramd.common.cancellation import check_cancellation
from ngramd.errors import InputError, LimitError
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
# A trial's overhead is that of about 16 small lists. Bisection would try a large list 14 times.
TRIAL_CHUNK_SIZES = (256, 16, 1)
MAX_FULL_TRIAL_COUNT = 4  # each can take as much work as a whole request
# How a message refers to the only list of a batch.
_FIRST_LIST = re.compile(r"lists\[0\]\.| up to lists\[0\]")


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

    def check_lists(lists: Sequence[Any]) -> None:
        check(_isolate_lists(request, lists))

    errors = dict(_iter_list_errors(check_lists, request.lists))
    for index, error in errors.items():
        failed = request.lists[index] = _make_failed_list(request, request.lists[index].id, error)
        if _find_error(check_lists, [failed]):
            failed.id = None
    return bool(errors)


def run_batch(run: Callable[[Any], Any], request: Any) -> Any:
    """Return `run(request)`, with an error as the result of each invalid list if it skips them."""
    if request.on_error == "fail":
        return run(request)
    with suppress(InputError):
        return _run_valid_lists(run, request)
    run(replace(request, lists=[]))  # raises if a shared option is invalid
    lists = list(request.lists)
    for index, error in _iter_list_errors(partial(_run_trial, run, request), request.lists):
        lists[index] = _make_failed_list(request, lists[index].id, error)
    request = replace(request, lists=lists)
    try:
        return _run_valid_lists(run, request)
    except LimitError:
        if not _skip_largest_lists(run, request):
            raise
    return _run_valid_lists(run, request)


def _skip_largest_lists(run: Callable[[Any], Any], request: Any) -> bool:
    """Replace the largest lists of `request` as long as they fail `run` alone, with all options.

    This finds the limits that `_run_trial` avoids. Returns whether any list was replaced.
    """

    def run_lists(lists: Sequence[Any]) -> None:
        run(replace(request, lists=lists))

    sizes = list(map(_count_characters, request.lists))
    has_failure = False
    for index in heapq.nlargest(MAX_FULL_TRIAL_COUNT, range(len(sizes)), sizes.__getitem__):
        item = request.lists[index]
        if isinstance(item, _FAILED_TYPES) or not (error := _find_error(run_lists, [item])):
            break
        request.lists[index] = _make_failed_list(request, item.id, error)
        has_failure = True
    return has_failure


def _count_characters(item: Any) -> int:
    """Return the length of the texts of `item`, each with a separator."""
    texts = [entry if isinstance(entry, str) else entry.text for entry in item.iter_items()]
    return sum(len(text) + 1 for text in (*texts, item.context or "", item.following or ""))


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


def _iter_list_errors(
    check: Callable[[Sequence[Any]], None],
    lists: Sequence[Any],
    first_index: int = 0,
    chunk_sizes: Sequence[int] = TRIAL_CHUNK_SIZES,
) -> Iterator[tuple[int, InputError]]:
    """Yield the index, from `first_index`, and the error of each of `lists` that fails `check`."""
    for start in range(0, len(lists), chunk_sizes[0]):
        check_cancellation()
        chunk = lists[start : start + chunk_sizes[0]]
        if (error := _find_error(check, chunk)) is None:
            continue
        if len(chunk) == 1:
            yield first_index + start, error
        else:
            yield from _iter_list_errors(check, chunk, first_index + start, chunk_sizes[1:])


def _run_trial(run: Callable[[Any], Any], request: BatchRequest, lists: Sequence[Any]) -> None:
    """Raise an error of `lists`, which are part of `request`, in time linear in their own size.

    Each trial has the limits of a request to itself. So the texts that are scored with every
    candidate are tried apart from the candidates, and the search is the narrowest.
    """
    options: dict[str, Any] = {"top_k": 1, "details": False}
    empty_fields: dict[str, Any]
    if isinstance(request, RankBatchRequest):
        options |= {"selection": None}
        empty_fields = {"candidates": [""]}
    else:
        options |= {"beam": 1, "distinct": False, "arc_posteriors": False}
        empty_fields = {"slots": [], "lattice": None, "slot_times": None}
    lists = [replace(item, **options) for item in lists if not isinstance(item, _FAILED_TYPES)]
    without_contexts = [replace(item, context=None, following=None) for item in lists]
    contexts = [replace(item, **empty_fields) for item in lists if item.context or item.following]
    for trial_lists in filter(None, (without_contexts, contexts)):
        run(_isolate_lists(request, trial_lists))


def _isolate_lists(request: BatchRequest, lists: Sequence[Any]) -> BatchRequest:
    """Return a batch of only `lists`, with the options of `request` that affect their validity."""
    return type(request)(lists=list(lists), model=request.model, verbatim=request.verbatim)


def _find_error(check: Callable[[Sequence[Any]], None], lists: Sequence[Any]) -> InputError | None:
    try:
        check(lists)
    except InputError as error:
        return error.with_traceback(None)  # its frames would keep the trial's arrays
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
