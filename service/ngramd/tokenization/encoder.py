"""Encoding strings as token ids: the preprocessing in Python, and the calls of the kernel."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import regex

from ngramd.common.arrays import Array, Int32Array, Int64Array, UInt8Array
from ngramd.errors import LimitError
from ngramd.tokenization.base import INSIDE_SENTENCE, JUNCTIONS, Junctions, Tokenizer
from ngramd.tokenization.boundaries import CONTINUES, COST_UNIT, SKIPPED, SPELLING_COST, WORDS
from ngramd.tokenization.encoding_kernel import HAS_EXTRA_NUL, NEEDS_VARIANTS, encode_utf8
from ngramd.tokenization.ignored_tokens import compile_ignored_tokens
from ngramd.tokenization.oov_fallback import ResolvedVariants, resolve_variants
from ngramd.tokenization.sentences import segment_texts
from ngramd.tokenization.state import SPLIT_WHITESPACE, STATE_DTYPE, describe_hash_table
from ngramd.tokenization.unicode import (
    MAX_MARKS,
    get_class_table,
    has_long_mark_run,
    make_mark_limit_error,
    to_utf8,
)
from ngramd.vocabulary.vocabulary import EOS, Vocabulary

# The last two arguments of `encode_utf8` that append `</s>`.
EOS_SUFFIX = np.array([EOS], np.int32), np.array([0, 1], np.int64)

_UNIFORM_FLAGS = [np.array([value], np.uint8) for value in JUNCTIONS]
# The first character of a text that normalization would make blank.
_INVISIBLE_TEXT = re.compile(r"(?<![^\0])(\s*)[\ufeff\xad](?=[\s\ufeff\xad]*(?![^\0]))")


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
    settings: Int64Array
    junctions: UInt8Array
    suffix_arguments: tuple[UInt8Array, Int32Array, Int64Array]
    variants: ResolvedVariants | None  # `settings` has its addresses

    @cached_property
    def spans(self) -> Int64Array:
        """[ids, 2]: each token's bytes in `source.utf8`. The texts are encoded again for this."""
        settings = override_settings(self.settings, keeps_spans=1)
        arguments = self.source.utf8, len(self.text_counts), self.junctions, *self.suffix_arguments
        return encode_utf8(settings, *arguments)[3]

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
        self._settings: dict[tuple[TextRole, bool], Int64Array] = {}
        # Settings have the addresses of these arrays.
        self._descriptor = describe_hash_table(vocabulary.hash_table)
        self._byte_ids = vocabulary.find_tokens(tokenizer.byte_tokens)
        self._retained_arrays: list[Array] = []

    def get_settings(self, role: TextRole, verbatim: bool) -> Int64Array:
        """Return the `settings` argument of `encode_utf8` for `role` and `verbatim`.

        It holds addresses that are valid for the lifetime of this encoder.
        """
        settings = self._settings.get((role, verbatim))
        if settings is None:
            settings = self._settings[role, verbatim] = self._build_settings(role, verbatim)
        return settings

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

        The other parameters are those of `encode_texts`, and errors name `field`. If the tokenizer
        `is_plain`, a NUL inside a text is left for the kernel to report.
        """
        tokenizer, input_texts, joined = self.tokenizer, texts, "\0".join(texts)
        utf8 = to_utf8(joined, field)
        if tokenizer.is_plain and not ignore_tokens:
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
        junction_array = _to_flag_array(junctions)
        source = self.prepare_texts(texts, role, junction_array, verbatim, ignore_tokens, field)
        suffix_numbers = _to_flag_array(has_suffix)
        if following is None:
            suffix = suffix_numbers, *EOS_SUFFIX
        else:
            if self.tokenizer.has_junction_tokens and len(texts):
                end_junctions = self._find_end_junctions(source, junction_array)
                suffix_numbers = suffix_numbers * (end_junctions + np.uint8(1))
            suffix = suffix_numbers, following.ids, following.offsets
        settings, variants = self.get_settings(role, verbatim), None
        arguments = source.utf8, len(texts), junction_array, *suffix
        ids, offsets, text_counts, _, word_spans, word_count, status = encode_utf8(
            settings, *arguments
        )
        if status == HAS_EXTRA_NUL:
            options = role, following, junctions, verbatim, ignore_tokens, field
            return self.encode_texts(_replace_nul(texts), has_suffix, *options)
        if status == NEEDS_VARIANTS:
            if word_count > len(word_spans):
                settings = override_settings(settings, unresolved_capacity=word_count)
                word_spans = encode_utf8(settings, *arguments)[4]
            try:
                variants = resolve_variants(
                    self.vocabulary, source.utf8, word_spans, self.max_marks
                )
            except LimitError as error:
                raise self._locate_mark_error(texts, field) or error from None
            settings = override_settings(
                settings,
                unresolved_capacity=0,
                variant_table_address=variants.descriptor.ctypes.data,
                variant_ids_address=variants.ids.ctypes.data,
            )
            ids, offsets, text_counts, *_ = encode_utf8(settings, *arguments)
        if source.ignored_counts:
            text_counts[:, SKIPPED] += source.ignored_counts
        return EncodedBatch(
            ids, offsets, text_counts, source, self, settings, junction_array, suffix, variants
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

    def _retain_array(self, array: Array) -> int:
        """Return the address of `array`, and reference `array` for the lifetime of this encoder.

        A cache does not suffice: threads that fill it concurrently each get an array, and it
        retains only one.
        """
        self._retained_arrays.append(array)
        return int(array.ctypes.data)

    def _build_settings(self, role: TextRole, verbatim: bool) -> Int64Array:
        tokenizer, is_scored = self.tokenizer, role not in (TextRole.PHRASE, TextRole.CORPUS)
        has_oov_fallback = tokenizer.has_oov_fallback and not verbatim
        # Otherwise the corpus itself had sentences that no skipped terminator ended.
        has_sentence_lines = not (tokenizer.prose or tokenizer.skips_punctuation)
        settings = override_settings(
            np.zeros(1, STATE_DTYPE).view(np.int64),
            split_mode=tokenizer.split_mode,
            class_table_address=self._retain_array(get_class_table()),
            byte_ids_address=self._byte_ids.ctypes.data,
            vocabulary_address=self._descriptor.ctypes.data,
            has_oov_fallback=has_oov_fallback,
            has_dotless_i=has_oov_fallback and self.vocabulary.has_dotless_i,
            splits_sentences=is_scored and has_oov_fallback and has_sentence_lines,
            scores_symbols=is_scored,
            requires_token=role in (TextRole.TEXT, TextRole.CANDIDATE, TextRole.CHOICE),
            is_candidate=role is TextRole.CANDIDATE,
            is_context=role is TextRole.CONTEXT,
            is_corpus=role is TextRole.CORPUS,
        )
        if role not in (TextRole.CANDIDATE, TextRole.CHOICE):
            return settings
        table = self.vocabulary.character_model
        return override_settings(
            settings,
            character_model_address=self._retain_array(table),
            character_model_size=len(table),
            unknown_word_cost=int(self._get_unknown_word_cost() / COST_UNIT),
        )


def encode_corpus_text(text: str, tokenizer: Tokenizer) -> tuple[Vocabulary, Int32Array]:
    """Return a vocabulary that includes `tokenizer`'s tokens of `text`, and `text` as its ids.

    Each line is a sentence, with `<s>` and `</s>`.
    """
    starts_sentence, has_suffix = _UNIFORM_FLAGS[False], _UNIFORM_FLAGS[True]
    utf8 = tokenizer.to_tokens(tokenizer.normalize_corpus(text), starts_sentence).encode()
    # Splitting at whitespace is fast enough to collect the words first. Otherwise each token
    # outside the initial vocabulary is `<unk>`, and its span identifies it.
    keeps_spans = tokenizer.split_mode != SPLIT_WHITESPACE
    vocabulary, _ = Vocabulary.from_text(
        " ".join(tokenizer.byte_tokens).encode() if keeps_spans else utf8
    )
    encoder = Encoder(vocabulary, tokenizer)
    settings = override_settings(
        encoder.get_settings(TextRole.CORPUS, True), keeps_spans=keeps_spans
    )
    ids, _, counts, spans, *_ = encode_utf8(
        settings, utf8, 1, starts_sentence, has_suffix, *EOS_SUFFIX
    )
    ids = ids.copy() if counts[0, WORDS] else ids[:0].copy()
    return vocabulary.add_unknown_words(utf8, spans, ids) if keeps_spans else vocabulary, ids


def override_settings(settings: Int64Array, **fields: int) -> Int64Array:
    """Return a copy of `settings` in which `fields`, which are SETTINGS_FIELDS, are replaced."""
    settings = settings.copy()
    record = settings.view(STATE_DTYPE)
    for name, value in fields.items():
        record[name] = value
    return settings


def _to_flag_array(flags: int | Array) -> UInt8Array:
    return _UNIFORM_FLAGS[flags] if isinstance(flags, int) else flags.astype(np.uint8)


def _replace_nul(texts: Sequence[str]) -> list[str]:
    """Return `texts` with a space for each NUL, which separates texts in the kernel's input."""
    return [text.replace("\0", " ") for text in texts]
