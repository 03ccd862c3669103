"""Encoding strings as token ids: the preprocessing in Python, and the calls of the kernel."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import NamedTuple

import numpy as np
import regex

from ngramd.common.arrays import Array, Int32Array, Int64Array, UInt8Array
from ngramd.errors import LimitError, ModelFormatError
from ngramd.jit import specialize_kernel
from ngramd.tokenization.base import (
    INSIDE_SENTENCE,
    JUNCTIONS,
    SENTENCE_START,
    Junctions,
    Tokenizer,
)
from ngramd.tokenization.boundaries import (
    COLUMN_COUNT,
    CONTINUES,
    COST_UNIT,
    SKIPPED,
    SPELLING_COST,
    WORDS,
)
from ngramd.tokenization.encoding_kernel import (
    NEEDS_VARIANTS,
    OUTPUT_FULL,
    WRONG_TEXT_COUNT,
    encode_utf8,
)
from ngramd.tokenization.ignored_tokens import compile_ignored_tokens
from ngramd.tokenization.oov_fallback import resolve_variants
from ngramd.tokenization.sentences import segment_texts
from ngramd.tokenization.state import (
    SPLIT_WHITESPACE,
    EncoderOutput,
    EncoderSettings,
    EncoderTables,
    TextEdges,
)
from ngramd.tokenization.unicode import (
    MAX_MARKS,
    get_class_table,
    has_long_mark_run,
    make_mark_limit_error,
    to_utf8,
)
from ngramd.vocabulary.hash_table import WordHashTable
from ngramd.vocabulary.scanner import PADDING_BYTES
from ngramd.vocabulary.vocabulary import EOS, Vocabulary

_EOS_IDS, _EOS_OFFSETS = np.array([EOS], np.int32), np.array([0, 1], np.int64)
_NO_SPANS = np.empty((0, 2), np.int64)
_UNIFORM_FLAGS = [np.array([value], np.uint8) for value in JUNCTIONS]
# The first character of a text that normalization would make blank.
_INVISIBLE_TEXT = re.compile(r"(?<![^\0])(\s*)[\ufeff\xad](?=[\s\ufeff\xad]*(?![^\0]))")


def _make_empty_array(dtype: type, *row_shape: int) -> Array:
    """Return a read-only array without rows. To Numba a writable one is of another type."""
    return np.frombuffer(b"", dtype).reshape(0, *row_shape)


_EMPTY_HASH_TABLE = WordHashTable(
    _make_empty_array(np.int64, 2), _make_empty_array(np.uint8), _make_empty_array(np.int64)
)
_EMPTY_TABLES = EncoderTables(
    settings=EncoderSettings(),
    classes=_make_empty_array(np.uint8),
    byte_ids=np.empty(0, np.int32),
    vocabulary=_EMPTY_HASH_TABLE,
    character_model=_make_empty_array(np.int64, 2),
    variants=_EMPTY_HASH_TABLE,
    variant_ids=np.empty(0, np.int32),
)


class TextRole(Enum):
    """What a text is used for, which decides the rules that apply to it."""

    TEXT = "text"
    CANDIDATE = "candidate"  # also has spelling costs, and `<s>` alone is an unknown word
    CHOICE = "choice"  # also has spelling costs
    CONTEXT = "context"  # keeps only its last sentence, and may have no token
    FOLLOWING = "following"  # may have no token
    PHRASE = "phrase"  # is matched, not scored: all unknown punctuation is skipped
    CORPUS = "corpus"  # each `<s>` and `</s>` is a sentence boundary

    __hash__ = object.__hash__  # several times faster than that of Enum


class PreparedTexts(NamedTuple):
    """The result of each preprocessing step. The strings separate the texts with NUL."""

    input_texts: Sequence[str]
    ignored_pattern: regex.Pattern[str] | None
    ignored_counts: Sequence[int]  # by text; empty if no text has an ignored token
    texts: Sequence[str]  # without the ignored tokens
    segmented: str  # one sentence per line
    normalized: str
    utf8: bytes  # the kernel's input


@dataclass(eq=False)
class EncodedBatch:
    """Texts as one array of ids, in which `<s>` starts each sentence after a text's first."""

    ids: Int32Array
    offsets: Int64Array  # [texts + 1]: the index of each text's first id
    text_counts: Int64Array  # [texts, COLUMN_COUNT]
    source: PreparedTexts
    encoder: "Encoder"
    tables: EncoderTables  # with the variants of these texts
    edges: TextEdges
    _spans: Int64Array | None = None

    @property
    def junctions(self) -> UInt8Array:
        """The junction before each text, or one for all."""
        return self.edges.junctions

    @property
    def spans(self) -> Int64Array:
        """[ids, 2]: each token's bytes in `source.utf8`. The texts are encoded again for this."""
        if self._spans is None:
            arguments = self.tables, self.source.utf8, len(self.text_counts), self.edges
            self._spans = run_encoder(*arguments, keeps_spans=True)[1].spans
        return self._spans

    def get_surface_forms(self, indices: Int64Array) -> list[str]:
        """Return the normalized text of the tokens at `indices`.

        A token of a byte model may be part of a character, and is then a surrogate escape.
        """
        spans = self.spans[indices].tolist() if len(indices) else []
        utf8 = self.source.utf8
        return [utf8[start:end].decode(errors="surrogateescape") for start, end in spans]


