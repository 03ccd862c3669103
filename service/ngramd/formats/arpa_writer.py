"""Writing ARPA files, with the tabs that KenLM requires."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from xopen import xopen

from ngramd.common.arrays import Float32Array, Int32Array, UInt8Array
from ngramd.common.parallel import Workers
from ngramd.formats.fields import MAX_NUMBER_BYTES, count_word_bytes, write_number, write_words
from ngramd.formats.ngram_stream import Ngrams, NgramStream
from ngramd.io.atomic import atomic_write
from ngramd.io.format_detection import TOKENIZER_COMMENT
from ngramd.jit import kernel
from ngramd.jit.intrinsics import ZERO
from ngramd.tokenization.config import TokenizerConfig
from ngramd.vocabulary.hash_table import WordHashTable
from ngramd.vocabulary.scanner import LF, TAB

LINES_PER_TASK = 1 << 15
COMMENT_WIDTH = 1000  # some ARPA readers limit the length of a line


def write_arpa(path: Path, stream: NgramStream, workers: Workers) -> None:
    """Write `stream` to `path` as ARPA, omitting blank n-grams (NaN log probability)."""
    max_order = len(stream.counts)
    format_lines = partial(_format_ngrams, stream.vocabulary.hash_table, max_order)
    with atomic_write(path) as temporary, xopen(temporary, "wb", threads=0) as file:
        file.writelines(_format_tokenizer_comments(stream.tokenizer_config))
        file.write(b"\\data\\\n")
        file.writelines(b"ngram %d=%d\n" % pair for pair in enumerate(stream.counts, 1))
        last_title = 0
        for order, lines in workers.map(format_lines, _split_ngrams(stream), "Writing n-grams"):
            file.writelines(_format_titles(last_title + 1, order))
            file.write(lines)
            last_title = order
        file.writelines(_format_titles(last_title + 1, max_order))
        file.write(b"\n\\end\\\n")


def _format_tokenizer_comments(config: TokenizerConfig | None) -> Iterator[bytes]:
    """Yield `config` as JSON in comment lines, which KenLM skips before the header."""
    encoded = b"" if config is None else msgspec.json.encode(config)
    for start in range(0, len(encoded), COMMENT_WIDTH):
        yield TOKENIZER_COMMENT + encoded[start : start + COMMENT_WIDTH] + b"\n"


def _format_titles(first_order: int, last_order: int) -> Iterable[bytes]:
    return (b"\n\\%d-grams:\n" % order for order in range(first_order, last_order + 1))


def _split_ngrams(stream: NgramStream) -> Iterator[Ngrams]:
    yield stream.unigrams
    for ngrams in stream.higher_orders:
        for start in range(0, len(ngrams.ids), LINES_PER_TASK):
            yield ngrams.select_rows(slice(start, start + LINES_PER_TASK))


def _format_ngrams(words: WordHashTable, max_order: int, ngrams: Ngrams) -> tuple[int, bytes]:
    """Return the order of `ngrams`, and the ARPA lines of those that are not blank.

    `words` maps ids to strings. Backoffs are written if the order is below `max_order`.
    """
    order, is_blank = ngrams.ids.shape[1], np.isnan(ngrams.log_probs)
    ids, log_probs, backoffs = ngrams.select_rows(~is_blank) if is_blank.any() else ngrams
    return order, _format_lines(words, ids, log_probs, backoffs, order < max_order).tobytes()


@kernel
def _format_lines(
    words: WordHashTable,
    ids: Int32Array,
    log_probs: Float32Array,
    backoffs: Float32Array,
    has_backoffs: bool,
) -> UInt8Array:
    capacity = count_word_bytes(words, ids) + 2 * (MAX_NUMBER_BYTES + 1) * len(ids)
    text, offset = np.empty(capacity, np.uint8), ZERO
    for row in range(len(ids)):
        offset = write_number(log_probs[row], text, offset)
        text[offset] = TAB
        offset = write_words(words, ids, row, text, offset + 1)
        offset = write_number(backoffs[row], text, offset) if has_backoffs else offset - 1
        text[offset] = LF
        offset += 1
    return text[:offset]
