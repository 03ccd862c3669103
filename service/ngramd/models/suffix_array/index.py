"""The suffix array, its file sections, and the interval operations on it.

Each corpus token has a row, and rows are sorted by the text that ends at the token, read backwards:
this is the suffix array of the reversed corpus. The occurrences of a context are therefore an
interval of rows, nested in the intervals of its shorter suffixes.

The array is stored as the psi function of Grossi and Vitter: a row holds the row of the preceding
token instead of a corpus offset. Appending a word to a context is then a binary search within that
word's rows, which does not read the corpus and does not depend on the context's length.

`<s>` and `</s>` share one set of rows, which denote `</s>` as a prediction and `<s>` as a context.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct, field

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array
from ngramd.common.packed_array import PackedArray, read_packed_item
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64, make_pointer
from ngramd.vocabulary.vocabulary import BOS, EOS

FAN_OUT = 16  # of the range-minimum tree over the LCP array

Smoothing: TypeAlias = Literal["jelinek-mercer", "mle"]


class Header(Struct):
    """The `model` object in the header of a suffix-array file."""

    smoothing: Smoothing = field(name="smoothing")
    row_count: int = field(name="rows")  # the corpus's words and `</s>` tokens
    last_eos_row: int = field(name="last_end")  # the row of the corpus's final `</s>`
    max_lcp: int = field(name="longest_repeat")  # in tokens, within a sentence


class Index(NamedTuple):
    """The sizes and section addresses of a suffix array. Kernels receive it as one int64 array."""

    row_count: int
    last_eos_row: int
    first_rows: int  # int64[vocabulary_size + 1]: the first row of each word
    previous_rows: int  # packed[row_count]: psi, which increases within a word's rows
    row_bits: int
    next_ids: int  # packed[row_count]: the id of the next token
    id_bits: int
    # Packed. Level 0 is the LCP array, with one extra item: the tokens that a row shares with the
    # preceding row, within a sentence. Each further level holds the minimum of FAN_OUT items.
    lcp_tree: int
    lcp_bits: int
    level_offsets: int  # int64[]: the first item of each level of `lcp_tree`


def compute_level_sizes(row_count: int) -> list[int]:
    """Return the item count of each level of the range-minimum tree over `row_count` rows."""
    sizes = [row_count + 1]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // FAN_OUT))
    return sizes


def plan_packed_sections(header: Header, vocabulary_size: int) -> dict[str, tuple[int, int]]:
    """Return (item count, bits per item) by bit-packed section name.

    The sizes are those of the suffix array that `header` and `vocabulary_size` describe.
    """
    return {
        "previous": (header.row_count, (header.row_count - 1).bit_length()),
        "following": (header.row_count, (vocabulary_size - 1).bit_length()),
        "shared": (sum(compute_level_sizes(header.row_count)), header.max_lcp.bit_length()),
    }


class Layout:
    """An `Index` stored as the array `fields`, with references to the arrays it points to."""

    def __init__(self, header: Header, vocabulary_size: int, arrays: Mapping[str, Array]) -> None:
        self._arrays = arrays
        self._level_offsets = np.cumsum([0, *compute_level_sizes(header.row_count)])
        sections = plan_packed_sections(header, vocabulary_size)
        index = Index(
            row_count=header.row_count,
            last_eos_row=header.last_eos_row,
            first_rows=arrays["first_rows"].ctypes.data,
            previous_rows=arrays["previous"].ctypes.data,
            row_bits=sections["previous"][1],
            next_ids=arrays["following"].ctypes.data,
            id_bits=sections["following"][1],
            lcp_tree=arrays["shared"].ctypes.data,
            lcp_bits=sections["shared"][1],
            level_offsets=self._level_offsets.ctypes.data,
        )
        self.fields: Int64Array = np.array(index)


@inline
def get_index(fields: Int64Array) -> Index:
    """Return the `Index` whose values are `fields`."""
    f = fields
    return Index(f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9])


@inline
def get_word_rows(index: Index, word: int) -> tuple[int, int]:
    """Return the half-open interval of the rows of `word` in `index`."""
    first_rows, word = make_pointer(index.first_rows, np.int64), EOS if word == BOS else int64(word)
    return first_rows[word], first_rows[word + 1]


@internal_kernel
def narrow_interval(index: Index, low: int, high: int, start: int, stop: int) -> tuple[int, int]:
    """Return the rows in [`low`, `high`) of `index` whose previous row is in [`start`, `stop`).

    The rows in [`low`, `high`) must belong to one word. The result is a half-open interval.
    """
    previous_rows = PackedArray(index.previous_rows, index.row_bits)
    while low < high:  # both bounds share one search until it probes a row between them
        middle = (low + high) >> 1
        row = read_packed_item(previous_rows, middle)
        if row < start:
            low = middle + 1
        elif row >= stop:
            high = middle
        else:
            return (
                _find_lower_bound(previous_rows, low, middle, start),
                _find_lower_bound(previous_rows, middle + 1, high, stop),
            )
    return low, low


@inline
def _find_lower_bound(values: PackedArray, low: int, high: int, target: int) -> int:
    """Return the first i in [`low`, `high`) with `values[i]` >= `target`, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        if read_packed_item(values, middle) < target:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def widen_interval(index: Index, start: int, stop: int, length: int) -> tuple[int, int]:
    """Return the rows of the last `length` (>= 1) tokens of the context at [`start`, `stop`)."""
    return (
        _find_smaller_lcp(index, start, length, int64(-1)),
        _find_smaller_lcp(index, stop, length, int64(1)),
    )


