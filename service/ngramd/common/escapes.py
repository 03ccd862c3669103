"""Escaping of user text for terminals, TSV files and spreadsheets."""

import re

# Control characters, Unicode's line separators, and the marks that reorder the rest of a line.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# A spreadsheet evaluates a cell that starts with one of the first four; a quote absorbs tabs.
ACTIVE_STARTS = ("=", "+", "-", "@", '"')
_WORD_ESCAPE = re.compile(r"\\(\\|x[0-9a-f]{2}|u20[0-9a-f]{2})")
_WORD_SEPARATORS = re.compile("[\0\t\n\r]")


def escape_controls(text: str) -> str:
    r"""Return `text` with its control characters written as in Python: \t, \n, \x1b, \u2028."""
    if text.isprintable():  # several times faster than the pattern
        return text
    return CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_text(text: str) -> str:
    """Return `text` with its backslashes doubled and its control characters escaped."""
    return escape_controls(text.replace("\\", "\\\\"))


def escape_cell(text: str) -> str:
    """Return `text` as a TSV cell. Every change starts with a backslash, so it is reversible."""
    cell = escape_text(text)
    return "\\" + cell if cell.lstrip().startswith(ACTIVE_STARTS) else cell


def unescape_word(escaped: str) -> str:
    r"""Return the word of which `escaped` is the result of `escape_cell` or `escape_text`.

    If there is none, as for `C:\new` in another program's file, `escaped` is returned unchanged.
    """
    if "\\" not in escaped:
        return escaped
    has_prefix = escaped[0] == "\\" and escaped[1:].lstrip().startswith(ACTIVE_STARTS)
    word = _WORD_ESCAPE.sub(
        lambda match: match[0].encode().decode("unicode_escape"), escaped[has_prefix:]
    )
    is_exact = escaped in (escape_cell(word), escape_text(word))
    return word if is_exact and not _WORD_SEPARATORS.search(word) else escaped
