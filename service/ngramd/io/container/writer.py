"""Writing a container."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from ngramd.common.arrays import Array
from ngramd.io.atomic import atomic_write
from ngramd.io.container.layout import (
    ALIGNMENT,
    FORMAT_VERSION,
    MAGIC,
    PREAMBLE,
    Header,
    Section,
    align_size,
)


def write_container(
    path: Path, metadata: dict[str, Any], arrays: Mapping[str, Array], max_size: int | None = None
) -> int:
    """Write `metadata` and `arrays` to `path`, and return the file's size.

    Nothing is written if that size exceeds `max_size`.
    """
    sections, parts, offset = {}, list[bytes | memoryview](), 0
    for name, array in arrays.items():
        sections[name] = Section(offset, array.dtype.str, array.shape)
        parts += [array.reshape(-1).view(np.uint8).data, bytes(-array.nbytes % ALIGNMENT)]
        offset += align_size(array.nbytes)
    header = msgspec.json.encode(Header(metadata, sections))
    start = align_size(PREAMBLE.size + len(header))
    if max_size is not None and start + offset > max_size:
        return start + offset
    parts.insert(0, header.ljust(start - PREAMBLE.size, b"\0"))
    checksum = xxhash.xxh3_128()
    for part in parts:
        checksum.update(part)
    preamble = PREAMBLE.pack(MAGIC, FORMAT_VERSION, start + offset, len(header), checksum.digest())
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        file.writelines([preamble, *parts])
    return start + offset
