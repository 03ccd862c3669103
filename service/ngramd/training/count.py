"""`ngramd.count`: writing the n-gram counts of a corpus."""

import io
import os
import re
import sys
from pathlib import Path
from typing import Any, BinaryIO, Unpack

from xopen import xopen

from ngramd.errors import InputError
from ngramd.execution.job import open_job
from ngramd.formats.word_list import tokenize_word_list
from ngramd.io.atomic import atomic_write
from ngramd.io.outputs import COUNT_FILE, check_output, check_sources_exclude_output
from ngramd.schema.file_keywords import CorpusKeywords, CountCorpusKeywords
from ngramd.schema.keywords import document_keywords
from ngramd.schema.training import CorpusOptions, CountOptions
from ngramd.schema.validation import format_value, validate_path
from ngramd.tokenization.factory import create_tokenizer
from ngramd.training.arguments import (
    StrPath,
    TextSources,
    build_vocabulary_config,
    validate_build_options,
    validate_sources,
)
from ngramd.training.corpus import encode_corpus
from ngramd.training.ngram.count_export import BigramTable, count_bigrams, iter_count_lines

MAX_MATRIX_WORDS = 1000


@document_keywords(CountOptions)
def count(
    corpus: TextSources, output: StrPath | BinaryIO, **options: Unpack[CountCorpusKeywords]
) -> None:
    """Write `n-gram<TAB>count` for each n-gram of `corpus` to `output`, order by order.

    `output` is a path, a binary stream, or "-" for standard output.
    """
    settings = validate_build_options(options, CountOptions)
    target = _validate_output(output)
    sources = check_sources_exclude_output(target, validate_sources(corpus, "corpus", settings))
    tokenizer = create_tokenizer(settings.tokenizer, settings.case, settings.prose)
    vocabulary_config = build_vocabulary_config(settings, tokenizer)
    check_output(target, COUNT_FILE, corpus, settings.vocabulary, settings.tokenizer)
    with open_job(settings, target if isinstance(target, Path) else None) as job:
        encoded_corpus = encode_corpus(sources, tokenizer, vocabulary_config, job)
        lines = iter_count_lines(encoded_corpus, settings.order, job)
        if not isinstance(target, Path):
            target.writelines(lines)
            return
        with atomic_write(target) as temporary_path, xopen(temporary_path, "wb", threads=0) as file:
            file.writelines(lines)


def tabulate_bigrams(
    corpus: TextSources, words: str, **options: Unpack[CorpusKeywords]
) -> BigramTable:
    """Return the count in `corpus` of every ordered pair of the space-separated `words`."""
    settings = validate_build_options(options, CorpusOptions)
    sources = validate_sources(corpus, "corpus", settings)
    tokenizer = create_tokenizer(settings.tokenizer, settings.case, settings.prose)
    vocabulary_config = build_vocabulary_config(settings, tokenizer)
    tokens = tokenize_word_list(re.findall(r"[^ \t\r\n\0]+", words), tokenizer)
    if not 0 < len(tokens) <= MAX_MATRIX_WORDS:
        message = f"matrix must have 1 to {MAX_MATRIX_WORDS} words, got {len(tokens)}."
        raise InputError(message, "matrix")
    with open_job(settings, None) as job:
        return count_bigrams(encode_corpus(sources, tokenizer, vocabulary_config, job), tokens)


def _validate_output(output: Any) -> Path | BinaryIO:
    """Return `output` as a path or a binary stream, or raise InputError."""
    if isinstance(output, str | os.PathLike):
        path = validate_path(output, "output")
        return sys.stdout.buffer if path == "-" else Path(path)
    is_unwritable = isinstance(output, io.IOBase) and (output.closed or not output.writable())
    if is_unwritable or isinstance(output, io.TextIOBase) or not hasattr(output, "writelines"):
        raise InputError(
            f"output must be a path or a writable binary stream, got {format_value(output)}.",
            "output",
        )
    stream: BinaryIO = output
    return stream