class Encoder:
    """An encoder that splits texts with `tokenizer` and maps tokens to `vocabulary` ids."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        tokenizer: Tokenizer,
        max_marks: int = MAX_MARKS,
        get_unknown_word_cost: Callable[[], float] = float,
    ) -> None:
        """`get_unknown_word_cost` returns `LanguageModel.unknown_word_cost`; by default, 0."""
        self._get_unknown_word_cost = get_unknown_word_cost
        self.vocabulary, self.tokenizer, self.max_marks = vocabulary, tokenizer, max_marks
        self._tables: dict[tuple[TextRole, bool], EncoderTables] = {}

    def get_tables(self, role: TextRole, verbatim: bool) -> EncoderTables:
        """Return the `tables` argument of `encode_utf8` for `role` and `verbatim`."""
        tables = self._tables.get((role, verbatim))
        if tables is None:
            tables = self._tables[role, verbatim] = self._build_tables(role, verbatim)
        return tables

    def prepare_texts(
        self,
        texts: Sequence[str],
        role: TextRole = TextRole.TEXT,
        junctions: UInt8Array = _UNIFORM_FLAGS[0],
        verbatim: bool = False,
        ignore_tokens: Sequence[str] | None = None,
        field: str = "text",
    ) -> PreparedTexts:
        """Return `texts` without `ignore_tokens`, segmented and normalized for `encode_utf8`.

        The other parameters are those of `encode_texts`, and errors name `field`. Unless the
        tokenizer `needs_preprocessing`, a NUL inside a text is left for the kernel to report.
        """
        tokenizer, input_texts, joined = self.tokenizer, texts, "\0".join(texts)
        utf8 = to_utf8(joined, field)
        if not (tokenizer.needs_preprocessing or ignore_tokens):
            return PreparedTexts(texts, None, (), texts, joined, joined, utf8)
        if utf8.count(0) >= len(texts) > 0:
            input_texts = texts = _replace_nul(texts)
            joined = "\0".join(texts)
        pattern = compile_ignored_tokens(tuple(ignore_tokens), verbatim) if ignore_tokens else None
        ignored_counts: Sequence[int] = ()
        if pattern and pattern.search(joined):
            texts, ignored_counts = zip(*[pattern.subn("", text) for text in texts], strict=True)
            joined = "\0".join(texts)
        if tokenizer.prose:
            joined = segment_texts(texts, joined, role is TextRole.CONTEXT)
        if role is not TextRole.CONTEXT and ("\ufeff" in joined or "\xad" in joined):
            joined = _INVISIBLE_TEXT.sub("\\1\u2060", joined)
        try:
            normalized = tokenizer.normalize_text(joined, None if verbatim else self.max_marks)
        except LimitError as error:
            raise self._locate_mark_error(texts, field) or error from None
        utf8 = tokenizer.to_tokens(normalized, junctions).encode()
        return PreparedTexts(input_texts, pattern, ignored_counts, texts, joined, normalized, utf8)

    def encode_texts(
        self,
        texts: Sequence[str],
        has_suffix: bool | Array,
        role: TextRole = TextRole.TEXT,
        following: EncodedBatch | None = None,
        junctions: Junctions = False,
        verbatim: bool = False,
        ignore_tokens: Sequence[str] | None = None,
        field: str = "text",
    ) -> EncodedBatch:
        """Return the ids of `texts`, each of which starts at its item of `junctions`.

        Where `has_suffix` is true, a text is followed by `following`, a result of
        `encode_following`, or else by `</s>`.
        """
        junction_array = to_flag_array(junctions)
        source = self.prepare_texts(texts, role, junction_array, verbatim, ignore_tokens, field)
        suffix_numbers = to_flag_array(has_suffix)
        if following is None:
            edges = TextEdges(junction_array, suffix_numbers, _EOS_IDS, _EOS_OFFSETS)
        else:
            if self.tokenizer.has_junction_tokens and len(texts):
                end_junctions = self._find_end_junctions(source, junction_array)
                suffix_numbers = suffix_numbers * (end_junctions + np.uint8(1))
            edges = TextEdges(junction_array, suffix_numbers, following.ids, following.offsets)
        tables = self.get_tables(role, verbatim)
        status, output = run_encoder(tables, source.utf8, len(texts), edges)
        if status == WRONG_TEXT_COUNT:
            if not any("\0" in text for text in texts):
                raise ModelFormatError("The model's vocabulary has NUL as a word. Rebuild it.")
            options = role, following, junctions, verbatim, ignore_tokens, field
            return self.encode_texts(_replace_nul(texts), has_suffix, *options)
        if status == NEEDS_VARIANTS:
            try:
                variants = resolve_variants(
                    self.vocabulary, source.utf8, output.unresolved_spans, self.max_marks
                )
            except LimitError as error:
                raise self._locate_mark_error(texts, field) or error from None
            tables = tables._replace(variants=variants.hash_table, variant_ids=variants.ids)
            output = run_encoder(tables, source.utf8, len(texts), edges)[1]
        if source.ignored_counts:
            output.text_counts[:, SKIPPED] += source.ignored_counts
        return EncodedBatch(
            output.ids, output.offsets, output.text_counts, source, self, tables, edges
        )

    def encode_following(
        self, text: str, eos: bool, verbatim: bool, ignore_tokens: Sequence[str] | None = None
    ) -> EncodedBatch:
        """Return `text` as the `following` of `encode_texts`: one row, or one for each junction."""
        junctions = np.array(JUNCTIONS if self.tokenizer.has_junction_tokens else [INSIDE_SENTENCE])
        options = TextRole.FOLLOWING, None, junctions, verbatim, ignore_tokens, "following"
        return self.encode_texts([text] * len(junctions), eos, *options)

    def compute_spelling_cost(self, special_token: str) -> int:
        """Return the SPELLING_COST of `special_token` where it is an unknown word."""
        # Between two tokens it is no boundary; the cost of those is subtracted.
        texts = [f"<unk> {special_token} <unk>", "<unk> <unk>"]
        costs = self.encode_texts(texts, False, TextRole.CHOICE).text_counts[:, SPELLING_COST]
        return int(costs[0] - costs[1])

    def find_junctions(self, contexts: EncodedBatch) -> Array:
        """Return the junction of a text that follows each of `contexts`."""
        continues = contexts.text_counts[:, CONTINUES]
        if not self.tokenizer.has_junction_tokens:
            return continues
        junctions: Array = continues * self._find_end_junctions(contexts.source, contexts.junctions)
        return junctions

    def _find_end_junctions(self, source: PreparedTexts, junctions: UInt8Array) -> UInt8Array:
        """Return the junction after each text of `source`, which start at `junctions`."""
        start_junctions = np.broadcast_to(junctions, len(source.texts)).tolist()
        end_junctions = [
            self.tokenizer.find_junction(text) if text.strip() or (text and junction) else junction
            for text, junction in zip(source.texts, start_junctions, strict=True)
        ]
        return np.array(end_junctions, np.uint8)

    def _locate_mark_error(self, texts: Sequence[str], field: str) -> LimitError | None:
        """Return the error for the first of `texts` that has too many combining marks, if any."""
        for index, text in enumerate(texts):
            if has_long_mark_run(text, self.max_marks):
                subject = f"{field}[{index}]" if field in ("texts", "candidates") else field
                return make_mark_limit_error(subject, self.max_marks, field)
        return None

    def _build_tables(self, role: TextRole, verbatim: bool) -> EncoderTables:
        tokenizer, is_scored = self.tokenizer, role not in (TextRole.PHRASE, TextRole.CORPUS)
        has_oov_fallback = tokenizer.has_oov_fallback and not verbatim
        # Otherwise the corpus itself had sentences that no skipped terminator ended.
        has_sentence_lines = not (tokenizer.prose or tokenizer.skips_punctuation)
        character_model, unknown_word_cost = _EMPTY_TABLES.character_model, 0
        if role in (TextRole.CANDIDATE, TextRole.CHOICE):
            character_model = self.vocabulary.character_model
            unknown_word_cost = int(self._get_unknown_word_cost() / COST_UNIT)
        settings = EncoderSettings(
            split_mode=tokenizer.split_mode,
            unknown_word_cost=unknown_word_cost,
            has_oov_fallback=has_oov_fallback,
            has_dotless_i=has_oov_fallback and self.vocabulary.has_dotless_i,
            splits_sentences=is_scored and has_oov_fallback and has_sentence_lines,
            scores_symbols=is_scored,
            requires_token=role in (TextRole.TEXT, TextRole.CANDIDATE, TextRole.CHOICE),
            is_candidate=role is TextRole.CANDIDATE,
            is_context=role is TextRole.CONTEXT,
            is_corpus=role is TextRole.CORPUS,
        )
        return _EMPTY_TABLES._replace(
            settings=settings,
            classes=get_class_table(),
            byte_ids=self.vocabulary.find_tokens(tokenizer.byte_tokens),
            vocabulary=self.vocabulary.hash_table,
            character_model=character_model,
        )


def build_uniform_edges(junction: int, has_eos: bool) -> TextEdges:
    """Return the edges of texts that all start at `junction`, and end with `</s>` if `has_eos`."""
    return TextEdges(_UNIFORM_FLAGS[junction], _UNIFORM_FLAGS[has_eos], _EOS_IDS, _EOS_OFFSETS)


def run_encoder(
    tables: EncoderTables, utf8: bytes, text_count: int, edges: TextEdges, keeps_spans: bool = False
) -> tuple[int, EncoderOutput]:
    """Return the status and the output of `encode_utf8` for the `text_count` texts of `utf8`.

    The kernel runs again with larger arrays if the estimates of their sizes were too low.
    """
    # Two bytes give at most a word, `</s>` and `<s>`. Unwritten pages use no physical memory.
    has_one_number = len(edges.suffix_numbers) == 1
    suffix_count = text_count if has_one_number else np.count_nonzero(edges.suffix_numbers)
    capacity = 3 * len(utf8) // 2 + 3 * text_count + suffix_count * len(edges.suffix_ids)
    unresolved_capacity = len(utf8) // 64 + 16
    offsets = np.empty(text_count + 1, np.int64)
    text_counts = np.empty((text_count, COLUMN_COUNT), np.int64)
    padded_utf8 = utf8 + PADDING_BYTES
    while True:
        ids = np.empty(capacity, np.int32)
        spans = np.empty((capacity, 2), np.int64) if keeps_spans else _NO_SPANS
        unresolved = np.empty((unresolved_capacity, 2), np.int64)
        output = EncoderOutput(ids, offsets, text_counts, spans, unresolved)
        status, unresolved_count = _get_entry_point()(tables, padded_utf8, edges, output)
        if status == OUTPUT_FULL:
            capacity *= 2
        elif unresolved_count > unresolved_capacity:
            unresolved_capacity = unresolved_count
        else:
            break
    id_count = 0 if status == WRONG_TEXT_COUNT else offsets.item(-1)
    return status, EncoderOutput(
        ids[:id_count], offsets, text_counts, spans[:id_count], unresolved[:unresolved_count]
    )


@cache
def _get_entry_point() -> Callable[..., tuple[int, int]]:
    """Return the one compiled version of `encode_utf8`, without Numba's slow type dispatch."""
    output = EncoderOutput(_EOS_IDS, _EOS_OFFSETS, _NO_SPANS, _NO_SPANS, _NO_SPANS)
    return specialize_kernel(encode_utf8, _EMPTY_TABLES, b"", build_uniform_edges(0, True), output)


