"""The models being served, by name."""

import math
import mmap
from collections.abc import Iterable, Iterator

from werkzeug.exceptions import NotFound, ServiceUnavailable

from ngramd.api.endpoints import Endpoint
from ngramd.api.scheduling import get_cost_factor
from ngramd.api.spelling import (
    DictionariesOption,
    ErrorModelOption,
    SpellingResources,
    load_spelling_resources,
    mix_spelling_resources,
)
from ngramd.api.usage import MIXTURE_NAME
from ngramd.cache.cached_model import Cache, ModelCache, PredictionCachingModel, ScoreCachingModel
from ngramd.common.caching import ENTRY_OVERHEAD_BYTES, estimate_bytes, memoize
from ngramd.errors import InputError
from ngramd.mixture import Mixture
from ngramd.model import Model
from ngramd.models.mixture import MergedVocabulary
from ngramd.schema.limits import Limits
from ngramd.schema.requests import Request
from ngramd.schema.results import ModelInfo, ModelName

MIN_MERGED_CACHE_BYTES = 2**27
# A merged vocabulary also keeps alive what operations derive from it, such as CTC lexicons.
MIN_MERGED_VOCABULARY_BYTES = 2**24
CORRECTOR_SIZE_FACTOR = 4  # a mixture with its correction index, relative to its vocabulary
ID_MAP_BYTES_PER_WORD = 12  # of the merged vocabulary, for each component


class ServedModel:
    """One model file, with the server's limits and cache, and its own spelling resources."""

    def __init__(
        self, model: Model, limits: Limits, cache: Cache | None, spelling: SpellingResources
    ) -> None:
        self.spelling = spelling
        self.model, self.name, self.fingerprint = model, model.name, model.info.fingerprint
        self.file = model.stored.file
        self.cost_factor = get_cost_factor(model)
        self.is_superseded = False  # by a newer file that this process cannot load
        stored, inner = model.stored, model.language_model
        self._uncached = Model(stored, inner, limits)
        self._prediction_cached = self._score_cached = self._uncached
        if cache and cache.policy != "off":
            entries = ModelCache(cache, self.fingerprint, self.file.has_changed)
            self._prediction_cached = Model(stored, PredictionCachingModel(inner, entries), limits)
            if cache.policy == "always" or inner.token_cost > 1:
                self._score_cached = Model(stored, ScoreCachingModel(inner, entries), limits)

    def select_model(self, endpoint: Endpoint, request: Request) -> Model:
        """Return the model, wrapped in the cache if the policy covers `endpoint` and `request`."""
        if endpoint.cached_calls == "predictions":
            return self._prediction_cached
        if self._score_cached is self._uncached or not endpoint.cached_calls:
            return self._uncached
        return self._score_cached if has_context(request) else self._uncached

    @property
    def verification_count(self) -> int:
        """The number of times that the mapped file was verified.

        A result is valid if `check_file` returns the number from before it was computed.
        """
        return self.file.verification_count

    def check_file(self) -> int:
        """Return `verification_count` if the mapped file is intact, or else raise 503."""
        try:
            if self.file.is_intact() and not self.is_superseded:
                return self.file.verification_count
            reason = "was overwritten"
        except OSError as error:
            reason = f"is unreadable ({error.strerror})"
        raise make_unavailable_error(self.name, reason)


def make_unavailable_error(model_name: str, reason: str) -> ServiceUnavailable:
    return ServiceUnavailable(
        f"The file of the model {model_name!r} {reason}. The model is served again once its path "
        "holds a valid file.",
        retry_after=1,
    )


class ServedMixture:
    """A mixture of served models with one request's weights. Its results are not cached."""

    name = MIXTURE_NAME

    def __init__(self, components: tuple[ServedModel, ...], mixture: Mixture) -> None:
        self._components, self._mixture = components, mixture
        self.fingerprint = ", ".join(component.fingerprint for component in components)

    @property
    def spelling(self) -> SpellingResources:
        resources = (component.spelling for component in self._components)
        return mix_spelling_resources(resources, self._mixture.weights.values())

    def select_model(self, endpoint: Endpoint, request: Request) -> Mixture:
        return self._mixture

    @property
    def verification_count(self) -> int:
        return sum(component.verification_count for component in self._components)

    def check_file(self) -> int:
        return sum(component.check_file() for component in self._components)


def merge_vocabularies(components: tuple[ServedModel, ...]) -> MergedVocabulary:
    for component in components:
        component.check_file()
    return Mixture([component.model for component in components]).union


def estimate_merged_bytes(components: Iterable[ServedModel]) -> int:
    """Return an upper bound on the memory of the merged vocabulary of `components`."""
    vocabularies = [component.model.language_model.vocabulary for component in components]
    table_bytes = sum(estimate_bytes(vocabulary.hash_table) for vocabulary in vocabularies)
    id_map_bytes = ID_MAP_BYTES_PER_WORD * len(vocabularies) * sum(map(len, vocabularies))
    return max(table_bytes + id_map_bytes, MIN_MERGED_VOCABULARY_BYTES)


