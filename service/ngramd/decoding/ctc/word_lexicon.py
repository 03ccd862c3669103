"""Building the lexicon of a model of words, in which labels spell each word along a trie."""

import itertools
import unicodedata
from collections.abc import Sequence

import numpy as np
import regex

from ngramd.common.arrays import Float64Array
from ngramd.decoding.ctc.labels import Label
from ngramd.decoding.ctc.lexicon import (
    COUNTS_AS_WORD,
    ENDS_WORD,
    HAS_TEXT,
    IDEOGRAPH,
    IS_UNIT,
    STARTS_WORD,
    KeyFormat,
    LabelEntry,
    Lexicon,
    choose_case,
    get_text_flags,
    has_partial_characters,
    list_label_texts,
    pack_arrays,
)
from ngramd.decoding.ctc.spelling_check import check_spelling, select_sample
from ngramd.formats.unigrams import has_letter_tokens, list_tokens
from ngramd.scoring.scorer import Scorer
from ngramd.vocabulary.prefix_trie import NO_WORD, ROOT, PrefixTrie, build_prefix_trie
from ngramd.vocabulary.vocabulary import FIRST_WORD, UNK

# See `_add_lookahead`. These values gave narrow beams the highest totals.
LOOKAHEAD_SCALE = 0.9
PREFIX_LOOKAHEAD = -3.0
ROOT_LOOKAHEAD = -1.5
MIN_WORD_LABEL_FRACTION = 0.8  # of the labels that are words, if each label is one
_WORD_INTERNAL_PUNCTUATION = "'’-"
# The scripts that are written without spaces between words. Only the `whitespace` tokenizer keeps
# Chinese and Japanese words whole.
_SOUTHEAST_ASIAN_SCRIPTS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc" + _SOUTHEAST_ASIAN_SCRIPTS
_UNSPACED_TEXT = regex.compile(f"[{UNSPACED_SCRIPTS}]")


class WordIndex:
    """The data that the lexicons of a model of words share. `log_probs` are its unigrams."""

    def __init__(self, log_probs: Float64Array) -> None:
        self._log_probs = log_probs
        self._sample_ids = select_sample(log_probs)
        self._unit_offsets = np.arange(len(log_probs) + 1)
        self._token_ids = np.arange(len(log_probs), dtype=np.int32)
        self._tries: dict[KeyFormat, PrefixTrie] = {}  # there are only six formats

    def build_lexicon(self, scorer: Scorer, labels: list[Label]) -> Lexicon:
        """Return the lexicon of `labels` for `scorer`, or raise an InputError if they mismatch."""
        vocabulary = scorer.model.vocabulary
        words = list_tokens(vocabulary)
        case, has_bytes = choose_case(words, labels), has_partial_characters(labels)
        # A part of a character has no other case, so the words are converted instead.
        key_format = KeyFormat(case.label_fold if has_bytes else case.fold, has_bytes)
        text = "\n".join(words)
        folded_text = key_format.fold(text)
        entries = [
            LabelEntry(
                column,
                get_text_flags(label),
                case.convert_text(label.text),
                key_format.fold(label.text),
            )
            for column, label in enumerate(labels)
        ]
        sample = [key_format.fold(word) for word in vocabulary.get_words(self._sample_ids)]
        has_separators = any(label.starts_word or label.ends_word for label in labels)
        if not has_separators and _are_words(entries, folded_text.split("\n")):
            entries = [_add_flags(entry, STARTS_WORD) for entry in entries]
        else:
            has_unspaced_words = _has_unspaced_words(scorer, sample)
            alphabet = set(folded_text)
            entries = [
                _adapt_entry(scorer, entry, alphabet, has_unspaced_words) for entry in entries
            ]
            self._check_spelling(entries, sample, has_bytes)
            if has_unspaced_words:
                entries += _list_word_initial_variants(entries, has_separators)
        if has_bytes:
            entries = [entry._replace(key=key_format.to_key(entry.key)) for entry in entries]
        trie = self._get_trie(key_format, text)
        boundary_flags = STARTS_WORD | ENDS_WORD | COUNTS_AS_WORD
        return Lexicon(
            pack_arrays(entries, trie, self._unit_offsets, self._log_probs[UNK]),
            self._token_ids,
            list_label_texts(entries),
            key_format,
            restores_case=not case.has_two_cases and (has_bytes or folded_text != text),
            lacks_boundaries=not any(entry.flags & boundary_flags for entry in entries),
            has_letter_words=has_letter_tokens(words),
        )

    def _get_trie(self, key_format: KeyFormat, text: str) -> PrefixTrie:
        """Return the cached trie in `key_format` of the words in `text`, one per line."""
        if key_format not in self._tries:
            keys = [""] * FIRST_WORD + (key_format.to_key(text).split("\n") if text else [])
            trie = build_prefix_trie(keys, self._log_probs)
            self._tries[key_format] = _add_lookahead(trie, self._log_probs)
        return self._tries[key_format]

    def _check_spelling(
        self, entries: Sequence[LabelEntry], sample: list[str], has_bytes: bool
    ) -> None:
        to_key = KeyFormat(str, has_bytes).to_key
        label_keys = {to_key(entry.key) for entry in entries if entry.key}
        check_spelling(label_keys, list(map(to_key, sample)), self._log_probs[self._sample_ids])


