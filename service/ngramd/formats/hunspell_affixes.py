"""The prefix and suffix rules of a Hunspell `.aff` file, from which word forms are generated.

The file is parsed as bytes, because its flags need not be valid in its encoding.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ngramd.errors import DataError

BYTE_ORDER_MARK = codecs.BOM_UTF8
DEFAULT_ENCODING = "ISO8859-1"
COMPOUND_DIRECTIVES = (b"COMPOUNDFLAG", b"COMPOUNDBEGIN")
# Their flags make a form invalid without a further affix, or may make all its forms invalid.
INCOMPLETE_DIRECTIVES = (b"NEEDAFFIX", b"PSEUDOROOT")
RESTRICTING_DIRECTIVES = (b"CIRCUMFIX", b"FORBIDDENWORD", b"WARN")

Flags: TypeAlias = tuple[bytes, ...]

_FLAG_PATTERNS = {  # by the value of the FLAG directive
    b"": re.compile(rb"."),
    b"long": re.compile(rb".."),
    b"num": re.compile(rb"[1-9]\d*"),
    b"UTF-8": re.compile(rb".[\x80-\xbf]*"),
}
_CONDITION_ITEM = re.compile(r"\[(\^?)([^\]]+)\]|(.)")


class AffixRule(NamedTuple):
    """A rule that replaces `strip` by `affix` at the edge of a word that matches `condition`."""

    strip: str
    affix: str
    condition: str  # a regular expression, anchored at that edge
    continuation: Flags  # of the affixes that may follow this one


class AffixClass:
    """The rules that one flag selects."""

    def __init__(self, is_suffix: bool, allows_cross_product: bool) -> None:
        self.is_suffix, self.allows_cross_product = is_suffix, allows_cross_product
        self._rules: list[AffixRule] = []
        self._edge_length = 1  # the number of characters that decide which rules apply
        self._get_rules = cache(self._select_rules)

    def add_rule(self, strip: str, affix: str, condition: str, continuation: Flags) -> None:
        """Add the AffixRule with these fields. `condition` is in Hunspell's syntax."""
        items = [
            f"[{negation}{re.escape(letters)}]"
            if letters
            else re.escape(letter).replace("\\.", ".")
            for negation, letters, letter in _CONDITION_ITEM.findall(condition)
        ]
        pattern = "".join([*items, "$"] if self.is_suffix else ["^", *items])
        self._rules.append(AffixRule(strip, affix, pattern, continuation))
        self._edge_length = max(self._edge_length, len(items), len(strip))

    def apply_rules(self, word: str) -> list[tuple[str, Flags]]:
        """Return each form of `word`, with the continuation of its rule."""
        if self.is_suffix:
            rules = self._get_rules(word[-self._edge_length :])
            return [(word.removesuffix(x.strip) + x.affix, x.continuation) for x in rules]
        rules = self._get_rules(word[: self._edge_length])
        return [(x.affix + word.removeprefix(x.strip), x.continuation) for x in rules]

    def _select_rules(self, edge: str) -> list[AffixRule]:
        has_strip = edge.endswith if self.is_suffix else edge.startswith
        return [x for x in self._rules if has_strip(x.strip) and _compile(x.condition).search(edge)]


_compile = cache(re.compile)  # a file can have more conditions than the cache of `re` holds


