"""Spelling correction: choosing the replacements and the suggestions of a plain text."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.schema.spelling import Alternative, Correction, CorrectRequest, Suggestion
from ngramd.scoring.scorer import Scorer
from ngramd.spelling.choices import NO_ROW, ChoiceBuilder, Choices, find_unknown_slots
from ngramd.spelling.chunks import list_words
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.error_model import ErrorModel, load_default_error_model
from ngramd.spelling.letter_case import copy_style, to_key
from ngramd.spelling.network import compute_posteriors
from ngramd.spelling.reading_cache import ReadingCache
from ngramd.spelling.slots import SENTENCE_START, UNKNOWN_START, Slot, SlotReader, Window
from ngramd.spelling.word_index import WordIndex, get_word_index
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.unicode import to_utf8
from ngramd.vocabulary.prefix_trie import NO_WORD

CONTEXT_CHARACTERS = 300
MIN_DOUBT = 0.2  # the posterior of its replacements from which a known word is a suggestion
MIN_ALTERNATIVE_POSTERIOR, MAX_ALTERNATIVES = 0.005, 5
MIN_ALTERNATIVE_RATIO = 0.01  # in a suggestion, to the posterior of its best alternative

_CACHES: WeakKeyDictionary[
    WordIndex, WeakKeyDictionary[ErrorModel, tuple[SlotReader, ReadingCache]]
] = WeakKeyDictionary()


def _get_caches(
    index: WordIndex, tokenizer: Tokenizer, error_model: ErrorModel
) -> tuple[SlotReader, ReadingCache]:
    """Return the caches for `index` and `error_model`, which last as long as they both do."""
    if (by_error_model := _CACHES.get(index)) is None:
        by_error_model = _CACHES[index] = WeakKeyDictionary()
    if (caches := by_error_model.get(error_model)) is None:
        caches = SlotReader(index, tokenizer, error_model), ReadingCache()
        by_error_model[error_model] = caches
    return caches


def prepare_spelling(
    scorer: Scorer, error_model: ErrorModel | None = None, dictionary: Dictionary | None = None
) -> None:
    """Build the index and load the kernels of correction, if `scorer`'s model supports it."""
    if scorer.tokenizer.has_word_units and scorer.model.smoothed:
        corrector = Corrector(scorer, CorrectRequest(text=""), error_model, dictionary)
        corrector.list_edits("a ab, aaxqzjaa. A")


class Corrector:
    """A spelling corrector with the options of one request."""

    def __init__(
        self,
        scorer: Scorer,
        request: CorrectRequest,
        error_model: ErrorModel | None = None,
        dictionary: Dictionary | None = None,
    ) -> None:
        error_model = error_model or load_default_error_model()
        index = get_word_index(scorer, dictionary, "correct")
        keep_words = {
            to_key(word, index.language.is_turkic)
            for entry in request.keep_words or ()
            for word in (entry, *list_words(entry))
        }
        self._reader, reading_cache = _get_caches(index, scorer.tokenizer, error_model)
        self._builder = ChoiceBuilder(
            scorer.model, index, dictionary, error_model, reading_cache, keep_words
        )
        self._min_posterior = request.min_posterior
        self._context = [SENTENCE_START if request.bos else UNKNOWN_START]
        if request.context:
            to_utf8(request.context, "context")
            self._context = self._read_context(request.context[-CONTEXT_CHARACTERS:])

    def _read_context(self, context: str) -> list[Slot]:
        *_, window = self._reader.read_windows(context, self._context)
        trailing_gap = context[len(context.rstrip()) :]
        return [*window.slots, *self._reader.read_gap(trailing_gap, window.slots[-1])]

    def list_choices(self, text: str) -> Iterator[tuple[Window, Choices]]:
        """Yield each window of `text` with its choices."""
        for window in self._reader.read_windows(text, self._context):
            check_cancellation()
            yield window, self._builder.build_choices(window, text)

    def list_edits(self, text: str) -> tuple[list[Correction], list[Suggestion]]:
        """Return the corrections and the suggestions of `text`, which has no lone surrogates."""
        corrections: list[Correction] = []
        suggestions: list[Suggestion] = []
        for window, choices in self.list_choices(text):
            decision = _Decision(self._builder, text, window, choices)
            corrections += decision.select_corrections(self._min_posterior)
            suggestions += decision.select_suggestions()
        return corrections, suggestions


