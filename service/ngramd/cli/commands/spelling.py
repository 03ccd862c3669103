"""The spelling commands: correct, complete and train-errors."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins
from msgspec.structs import replace

import ngramd
from ngramd.cli import options
from ngramd.cli.input import TextInput
from ngramd.cli.output import Table, extract_columns, is_terminal, print_fields, print_json
from ngramd.common.escapes import escape_controls
from ngramd.formats.records.detection import check_plain_text
from ngramd.io.text_files import read_raw_lines
from ngramd.schema.records import RecordOptions
from ngramd.schema.spelling import UNUSED_FIELDS, CompleteRequest, CorrectedText, CorrectRequest

error_model_option = click.option(
    "--error-model",
    type=options.PATH,
    help="A file written by train-errors.  [default: the built-in one, for English]",
)
dictionary_option = click.option(
    "--dictionary",
    "dictionaries",
    metavar="FILE",
    type=options.PATH,
    multiple=True,
    help="A Hunspell .dic file, a word list or a frequency list. Repeatable. An English model also "
    "has the built-in dictionary.",
)


@click.command("correct")
@options.model
@options.files
@options.derive_options(CorrectRequest, exclude=["text", "texts", *UNUSED_FIELDS])
@error_model_option
@dictionary_option
@options.records
@options.output_format
def correct_texts(
    model_path: Path,
    files: tuple[Path, ...],
    record_options: RecordOptions,
    as_json: bool,
    header: bool | None,
    **request: Any,
) -> None:
    """Correct spelling.

    Prints each FILE, or standard input, with its misspelled words replaced and all else unchanged.
    For records, prints one row each: id, text. --json lists the edits of each line or record.
    """
    model, text_input = ngramd.load(model_path), TextInput(files, record_options)
    model.correct("", **request)  # an empty input must not hide a wrong option
    if not text_input.has_ids:
        for path in text_input.paths:
            for result in _correct_lines(model, path, record_options, request):
                if as_json:
                    print_json([result])
                else:
                    sys.stdout.write(_escape_for_terminal(result.text))
                    sys.stdout.flush()
        return
    table = Table(header)
    for batch in text_input.read_batches():
        results = (
            model.correct(item.text, **request | {"context": item.context or request["context"]})
            for item in batch.items
        )
        ids = [item.id for item in batch.items]
        if as_json:
            print_json({"id": id_, **to_builtins(x)} for id_, x in zip(ids, results, strict=True))
        else:
            table.write_rows({"id": ids, "text": [result.text for result in results]})


def _correct_lines(
    model: "ngramd.Model", path: Path, record_options: RecordOptions, request: dict[str, Any]
) -> Iterator[CorrectedText]:
    """Yield the correction by `model` of each line of `path`, with the options in `request`.

    For a prose model, the previous corrected line is the context. The lines of a fenced code block
    are unchanged.
    """
    from ngramd.spelling.chunks import CODE_FENCE  # imports NumPy, which slows every start

    context, is_checked, is_code = request["context"], False, False
    for line in read_raw_lines(path):
        if not is_checked and line.strip():
            check_plain_text(line, path, record_options)
            is_checked = True
        result = model.correct("" if is_code else line, **request | {"context": context})
        yield replace(result, text=line) if is_code else result
        is_code ^= line.lstrip("\ufeff \t").startswith(CODE_FENCE) and line.count(CODE_FENCE) == 1
        context = (result.text.strip() if model.info.prose else "") or request["context"]


def _escape_for_terminal(line: str) -> str:
    """Return `line`, with control characters escaped if standard output is a terminal."""
    if not is_terminal():
        return line
    return "\t".join(map(escape_controls, line.rstrip("\r\n").split("\t"))) + "\n"


@click.command("complete")
@options.model
@click.argument("context", required=False)
@options.derive_options(CompleteRequest, exclude=["context", *UNUSED_FIELDS])
@error_model_option
@dictionary_option
@options.output_format
def complete_phrase(model_path: Path, as_json: bool, header: bool | None, **request: Any) -> None:
    """Complete a phrase.

    Continues CONTEXT and --prefix by one or more words. Prints one row per completion:
    probability, text.
    """
    result = ngramd.load(model_path).complete(**request)
    if as_json:
        print_json([result])
    else:
        Table(header).write_rows(extract_columns(result.completions, "probability", "text"))


@click.command("train-errors")
@click.argument("pairs", metavar="PAIRS...", nargs=-1, required=True, type=options.PATH)
@options.make_output_option("ERRORS.json")
@click.option(
    "--model",
    "model_path",
    type=options.PATH,
    help="Also fit the corrector's weights, to this language model.",
)
@dictionary_option
@options.derive_options(RecordOptions, exclude=["text_field"])
@options.as_json
def train_error_model(
    pairs: tuple[Path, ...], output: Path, model_path: Path | None, as_json: bool, **settings: Any
) -> None:
    """Fit the corrector to your users' errors.

    Each record of PAIRS has the fields noisy and correct: a word or a sentence, as typed and as
    intended. Pass the output to correct, complete or serve as --error-model.
    """
    model = None if model_path is None else ngramd.load(model_path)
    error_model = ngramd.train_errors(pairs, output, model=model, **settings)
    summary = {
        "edit_rules": sum(map(len, error_model.rules.values())),
        "word_pairs": sum(map(len, error_model.word_pairs.values())),
    }
    if as_json:
        print_json([summary])
    else:
        print_fields(summary)
