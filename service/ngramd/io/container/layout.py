"""The preamble and the header of a container."""

import struct
from pathlib import Path
from typing import Any

import msgspec

from ngramd.io.format_detection import starts_with

MAGIC = b"\x89ngramd\n"
FORMAT_VERSION = 1
# Magic, format version, file size, header size, and a checksum of all the bytes that follow.
PREAMBLE = struct.Struct("<8sQQQ16s")
ALIGNMENT = 64  # a cache line
RECOVERY_HINT = 'Copy it again, or rebuild it with "ngramd train" or "ngramd convert".'


class Section(msgspec.Struct):
    offset: int = msgspec.field(name="offset")  # from the first aligned byte after the header
    dtype: str = msgspec.field(name="dtype")
    shape: tuple[int, ...] = msgspec.field(name="shape")


class Header(msgspec.Struct):
    metadata: dict[str, Any] = msgspec.field(name="metadata")
    sections: dict[str, Section] = msgspec.field(name="sections")


def align_size(size: int) -> int:
    return size + -size % ALIGNMENT


def is_container(path: Path) -> bool:
    """Return whether `path` is a regular file that starts with the container's magic bytes."""
    return starts_with(path, MAGIC)
