"""Results on standard output: an aligned table on a terminal, TSV in a pipe, or JSON Lines."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias
from unicodedata import combining, east_asian_width

import click
import msgspec

from ngramd.common.escapes import ACTIVE_STARTS, escape_cell, escape_controls
from ngramd.schema.results import ModelInfo, Perplexity, TopLevelResult, WordErrors

Cell: TypeAlias = str | float | None
Columns: TypeAlias = dict[str, Sequence[Cell]]

COLUMN_SEPARATOR = "  "
BAR_WIDTH = 20
PARTIAL_BLOCKS = ("", *"▏▎▍▌▋▊▉")  # by eighths of a character
HELDOUT_FIELDS = ("perplexity", "perplexity_without_oov", "tokens", "oov", "status", "skipped")
LAST_COLUMNS = ("skipped",)  # after the text, because scripts select the others by index
_COMMAS_TO_TABS = bytes.maketrans(b",", b"\t")
_PLAIN_ASCII = bytes(range(0x20, 0x7F)).replace(b"\\", b"")
_SUSPECT_STARTS = frozenset((" ", *ACTIVE_STARTS))
_encoder = msgspec.json.Encoder()


def is_terminal() -> bool:
    """Return whether standard output is a terminal."""
    return sys.stdout.isatty()


def should_show_progress() -> bool:
    """Return whether standard error is a terminal."""
    return sys.stderr.isatty()


def extract_columns(results: Sequence[Any], *fields: str) -> Columns:
    """Return a column for each of `fields`: that attribute of each of `results`, all one type."""
    if len(fields) > 3 and results and isinstance(results[0], msgspec.Struct):
        # Transposing all fields at once takes as long as extracting three of them.
        transposed = zip(*map(msgspec.structs.astuple, results), strict=True)
        columns = dict(zip(results[0].__struct_fields__, transposed, strict=True))
        return {field: columns[field] for field in fields}
    return {field: list(map(attrgetter(field), results)) for field in fields}


def print_json(values: Iterable[object]) -> None:
    """Print each of `values` as one line of JSON."""
    click.echo(_encoder.encode_lines(values), nl=False)


def print_kaldi_text(transcripts: Iterable[tuple[str, str]]) -> None:
    """Print each (id, text) of `transcripts` as one line. Whitespace in an id becomes "_"."""
    lines = (" ".join(["_".join(key.split()) or "_", *text.split()]) for key, text in transcripts)
    click.echo("".join(f"{escape_controls(line)}\n" for line in lines), nl=False)


def label_results(batch_result: Any) -> Sequence[Any]:
    """Return `batch_result.results`, each given the batch's `model`, and its `base` if unset."""
    results: Sequence[TopLevelResult] = batch_result.results
    for result in results:
        result.model, result.base = batch_result.model, result.base or batch_result.base
    return results


def print_fields(*results: Mapping[str, Cell]) -> None:
    """Print one row per field: its name, then its value in each of `results`."""
    names = list(results[0])
    columns: Columns = {"name": names}
    for index, result in enumerate(results):
        cells = [result[name] for name in names]
        columns[str(index)] = list(map(format_cell, cells)) if is_terminal() else cells
    Table(header=False).write_rows(columns)


def print_model_summary(
    info: ModelInfo,
    as_json: bool,
    heldout: Perplexity | Mapping[str, Cell] | None = None,
    extra_fields: Mapping[str, Cell] | None = None,
) -> None:
    """Print `info`, any `extra_fields` and the perplexity `heldout`, as JSON if `as_json`."""
    summary = msgspec.to_builtins(info) | dict(extra_fields or {})
    if isinstance(heldout, Perplexity):
        heldout = {field: getattr(heldout, field) for field in HELDOUT_FIELDS}
    if heldout:
        summary["heldout"] = heldout
    if as_json:
        print_json([summary])
        return
    fields: dict[str, Cell] = {}
    for name, value in summary.items():
        if name == "ngrams":
            fields |= {f"{order}-grams": count for order, count in enumerate(value, start=1)}
        elif name == "quantization_error":
            fields |= {f"{name}_{statistic}_log10": error for statistic, error in value.items()}
        elif name == "parameters":
            fields |= {parameter: _format_numbers(numbers) for parameter, numbers in value.items()}
        elif name == "heldout":
            fields |= {f"{name}_{statistic}": number for statistic, number in value.items()}
        else:
            fields[name] = value
    print_fields(fields)


def _format_numbers(numbers: float | list[float]) -> str:
    """Return `numbers` separated by commas, as an option such as `--lambdas` accepts them."""
    return ",".join(f"{n:.6g}" for n in (numbers if isinstance(numbers, list) else [numbers]))


