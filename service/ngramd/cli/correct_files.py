"""Correcting the inputs of `ngramd correct`: plain text, documents with markup, and records."""

import itertools
import math
import re
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from msgspec import to_builtins
from msgspec.structs import replace

from ngramd.cli.input import TextInput
from ngramd.cli.output import Table, is_terminal, print_json
from ngramd.common.escapes import escape_controls
from ngramd.common.offsets import OffsetUnit, convert_offsets
from ngramd.errors import DataError
from ngramd.formats.records.base import AddedField, RecordFile, decode_utf8, split_lines
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.formats.records.detection import check_plain_text
from ngramd.formats.records.reader import open_record_file
from ngramd.io.text_files import read_byte_chunks, read_raw_lines
from ngramd.schema.records import RecordOptions, ScoringRecord
from ngramd.schema.requests import TextItem
from ngramd.schema.spelling import Alternative, CorrectedText, Correction, Suggestion
from ngramd.spelling.chunks import CODE_FENCE
from ngramd.spelling.documents import apply_corrections
from ngramd.spelling.markup.hyphenation import ends_with_hyphen

# Lines are corrected in blocks, because the corrector adapts to the error rate of a text.
BLOCK_BYTES = 1 << 15
MAX_HYPHENATED_LINES = 1_000  # that wait for the end of their last word

# `Model.correct` with the command's options, which keyword arguments override.
CorrectFunction: TypeAlias = Callable[..., CorrectedText]
EditT = TypeVar("EditT", Correction, Suggestion)

_NEWLINE = re.compile(r"\r\n?|\n")


def correct_document(correct: CorrectFunction, path: Path, options: RecordOptions) -> CorrectedText:
    """Return the whole file `path` corrected, as markup requires."""
    text = "".join(read_raw_lines(path))
    check_plain_text(text, path, options)
    return correct(text)


def correct_lines(
    correct: CorrectFunction,
    path: Path,
    options: RecordOptions,
    request: dict[str, Any],
    is_prose: bool,
) -> Iterator[list[CorrectedText]]:
    """Yield the results of the lines of `path` as they arrive, with the options in `request`.

    If the model `is_prose`, a line continues the previous one. Otherwise each line follows the
    request's `context`. The lines of a fenced code block are unchanged.
    """
    context, is_code = request["context"], False
    has_separate_lines = not is_prose and (context or not request["bos"])
    for block in _read_line_blocks(path, options):
        group_keys = []
        for index, line in enumerate(block):
            group_keys.append((is_code, has_separate_lines and index))
            is_fence = line.lstrip("\ufeff \t").startswith(CODE_FENCE)
            is_code ^= is_fence and line.count(CODE_FENCE) == 1
        results = []
        keyed_lines = zip(group_keys, block, strict=True)
        for (is_code_group, _), group in itertools.groupby(keyed_lines, lambda pair: pair[0]):
            lines = [line for _, line in group]
            text = "" if is_code_group else "".join(lines)
            result = correct(text, context=context, offset_unit="code-point")
            results += _split_result(result, lines, request["offset_unit"])
            last_line = results[-1].text.strip() if is_prose and not is_code_group else ""
            context = last_line or request["context"]
        yield results


def _read_line_blocks(path: Path, options: RecordOptions) -> Iterator[list[str]]:
    """Yield the available lines of `path`, with their terminators. No block ends inside a word."""
    is_unterminated, is_checked, pending_lines = False, False, list[str]()

    def read_chunks() -> Iterator[bytes]:
        nonlocal is_unterminated
        chunk = b"\n"
        for chunk in read_byte_chunks(path, BLOCK_BYTES):
            yield chunk
        is_unterminated = not chunk.endswith((b"\r", b"\n"))

    for batch in split_lines(read_chunks(), ErrorLog(path)):
        for _, lines in batch.apply_function(lambda rows: list(map(decode_utf8, rows))):
            if not is_checked and (head := "".join(lines).strip()):
                check_plain_text(head, path, options)
                is_checked = True
            pending_lines += lines
        if is_unterminated:  # `split_lines` has added a terminator
            pending_lines[-1] = pending_lines[-1].removesuffix("\n")
        if not ends_with_hyphen(pending_lines[-1]) or len(pending_lines) > MAX_HYPHENATED_LINES:
            yield pending_lines
            pending_lines = []
    if pending_lines:
        yield pending_lines


def _split_result(
    result: CorrectedText, lines: list[str], offset_unit: OffsetUnit
) -> list[CorrectedText]:
    """Return a result for each of `lines`, from the `result` of their concatenation."""
    line_starts = list(itertools.accumulate(map(len, lines), initial=0))
    results = [replace(result, corrections=[], suggestions=[]) for _ in lines]
    for correction in result.corrections:
        for index, part in _split_edit(correction, line_starts):
            if part.replacement != part.original:
                results[index].corrections.append(part)
    for suggestion in result.suggestions:
        for index, suggestion_part in _split_edit(suggestion, line_starts):
            results[index].suggestions.append(suggestion_part)
    for line, line_result in zip(lines, results, strict=True):
        line_result.text = apply_corrections(line, line_result.corrections)
        convert_offsets([*line_result.corrections, *line_result.suggestions], line, offset_unit)
    return results


