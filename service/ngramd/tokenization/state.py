"""The data that the encoding kernels share: their arguments, and the structs of one call.

Python passes arrays. Pointers exist only in the structs, which last as long as the call.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ngramd.common.arrays import Int32Array, Int64Array, UInt8Array
from ngramd.jit import inline
from ngramd.jit.pointers import Pointer, cast_pointer, get_pointer
from ngramd.vocabulary.hash_table import BATCH_SIZE, SPAN_DTYPE, WordHashTable
from ngramd.vocabulary.scanner import BLOCK_SIZE

# The values of `split_mode`, which select the kernel that finds tokens.
SPLIT_WHITESPACE, SPLIT_WORDS, SPLIT_WORDS_AND_PUNCTUATION, SPLIT_CHARACTERS, SPLIT_BYTES = range(5)
CHUNK_SIZE = BATCH_SIZE - BLOCK_SIZE  # tokens that are split together; a last block adds its own
# Ids that occur only in a chunk, in addition to NOT_FOUND.
SPACE_ID, SYMBOLS_ID = -2, -3
# The direct-mapped cache of spelling costs. `offset` is that of the word in the input.
COST_CACHE_SIZE = 16
COST_CACHE_DTYPE = np.dtype([("offset", np.int64), ("length", np.int64), ("cost", np.int64)])


class EncoderSettings(NamedTuple):
    """The rules that follow from the tokenizer, and from the role of the texts."""

    split_mode: int = SPLIT_WHITESPACE
    unknown_word_cost: int = 0  # minus the log probability of `<unk>`, in COST_UNIT nats
    has_oov_fallback: bool = False
    has_dotless_i: bool = False  # the case of "i" is not that of ASCII
    splits_sentences: bool = False  # a skipped terminator ends the sentence
    scores_symbols: bool = False  # a run of symbols that is not punctuation is an unknown word
    requires_token: bool = False  # a text that is not blank has at least one token
    is_candidate: bool = False
    is_context: bool = False
    is_corpus: bool = False


Settings: TypeAlias = Any  # a struct of EncoderSettings


class EncoderTables(NamedTuple):
    """The settings and the read-only arrays that define how a text is encoded."""

    settings: EncoderSettings
    classes: UInt8Array  # the result of `get_class_table`
    byte_ids: Int32Array  # the id of each single byte, where characters or bytes are tokens
    vocabulary: WordHashTable
    character_model: Int64Array  # empty to compute no spelling cost
    variants: WordHashTable  # the words that Python resolved; it has no slots before that
    variant_ids: Int32Array  # the id in `vocabulary` of each of them


class TextEdges(NamedTuple):
    """What precedes and follows each text. The first two have an item per text, or one for all."""

    junctions: UInt8Array  # 0 if the text starts a sentence
    suffix_numbers: UInt8Array  # 0 for no suffix, or else 1 plus the index of the suffix
    suffix_ids: Int32Array
    suffix_offsets: Int64Array  # [suffixes + 1]


class EncoderOutput(NamedTuple):
    """The arrays that the encoder fills. The first four are as in EncodedBatch."""

    ids: Int32Array
    offsets: Int64Array
    text_counts: Int64Array
    spans: Int64Array  # empty to keep no spans
    unresolved_spans: Int64Array  # the first words that need `resolve_variants`


class _CallFields(NamedTuple):
    """The state of one call of the encoder."""

    text: Pointer  # the input, to which spans are relative
    vocabulary: WordHashTable
    byte_ids: Pointer
    character_model: Int64Array
    cost_cache: Pointer  # COST_CACHE_SIZE items of COST_CACHE_DTYPE
    variants: WordHashTable
    variant_ids: Pointer
    ids: Pointer
    spans: Pointer  # of SPAN_DTYPE
    keeps_spans: bool
    capacity: int  # of `ids`, and of `spans` if they are kept
    is_full: bool  # an id was dropped because of `capacity`
    unresolved_spans: Pointer
    unresolved_capacity: int
    unresolved_count: int  # it may exceed the capacity


class _TextFields(NamedTuple):
    """The state of the text that is being encoded. A range is empty if its ends are equal."""

    call: Any  # a CallState
    settings: Settings
    classes: Pointer
    text_start: Pointer
    continues: bool  # the text starts inside a sentence
    text_offset: int  # the index of the text's first id
    id_count: int  # of this text and the previous ones
    bos_count: int
    eos_count: int
    oov_count: int
    skipped_count: int
    wrap_count: int
    spelling_cost: int
    has_bos: bool  # the text or one of its lines starts with `<s>`
    has_eos: bool  # `</s>` follows the last word
    has_terminator: bool  # a skipped terminator follows the last word
    is_punctuated: bool  # a skipped terminator ends any sentence of the text
    has_boundary: bool  # the text has a line break, `<s>`, `</s>` or a sentence's terminator
    line_start: Pointer
    line_has_token: bool
    word_end: Pointer  # of the last word, or before `text_start`
    number_end: Pointer  # of the last unknown word if it ends with a digit, or `text_start`
    pending_break: int  # the sentence boundary to write before the next word
    break_start: Pointer
    break_end: Pointer
    keeps_spaces: bool
    space_start: Pointer  # the spaces to write before the next token
    space_end: Pointer
    run_start: Pointer  # the unscorable characters that are not yet classified
    run_end: Pointer
    gap_weight: int  # of the characters skipped since the last word


CallState: TypeAlias = Any  # a struct of _CallFields
TextState: TypeAlias = Any  # a struct of _TextFields


@inline
def build_call_fields(
    tables: EncoderTables, text: Pointer, output: EncoderOutput, cost_cache: Pointer
) -> _CallFields:
    """Return the initial state of a call that encodes `text` into `output`; clear `cost_cache`."""
    for i in range(COST_CACHE_SIZE):
        cost_cache[i].length = -1
    keeps_spans = len(output.spans) > 0
    return _CallFields(
        text=text,
        vocabulary=tables.vocabulary,
        byte_ids=get_pointer(tables.byte_ids),
        character_model=tables.character_model,
        cost_cache=cost_cache,
        variants=tables.variants,
        variant_ids=get_pointer(tables.variant_ids),
        ids=get_pointer(output.ids),
        spans=cast_pointer(output.spans, SPAN_DTYPE),
        keeps_spans=keeps_spans,
        capacity=min(len(output.ids), len(output.spans)) if keeps_spans else len(output.ids),
        is_full=False,
        unresolved_spans=cast_pointer(output.unresolved_spans, SPAN_DTYPE),
        unresolved_capacity=len(output.unresolved_spans),
        unresolved_count=0,
    )


@inline
def build_text_fields(
    call: CallState,
    settings: Settings,
    classes: Pointer,
    start: Pointer,
    offset: int,
    junction: int,
) -> _TextFields:
    """Return the state of a text at `start`, after `junction`, whose ids start at `offset`."""
    return _TextFields(
        call=call,
        settings=settings,
        classes=classes,
        text_start=start,
        continues=junction != 0,
        text_offset=offset,
        id_count=offset,
        bos_count=0,
        eos_count=0,
        oov_count=0,
        skipped_count=0,
        wrap_count=0,
        spelling_cost=0,
        has_bos=settings.is_corpus,
        has_eos=False,
        has_terminator=False,
        is_punctuated=False,
        has_boundary=False,
        line_start=start,
        line_has_token=False,
        word_end=start - 1,
        number_end=start,
        pending_break=0,
        break_start=start,
        break_end=start,
        keeps_spaces=junction != 0,
        space_start=start,
        space_end=start,
        run_start=start,
        run_end=start,
        gap_weight=0,
    )
