"""The container of a model's arrays, which docs/file-format.md specifies."""

from ngramd.io.container.layout import ALIGNMENT, MAGIC, PREAMBLE, RECOVERY_HINT, is_container
from ngramd.io.container.mapping import DEBOUNCE_S
from ngramd.io.container.reader import ModelFile
from ngramd.io.container.writer import write_container

__all__ = [
    "ALIGNMENT",
    "DEBOUNCE_S",
    "MAGIC",
    "PREAMBLE",
    "RECOVERY_HINT",
    "ModelFile",
    "is_container",
    "write_container",
]
