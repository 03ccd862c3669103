"""Reading probing hash tables, which store a 64-bit key in place of each n-gram's words.

The bigrams are solved from their keys. KenLM stores the prefix and the suffix of every n-gram, so
each higher order is found by joining the n-grams of the order below that overlap in all but one
word, and looking up the resulting keys.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Int32Array, Int64Array
from ngramd.common.parallel import Workers
from ngramd.formats.kenlm_binary import key_search
from ngramd.formats.kenlm_binary.binary_file import BinaryFile, Structure
from ngramd.formats.kenlm_binary.key_search import NOT_FOUND, SUFFIX_MULTIPLIER, WORD_MULTIPLIER
from ngramd.formats.ngram_stream import Ngrams

Allocator = Callable[[int, Any], Array]  # (count, dtype) to zeros, in memory or on disk

SLOTS_PER_TASK = 1 << 16
GROUPS_PER_BLOCK = 1 << 18
PAIRS_PER_TASK = 1 << 25
PAIRS_PER_ENTRY = 256  # the cost of emitting an entry, in tested pairs
# A combination of words may have the key of another. KenLM then scores both, so both are kept.
MAX_COLLISIONS = 1024
MAX_ZERO_UNIGRAMS = 32  # consecutive; more indicate a zeroed block of the file
VOCABULARY_SLOT = np.dtype([("key", "<u8"), ("id", "<u4")])
TOP_SLOT = np.dtype([("key", "<i8"), ("log_prob", "<f4")])


class _Entries(NamedTuple):
    """Recovered n-grams of one order."""

    ids: Array  # int32 [n-grams, order], in KenLM's ids
    keys: Array  # int64
    prefixes: Array  # the index in the order below of the n-gram without its last word
    suffixes: Array  # likewise, without its first word


class _Groups(NamedTuple):
    """The entries of one order, grouped by an entry of the order below."""

    offsets: Int32Array
    indices: Int32Array


class _JoinTask(NamedTuple):
    start: int  # the first group
    stop: int
    pair_count: int  # that the task tests
    part: int = 0
    part_count: int = 1


class _Table(NamedTuple):
    order: int
    slots: Array

    def find_slots(self, keys: Int64Array) -> Int64Array:
        """Return the slot of each of `keys`, or NOT_FOUND."""
        return key_search.find_slots(self.slots.view(np.uint8).reshape(len(self.slots), -1), keys)

    def read_keys(self, start: int) -> tuple[Int64Array, Int64Array]:
        """Return the occupied slots in [`start`, `start` + SLOTS_PER_TASK), and their keys."""
        keys = self.slots["key"][start : start + SLOTS_PER_TASK].copy()
        occupied = np.flatnonzero(keys)
        return start + occupied, keys[occupied]

    def get_task_starts(self) -> range:
        return range(0, len(self.slots), SLOTS_PER_TASK)


class ProbingReader:
    """A reader of the words and n-grams of a probing file, which uses KenLM's word ids."""

    def __init__(self, file: BinaryFile, allocate_zeros: Allocator) -> None:
        self.file, self._allocate_zeros = file, allocate_zeros
        multiplier = file.probing_multiplier
        file.check_invariant(
            1 <= multiplier < 1e6, f"its header has the probing multiplier {multiplier}"
        )
        weights = [("log_prob", "<f4"), ("backoff", "<f4")]
        if file.structure == Structure.REST_PROBING:  # only machine translation decoders use it
            weights.append(("rest_cost", "<f4"))
        offset = self._read_word_hashes(file.header_size)
        unigrams = file.read_array(offset, weights, file.counts[0] + 1)
        offset += unigrams.nbytes
        self._tables = []
        for order, count in enumerate(file.counts[1:], 2):
            slot_type = TOP_SLOT if order == file.order else np.dtype([("key", "<i8"), *weights])
            slots = file.map_array(offset, slot_type, self._count_slots(count))
            self._tables.append(_Table(order, slots))
            offset += slots.nbytes
        self.end_offset = offset
        unigrams = unigrams[: len(self.word_hashes)]
        # The sign bit of a probability is a flag.
        self.log_probs, self.backoffs = -np.abs(unigrams["log_prob"]), unigrams["backoff"].copy()
        nonzero = np.flatnonzero((self.log_probs != 0) | (self.backoffs != 0))
        gaps = np.diff(nonzero, prepend=-1, append=len(unigrams))
        file.check_invariant(gaps.max() <= MAX_ZERO_UNIGRAMS, "a block of its 1-grams is zero")
        # Of two ids of one word, KenLM finds the lower.
        self.is_preferred_id = np.ones(len(unigrams), bool)

    def read_ngrams(self, word_ids: Int32Array, workers: Workers) -> Iterator[Ngrams]:
        """Yield the n-grams of order 2 and up, with KenLM's id i replaced by `word_ids[i]`."""
        entries, group_count = None, len(self.word_hashes)
        for table in self._tables:
            key_count = self._count_keys(table, workers)
            if entries is None:
                results = self._solve_bigrams(table, workers)
            else:
                results = self._join_entries(table, key_count, entries, group_count, workers)
                group_count = len(entries.keys)
            is_top = table.order == self.file.order
            capacity = key_count + MAX_COLLISIONS
            entries, count = self._allocate_entries(0 if is_top else capacity, table.order), 0
            is_resolved = self._allocate_zeros(len(table.slots), np.bool_)
            for slots, recovered in results:
                start, count = count, count + len(slots)
                self.file.check_invariant(
                    count <= capacity, f"its {table.order}-gram keys are ambiguous"
                )
                is_resolved[slots] = True
                if not is_top:
                    for column, values in zip(entries, recovered, strict=True):
                        column[start:count] = values
                yield self._read_values(table, slots, word_ids.take(recovered.ids))
            self._check_keys_resolved(table, is_resolved, workers)
            entries = _Entries(*(column[:count] for column in entries))

    def _count_slots(self, entry_count: int) -> int:
        """Return the slot count for `entry_count` entries, computed in float32 as in KenLM."""
        scaled = np.float32(self.file.probing_multiplier) * np.float32(entry_count)
        return max(entry_count + 1, int(scaled))

    def _read_word_hashes(self, offset: int) -> int:
        """Set `word_hashes` from the table at `offset`, and return the offset of its end."""
        file = self.file
        version, word_count = file.read_array(offset, "<u4", 2).tolist()
        slots = file.read_array(offset + 8, VOCABULARY_SLOT, self._count_slots(file.counts[0]))
        occupied = slots[slots["key"] != 0]
        # `<unk>` has id 0 and no slot. The header does not count it if the ARPA file lacked it.
        file.check_invariant(
            version == 0
            and abs(word_count - file.counts[0]) <= 1
            and word_count > 0
            and np.array_equal(np.sort(occupied["id"]), np.arange(1, word_count)),
            "its table of word hashes is invalid",
        )
        self.word_hashes = np.zeros(word_count, np.uint64)
        self.word_hashes[occupied["id"]] = occupied["key"]
        return int(offset + 8 + slots.nbytes)

    def _count_keys(self, table: _Table, workers: Workers) -> int:
        """Return the number of occupied slots in `table`, including suffixes KenLM added."""
        starts = table.get_task_starts()
        key_count = sum(workers.map(lambda start: len(table.read_keys(start)[0]), starts))
        expected = self.file.counts[table.order - 1]
        max_count = expected if table.order == self.file.order else len(table.slots) - 1
        self.file.check_invariant(
            expected <= key_count <= max_count,
            f"its header lists {expected} {table.order}-grams but their table holds {key_count}",
        )
        return key_count

    def _allocate_entries(self, capacity: int, order: int) -> _Entries:
        return _Entries(
            self._allocate_zeros(capacity * order, np.int32).reshape(capacity, order),
            *(self._allocate_zeros(capacity, dtype) for dtype in (np.int64, np.int32, np.int32)),
        )

    def _solve_bigrams(
        self, table: _Table, workers: Workers
    ) -> Iterator[tuple[Int64Array, _Entries]]:
        """Yield the slot indices and entries of the bigrams in `table`, one task at a time."""
        word_count = len(self.word_hashes)
        # `<s>` starts many bigrams, whatever its own probability: 0 or -99.
        ranks = np.where(self.log_probs <= -90, np.inf, self.log_probs)
        padded_count = word_count + -word_count % key_search.CANDIDATES_PER_BLOCK
        candidates = np.resize(np.argsort(-ranks, kind="stable"), padded_count)
        terms = [candidates * SUFFIX_MULTIPLIER, (candidates + 1) * WORD_MULTIPLIER]
        operands = candidates.astype(np.int32), np.array(terms).astype(np.uint32), word_count

        def solve_keys(start: int) -> tuple[Int64Array, _Entries]:
            slots, keys = table.read_keys(start)
            is_reachable = table.find_slots(keys) == slots  # false for a duplicate
            slots, keys = slots[is_reachable], keys[is_reachable]
            ids = key_search.solve_bigrams(keys, *operands)
            self.file.check_invariant(
                len(ids) == len(keys), "a 2-gram key matches no pair of its words"
            )
            return slots, _Entries(ids, keys, ids[:, 0], ids[:, 1])

        return workers.map(solve_keys, table.get_task_starts(), "Recovering 2-grams")

    def _join_entries(
        self, table: _Table, key_count: int, below: _Entries, group_count: int, workers: Workers
    ) -> Iterator[tuple[Int64Array, _Entries]]:
        """Yield the slot indices and entries of the `key_count` keys in `table`, by task.

        `below` holds the entries of the next lower order. They are joined where the suffix of one
        is the prefix of another; `group_count` is the number of possible prefixes.
        """
        filter_bits = key_search.compute_filter_bits(key_count)
        bloom_filter = self._allocate_zeros(1 << filter_bits, np.int64)
        for _, keys in workers.map(table.read_keys, table.get_task_starts()):
            key_search.add_to_filter(bloom_filter, filter_bits, keys)
        build_groups = partial(self._build_groups, group_count)
        left, right = workers.map(build_groups, [below.suffixes, below.prefixes])

        def run_task(task: _JoinTask) -> tuple[Int64Array, _Entries]:
            prefixes, prefix_offsets = _slice_groups(left, task)
            suffixes, suffix_offsets = _slice_groups(right, task)
            first_words = below.ids.reshape(-1).take(prefixes * below.ids.shape[1])
            word_terms = (first_words.astype(np.int64) + 1) * WORD_MULTIPLIER
            suffix_terms = below.keys.take(suffixes) * SUFFIX_MULTIPLIER
            operands = word_terms, prefix_offsets, suffix_terms, suffix_offsets
            pair_count, capacity = NOT_FOUND, task.pair_count // 128 + len(prefixes) + len(suffixes)
            while pair_count == NOT_FOUND:
                pairs = np.empty((capacity := 4 * capacity, 2), np.int32)
                pair_count = key_search.join_groups(
                    *operands, bloom_filter, filter_bits, task.part, task.part_count, pairs
                )
            left_rows, right_rows = pairs[:pair_count].T.astype(np.int64, order="C")
            keys = word_terms.take(left_rows) ^ suffix_terms.take(right_rows)
            slots = table.find_slots(keys)
            rows = np.flatnonzero(slots != NOT_FOUND)
            left_rows, suffixes = left_rows.take(rows), suffixes.take(right_rows.take(rows))
            ids = np.column_stack([first_words.take(left_rows), below.ids.take(suffixes, axis=0)])
            entries = _Entries(ids, keys.take(rows), prefixes.take(left_rows), suffixes)
            return slots.take(rows), entries

        tasks = list(_plan_joins(left, right, group_count))
        return workers.map(run_task, tasks, f"Recovering {table.order}-grams")

    def _build_groups(self, group_count: int, groups: Int32Array) -> _Groups:
        offsets = self._allocate_zeros(group_count + 2, np.int32)
        indices = self._allocate_zeros(len(groups), np.int32)
        key_search.group_indices(groups, offsets, indices)
        return _Groups(offsets[:-1], indices)

    def _read_values(self, table: _Table, slots: Int64Array, ids: Int32Array) -> Ngrams:
        fields = table.slots.view(np.float32).reshape(len(table.slots), -1).take(slots, axis=0)
        log_probs = -np.abs(fields[:, 2])  # the key takes two columns
        is_top = table.order == self.file.order
        backoffs = np.zeros(len(slots), np.float32) if is_top else fields[:, 3].copy()
        self.file.check_values(log_probs, backoffs, table.order)
        return Ngrams(ids, log_probs, backoffs)

    def _check_keys_resolved(self, table: _Table, is_resolved: Array, workers: Workers) -> None:
        """Raise DataError if a key of `table` has no slot that `is_resolved` marks."""

        def count_unresolved_keys(start: int) -> int:
            slots, keys = table.read_keys(start)
            first_slots = table.find_slots(keys[~is_resolved.take(slots)])
            return int(np.count_nonzero((first_slots == NOT_FOUND) | ~is_resolved[first_slots]))

        count = sum(workers.map(count_unresolved_keys, table.get_task_starts()))
        self.file.check_invariant(
            count == 0, f"{count} of its {table.order}-gram keys match no n-gram"
        )


