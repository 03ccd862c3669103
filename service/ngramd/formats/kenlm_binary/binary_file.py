"""A KenLM binary's header, and bounds-checked reads of the rest of the file.

The file holds a header, the hashes of the words, the n-grams, and optionally the word strings.
All numbers are little-endian. The format has no checksum, so the readers verify every structural
invariant instead.
"""

import math
import mmap
import os
import struct
import weakref
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from ngramd.common.arrays import Array, Float32Array
from ngramd.errors import DataError
from ngramd.formats.fields import MAX_MAGNITUDE
from ngramd.schema.training import MAX_ORDER

MAGIC_PREFIX = b"mmap lm http://kheafield.com/code "
FORMAT_VERSION = 5
# The magic string, and test values by which KenLM detects another architecture.
SIGNATURE = struct.pack(
    "<56s3f3IQ", MAGIC_PREFIX + b"format version 5\n", 0.0, 1.0, -0.5, 1, 2**32 - 1, 0, 1
)
# Order, probing multiplier, structure, whether there are word strings, version of the structure.
PARAMETERS = struct.Struct("<B3xfIB3xI")
MAX_ENTRY_COUNT = 2**31 - 2**16  # in one order; the readers index entries with 32 bits


class Structure(IntEnum):
    PROBING = 0
    REST_PROBING = 1
    TRIE = 2
    QUANTIZED_TRIE = 3
    ARRAY_TRIE = 4
    QUANTIZED_ARRAY_TRIE = 5


class BinaryFile:
    """An open KenLM binary with a valid header."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size
        self._check_signature()
        fields = PARAMETERS.unpack(self.read_bytes(len(SIGNATURE), PARAMETERS.size))
        self.order, self.probing_multiplier, structure, has_strings, structure_version = fields
        self.check_invariant(
            structure <= max(Structure), f"its header has the unknown type {structure}"
        )
        self.structure, self.has_word_strings = Structure(structure), bool(has_strings)
        self.is_trie = self.structure >= Structure.TRIE
        self.check_invariant(
            structure_version == self.is_trie,
            f"its header has version {structure_version} of the data structure",
        )
        self.check_invariant(2 <= self.order <= MAX_ORDER, f"its header has the order {self.order}")
        counts_offset = len(SIGNATURE) + PARAMETERS.size
        self.counts: list[int] = self.read_array(counts_offset, "<u8", self.order).tolist()
        self.check_invariant(
            self.counts[0] > 0 and max(self.counts) <= MAX_ENTRY_COUNT,
            f"its header has the n-gram counts {self.counts}",
        )
        self.header_size = align_offset(counts_offset + 8 * self.order)

    def read_bytes(self, offset: int, size: int) -> bytes:
        """Return the `size` bytes at `offset`, or raise DataError if the file is too short."""
        self.check_size(offset + size)
        content = b""
        while len(content) < size:  # one read returns at most 2 GB
            part = os.pread(self._descriptor, size - len(content), offset + len(content))
            self.check_invariant(bool(part), "it was truncated while it was read")
            content += part
        return content

    def read_array(self, offset: int, dtype: Any, count: int) -> Array:
        """Return the `count` items of type `dtype` at `offset`."""
        return np.frombuffer(self.read_bytes(offset, count * np.dtype(dtype).itemsize), dtype)

    def map_array(self, offset: int, dtype: Any, count: int) -> Array:
        """Return a read-only memory map of the `count` items of type `dtype` at `offset`."""
        self.check_size(offset + count * np.dtype(dtype).itemsize)
        return np.ndarray(count, dtype, mmap.mmap(self._descriptor, 0, prot=mmap.PROT_READ), offset)

    def check_size(self, min_size: int) -> None:
        """Raise DataError if the file has fewer than `min_size` bytes."""
        if self.size < min_size:
            raise DataError(
                f"{self.path} is truncated or corrupt: it has {self.size:,} bytes, but its header "
                f"implies at least {min_size:,}. Copy or download it again."
            )

    def check_invariant(self, condition: object, problem: str) -> None:
        """Raise a DataError that reports `problem` unless `condition` is true."""
        if not condition:
            raise self.make_corruption_error(problem)

    def check_values(self, log_probs: Float32Array, backoffs: Float32Array, order: int) -> None:
        """Raise DataError, naming `order`, if `log_probs` or `backoffs` has an invalid value.

        A value is invalid if it is NaN or exceeds MAX_MAGNITUDE.
        """
        for values in (log_probs, backoffs):
            max_value = values.max(initial=-math.inf)
            self.check_invariant(
                max_value <= MAX_MAGNITUDE, f"a {order}-gram has the value {max_value}"
            )

    def make_corruption_error(self, problem: str) -> DataError:
        """Return the error for a violated invariant, which `problem` describes."""
        return DataError(
            f"{self.path} is a corrupt KenLM binary: {problem}. Copy or download it again."
        )

    def _check_signature(self) -> None:
        signature = self.read_bytes(0, len(SIGNATURE))
        status = signature[len(MAGIC_PREFIX) :].partition(b"\n")[0]
        version = status.removeprefix(b"format version ")
        if status == b"incomplete":
            raise DataError(f"{self.path} is incomplete: build_binary did not finish writing it.")
        if version.isdigit() and int(version) != FORMAT_VERSION:
            raise DataError(
                f"{self.path} has version {int(version)} of KenLM's binary format, and only "
                f"version {FORMAT_VERSION} is supported. Use the ARPA file that it was built from."
            )
        self.check_invariant(
            signature == SIGNATURE, "its header is invalid, or from another architecture"
        )


def align_offset(offset: int, alignment: int = 8) -> int:
    """Return the lowest multiple of `alignment` that is at least `offset`."""
    return offset + -offset % alignment
