"""Spelling correction: a noisy channel over the lattice decoder."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.common.cancellation import check_cancellation
from ngramd.decoding.forward import ArcScores
from ngramd.decoding.graph import ArcList, build_graph
from ngramd.decoding.lattice_search import SearchBounds, search_lattices
from ngramd.schema.spelling import (
    Alternative,
    CorrectedText,
    CorrectedTexts,
    Correction,
    CorrectRequest,
)
from ngramd.scoring.scorer import Scorer
from ngramd.spelling.chunks import CHUNK_PATTERN, copy_style, list_words
from ngramd.spelling.error_model import ErrorModel, load_default_error_model
from ngramd.spelling.lattice import (
    Lattice,
    build_lattice,
    compute_context_features,
    list_token_ids,
    select_plausible_arcs,
)
from ngramd.spelling.slots import (
    SENTENCE_END,
    SENTENCE_START,
    Capitals,
    Slot,
    get_slot_builder,
    make_fixed_slot,
)
from ngramd.spelling.word_index import get_word_index
from ngramd.spelling.word_trie import normalize_word
from ngramd.tokenization.unicode import to_utf8
from ngramd.vocabulary.vocabulary import UNK

WINDOW_SLOTS = 1_000  # a longer text is decoded in parts, which end with a sentence if possible
CONTEXT_CHARACTERS = 300
SEARCH_BOUNDS = SearchBounds(1, 12, sys.maxsize // 2, 0, 0.0)
MIN_ALTERNATIVE_POSTERIOR, MAX_ALTERNATIVES = 0.005, 5


@dataclass
class Window:
    """Consecutive slots of a text, which are decoded together."""

    slots: list[Slot]
    chunk_starts: list[int]  # by slot
    merge_slots: list[int] = field(default_factory=list)  # the first of two that may be one word
    merge_words: list[tuple[str, str]] = field(default_factory=list)


def correct_spelling(
    scorer: Scorer, request: CorrectRequest, error_model: ErrorModel | None = None
) -> CorrectedText | CorrectedTexts:
    """Return `request.text` corrected, or each of `request.texts`."""
    corrector = Corrector(scorer, request, error_model or load_default_error_model())
    if request.texts is None:
        return corrector.correct_text(request.text or "", "text")
    return CorrectedTexts([corrector.correct_text(text, "texts") for text in request.texts])


def prepare_spelling(
    scorer: Scorer, error_model: ErrorModel | None = None, dictionary: object = None
) -> None:
    """Build the index and load the kernels of correction, if `scorer`'s model supports it."""
    if scorer.tokenizer.has_word_units and scorer.model.smoothed:
        corrector = Corrector(scorer, CorrectRequest(text=""), error_model, dictionary)
        corrector.correct_text("a ab, aa", "text")


