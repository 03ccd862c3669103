"""Linear mixtures of loaded models."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

import numpy as np

from ngramd.base_model import BaseModel, StrPath
from ngramd.common.arrays import Float64Array
from ngramd.errors import InputError
from ngramd.formats.records.texts import attach_options, read_evaluation_texts
from ngramd.model import Model
from ngramd.models.mixture import MergedVocabulary, MixtureModel
from ngramd.schema.file_keywords import RecordKeywords
from ngramd.schema.keywords import document_keywords
from ngramd.schema.limits import Limits
from ngramd.schema.records import RecordOptions
from ngramd.schema.requests import Weight
from ngramd.schema.validation import is_collection, validate_path, validate_struct, validate_value
from ngramd.scoring.interpolation import fit_weights
from ngramd.tokenization.base import Tokenizer

FREQUENT_WORD_COUNT = 100


class Mixture(BaseModel):
    """A per-token linear interpolation of models, over the union of their vocabularies."""

    def __init__(
        self,
        models: Iterable["Model | Mixture"],
        weights: Iterable[float] | None = None,
        limits: Limits | None = None,
        union: MergedVocabulary | None = None,
    ) -> None:
        """Mix `models` with `weights`, or uniformly if `weights` is None.

        A mixture among `models` is replaced by its own models, with their weights multiplied.
        `union` is that of an earlier mixture of the same `models`, to avoid rebuilding it.
        """
        self.models, self._member_weights = _flatten_members(models)
        _check_distributions(self.models)
        self.tokenizer = _select_tokenizer(self.models)
        outer_weights = _normalize_weights(weights, len(self._member_weights))
        flat_weights = (outer_weights @ self._member_weights).tolist()
        names = [model.name for model in self.models]
        self.weights: dict[str, float] = dict(zip(names, flat_weights, strict=True))
        if union is None:
            _check_case(self.models, self.tokenizer)
        self.union = union or MergedVocabulary([model.language_model for model in self.models])
        mixture = MixtureModel(self.union, flat_weights)
        super().__init__(self.weights, mixture, self.tokenizer, limits)

    def __repr__(self) -> str:
        return f"<ngramd.Mixture {self.weights}>"

    def __reduce__(self) -> tuple[object, tuple[list[Model], list[float]]]:
        return Mixture, (self.models, list(self.weights.values()))


@document_keywords(RecordOptions)
def mix(
    models: Iterable[Model | Mixture],
    weights: Iterable[float] | None = None,
    *,
    heldout: StrPath | Iterable[StrPath] | None = None,
    **options: Unpack[RecordKeywords],
) -> Mixture:
    """Return the mixture of `models`, weighted by `weights`, fitted to `heldout`, or uniform.

    `weights` are normalized to sum to 1. `heldout` is a file, a directory, or an iterable of lines
    or paths. For models of prose it is read by paragraphs. `options` apply to `heldout`.
    """
    if weights is not None and heldout is not None:
        raise InputError("weights and heldout are mutually exclusive. Pass one.", "heldout")
    record_options = validate_struct(options, RecordOptions)
    members = validate_value(models, list[Any], "models")
    mixture = Mixture(members, weights)
    if heldout is None:
        if record_options != RecordOptions():
            raise InputError(f"heldout is required with {', '.join(options)}.", "heldout")
        return mixture
    if not is_collection(heldout):
        heldout = validate_path(heldout, "heldout")
    texts = read_evaluation_texts(attach_options(heldout, record_options), mixture.tokenizer.prose)
    fitted_weights = fit_weights(mixture._scorer, mixture.union, mixture._member_weights, texts)
    return Mixture(members, fitted_weights, union=mixture.union)


def _normalize_weights(weights: Iterable[float] | None, model_count: int) -> Float64Array:
    """Return `weights` scaled to sum to 1, or `model_count` equal weights if it is None."""
    if weights is None:
        return np.full(model_count, 1 / model_count)
    values: list[float] = validate_value(weights, list[Weight], "weights")
    if len(values) != model_count:
        raise InputError(
            f"weights must have one value per model: expected {model_count}, got {len(values)}.",
            "model",
        )
    if min(values) < 0 or not any(values):
        message = f"weights must be non-negative with a positive sum, got {values}."
        raise InputError(message, "model")
    return np.array([value / math.fsum(values) for value in values])


def _flatten_members(members: object) -> tuple[list[Model], Float64Array]:
    """Return the distinct models in `members`, and a members x models matrix of their weights."""
    member_list: list[Any] = validate_value(members, list[Any], "models")
    if not member_list or not all(isinstance(member, Model | Mixture) for member in member_list):
        raise InputError("models must be one or more loaded models or mixtures.", "model")
    models: dict[str, Model] = {}
    direct_names = [member.name for member in member_list if isinstance(member, Model)]
    rows = []
    for member in member_list:
        for model in member.models if isinstance(member, Mixture) else [member]:
            other = models.setdefault(model.name, model)
            is_same = other is model or other.info.fingerprint == model.info.fingerprint
            if not is_same or direct_names.count(model.name) > 1:
                raise InputError("Two of the models have the same name. Rename one file.", "model")
        rows.append(member.weights if isinstance(member, Mixture) else {member.name: 1.0})
    return list(models.values()), np.array([[row.get(name, 0) for name in models] for row in rows])


def _check_distributions(models: Sequence[Model]) -> None:
    """Raise an InputError unless each of `models` gives a distribution after every context."""
    for model in models:
        if not (model.language_model.normalized and model.language_model.smoothed):
            raise InputError(
                f"{model.name} uses {model.info.smoothing}, which does not give a distribution "
                "after every context, so it cannot be mixed. Train it with kneser-ney.",
                "model",
            )


def _select_tokenizer(models: Sequence[Model]) -> Tokenizer:
    """Return the tokenizer that is compatible with all `models`, or raise an InputError.

    A `whitespace` model was trained on tokenized text, so it accepts another tokenizer's words.
    """
    main = next((model for model in models if not model.stored.tokenizer.expects_tokens), models[0])
    tokenizer = main.stored.tokenizer
    splits_words = tokenizer.has_word_units and not tokenizer.expects_tokens
    for model in models:
        model_tokenizer = model.stored.tokenizer
        accepts_words = model_tokenizer.expects_tokens and model_tokenizer.case in (
            "keep",
            tokenizer.case,
        )
        if model_tokenizer != tokenizer and not (splits_words and accepts_words):
            raise InputError(
                f"{main.name} and {model.name} have different tokenizers, so they cannot be "
                "mixed. Train them with the same tokenizer, case and prose options.",
                "model",
            )
    return tokenizer


def _check_case(models: Sequence[Model], tokenizer: Tokenizer) -> None:
    """Raise an InputError if the case of `tokenizer` is incompatible with one of `models`.

    That is, if normalization changes over half of its FREQUENT_WORD_COUNT most probable words.
    """
    for model in models:
        if model.stored.tokenizer != tokenizer:
            language_model = model.language_model
            state = language_model.get_start_state(False)
            ids = language_model.predict_top_k(state, FREQUENT_WORD_COUNT).ids
            words = language_model.vocabulary.get_words(ids.tolist())
            changed_words = [word for word in words if tokenizer.normalize_text(word) != word]
            if 2 * len(changed_words) > len(words):
                raise InputError(
                    f"{model.name} has words such as {changed_words[0]!r:.40}, which the other "
                    f'model\'s tokenizer, with case="{tokenizer.case}", never produces. Train them '
                    "with the same case.",
                    "model",
                )
