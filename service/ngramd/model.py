"""A loaded model file: `Model` and `load`."""

from contextlib import suppress
from pathlib import Path

import msgspec

from ngramd.base_model import BaseModel, StrPath
from ngramd.common.locking import cached_property
from ngramd.decoding.ctc.decoder import compile_ctc_kernels
from ngramd.errors import InputError, ModelFormatError
from ngramd.models.base import LanguageModel
from ngramd.models.loader import StoredModel, open_model
from ngramd.schema.limits import Limits
from ngramd.schema.results import (
    Measure,
    ModelInfo,
)
from ngramd.schema.validation import validate_path
from ngramd.vocabulary.vocabulary import Vocabulary

__all__ = ["BaseModel", "Model", "StrPath", "load"]


class Model(BaseModel):
    """A loaded model file."""

    def __init__(
        self,
        stored: StoredModel,
        language_model: LanguageModel | None = None,
        limits: Limits | None = None,
    ) -> None:
        """Wrap the open model `stored`, and enforce `limits` on each request.

        `language_model`, such as a caching wrapper, replaces `stored.language_model` if it is set.
        """
        if not isinstance(stored, StoredModel):
            raise InputError("stored must be an open model. Call ngramd.load(path).", "stored")
        self.stored, self.name = stored, stored.file.path.stem
        self.path = stored.file.path.absolute()  # before the working directory changes
        language_model = language_model or stored.language_model
        super().__init__(self.name, language_model, stored.tokenizer, limits)

    def __repr__(self) -> str:
        return f"<ngramd.Model {self.name!r}, order {self.info.order or 'unbounded'}>"

    def __reduce__(self) -> tuple[object, tuple[Path, str]]:
        """Pickle only the path and the fingerprint; unpickling memory-maps the file again."""
        return _unpickle_model, (self.path, self.info.fingerprint)

    @cached_property
    def info(self) -> ModelInfo:
        """The model's name, kind, order, size and fingerprint."""
        return msgspec.convert({"name": self.name, **self.stored.get_info_fields()}, ModelInfo)

    def warm_up(self) -> None:
        """Load or compile every kernel that a request can need, so that no request waits."""
        model = Model(self.stored)
        measure: Measure = "perplexity" if self.language_model.normalized else "log_probability"
        model.explain("É a", measure=measure, context="a")
        model.rank(["É a"], context="a", following="a", boosts={"É a": 1.0}, details=True)
        model.rank(["a", "zqxjk"], history="a", selection="mbr", boosts={"zqxjk": 1.0})
        model.decode([["a", ""], ["a"]], top_k=2)
        compile_ctc_kernels(model._scorer)
        model.rank(["a"])
        model.next("a", prefix="a")
        model.next("a")
        with suppress(InputError):  # an unsmoothed model may have no token to sample
            model.generate(max_tokens=2, seed=0)
            model.generate(max_tokens=5, seed=0, top_p=0.5)
            model.generate(max_tokens=5, seed=0, top_k=2)
        with suppress(InputError):  # only a suffix array counts
            model.count("a")
        Vocabulary.from_text(b"a")  # as a mixture does for its merged vocabulary


def load(path: StrPath) -> Model:
    """Return the model in the file `path`, memory-mapped after its checksum is verified."""
    return Model(open_model(Path(validate_path(path, "path"))))


def _unpickle_model(path: Path, fingerprint: str) -> Model:
    """Return the model at `path`; raise ModelFormatError unless it has `fingerprint`."""
    model = load(path)
    if model.info.fingerprint != fingerprint:
        raise ModelFormatError(
            f"{path} is not the model that was pickled: expected the fingerprint {fingerprint}, "
            f"got {model.info.fingerprint}. Restore the file, or load and pickle the new model."
        )
    return model
