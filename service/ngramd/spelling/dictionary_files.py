"""Loading dictionaries: Hunspell files, word lists, frequency lists and the built-in one."""

import lzma
import math
from functools import cache
from importlib import resources
from pathlib import Path

import msgspec
import numpy as np
import regex

from ngramd.common.caching import memoize
from ngramd.errors import DataError
from ngramd.formats.hunspell import HunspellDictionary, is_hunspell_dictionary
from ngramd.formats.word_list import WordEntry, read_word_entries
from ngramd.spelling.dictionary import (
    OFFENSIVE_WORD,
    RARE_WORD,
    SUGGESTIBLE_WORD,
    Dictionary,
    WordTable,
)
from ngramd.spelling.unlisted_words import UnlistedWordChecker

ENGLISH_FILE_NAME = "english_dictionary.json.xz"
MAX_LISTED_FORMS = 750_000  # of a Hunspell dictionary; its other forms are checked on demand
MIN_TOTAL_COUNT = 1e6  # a short list is not all of a language, so its counts must not sum to 1
MAX_ENTRY_LENGTH = 200  # Unicode normalization takes quadratic time on a run of marks
FILE_CACHE_BYTES = 512 << 20

# Letters and digits, with inner apostrophes and at least one letter.
DICTIONARY_WORD = regex.compile(r"\p{N}*+\p{L}[\p{L}\p{M}\p{N}]*+(?:['’]\p{L}[\p{L}\p{M}]*+)*+")


class WordGroup(msgspec.Struct):
    """The keys of the built-in dictionary that have one status and one frequency."""

    status: int
    centibels: int | None  # -100 log10 of the relative frequency
    keys: str  # separated by spaces


class PackedDictionary(msgspec.Struct):
    """The content of ENGLISH_FILE_NAME, which benchmarks/english_dictionary.py writes."""

    credit: str
    groups: list[WordGroup]
    spellings: str  # of the words that require capitals, separated by spaces


@cache
def load_english_dictionary() -> Dictionary:
    """Return the built-in dictionary of American, British, Canadian and Australian English."""
    content = lzma.decompress(resources.files(__package__).joinpath(ENGLISH_FILE_NAME).read_bytes())
    packed = msgspec.json.decode(content, type=PackedDictionary)
    sizes = [group.keys.count(" ") + 1 for group in packed.groups]
    statuses = np.array([group.status for group in packed.groups], np.uint8)
    centibels = np.array([group.centibels or math.inf for group in packed.groups], np.float32)
    table = WordTable(
        " ".join(group.keys for group in packed.groups).split(),
        statuses.repeat(sizes),
        (centibels * (-math.log(10) / 100)).repeat(sizes),
        dict(zip(packed.spellings.lower().split(), packed.spellings.split(), strict=True)),
    )
    return Dictionary(table)


def load_dictionary(path: Path) -> Dictionary:
    """Return the dictionary in the file `path`. An unchanged file is read only once."""
    paths = {path}
    if path.suffix in (".dic", ".aff"):
        paths |= set(filter(Path.exists, map(path.with_suffix, (".dic", ".aff"))))
    try:
        statuses = [file.stat() for file in sorted(paths)]
    except OSError as error:
        raise DataError(f"Cannot read the dictionary {path}: {error.strerror}.") from error
    file_versions = tuple(
        (status.st_ino, status.st_ctime_ns, status.st_size) for status in statuses
    )
    return _read_dictionary(path.absolute(), file_versions)


@memoize(FILE_CACHE_BYTES, lambda _, dictionary: dictionary.byte_count)
def _read_dictionary(path: Path, _file_versions: object) -> Dictionary:
    return _read_hunspell(path) if is_hunspell_dictionary(path) else _read_word_list(path)


def _read_hunspell(path: Path) -> Dictionary:
    hunspell = HunspellDictionary(path)
    forms = hunspell.list_forms(MAX_LISTED_FORMS)
    statuses = {}
    for form, is_suggestible in forms.is_suggestible.items():
        if form.isalpha() or DICTIONARY_WORD.fullmatch(form):
            statuses[form] = SUGGESTIBLE_WORD if is_suggestible else OFFENSIVE_WORD
        elif "-" in form.strip("-"):  # the corrector checks each part of `scikit-learn`
            for part in DICTIONARY_WORD.findall(form):
                statuses.setdefault(part, RARE_WORD)
    table = WordTable.from_forms(statuses, {})
    return Dictionary(table, [UnlistedWordChecker(hunspell, forms, table.keys)])


def _read_word_list(path: Path) -> Dictionary:
    """Return the dictionary of the list `path`. Each word of a phrase has the phrase's count."""
    entries = read_word_entries(path)
    frequencies: dict[str, float] = {}
    for entry, frequency in zip(entries, _compute_frequencies(entries), strict=True):
        for word in [entry.text] if entry.text.isalpha() else DICTIONARY_WORD.findall(entry.text):
            if len(word) <= MAX_ENTRY_LENGTH:
                frequencies[word] = frequencies.get(word, 0) + frequency
    if not frequencies:
        raise DataError(f"The dictionary {path} has no words. List one word per line.")
    return Dictionary(
        WordTable.from_forms(dict.fromkeys(frequencies, SUGGESTIBLE_WORD), frequencies)
    )


def _compute_frequencies(entries: list[WordEntry]) -> list[float]:
    """Return the relative frequency of each of `entries`, or 0 where it has no number.

    The numbers are counts, probabilities if their sum is at most 1, or logs if one is negative.
    """
    numbers = np.array([math.nan if x.count is None else x.count for x in entries], np.float64)
    if (numbers < 0).any():
        numbers = np.exp(numbers - max(np.nanmax(numbers), 0))
    numbers = np.nan_to_num(numbers, posinf=0)
    total = numbers.sum()
    is_normalized = total < 1.01 and numbers.max() < 1
    frequencies: list[float] = (
        numbers / (1 if is_normalized else max(total, MIN_TOTAL_COUNT))
    ).tolist()
    return frequencies
