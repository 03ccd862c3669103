"""The built-in cloze model of English, which predicts a word from the words on both its sides.

It knows the grammar that a small or a specialized n-gram model lacks, such as what follows `its`.
A word's association with a context is the dot product of its embedding and the perceptron's output
for the embeddings of that context. benchmarks/cloze_training.py trains it.
"""

import itertools
import string
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float32Array
from ngramd.spelling.perceptron import Perceptron, pack_layers

CLOZE_FILE_NAME = "english_cloze.npz"
CONTEXT_RADIUS = 3  # tokens on either side of the word

# The first tokens of the vocabulary stand for classes of text. A mask is for unknown context.
_CLASSES = ["<mask>", "<boundary>", "<number>", "<possessive>", "<other>"]
_SUFFIXES = ["-" + "".join(pair) for pair in itertools.product(string.ascii_lowercase, repeat=2)]
MASK_ID, BOUNDARY_ID, NUMBER_ID, POSSESSIVE_ID, OTHER_ID = range(len(_CLASSES))
CLASS_TOKENS = [*_CLASSES, *_SUFFIXES]
CLASS_COUNT = len(CLASS_TOKENS)
SKIPPED_ID = -1
# A boundary follows a terminator. An apostrophe is not skipped: it may make a word possessive.
SKIPPED_PUNCTUATION = '.!?"“”‘'


class ClozeModel(NamedTuple):
    token_ids: dict[str, int]
    embeddings: Float32Array  # [tokens, dimensions]
    perceptron: Perceptron


def find_cloze_id(token_ids: Mapping[str, int], key: str) -> int:
    """Return the id of the normalized text `key` in `token_ids`, or else the id of its class.

    The class of a word is its last two letters, which suggest its part of speech. Most of the
    training text has no punctuation, so the context beyond a comma is masked.
    """
    if (token_id := token_ids.get(key)) is not None:
        return token_id
    if key.isalpha():
        return token_ids.get("-" + key[-2:], OTHER_ID)
    if any(map(str.isalpha, key)):
        return POSSESSIVE_ID if key.endswith("'s") else OTHER_ID
    if any(map(str.isdigit, key)):
        return NUMBER_ID
    return MASK_ID if key != "-" and key.strip(SKIPPED_PUNCTUATION) else SKIPPED_ID


@cache
def load_cloze_model() -> ClozeModel:
    """Return the cloze model that ships in the package."""
    path = resources.files(__package__).joinpath(CLOZE_FILE_NAME)
    with path.open("rb") as file, np.load(file) as arrays:
        tokens = arrays["vocabulary"].tobytes().decode().split("\n")
        depths = range(sum(name.startswith("weights_") for name in arrays))
        return ClozeModel(
            {token: index for index, token in enumerate(tokens)},
            arrays["embeddings"] * arrays["scales"].astype(np.float32),
            pack_layers([(arrays[f"weights_{x}"], arrays[f"biases_{x}"]) for x in depths]),
        )
