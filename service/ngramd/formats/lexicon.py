"""Recognizing a pronunciation lexicon, in which each word is followed by its letters or phones."""

import re

from ngramd.formats.tables.layout import CSV_DELIMITERS, Layout
from ngramd.formats.tables.reader import read_word_rows
from ngramd.formats.tables.rows import NO_DELIMITER, NUMBER, Dialect

# A letter, a phone of ARPAbet, or a symbol of IPA or SAMPA, with its stress and Kaldi's position.
PHONE = re.compile(
    r"(?i)(.|A[AEHOWXY]|[CDHJSTZ]H|E[HRY]|I[HXY]|NG|O[WY]|U[HW]|SIL|[NS][PS]N"
    r"|.{0,2}[\W\xe6\xf0\u0250-\u03ff].{0,2})\d?(_[BIES])?"
)
MAX_MEAN_PHONE_BYTES = 2.5  # words of one Chinese character have more
MAX_PHONES_PER_LETTER = 1.5  # spelled abbreviations, such as "u s a", have more
_FIELD = re.compile(r"[^ \t\r\n]+")
_HEADER = re.compile(r"[^\t]+\t[A-Z]?[a-z]{4,}\s*")  # the second cell is not a pronunciation
_VARIANT_NUMBER = re.compile(r"(?<=.)\(\d+\)$")  # as in `ferry(2)`


def read_lexicon(lines: list[str], layout: Layout, name: str) -> list[tuple[int, str]]:
    """Return the line number and word of each entry of `lines`, or [] if they are no lexicon.

    `layout` is that of `lines`, and `name` identifies them in error messages.
    """
    sample = [row.source for row in layout.sample]
    header_count = int(len(sample) > 1 and bool(_HEADER.fullmatch(sample[0])))
    has_phrases = any(re.match(r"\S+ +\S[^\t]*\t", line) for line in sample)
    if layout.dialect.delimiter in CSV_DELIMITERS or layout.text_columns[0] or has_phrases:
        return []
    if not _is_lexicon(list(map(_FIELD.findall, sample[header_count:]))):
        return []
    dialect = Dialect(NO_DELIMITER, is_quoted=False, column_count=1)
    layout = layout._replace(dialect=dialect, text_columns=[0], number_columns=[])
    rows = list(read_word_rows(lines, layout, name))[header_count:]
    return [
        (number, _VARIANT_NUMBER.sub("", _FIELD.findall(cells[0])[0])) for number, cells in rows
    ]


def _is_lexicon(entries: list[list[str]]) -> bool:
    """Return whether the fields of most `entries` are a word and then several phones."""
    spellings = [
        [field for field in entry[1:] if field != "|" and not NUMBER.fullmatch(field)]
        for entry in entries
    ]
    symbols = [symbol for spelling in spellings for symbol in spelling]
    phones = [match[1] for match in map(PHONE.fullmatch, symbols) if match]
    letter_count = sum(len(entry[0]) for entry in entries)
    return (
        10 * sum(map(bool, spellings)) >= 9 * len(entries)
        and len(entries) < len(symbols) <= MAX_PHONES_PER_LETTER * letter_count
        and 3 * len(phones) >= 2 * len(symbols)
        and len("".join(phones).encode(errors="replace")) <= MAX_MEAN_PHONE_BYTES * len(phones)
    )