def _split_edit(edit: EditT, line_starts: list[int]) -> Iterator[tuple[int, EditT]]:
    """Yield the index of each line that `edit` touches, and its part with offsets in that line.

    The edit of a hyphenated word spans lines, and keeps their terminators.
    """
    first_index = bisect_right(line_starts, edit.start) - 1
    for position, original in enumerate(_NEWLINE.split(edit.original)):
        start = 0 if position else edit.start - line_starts[first_index]
        alternatives = [
            Alternative(_NEWLINE.split(alternative.text)[position], alternative.posterior)
            for alternative in edit.alternatives
        ]
        end = start + len(original)
        part = replace(edit, start=start, end=end, original=original, alternatives=alternatives)
        if isinstance(part, Correction):
            part.replacement = _NEWLINE.split(part.replacement)[position]
        yield first_index + position, part


def print_text(text: str) -> None:
    """Print `text`, with its control characters escaped if standard output is a terminal."""
    if is_terminal():
        lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        text = "".join("\t".join(map(escape_controls, line.split("\t"))) + "\n" for line in lines)
    sys.stdout.write(text)
    sys.stdout.flush()


def print_corrected_records(
    correct: CorrectFunction, paths: Sequence[Path], options: RecordOptions
) -> None:
    """Print the records of `paths` in their own format, with only their text changed."""
    first_file: RecordFile[ScoringRecord] | None = None
    with ExitStack() as stack:
        for path in paths:
            with open_record_file(path, ScoringRecord, options) as file:
                if first_file is None:
                    first_file = file
                    write_rows = stack.enter_context(file.open_writer(_open_output(file), None))
                first_file.check_same_layout(file, "Correct them separately, or use --json.")
                for rows in file.read_rows():
                    texts: dict[int, float | str] = dict.fromkeys(rows.line_numbers, math.nan)
                    for valid_rows, results in _correct_rows(correct, file, rows):
                        for number, result in zip(valid_rows.line_numbers, results, strict=True):
                            texts[number] = result.text if result.corrections else math.nan
                    field = AddedField(options.text_field, list(texts.values()))
                    write_rows(file.serialize_rows(rows.items, range(len(texts)), field))
                    sys.stdout.flush()
                file.errors.warn_if_skipped()


def print_record_table(correct: CorrectFunction, text_input: TextInput, table: Table) -> None:
    """Write the id and the corrected text of each record of `text_input` to `table`."""
    for batch in text_input.read_batches():
        texts = [_correct_record(correct, item).text for item in batch.items]
        table.write_rows({"id": [item.id for item in batch.items], "text": texts})


def print_record_results(correct: CorrectFunction, path: Path, options: RecordOptions) -> None:
    """Print each record of `path` as JSON, with the fields of its result added."""
    with open_record_file(path, ScoringRecord, options) as file:
        for rows in file.read_rows():
            for valid_rows, results in _correct_rows(correct, file, rows):
                records = file.parse_fields(valid_rows.items)
                print_json(map(_merge_fields, valid_rows.line_numbers, records, results))
        file.errors.warn_if_skipped()


def _merge_fields(number: int, record: dict[str, Any], result: CorrectedText) -> dict[str, Any]:
    """Return `record` with the fields of `result`, but with its own `model` and `base`, if any."""
    fields = {"id": number} | record | to_builtins(result)
    return dict(fields | {name: record[name] for name in ("model", "base") if name in record})


def _correct_rows(
    correct: CorrectFunction, file: RecordFile[ScoringRecord], rows: Batch[Any]
) -> Iterator[tuple[Batch[Any], list[CorrectedText]]]:
    """Yield the valid records among `rows` of `file`, and their results."""
    records = file.select_records(rows)
    for valid_rows, items in records.apply_function(file.parse_rows) if records.items else ():
        yield valid_rows, [_correct_record(correct, item) for item in items]


def _correct_record(
    correct: CorrectFunction, record: ScoringRecord | TextItem | str
) -> CorrectedText:
    if isinstance(record, str):  # a line of a plain text file among files of records
        return correct(record)
    return correct(record.text, context=record.context) if record.context else correct(record.text)


def _open_output(file: RecordFile[Any]) -> Any:
    """Return the stream for the records of `file`: standard output, escaped on a terminal."""
    if not is_terminal():
        return sys.stdout.buffer
    if file.format == "parquet":
        raise DataError("The output is Parquet, like the input. Redirect it to a file.")
    return _TerminalStream()


class _TerminalStream:
    def write(self, content: bytes) -> None:
        if content:
            print_text(content.decode(errors="replace"))