def _slice_groups(groups: _Groups, task: _JoinTask) -> tuple[Int64Array, Int64Array]:
    """Return the indices in `groups[task.start:task.stop]`, and their zero-based offsets."""
    offsets = groups.offsets[task.start : task.stop + 1].astype(np.int64)
    return groups.indices[offsets[0] : offsets[-1]].astype(np.int64), offsets - offsets[0]


def _plan_joins(left: _Groups, right: _Groups, group_count: int) -> Iterator[_JoinTask]:
    """Yield the tasks that join the `group_count` groups of `left` with those of `right`.

    A task has about PAIRS_PER_TASK pairs: consecutive small groups, or part of a large group.
    """
    for first in range(0, group_count, GROUPS_PER_BLOCK):
        block = slice(first, first + GROUPS_PER_BLOCK + 1)
        left_sizes = np.diff(left.offsets[block]).astype(np.int64)
        right_sizes = np.diff(right.offsets[block])
        pair_counts = left_sizes * right_sizes
        costs = pair_counts + PAIRS_PER_ENTRY * (left_sizes + right_sizes)
        is_large = pair_counts > PAIRS_PER_TASK
        task_numbers = (costs.cumsum() - costs) // PAIRS_PER_TASK
        starts = np.flatnonzero((np.diff(task_numbers, prepend=-1) > 0) | is_large).tolist()
        for start, stop in zip(starts, [*starts[1:], len(costs)], strict=True):
            pair_count = int(pair_counts[start:stop].sum())
            part_count = -(-pair_count // PAIRS_PER_TASK) if is_large[start] else 1
            for part in range(part_count if pair_count else 0):
                yield _JoinTask(
                    first + start, first + stop, pair_count // part_count, part, part_count
                )
