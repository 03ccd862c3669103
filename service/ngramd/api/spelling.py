"""The dictionaries and the error model of each served model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from ngramd.base_model import StrPath
from ngramd.errors import InputError
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.dictionary_selection import resolve_dictionaries
from ngramd.spelling.error_model import ErrorModel, resolve_error_model

ValueT = TypeVar("ValueT")
# Each is the value for all models, or a mapping from a model's name to its value.
ErrorModelOption: TypeAlias = StrPath | Mapping[str, StrPath] | None
DictionariesOption: TypeAlias = Sequence[StrPath] | Mapping[str, Sequence[StrPath]] | None


class SpellingResources(NamedTuple):
    """The keyword arguments of the spelling operations. The defaults are the built-in ones."""

    error_model: ErrorModel | None = None
    dictionaries: tuple[Dictionary, ...] = ()


def load_spelling_resources(
    model_names: Sequence[str], error_model: ErrorModelOption, dictionaries: DictionariesOption
) -> dict[str, SpellingResources]:
    """Return the loaded `error_model` and `dictionaries` of each of `model_names`."""
    error_model_paths = _assign_to_models(error_model, model_names, "error_model")
    dictionary_paths = _assign_to_models(dictionaries, model_names, "dictionaries")
    return {
        name: SpellingResources(
            resolve_error_model(error_model_paths.get(name)),
            resolve_dictionaries(dictionary_paths.get(name)),
        )
        for name in model_names
    }


def mix_spelling_resources(
    components: Iterable[SpellingResources], weights: Iterable[float]
) -> SpellingResources:
    """Return the dictionaries of all weighted `components`, and the heaviest one's error model."""
    weighted = [pair for pair in zip(components, weights, strict=True) if pair[1] > 0]
    heaviest, _ = max(weighted, key=lambda pair: pair[1])
    dictionaries = (item for component, _ in weighted for item in component.dictionaries)
    return SpellingResources(heaviest.error_model, tuple(dict.fromkeys(dictionaries)))


def _assign_to_models(
    option: ValueT | Mapping[str, ValueT], model_names: Sequence[str], parameter: str
) -> Mapping[str, ValueT]:
    if not isinstance(option, Mapping):
        return dict.fromkeys(model_names, option)
    for name in option:
        if name not in model_names:
            raise InputError(
                f"{parameter} names the model {name!r}, which is not served. The models are: "
                f"{', '.join(model_names)}.",
                parameter,
            )
    return option
