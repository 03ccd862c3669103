"""Estimating the costs of substring edits (Brill and Moore, 2000) and of whole-word confusions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from rapidfuzz.distance import Levenshtein

from ngramd.spelling.error_model import BOUNDARY

MAX_SIDE_LENGTH = 4  # of an estimated rule
MAX_CONTEXT = 2  # matching characters that a rule includes on either side of its edit
MIN_RULE_COUNT, MIN_RULE_WEIGHT = 2, 0.8
MAX_RULE_COST = 8.5  # the default edits cover rarer ones
RULE_PRIOR_COUNT = (
    15.0  # added to each denominator, so that a rule seen in few words stays improbable
)
PAIR_PRIOR_COUNT = 20.0  # likewise for a pair of words
RARE_PAIR_COST = 9.0
REFERENCE_ERROR_COUNT = 2_000  # a source with more errors is scaled down to this many

CostTable: TypeAlias = dict[str, dict[str, float]]  # typed -> intended -> cost
WordPair: TypeAlias = tuple[str, str]  # typed, intended


class PairCounts(NamedTuple):
    """The counts of (typed word, intended word) pairs in one source."""

    running_text: Counter[WordPair]  # right words included
    isolated: Counter[WordPair]  # from records of one word


def estimate_rules(sources: Sequence[PairCounts]) -> CostTable:
    """Return -ln P(typed | intended, word is misspelled) for each substring edit in `sources`."""
    rule_weights: defaultdict[WordPair, float] = defaultdict(float)
    substring_weights: defaultdict[str, float] = defaultdict(float)
    rule_counts: Counter[WordPair] = Counter()
    for source in sources:
        errors = {
            pair: n
            for pair, n in (source.running_text + source.isolated).items()
            if pair[0] != pair[1] and BOUNDARY not in pair[0]
        }
        # A large source must not outweigh those that have other kinds of error.
        scale = min(1.0, REFERENCE_ERROR_COUNT / max(len(errors), 1))
        intended_weights: defaultdict[str, float] = defaultdict(float)
        for (typed, intended), count in errors.items():
            weight = scale * math.sqrt(count)  # a frequent pair gets its own cost as well
            intended_weights[intended] += weight
            for rule in set(list_edit_rules(typed, intended)):
                rule_weights[rule] += weight
                rule_counts[rule] += 1
        for intended, weight in intended_weights.items():
            for substring in _list_substrings(BOUNDARY + intended + BOUNDARY):
                substring_weights[substring] += weight
    rules: CostTable = {}
    for (typed, intended), weight in sorted(rule_weights.items()):
        cost = math.log((substring_weights[intended] + RULE_PRIOR_COUNT) / weight)
        if (
            rule_counts[typed, intended] >= MIN_RULE_COUNT
            and weight >= MIN_RULE_WEIGHT
            and cost <= MAX_RULE_COST
        ):
            rules.setdefault(typed, {})[intended] = round(max(cost, 0), 1)
    return rules


def estimate_word_pairs(sources: Sequence[PairCounts]) -> CostTable:
    """Return -ln P(typed | intended) for the confusions of whole words in `sources`."""
    pair_counts: Counter[WordPair] = sum((source.running_text for source in sources), Counter())
    intended_counts: Counter[str] = Counter()
    for (_, intended), count in pair_counts.items():
        intended_counts[intended] += count
    isolated_pairs = {pair for source in sources for pair in source.isolated}
    right_words = {intended for _, intended in isolated_pairs} | intended_counts.keys()
    pair_counts.update(isolated_pairs)
    word_pairs: CostTable = {}
    for (typed, intended), count in sorted(pair_counts.items()):
        if typed != intended:
            cost = math.log((intended_counts[intended] + PAIR_PRIOR_COUNT) / count)
            if count == 1 and typed not in right_words and BOUNDARY not in typed + intended:
                cost = RARE_PAIR_COST  # the edit rules give a better estimate
            word_pairs.setdefault(typed, {})[intended] = round(max(cost, 0), 1)
    return word_pairs


def list_edit_rules(typed: str, intended: str) -> Iterator[WordPair]:
    """Yield the pairs of substrings of `typed` and `intended` around each run of edits."""
    typed, intended = BOUNDARY + typed + BOUNDARY, BOUNDARY + intended + BOUNDARY
    edits = [op for op in Levenshtein.opcodes(typed, intended) if op.tag != "equal"]
    for first_index, first in enumerate(edits):
        for last in edits[first_index : first_index + 3]:
            for left in range(MAX_CONTEXT + 1):
                for right in range(MAX_CONTEXT + 1):
                    if left > min(first.src_start, first.dest_start):
                        continue
                    typed_side = typed[first.src_start - left : last.src_end + right]
                    intended_side = intended[first.dest_start - left : last.dest_end + right]
                    if _is_valid_rule(typed_side, intended_side):
                        yield typed_side, intended_side


def _is_valid_rule(typed: str, intended: str) -> bool:
    """Return whether `typed` and `intended` differ and have equally many BOUNDARY characters.

    Each must also have 1 to MAX_SIDE_LENGTH characters.
    """
    return (
        0 < len(typed) <= MAX_SIDE_LENGTH
        and 0 < len(intended) <= MAX_SIDE_LENGTH
        and typed != intended
        and typed.count(BOUNDARY) == intended.count(BOUNDARY)
    )


def _list_substrings(word: str) -> Iterator[str]:
    for length in range(1, MAX_SIDE_LENGTH + 1):
        for start in range(len(word) - length + 1):
            yield word[start : start + length]
