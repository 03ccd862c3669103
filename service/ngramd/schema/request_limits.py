"""The checks of ranking and decoding requests against the limits on their sizes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ngramd.schema.limits import Limits

if TYPE_CHECKING:
    from ngramd.schema.requests import DecodeList, DecodeRequest, ListOptions, RankList, RankOptions


def check_option_limits(options: "RankOptions", limits: Limits, top_k_limit: str) -> None:
    """Raise a LimitError if `options` exceed `limits`. `top_k_limit` names the limit on top_k."""
    if options.top_k:
        limits.check_limit(top_k_limit, options.top_k, "top_k", "top_k")
    if options.boosts:
        limits.check_limit("max_boosts", len(options.boosts), "The number of boosts", "boosts")


def check_rank_list_limits(lists: Sequence["RankList"], limits: Limits) -> None:
    """Raise a LimitError if one of `lists` exceeds `limits`, or if all do together."""
    _check_list_limits(lists, limits, "max_top_k")
    candidate_count = sum(len(rank_list.candidates) for rank_list in lists)
    limits.check_limit("max_texts", candidate_count, "The number of candidates", "lists")


def check_decode_list_limits(lists: Sequence["DecodeList"], limits: Limits) -> None:
    """Raise a LimitError if one of `lists` exceeds `limits`, or if all do together."""
    _check_list_limits(lists, limits, "max_decode_top_k")
    choice_count = sum(
        check_choice_limits(decode_list, limits, f"lists[{index}].", "lists")
        for index, decode_list in enumerate(lists)
    )
    limits.check_limit("max_choices", choice_count, "The number of choices", "lists")


def check_list_count(list_count: int, limits: Limits) -> None:
    limits.check_limit("max_lists", list_count, "The number of lists", "lists")


def _check_list_limits(lists: Sequence["ListOptions"], limits: Limits, top_k_limit: str) -> None:
    check_list_count(len(lists), limits)
    boost_count = 0
    for index, item in enumerate(lists):
        if item.top_k:
            limits.check_limit(top_k_limit, item.top_k, f"lists[{index}].top_k", "lists")
        if item.boosts:
            boost_count += len(item.boosts)
            subject = f"The number of boosts up to lists[{index}]"
            limits.check_limit("max_boosts", boost_count, subject, "lists")


def check_choice_limits(
    item: "DecodeList | DecodeRequest", limits: Limits, prefix: str, field: str
) -> int:
    """Return the choice or arc count of `item`; raise a LimitError if `item` exceeds `limits`.

    The error is about `field`, and the path in its message starts with `prefix`.
    """
    if item.lattice is not None:
        arcs, path = item.lattice.arcs, f"{prefix}lattice.arcs"
        limits.check_limit("max_choices", len(arcs), f"The length of {path}", field)
        return len(arcs)
    slots, path = item.slots or [], f"{prefix}slots"
    limits.check_limit("max_slots", len(slots), f"The length of {path}", field)
    choice_count = sum(map(len, slots))
    limits.check_limit("max_choices", choice_count, f"The number of choices in {path}", field)
    if choice_count > limits.max_slot_choices < max(map(len, slots)):
        for index, slot in enumerate(slots):
            limits.check_limit(
                "max_slot_choices", len(slot), f"The length of {path}[{index}]", field
            )
    return choice_count
