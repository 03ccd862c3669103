"""`CtcDecoder`: CTC decoding of many utterances or streams with one set of labels and options."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Unpack

from numpy.typing import ArrayLike

from ngramd.base_model import BaseModel
from ngramd.common.parallel import Workers, count_available_cores
from ngramd.decoding.ctc.emissions import split_batch
from ngramd.decoding.ctc.prepared import PreparedDecoder
from ngramd.decoding.ctc.stream import CtcStream
from ngramd.errors import InputError
from ngramd.schema.ctc import DEFAULT_MAX_DELAY, CtcDecoding, CtcOptions, MaxDelay
from ngramd.schema.keywords import DecodeCtcKeywords, document_keywords, validate_keywords
from ngramd.schema.requests import PositiveInt
from ngramd.schema.validation import format_value, validate_value


class CtcDecoder:
    """A model with the labels and options of `decode_ctc`. Threads may share it.

    Each method also takes any of those options, for that call only.
    """

    @document_keywords(CtcOptions)
    def __init__(
        self,
        model: BaseModel,
        labels: Iterable[str] | Mapping[str, int],
        **options: Unpack[DecodeCtcKeywords],
    ) -> None:
        """Decode with `model`, a model or a mixture. `labels` names the columns of a frame."""
        if not isinstance(model, BaseModel):
            message = f"model must be a result of ngramd.load or mix, got {format_value(model)}."
            raise InputError(message, "model")
        self.model = model
        self._options = validate_keywords({**options, "labels": labels}, CtcOptions)
        self._keywords: dict[str, Any] = {name: getattr(self._options, name) for name in options}
        self.labels = self._options.get_label_names()
        self._prepared = PreparedDecoder(model._scorer, self._options)

    def __reduce__(self) -> tuple[object, tuple[BaseModel, list[str]]]:
        """Pickle only the arguments of the constructor."""
        return partial(CtcDecoder, **self._keywords), (self.model, self.labels)

    def replace_options(self, **options: Unpack[DecodeCtcKeywords]) -> "CtcDecoder":
        """Return a decoder in which `options` replace those of this one."""
        if not options:
            return self
        return CtcDecoder(self.model, self.labels, **{**self._keywords, **options})

    def decode(self, log_probs: ArrayLike, **options: Unpack[DecodeCtcKeywords]) -> CtcDecoding:
        """Return the best transcripts of `log_probs`, the frames x labels of one utterance."""
        decoder = self.replace_options(**options)
        return self.model.execute(lambda *_: decoder._prepared.decode(log_probs), decoder._options)

    def decode_batch(
        self,
        logits: ArrayLike | Iterable[ArrayLike],
        lengths: ArrayLike | None = None,
        *,
        threads: int | None = None,
        **options: Unpack[DecodeCtcKeywords],
    ) -> list[CtcDecoding]:
        """Return the result of `decode` for each utterance of `logits`, in order.

        `logits` is an array of utterances x frames x labels, or a list of arrays. `lengths` has the
        frame count of each without its padding. The default of `threads` is one for each core.
        """
        decoder = self.replace_options(**options)
        threads = validate_value(threads, PositiveInt | None, "threads")
        items = list(enumerate(split_batch(logits, lengths, self.labels)))
        threads = min(threads or count_available_cores(), len(items))
        if threads <= 1:
            return list(map(decoder._decode_item, items))
        return list(Workers(threads).map(decoder._decode_item, items))

    def create_stream(
        self, *, max_delay: int = DEFAULT_MAX_DELAY, **options: Unpack[DecodeCtcKeywords]
    ) -> CtcStream:
        """Return a stream, in which a word is stable at most `max_delay` frames after its end."""
        max_delay = validate_value(max_delay, MaxDelay, "max_delay")
        return CtcStream(self.replace_options(**options)._prepared, self.model.label, max_delay)

    def _decode_item(self, item: tuple[int, ArrayLike]) -> CtcDecoding:
        index, log_probs = item
        try:
            return self.decode(log_probs)
        except InputError as error:
            raise type(error)(f"logits[{index}]: {error}", "logits") from None