def encode_corpus_text(text: str, tokenizer: Tokenizer) -> tuple[Vocabulary, Int32Array]:
    """Return a vocabulary that includes `tokenizer`'s tokens of `text`, and `text` as its ids.

    Each line is a sentence, with `<s>` and `</s>`.
    """
    edges = build_uniform_edges(SENTENCE_START, True)
    utf8 = tokenizer.to_tokens(tokenizer.normalize_corpus(text), edges.junctions).encode()
    # Splitting at whitespace is fast enough to collect the words first. Otherwise each token
    # outside the initial vocabulary is `<unk>`, and its span identifies it.
    keeps_spans = tokenizer.split_mode != SPLIT_WHITESPACE
    vocabulary, _ = Vocabulary.from_text(
        " ".join(tokenizer.byte_tokens).encode() if keeps_spans else utf8
    )
    tables = Encoder(vocabulary, tokenizer).get_tables(TextRole.CORPUS, True)
    output = run_encoder(tables, utf8, 1, edges, keeps_spans)[1]
    ids = output.ids.copy() if output.text_counts[0, WORDS] else output.ids[:0].copy()
    return vocabulary.add_unknown_words(utf8, output.spans, ids) if keeps_spans else vocabulary, ids


def to_flag_array(flags: int | Array) -> UInt8Array:
    """Return `flags`, one for all texts or one for each, as an array of TextEdges."""
    return _UNIFORM_FLAGS[flags] if isinstance(flags, int) else flags.astype(np.uint8)


def _replace_nul(texts: Sequence[str]) -> list[str]:
    """Return `texts` with a space for each NUL, which separates texts in the kernel's input."""
    return [text.replace("\0", " ") for text in texts]
