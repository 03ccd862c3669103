"""Reading the list of words to add: a term on each line, optionally a tab and its template."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ngramd.errors import DataError, InputError
from ngramd.execution.job import Job
from ngramd.formats.word_list import read_word_entries
from ngramd.io.text_files import get_display_name
from ngramd.schema.validation import validate_value
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.factory import override_tokenizer
from ngramd.training.arguments import validate_word_source
from ngramd.training.corpus import VocabularyConfig, concatenate_ids, encode_corpus
from ngramd.vocabulary.vocabulary import BOS, SPECIAL_TOKENS


class Term(NamedTuple):
    """One line: a word or a phrase, and the existing words whose contexts it shares, or ""."""

    text: str
    template: str
    location: str  # for error messages


class AddedWord(NamedTuple):
    word: str
    template: str | None
    location: str


def read_terms(source: object) -> list[Term]:
    """Return the terms in `source`: a path, lines, or a mapping from term to template or None."""
    if isinstance(source, Mapping):
        templates = validate_value(source, dict[str, str | None], "add_words")
        terms = [Term(text, template or "", "add_words") for text, template in templates.items()]
    else:
        lines = validate_word_source(source, "add_words")
        name = get_display_name(lines) if isinstance(lines, Path) else "add_words"
        terms = [
            Term(entry.text, entry.template, f"{name}, line {entry.line_number}")
            for entry in read_word_entries(lines, name, has_templates=True)
        ]
    if not terms:
        raise DataError("add_words has no words. Give one word per line.")
    return terms


def tokenize_terms(terms: list[Term], tokenizer: Tokenizer, job: Job) -> list[AddedWord]:
    """Return each word of `terms`, as `tokenizer` splits a corpus, with its template."""
    if not tokenizer.has_word_units:
        message = f"add_words needs a model of words, but the tokenizer is {tokenizer.name}."
        raise InputError(message, "add_words")
    for text, template, location in terms:
        if any(token in f"{text} {template}".lower() for token in SPECIAL_TOKENS):
            raise DataError(f"{location}: a special token such as <unk> is not a word.")
    token_lists = _tokenize_lines([text for term in terms for text in term[:2]], tokenizer, job)
    added_words = []
    for term, words, templates in zip(terms, token_lists[::2], token_lists[1::2], strict=True):
        if not words or (term.template and len(templates) not in (1, len(words))):
            raise DataError(
                f"{term.location}: expected a word or phrase, optionally followed by one existing "
                f"word or as many as the phrase has; got {len(words)} and {len(templates)} words."
            )
        for index, word in enumerate(words):
            template_word = templates[index % len(templates)] if templates else None
            added_words.append(AddedWord(word, template_word, term.location))
    return added_words


def _tokenize_lines(lines: list[str], tokenizer: Tokenizer, job: Job) -> list[list[str]]:
    """Return the tokens into which `tokenizer` splits each of `lines`.

    A placeholder word is prepended during encoding, so that a line without tokens is not skipped.
    """
    job.start_input_stage()
    sentences = ["x " + " ".join(line.split()) for line in lines]
    line_tokenizer = override_tokenizer(tokenizer, None, None, False)
    corpus = encode_corpus(sentences, line_tokenizer, VocabularyConfig(), job)
    ids = concatenate_ids(corpus.blocks, corpus.vocabulary)
    id_lists = np.split(ids, np.flatnonzero(ids == BOS)[1:])
    return [corpus.vocabulary.get_words(line_ids[2:-1].tolist()) for line_ids in id_lists]
