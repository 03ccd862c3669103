"""Reading Hunspell dictionaries: a `.dic` file of stems, and the `.aff` file of affixes beside it.

The Hunspell library decides which words are valid. It cannot enumerate them, so this module applies
the affix rules to the stems, and keeps the forms that the library accepts.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from hunspell import Hunspell

from ngramd.errors import DataError
from ngramd.formats.hunspell_affixes import BYTE_ORDER_MARK, AffixFile, Flags

MAX_VOCABULARY_FORMS = 5_000_000

_ENTRY_COUNT = re.compile(rb"\s*[1-9]\d*(\s|$)")
# A stem, its flags after an unescaped slash, and then optional morphological fields.
_ENTRY = re.compile(rb"((?:\\/|[^/\s])+)(?:/(\S*))?(?:\t.*| +\w\w:.*|\s*)")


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
    dictionary = HunspellDictionary(path)
    forms, is_complete = dictionary.list_forms(MAX_VOCABULARY_FORMS)
    if not is_complete:
        raise DataError(
            f"The affixes of {path} generate over {MAX_VOCABULARY_FORMS:,} word forms. Use a list "
            "of the language's frequent words instead."
        )
    return list(forms)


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
        self._read_stems()  # the library reports no error about an invalid file
        self._library = Hunspell(path.stem, hunspell_data_dir=str(path.parent))

    def check_word(self, word: str) -> bool:
        """Return whether `word` is valid. As in Hunspell, a lower-case word may have capitals."""
        try:
            return bool(self._library.spell(word))
        except UnicodeEncodeError:  # the dictionary's encoding lacks one of its letters
            return False

    def list_forms(self, max_count: int) -> tuple[dict[str, bool], bool]:
        """Return whether each valid form may be suggested, and whether those are all the forms.

        The stems come first, then the forms with a suffix, and then all others. The list ends
        before a group that would make it longer than `max_count`.
        """
        stems, affixes = self._read_stems(), self._affixes
        generators = (affixes.apply_suffixes, affixes.apply_other_affixes)
        groups = [list(stems)]
        for generate_forms in generators:
            remaining_count = max(max_count - sum(map(len, groups)), 0)
            forms = ((form, flags) for stem, flags in stems for form in generate_forms(stem, flags))
            group = list(itertools.islice(forms, remaining_count + 1))
            if len(group) > remaining_count:
                break
            groups.append(group)
        is_suggestible: dict[str, bool] = {}
        for form, flags in itertools.chain(*groups):
            if not is_suggestible.get(form):
                is_suggestible[form] = affixes.no_suggest_flag not in flags
        valid_forms = {
            affixes.convert_output(form): value
            for form, value in is_suggestible.items()
            if self.check_word(form)
        }
        if not valid_forms:
            raise DataError(f"{self._path} has no valid words. Check it with the hunspell command.")
        return valid_forms, len(groups) > len(generators)

    def _read_stems(self) -> list[tuple[str, Flags]]:
        first_line, *lines = _read_lines(self._path)
        if not _ENTRY_COUNT.match(first_line):
            raise DataError(
                f"{self._path}, line 1: expected the number of entries, got "
                f"{first_line[:60].decode(errors='replace')!r}. Add that line, and save the file "
                f"as {self._affixes.encoding}."
            )
        return list(self._parse_entries(lines))

    def _parse_entries(self, lines: list[bytes]) -> Iterator[tuple[str, Flags]]:
        """Yield the stems in `lines`, without comments, which are indented, and phrases."""
        for line_number, line in enumerate(lines, 2):
            if match := _ENTRY.fullmatch(line):
                try:
                    stem = match[1].decode(self._affixes.encoding).replace("\\/", "/")
                except UnicodeDecodeError as error:
                    raise DataError(
                        f"{self._path}, line {line_number} is not in {self._affixes.encoding}. "
                        "Save it in that encoding, or correct the SET line of its .aff file."
                    ) from error
                yield stem, self._affixes.parse_flags(match[2] or b"")