class _Decision:
    """The selection of corrections, and then of suggestions, among the choices of one window."""

    def __init__(self, builder: ChoiceBuilder, text: str, window: Window, choices: Choices) -> None:
        self._builder, self._text, self._window, self._choices = builder, text, window, choices
        self._posteriors: Float64Array = compute_posteriors(choices, builder.error_model)
        self._used_slots: set[int] = set()

    def select_corrections(self, min_posterior: float) -> list[Correction]:
        """Return the corrections of at least `min_posterior`, sorted by offset.

        Of those that overlap, only the most probable is returned. Likewise of adjacent real words,
        since one unusual pair of words is the evidence against both, and of a real word that is
        adjacent to a split or a merge, which its context did not have.
        """
        rows, posteriors, text = self._choices.rows, self._posteriors, self._choices.text
        selected = np.flatnonzero(posteriors >= min_posterior)
        selected = selected[rows["typed_row"][selected] != selected]
        corrections, blocking_slots = [], set[int]()
        for row in sorted(selected.tolist(), key=posteriors.item, reverse=True):
            first_slot, last_slot, word, reading, typed_row = rows.item(row)
            is_real_word = bool(text.words["typed_is_word"][word])
            if is_real_word and blocking_slots & {first_slot - 1, last_slot + 1}:
                continue
            if not self._claim_slots(first_slot, last_slot):
                continue
            if is_real_word or text.readings.features["added_spaces"][reading]:
                blocking_slots |= {first_slot, last_slot}
            start, end = self._window.get_span(first_slot, last_slot)
            original = self._text[start:end]
            others = [
                other
                for other in self._rank_rows(typed_row)
                if other != row and posteriors[other] >= MIN_ALTERNATIVE_POSTERIOR
            ]
            best, *alternatives = self._list_alternatives(
                [row, *others[:MAX_ALTERNATIVES]], original
            )
            corrections.append(
                Correction(start, end, original, best.text, best.posterior, alternatives)
            )
        return sorted(corrections, key=lambda correction: correction.start)

    def select_suggestions(self) -> list[Suggestion]:
        """Return the doubtful and the unknown words that have no correction, sorted by offset."""
        choices, posteriors = self._choices, self._posteriors
        doubtful_rows = choices.group_starts[posteriors[choices.group_starts] <= 1 - MIN_DOUBT]
        spans = [
            (*choices.rows.item(row)[:2], row)
            for row in sorted(doubtful_rows.tolist(), key=posteriors.item)
        ]
        unknown_slots, typed_rows = find_unknown_slots(
            choices.text, choices.rows, self._window.context_count
        )
        for slot, row in zip(unknown_slots.tolist(), typed_rows.tolist(), strict=True):
            if self._window.slots[slot].key.replace("'", "").isalpha():
                spans.append((slot, slot, row))
        suggestions = [
            self._build_suggestion(first_slot, last_slot, typed_row)
            for first_slot, last_slot, typed_row in spans
            if self._claim_slots(first_slot, last_slot)
        ]
        return sorted(suggestions, key=lambda suggestion: suggestion.start)

    def _build_suggestion(self, first_slot: int, last_slot: int, typed_row: int) -> Suggestion:
        start, end = self._window.get_span(first_slot, last_slot)
        original, rows = self._text[start:end], []
        if typed_row != NO_ROW:
            rows = [row for row in self._rank_rows(typed_row) if row != typed_row]
            min_posterior = MIN_ALTERNATIVE_RATIO * self._posteriors[rows[0]]
            rows = [row for row in rows if self._posteriors[row] >= min_posterior]
        alternatives = self._list_alternatives(rows[:MAX_ALTERNATIVES], original)
        return Suggestion(start, end, original, alternatives)

    def _claim_slots(self, first_slot: int, last_slot: int) -> bool:
        """Mark the one or two slots as used and return True, unless one of them is used."""
        if first_slot in self._used_slots or last_slot in self._used_slots:
            return False
        self._used_slots |= {first_slot, last_slot}
        return True

    def _rank_rows(self, typed_row: int) -> list[int]:
        """Return the rows of the group of `typed_row`, the most probable first."""
        end = self._choices.rows["typed_row"].searchsorted(typed_row, "right")
        return sorted(range(typed_row, end), key=self._posteriors.item, reverse=True)

    def _list_alternatives(self, rows: list[int], original: str) -> list[Alternative]:
        return [
            Alternative(self._spell_row(row, original), self._posteriors.item(row)) for row in rows
        ]

    def _spell_row(self, row: int, original: str) -> str:
        """Return the text of `row` as a replacement for `original`."""
        *_, reading, typed_row = self._choices.rows.item(row)
        if row == typed_row:
            return original
        index, dictionary = self._builder.word_index, self._builder.dictionary
        readings = self._choices.text.readings
        start, _, word_count, *_ = readings.records.item(reading)
        entries = readings.entries[start : start + word_count].tolist()
        if dictionary is not None and entries == [NO_WORD]:
            spelling = dictionary.find_entry(readings.get_text(reading)).spelling
        else:
            spelling = " ".join(index.get_spellings(entries))
        return copy_style(spelling, original, index.language.is_turkic)
