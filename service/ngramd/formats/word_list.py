"""Reading word lists: a word per line, a line of words, a lexicon, a table, JSON or Hunspell."""

import itertools
import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ngramd.common.escapes import unescape_word
from ngramd.errors import DataError, NgramdWarning
from ngramd.formats.count_escapes import EscapeDetector
from ngramd.formats.hunspell import is_hunspell_dictionary, read_hunspell_words
from ngramd.formats.lexicon import read_lexicon
from ngramd.formats.records.detection import get_table_format
from ngramd.formats.tables.layout import SAMPLE_LINE_COUNT, Layout, detect_layout
from ngramd.formats.tables.reader import read_word_rows
from ngramd.formats.tables.rows import (
    ASCII_WHITESPACE,
    COUNT_HEADING,
    LAST_SPACE,
    NO_DELIMITER,
    NUMBER,
    TEMPLATE_HEADING,
    TEXT_HEADING,
    Dialect,
    parse_number,
    split_rows,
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
KALDI_SYMBOL = re.compile(r"<eps>|#\d+")  # in a `words.txt`, but not a word
WORD_AND_NUMBERS = re.compile(rf"\S+( +{NUMBER.pattern})+")
DECIMAL_POINT = re.compile(r"\b0\.|\.(?!\d{3}\b)")  # a point that separates no thousands
WORD_LIST_TITLE = re.compile(r"(?i)(new[ _])?(words?|terms|phrases)\s*")  # not a word to add
# The first string of a JSON or Python literal, which no list of words starts with.
LITERAL_START = re.compile(r"""\s*[\[{][\[{(\s]*("[^"\n]*"|'[^'\n]*')\s*[:,\]]""")
JsonWords = list[str | tuple[str, float]] | dict[str, float]
SEPARATORS = re.compile("[ \t\r\n\0]+")
INVISIBLE_SPACES = "\u00a0\u200b\u202f\u3000"  # that pasted cells have at their edges


class WordEntry(msgspec.Struct, gc=False):
    line_number: int
    text: str  # a word or a phrase
    count: float | None = None
    template: str = ""  # in a list of words to add to a model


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
    name = get_display_name(source) if isinstance(source, Path) else "The vocabulary"
    entries = read_word_entries(source, name)
    words = [entry.text for entry in entries]
    to_utf8(text := "".join(words), "vocabulary")  # rejects lone surrogates
    for entry in entries if SEPARATORS.search(text) else ():
        if SEPARATORS.search(entry.text):
            raise DataError(
                f"{name}, line {entry.line_number}: expected one word, got {entry.text[:60]!r}. "
                "Put each word on a line of its own, and a tab between a word and its "
                "pronunciation."
            )
    return words


def read_word_entries(
    source: Path | Iterable[str], name: str = "The word list", has_templates: bool = False
) -> list[WordEntry]:
    """Return the words and phrases in `source`, a file or the lines that errors call `name`.

    If `has_templates` is true, a second column of text holds templates, and a single line is one
    phrase. Raise DataError if the list is empty or ambiguous.
    """
    is_file, file_format = isinstance(source, Path), None
    if isinstance(source, Path):
        if is_hunspell_dictionary(source):
            is_complete = source.with_suffix(".aff").exists() or not has_templates
            words = read_hunspell_words(source) if is_complete else _read_hunspell_stems(source)
            return [WordEntry(1, word) for word in words]
        name, file_format = get_display_name(source), get_table_format(source)
        source = read_lines(source)
    lines = [line.rstrip("\r\n") + "\n" for line in source]
    if _has_hunspell_lines(lines):
        raise DataError(f"{name} is a Hunspell dictionary. Give its .dic file, beside the .aff.")
    entries = _parse_json(lines, name)
    if entries is None:
        may_have_header = is_file or not has_templates
        if has_templates and is_file and lines[1:] and WORD_LIST_TITLE.fullmatch(lines[0]):
            lines[0] = "\n"
        layout = detect_layout(lines[:SAMPLE_LINE_COUNT], name, file_format, None, may_have_header)
        if has_templates:
            entries = _parse_templates(lines, layout, name, file_format)
        else:
            entries = _parse_words(lines, layout, name, file_format)
    if not entries:
        raise DataError(f"{name} has no words. List one word per line.")
    return _remove_ids(entries)


def _read_hunspell_stems(path: Path) -> list[str]:
    """Return the entries of the `.dic` file `path` without their flags; warn if it has any."""
    lines = (
        line.strip() for line in itertools.islice(read_lines(path), 1, None) if line[:1].strip()
    )
    entries = [re.split(r"(?<!\\)/|\t| +\w\w:", line) for line in lines if not line.startswith("#")]
    if flagged_count := sum(len(entry) > 1 for entry in entries):
        message = (
            f"{path.with_suffix('.aff')} is missing, so the inflected forms of {flagged_count:,} "
            "entries are not added."
        )
        warnings.warn(message, NgramdWarning, stacklevel=2)
    return [entry[0].replace("\\/", "/") for entry in entries]


def _has_hunspell_lines(lines: list[str]) -> bool:
    """Return whether `lines` are about their own number, and then words with `/FLAGS`."""
    has_size = bool(lines) and math.isclose(parse_number(lines[0]), len(lines) - 1, rel_tol=0.1)
    return has_size and any(re.match(r"\w+/\w", line) for line in lines)


def _parse_json(lines: list[str], name: str) -> list[WordEntry] | None:
    """Return the entries of the JSON in `lines`, or None if they are not JSON."""
    head = "".join(lines[:SAMPLE_LINE_COUNT]).lstrip()
    if not head.startswith(("[", "{")):
        return None
    try:
        value = msgspec.json.decode("".join(lines), type=JsonWords)
    except (msgspec.DecodeError, UnicodeEncodeError) as error:
        if not LITERAL_START.match(head):
            return None
        raise DataError(
            f'{name} starts like JSON, but is not ["word", ...], [["word", 6], ...] or '
            f'{{"word": 6, ...}} ({error}). Convert it, or list one word per line.'
        ) from error
    items = value.items() if isinstance(value, dict) else value
    entries = (
        WordEntry(1, item) if isinstance(item, str) else WordEntry(1, *item) for item in items
    )
    return [entry for entry in entries if entry.text.strip(ASCII_WHITESPACE)]


def _parse_words(
    lines: list[str], layout: Layout, name: str, file_format: str | None
) -> list[WordEntry]:
    if entries := _parse_lexicon(lines, layout, name):
        return entries
    first_row = next(iter(layout.sample), None)
    if first_row and file_format and COUNT_HEADING.fullmatch(first_row.source.strip()):
        raise DataError(f"{name} has a column of counts but none of words. Add that column.")
    is_single_line = len(layout.sample) == 1 and not "".join(lines[SAMPLE_LINE_COUNT:]).strip()
    if first_row and is_single_line and not (layout.header or layout.number_columns):
        words = _split_single_line(first_row.source.strip(ASCII_WHITESPACE))
        return [WordEntry(first_row.line_number, word) for word in words]
    if len(layout.text_columns) > 1:
        # After a tab, anything but a single word is a pronunciation or a spelling in pieces.
        cells = [row.strip_cells(layout.dialect.column_count) for row in layout.sample]
        word_count = sum(row[layout.text_columns[1]].isalpha() for row in cells)
        if layout.dialect.delimiter != "\t" or 2 * word_count > len(cells):
            raise DataError(
                f"{name} has {len(layout.text_columns)} columns of text. Add a header row that "
                'names one of them "word", or list one word per line.'
            )
    return _parse_table(lines, layout, name, None)


def _parse_templates(
    lines: list[str], layout: Layout, name: str, file_format: str | None
) -> list[WordEntry]:
    """Return the entries of `lines`, a table with `layout` that may have a column of templates."""
    if len(layout.sample) > 1 and (entries := _parse_lexicon(lines, layout, name)):
        return entries
    delimiter, column_count = layout.dialect.delimiter, layout.dialect.column_count
    if not layout.header and len(layout.text_columns) + len(layout.number_columns) > 2:
        raise DataError(f"{name}: expected 1 or 2 columns, or a header row that names them.")
    template_column = next(iter(layout.find_columns(TEMPLATE_HEADING)), None)
    if template_column is None and sum(map(bool, layout.header)) > 1:
        is_named = layout.find_columns(TEXT_HEADING) or layout.find_columns(COUNT_HEADING)
        if not (layout.number_columns and (is_named or NUMBER.fullmatch(layout.header[-1]))):
            raise DataError(
                f"{name}, line {layout.preamble[-1].line_number} may be a header or a word to add. "
                'Name the columns "word" and "template" or "count", in a row above all words.'
            )
    elif template_column is None and _may_have_templates(layout):
        dialect = layout.dialect._replace(is_quoted=True, column_count=max(column_count, 2))
        if delimiter == NO_DELIMITER:  # in the first lines
            dialect = dialect._replace(delimiter="," if file_format == "csv" else "\t")
        template_column = max(layout.text_columns[-1], 1)
        layout = layout._replace(dialect=dialect, text_columns=[0], number_columns=[])
    entries = _parse_table(lines, layout, name, template_column)
    for entry in entries:
        line, problem = lines[entry.line_number - 1], ""
        if "\n" in entry.text:
            problem = " cannot be parsed: its quote is not closed."
        elif layout.number_columns and entry.count is None and not layout.header:
            problem = ": expected a count, as most lines have. Put phrases with numbers in quotes."
        elif not (layout.header or layout.number_columns or file_format) and _is_csv_line(line):
            problem = ": a comma or semicolon is ambiguous. Use a tab, or name the file .csv."
        if problem:
            raise DataError(f"{name}, line {entry.line_number}{problem}")
    if delimiter == LAST_SPACE and not (layout.header or layout.dialect.is_quoted):
        _check_numbered_phrases(entries, name)
    return entries


def _check_numbered_phrases(entries: list[WordEntry], name: str) -> None:
    """Raise DataError if `entries` are a single one or repeat a text, unlike a frequency list."""
    line_counts = Counter(entry.text for entry in entries)
    for entry in entries:
        if len(entries) == 1 or line_counts[entry.text] > 1:
            raise DataError(
                f"{name}, line {entry.line_number}: the number after {entry.text[:60]!r} may be "
                "its count or part of a phrase. Put a tab before a count, or a phrase in quotes."
            )


def _may_have_templates(layout: Layout) -> bool:
    """Return whether the table has neither counts nor an index column before its words."""
    if not layout.number_columns:
        return layout.text_columns[0] == 0 or not layout.header
    # If all words are numbers, the numbers beside them are templates.
    has_numerals = all(NUMBER.fullmatch(row.strip_cells()[0]) for row in layout.sample)
    return has_numerals and layout.text_columns == [0] and layout.dialect.delimiter == "\t"


def _is_csv_line(line: str) -> bool:
    return "\t" not in line and ("," in line or ";" in line)


def _parse_table(
    lines: list[str], layout: Layout, name: str, template_column: int | None
) -> list[WordEntry]:
    """Return an entry for each row of `lines`, a table with `layout`."""
    text_column, number_columns = layout.text_columns[0], layout.number_columns
    entries, numbers = [], []
    for line_number, cells in read_word_rows(
        lines, layout._replace(text_columns=[text_column]), name
    ):
        template = "" if template_column is None else cells[template_column]
        entries.append(WordEntry(line_number, cells[text_column], None, template))
        if len(number_columns) == 1:
            numbers.append(cells[number_columns[0]])
    if not numbers:
        return entries
    # The first line of word2vec's format is the number of words and that of dimensions.
    vectors = entries[1:] if entries[1:] and entries[0].text == str(len(entries) - 1) else entries
    texts = (entry.text for entry in vectors)
    if layout.dialect.delimiter == LAST_SPACE and all(map(WORD_AND_NUMBERS.fullmatch, texts)):
        return [WordEntry(entry.line_number, entry.text.partition(" ")[0]) for entry in vectors]
    content = "".join(lines).encode(errors="replace")
    is_escaped = not layout.header and EscapeDetector(name, content, {}).is_escaped(content)
    has_decimal_point = bool(DECIMAL_POINT.search(" ".join(numbers)))
    for entry, number in zip(entries, numbers, strict=True):
        if math.isfinite(count := parse_number(number, has_decimal_point)):
            entry.count = count
        if is_escaped:
            entry.text = unescape_word(entry.text)
    return entries


def _parse_lexicon(lines: list[str], layout: Layout, name: str) -> list[WordEntry]:
    return list(itertools.starmap(WordEntry, read_lexicon(lines, layout, name)))


def _split_single_line(line: str) -> list[str]:
    """Return the words of `line`, which whitespace, commas or semicolons separate."""
    words = SEPARATORS.split(line)
    for delimiter in () if NUMBER.fullmatch(line) else ",;":
        has_delimiters = len(words) > 1 and all(word.endswith(delimiter) for word in words[:-1])
        if has_delimiters or (len(words) == 1 and delimiter in line.strip(delimiter)):
            return list(filter(None, next(split_rows([line], Dialect(delimiter))).strip_cells()))
    return words


def _remove_ids(entries: list[WordEntry]) -> list[WordEntry]:
    """Return `entries` without their counts if those are consecutive, and so ids or ranks."""
    first_id = int(entries[0].count == 1)
    if (entries[0].text, entries[0].count) == ("<eps>", 0):
        entries = [entry for entry in entries if not KALDI_SYMBOL.fullmatch(entry.text)]
    elif len(entries) < 3 or any(
        entry.count != index for index, entry in enumerate(entries, first_id)
    ):
        return entries
    return [msgspec.structs.replace(entry, count=None) for entry in entries]
