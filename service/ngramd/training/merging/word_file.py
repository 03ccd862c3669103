"""Reading the list of words to add: a term on each line, optionally a tab and its template."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ngramd.errors import DataError, InputError
from ngramd.execution.job import Job
from ngramd.formats.word_table import MAX_PREAMBLE_ROWS
from ngramd.io.text_files import get_display_name, read_lines
from ngramd.schema.validation import validate_value
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.factory import override_tokenizer
from ngramd.training.arguments import validate_word_source
from ngramd.training.corpus import VocabularyConfig, concatenate_ids, encode_corpus
from ngramd.vocabulary.vocabulary import BOS, SPECIAL_TOKENS

# A comment, the separator hint of a spreadsheet, or a Markdown code fence.
COMMENT_LINE = re.compile(r"#(\s|$)|sep=.$|```")
TERM_HEADING = re.compile(r"(new[ _])?(word|term|phrase|token)s?:?", re.IGNORECASE)
TEMPLATE_HEADING = re.compile(r"template|like|(existing|similar)([ _]\w+)?", re.IGNORECASE)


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
        terms = list(_parse_lines(lines))
        terms = _remove_header(terms) if isinstance(lines, Path) else terms
        terms = [term for term in terms if term.text]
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


def _remove_header(rows: list[Term]) -> list[Term]:
    """Return the `rows` of a file without its header row and the title rows above that.

    Raises DataError if the file has no header row and starts with what may be a title.
    """
    rows = list(itertools.dropwhile(lambda row: not row.text, rows))
    index = next((index for index, row in enumerate(rows) if row.template), MAX_PREAMBLE_ROWS)
    if index < MAX_PREAMBLE_ROWS:
        first_cell, second_cell, _ = rows[index]
        if TEMPLATE_HEADING.fullmatch(first_cell) and TERM_HEADING.fullmatch(second_cell):
            return [
                Term(row.template, row.text, row.location) if row.template else row
                for row in rows[index + 1 :]
            ]
        if TERM_HEADING.fullmatch(first_cell):
            return rows[index + 1 :]
    if len(rows) > 1 and TERM_HEADING.fullmatch(rows[0].text):
        return rows[1:]
    if len(rows) > 2 and rows[2].text and not (rows[0].template or rows[1].text):
        is_double_spaced = not any(row.text for row in rows[1::2])
        if " " in rows[0].text and not is_double_spaced:
            raise DataError(
                f"{rows[0].location}: {rows[0].text[:60]!r} may be a title or a phrase to add. "
                'Start a title with "# ", or delete the empty line after a phrase.'
            )
    return rows


def _parse_lines(source: Path | Iterator[str]) -> Iterator[Term]:
    """Yield a Term for each non-comment line of `source`; its text is "" for an empty row."""
    name = get_display_name(source) if isinstance(source, Path) else "add_words"
    is_csv = isinstance(source, Path) and ".csv" in map(str.lower, source.suffixes)
    for number, line in enumerate(read_lines(source) if isinstance(source, Path) else source, 1):
        location, line = f"{name}, line {number}", line.rstrip("\r\n")
        if COMMENT_LINE.match(line):
            continue
        delimiter = "\t"
        if "\t" not in line and ("," in line or ";" in line):
            if not is_csv:
                raise DataError(
                    f"{location}: a comma or semicolon is ambiguous. Separate a word from the "
                    "existing one by a tab, or name the file .csv."
                )
            delimiter = "," if "," in line else ";"
        try:
            row = next(csv.reader([line.strip(" ")], delimiter=delimiter, strict=True))
        except csv.Error as error:
            raise DataError(f"{location} cannot be parsed: {error}.") from error
        cells = [cell.strip() for cell in row]
        if any(cells) and not cells[0]:
            raise DataError(f"{location}: the first column, for the new word, is empty.")
        cells = [cell for cell in cells if cell]
        if len(cells) > 2:
            raise DataError(f"{location}: expected 1 or 2 columns, got {len(cells)}.")
        yield Term("".join(cells[:1]), "".join(cells[1:]), location)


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
