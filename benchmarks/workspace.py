"""The settings of a run, and the files in its work directory, each built on first use."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, dropwhile, islice, takewhile, tee
from pathlib import Path
from typing import Any

import ngramd
from benchmarks.kenlm_tools import build_tools
from benchmarks.processes import NGRAMD_COMMAND, Command, ResourceUsage, run_command
from benchmarks.report import BenchmarkError, log_progress
from ngramd.io.text_files import expand_paths, read_lines

# The files that `Workspace.build_file` can build.
TEXT = "corpus.txt"
MODEL, UNQUANTIZED_MODEL = "8-bit.ngram", "32-bit.ngram"
ARPA, PROBING, TRIE, WORDS = "kenlm.arpa", "kenlm.probing", "kenlm.trie", "kenlm.words"

TRIE_OPTIONS = ("-q", "8", "-b", "8", "-a", "22")
WARM_UP_SENTENCE_COUNT = 2_000


@dataclass
class Workspace:
    """Each field is the command-line option of the same name."""

    corpus: Path
    heldout: Path
    work: Path
    kenlm_bin: Path | None
    earlier_release: Path | None
    order: int
    rounds: int
    build_rounds: int
    seconds: int
    workers: int
    filter_megabytes: float
    soak_seconds: int
    lists: Path | None
    emissions: Path | None
    spelling: Path | None
    speeches: Path | None
    hunspell: Path
    domain: Path | None
    prose: Path | None
    unspaced: Path | None

    def __post_init__(self) -> None:
        self.cores = sorted(os.sched_getaffinity(0))
        self.client_cores = self.cores[self.workers :] or self.cores

    def prepare_directory(self) -> None:
        """Create `work`, or raise BenchmarkError if its models have another corpus or order."""
        sizes = "".join(f"{path}\t{path.stat().st_size}\n" for path in expand_paths([self.corpus]))
        inputs, record = f"order {self.order}\n{sizes}", self.work / "inputs.txt"
        if record.exists() and record.read_text() != inputs:
            raise BenchmarkError(
                f"{self.work} has models of another corpus or order. Specify another --work."
            )
        self.work.mkdir(parents=True, exist_ok=True)
        record.write_text(inputs)

    @cached_property
    def all_sentences(self) -> list[str]:
        """The non-empty lines of `heldout`."""
        return list(read_sentences(self.heldout))

    @cached_property
    def sentences(self) -> list[str]:
        """The distinct held-out sentences. A duplicate would be scored from the CPU's cache."""
        return list(dict.fromkeys(self.all_sentences))

    @cached_property
    def warm_up_sentences(self) -> list[str]:
        """The first training sentences, so that a warm-up reads none of the timed text."""
        return list(islice(read_lines(self.get_file(TEXT)), WARM_UP_SENTENCE_COUNT))

    @cached_property
    def nbest_lists(self) -> list[dict[str, Any]]:
        """The records of `lists`."""
        return list(map(json.loads, read_lines(self.require_option("lists"))))

    def require_option(self, name: str) -> Path:
        """Return the path of the option `name`, or raise BenchmarkError if it is not set."""
        path: Path | None = getattr(self, name)
        if path is None:
            raise BenchmarkError(f"This group requires --{name}.")
        return path

    def run_ngramd(self, *arguments: str | float | Path) -> ResourceUsage:
        """Return the usage of `ngramd ARGUMENTS`, whose log is named after the subcommand."""
        usage = run_command([*NGRAMD_COMMAND, *arguments], self.work / f"{arguments[0]}.log")
        os.sync()  # otherwise the next command would wait for these writes
        return usage

    def train_model(
        self, name: str, *options: str | int | Path, corpus: Path | None = None
    ) -> ResourceUsage:
        """Train `name`.ngram on `corpus`, by default TEXT, and return the process's usage."""
        log_progress(f"Building {name}.ngram")
        output = self.work / f"{name}.ngram"
        return self.run_ngramd("train", corpus or self.get_file(TEXT), "-o", output, *options)

    def load_model(self, name: str) -> ngramd.Model:
        """Return the model `name`.ngram."""
        return ngramd.load(self.work / f"{name}.ngram")

    def write_corpus_prefix(self, word_count: int) -> Path:
        """Return a file of the corpus's first lines, which have about `word_count` words."""
        lines, counted_lines = tee(read_lines(self.get_file(TEXT)))
        totals = accumulate((len(line.split()) for line in counted_lines), initial=0)
        selected = zip(takewhile(word_count.__gt__, totals), lines, strict=False)
        return self.write_lines(f"first-{word_count}.txt", (line for _, line in selected))

    def write_lines(self, name: str, lines: Iterable[str]) -> Path:
        """Write `lines` to the file `name`, and return its path."""
        with (self.work / name).open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
        return self.work / name

    def write_records(self, name: str, records: Iterable[object]) -> Path:
        """Write `records` to the file `name`.jsonl, and return its path."""
        return self.write_lines(f"{name}.jsonl", map(json.dumps, records))

    def get_tool(self, name: str) -> Path:
        """Return the path of the KenLM program `name`, which is compiled if necessary."""
        return (self.kenlm_bin or build_tools(self.work, len(self.cores))) / name

    def make_lmplz_command(self, output: Path, memory: str = "50%", *options: str) -> Command:
        """Return the command that writes an ARPA file of TEXT to `output`, sorting in `memory`."""
        files: Command = ["--text", self.get_file(TEXT), "--arpa", output, "-T", f"{self.work}/"]
        settings: Command = ["-o", self.order, "--discount_fallback", "-S", memory]
        return [self.get_tool("lmplz"), *settings, *files, *options]

    def make_binary_command(self, name: str, arpa: Path, output: Path) -> Command:
        """Return the command that converts `arpa` to `output`, in the layout of the file `name`."""
        trie_options = [*TRIE_OPTIONS, "-S", "50%", "-T", f"{self.work}/", "trie"]
        layout = {PROBING: ["probing"], TRIE: trie_options}[name]
        return [self.get_tool("build_binary"), *layout, arpa, output]

    def get_file(self, name: str) -> Path:
        """Return the path of the file `name`, which is built if it does not exist."""
        if not (self.work / name).exists():
            self.build_file(name)
        return self.work / name

    def build_file(self, name: str) -> ResourceUsage:
        """Build the file `name`, and return the usage without that of building its inputs."""
        partial_path = self.work / f"partial-{name}"  # an interrupted build must not be reused
        build = self._make_builder(name, partial_path)
        log_progress(f"Building {name}")
        usage = build()
        partial_path.replace(self.work / name)
        os.sync()
        return usage

    def _make_builder(self, name: str, output: Path) -> Callable[[], ResourceUsage]:
        def write_output(lines: Iterable[str]) -> ResourceUsage:
            self.write_lines(output.name, lines)
            return ResourceUsage(0.0, 0)  # preparation is not measured

        if name == TEXT:  # decompressed once, so that no trainer's time includes that
            return lambda: write_output(read_sentences(self.corpus))
        if name == WORDS:
            arpa = self.get_file(ARPA)
            return lambda: write_output(_read_unigrams(arpa))
        if name in (MODEL, UNQUANTIZED_MODEL):
            settings: Command = ["--order", self.order, "--bits", 8 if name == MODEL else 32]
            command: Command = [*NGRAMD_COMMAND, "train", self.get_file(TEXT), "-o", output]
            command = [*command, *settings]
        elif name == ARPA:
            command = self.make_lmplz_command(output)
        else:
            command = self.make_binary_command(name, self.get_file(ARPA), output)
        return lambda: run_command(command, self.work / f"{name}.log")


def read_sentences(source: Path) -> Iterator[str]:
    """Yield the non-empty lines of the file or directory `source`."""
    return (line for path in expand_paths([source]) for line in read_lines(path) if line.strip())


def count_tokens(sentences: Iterable[str]) -> int:
    """Return the number of words in `sentences`, plus one `</s>` for each."""
    return sum(len(sentence.split()) + 1 for sentence in sentences)


def read_ngram_counts(arpa: Path, order: int) -> list[int]:
    """Return the n-gram count of each order up to `order`, from the header of `arpa`."""
    return [int(line.partition("=")[2]) for line in islice(read_lines(arpa), 1, order + 1)]


def _read_unigrams(arpa: Path) -> Iterator[str]:
    section = islice(dropwhile(lambda line: line != "\\1-grams:", read_lines(arpa)), 1, None)
    return (line.split("\t")[1] for line in takewhile(bool, section))
