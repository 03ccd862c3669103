"""Reading Hunspell dictionaries: a `.dic` file of stems, and the `.aff` file of affixes beside it.

The Hunspell library decides which words are valid. It cannot enumerate them, so this module applies
the affix rules to the stems, and lets the library check each form that a flag may restrict.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hunspell import Hunspell

from ngramd.errors import DataError
from ngramd.formats.hunspell_affixes import BYTE_ORDER_MARK, DEFAULT_ENCODING, AffixFile, Flags

MAX_VOCABULARY_FORMS = 5_000_000

_ENTRY_COUNT = re.compile(rb"\s*[1-9]\d*(\s|$)")
# A stem, its flags after an unescaped slash, and then optional morphological fields.
_ENTRY = re.compile(rb"((?:\\/|[^/\s])+)(?:/(\S*))?(?:\t.*| +\w\w:.*|\s*)")


class WordForms(NamedTuple):
    """The words of a Hunspell dictionary, without its compounds."""

    is_suggestible: dict[str, bool]  # by valid form
    stems: list[str]  # including those that are valid only with an affix or in a compound
    omitted_forms: list[str]  # an unchecked sample; empty if `is_suggestible` has all the forms


def is_hunspell_dictionary(path: Path) -> bool:
    """Return whether `path` is a Hunspell file, and not a word list or lexicon named `.dic`."""
    if path.suffix == ".aff":
        return True
    if path.suffix != ".dic" or not path.is_file():
        return False
    first_line = _read_lines(path)[0]
    return path.with_suffix(".aff").exists() or first_line.strip().isdigit()


def read_hunspell_words(path: Path) -> list[str]:
    """Return all the word forms of the Hunspell dictionary `path`, without its compounds."""
    forms = HunspellDictionary(path).list_forms(MAX_VOCABULARY_FORMS)
    if forms.omitted_forms:
        raise DataError(
            f"The affixes of {path} generate over {MAX_VOCABULARY_FORMS:,} word forms. Use a list "
            "of the language's frequent words instead."
        )
    return list(forms.is_suggestible)


def _read_lines(path: Path) -> list[bytes]:
    try:
        return path.read_bytes().removeprefix(BYTE_ORDER_MARK).splitlines() or [b""]
    except OSError as error:
        raise DataError(
            f"Cannot read {path}: {error.strerror}. A Hunspell dictionary is a .dic file and a "
            ".aff file with the same name, in one directory."
        ) from error


class HunspellDictionary:
    """An open Hunspell dictionary. `path` is either of its two files."""

    def __init__(self, path: Path) -> None:
        self._path, affix_path = path.with_suffix(".dic"), path.with_suffix(".aff")
        self._affixes = AffixFile(_read_lines(affix_path), affix_path)
        self.has_compounds = self._affixes.has_compounds
        self._check_stem_file()  # the library raises no error about an invalid file
        self._library = Hunspell(path.stem, hunspell_data_dir=str(path.parent))

    def check_word(self, word: str) -> bool:
        """Return whether `word` is valid. As in Hunspell, a lower-case word may have capitals."""
        try:
            return bool(self._library.spell(word))
        except UnicodeEncodeError:  # the dictionary's encoding lacks one of its letters
            return False

    def list_forms(self, max_count: int) -> WordForms:
        """Return the stems, then the forms with a suffix, and then all other forms.

        The list ends before a group that would make it longer than `max_count`.
        """
        affixes, all_stems = self._affixes, list(self._read_stems())
        stems = [entry for entry in all_stems if affixes.compound_only_flag not in entry[1]]
        entries = [entry for entry in stems if affixes.incomplete_flags.isdisjoint(entry[1])]
        omitted_forms = []
        for generate_forms in (affixes.apply_suffixes, affixes.apply_other_affixes):
            remaining_count = max(max_count - len(entries), 0)
            forms = ((form, flags) for stem, flags in stems for form in generate_forms(stem, flags))
            group = list(itertools.islice(forms, remaining_count + 1))
            if len(group) > remaining_count:
                omitted_forms = [form for form, _ in group]
                break
            entries += group
        is_suggestible = {form: False for form, _ in entries}
        is_suggestible |= {form: True for form, x in entries if affixes.no_suggest_flag not in x}
        for form in {form for form, x in entries if not affixes.restricted_flags.isdisjoint(x)}:
            if not self.check_word(form):
                del is_suggestible[form]
        if not is_suggestible:
            raise DataError(f"{self._path} has no valid words. Check it with the hunspell command.")
        return WordForms(
            dict(zip(affixes.convert_output(is_suggestible), is_suggestible.values(), strict=True)),
            affixes.convert_output(stem for stem, _ in all_stems),
            affixes.convert_output(omitted_forms),
        )

    def _check_stem_file(self) -> None:
        first_line, *lines = _read_lines(self._path)
        text = b" ".join(lines).decode(errors="replace")
        if self._affixes.encoding == DEFAULT_ENCODING and not (text.isascii() or "\ufffd" in text):
            raise DataError(
                f"{self._path} is in UTF-8, but Hunspell would read it as {DEFAULT_ENCODING}. "
                'Start its .aff file with the line "SET UTF-8".'
            )
        if not _ENTRY_COUNT.match(first_line):
            raise DataError(
                f"{self._path}, line 1: expected the number of entries, got "
                f"{first_line[:60].decode(errors='replace')!r}. Add that line, and save the file "
                f"as {self._affixes.encoding}."
            )

    def _read_stems(self) -> Iterator[tuple[str, Flags]]:
        """Yield each stem with its flags. Comments, which are indented, and phrases are omitted."""
        for line_number, line in enumerate(_read_lines(self._path)[1:], 2):
            if match := _ENTRY.fullmatch(line):
                try:
                    stem = match[1].decode(self._affixes.encoding).replace("\\/", "/")
                except UnicodeDecodeError as error:
                    raise DataError(
                        f"{self._path}, line {line_number} is not in {self._affixes.encoding}. "
                        "Save it in that encoding, or correct the SET line of its .aff file."
                    ) from error
                yield stem, self._affixes.parse_flags(match[2] or b"")