class AffixFile:
    """The parsed `lines` of the affix file `path`."""

    def __init__(self, lines: list[bytes], path: Path) -> None:
        rows = [fields for line in lines if len(fields := line.split()) > 1]
        settings = {fields[0]: fields[1] for fields in reversed(rows)}
        self.encoding = settings.get(b"SET", b"").decode(errors="replace") or DEFAULT_ENCODING
        try:
            "".encode(self.encoding)
        except LookupError:
            raise DataError(
                f"{path} has the unsupported encoding {self.encoding!r}. Convert it and its .dic "
                'file to UTF-8, with the line "SET UTF-8".'
            ) from None
        self.has_compounds = any(name in settings for name in COMPOUND_DIRECTIVES)
        self.no_suggest_flag = settings.get(b"NOSUGGEST")
        self.compound_only_flag = settings.get(b"ONLYINCOMPOUND")
        self.incomplete_flags = {settings[x] for x in INCOMPLETE_DIRECTIVES if x in settings}
        # A stem with one of these flags may generate invalid forms.
        self.restricted_flags = {settings[x] for x in RESTRICTING_DIRECTIVES if x in settings}
        self._flag_pattern = _FLAG_PATTERNS.get(settings.get(b"FLAG", b""), _FLAG_PATTERNS[b""])
        self._aliases = [fields[1] for fields in rows if fields[0] == b"AF"]  # after their count
        self.parse_flags = cache(self._parse_flags)
        self._output_conversions = [
            (self._decode_field(fields[1]), self._decode_field(fields[2]))
            for fields in rows
            if fields[0] == b"OCONV" and len(fields) > 2
        ]
        self._prefixes: dict[bytes, AffixClass] = {}
        self._suffixes: dict[bytes, AffixClass] = {}
        self._read_rules([row for row in rows if row[0] in (b"PFX", b"SFX") and len(row) > 3], path)

    def _read_rules(self, rows: list[list[bytes]], path: Path) -> None:
        """Read `rows`, in which a header with the number of rules precedes each class."""
        remaining_count, continuations = 0, set[tuple[bytes, Flags]]()
        for kind, flag, *fields in rows:
            classes = self._suffixes if kind == b"SFX" else self._prefixes
            if not remaining_count and fields[1].isdigit():
                classes.setdefault(flag, AffixClass(kind == b"SFX", fields[0] == b"Y"))
                remaining_count = int(fields[1])
                continue
            if not remaining_count or flag not in classes:
                name = b" ".join([kind, flag]).decode(errors="replace")
                raise DataError(
                    f"{path}: the rules near {name!r} do not match the count in their header line. "
                    "Correct that count."
                )
            remaining_count -= 1
            affix, _, continuation = fields[1].partition(b"/")
            texts = map(self._decode_field, (fields[0], affix, b"".join(fields[2:3])))
            strip, affix_text, condition = texts
            flags = self.parse_flags(continuation)
            if self.compound_only_flag not in flags:
                classes[flag].add_rule(strip, affix_text, condition, flags)
                continuations.add((flag, flags))
        for _ in range(2):  # a restriction can be in a second affix
            restrictions = self.restricted_flags | self.incomplete_flags
            self.restricted_flags |= {flag for flag, x in continuations if restrictions & set(x)}

    def _decode_field(self, field: bytes) -> str:
        return "" if field == b"0" else field.decode(self.encoding, "replace")

    def _parse_flags(self, field: bytes) -> Flags:
        if field.isdigit() and 0 < int(field) < len(self._aliases):
            field = self._aliases[int(field)]
        return tuple(self._flag_pattern.findall(field))

    def convert_output(self, forms: Iterable[str]) -> list[str]:
        """Return `forms` as they are shown to users, such as Dutch `ij` for the ligature `ĳ`."""
        text = "\n".join(forms)
        for internal, external in self._output_conversions:
            text = text.replace(internal, external)
        return text.split("\n") if text else []

    def apply_suffixes(self, stem: str, flags: Flags) -> list[str]:
        """Return the forms of `stem` that have one of the suffixes in `flags`."""
        return [form for form, _ in _apply_classes(self._suffixes, stem, flags)]

    def apply_other_affixes(self, stem: str, flags: Flags) -> Iterator[str]:
        """Yield the forms of `stem`, which has `flags`, with a prefix or with two suffixes."""
        for form, continuation in _apply_classes(self._prefixes, stem, flags):
            yield form
            yield from self.apply_suffixes(form, continuation)
        for suffixes in filter(None, map(self._suffixes.get, flags)):
            for form, continuation in suffixes.apply_rules(stem):
                longer_forms = self.apply_suffixes(form, continuation)
                yield from longer_forms
                if suffixes.allows_cross_product:
                    for prefixes in filter(None, map(self._prefixes.get, flags + continuation)):
                        for word in [form, *longer_forms] if prefixes.allows_cross_product else ():
                            yield from (prefixed for prefixed, _ in prefixes.apply_rules(word))


def _apply_classes(
    classes: dict[bytes, AffixClass], word: str, flags: Flags
) -> list[tuple[str, Flags]]:
    return [form for flag in flags if flag in classes for form in classes[flag].apply_rules(word)]