class Corrector:
    """A spelling corrector with the options of one request."""

    def __init__(
        self,
        scorer: Scorer,
        request: CorrectRequest,
        error_model: ErrorModel | None = None,
        dictionary: object = None,
    ) -> None:
        error_model = error_model or load_default_error_model()
        self._model, self._min_posterior = scorer.model, request.min_posterior
        self._index = get_word_index(scorer, "correct")
        self._builder = get_slot_builder(self._index, scorer.tokenizer, error_model)
        entries = request.keep_words or ()
        self._keep_words = {normalize_word(word) for entry in entries for word in list_words(entry)}
        self._first_slots, self._starts_sentence = (
            [SENTENCE_START if request.bos else make_fixed_slot(UNK)],
            request.bos,
        )
        if request.context:
            to_utf8(request.context, "context")
            *_, window = self._read_windows(request.context[-CONTEXT_CHARACTERS:], is_context=True)
            self._first_slots = window.slots
            self._starts_sentence = window.slots[-1].starts_sentence

    def correct_text(self, text: str, parameter: str) -> CorrectedText:
        """Return `text` corrected, and its corrections. Errors name `parameter`."""
        to_utf8(text, parameter)
        corrections: list[Correction] = []
        for window in self._read_windows(text):
            check_cancellation()
            corrections += self._find_corrections(text, window)
        parts, offset = [], 0
        for correction in corrections:
            parts += [text[offset : correction.start], correction.replacement]
            offset = correction.end
        return CorrectedText("".join([*parts, text[offset:]]), corrections)

    def _read_windows(self, text: str, is_context: bool = False) -> Iterator[Window]:
        """Yield the slots of `text` in windows. If `is_context`, they have no replacements."""
        builder, is_upper = self._builder, text.isupper()
        window = Window(list(self._first_slots), [0] * len(self._first_slots))
        slots, starts_sentence, merge_prefix = window.slots, self._starts_sentence, ""
        for match in CHUNK_PATTERN.finditer(text):
            gap, chunk = match.groups()
            if gap != " ":
                merge_prefix = ""
                if ("\n" in gap or "\r" in gap) and not slots[-1].starts_sentence:
                    slots.append(builder.possible_sentence_end)
                    window.chunk_starts.append(0)
                    starts_sentence = True
            if len(slots) >= (WINDOW_SLOTS if slots[-1].starts_sentence else 2 * WINDOW_SLOTS):
                yield self._close_window(window)
                window, merge_prefix = Window([slots[-1].drop_replacements()], [0]), ""
                slots = window.slots
            if is_upper:
                capitals = Capitals.NOTHING
            else:
                capitals = Capitals.NAME_OR_SENTENCE_START if starts_sentence else Capitals.NAME
            chunk_slots = builder.get_chunk_slots(chunk, capitals)
            if is_context or self._keep_words:
                chunk_slots = chunk_slots.drop_word_replacements(
                    None if is_context else self._keep_words
                )
            if merge_prefix and chunk_slots.merge_suffix:
                window.merge_slots.append(len(slots) - 1)
                window.merge_words.append((merge_prefix, chunk_slots.merge_suffix))
            slots += chunk_slots.slots
            window.chunk_starts += [match.start(2)] * len(chunk_slots.slots)
            merge_prefix = chunk_slots.merge_prefix
            starts_sentence = chunk_slots.ends_sentence or (
                starts_sentence and not chunk_slots.has_letters
            )
        if (
            is_context
            and text.rstrip(" \t").endswith(("\n", "\r"))
            and not slots[-1].starts_sentence
        ):
            slots.append(SENTENCE_END)
        yield window if is_context else self._close_window(window)

    def _close_window(self, window: Window) -> Window:
        """Return `window` with an optional sentence end appended, unless it ends a sentence."""
        if window.slots[-1].starts_sentence:
            return window
        return replace(window, slots=[*window.slots, self._builder.possible_sentence_end])

    def _find_corrections(self, text: str, window: Window) -> list[Correction]:
        """Return the corrections of `text` in `window`, sorted by offset.

        Where corrections overlap, only the one with the highest posterior is returned.
        """
        merges = [
            (window.merge_slots[index], self._builder.get_merge_arc(*window.merge_words[index]))
            for index in self._builder.generator.find_merges(window.merge_words)
        ]
        lattice = build_lattice([slot.arcs for slot in window.slots], merges)
        posteriors = self._compute_posteriors(lattice)
        selected = np.flatnonzero(
            posteriors * lattice.arcs["is_replacement"] >= self._min_posterior
        )
        corrections, used_slots = [], set[int]()
        for arc in sorted(selected.tolist(), key=posteriors.item, reverse=True):
            slots = range(lattice.sources[arc], lattice.targets[arc])
            if used_slots.isdisjoint(slots):
                used_slots.update(slots)
                corrections.append(self._describe_arc(text, window, lattice, posteriors, arc))
        return sorted(corrections, key=lambda correction: correction.start)

    def _compute_posteriors(self, lattice: Lattice) -> Float64Array:
        """Return the posterior probability of each arc of `lattice`."""
        features = compute_context_features(self._model, self._index.unigram_log_probs, lattice)
        scores = lattice.arcs["score"] + features @ self._builder.context_weights
        lm_weight, posteriors = self._builder.lm_weight, np.zeros(len(scores))
        arcs = select_plausible_arcs(
            lattice, scores, features, self._index.unigram_log_probs, lm_weight
        )
        ids, offsets = list_token_ids(lattice.arcs, arcs)
        end = len(lattice.typed_arcs)
        bounds = np.array([0, end + 1]), np.array([0]), np.array([end])
        posteriors[arcs] = search_lattices(
            self._model,
            self._model.get_start_state(False)[None],
            build_graph(ArcList(lattice.sources[arcs], lattice.targets[arcs], *bounds)),
            ids,
            ArcScores(offsets, scores[arcs], lm_weight),
            SEARCH_BOUNDS,
        ).arc_posteriors
        return posteriors

    def _describe_arc(
        self, text: str, window: Window, lattice: Lattice, posteriors: Float64Array, arc: int
    ) -> Correction:
        """Return the Correction of `text` for `arc`, with alternatives ranked by `posteriors`."""
        first, last = lattice.sources.item(arc), lattice.targets.item(arc) - 1
        start = window.chunk_starts[first] + window.slots[first].offset
        end = window.chunk_starts[last] + window.slots[last].offset + len(window.slots[last].word)
        original = text[start:end]

        def read_arc(index: int) -> str:
            first_id, last_id, token_count, is_replacement, _ = lattice.arcs.item(index)
            tokens = self._index.vocabulary.get_words([first_id, last_id][:token_count])
            return (
                copy_style(normalize_word(" ".join(tokens)), original)
                if is_replacement
                else original
            )

        posterior = min(posteriors.item(arc), 1.0)
        if first == last:
            others = set(range(*lattice.typed_arcs[first : first + 2])) - {arc}
            alternatives = [(posteriors.item(other), other) for other in others]
        else:  # the two words as typed have at most the smaller of their posteriors
            typed_arcs = lattice.typed_arcs[[first, last]].tolist()
            alternatives = [min((posteriors.item(other), other) for other in typed_arcs)]
        listed = [
            Alternative(read_arc(other), min(other_posterior, 1.0))
            for other_posterior, other in sorted(alternatives, reverse=True)[:MAX_ALTERNATIVES]
            if other_posterior >= MIN_ALTERNATIVE_POSTERIOR
        ]
        return Correction(start, end, original, read_arc(arc), posterior, listed)