def _add_lookahead(trie: PrefixTrie, log_probs: Float64Array) -> PrefixTrie:
    """Return `trie` with the look-ahead of each prefix as its `best_scores`.

    That is PREFIX_LOOKAHEAD + LOOKAHEAD_SCALE * log P(prefix), where P sums the unigram `log_probs`
    of the words with the prefix. The scale is below 1, as a context predicts rare words better than
    unigrams do. ROOT has ROOT_LOOKAHEAD, which favors the hypotheses that have just scored a word.
    """
    first_children = trie.first_children
    sums = np.where(trie.word_indices == NO_WORD, -np.inf, log_probs[trie.word_indices])
    parents = np.append(ROOT, np.arange(len(sums)).repeat(np.diff(first_children)))
    level_starts = [ROOT + 1]
    while level_starts[-1] < len(sums):
        level_starts.append(int(first_children[level_starts[-1]]))
    for end, start in itertools.pairwise(reversed(level_starts)):
        np.logaddexp.at(sums, parents[start:end], sums[start:end].copy())
    scores = (PREFIX_LOOKAHEAD + LOOKAHEAD_SCALE * sums).astype(np.float32)
    scores[ROOT] = ROOT_LOOKAHEAD
    scores.flags.writeable = False  # like the array that it replaces, for one kernel signature
    return trie._replace(best_scores=scores)


def _add_flags(entry: LabelEntry, flags: int) -> LabelEntry:
    return entry._replace(flags=entry.flags | flags) if entry.flags & HAS_TEXT else entry


def _are_words(entries: Sequence[LabelEntry], words: Sequence[str]) -> bool:
    """Return whether each of `entries` is one of the model's `words`, rather than a part of one.

    Single letters are words of most models, so they count only if the labels have all the `words`.
    """
    keys = {entry.key for entry in entries if entry.key}
    long_keys = {key for key in keys if len(key) > 1}
    has_all_words = len(keys.intersection(words)) >= MIN_WORD_LABEL_FRACTION * len(words)
    if has_all_words and (long_keys or has_letter_tokens(words)):
        return True
    word_count = len(long_keys.intersection(words))
    return 2 * len(long_keys) > len(keys) and word_count >= MIN_WORD_LABEL_FRACTION * len(long_keys)


def _has_unspaced_words(scorer: Scorer, words: Sequence[str]) -> bool:
    """Return whether one of `words` has several characters of a script without spaces."""
    splits_at_spaces = scorer.tokenizer.name == "whitespace"
    scripts = UNSPACED_SCRIPTS if splits_at_spaces else _SOUTHEAST_ASIAN_SCRIPTS
    return bool(regex.search(f"[{scripts}]{{2}}", " ".join(words)))


def _adapt_entry(
    scorer: Scorer, entry: LabelEntry, alphabet: set[str], has_unspaced_words: bool
) -> LabelEntry:
    """Return `entry` with the flags and key by which the search splits text as `scorer` does.

    `alphabet` has the characters of the model's words.
    """
    key = entry.key
    if IDEOGRAPH.fullmatch(key):
        if scorer.tokenizer.name != "whitespace":
            return _add_flags(entry, IS_UNIT | COUNTS_AS_WORD)
        return entry if has_unspaced_words else _add_flags(entry, STARTS_WORD | ENDS_WORD)
    if key == "’" and key not in alphabet:
        return entry._replace(key="'")
    if key and all(unicodedata.category(character)[0] == "P" for character in key):
        if key in scorer.model.vocabulary and key not in _WORD_INTERNAL_PUNCTUATION:
            return _add_flags(entry, IS_UNIT)
        if key != "'" and not alphabet.issuperset(key):  # scoring skips it
            return _add_flags(entry, IS_UNIT)._replace(key="")
    return entry


def _list_word_initial_variants(
    entries: Sequence[LabelEntry], has_separators: bool
) -> list[LabelEntry]:
    """Return a variant that starts a word for each of `entries` before which a space is optional.

    The search then chooses the segmentation. If the labels have separators (`has_separators`), a
    space is optional only in a script that is written without spaces.
    """
    if not any(_UNSPACED_TEXT.match(entry.text) for entry in entries):
        return []
    return [
        _add_flags(entry, STARTS_WORD)
        for entry in entries
        if entry.flags == HAS_TEXT and (not has_separators or _UNSPACED_TEXT.match(entry.text))
    ]
