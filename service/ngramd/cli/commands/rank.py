"""The commands that read lists of hypotheses: rank and decode."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from ngramd.cli import list_options, options
from ngramd.cli.output import (
    LAST_COLUMNS,
    Columns,
    Table,
    extract_columns,
    label_results,
    print_json,
    print_kaldi_text,
    print_word_error_rates,
)
from ngramd.formats.ctm import format_ctm
from ngramd.formats.recognizers.base import ListRecord
from ngramd.formats.recognizers.reader import read_list_batches
from ngramd.io.text_files import STANDARD_INPUT
from ngramd.schema.list_files import ListFileOptions
from ngramd.schema.requests import (
    MAX_HISTORY_WORDS,
    DecodeList,
    DecodeOptions,
    NbestOptions,
    RankList,
)
from ngramd.schema.results import Decoding, Id, Ranking, WordErrors

SCORE_COLUMNS = ("total", "posterior", "log_probability", "tokens", "oov", "status")
TERM_COLUMNS = ("score", "spelling_cost", "words", "boost")


@click.command("rank")
@options.model
@options.files
@options.derive_options(NbestOptions)
@list_options.weights
@list_options.mix
@list_options.list_files
@options.output_format
@list_options.kaldi_text
def rank_lists(**settings: Any) -> None:
    """Rank lists of candidates, best first.

    Each line of each FILE, or of standard input, is a request body of /v1/rank with an optional
    id. A line's fields override the options, and --json repeats any extra ones. --format reads a
    speech recognizer's files instead. If lists have a reference, the word error rate is printed at
    the end, on standard error.

    \b
    {"id": "utt-1", "candidates": ["to store", {"text": "two store", "score": -0.2}]}

    Prints one row per candidate: list (its id, or else its line number), rank, index, id, total,
    posterior, log_probability, tokens, oov, status, text, skipped. --details adds the terms of
    each total.
    """
    _print_rankings(RankList, **settings)


@click.command("decode")
@options.model
@options.files
@options.derive_options(DecodeOptions)
@list_options.weights
@list_options.mix
@list_options.list_files
@options.output_format
@list_options.kaldi_text
@list_options.ctm
def decode_lists(**settings: Any) -> None:
    """Find the best paths through slots of choices or a word lattice.

    Each line of each FILE, or of standard input, is a request body of /v1/decode with an optional
    id. A line's fields override the options, and --json repeats any extra ones. --format reads a
    speech recognizer's files instead. If lists have a reference, the word error rate is printed at
    the end, on standard error.

    \b
    {"id": "utt-1", "slots": [["i"], ["went", "want"], [{"text": "to", "score": -0.1}, ""]]}
    {"lattice": {"start": 0, "end": 1, "arcs": [{"from": 0, "to": 1, "text": "i", "score": -0.2}]}}

    Prints one row per path: list (its id, or else its line number), rank, choices, exact, total,
    posterior, log_probability, tokens, oov, status, text, skipped. --json adds the posterior of
    each choice or arc, and the confidence and times of each word.
    """
    _print_rankings(DecodeList, **settings)


def _print_rankings(
    list_type: type[RankList | DecodeList],
    model_path: Path,
    files: Sequence[Path],
    components: dict[str, float] | None,
    weights_path: Path | None,
    file_options: ListFileOptions,
    as_json: bool,
    header: bool | None,
    kaldi_text: bool,
    ctm: bool = False,
    **request: Any,
) -> None:
    """Rank or decode each `list_type` in `files` with the model at `model_path`, and print it.

    `request` has the shared options. The word error rate follows if any list has a reference.
    """
    list_options.check_exclusive_flags(json=as_json, kaldi_text=kaldi_text, ctm=ctm)
    batches = read_list_batches(files or [STANDARD_INPUT], file_options, list_type)
    request = list_options.apply_weights_file(request, weights_path)
    model, is_rank = list_options.load_mixture(model_path, components), list_type is RankList
    if not (is_rank or as_json):  # compute only what is printed
        request |= {"arc_posteriors": False, "word_confidences": ctm}
    batch_method: Callable[..., Any] = model.rank_batch if is_rank else model.decode_batch
    batch_method([], **request)  # rejects invalid options without waiting for input
    table, errors, histories = Table(header), WordErrors(), _Histories(request.get("history"))
    extract_leading_columns = _extract_candidate_columns if is_rank else _extract_path_columns

    def rank_records(records: Sequence[ListRecord]) -> Any:
        lists = histories.resume_documents([record.request for record in records])
        if ctm:  # a list's own option would override the shared one
            lists = [replace(item, word_confidences=None) for item in lists]
        return batch_method(lists, **request)

    for batch in batches:
        for records, batch_result in batch.apply_function(rank_records):
            lists, results = [r.request for r in records.items], label_results(batch_result)
            histories.record_outputs(lists, results)
            labels = [
                str(line_number if result.id is None else result.id)
                for result, line_number in zip(results, records.line_numbers, strict=True)
            ]
            if as_json:
                print_json(map(_add_extra_fields, results, records.items))
            elif kaldi_text:
                print_kaldi_text(zip(labels, map(_get_best_text, results), strict=True))
            elif ctm:
                click.echo("".join(map(_format_best_path, labels, results)), nl=False)
            elif rows := list(chain.from_iterable(result.ranking for result in results)):
                table.write_rows(
                    _build_list_columns(results, labels)
                    | extract_leading_columns(results, rows)
                    | _extract_score_columns(rows, request["details"])
                )
            if any(item.reference is not None for item in lists):
                errors += model.count_word_errors(
                    lists, results, request["score_weights"], request["ignore_tokens"]
                )
    print_word_error_rates(errors)
    if errors.words:
        list_options.print_baseline([list_type], file_options.format)


class _Histories:
    """The history of each document, kept from one batch of lists to the next."""

    def __init__(self, shared_history: str | list[str] | None) -> None:
        self._shared_history = shared_history
        self._texts: dict[Id | None, deque[str]] = {}

    def resume_documents(self, lists: list[RankList | DecodeList]) -> list[RankList | DecodeList]:
        """Return `lists`, with the recorded history set on the first list of each document.

        A list that has its own `history` is unchanged.
        """
        resumed, seen_documents = [], set()
        for item in lists:
            is_first = item.document in self._texts and item.document not in seen_documents
            if is_first and item.history is None:
                item = replace(item, history=list(self._texts[item.document]))
            seen_documents.add(item.document)
            resumed.append(item)
        return resumed

    def record_outputs(
        self, lists: Sequence[RankList | DecodeList], results: Sequence[Any]
    ) -> None:
        """Append the best text of each of `results` to the history of its document in `lists`."""
        for item, result in zip(lists, results, strict=True):
            if item.document is None or not isinstance(item, RankList):
                continue
            if item.history is not None or item.document not in self._texts:
                history = self._shared_history if item.history is None else item.history
                texts = [history] if isinstance(history, str) else history or []
                self._texts[item.document] = deque(texts, MAX_HISTORY_WORDS)
            if text := _get_best_text(result):
                self._texts[item.document].append(text)


def _get_best_text(result: Ranking | Decoding) -> str:
    return result.ranking[0].text if result.ranking else ""


def _format_best_path(label: str, result: Decoding) -> str:
    """Return the CTM lines of the best path of `result`, the utterance `label`."""
    return format_ctm(label, (result.ranking[0].words if result.ranking else None) or [])


def _add_extra_fields(result: Ranking | Decoding, record: ListRecord) -> object:
    """Return `result` merged with the extra fields of `record`; `result` takes precedence."""
    if not (record.extra_fields or record.item_fields):
        return result
    body = msgspec.to_builtins(result)
    if isinstance(result, Ranking):
        entries = [(entry["index"], entry) for entry in body["ranking"]]
    else:
        entries = list(enumerate(body.get("arcs") or chain.from_iterable(body["slots"])))
    for index, entry in entries if record.item_fields else ():
        entry |= {k: v for k, v in record.item_fields[index].items() if k not in entry}
    return body | {k: v for k, v in record.extra_fields.items() if k not in body}


def _build_list_columns(results: Sequence[Ranking | Decoding], list_labels: list[str]) -> Columns:
    """Return the "list" (from `list_labels`) and "rank" columns for each entry of `results`."""
    labels, ranks = list[str](), list[int]()
    for result, label in zip(results, list_labels, strict=True):
        labels += [label] * len(result.ranking)
        ranks += range(1, len(result.ranking) + 1)
    return {"list": labels, "rank": ranks}


def _extract_candidate_columns(_results: Sequence[Any], candidates: Sequence[Any]) -> Columns:
    return extract_columns(candidates, "index", "id")


def _extract_path_columns(results: Sequence[Any], paths: Sequence[Any]) -> Columns:
    return {
        "choices": [",".join(map(str, path.choices)) for path in paths],
        "exact": [result.exact for result in results for _ in result.ranking],
    }


def _extract_score_columns(rows: Sequence[Any], details: bool) -> Columns:
    columns = extract_columns(rows, *SCORE_COLUMNS, "text", *LAST_COLUMNS)
    term_columns: Columns = {
        name: [getattr(row.terms, name, None) for row in rows] for name in TERM_COLUMNS if details
    }
    return {name: columns[name] for name in SCORE_COLUMNS} | term_columns | columns
