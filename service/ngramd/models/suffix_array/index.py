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

from ngramd.common.arrays import Array, Float64Array, Int32Array, Int64Array, UInt8Array
from ngramd.common.packed_array import PackedArray, read_packed_item
from ngramd.errors import ModelFormatError
from ngramd.io.container import RECOVERY_HINT
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.jit.intrinsics import ZERO, int64
from ngramd.jit.pointers import Pointer, get_pointer
from ngramd.models.arguments import check_sequences
from ngramd.vocabulary.vocabulary import BOS, EOS

FAN_OUT = 16  # of the range-minimum tree over the LCP array
_INVALID_INDEX = f"The model is corrupt: its suffix array is inconsistent. {RECOVERY_HINT}"

Smoothing: TypeAlias = Literal["jelinek-mercer", "mle"]


class Header(Struct):
    """The `model` object in the header of a suffix-array file."""

    smoothing: Smoothing = field(name="smoothing")
    row_count: int = field(name="rows")  # the corpus's words and `</s>` tokens
    last_eos_row: int = field(name="last_end")  # the row of the corpus's final `</s>`
    max_lcp: int = field(name="longest_repeat")  # in tokens, within a sentence


class StoredIndex(NamedTuple):
    """The arrays of a suffix array, as Python passes them to a kernel. `Index` describes them."""

    first_rows: Int64Array
    previous_rows: UInt8Array
    next_ids: UInt8Array
    lcp_tree: UInt8Array
    level_offsets: Int64Array
    last_eos_row: int
    row_bits: int
    id_bits: int
    lcp_bits: int


class Index(NamedTuple):
    """A suffix array inside a kernel."""

    row_count: int
    vocabulary_size: int
    last_eos_row: int
    first_rows: Pointer  # [vocabulary_size + 1]: the first row of each word
    previous_rows: PackedArray  # [row_count]: psi, which increases within a word's rows
    next_ids: PackedArray  # [row_count]: the id of the next token
    # Level 0 is the LCP array, with one extra item: the tokens that a row shares with the preceding
    # row, within a sentence. Each further level holds the minimum of FAN_OUT items.
    lcp_tree: PackedArray
    level_count: int
    level_offsets: Pointer  # [level_count + 1]: the first item of each level of `lcp_tree`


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


def build_stored_index(header: Header, arrays: Mapping[str, Array]) -> StoredIndex:
    """Return the suffix array that has `header` and the sections `arrays`."""
    sections = plan_packed_sections(header, len(arrays["first_rows"]) - 1)
    return StoredIndex(
        first_rows=arrays["first_rows"],
        previous_rows=arrays["previous"],
        next_ids=arrays["following"],
        lcp_tree=arrays["shared"],
        level_offsets=np.cumsum([0, *compute_level_sizes(header.row_count)]),
        last_eos_row=header.last_eos_row,
        row_bits=sections["previous"][1],
        id_bits=sections["following"][1],
        lcp_bits=sections["shared"][1],
    )


@inline
def get_index(stored: StoredIndex) -> Index:
    vocabulary_size = len(stored.first_rows) - 1
    return Index(
        row_count=stored.first_rows[vocabulary_size],
        vocabulary_size=vocabulary_size,
        last_eos_row=stored.last_eos_row,
        first_rows=get_pointer(stored.first_rows),
        previous_rows=PackedArray(get_pointer(stored.previous_rows), stored.row_bits),
        next_ids=PackedArray(get_pointer(stored.next_ids), stored.id_bits),
        lcp_tree=PackedArray(get_pointer(stored.lcp_tree), stored.lcp_bits),
        level_count=len(stored.level_offsets) - 1,
        level_offsets=get_pointer(stored.level_offsets),
    )


@inline
def get_word_rows(index: Index, word: int) -> tuple[int, int]:
    """Return the half-open interval of the rows of `word` in `index`."""
    word = EOS if word == BOS else int64(word)
    return index.first_rows[word], index.first_rows[word + 1]


@internal_kernel
def narrow_interval(index: Index, low: int, high: int, start: int, stop: int) -> tuple[int, int]:
    """Return the rows in [`low`, `high`) of `index` whose previous row is in [`start`, `stop`).

    The rows in [`low`, `high`) must belong to one word. The result is a half-open interval.
    """
    previous_rows = index.previous_rows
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


@inline
def _read_lcp(index: Index, level: int, row: int) -> int:
    """Return item `row` of `level` of the LCP tree. Only a corrupt tree leads a search outside."""
    if level >= index.level_count:
        raise ModelFormatError(_INVALID_INDEX)
    item = index.level_offsets[level] + row
    if (row < 0) | (item >= index.level_offsets[level + 1]):
        raise ModelFormatError(_INVALID_INDEX)
    return read_packed_item(index.lcp_tree, item)


@internal_kernel
def _find_smaller_lcp(index: Index, row: int, length: int, step: int) -> int:
    """Return the row nearest to `row` in direction `step` whose LCP is less than `length`.

    The search terminates because the first and the last LCP are 0.
    """
    first_child, level = (0 if step > 0 else FAN_OUT - 1), ZERO
    while _read_lcp(index, level, row) >= length:
        row += step
        if row % FAN_OUT == first_child:  # the parent's minimum covers the whole group
            row, level = row // FAN_OUT, level + 1
    while level:
        row, level = row * FAN_OUT + first_child, level - 1
        while _read_lcp(index, level, row) >= length:
            row += step
    return row


@kernel
def count_sequences(stored: StoredIndex, ids: Int32Array, offsets: Int64Array) -> Int64Array:
    """Return the number of occurrences of `ids[offsets[i]:offsets[i + 1]]` for each i."""
    index = get_index(stored)
    check_sequences(ids, offsets, index.vocabulary_size)
    counts = np.empty(len(offsets) - 1, np.int64)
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


@inline
def _read_next_id(index: Index, row: int) -> int:
    word = read_packed_item(index.next_ids, row)
    if word >= index.vocabulary_size:  # checking all rows would slow down every load
        raise ModelFormatError(_INVALID_INDEX)
    return word


@kernel
def get_next_id(stored: StoredIndex, row: int) -> int:
    """Return the id of the token that follows the token at `row`."""
    return _read_next_id(get_index(stored), row)


@kernel
def accumulate_successors(
    stored: StoredIndex, start: int, stop: int, weight: float, totals: Float64Array
) -> None:
    """Add `weight` to `totals[id]` for the id that follows each row in [`start`, `stop`)."""
    index = get_index(stored)
    for row in range(start, stop):
        totals[_read_next_id(index, row)] += weight
