"""Reading vocabulary lists: one word per line, one line of words, a lexicon, a table or JSON."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from ngramd.common.escapes import unescape_word
from ngramd.errors import DataError
from ngramd.formats.word_table import (
    ASCII_WHITESPACE,
    COUNT_HEADING,
    CSV_DELIMITERS,
    LAST_SPACE,
    NUMBER,
    QUOTED_CELL,
    SAMPLE_LINE_COUNT,
    TEXT_HEADING,
    TableLayout,
    detect_table,
    is_annotation,
    read_table,
    unquote_cell,
)
from ngramd.io.text_files import get_display_name, read_lines
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.unicode import to_utf8
from ngramd.vocabulary.vocabulary import SPECIAL_TOKENS, Vocabulary

# Each special token as ngramd, Web 1T and Google Books write it.
SPECIAL_TOKEN_ALIASES = {token: token for token in SPECIAL_TOKENS} | {
    "<UNK>": "<unk>",
    "<S>": "<s>",
    "</S>": "</s>",
    "_START_": "<s>",
    "_END_": "</s>",
}
KALDI_SYMBOLS = ("<eps>", "#0")  # in a `words.txt`, but not words
MAX_MEAN_PHONE_BYTES = 2.5  # the mean length of letters and phones; that of words is higher
SEPARATORS = re.compile("[ \t\r\n\0]+")
INVISIBLE_SPACES = "\u00a0\u200b\u202f\u3000"  # that pasted cells have at their edges
LEXICON_HEADER = re.compile(r"[^\t]+\t[A-Z]?[a-z]{4,}")  # the second cell is not a pronunciation
NumberedWords = list[tuple[int, str]]


def tokenize_word_list(words: list[str], tokenizer: Tokenizer) -> list[str]:
    """Return `words` normalized by `tokenizer`, with special token aliases resolved."""
    tokens = words
    if tokenizer.has_word_units:
        stripped = (word.strip(INVISIBLE_SPACES) for word in words)
        tokens = tokenizer.normalize_text("\n".join(stripped)).split("\n")
    pairs = zip(words, tokens, strict=True)
    return [SPECIAL_TOKEN_ALIASES.get(word, token) or word for word, token in pairs]


def match_normal_forms(words: list[str], corpus_vocabulary: Vocabulary) -> list[str]:
    """Return each of `words`, or its NFC or NFD form if only that is in `corpus_vocabulary`."""

    def match_word(word: str) -> str:
        forms = [word, *(unicodedata.normalize(form, word) for form in ("NFC", "NFD"))]
        return next((form for form in forms if form in corpus_vocabulary), word)

    return [word if word.isascii() else match_word(word) for word in words]


def read_word_list(source: Path | Iterable[str], tokenizer: Tokenizer) -> list[str]:
    """Return the words in `source`, a file or its lines, as `tokenizer` normalizes them."""
    return tokenize_word_list(read_words(source), tokenizer)


def read_words(source: Path | Iterable[str]) -> list[str]:
    """Return the words in `source`, a file or its lines, without normalization."""
    if isinstance(source, Path):
        name, lines = get_display_name(source), list(read_lines(source))
        is_spreadsheet = bool({".csv", ".tsv"} & {suffix.lower() for suffix in source.suffixes})
    else:
        name, lines, is_spreadsheet = "The vocabulary", list(source), False
        to_utf8("".join(lines), "vocabulary")  # rejects lone surrogates
    words = _parse_json(lines) or _parse_lines(lines, name, is_spreadsheet)
    for line_number, word in words:
        if SEPARATORS.search(word):
            raise DataError(
                f"{name}, line {line_number}: expected one word, got {word[:60]!r}. Put each word "
                "on a line of its own, and a tab between a word and its pronunciation."
            )
    if not words:
        raise DataError(f"{name} has no words. List one word per line.")
    return [word for _, word in words]


def _parse_json(lines: list[str]) -> NumberedWords:
    """Return the items or keys of the JSON array or object in `lines`, or [] if there is none."""
    with suppress(msgspec.DecodeError):
        if lines and lines[0].lstrip().startswith(("[", "{")):
            words = msgspec.json.decode("\n".join(lines), type=list[str] | dict[str, float])
            return [(1, word) for word in words if word.strip(ASCII_WHITESPACE)]
    return []


def _parse_lines(lines: list[str], name: str, is_spreadsheet: bool) -> NumberedWords:
    rows = [(number, line.strip(ASCII_WHITESPACE)) for number, line in enumerate(lines, 1)]
    rows = [(number, text) for number, text in rows if text]
    if len(rows) > 2 and rows[0][1].startswith("```") and rows[-1][1] == "```":
        del rows[-1], rows[0]
    while len(rows) > 1 and is_annotation(rows[0][1]):
        del rows[0]
    if not rows:
        return []
    layout = detect_table(lines[:SAMPLE_LINE_COUNT], name)
    has_numbers = layout and layout.number_columns and layout.delimiter != LAST_SPACE
    if len(rows) == 1 and not (has_numbers or TEXT_HEADING.fullmatch(rows[0][1])):
        return [(rows[0][0], word) for word in _split_single_line(rows[0][1])]
    if layout:
        return _parse_table(lines, layout, name)
    if _is_lexicon([text for _, text in rows]):
        return [(number, _strip_variant_number(SEPARATORS.split(text)[0])) for number, text in rows]
    if all(QUOTED_CELL.fullmatch(text) for _, text in rows):
        rows = [(number, unquote_cell(text)) for number, text in rows]
    if is_spreadsheet and COUNT_HEADING.fullmatch(rows[0][1]):
        raise DataError(f"{name} has a column {rows[0][1]!r} but none of words. Add that column.")
    if is_spreadsheet and TEXT_HEADING.fullmatch(rows[0][1]):
        del rows[0]
    return [(number, _strip_numbers(text)) for number, text in rows]


def _split_single_line(line: str) -> list[str]:
    """Return the words of `line`, which whitespace, commas or semicolons separate."""
    words = SEPARATORS.split(_strip_numbers(line))
    if re.match(r"[^ \t]+\t[^\t]+ [^\t]+$", line) and _is_lexicon([line]):
        return words[:1]
    for delimiter in () if NUMBER.fullmatch(line) else CSV_DELIMITERS:
        has_delimiters = len(words) > 1 and all(word.endswith(delimiter) for word in words[:-1])
        if has_delimiters or (len(words) == 1 and delimiter in line.strip(delimiter)):
            cells = (unquote_cell(cell.strip(ASCII_WHITESPACE)) for cell in line.split(delimiter))
            return [cell for cell in cells if cell]
    return words


def _parse_table(lines: list[str], layout: TableLayout, name: str) -> NumberedWords:
    is_csv = layout.delimiter in CSV_DELIMITERS
    if is_csv and len(layout.text_columns) > 1 and not layout.number_columns:
        raise DataError(
            f"{name} has {len(layout.text_columns)} columns of text. Add a header row that names "
            'one of them "word", or list one word per line.'
        )
    rows = read_table(lines, layout._replace(text_columns=layout.text_columns[:1]), name)
    words = [(row.line_number, _strip_numbers(row.texts[0])) for row in rows]
    if not layout.number_columns:
        entries = [lines[number - 1] for number, _ in words[:SAMPLE_LINE_COUNT]]
        if entries[1:] and LEXICON_HEADER.fullmatch(entries[0]) and _is_lexicon(entries[1:]):
            del words[0]
        return [(number, _strip_variant_number(word)) for number, word in words]
    if words and words[0][1] == KALDI_SYMBOLS[0]:
        return [(number, word) for number, word in words if word not in KALDI_SYMBOLS]
    return [(number, unescape_word(word)) for number, word in words]  # as `ngramd count` wrote it


def _is_lexicon(lines: list[str]) -> bool:
    """Return whether `lines` each have a word and then its letters or phones."""
    entries = [SEPARATORS.split(line)[1:] for line in lines]
    # Kaldi's phones may have a suffix for their position in the word.
    symbols = [re.sub(r"\d*(_[BIES])?$", "", symbol) for entry in entries for symbol in entry]
    has_symbols = 10 * sum(map(bool, entries)) >= 9 * len(entries)
    return has_symbols and len("".join(symbols).encode()) <= MAX_MEAN_PHONE_BYTES * len(symbols)


def _strip_variant_number(word: str) -> str:
    """Return `word` without the `(2)` by which a lexicon numbers its pronunciations."""
    return re.sub(r"(?<=.)\(\d+\)$", "", word)


def _strip_numbers(text: str) -> str:
    """Return the first field of `text` if all the others are numbers, or else `text`."""
    word, *others = SEPARATORS.split(text)
    return word if all(map(NUMBER.fullmatch, others)) else text
