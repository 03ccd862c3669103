"""The utterances of the CTC groups, in two folds. Each fold is scored with the other's settings."""

import json
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

import ngramd
from benchmarks.baselines.ctc_decoders import Emissions
from ngramd.io.text_files import read_lines

FOLDS = (0, 1)
WEIGHT_NAMES = ("lm_weight", "word_bonus", "oov_penalty")


class Utterance(NamedTuple):
    emissions: Emissions
    reference: list[str]
    fold: int


def read_utterances(directory: Path) -> tuple[list[str], list[Utterance]]:
    """Return the labels and the utterances in `directory`."""
    labels = json.loads((directory / "labels.json").read_text(encoding="utf-8"))
    records = list(map(json.loads, read_lines(directory / "manifest.jsonl")))
    folds = [index % len(FOLDS) for index in range(len(records))]
    random.Random(0).shuffle(folds)  # the noise level cycles with the index
    return labels, [
        Utterance(
            np.load(directory / record["file"]).astype(np.float32),
            record["reference"].lower().split(),
            fold,
        )
        for record, fold in zip(records, folds, strict=True)
    ]


def select_tuning_utterances(utterances: Sequence[Utterance], fold: int) -> list[Utterance]:
    """Return the `utterances` on which the settings for scoring `fold` are chosen."""
    return [utterance for utterance in utterances if utterance.fold != fold]


def tune_weights(
    model: ngramd.Model, labels: list[str], utterances: Sequence[Utterance]
) -> dict[str, float]:
    """Return the weights that `tune_ctc` fits to `utterances`."""
    emissions = [utterance.emissions for utterance in utterances]
    references = [" ".join(utterance.reference) for utterance in utterances]
    tuning = model.tune_ctc(emissions, references, labels)
    return {name: getattr(tuning, name) for name in WEIGHT_NAMES}


def compute_error_rate(utterances: Sequence[Utterance], texts: Iterable[str]) -> float:
    """Return the word error rate of `texts` against the references of `utterances`, in percent."""
    references = [utterance.reference for utterance in utterances]
    hypotheses = (text.lower().split() for text in texts)
    return 100 * sum(map(Levenshtein.distance, references, hypotheses)) / sum(map(len, references))
