"""Recognizing a file's format by its first bytes, to report a file of the wrong format."""

import re
from contextlib import suppress
from pathlib import Path

from xopen import xopen

KENLM_MAGIC = b"mmap lm http"
HEAD_BYTES = 1 << 16
# An exported subword tokenizer is longer than HEAD_BYTES, so its comment identifies the file.
TOKENIZER_COMMENT = b"# ngramd tokenizer: "
ARPA_HEADER = re.compile(rb"\\data\\\s+ngram\s+1\s*=|\A" + TOKENIZER_COMMENT, re.IGNORECASE)

_IRSTLM_COMMAND = '"compile-lm --text=yes FILE lm.arpa"'
_SPHINX_COMMAND = '"sphinx_lm_convert -i FILE -o lm.arpa -ofmt arpa"'
_SRILM_COMMAND = '"ngram -order 9 -lm FILE -write-lm lm.arpa"'
_EXPORT_FIRST = "Use the ARPA file that it was built from, or write one with {}."
# The pattern of a file's start, the file's description, and the remedy.
FOREIGN_FORMATS = [
    (
        rb"\s*[iq]ARPA\b",
        "in IRSTLM's intermediate format (iARPA or qARPA), whose values are not final",
        f"Write an ARPA file with {_IRSTLM_COMMAND}.",
    ),
    (rb"Q?blmtI? \d", "an IRSTLM binary model", _EXPORT_FIRST.format(_IRSTLM_COMMAND)),
    (
        rb"Trie Language Model|(?s:.{4})Darpa Trigram LM",
        "a CMU Sphinx binary model",
        _EXPORT_FIRST.format(_SPHINX_COMMAND),
    ),
    (rb"SRILM_BINARY_NGRAM", "an SRILM binary model", _EXPORT_FIRST.format(_SRILM_COMMAND)),
    (
        rb"\xd6\xfd\xb2\x7e|\0B<ConstArpaLm>",
        "an OpenFst or Kaldi binary model",
        "Use the ARPA file that it was built from.",
    ),
    (
        rb"version https://git-lfs",
        "a Git LFS pointer, not the file that it points to",
        'Download the file with "git lfs pull".',
    ),
    (rb"PK\x03\x04|(?s:.{257})ustar(\0| {2}\0)", "an archive", "Extract the model from it."),
    (rb"\x89ngramd", "a compressed ngramd model", "Decompress it."),
    (re.escape(KENLM_MAGIC), "a KenLM binary that is compressed or piped", "Save it uncompressed."),
]


def starts_with(path: Path, magic: bytes) -> bool:
    """Return whether `path` is a regular file that starts with `magic`. A pipe is not read."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def read_head(path: Path) -> bytes:
    """Return the first HEAD_BYTES of `path`, decompressed, or b"" if they cannot be read."""
    with suppress(Exception), xopen(path, "rb", threads=0) as file:  # each codec has its own errors
        return file.read(HEAD_BYTES)
    return b""


def is_arpa_file(path: Path) -> bool:
    """Return whether `path` has an ARPA header within its first HEAD_BYTES."""
    return ARPA_HEADER.search(read_head(path)) is not None


def is_kenlm_binary(path: Path) -> bool:
    """Return whether `path` is an uncompressed KenLM binary, or a scorer that contains one."""
    return starts_with(path, KENLM_MAGIC)


def describe_foreign_format(name: str, head: bytes) -> str | None:
    """Return the error message for the file `name` if `head` is in FOREIGN_FORMATS, or None."""
    for pattern, description, remedy in FOREIGN_FORMATS:
        if re.match(pattern, head.removeprefix("\ufeff".encode())):
            return f"{name} is {description}. {remedy}"
    return None


def describe_unsupported_file(path: Path) -> str:
    """Return the error message for `path`, which was opened as a model and is not one."""
    if not path.exists():
        return f'{path} does not exist. Check the path, or make a model with "ngramd train".'
    if not path.is_file():
        return f"{path} is not a regular file. Name a model file, which ends in .ngram."
    head = read_head(path)
    if is_kenlm_binary(path) or (b"\\data\\" in head or ARPA_HEADER.search(head)):
        description = "a KenLM binary" if head.startswith(KENLM_MAGIC) else "an ARPA file"
        stem = path.name.partition(".")[0]
        return f"{path} is {description}. Convert it first: ngramd convert {path} -o {stem}.ngram"
    return describe_foreign_format(str(path), head) or (
        f"{path} is not an ngramd model, or its start is corrupt. Make one with "
        '"ngramd train" from text, or with "ngramd convert" from ARPA.'
    )
