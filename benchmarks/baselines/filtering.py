"""Filtering JSON Lines documents by perplexity, in a Python loop over KenLM."""

from collections.abc import Callable
from pathlib import Path

import orjson

from benchmarks.baselines.loading import load_kenlm


class KenlmFilter:
    """Scores the `text` of a record, which has one sentence per line and single spaces."""

    def __init__(self, model_path: Path, sentencepiece_path: Path | None = None) -> None:
        self._score = load_kenlm(model_path).score
        self._encode: Callable[..., list[list[str]]] | None = None
        if sentencepiece_path is not None:
            from sentencepiece import SentencePieceProcessor

            self._encode = SentencePieceProcessor(model_file=str(sentencepiece_path)).encode

    def compute_perplexity(self, record: bytes) -> float:
        """Return the perplexity of the JSON object `record`."""
        text = orjson.loads(record)["text"]
        sentences = text.split("\n")
        if self._encode is None:
            token_count = text.count(" ") + 2 * len(sentences)
        else:
            pieces = self._encode(sentences, out_type=str, num_threads=1)
            sentences = list(map(" ".join, pieces))
            token_count = sum(map(len, pieces)) + len(pieces)
        return float(10 ** (-sum(map(self._score, sentences)) / token_count))

    def filter_file(self, source: Path, output: Path, max_perplexity: float) -> None:
        """Copy the records of `source` that have at most `max_perplexity` to `output`."""
        compute_perplexity = self.compute_perplexity
        with source.open("rb") as records, output.open("wb") as file:
            file.writelines(r for r in records if compute_perplexity(r) <= max_perplexity)
