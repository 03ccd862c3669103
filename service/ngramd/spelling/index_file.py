"""Storing the arrays of a word index in a file, which the processes of a server map."""

import fcntl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np

from ngramd.errors import ModelFormatError
from ngramd.io.container import ModelFile, write_container
from ngramd.spelling.lexicon import ENTRY, Language, Lexicon, Spellings
from ngramd.vocabulary.prefix_trie import PrefixTrie

MAX_SHARED_FILES = 32  # older ones belong to models that have been replaced

IndexContent: TypeAlias = tuple[Lexicon, Spellings, Language]


def map_or_write_content(path: Path, build_content: Callable[[], IndexContent]) -> IndexContent:
    """Return the content mapped from `path`. A missing or corrupt file is written first."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with path.with_name("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(OSError, ModelFormatError):
            return _map_content(path)
        paths = sorted(path.parent.glob("*.trie"), key=lambda other: -other.stat().st_mtime)
        for old_path in paths[MAX_SHARED_FILES - 1 :]:
            old_path.unlink()
        lexicon, spellings, language = build_content()
        arrays = lexicon._asdict() | lexicon.trie._asdict() | spellings._asdict()
        del arrays["trie"]
        write_container(path, language._asdict(), arrays)
        return _map_content(path)


def _map_content(path: Path) -> IndexContent:
    file = ModelFile(path)
    *integer_names, score_name = PrefixTrie._fields
    integer_arrays = [file.get_array(name, np.int32, None) for name in integer_names]
    lexicon = Lexicon(
        PrefixTrie._make([*integer_arrays, file.get_array(score_name, np.float32, None)]),
        file.get_array("parents", np.int32, None),
        file.get_array("entries", cast(Any, ENTRY), None),
        file.get_array("character_model", np.int64, None, None),
    )
    spellings = Spellings(
        file.get_array("utf8", np.uint8, None), file.get_array("offsets", np.int64, None)
    )
    return lexicon, spellings, Language(**file.metadata)
