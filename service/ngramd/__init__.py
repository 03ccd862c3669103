"""Train n-gram language models and score text with them."""

from importlib import import_module
from typing import TYPE_CHECKING

from ngramd.errors import (
    DataError,
    InputError,
    LimitError,
    ModelFormatError,
    NgramdError,
    NgramdWarning,
)

if TYPE_CHECKING:
    from ngramd.ctc_decoder import CtcDecoder
    from ngramd.decoding.ctc.label_files import read_ctc_labels
    from ngramd.filtering.corpus_filter import filter_corpus
    from ngramd.formats.recognizers.reader import read_lists
    from ngramd.mixture import Mixture, mix
    from ngramd.model import Model, load
    from ngramd.training.adapt import adapt
    from ngramd.training.convert import convert
    from ngramd.training.count import count
    from ngramd.training.error_model.train_errors import train_errors
    from ngramd.training.train import train

__all__ = [
    "CtcDecoder",
    "DataError",
    "InputError",
    "LimitError",
    "Mixture",
    "Model",
    "ModelFormatError",
    "NgramdError",
    "NgramdWarning",
    "adapt",
    "convert",
    "count",
    "filter_corpus",
    "load",
    "mix",
    "read_ctc_labels",
    "read_lists",
    "train",
    "train_errors",
]
_MODULES = {
    "adapt": "training.adapt",
    "convert": "training.convert",
    "count": "training.count",
    "train": "training.train",
    "filter_corpus": "filtering.corpus_filter",
    "train_errors": "training.error_model.train_errors",
    "read_ctc_labels": "decoding.ctc.label_files",
    "read_lists": "formats.recognizers.reader",
    "CtcDecoder": "ctc_decoder",
    "Mixture": "mixture",
    "mix": "mixture",
}


def _import_export(name: str) -> object:
    """Import and return the export `name`, lazily so that `ngramd --help` skips Numba."""
    if name in __all__:
        module = _MODULES.get(name, "model")
        return getattr(import_module(f"ngramd.{module}"), name)
    raise AttributeError(f"module 'ngramd' has no attribute {name!r}")


def __dir__() -> list[str]:
    """Return the module's names with the lazy exports, for `help` and tab completion."""
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or else a type checker would accept any misspelled name
    __getattr__ = _import_export
