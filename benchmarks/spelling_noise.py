"""Synthetic typos in right text, which add to the few real ones that the network is fitted on."""

import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import regex

from benchmarks.spelling_scores import Edit, add_random_edit
from ngramd.spelling.error_model import DIGRAPHS, KEYBOARD_ROWS, LOOKALIKE_LETTERS, strip_accents
from ngramd.spelling.letter_case import copy_style
from ngramd.spelling.word_trie import WORD_PATTERN

REPEAT_PROBABILITY = 0.5  # that a writer misspells a word in the same way again
# How much more often than an average word these are misspelled.
APOSTROPHE_FACTOR, HOMOPHONE_FACTOR, NAME_FACTOR = 5.0, 0.7, 0.4
AVERAGE_LENGTH = 5
NATURAL_RATE, MAX_CONFUSION_PROBABILITY = 0.01, 0.5
JOINED_PHRASE_FACTOR = 10.0  # as those above, for a phrase that is often one word: "a lot"
TERM_RATE = 0.01
# Regular expressions, and how a writer who spells by ear may write their matches.
SOUND_SPELLINGS = [
    (regex.compile(pattern), spellings.split(","))
    for pattern, spellings in {
        r"(?<=(\p{L}))\1": "",
        r"(?<=[aeiou]([bdfglmnprst]))(?=[aeiouy]|$)": r"\1",
        r"(?<=...)e$": "",
        r"(?<=[^aeiouy])$": "e",
        r"(?<=[^aeiou])(?=ing$)": "e",
        r"(?<=..)ed$": "d,t,id",
        r"ie[sd]$": "ys,yed",
        r"ee|ea|ie|ei": "e,ee,ea,ie,ei,i",
        r"ai|ay": "a,ay,ai,e",
        r"oa|ow|ou|oo": "o,ow,ou,oo,u",
        r"ough|augh|au|aw|al(?=k)": "or,aw,o",
        r"igh": "i,y",
        r"[eiou]r": "er,ur,ir,a",
        r"(?<=.)[aeiou]": "a,e,i,o,u,",
        r"y$": "ey,ie,e",
        r"ck|c(?![eih])": "k,c",
        r"c(?=[ei])": "s",
        r"(?<=.)s": "c,z,ss",
        r"ph|gh$": "f",
        r"[st]ion": "shon,shun,sion,tion",
        r"^wh|^wr|^kn": "w,r,n",
        r"(?<=^w)(?=[aeio])": "h",
        r"tch|dg": "ch,g,j",
        r"(?<=[aeiou])[lnr](?=[^aeiouy])": "",
        r"le$": "el,al,ul",
    }.items()
]

_PROSE_WORD = regex.compile(rf"(?<![^\s\"(]){WORD_PATTERN}(?=[.,;:!?\")]*(?:\s|\Z))")
_FOLLOWING_WORD = regex.compile(r" \p{Ll}+(?=[.,;:!?]?(?:\s|\Z))")


class Writer(NamedTuple):
    """The kinds of error of a language."""

    letters: str
    misspellings: Mapping[str, Sequence[str]]  # by word
    homophones: Mapping[str, Sequence[str]]
    terms: Sequence[str]  # names and jargon, which are right but in no dictionary
    capitalizes_nouns: bool = False
    # By word: the real words typed for it, and their probabilities in a text of NATURAL_RATE.
    confusions: Mapping[str, Mapping[str, float]] = {}


def add_terms(text: str, writer: Writer, rng: random.Random) -> str:
    """Return `text` with TERM_RATE of its longer words replaced by one of `writer.terms`."""

    def choose_word(match: regex.Match[str]) -> str:
        is_replaced = len(match[0]) > 3 and rng.random() < TERM_RATE
        return rng.choice(writer.terms) if is_replaced else match[0]

    return _PROSE_WORD.sub(choose_word, text)


