"""Deciding whether the backslashes of a count file are the escapes of `ngramd count`, or text."""

import re

from ngramd.errors import DataError

# `ngramd count` starts with the special tokens, and each sentence has both boundaries.
SIGNATURE = re.compile(rb"(<unk>\t\d+\n)?<s>\t(\d+)\n</s>\t\2\n")
# The last alternative is the prefix of a line, before a formula's start or a Unicode space.
_ESCAPE = re.compile(rb'\\(\\|x[0-9a-f]{2}|u20[0-9a-f]{2}|(?<![^\n]\\)[-=+@"\xc2-\xe3])')
_ESCAPED_START = re.compile(rb'\n\\[-=+@"]')
_UNESCAPED_START = re.compile(rb'\n[-=+@"]')


class EscapeDetector:
    r"""The evidence, in the blocks of one file so far, of whether `ngramd count` wrote it.

    It did if the file has the SIGNATURE or, having been sorted or split, has lines such as `\=a`
    and none such as `=a`. It did not if any backslash starts no escape. Without any evidence,
    backslashes are text, which is ambiguous if another block or file is escaped.
    """

    def __init__(self, name: str, first_block: bytes, file_names: dict[bool, str]) -> None:
        """`file_names` is shared by the files that are read together.

        It gets the name of an escaped file at True, and of one without evidence at False.
        """
        self._name, self._file_names = name, file_names
        self.has_signature = bool(SIGNATURE.match(first_block))
        self._is_escaped = self.has_signature
        self._is_literal = self._was_unescaped = False
        if self.has_signature:
            self._record_result()

    def is_escaped(self, block: bytes) -> bool:
        """Return whether the next `block` of complete lines has escapes.

        Raise DataError if it contradicts an earlier block.
        """
        if self._is_literal or b"\\" not in block:
            return False
        self._is_literal = _has_literal_backslash(block)
        if not (self._is_escaped or self._is_literal):
            lines = b"\n" + block
            self._is_literal = bool(_UNESCAPED_START.search(lines))
            self._is_escaped = bool(_ESCAPED_START.search(lines))
        if self._is_literal and self._was_unescaped:
            raise DataError(
                f'{self._name} starts like the output of "ngramd count", but has backslashes that '
                "are not its escapes. Keep the counts of each program in a file of their own, and "
                'start those of another program with the header row "ngram<TAB>count".'
            )
        self._was_unescaped = self._is_escaped and not self._is_literal
        if not self._is_literal:
            self._record_result()
        return self._was_unescaped

    def _record_result(self) -> None:
        self._file_names.setdefault(self._is_escaped, self._name)
        if len(self._file_names) > 1:
            raise DataError(
                f"{self._file_names[False]} has backslashes that may be text or, like those of "
                f'{self._file_names[True]}, the escapes of "ngramd count". For escapes, start the '
                'file with the lines of <s> and </s>, or join its parts with "cat". For text, '
                'start it with the header row "ngram<TAB>count".'
            )


def _has_literal_backslash(block: bytes) -> bool:
    offset = 0
    while (offset := block.find(b"\\", offset)) >= 0:  # faster than a pattern's search
        if not (escape := _ESCAPE.match(block, offset)):
            return True
        offset = escape.end()
    return False