def has_context(request: Request) -> bool:
    items = getattr(request, "texts", None) or ()
    return any(getattr(item, "context", None) is not None for item in (request, *items))


class ModelRegistry:
    """The served models, indexed by name.

    A request looks up its model once, and uses it even if it is replaced meanwhile.
    """

    def __init__(
        self,
        models: Iterable[Model],
        limits: Limits,
        cache: Cache | None,
        error_model: ErrorModelOption = None,
        dictionaries: DictionariesOption = None,
    ) -> None:
        models = list(models)
        self.infos: dict[str, ModelInfo] = {}  # including those of closed models
        self._models: dict[str, ServedModel] = {}
        self._limits, self._cache = limits, cache
        self._draining_flag = mmap.mmap(-1, 1)  # shared with forked processes
        for model in models:
            if not model.name.isprintable():
                raise InputError(f"{model.name!a} cannot be a model's name. Rename its file.")
            if model.name in self.infos:
                raise InputError(
                    f"Two models are named {model.name!r}. A model is served under its file's "
                    "stem, so rename one of the files."
                )
            self.infos[model.name] = model.info
        if not models:
            raise InputError("There is no model to serve. Name a file: ngramd serve MODEL.ngram")
        self._default_name = models[0].name
        self._spelling = load_spelling_resources(list(self.infos), error_model, dictionaries)
        for model in models:
            self.replace_model(self.wrap_model(model))

    def __iter__(self) -> Iterator[ServedModel]:
        """Return an iterator over the models that are not closed."""
        return iter(list(self._models.values()))

    def wrap_model(self, model: Model) -> ServedModel:
        """Return `model` with the limits, the cache and the spelling resources of its name."""
        return ServedModel(model, self._limits, self._cache, self._spelling[model.name])

    def replace_model(self, served: ServedModel) -> ServedModel | None:
        """Serve `served` instead of the model with the same name, and return that one if open."""
        previous = self._models.get(served.name)
        self._models[served.name] = served
        self.infos[served.name] = served.model.info
        self._reset_merge_cache()
        return previous

    def close_model(self, name: str) -> ServedModel | None:
        """Respond with 503 for the model `name` until it is replaced. Return it if it was open."""
        previous = self._models.pop(name, None)
        if previous:
            self._reset_merge_cache()
        return previous

    def _reset_merge_cache(self) -> None:
        """Drop the mixtures and merged vocabularies, which keep their models' files mapped.

        Each new cache has the capacity for any one mixture, or each of its requests would merge.
        """
        max_bytes = max(2 * estimate_merged_bytes(self), MIN_MERGED_CACHE_BYTES)
        self._merge_vocabularies = memoize(
            max_bytes, lambda arguments, _: estimate_merged_bytes(arguments[0])
        )(merge_vocabularies)
        self._get_spelling_mixture = memoize(
            max_bytes * CORRECTOR_SIZE_FACTOR // 2 + ENTRY_OVERHEAD_BYTES,
            lambda arguments, _: CORRECTOR_SIZE_FACTOR * estimate_merged_bytes(arguments[0]),
        )(self._create_mixture)

    def start_draining(self) -> None:
        """Make `check_readiness` fail in this process and in all its forks."""
        self._draining_flag[0] = 1

    def check_readiness(self) -> None:
        """Raise 503 if the server is draining, or if any model cannot be served."""
        if self._draining_flag[0]:
            raise ServiceUnavailable("The server is shutting down.", retry_after=1)
        for name in self.infos:
            self.get_model(name).check_file()

    def get_model(self, name: str | None) -> ServedModel:
        """Return the model called `name`, or the first model if `name` is None."""
        name = self._default_name if name is None else name
        served = self._models.get(name)
        if served is None:
            raise make_unavailable_error(self.get_info(name).name, "was overwritten")
        return served

    def get_info(self, name: str) -> ModelInfo:
        if name not in self.infos:
            raise NotFound(f"There is no such model. The models are: {', '.join(self.infos)}.")
        return self.infos[name]

    def get_cost_factor(self, model: ModelName | None) -> float:
        """Return the cost factor of `model`; infinity for a mixture, which merges vocabularies."""
        return math.inf if isinstance(model, dict) else self.get_model(model).cost_factor

    def resolve_model(
        self, model: ModelName | None, is_spelling: bool = False
    ) -> ServedModel | ServedMixture:
        """Return the served model named `model`, or a mixture if `model` maps names to weights.

        If `is_spelling` is true, the mixture is cached: its correction index is slow to build.
        """
        if not isinstance(model, dict):
            return self.get_model(model)
        names = sorted(model)  # so that ids, and hence samples, do not depend on the order sent
        get_mixture = self._get_spelling_mixture if is_spelling else self._create_mixture
        return get_mixture(tuple(map(self.get_model, names)), tuple(model[name] for name in names))

    def _create_mixture(
        self, components: tuple[ServedModel, ...], weights: tuple[float, ...]
    ) -> ServedMixture:
        models = [component.model for component in components]
        union = self._merge_vocabularies(components)
        return ServedMixture(components, Mixture(models, weights, self._limits, union))
