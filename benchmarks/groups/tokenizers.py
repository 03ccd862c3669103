"""Scoring raw text in a batch, against KenLM after the fastest similar tokenization in Python."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import ngramd
from benchmarks.baselines.loading import load_kenlm
from benchmarks.interleaved_timing import measure_rates, split_into_shards
from benchmarks.processes import pin_to_cores
from benchmarks.report import NGRAMD, BenchmarkError, Row, compare_rates
from benchmarks.workspace import MODEL, PROBING, Workspace, read_sentences
from ngramd.base_model import BaseModel
from ngramd.tokenization.characters import ASCII_TOKENS, BYTE_TOKENS
from ngramd.tokenization.factory import create_tokenizer

WORD_PATTERN = r"\w+(?:'\w+)*"
ORDER, CORPUS_WORDS = 6, 1_000_000  # of the models that this group trains
SCORE_TOLERANCE = 0.03  # a regular expression only approximates ngramd's tokenizer


def _make_regex_tokenizer(pattern: str) -> Callable[[str], str]:
    find_all = re.compile(pattern).findall
    return lambda line: " ".join(find_all(line.lower().replace("’", "'")))


BASELINE_TOKENIZERS: dict[str, Callable[[str], str]] = {
    "words": _make_regex_tokenizer(WORD_PATTERN),
    "words+punctuation": _make_regex_tokenizer(rf"{WORD_PATTERN}|\S"),
    "characters": lambda line: " ".join(line.lower().replace(" ", ASCII_TOKENS[ord(" ")])),
    "bytes": lambda line: " ".join([BYTE_TOKENS[byte] for byte in line.lower().encode()]),
}


def measure_tokenizers(workspace: Workspace) -> Iterator[Row]:
    """Yield the scoring rate with each tokenizer. Half of the lines of `--prose` are timed."""
    lines = [" ".join(line.split()) for line in read_sentences(workspace.require_option("prose"))]
    training, test = lines[::2], lines[1::2]
    shards = split_into_shards(test, workspace.rounds)
    sizes_mb = [sum(map(len, shard)) / 1e6 for shard in shards]
    for name, tokenize in BASELINE_TOKENIZERS.items():
        source, kenlm_path = ngramd.load(workspace.get_file(MODEL)), workspace.get_file(PROBING)
        if name != "words":  # the main model has no punctuation
            path, kenlm_path = workspace.work / f"{name}.ngram", workspace.work / f"{name}.arpa"
            corpus = [workspace.write_corpus_prefix(CORPUS_WORDS), *training]
            source = ngramd.train(corpus, path, order=ORDER, tokenizer=name, case="lower")
            ngramd.convert(path, kenlm_path)
        model = BaseModel(name, source.language_model, create_tokenizer(name, "lower", False))
        score_with_kenlm = partial(_score_lines, load_kenlm(kenlm_path).score, tokenize)
        total, expected = model.log_probabilities(test, base=10).sum(), sum(score_with_kenlm(test))
        if abs(total / expected - 1) > SCORE_TOLERANCE:
            raise BenchmarkError(f"{name}: the scores sum to {total}, and KenLM's to {expected}.")
        functions = {NGRAMD: model.log_probabilities, "KenLM probing": score_with_kenlm}
        with pin_to_cores(workspace.cores[:1]):
            rates = measure_rates(functions, shards, sizes_mb)
        yield compare_rates(f"Raw text as `{name}`", "MB/s", rates).require_speedup(2)


def _score_lines(
    score: Callable[[str], float], tokenize: Callable[[str], str], lines: Sequence[str]
) -> list[float]:
    return list(map(score, map(tokenize, lines)))
