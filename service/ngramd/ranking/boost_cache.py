"""A cache of what matching derives from a set of boosts, which callers send again and again."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar, cast
from weakref import WeakKeyDictionary

from ngramd.common.caching import BoundedCache
from ngramd.schema.limits import Limits
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.base import Tokenizer
from ngramd.vocabulary.vocabulary import Vocabulary

MAX_CACHE_BYTES = 64 << 20  # for each vocabulary; 1,000 names take about 2 MB
FIXED_BYTES = 16 << 10
BYTES_PER_TOKEN = 8  # of the vocabulary: its symbol, with and without `verbatim`
BYTES_PER_PHRASE_BYTE = 256  # an upper bound, with both automata and the variants in quotes

ValueT = TypeVar("ValueT")


class PreparedBoosts(dict[str, float]):
    """Boosts with the structures that one model derives from them, each built on first use."""

    def __init__(self, boosts: Mapping[str, float]) -> None:
        super().__init__(boosts)
        self._values: dict[tuple[object, bool], Any] = {}

    def get_derived(
        self, build: Callable[[Scorer, Self, bool], ValueT], scorer: Scorer, verbatim: bool
    ) -> ValueT:
        """Return `build(scorer, self, verbatim)`, which is called only once."""
        key = build, verbatim
        if key not in self._values:
            self._values[key] = build(scorer, self, verbatim)
        return cast(ValueT, self._values[key])


_BoostsKey: TypeAlias = tuple[tuple[str, ...], tuple[float, ...], Tokenizer, Limits]
_caches: WeakKeyDictionary[Vocabulary, BoundedCache[_BoostsKey, PreparedBoosts]] = (
    WeakKeyDictionary()
)


def prepare_boosts(scorer: Scorer, boosts: Mapping[str, float]) -> PreparedBoosts:
    """Return `boosts` for `scorer`, from a cache, so that repeated requests prepare them once."""
    if isinstance(boosts, PreparedBoosts):
        return boosts
    vocabulary = scorer.model.vocabulary
    cache = _caches.get(vocabulary)
    if cache is None:
        get_size = partial(_estimate_bytes, len(vocabulary))
        cache = _caches.setdefault(vocabulary, BoundedCache(MAX_CACHE_BYTES, get_size))
    key = tuple(boosts), tuple(boosts.values()), scorer.tokenizer, scorer.limits
    prepared = cache.get(key)
    if prepared is None:
        prepared = PreparedBoosts(boosts)
        cache.set(key, prepared)
    return prepared


def _estimate_bytes(vocabulary_size: int, _key: _BoostsKey, boosts: PreparedBoosts) -> int:
    text = " ".join(boosts)
    phrase_bytes = BYTES_PER_PHRASE_BYTE * len(text.encode(errors="surrogatepass"))
    return FIXED_BYTES + phrase_bytes + BYTES_PER_TOKEN * vocabulary_size
