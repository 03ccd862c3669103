"""The spelling commands: correct, complete and train-errors."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click

import ngramd
from ngramd.cli import options
from ngramd.cli.input import TextInput
from ngramd.cli.output import Table, extract_columns, print_fields, print_json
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
@options.as_json
@click.option(
    "--header/--no-header",
    default=None,
    help="Print records as rows of id and text, with or without those column names.",
)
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
    Records keep their format and their other fields. --json lists the corrections and suggestions
    of each line or record or, with --markup, of each file.
    """
    from ngramd.cli import correct_files  # imports NumPy, which slows every start
    from ngramd.spelling.dictionary_selection import resolve_dictionaries

    model, text_input = ngramd.load(model_path), TextInput(files, record_options)
    request["dictionaries"] = resolve_dictionaries(request["dictionaries"])  # a pipe is read once
    correct: correct_files.CorrectFunction = partial(model.correct, **request)
    correct("")  # an empty input must not hide a wrong option
    if text_input.has_ids and not as_json:
        if header is None:
            correct_files.print_corrected_records(correct, text_input.paths, record_options)
        else:
            correct_files.print_record_table(correct, text_input, Table(header))
        return
    for path in text_input.paths:
        if text_input.has_ids:
            correct_files.print_record_results(correct, path, record_options)
            continue
        blocks: Iterable[list[CorrectedText]]
        if request["markup"] == "text":
            is_prose = model.info.prose
            blocks = correct_files.correct_lines(correct, path, record_options, request, is_prose)
        else:
            blocks = [[correct_files.correct_document(correct, path, record_options)]]
        for results in blocks:
            if as_json:
                print_json(results)
            else:
                correct_files.print_text("".join(result.text for result in results))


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
        "skipped_pairs": error_model.skipped_pair_count,
    }
    if as_json:
        print_json([summary])
    else:
        print_fields(summary)
