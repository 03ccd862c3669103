"""A loaded model file: `Model` and `load`."""

from pathlib import Path

import msgspec

from ngramd.base_model import BaseModel, StrPath
from ngramd.common.locking import cached_property
from ngramd.errors import InputError, ModelFormatError
from ngramd.models.base import LanguageModel
from ngramd.models.loader import StoredModel, open_model
from ngramd.schema.limits import Limits
from ngramd.schema.results import ModelInfo
from ngramd.schema.validation import validate_path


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
        stored.file.check_unchanged()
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
