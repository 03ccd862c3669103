"""The readers' common result type, and parsers of Kaldi's tables, symbols and scores."""

import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias, TypeVar

from msgspec import Struct

from ngramd.errors import DataError, InputError
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.io.text_files import get_display_name, read_lines
from ngramd.schema.requests import MAX_TIME_S, MAX_WEIGHT, DecodeList, RankList
from ngramd.schema.validation import format_value
from ngramd.tokenization.word_marks import is_separator

BATCH_LIST_COUNT = 100
# These denote no word: epsilon, silence, and the sentence boundaries, which decoding adds itself.
NULL_WORDS = frozenset(
    {"<eps>", "!NULL", "-pau-", "<sil>", "<SIL>", "!SIL", "!sil", "<s>", "</s>"}
    | {"!SENT_START", "!SENT_END", "SENT-START", "SENT-END", "!ENTER", "!EXIT"}
)
# The `acwt` of Kaldi's decoding scripts. Chain models' lattices are rescaled to suit it too.
KALDI_ACOUSTIC_SCALE = 0.1
_WORD_SYMBOL = re.compile(r"[^<\[].")  # neither one character nor a name such as <unk>
_FILE_SUFFIXES = ("", ".gz", ".bz2", ".xz", ".zst")

Fields: TypeAlias = Mapping[str, Any]
ValueT = TypeVar("ValueT")


class ListRecord(NamedTuple):
    """A hypothesis list, with the fields of its file that a request does not have."""

    request: RankList | DecodeList
    extra_fields: Fields = MappingProxyType({})
    item_fields: Sequence[Fields] = ()  # of each candidate, choice or arc; empty if none has any


class TableRow(Struct, gc=False):
    line_number: int
    value: str


class LineError(InputError):
    """An error at `line_number`, inside a list that spans several lines."""

    def __init__(self, line_number: int, error: Exception | str) -> None:
        super().__init__(str(error))
        self.line_number = line_number


class Table(dict[str, TableRow]):
    """A file of `key value` lines, in file order. A value may be empty."""

    def __init__(self, path: Path) -> None:
        self.path = path
        for line_number, line in read_nonblank_lines(path):
            key, *value = line.split(maxsplit=1)
            if key in self:
                raise DataError(
                    f"{get_display_name(path)}, line {line_number}: the id {format_value(key)} is "
                    f"also on line {self[key].line_number}. Each line must start with its own id."
                )
            self[key] = TableRow(line_number, "".join(value).rstrip())

    def check_keys_are_in(self, keys: Container[str], source: object) -> None:
        """Raise DataError if `keys`, which come from the file `source`, lack one of this table."""
        for key, row in self.items():
            if key not in keys:
                raise DataError(
                    f"{source} lacks {format_value(key)}, which {self.path} has on line "
                    f"{row.line_number}. Is it complete?"
                )

    def parse_value(self, key: str, parse: Callable[[str], ValueT]) -> ValueT:
        """Return `parse(self[key].value)`. Raise InputError if `key` is missing or invalid."""
        if key not in self:
            raise InputError(f"{self.path} has no line for {format_value(key)}. Is it complete?")
        try:
            return parse(self[key].value)
        except InputError as error:
            raise InputError(f"{self.path}, line {self[key].line_number}: {error}") from None


class SymbolTable:
    """A mapping of Kaldi's integer labels to words, from the words.txt at `path`, if any."""

    def __init__(self, path: str | None) -> None:
        self._path, self._words = path, dict[str, str]()
        for word, row in Table(Path(path)).items() if path else ():
            if not row.value.isdecimal():
                raise DataError(f"{path}, line {row.line_number}: expected a word and an integer.")
            if self._words.setdefault(row.value, word) != word:
                raise DataError(
                    f"{path}, line {row.line_number}: the id {row.value:.20} also belongs to "
                    f"{format_value(self._words[row.value])}. Each word must have its own."
                )
        self._words.setdefault("0", "<eps>")
        self._has_seen_word = False

    def get_words(self, labels: Sequence[str]) -> list[str]:
        """Return the word of each of `labels`, which belong to one list; "" for NULL_WORDS."""
        if self._path:
            try:
                labels = [self._words[label] for label in labels]
            except KeyError as error:
                raise InputError(
                    f"{format_value(error.args[0])} is not an id in {self._path}. Use the decoding "
                    "graph's words.txt, or none if the input already has words."
                ) from None
        elif labels and not self._has_seen_word:  # a later list may really consist of numbers
            if all(map(str.isdecimal, labels)):
                raise InputError('the words are integer ids. Pass words="words.txt" to map them.')
            self._has_seen_word = True
        return ["" if label in NULL_WORDS else label for label in labels]


