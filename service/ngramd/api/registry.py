"""The models being served, by name."""

import math
import mmap
from collections.abc import Iterable, Iterator
from functools import lru_cache

from werkzeug.exceptions import NotFound, ServiceUnavailable

from ngramd.api.endpoints import Endpoint
from ngramd.api.scheduling import get_cost_factor
from ngramd.api.usage import MIXTURE_NAME
from ngramd.cache.cached_model import Cache, ModelCache, PredictionCachingModel, ScoreCachingModel
from ngramd.errors import InputError
from ngramd.mixture import Mixture
from ngramd.model import Model
from ngramd.models.mixture import MergedVocabulary
from ngramd.schema.limits import Limits
from ngramd.schema.requests import Request
from ngramd.schema.results import ModelName

MERGED_VOCABULARY_CACHE_SIZE = 8


class ServedModel:
    """One model file, with the server's limits and cache."""

    def __init__(self, model: Model, limits: Limits, cache: Cache | None) -> None:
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

    def check_file(self) -> int:
        """Return the number of times that the mapped file was verified, or raise 503.

        A result is valid if this number is the same before and after it is computed.
        """
        try:
            if self.file.is_intact() and not self.is_superseded:
                return self.file.verification_count
            reason = "was overwritten"
        except OSError as error:
            reason = f"is unreadable ({error.strerror})"
        raise ServiceUnavailable(
            f"The file of the model {self.name!r} {reason}. The model is served again once its "
            "path holds a valid file.",
            retry_after=1,
        )


class ServedMixture:
    """A mixture of served models with one request's weights. Its results are not cached."""

    name = MIXTURE_NAME

    def __init__(self, components: tuple[ServedModel, ...], mixture: Mixture) -> None:
        self._components, self._mixture = components, mixture
        self.fingerprint = ", ".join(component.fingerprint for component in components)

    def select_model(self, endpoint: Endpoint, request: Request) -> Mixture:
        return self._mixture

    def check_file(self) -> int:
        return sum(component.check_file() for component in self._components)


def merge_vocabularies(components: tuple[ServedModel, ...]) -> MergedVocabulary:
    for component in components:
        component.check_file()
    return Mixture([component.model for component in components]).union


def has_context(request: Request) -> bool:
    items = getattr(request, "texts", None) or ()
    return any(getattr(item, "context", None) is not None for item in (request, *items))


class ModelRegistry:
    """The served models, indexed by name.

    A request looks up its model once, and uses it even if it is replaced meanwhile.
    """

    def __init__(self, models: Iterable[Model], limits: Limits, cache: Cache | None) -> None:
        self._models: dict[str, ServedModel] = {}
        self._limits, self._cache = limits, cache
        self._draining_flag = mmap.mmap(-1, 1)  # shared with forked processes
        self._merge_vocabularies = lru_cache(MERGED_VOCABULARY_CACHE_SIZE)(merge_vocabularies)
        for model in models:
            if not model.name.isprintable():
                raise InputError(f"{model.name!a} cannot be a model's name. Rename its file.")
            if model.name in self._models:
                raise InputError(
                    f"Two models are named {model.name!r}. A model is served under its file's "
                    "stem, so rename one of the files."
                )
            self._models[model.name] = ServedModel(model, limits, cache)
        if not self._models:
            raise InputError("There is no model to serve. Name a file: ngramd serve MODEL.ngram")
        self._default_name = next(iter(self._models))

    def __iter__(self) -> Iterator[ServedModel]:
        return iter(self._models.values())

    def replace_model(self, model: Model) -> None:
        """Serve `model` instead of the model with the same name."""
        self._models[model.name] = ServedModel(model, self._limits, self._cache)
        self._merge_vocabularies.cache_clear()  # or else the old file would stay mapped

    def start_draining(self) -> None:
        """Make `check_readiness` fail in this process and in all its forks."""
        self._draining_flag[0] = 1

    def check_readiness(self) -> None:
        """Raise 503 if the server is draining, or if any model cannot be served."""
        if self._draining_flag[0]:
            raise ServiceUnavailable("The server is shutting down.", retry_after=1)
        for served in self:
            served.check_file()

    def get_model(self, name: str | None) -> ServedModel:
        """Return the model called `name`, or the first model if `name` is None."""
        served = self._models.get(self._default_name if name is None else name)
        if served is None:
            raise NotFound(f"There is no such model. The models are: {', '.join(self._models)}.")
        return served

    def get_cost_factor(self, model: ModelName | None) -> float:
        """Return the cost factor of `model`; infinity for a mixture, which merges vocabularies."""
        return math.inf if isinstance(model, dict) else self.get_model(model).cost_factor

    def resolve_model(self, model: ModelName | None) -> ServedModel | ServedMixture:
        """Return the served model named `model`, or a mixture if `model` maps names to weights."""
        if not isinstance(model, dict):
            return self.get_model(model)
        names = sorted(model)  # so that ids, and hence samples, do not depend on the order sent
        components = tuple(map(self.get_model, names))
        mixture = Mixture(
            [component.model for component in components],
            [model[name] for name in names],
            self._limits,
            self._merge_vocabularies(components),
        )
        return ServedMixture(components, mixture)