@internal_kernel
def _find_smaller_lcp(index: Index, row: int, length: int, step: int) -> int:
    """Return the row nearest to `row` in direction `step` whose LCP is less than `length`.

    The search terminates because the first and the last LCP are 0.
    """
    tree = PackedArray(index.lcp_tree, index.lcp_bits)
    level_offsets = make_pointer(index.level_offsets, np.int64)
    first_child, level = (0 if step > 0 else FAN_OUT - 1), 0
    while read_packed_item(tree, level_offsets[level] + row) >= length:
        row += step
        if row % FAN_OUT == first_child:  # the parent's minimum covers the whole group
            row, level = row // FAN_OUT, level + 1
    while level:
        row, level = row * FAN_OUT + first_child, level - 1
        while read_packed_item(tree, level_offsets[level] + row) >= length:
            row += step
    return row


@kernel
def count_sequences(fields: Int64Array, ids: Int32Array, offsets: Int64Array) -> Int64Array:
    """Return the number of occurrences of `ids[offsets[i]:offsets[i + 1]]` for each i."""
    index, counts = get_index(fields), np.empty(len(offsets) - 1, np.int64)
    for sequence in range(len(counts)):
        start, stop = ZERO, ZERO
        for i in range(offsets[sequence], offsets[sequence + 1]):
            low, high = get_word_rows(index, ids[i])
            if i == offsets[sequence]:
                start, stop = low, high
            elif ids[i] == BOS:
                # `<s>` follows `</s>`. The first sentence has no preceding `</s>` and the last no
                # following `<s>`, so the rows between those two shift by one.
                start += start <= index.last_eos_row
                stop += stop <= index.last_eos_row
            else:
                start, stop = narrow_interval(index, low, high, start, stop)
            if start == stop:
                break
        counts[sequence] = stop - start
    return counts


@kernel
def get_next_id(fields: Int64Array, row: int) -> int:
    """Return the id of the token that follows the token at `row`."""
    index = get_index(fields)
    return read_packed_item(PackedArray(index.next_ids, index.id_bits), row)


@kernel
def accumulate_successors(
    fields: Int64Array, start: int, stop: int, weight: float, totals: Float64Array
) -> None:
    """Add `weight` to `totals[id]` for the id that follows each row in [`start`, `stop`)."""
    index = get_index(fields)
    for row in range(start, stop):
        totals[read_packed_item(PackedArray(index.next_ids, index.id_bits), row)] += weight