def add_typos(
    text: str, writer: Writer, rate: float, by_ear: bool, rng: random.Random
) -> tuple[str, list[Edit]]:
    """Return `text` with about `rate` of its words misspelled, and the edits that undo that.

    If `by_ear`, most errors are those of a child or a learner, and otherwise those of a typist.
    """
    noisy, edits, offset, habits = "", [], 0, dict[str, str]()
    for match in _PROSE_WORD.finditer(text):
        start, end = match.span()
        word = match[0].lower().replace("’", "'")
        if start < offset:
            continue
        is_name = match[0] != word and text[max(start - 2, 0) : start].strip(".!? \n") != ""
        word_rate = rate * (NAME_FACTOR if is_name and not writer.capitalizes_nouns else 1)
        following = _FOLLOWING_WORD.match(text, end)
        phrase = word + following[0] if following else ""
        if phrase in writer.misspellings and rng.random() < JOINED_PHRASE_FACTOR * word_rate:
            typed = rng.choice(writer.misspellings[phrase])
            end = following.end()
        elif confusion := _draw_confusion(word, writer, word_rate, rng):
            typed = confusion
        elif word in habits and rng.random() < REPEAT_PROBABILITY:
            typed = habits[word]
        elif "'" in word and rng.random() < APOSTROPHE_FACTOR * word_rate:
            typed = word.replace("'", "")
        elif word in writer.homophones and rng.random() < HOMOPHONE_FACTOR * word_rate:
            typed = rng.choice(writer.homophones[word])
        elif len(word) < 2 or rng.random() >= word_rate * (len(word) - 1) / AVERAGE_LENGTH:
            continue
        elif rng.random() < 0.06:
            for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 5, 8])):
                end = following.end() if (following := _FOLLOWING_WORD.match(text, end)) else end
            typed = text[start:end].lower().replace(" ", "")
        else:
            typed = _misspell_word(word, writer, by_ear, rng)
            if len(word) > 3 and rng.random() < REPEAT_PROBABILITY:
                habits[word] = typed
        if typed != word:
            noisy += text[offset:start]
            edits.append(Edit(len(noisy), len(noisy) + len(typed), text[start:end]))
            noisy += copy_style(typed, match[0], False)[: len(typed)]
            offset = end
    return noisy + text[offset:], edits


def _draw_confusion(word: str, writer: Writer, rate: float, rng: random.Random) -> str | None:
    """Return the real word that is typed for `word` in a text with `rate`, or None."""
    for typed, probability in writer.confusions.get(word, {}).items():
        if rng.random() < min(probability * rate / NATURAL_RATE, MAX_CONFUSION_PROBABILITY):
            return typed
    return None


def _misspell_word(word: str, writer: Writer, by_ear: bool, rng: random.Random) -> str:
    if rng.random() < (0.65 if by_ear else 0.15):
        for _ in range(rng.choice([1, 1, 2, 2, 3] if by_ear and len(word) > 4 else [1])):
            word = _respell_sound(word, rng)
        return word
    choice, index = rng.random(), rng.randrange(len(word))
    if choice < 0.3 and word in writer.misspellings:
        return rng.choice(writer.misspellings[word])
    if choice < 0.3 and not word.isascii():
        for digraph, letter in DIGRAPHS if choice < 0.15 else DIGRAPHS[:1]:
            word = word.replace(letter, digraph)
        return strip_accents(word)
    if choice > 0.96 and 0 < index < len(word):
        return f"{word[:index]} {word[index:]}"
    if choice > 0.93 and 0 < index < len(word) - 1:
        digits = [digit for digit, letters in LOOKALIKE_LETTERS.items() if word[index] in letters]
        return word[:index] + "".join(digits or word[index]) + word[index + 1 :]
    if choice > 0.8 and (rows := [row for row in KEYBOARD_ROWS if word[index] in row]):
        column = rows[0].index(word[index])
        neighbor = rng.choice(rows[0][max(column - 1, 0) : column + 2])
        return word[:index] + neighbor + word[index + rng.randrange(2) :]
    if choice > 0.75:  # which may change the first letter
        return add_random_edit(f" {word[:2]}", writer.letters, rng)[1:] + word[2:]
    return add_random_edit(word, writer.letters, rng)


def _respell_sound(word: str, rng: random.Random) -> str:
    options = [
        (match, spellings)
        for pattern, spellings in SOUND_SPELLINGS
        for match in pattern.finditer(word)
    ]
    if not options:
        return word
    match, spellings = rng.choice(options)
    return word[: match.start()] + match.expand(rng.choice(spellings)) + word[match.end() :] or word
