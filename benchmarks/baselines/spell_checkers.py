"""symspellpy and Hunspell as correctors of raw text, and the search for their best settings."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import regex
from hunspell import Hunspell
from rapidfuzz.distance import OSA
from symspellpy import SymSpell, Verbosity
from symspellpy.editdistance import DistanceAlgorithm, EditDistance

from benchmarks.spelling_scores import Edit, Sentence, count_outcomes

EditFinder = Callable[[str], list[Edit]]

# Both libraries correct single words. Like ngramd, they get only the words of prose: no
# addresses, numbers or identifiers.
PROSE_WORD = regex.compile(
    r"""(?<=(?:\A|\s)["'(\[]*)\p{L}+(?:'\p{L}+)*(?=["')\].,;:!?]*(?:\s|\Z))"""
)


class WordPolicy(NamedTuple):
    """Which of a library's first suggestions are applied."""

    max_distance: int
    min_length: int
    capitals: str  # the capitalized words that are corrected: "none", "first" or "all"

    def find_edits(self, suggest_word: Callable[[str], str | None], text: str) -> list[Edit]:
        """Return the edits of `text`, where `suggest_word` returns None for a valid word."""
        edits = []
        for match in PROSE_WORD.finditer(text):
            word = match[0]
            is_first = self.capitals == "first" and not match.start() and word.istitle()
            if len(word) >= self.min_length and (
                word.islower() or is_first or self.capitals == "all"
            ):
                suggestion = suggest_word(word) or word
                if 0 < OSA.distance(word.lower(), suggestion.lower()) <= self.max_distance:
                    edits.append(Edit(*match.span(), suggestion))
        return edits

    def format_settings(self) -> str:
        return (
            f"distance at most {self.max_distance}, words of at least {self.min_length} letters, "
            f"capitalized words: {self.capitals}"
        )


POLICIES = list(
    itertools.starmap(
        WordPolicy, itertools.product((1, 2, 9), range(2, 7), ("none", "first", "all"))
    )
)


class HunspellChecker:
    """Hunspell with the American and British dictionaries in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._checkers = [Hunspell(name, str(directory)) for name in ("en_US", "en_GB")]

    def check_word(self, word: str) -> bool:
        """Return whether either dictionary has `word`, in some letter case."""
        return any(checker.spell(word.upper()) for checker in self._checkers)

    def suggest_word(self, word: str) -> str | None:
        return None if self.check_word(word) else next(iter(self._checkers[0].suggest(word)), None)


class SymSpellChecker:
    """symspellpy with the package's dictionaries and its compiled edit distance."""

    def __init__(self) -> None:
        self._symspell = SymSpell(
            distance_comparer=EditDistance(DistanceAlgorithm.DAMERAU_OSA_FAST)
        )
        directory = resources.files("symspellpy")
        self._symspell.load_dictionary(directory / "frequency_dictionary_en_82_765.txt", 0, 1)
        bigrams_path = directory / "frequency_bigramdictionary_en_243_342.txt"
        self._symspell.load_bigram_dictionary(bigrams_path, 0, 2)

    def suggest_word(self, word: str) -> str | None:
        if "'" in word:  # the dictionary lacks possessives and most contractions
            return None
        suggestions = self._symspell.lookup(word.lower(), Verbosity.TOP, 2)
        return suggestions[0].term if suggestions else None

    def correct_sentence(self, text: str, max_distance: int = 2) -> str:
        """Return the result of `lookup_compound`, which has no capitals or punctuation."""
        return self._symspell.lookup_compound(text, max_distance, ignore_non_words=True)[0].term

    def find_sentence_edits(self, max_distance: int, text: str) -> list[Edit]:
        """Return the words of prose that `correct_sentence` changes in `text`."""
        matches = list(PROSE_WORD.finditer(text))
        words = [match[0].lower() for match in matches]
        corrected = self.correct_sentence(" ".join(x[0] for x in matches), max_distance).lower()
        new_words = corrected.split()
        return [
            Edit(matches[start].start(), matches[end - 1].end(), " ".join(new_words[first:last]))
            for tag, start, end, first, last in SequenceMatcher(
                None, words, new_words
            ).get_opcodes()
            if tag == "replace"
        ]


def list_word_settings(suggest_word: Callable[[str], str | None]) -> dict[str, EditFinder]:
    """Return a corrector for each of POLICIES, by its description."""
    suggest_word = cache(suggest_word)
    return {x.format_settings(): partial(x.find_edits, suggest_word) for x in POLICIES}


def count_all_outcomes(find_edits: EditFinder, sentences: Iterable[Sentence]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for sentence in sentences:
        counts.update(count_outcomes(sentence, find_edits(sentence.text)))
    return counts


def select_best_setting(settings: dict[str, EditFinder], sentences: Sequence[Sentence]) -> str:
    """Return the name of the one of `settings` with the highest F1 score on `sentences`."""

    def compute_f1_score(name: str) -> float:
        counts = count_all_outcomes(settings[name], sentences)
        return 2 * counts["fixed"] / (counts["typos"] + counts["fixed"] + counts["wrong"])

    return max(settings, key=compute_f1_score)
