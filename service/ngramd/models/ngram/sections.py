"""Mapping the sections of an n-gram file, and checking each value that kernels use as an index.

A checksum detects damage, but not a file that was written wrongly. Lookups are in bounds for any
content of a bucket except its codes. Ids in successor lists and keys are checked as they are read.
"""

import math

import numpy as np

from ngramd.common.arrays import Array, Int32Array, UInt8Array
from ngramd.io.container import ModelFile
from ngramd.models.ngram.geometry import (
    BUCKET_BYTES,
    SUPPORTED_BITS,
    TAG_BITS,
    UNQUANTIZED_BITS,
    Geometry,
    plan_table,
    plan_unigram_table,
)
from ngramd.models.ngram.header import STUPID_WEIGHT, Header
from ngramd.models.ngram.successors import Successors, compute_id_bits, compute_successor_bytes
from ngramd.models.ngram.table import BACKOFF, FLAT, STUPID, Location, NgramTables, describe_table

MAX_GROWTH = 1_000
BUCKETS_PER_SCAN = 1 << 13  # they stay in the CPU cache while each of their positions is read


def map_tables(file: ModelFile, header: Header, vocabulary_size: int) -> NgramTables:
    """Return the tables in `file`, or raise ModelFormatError if they disagree with `header`."""
    _check_header(file, header)
    geometry = plan_unigram_table(vocabulary_size)
    unigrams = _locate_section(file, "unigrams", np.float32, vocabulary_size, 2)
    rows = [describe_table(geometry, unigrams)]
    for order in range(2, len(header.entries) + 1):
        entry_count, growth = header.entries[order - 1], header.growth[order - 1]
        is_highest_order = order == len(header.entries)
        geometry = plan_table(geometry, entry_count, header.bits, is_highest_order, growth)
        rows.append(_map_table(file, geometry, order, entry_count))
    descriptors = np.concatenate(rows)
    rule, unseen_context_value = {
        "backoff": (BACKOFF, 1.0),
        "stupid": (STUPID, STUPID_WEIGHT),
        "flat": (FLAT, 1 / (vocabulary_size - 1)),
        "mle": (FLAT, math.nan),
    }[header.smoothing.rule]
    descriptors["rule"] = rule
    descriptors["unseen_context_value"] = math.log10(unseen_context_value)
    return NgramTables(file.memory, descriptors)


def map_successors(file: ModelFile, vocabulary_size: int) -> Successors:
    """Return the successor lists in `file`, or raise ModelFormatError."""
    offsets = file.get_offsets("follower_offsets", vocabulary_size)
    packed_size = compute_successor_bytes(vocabulary_size, int(offsets[-1]))
    packed = file.get_array("followers", np.uint8, packed_size)
    return Successors(offsets, packed, compute_id_bits(vocabulary_size))


def map_words_by_probability(file: ModelFile, vocabulary_size: int) -> Int32Array:
    """Return all ids in `file` by descending unigram probability, or raise ModelFormatError."""
    ids = file.get_array("by_probability", np.int32, vocabulary_size)
    is_listed = np.zeros(vocabulary_size, bool)
    if ids.min() >= 0 and ids.max() < vocabulary_size:
        is_listed[ids] = True
    if not is_listed.all():
        raise file.make_corruption_error("its section by_probability does not list each id once")
    return ids


def _check_header(file: ModelFile, header: Header) -> None:
    if header.bits not in SUPPORTED_BITS:
        raise file.make_corruption_error(
            f"header field bits must be 4, 8, 16 or 32, got {header.bits}"
        )
    if not len(header.growth) == len(header.entries) > 0:
        raise file.make_corruption_error(
            "header fields entries and growth must have one item per order, got "
            f"{len(header.entries)} and {len(header.growth)}"
        )
    for name, values, maximum in (
        ("entries", header.entries, file.size),
        ("growth", header.growth, MAX_GROWTH),
    ):
        if not all(0 <= value <= maximum for value in values):
            raise file.make_corruption_error(
                f"header field {name} must have items from 0 to {maximum}, got {values}"
            )


def _locate_section(
    file: ModelFile, name: str, dtype: type[np.generic], *shape: int | None
) -> Location:
    size = file.get_array(name, dtype, *shape).nbytes
    return Location(file.get_section_offset(name), size)


def _map_table(file: ModelFile, geometry: Geometry, order: int, entry_count: int) -> Array:
    """Return the descriptor of the table of `order` in `file`, which has `entry_count` entries."""
    table_name, size = f"table_{order}", geometry.count_buckets() * BUCKET_BYTES
    buckets = file.get_array(table_name, np.uint8, size)
    codebooks = []
    for name, bit_offset, bits in (
        (f"probs_{order}", 0, geometry.prob_bits),
        (f"backoffs_{order}", geometry.prob_bits, geometry.backoff_bits),
    ):
        if bits in (0, UNQUANTIZED_BITS):
            codebooks.append(Location())
            continue
        codebooks.append(_locate_section(file, name, np.float32, None))
        value_count = len(file.get_array(name, np.float32, None))
        if value_count >= 1 << bits or (bit_offset == entry_count == 0 and not buckets.any()):
            continue  # every code has a value, or no lookup finds a probability
        if (code := _find_max_code(geometry, buckets, bit_offset, bits)) >= value_count:
            raise file.make_corruption_error(
                f"its section {table_name} has the code {code}, but {name} has {value_count} values"
            )
    return describe_table(geometry, Location(file.get_section_offset(table_name), size), *codebooks)


def _find_max_code(geometry: Geometry, buckets: UInt8Array, bit_offset: int, bits: int) -> int:
    """Return the maximum of the `bits` bits at `bit_offset` in the entries of `buckets`."""
    high_key_bits = geometry.remainder_bits + 1 - TAG_BITS
    entry_bits = geometry.prob_bits + geometry.backoff_bits + high_key_bits
    rows, max_code = buckets.reshape(-1, BUCKET_BYTES), 0
    for start in range(0, len(rows), BUCKETS_PER_SCAN):
        for position in range(geometry.bucket_size):
            byte, shift = divmod(position * entry_bits + bit_offset, 8)
            words = rows[start : start + BUCKETS_PER_SCAN, byte : byte + 4].view(np.uint32)
            max_code = max(max_code, int((words & (1 << bits) - 1 << shift).max()) >> shift)
    return max_code
