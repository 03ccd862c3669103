"""Building the header and arrays of a suffix-array model from an encoded corpus."""

from dataclasses import dataclass
from typing import get_args

from ngramd.common.arrays import Array, Int32Array
from ngramd.common.packed_array import pack_array
from ngramd.common.parallel import Workers
from ngramd.errors import InputError
from ngramd.models.ngram.geometry import UNQUANTIZED_BITS
from ngramd.models.suffix_array.index import (
    Header,
    Smoothing,
    build_stored_index,
    plan_packed_sections,
)
from ngramd.training.suffix_array.sorting import sort_corpus
from ngramd.training.suffix_array.weights import fit_weights
from ngramd.vocabulary.vocabulary import Vocabulary


@dataclass(frozen=True)
class SuffixArrayConfig:
    """The options of a suffix array. They are checked before the corpus is read."""

    smoothing: Smoothing = "jelinek-mercer"
    bits: int = UNQUANTIZED_BITS

    def __post_init__(self) -> None:
        if self.smoothing not in get_args(Smoothing):
            raise InputError(
                f"smoothing must be {' or '.join(get_args(Smoothing))} for a suffix array, "
                f"got {self.smoothing!r}.",
                "smoothing",
            )
        if self.bits != UNQUANTIZED_BITS:
            raise InputError(
                f"bits={self.bits} does not apply to a suffix array, whose counts are exact.",
                "bits",
            )


def build_suffix_array(
    config: SuffixArrayConfig,
    vocabulary: Vocabulary,
    ids: Int32Array,
    heldout: Int32Array | None,
    workers: Workers,
) -> tuple[Header, dict[str, Array]]:
    """Return the header and sections of a suffix array of `ids`."""
    vocabulary_size = len(vocabulary)
    [corpus] = workers.map(lambda text: sort_corpus(text, vocabulary_size), [ids], "Sorting")
    header = Header(config.smoothing, len(corpus.previous), corpus.last_end, int(corpus.lcp.max()))
    arrays: dict[str, Array] = {"first_rows": corpus.first_rows}
    unpacked = {"previous": corpus.previous, "following": corpus.following, "shared": corpus.lcp}
    for name, (_, bits) in plan_packed_sections(header, vocabulary_size).items():
        arrays[name] = pack_array(unpacked[name], bits)
    if config.smoothing != "mle":
        index = build_stored_index(header, arrays)
        arrays["weights"] = fit_weights(index, vocabulary_size, ids, heldout)
    return header, arrays
