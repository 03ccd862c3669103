"""Synthetic output of a CTC acoustic model."""

import re
import string

import numpy as np

LABELS = ["<pad>", "<unk>", "|", "'", *string.ascii_uppercase]
NOISE = 1e-6  # the probability of a label that a frame does not list


def make_emissions(frames, labels=LABELS):
    """Return log probabilities with one frame for each item of `frames`.

    An item lists its labels in falling order of probability. In a string, an item is a letter, "_"
    for the blank, a space for the separator, or letters in braces.
    """
    if isinstance(frames, str):
        items = re.findall(r"\{\w+\}|.", frames.upper().replace(" ", "|"))
        frames = [[labels[0] if c == "_" else c for c in item.strip("{}")] for item in items]
    probabilities = np.full((len(frames), len(labels)), NOISE)
    for row, frame in zip(probabilities, frames, strict=True):
        row[[labels.index(label) for label in frame]] = 0.6 ** np.arange(len(frame))
    return np.log(probabilities / probabilities.sum(axis=1, keepdims=True))