def print_word_error_rates(errors: WordErrors) -> None:
    """Print the rates of `errors` on standard error, unless there were no reference words."""
    if errors.words:
        before, after, best = (
            f"{count / errors.words:.2%}" for count in (errors.before, errors.after, errors.best)
        )
        click.echo(
            f"Word error rate over {errors.words:,} words: "
            f"{before} before, {after} after, {best} at best.",
            err=True,
        )


def format_cell(cell: Cell) -> str:
    """Return `cell` for a terminal: escaped, or rounded and with thousands separators."""
    match cell:
        case None:
            return "-"
        case str():
            return escape_controls(cell)
        case bool():
            return "yes" if cell else "no"
        case int():
            return f"{cell:,}"
        case _:
            return f"{cell:,.4f}" if cell == 0 or 1e-3 <= abs(cell) < 1e9 else f"{cell:.3e}"


def format_bar(fraction: float) -> str:
    """Return a bar of block characters that is `fraction` of BAR_WIDTH wide."""
    block_count, eighths = divmod(round(min(max(fraction, 0), 1) * BAR_WIDTH * 8), 8)
    return "█" * block_count + PARTIAL_BLOCKS[eighths]


class Table:
    """A table that is printed in batches of rows. A batch is passed by column, which is faster."""

    def __init__(self, header: bool | None = None) -> None:
        """Print column names if `header` is true or, if it is None, only on a terminal."""
        self._is_aligned = is_terminal()
        self._is_header_pending = self._is_aligned if header is None else header
        self._widths: dict[str, int] = {}

    def write_rows(self, columns: Columns) -> None:
        """Print the rows of `columns`, after their names if the header is pending."""
        if self._is_aligned:
            rows = zip(*map(self._format_aligned_rows, columns, columns.values()), strict=True)
            text = "".join([COLUMN_SEPARATOR.join(row).rstrip() + "\n" for row in rows])
        else:
            header = "\t".join(map(escape_cell, columns)) + "\n" if self._is_header_pending else ""
            text = header + _format_tsv_rows(list(columns.values()))
        self._is_header_pending = False
        sys.stdout.write(text)
        sys.stdout.flush()

    def _format_aligned_rows(self, name: str, values: Sequence[Cell]) -> list[str]:
        is_text = _has_text(values)
        if name == "id":  # a numeric id has no thousands separators
            values = [None if value is None else str(value) for value in values]
        cells = list(map(format_cell, [name, *values] if self._is_header_pending else values))
        widths = list(map(_measure_display_width, cells))
        max_width = self._widths[name] = max([self._widths.get(name, 0), *widths])
        padded = zip(cells, (" " * (max_width - width) for width in widths), strict=True)
        return [cell + padding if is_text else padding + cell for cell, padding in padded]


def _format_tsv_rows(columns: Sequence[Sequence[Cell]]) -> str:
    """Return the rows of `columns` as TSV lines. Numbers are written as in JSON.

    The rows are encoded as JSON arrays with a placeholder for each text, and then converted to
    TSV. That creates no string per number, so it is several times as fast as joining cells.
    """
    text_columns, template_columns = [], list[Sequence[Cell]]()
    for values in columns:
        is_text = _has_text(values)
        template_columns.append(["%s"] * len(values) if is_text else values)
        if is_text:
            text_columns.append(_escape_column(values))
    arrays = _encoder.encode_lines(zip(*template_columns, strict=True))
    template = arrays.translate(_COMMAS_TO_TABS, b'[]"').decode()
    return template % tuple(chain.from_iterable(zip(*text_columns, strict=True)))


def _has_text(values: Sequence[Any]) -> bool:
    """Return whether any of `values` is a string."""
    try:
        sum(values)  # several times as fast as testing the type of each value
    except (TypeError, OverflowError):
        return str in map(type, values)
    return False


def _escape_column(values: Sequence[Any]) -> list[str]:
    """Return each of `values` as a TSV cell, checking all at once for characters to escape."""
    try:
        joined = "".join(values)
    except TypeError:  # an id column may mix strings, numbers and None
        return list(map(_format_tsv_cell, values))
    # Deleting the plain bytes is several times as fast as `isprintable` on all of the text.
    remainder = joined.encode(errors="surrogatepass").translate(None, _PLAIN_ASCII)
    if b"\\" in remainder or not remainder.decode(errors="surrogatepass").isprintable():
        return list(map(escape_cell, values))
    return [escape_cell(text) if text and text[0] in _SUSPECT_STARTS else text for text in values]


def _format_tsv_cell(cell: Cell) -> str:
    return escape_cell(cell) if isinstance(cell, str) else _encoder.encode(cell).decode()


def _measure_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(c) in "WF" else 1 for c in text if not combining(c))
