"""The command that decodes the output of a CTC acoustic model: decode-ctc."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

import ngramd
from ngramd.cli import list_options, options
from ngramd.cli.input import resolve_inputs
from ngramd.cli.output import (
    LAST_COLUMNS,
    Columns,
    Table,
    extract_columns,
    print_json,
    print_kaldi_text,
    print_word_error_rates,
)
from ngramd.errors import DataError, InputError
from ngramd.formats.ctm import format_ctm
from ngramd.formats.records.batch import ErrorLog
from ngramd.formats.records.reader import read_records
from ngramd.io.text_files import STANDARD_INPUT
from ngramd.schema.ctc import CtcOptions, ManifestRecord
from ngramd.schema.records import RecordOptions
from ngramd.schema.requests import RankList
from ngramd.schema.results import Id, Tuning, WordErrors

TRANSCRIPT_COLUMNS = ("total", "posterior", "score", "log_probability", "tokens", "oov", "status")
DEFAULT_FRAME_SECONDS = 0.02
TERM_COLUMNS = ("spelling_cost", "words", "boost")


class Utterance(NamedTuple):
    id: Id
    log_probs: Any
    reference: str | None


def make_labels_option(required: bool) -> options.Decorator:
    """Return the option `--labels`, mandatory if `required`, passed as `labels_path`."""
    description = (
        "The label of each column: a JSON list, or a toolkit's file such as vocab.json, "
        "tokens.txt, alphabet.txt or dict.ltr.txt."
    )
    return click.option(
        "--labels",
        "labels_path",
        metavar="FILE",
        type=options.PATH,
        required=required,
        help=description,
    )


@click.command("decode-ctc")
@options.model
@click.argument("files", metavar="[MANIFEST_OR_NPY]...", nargs=-1, type=options.PATH)
@make_labels_option(required=True)
@list_options.mix
@list_options.weights
@options.derive_options(CtcOptions)
@options.on_error
@options.output_format
@list_options.kaldi_text
@list_options.ctm
@click.option(
    "--frame-seconds",
    type=float,
    default=DEFAULT_FRAME_SECONDS,
    show_default=True,
    help="The duration of a frame, for --ctm. The default is that of wav2vec2.",
)
def decode_emission_files(
    model_path: Path,
    files: tuple[Path, ...],
    labels_path: Path,
    components: dict[str, float] | None,
    weights_path: Path | None,
    on_error: str,
    as_json: bool,
    header: bool | None,
    kaldi_text: bool,
    ctm: bool,
    frame_seconds: float,
    **request: Any,
) -> None:
    """Turn the output of a CTC acoustic model into text.

    A .npy file holds one utterance's log probabilities or logits, frames x labels. Any other file,
    or standard input, is a manifest in JSON Lines, whose files are relative to it. If its lines
    have a reference, the word error rate is printed at the end, on standard error.

    \b
    {"file": "utt-1.npy", "id": "utt-1", "reference": "he went to the store"}

    Prints one row per transcript: id (or else the file), rank, total, posterior, score,
    log_probability, tokens, oov, status, text, skipped. --json adds the frames and the confidence
    of each word.
    """
    list_options.check_exclusive_flags(json=as_json, kaldi_text=kaldi_text, ctm=ctm)
    if not 0 < frame_seconds < math.inf:
        raise click.BadParameter("It must be a positive number.", param_hint="--frame-seconds")
    model = list_options.load_mixture(model_path, components)
    request = list_options.apply_weights_file(request, weights_path)
    label_options = _read_labels(model, labels_path, request)
    decoder = ngramd.CtcDecoder(model, label_options.get_label_names(), **request)
    table, errors = Table(header), WordErrors()
    for utterance in read_utterances(files, label_options, on_error):
        result = decoder.decode(utterance.log_probs)
        result.id, ranking = utterance.id, result.ranking
        if as_json:
            print_json([result])
        elif kaldi_text:
            print_kaldi_text([(str(result.id), ranking[0].text)])
        elif ctm:
            click.echo(format_ctm(result.id, ranking[0].words, frame_seconds), nl=False)
        else:
            columns: Columns = {
                "id": [str(result.id)] * len(ranking),
                "rank": range(1, len(ranking) + 1),
            }
            columns |= extract_columns(ranking, *TRANSCRIPT_COLUMNS)
            for name in TERM_COLUMNS if request["details"] else ():
                columns[name] = [getattr(transcript.terms, name) for transcript in ranking]
            table.write_rows(columns | extract_columns(ranking, "text", *LAST_COLUMNS))
        if utterance.reference is not None:
            texts = [result.greedy, *(transcript.text for transcript in ranking)]
            lists = [RankList([*texts], reference=utterance.reference)]
            errors += model.count_word_errors(lists, [result], None, request["ignore_tokens"])
    print_word_error_rates(errors)


def tune_on_manifests(
    model: "ngramd.Model | ngramd.Mixture",
    files: Sequence[Path],
    labels_path: Path,
    on_error: str,
    request: dict[str, Any],
) -> Tuning:
    """Return the CTC weights of `model` tuned on the utterances in `files` with a reference.

    `labels_path` is the file of labels, and `request` has the other decoding options.
    """
    label_options = _read_labels(model, labels_path, request)
    utterances = read_utterances(files, label_options, on_error)
    pairs = [(item.log_probs, item.reference) for item in utterances if item.reference is not None]
    if not pairs:
        raise DataError('No line of a manifest has a "reference". Add the correct text to each.')
    emissions, references = zip(*pairs, strict=True)
    return model.tune_ctc(emissions, references, label_options.get_label_names(), **request)


def _read_labels(
    model: "ngramd.Model | ngramd.Mixture", path: Path, request: dict[str, Any]
) -> CtcOptions:
    """Return the labels in the file `path`, with the options of `request` that concern them.

    Rejects any invalid option for `model`, so that it is reported without waiting for input.
    """
    from ngramd.decoding.ctc.label_files import read_ctc_labels

    labels = read_ctc_labels(path)
    model.decode_ctc([], labels, **request)
    return CtcOptions(
        labels=labels, blank_index=request.get("blank_index"), language=request.get("language")
    )


def read_utterances(
    files: Sequence[Path], label_options: CtcOptions, on_error: Any
) -> Iterator[Utterance]:
    """Yield the utterances in `files`: manifests, .npy files or directories of .npy files.

    Each must match `label_options`. An invalid one raises unless `on_error` is "skip".
    """
    for argument in files or [STANDARD_INPUT]:
        for path in resolve_inputs([argument]):
            if path.suffix.lower() == ".npy":
                errors = ErrorLog(path, on_error == "skip", "utterance")
                yield from _load_utterance(
                    path, ManifestRecord(str(path)), label_options, errors, 1
                )
                errors.warn_if_skipped()
            elif path == argument:
                record_options = RecordOptions(format="jsonl", on_error=on_error)
                for batch in read_records([path], ManifestRecord, record_options):
                    for number, record in zip(batch.line_numbers, batch.items, strict=True):
                        npy_path = path.parent / record.file
                        yield from _load_utterance(
                            npy_path, record, label_options, batch.errors, number
                        )


def _load_utterance(
    path: Path,
    record: ManifestRecord,
    label_options: CtcOptions,
    errors: ErrorLog,
    line_number: int,
) -> Iterator[Utterance]:
    """Yield the utterance in the .npy file `path`, with the id and reference of `record`.

    If it is not a valid matrix for `label_options`, report `line_number` to `errors` instead.
    """
    from ngramd.decoding.ctc.emissions import parse_npy, read_emissions, to_matrix

    try:
        matrix = to_matrix(parse_npy(path.read_bytes()), label_options.get_label_names())
        read_emissions(matrix, label_options)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        errors.report_record(
            line_number, InputError(f"{reason}" if path == errors.path else f"{path}: {reason}")
        )
    else:
        yield Utterance(record.file if record.id is None else record.id, matrix, record.reference)
