"""A cache of the features and the readings of typed words, since a search finds the same each time.

Words are appended to arrays that kernels index directly. Full arrays are replaced by empty ones,
so a thread can go on reading those that it has.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ngramd.common.arrays import Array
from ngramd.common.locking import ForkSafeLock
from ngramd.jit import kernel
from ngramd.spelling.candidates import READING, Readings
from ngramd.spelling.features import READING_FEATURES, WORD_FEATURES
from ngramd.vocabulary.prefix_trie import NO_WORD

# The capacity, unless one window needs more. With the keys, it takes about 20 MB.
MAX_WORDS, MAX_READINGS, MAX_CODE_POINTS = 16_384, 98_304, 524_288

ReadingBuilder: TypeAlias = Callable[[list[str]], tuple[Array, Readings]]


class ReadingTable:
    """The features and the readings of words. Only the rows that `indices` refers to are set."""

    def __init__(self, word_count: int = 0, reading_count: int = 0, text_length: int = 0) -> None:
        word_count, reading_count = max(word_count, MAX_WORDS), max(reading_count, MAX_READINGS)
        text_length = max(text_length, MAX_CODE_POINTS)
        self.indices = {"": NO_WORD}  # by key
        self.words = np.empty(word_count, WORD_FEATURES)
        self.readings = Readings(
            np.zeros(word_count + 1, np.int64),
            np.empty(reading_count, READING),
            np.empty(reading_count, READING_FEATURES),
            np.empty(text_length, np.int32),
            np.empty(text_length, np.int32),
        )
        self._word_count = 0
        self._lock = ForkSafeLock()

    def add_words(self, keys: list[str], words: Array, readings: Readings) -> bool:
        """Add `keys` with their `words` and `readings`, and return whether they fit."""
        with self._lock:
            start = self._word_count
            if not _append_words(self.words, self.readings, start, words, readings):
                return False
            self._word_count += len(keys)
            # A key that another thread added meanwhile keeps its index, which may be in use.
            for index, key in enumerate(keys, start):
                self.indices.setdefault(key, index)
        return True


class ReadingCache:
    """The words that were corrected last with one index and one error model."""

    def __init__(self) -> None:
        self._table = ReadingTable()

    def get_table(self, keys: Sequence[str], build_readings: ReadingBuilder) -> ReadingTable:
        """Return a table that has `keys`. `build_readings` describes those that it lacks."""
        table = self._table
        new_keys = list({key: None for key in keys if key not in table.indices})
        if new_keys and not table.add_words(new_keys, *build_readings(new_keys)):
            new_keys = list({key: None for key in keys if key})
            words, readings = build_readings(new_keys)
            table = ReadingTable(len(words), len(readings.records), len(readings.code_points))
            table.add_words(new_keys, words, readings)
            self._table = table
        return table


@kernel
def _append_words(
    all_words: Array, target: Readings, word_count: int, words: Array, source: Readings
) -> bool:
    """Copy `words` and `source` after the first `word_count` words, if they fit."""
    reading_count, text_length = target.offsets[word_count], 0
    if reading_count:
        last_record = target.records[reading_count - 1]
        text_length = last_record.start + last_record.length
    if (
        word_count + len(words) > len(all_words)
        or reading_count + len(source.records) > len(target.records)
        or text_length + len(source.code_points) > len(target.code_points)
    ):
        return False
    for index in range(len(words)):
        all_words[word_count + index] = words[index]
        target.offsets[word_count + index + 1] = reading_count + source.offsets[index + 1]
    for index in range(len(source.records)):
        target.records[reading_count + index] = source.records[index]
        target.records[reading_count + index].start += text_length
        target.features[reading_count + index] = source.features[index]
    for index in range(len(source.code_points)):
        target.code_points[text_length + index] = source.code_points[index]
        target.entries[text_length + index] = source.entries[index]
    return True
