"""Index the ids of MODEL for TEXT in DIRECTORY, the three arguments, with Infini-gram's builder.

Its command accepts only its own tokenizers, so this writes the two files that they produce.
"""

import os
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
from infini_gram.indexing import build_sa

import ngramd
from ngramd.io.text_files import read_lines
from ngramd.vocabulary.vocabulary import UNK

SEPARATOR = 2**16 - 1  # it starts each document, here each sentence
MEMORY_GIB = 8


def main(model: Path, text: Path, directory: Path) -> None:
    ids = {word: index for index, word in enumerate(ngramd.load(model).vocabulary())}
    sentences = ([SEPARATOR, *(ids.get(w, UNK) for w in line.split())] for line in read_lines(text))
    tokens = np.fromiter((token for sentence in sentences for token in sentence), np.uint16)
    tokens = np.append(tokens, np.uint16(SEPARATOR))  # so that the last sentence ends too
    directory.mkdir(exist_ok=True)
    tokens.tofile(directory / "tokenized.0")
    (np.flatnonzero(tokens == SEPARATOR) * tokens.itemsize).tofile(directory / "offset.0")
    core_count = len(os.sched_getaffinity(0))
    directories = {"save_dir": str(directory), "temp_dir": str(directory)}
    shards = {"shards": 1, "workers": 1, "worker_id": 0}
    build_sa(Namespace(**directories, **shards, token_width=2, cpus=core_count, mem=MEMORY_GIB))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
