"""Reading and writing model files: a model of some kind, its vocabulary and its tokenizer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ngramd.common.arrays import Array
from ngramd.errors import InputError, ModelFormatError
from ngramd.io.container import ModelFile, write_container
from ngramd.models.base import LoadableModel
from ngramd.models.neural.model import NeuralModel
from ngramd.models.ngram.model import NgramModel
from ngramd.models.stored_vocabulary import build_vocabulary_sections, read_vocabulary
from ngramd.models.suffix_array.model import SuffixArrayModel
from ngramd.schema.training import ModelKind
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.config import TokenizerConfig
from ngramd.tokenization.factory import load_tokenizer
from ngramd.vocabulary.vocabulary import Vocabulary

KINDS: dict[ModelKind, type[LoadableModel]] = {
    "ngram": NgramModel,
    "suffix-array": SuffixArrayModel,
    "neural": NeuralModel,
}
SUFFIX = ".ngram"


@dataclass(frozen=True)
class StoredModel:
    file: ModelFile
    tokenizer: Tokenizer
    language_model: LoadableModel

    def get_info_fields(self) -> dict[str, Any]:
        """Return every field of `ModelInfo` except `name`."""
        self.file.check_unchanged()
        return {
            "kind": self.file.metadata["kind"],
            "tokenizer": self.tokenizer.name,
            "case": self.tokenizer.case,
            "prose": self.tokenizer.prose,
            "vocabulary_size": len(self.language_model.vocabulary) - 1,  # `<s>` is never predicted
            "bytes": self.file.size,
            "fingerprint": self.file.fingerprint,
            **self.language_model.get_description()._asdict(),
        }

    def get_ngram_model(self) -> NgramModel:
        """Return `language_model`, or raise InputError if it is not of the ngram kind."""
        self.file.check_unchanged()
        if not isinstance(self.language_model, NgramModel):
            raise InputError(
                f"{self.file.path} is a {self.file.metadata['kind']} model, which stores no "
                'n-grams. Use a model that was trained with kind="ngram".',
                "source",
            )
        return self.language_model


def save_model(
    path: Path,
    kind: str,
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
    header: msgspec.Struct,
    arrays: dict[str, Array],
    max_size: int | None = None,
) -> int:
    """Write a model file to `path` unless it would exceed `max_size`, and return its size.

    The metadata is `kind`, the config of `tokenizer`, and `header`. The sections are those of
    `vocabulary`, and `arrays`.
    """
    arrays = build_vocabulary_sections(vocabulary) | arrays
    metadata = {"kind": kind, "tokenizer": tokenizer.config, "model": header}
    return write_container(path, metadata, arrays, max_size)


def open_model(path: Path) -> StoredModel:
    """Return the model in the file at `path`, after verifying its checksum."""
    return read_model(ModelFile(path))


def read_model(file: ModelFile) -> StoredModel:
    """Return the model in `file`, or raise ModelFormatError if its header is not supported."""
    vocabulary = read_vocabulary(file)
    try:
        tokenizer = load_tokenizer(msgspec.convert(file.metadata["tokenizer"], TokenizerConfig))
        kind = msgspec.convert(file.metadata["kind"], ModelKind)
        return StoredModel(file, tokenizer, KINDS[kind](file, vocabulary))
    except (KeyError, msgspec.ValidationError) as error:
        raise ModelFormatError(
            f"{file.path} uses a feature that this release lacks ({error}). Upgrade ngramd."
        ) from error
