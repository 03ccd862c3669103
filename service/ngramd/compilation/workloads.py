"""Tiny runs of every feature, which together call every kernel.

A kernel is compiled for the types of its arguments, so only a real call tells which machine code
is needed. The runs derive from the lists of tokenizers and estimators, and from the sample files.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

import ngramd
from ngramd import kenlm
from ngramd.compilation.warm_up import warm_up_model, warm_up_scoring
from ngramd.model import Model
from ngramd.models.neural.network import build_windows
from ngramd.tokenization.config import BUILT_IN

# model.arpa; what `ngramd convert` writes for it; and what KenLM's build_binary does with
# `probing`, `-v probing` (without strings), `trie`, and `-q 2 -a 22 trie`.
SAMPLES = Path(__file__).with_name("samples")
SAMPLE_WORDS = ["a", "b"]
CORPUS = [f"a b w{number}" for number in range(3_000)]  # a small vocabulary takes other paths


def run_model_workload(model_paths: Iterable[str]) -> None:
    """Compile the kernels of every request to the models at `model_paths`."""
    models = list(map(ngramd.load, model_paths))
    for model in models:
        warm_up_model(model)
    for model in models:
        _run_spelling(model)


def _import_model(directory: Path) -> Model:
    return ngramd.convert(SAMPLES / "model.arpa", directory / "imported.ngram")


def _run_scoring(directory: Path) -> None:
    """Compile what a model's first use needs. Importing one would first compile much else."""
    warm_up_scoring(ngramd.load(SAMPLES / "model.converted"))


def _run_spelling(model: Model) -> None:
    with suppress(ngramd.InputError):  # its tokens are not words
        model.correct("a ab, aa")
        model.complete("a", prefix="a")


def _run_queries(directory: Path) -> None:
    model = _import_model(directory)
    warm_up_model(model)
    # Only an English model is corrected with the cloze model.
    english_path = directory / "english.arpa"
    english_path.write_text(re.sub(r"\bb\b", "the", (SAMPLES / "model.arpa").read_text()))
    _run_spelling(ngramd.convert(english_path, directory / "english.ngram"))
    model.tune([{"reference": "a", "candidates": ["a", "b"]}] * 2)
    model.tune([{"reference": "a", "slots": [["a", "b"]]}] * 2)
    # A neural model cannot be trained without PyTorch. This is the only kernel that it needs.
    build_windows(np.zeros((1, 1), np.int64), np.zeros(1, np.int32), np.arange(2))


def _run_training(directory: Path) -> None:
    from ngramd.training.estimators import ESTIMATORS

    output, counts = directory / "model.ngram", directory / "counts.txt"
    for tokenizer in BUILT_IN:
        warm_up_model(ngramd.train(CORPUS, output, tokenizer=tokenizer))
    for smoothing in ESTIMATORS:
        warm_up_model(ngramd.train(CORPUS, output, smoothing=smoothing, heldout=CORPUS))
    warm_up_model(ngramd.train(CORPUS, output, prune=[0, 1], prose=True))
    ngramd.count(CORPUS, counts)
    ngramd.train(counts, output, counts=True)


def _run_conversions(directory: Path) -> None:
    model = _import_model(directory)
    ngramd.convert(model.path, directory / "exported.arpa")
    ngramd.adapt(model, CORPUS, directory / "adapted.ngram", weight=0.5)


def _run_kenlm(directory: Path) -> None:
    for path in SAMPLES.glob("*.bin"):
        vocabulary = SAMPLE_WORDS if path.stem == "no-strings" else None
        ngramd.convert(path, directory / "model.ngram", vocabulary=vocabulary)
    model = kenlm.Model(directory / "model.ngram")
    model.score("a b")
    list(model.full_scores("a b"))
    start, end = kenlm.State(), kenlm.State()
    model.BeginSentenceWrite(start)
    model.BaseScore(start, "a", end)
    model.BaseFullScore(start, "a", end)


def _run_suffix_array(directory: Path) -> None:
    warm_up_model(ngramd.train(CORPUS, directory / "model.ngram", kind="suffix-array"))


# Each takes a temporary directory. The longest come first.
WORKLOADS: dict[str, Callable[[Path], object]] = {
    "queries": _run_queries,
    "training": _run_training,
    "conversions": _run_conversions,
    "kenlm": _run_kenlm,
    "suffix-array": _run_suffix_array,
    "scoring": _run_scoring,
}
