"""Reading the four kinds of trie.

A trie stores n-grams reversed: the 1-gram is the last word, and each further level prepends one
word. A level is an array of bit-packed records (word, probability, backoff, pointer), sorted by
parent and then by word. The children of record i are the records from its pointer up to that of
record i + 1. Quantized tries store indices into codebooks in place of floats. Array tries store
only the low bits of a pointer, and list the records at which the high bits increase.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Int32Array, Int64Array
from ngramd.common.parallel import Workers
from ngramd.formats.kenlm_binary.binary_file import BinaryFile, Structure, align_offset
from ngramd.formats.ngram_stream import Ngrams
from ngramd.jit import kernel
from ngramd.jit.intrinsics import shift_right
from ngramd.jit.pointers import get_pointer, load64

RECORDS_PER_TASK = 1 << 16
UNIGRAM = np.dtype([("log_prob", "<f4"), ("backoff", "<f4"), ("pointer", "<i8")])
FLOAT_PROB_BITS, FLOAT_BACKOFF_BITS = 31, 32  # the probability's sign is implied
SIGN_BIT = 1 << 31
QUANTIZATION_VERSION, POINTER_ARRAY_VERSION = 2, 0
MAX_QUANTIZATION_BITS = 25
RESERVED_BACKOFF_CODES = 2  # both denote 0
CODEBOOK_TOLERANCE = 1e-5  # relative; the entries are rounded means of sorted bins


class _Field(NamedTuple):
    shift: int  # in bits, from the start of the record
    width: int
    codebook: Float32Array | None = None


class _Level(NamedTuple):
    order: int
    offset: int  # of the first record
    record_bits: int
    word: _Field
    log_prob: _Field
    backoff: _Field
    pointer: _Field
    pointer_array: Int64Array | None  # for each value of the high bits, the first record with it


class _Chunk(NamedTuple):
    """Consecutive records of one level, and their parents."""

    level: _Level
    start: int
    parent_ids: Int32Array  # [parents, order - 1], in KenLM's ids
    pointers: Int64Array  # [parents + 1], not clipped to the chunk

    @property
    def stop(self) -> int:
        return min(self.start + RECORDS_PER_TASK, int(self.pointers[-1]))


class TrieReader:
    """A reader of the words and n-grams of a trie file, which uses KenLM's word ids."""

    def __init__(self, file: BinaryFile) -> None:
        self.file = file
        unigram_count = file.counts[0]
        hash_count = int(file.read_array(file.header_size, "<u8", 1)[0])
        # `<unk>` has no hash. If the ARPA file also had `<UNK>`, the last 1-gram is unused.
        file.check_invariant(
            0 < unigram_count - hash_count <= 2, f"it lists {hash_count} word hashes"
        )
        self._may_have_duplicates = unigram_count - hash_count == 2
        hashes = file.read_array(file.header_size + 8, "<u8", hash_count)
        file.check_invariant((hashes[:-1] <= hashes[1:]).all(), "its word hashes are not sorted")
        self.word_hashes = np.append(np.uint64(0), hashes)
        self._read_layout(file.header_size + 8 + 8 * unigram_count)
        file.check_size(self.end_offset)
        pointers = self._unigrams["pointer"]
        self._check_pointers(pointers, 0, 1)
        self.log_probs = self._unigrams["log_prob"][: hash_count + 1].copy()
        self.backoffs = self._unigrams["backoff"][: hash_count + 1].copy()
        file.check_invariant(
            not (self.log_probs > 0).any(), "a 1-gram has a log probability above 0"
        )
        file.check_invariant(
            pointers[hash_count + 1] == pointers[-1], "an unused 1-gram has 2-grams"
        )
        # Of two ids of one word, n-grams use the one that KenLM's search finds.
        self.is_preferred_id = np.diff(pointers[: hash_count + 2]) > 0

    def read_ngrams(self, word_ids: Int32Array, workers: Workers) -> Iterator[Ngrams]:
        """Yield the n-grams of order 2 and up, with KenLM's id i replaced by `word_ids[i]`."""
        for order in range(2, self.file.order + 1):
            yield from workers.map(
                lambda chunk: self._decode_ngrams(chunk, word_ids),
                self._split_level(order),
                f"Reading {order}-grams",
                -(-self.file.counts[order - 1] // RECORDS_PER_TASK),
            )

    def _read_layout(self, offset: int) -> None:
        """Set `_unigrams`, `_levels` and `end_offset` from the sections that start at `offset`."""
        file, counts = self.file, self.file.counts
        codebooks, offset = self._read_codebooks(offset)
        self._unigrams = file.read_array(offset, UNIGRAM, counts[0] + 1)
        offset += UNIGRAM.itemsize * (counts[0] + 2)
        word = _Field(0, counts[0].bit_length())
        self._levels: dict[int, _Level] = {}
        for order in range(2, file.order + 1):
            is_top = order == file.order
            pointer_bits, pointer_array = 0 if is_top else counts[order].bit_length(), None
            if not is_top and file.structure >= Structure.ARRAY_TRIE:
                pointer_bits, pointer_array, offset = self._read_pointer_array(offset, order)
            if codebooks:
                probs, backoffs = codebooks[order]
                backoff = _Field(word.width, len(backoffs).bit_length() - 1, backoffs)
                log_prob = _Field(word.width + backoff.width, len(probs).bit_length() - 1, probs)
            else:
                log_prob = _Field(word.width, FLOAT_PROB_BITS)
                backoff = _Field(word.width + FLOAT_PROB_BITS, 0 if is_top else FLOAT_BACKOFF_BITS)
            pointer = _Field(word.width + log_prob.width + backoff.width, pointer_bits)
            record_bits = pointer.shift + pointer.width
            self._levels[order] = _Level(
                order, offset, record_bits, word, log_prob, backoff, pointer, pointer_array
            )
            # One more record holds the end pointer, and 8 bytes of padding follow.
            offset += ((counts[order - 1] + 1) * record_bits + 7) // 8 + 8
        self.end_offset = offset

    def _read_codebooks(self, offset: int) -> tuple[dict[int, tuple[Array, Array]], int]:
        """Return the codebooks at `offset`, and the offset of their end.

        Each order maps to its probability and backoff codebooks. An unquantized trie has none.
        """
        file, codebooks = self.file, dict[int, tuple[Array, Array]]()
        if file.structure not in (Structure.QUANTIZED_TRIE, Structure.QUANTIZED_ARRAY_TRIE):
            return codebooks, offset
        version, *widths = file.read_bytes(offset, 3)
        file.check_invariant(
            version == QUANTIZATION_VERSION
            and 0 < min(widths) <= max(widths) <= MAX_QUANTIZATION_BITS,
            f"its quantization header has version {version} and the widths {widths}",
        )
        offset += 8
        for order in range(2, file.order + 1):
            probs = file.map_array(offset, "<f4", 1 << widths[0])
            offset += probs.nbytes
            backoffs = np.zeros(1, np.float32)
            if order < file.order:
                backoffs = file.map_array(offset, "<f4", 1 << widths[1])
                offset += backoffs.nbytes
            file.check_invariant(
                _is_sorted(probs)
                and _is_sorted(backoffs[RESERVED_BACKOFF_CODES:])
                and not backoffs[:RESERVED_BACKOFF_CODES].any(),
                f"the codebooks of its {order}-grams are not sorted",
            )
            codebooks[order] = probs, backoffs
        return codebooks, offset

    def _read_pointer_array(self, offset: int, order: int) -> tuple[int, Int64Array, int]:
        """Read the pointer array of `order` at `offset`.

        Return the number of low pointer bits in a record, the array, and the first record's offset.
        """
        version, max_high_bits = self.file.read_bytes(offset, 2)
        self.file.check_invariant(
            version == POINTER_ARRAY_VERSION, f"a pointer array has version {version}"
        )
        record_count, max_pointer = self.file.counts[order - 1] + 1, self.file.counts[order]
        width = max_pointer.bit_length()
        # The width is not stored: it is the one that minimizes the size of records and array.
        high_bits = min(
            range(min(width, max_high_bits) + 1),
            key=lambda bits: 64 * (max_pointer >> (width - bits)) - record_count * bits,
        )
        length = (max_pointer >> (width - high_bits)) + 1
        array = self.file.map_array(align_offset(offset) + 8, "<i8", length)
        self.file.check_invariant(
            array[0] == 0 and (array[:-1] <= array[1:]).all(),
            f"the pointer array of its {order}-grams is not sorted",
        )
        return width - high_bits, array, offset + 8 * (length + 1) + 7

    def _split_level(self, order: int) -> Iterator[_Chunk]:
        """Yield the records of `order` in chunks, rereading lower orders for the parent ids."""
        if order == 2:
            all_words = np.arange(self.file.counts[0], dtype=np.int32)[:, None]
            parents = iter([(all_words, self._unigrams["pointer"].copy())])
        else:
            parents = (
                (self._decode_ids(chunk), self._read_pointers(chunk))
                for chunk in self._split_level(order - 1)
            )
        for parent_ids, pointers in parents:
            for start in range(pointers[0], pointers[-1], RECORDS_PER_TASK):
                yield _Chunk(self._levels[order], start, parent_ids, pointers)

    def _read_fields(self, level: _Level, start: int, stop: int, *fields: _Field) -> list[Array]:
        """Return each of `fields` of the records of `level` from `start` up to `stop`."""
        first_byte, first_bit = divmod(start * level.record_bits, 8)
        size = (first_bit + (stop - start) * level.record_bits + 7) // 8 + 8
        records = self.file.read_bytes(level.offset + first_byte, size)
        return [
            _unpack_bits(records, first_bit + shift, level.record_bits, width, stop - start)
            for shift, width, _ in fields
        ]

    def _read_pointers(self, chunk: _Chunk) -> Int64Array:
        """Return the pointers of the records of `chunk`, and that of the next record."""
        level, start, stop = chunk.level, chunk.start, chunk.stop + 1
        pointers = self._read_fields(level, start, stop, level.pointer)[0].astype(np.int64)
        if level.pointer_array is not None:
            first, last = level.pointer_array.searchsorted([start + 1, stop])
            increments = np.bincount(
                level.pointer_array[first:last] - start, minlength=stop - start
            )
            pointers |= (first - 1 + increments.cumsum()) << level.pointer.width
        self._check_pointers(pointers, start, level.order)
        return pointers

    def _check_pointers(self, pointers: Int64Array, start: int, order: int) -> None:
        """Raise DataError unless `pointers` are sorted and in range for the next order.

        They belong to the records of `order` from index `start` on.
        """
        child_count = self.file.counts[order]
        is_last = start + len(pointers) > self.file.counts[order - 1]
        self.file.check_invariant(
            (pointers[:-1] <= pointers[1:]).all()
            and (start > 0 or pointers[0] == 0)
            and (pointers[-1] == child_count if is_last else pointers[-1] <= child_count),
            f"the pointers of its {order}-grams are not sorted, or exceed the next order",
        )

    def _decode_ids(self, chunk: _Chunk) -> Int32Array:
        """Return the n-grams of `chunk` as rows of KenLM's word ids."""
        level, previous = chunk.level, max(chunk.start - 1, 0)
        words = self._read_fields(level, previous, chunk.stop, level.word)[0]
        ids = np.empty((chunk.stop - chunk.start, level.order), np.int32)
        min_step = 0 if self._may_have_duplicates else 1
        is_sorted = _prepend_words(
            words, chunk.parent_ids, chunk.pointers, chunk.start, min_step, ids
        )
        self.file.check_invariant(
            is_sorted and words.max() < len(self.word_hashes),
            f"the word ids of its {level.order}-grams are not sorted, or exceed the vocabulary",
        )
        return ids

    def _decode_ngrams(self, chunk: _Chunk, word_ids: Int32Array) -> Ngrams:
        level = chunk.level
        codes = self._read_fields(level, chunk.start, chunk.stop, level.log_prob, level.backoff)
        if level.log_prob.codebook is None or level.backoff.codebook is None:
            log_probs, backoffs = (codes[0] | SIGN_BIT).view(np.float32), codes[1].view(np.float32)
        else:
            log_probs, backoffs = (
                level.log_prob.codebook[codes[0]],
                level.backoff.codebook[codes[1]],
            )
        self.file.check_values(log_probs, backoffs, level.order)
        return Ngrams(word_ids.take(self._decode_ids(chunk)), log_probs, backoffs)


def _is_sorted(values: Float32Array) -> bool:
    """Return whether `values` ascend within CODEBOOK_TOLERANCE; a pair with NaN is unsorted."""
    lower, upper = values[:-1], values[1:]
    with np.errstate(all="ignore"):
        return bool(((lower <= upper) | np.isclose(lower, upper, CODEBOOK_TOLERANCE, 0)).all())


@kernel
def _unpack_bits(records: bytes, first_bit: int, stride: int, width: int, count: int) -> Array:
    """Return `count` integers of `width` bits, at most 32, from `records`.

    Integer i starts at bit `first_bit + i * stride`.
    """
    values, mask = np.empty(count, np.uint32), (1 << width) - 1
    for index in range(count):
        bit = first_bit + index * stride
        values[index] = shift_right(load64(get_pointer(records) + (bit >> 3)), bit & 7) & mask
    return values


@kernel
def _prepend_words(
    words: Array,
    parent_ids: Int32Array,
    pointers: Int64Array,
    start: int,
    min_step: int,
    ids: Int32Array,
) -> bool:
    """Fill each row of `ids` with a record's item of `words` and its row of `parent_ids`.

    The rows are the records from `start` on, and `pointers` delimits each parent's children.
    `words` begins with the record before `start`, if there is one. Return whether each word exceeds
    that of its preceding sibling by at least `min_step`.
    """
    parent, is_sorted, skipped = 0, True, len(words) - len(ids)
    for row in range(len(ids)):
        while pointers[parent + 1] <= start + row:
            parent += 1
        word, previous_word = words[skipped + row], words[max(skipped + row - 1, 0)]
        is_sorted &= (pointers[parent] == start + row) | (word >= previous_word + min_step)
        ids[row, 0] = word
        for column in range(1, ids.shape[1]):
            ids[row, column] = parent_ids[parent, column - 1]
    return is_sorted
