"""Reading the metadata and the sections of a container."""

import math
from pathlib import Path

import msgspec
import numpy as np

from ngramd.common.arrays import Array, Int64Array, UInt8Array
from ngramd.io.container.layout import ALIGNMENT, PREAMBLE, Header, align_size
from ngramd.io.container.mapping import MappedFile


class ModelFile(MappedFile):
    """A verified container, whose sections are read-only views of `memory`."""

    def __init__(self, path: Path, volatile: bool = False) -> None:
        super().__init__(path, volatile)
        try:
            header = msgspec.json.decode(self._header_bytes, type=Header)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self.make_corruption_error("its header is unreadable") from error
        self.memory: UInt8Array = np.frombuffer(self._map, np.uint8)
        self.metadata = header.metadata
        self._sections = header.sections
        self._start = align_size(PREAMBLE.size + len(self._header_bytes))

    def __contains__(self, section: str) -> bool:
        return section in self._sections

    def get_array(self, name: str, dtype: type[np.generic], *shape: int | None) -> Array:
        """Return the section `name`, which must have `dtype` and `shape` (None: any length)."""
        section = self._sections.get(name)
        if (
            section is None
            or section.dtype != np.dtype(dtype).str
            or len(section.shape) != len(shape)
            or any(
                expected not in (None, actual)
                for expected, actual in zip(shape, section.shape, strict=True)
            )
        ):
            raise self.make_corruption_error(f"its section {name} does not match its header")
        if section.offset < 0 or section.offset % ALIGNMENT or min(section.shape, default=0) < 0:
            raise self.make_corruption_error(f"its section {name} has an invalid offset or shape")
        try:
            return np.ndarray(section.shape, dtype, self._map, self.get_section_offset(name))
        except (TypeError, ValueError, OverflowError) as error:
            raise self.make_corruption_error(f"its section {name} lies outside the file") from error

    def get_offsets(self, name: str, group_count: int) -> Int64Array:
        """Return the section `name`, which must ascend from 0 to delimit `group_count` groups."""
        offsets = self.get_array(name, np.int64, group_count + 1)
        if offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any():
            raise self.make_corruption_error(f"its section {name} does not ascend from 0")
        return offsets

    def get_section_offset(self, name: str) -> int:
        """Return the offset in `memory` of the section `name`, which `get_array` has checked."""
        return self._start + self._sections[name].offset

    def get_size_excluding_sections(self, prefixes: tuple[str, ...]) -> int:
        """Return the file's size without the sections whose names start with any of `prefixes`."""
        return self.size - sum(
            math.prod(section.shape) * np.dtype(section.dtype).itemsize
            for name, section in self._sections.items()
            if name.startswith(prefixes)
        )
