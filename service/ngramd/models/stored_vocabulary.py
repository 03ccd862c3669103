"""The sections that hold a model's vocabulary, and the checks on them."""

import numpy as np

from ngramd.common.arrays import Array, Int64Array, UInt8Array
from ngramd.io.container import ModelFile
from ngramd.vocabulary.hash_table import ID_SHIFT, WordHashTable
from ngramd.vocabulary.scanner import CR, LF, NUL, PADDING, SPACE, TAB
from ngramd.vocabulary.vocabulary import SPECIAL_TOKENS, Vocabulary

# Up to this size, the hash table is built at load: that takes tens of milliseconds, and saves 40
# bytes per word in the file.
MAX_VOCABULARY_HASHED_AT_LOAD = 1 << 20
_FIRST_LINES = "".join(f"{token}\n" for token in SPECIAL_TOKENS).encode()
_LAST_BYTES = b"\n\0".ljust(PADDING + 1)


def build_vocabulary_sections(vocabulary: Vocabulary) -> dict[str, Array]:
    """Return the sections from which `read_vocabulary` restores `vocabulary`."""
    slots, word_bytes, offsets = vocabulary.hash_table
    if len(vocabulary) <= MAX_VOCABULARY_HASHED_AT_LOAD:
        return {"word_spellings": word_bytes}
    return {"word_slots": slots, "word_spellings": word_bytes, "word_offsets": offsets}


def read_vocabulary(file: ModelFile) -> Vocabulary:
    """Return the vocabulary in `file`, building its hash table if that is not stored."""
    word_bytes = file.get_array("word_spellings", np.uint8, None)
    _check_spellings(file, word_bytes)
    if "word_slots" not in file:
        vocabulary = Vocabulary.from_word_bytes(word_bytes)
        if not np.array_equal(vocabulary.hash_table.spellings, word_bytes):
            raise file.make_corruption_error(
                "its section word_spellings has a blank or repeated word"
            )
        return vocabulary
    word_count = int(np.count_nonzero(word_bytes == LF))
    offsets = file.get_offsets("word_offsets", word_count)
    if not (
        offsets[-1] == len(word_bytes) - PADDING
        and (np.diff(offsets) > 1).all()
        and (word_bytes[offsets[1:] - 1] == LF).all()
    ):
        raise file.make_corruption_error("its section word_offsets does not match its words")
    slots = file.get_array("word_slots", np.int64, 2 * word_count + 1, 2)
    _check_slots(file, slots, word_count)
    return Vocabulary(WordHashTable(slots, word_bytes, offsets))


def _check_spellings(file: ModelFile, word_bytes: UInt8Array) -> None:
    """Raise ModelFormatError unless `word_bytes` is padded UTF-8 with one word per line."""
    text = word_bytes.tobytes()
    has_separator = any(text.find(byte, 0, -PADDING) >= 0 for byte in (NUL, TAB, CR, SPACE))
    if not text.startswith(_FIRST_LINES) or not text.endswith(_LAST_BYTES) or has_separator:
        raise file.make_corruption_error("its section word_spellings is not a list of words")
    try:
        text.decode()
    except UnicodeDecodeError as error:
        raise file.make_corruption_error("its section word_spellings is not UTF-8") from error


def _check_slots(file: ModelFile, slots: Int64Array, word_count: int) -> None:
    """Raise ModelFormatError unless `slots` has `word_count` entries, whose ids are in range.

    The other slots are then empty, and end every probe.
    """
    entries = slots[:, 1].view(np.uint64)
    if np.count_nonzero(entries) != word_count or int(entries.max()) >> ID_SHIFT >= word_count:
        raise file.make_corruption_error("its section word_slots does not match its words")
