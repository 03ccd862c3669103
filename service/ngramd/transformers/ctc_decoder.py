"""A CTC decoder with pyctcdecode's methods, which the speech recognition pipeline calls."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias, cast

from msgspec import Meta
from numpy.typing import ArrayLike

from ngramd.base_model import BaseModel, StrPath
from ngramd.ctc_decoder import CtcDecoder
from ngramd.errors import InputError
from ngramd.kenlm import open_model_file
from ngramd.schema.ctc import CtcDecoding
from ngramd.schema.requests import MAX_WEIGHT, Weight
from ngramd.schema.validation import validate_path, validate_value

DEFAULT_TOP_K = 10
DEFAULT_HOTWORD_WEIGHT = 10.0  # as in pyctcdecode
_RENAMED_OPTIONS = {"alpha": "lm_weight", "beta": "word_bonus", "beam_width": "beam"}
# They trade accuracy for speed in pyctcdecode. This search has thresholds of its own.
_UNUSED_OPTIONS = "token_min_logp", "prune_history"

WordFrames: TypeAlias = list[tuple[str, tuple[int, int]]]
_PruneLogProb = Annotated[float, Meta(ge=-MAX_WEIGHT, lt=0)]


class Beam(NamedTuple):
    """A transcript, with the items of pyctcdecode's tuple in their order."""

    text: str
    last_lm_state: None
    text_frames: WordFrames  # the end frame is exclusive
    logit_score: float
    lm_score: float | None  # the total, as in pyctcdecode


class PipelineCtcDecoder:
    """The `decoder` of a pipeline. Its methods take the options of `create_ctc_decoder`."""

    def __init__(self, decoder: CtcDecoder) -> None:
        self.decoder = decoder

    def decode_beams(self, logits: ArrayLike, **options: Any) -> list[Beam]:
        """Return the best transcripts of `logits`, the frames x labels of one utterance."""
        return _list_beams(self.decoder.decode(logits, **_translate_options(options)))

    def decode(self, logits: ArrayLike, **options: Any) -> str:
        """Return the best text of `logits`."""
        return self.decode_beams(logits, **{"top_k": 1, **options})[0].text

    def decode_batch(
        self, pool: object, logits_list: Iterable[ArrayLike], **options: Any
    ) -> list[str]:
        """Return the best text of each of `logits_list`. It uses threads instead of `pool`."""
        options = _translate_options({"top_k": 1, **options})
        results = self.decoder.decode_batch(logits_list, **options)
        return [result.ranking[0].text for result in results]


def create_ctc_decoder(
    model: BaseModel | StrPath, labels: Any, **options: Any
) -> PipelineCtcDecoder:
    """Return a replacement for the result of pyctcdecode's `build_ctcdecoder`.

    `model` is a model, a mixture, or the path of a .ngram, ARPA or KenLM file. `labels` are those
    of `decode_ctc`, or a tokenizer or a processor of Transformers. `options` are those of
    `decode_ctc`, or pyctcdecode's `alpha`, `beta`, `beam_width`, `beam_prune_logp`, `hotwords` and
    `hotword_weight`.
    """
    if not isinstance(model, BaseModel):
        if not isinstance(model, str | os.PathLike):
            message = "model must be a loaded model or a path. Pass it before labels."
            raise InputError(message, "model")
        model = open_model_file(Path(validate_path(model, "model")))
    options = {"top_k": DEFAULT_TOP_K, **_translate_options(options)}
    tokenizer = getattr(labels, "tokenizer", labels)
    if hasattr(tokenizer, "get_vocab"):
        labels = _read_tokenizer_labels(tokenizer)
    return PipelineCtcDecoder(CtcDecoder(model, labels, **options))


def _read_tokenizer_labels(tokenizer: Any) -> dict[str, int]:
    """Return the columns of `tokenizer` by label, with a space for its word delimiter."""
    delimiter = getattr(tokenizer, "word_delimiter_token", None)
    columns: dict[str, int] = dict(tokenizer.get_vocab())
    if delimiter in columns and " " not in columns:
        columns[" "] = columns.pop(delimiter)
    return columns


def _translate_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with those of pyctcdecode replaced by those of `decode_ctc`."""
    remaining = {name: value for name, value in options.items() if name not in _UNUSED_OPTIONS}
    translated = {
        new_name: value
        for name, new_name in _RENAMED_OPTIONS.items()
        if (value := remaining.pop(name, None)) is not None
    }
    if (log_prob := remaining.pop("beam_prune_logp", None)) is not None:
        translated["beam_threshold"] = -validate_value(log_prob, _PruneLogProb, "beam_prune_logp")
    weight = remaining.pop("hotword_weight", DEFAULT_HOTWORD_WEIGHT)
    if (hotwords := remaining.pop("hotwords", None)) is not None:
        phrases = filter(str.strip, validate_value(hotwords, list[str], "hotwords"))
        weight = validate_value(weight, Weight, "hotword_weight")
        translated["boosts"] = dict.fromkeys(phrases, weight)
    for name in translated.keys() & remaining.keys():
        raise InputError(f"{name} is also set under its name in pyctcdecode. Pass only one.", name)
    return remaining | translated


def _list_beams(decoding: CtcDecoding) -> list[Beam]:
    return [
        Beam(
            transcript.text,
            None,
            [
                (word.text, cast(tuple[int, int], (word.start, word.end)))
                for word in transcript.words
            ],
            transcript.score,
            transcript.total,
        )
        for transcript in decoding.ranking
    ]
