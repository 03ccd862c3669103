"""Scoring lists of items: strings, or texts that have their own context or id."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.errors import InputError
from ngramd.schema.requests import ScoringOptions, Texts
from ngramd.schema.validation import format_value, is_collection, validate_value
from ngramd.scoring.scorer import BoundScorer, Context

BATCH_SIZE = 2048  # texts; larger batches are no faster

Item: TypeAlias = str | Mapping[str, Any]  # a text or a candidate, before validation


def compute_log_probs(bound: BoundScorer, items: Iterable[Item]) -> Float64Array:
    """Return the log probability of each of `items` under `bound`. Errors name "texts"."""
    if type(items) is list and len(items) <= BATCH_SIZE:
        return _score_batch(bound, items, 0)
    chunks = [_score_batch(bound, batch, index) for index, batch in _split_batches(items, "texts")]
    return np.concatenate(chunks)


def _score_batch(bound: BoundScorer, batch: list[Any], first_index: int) -> Float64Array:
    """Return the log probabilities of `batch`: the items from `first_index` on, not validated."""
    totals = np.empty(len(batch))
    try:
        bound.score(batch, totals)
    except TypeError:  # an item is no string; checking that first would read each string twice
        pass
    else:
        return totals
    items = validate_value(batch, Texts, "texts", first_index)
    texts, context = resolve_contexts(items, bound.options)
    return bound.scorer.score_totals(texts, context, bound.options, "texts").totals


def read_batches(
    items: Iterable[Item], options: ScoringOptions, field: str = "texts"
) -> Iterator[tuple[list[str], Context]]:
    """Yield `resolve_contexts` of one or more batches of `items`. Errors name `field`."""
    for first_index, batch in _split_batches(items, field):
        if are_all_strings(batch):
            yield batch, options.context
        else:
            yield resolve_contexts(validate_value(batch, Texts, field, first_index), options)


def _split_batches(items: Iterable[Item], field: str) -> Iterator[tuple[int, list[Any]]]:
    """Yield at least one batch of `items`, after the index of its first item."""
    if isinstance(items, Mapping) and not isinstance(items.get("text"), str):
        items = items.keys()  # it is keyed by texts, and is not a single item
    if not is_collection(items):
        raise InputError(f"{field} must be a list, got {format_value(items)}.", field)
    iterator = iter(items)
    for first_index in itertools.count(0, BATCH_SIZE):
        batch = list(itertools.islice(iterator, BATCH_SIZE))
        yield first_index, batch
        if len(batch) < BATCH_SIZE:
            return
        check_cancellation()


def resolve_contexts(items: Texts, options: ScoringOptions) -> tuple[list[str], Context]:
    """Return the texts of `items`, and their context. An item's own overrides `options.context`."""
    texts, contexts = extract_columns(items)
    if contexts.count(None) == len(contexts):
        return texts, options.context
    return texts, [options.context if context is None else context for context in contexts]


def extract_columns(items: Texts) -> tuple[list[str], list[str | None]]:
    """Return the texts and the contexts of `items`; no contexts if all of them are strings."""
    if are_all_strings(items):
        return cast(list[str], items), []
    texts = [item if isinstance(item, str) else item.text for item in items]
    return texts, [None if isinstance(item, str) else item.context for item in items]


def are_all_strings(items: Sequence[Any]) -> bool:
    """Return whether each of `items` is a string."""
    try:
        "".join(items)  # several times faster than a loop
    except TypeError:
        return False
    return True