def read_nonblank_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line of `path` that is not blank."""
    return (pair for pair in enumerate(read_lines(path), 1) if pair[1].strip())


def parse_score(text: str, factor: float = 1.0) -> float:
    """Return `factor` times the number `text`, as a log score. It may be -inf."""
    try:
        score = factor * float(text) + 0.0  # which turns -0.0 into 0.0
    except ValueError:
        raise InputError(f"expected a number, got {format_value(text)}.") from None
    if not score <= MAX_WEIGHT:
        raise InputError(f"{format_value(text)} is not a valid score or cost.")
    return score


def parse_cost(text: str) -> float:
    """Return the log score of the Kaldi cost `text`, which is a negated natural log."""
    return parse_score(text, -1.0)


def parse_probability(text: str) -> float:
    """Return the natural log of the probability `text`."""
    if (probability := parse_score(text)) < 0:
        raise InputError(f"expected a probability, got {format_value(text)}.")
    return math.log(probability) if probability else -math.inf


def convert_to_seconds(time: float, unit_s: float) -> float:
    """Return `time` in units of `unit_s` as seconds, to a microsecond. A negative time is 0."""
    if not (seconds := time * unit_s) <= MAX_TIME_S:
        raise InputError(f"expected a time of at most {MAX_TIME_S:g} seconds, got {seconds:g}.")
    return round(seconds, 6) if seconds > 0 else 0.0


def parse_node(text: str) -> int:
    """Return `text` as a node number. Raise InputError unless it has 1 to 18 decimal digits."""
    if not (text.isdecimal() and len(text) <= 18):
        raise InputError(f"expected a non-negative integer, got {format_value(text)}.")
    return int(text)


def mark_units(request: DecodeList) -> DecodeList:
    """Set `request.whole_words`, unless its symbols are characters; return `request`.

    Among characters, a separator such as `<space>` becomes a space.
    """
    items = [item for item in request.iter_items() if not isinstance(item, str)]
    request.whole_words = any(_WORD_SYMBOL.match(item.text) for item in items)
    for item in () if request.whole_words else items:
        if is_separator(item.text):
            item.text = " "
    return request


def find_file(directory: Path, names: Sequence[str]) -> Path | None:
    """Return the first of `names` that is a file in `directory`, compressed or not, or None."""
    paths = (directory / f"{name}{suffix}" for name in names for suffix in _FILE_SUFFIXES)
    return next(filter(Path.is_file, paths), None)


def sort_paths_naturally(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` sorted with digit sequences compared numerically, so that 10 follows 9."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), str(path)))


def parse_in_batches(
    errors: ErrorLog, sources: Iterable[tuple[int, Any]], parse: Callable[[Any], ListRecord]
) -> Iterator[Batch[ListRecord]]:
    """Yield batches of `parse(data)` for each (line number, data) pair in `sources`.

    Each InputError is reported to `errors`, as is a file without any pair: a recognizer leaves one
    only when it fails.
    """
    line_numbers, records, line_number = list[int](), list[ListRecord](), 0
    for line_number, source in sources:
        try:
            records.append(parse(source))
            line_numbers.append(line_number)
        except InputError as error:
            errors.report_record(
                error.line_number if isinstance(error, LineError) else line_number, error
            )
        if len(records) == BATCH_LIST_COUNT:
            yield Batch(errors, line_numbers, records)
            line_numbers, records = [], []
    if records:
        yield Batch(errors, line_numbers, records)
    if not line_number:
        errors.report_record(1, InputError("the file has no utterance. Did its recognizer fail?"))
    errors.warn_if_skipped()
