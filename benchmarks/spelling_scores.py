"""Text with annotated typos, its division into fitting and test documents, and its scoring."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from ngramd.io.text_files import read_lines

TEST_PERCENT = 30
MIN_NOUN_LENGTH = 5
GERMAN_LETTERS = "abcdefghijklmnopqrstuvwxyzäöüß"

_WORD_START = regex.compile(r"(?r)[\p{L}'’`]*\Z")
_WORD_END = regex.compile(r"(?:['’`]?\p{L})*")
_CAPITALIZED_WORD = regex.compile(
    rf"(?<=\p{{Ll}} )\p{{Lu}}\p{{Ll}}{{{MIN_NOUN_LENGTH - 1},}}(?=[.,;:!?]?(?: |\Z))"
)


class Edit(NamedTuple):
    start: int
    end: int
    text: str | None  # None in an annotation that gives no correction


class Sentence(NamedTuple):
    document: str
    text: str
    typos: list[Edit]


def is_test_document(document: str) -> bool:
    """Return whether nothing may be fitted or chosen on `document`, by a stable hash of its id."""
    digest = hashlib.sha256(document.encode()).digest()
    return int.from_bytes(digest[:4]) % 10 < TEST_PERCENT // 10


def read_web_text(path: Path, is_test: bool) -> list[Sentence]:
    """Return the sentences of the test documents of ewt-train-raw at `path`, or of the others."""
    sentences = []
    for row in map(json.loads, read_lines(path)):
        document = row["id"].rsplit("-", 1)[0]
        if is_test_document(document) == is_test:
            typos = [Edit(x["start"], x["end"], x["correct"]) for x in row["errors"]]
            typos = [_extend_to_word(row["text"], x) for x in _join_touching_edits(typos)]
            sentences.append(Sentence(document, row["text"], typos))
    return sentences


def _join_touching_edits(edits: Iterable[Edit]) -> list[Edit]:
    """Return `edits` with those in one word joined, as "ar" and "nt" in "arnt"."""
    joined: list[Edit] = []
    for edit in edits:
        if joined and joined[-1].end == edit.start and joined[-1].text and edit.text:
            joined[-1] = Edit(joined[-1].start, edit.end, joined[-1].text + edit.text)
        else:
            joined.append(edit)
    return joined


def _extend_to_word(text: str, annotation: Edit) -> Edit:
    """Return the annotation as an edit of whole words: the treebank has "do" + "nt" for "dont"."""
    start, end, correct = annotation
    prefix, suffix = _WORD_START.search(text, 0, start)[0], _WORD_END.match(text, end)[0]
    prefix = prefix.lstrip("'’`")
    replacement = None if correct is None else prefix + correct + suffix
    return Edit(start - len(prefix), end + len(suffix), replacement)


def count_outcomes(sentence: Sentence, edits: Sequence[Edit]) -> Counter[str]:
    """Return the numbers of "words", "typos", "fixed" typos and "wrong" edits.

    Letter case is ignored. An edit of a typo that has no annotated correction is not counted.
    """
    typos = {_fold_edit(typo) for typo in sentence.typos if typo.text is not None}
    unscored = [typo for typo in sentence.typos if typo.text is None]
    counts = Counter(words=len(sentence.text.split()), typos=len(typos))
    for edit in edits:
        if _fold_edit(edit) in typos:
            counts["fixed"] += 1
        elif not any(typo.start < edit.end and edit.start < typo.end for typo in unscored):
            counts["wrong"] += 1
    return counts


def _fold_edit(edit: Edit) -> Edit:
    return edit._replace(text=(edit.text or "").lower().replace("’", "'"))


def add_random_edit(word: str, letters: str, rng: random.Random) -> str:
    """Return `word` with one omission, insertion, substitution or swap after its first letter."""
    while True:
        index, letter = rng.randrange(1, len(word)), rng.choice(letters)
        head, tail = word[:index], word[index:]
        tails = [tail[1:], letter + tail, letter + tail[1:], tail[1::-1] + tail[2:]]
        if (typed := head + rng.choice(tails)) != word:
            return typed


def add_noun_typos(lines: Iterable[str], seed: int = 0) -> list[Sentence]:
    """Return each German sentence of `lines` that has a noun, with a random edit in one noun.

    A noun is a capitalized word after a lower-case one, so names are included.
    """
    rng, sentences = random.Random(seed), []
    for line in lines:
        if matches := list(_CAPITALIZED_WORD.finditer(line)):
            noun = rng.choice(matches)
            typed = add_random_edit(noun[0], GERMAN_LETTERS, rng)
            text = line[: noun.start()] + typed + line[noun.end() :]
            typo = Edit(noun.start(), noun.start() + len(typed), noun[0])
            sentences.append(Sentence("", text, [typo]))
    return sentences
