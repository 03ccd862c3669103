"""ESPnet's n-best output: `{rank}best_recog/text` and `score`, below each job's directory."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ngramd.errors import DataError
from ngramd.formats.recognizers.base import (
    ListRecord,
    Table,
    find_file,
    parse_in_batches,
    parse_score,
    sort_paths_naturally,
)
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.schema.requests import CandidateItem, RankList

_RANK_DIRECTORY = re.compile(r"\d+best_recog")
_TENSOR = re.compile(r"tensor\(([^,)]*)[^)]*\)")  # ESPnet writes `str` of a PyTorch scalar


def read_nbest(path: Path, skip: bool) -> Iterator[Batch[ListRecord]]:
    """Yield the lists of every job below the directory `path`. Scores are natural logs."""
    jobs: dict[Path, list[Path]] = {}
    for directory in sort_paths_naturally(path.rglob("*best_recog")):
        if _RANK_DIRECTORY.fullmatch(directory.name):
            jobs.setdefault(directory.parent, []).append(directory)
    if not jobs:
        raise DataError(
            f"{path} has no directory called 1best_recog below it. Pass ESPnet's decode "
            "directory, which has logdir/output.1/1best_recog."
        )
    for directories in jobs.values():
        tables = _read_job(directories)
        best_texts = tables[0][0]
        sources = ((row.line_number, key) for key, row in best_texts.items())
        errors = ErrorLog(best_texts.path, skip)
        yield from parse_in_batches(errors, sources, partial(_parse_list, tables))


def _read_job(directories: Sequence[Path]) -> list[tuple[Table, Table]]:
    """Return the texts and the scores in each of `directories`, which are one job's ranks.

    Raise DataError if a file lacks an utterance that the other files imply.
    """
    if directories[0].name != "1best_recog":
        raise DataError(f"{directories[0].parent} has no directory 1best_recog. Is it complete?")
    tables: list[tuple[Table, Table]] = []
    for directory in directories:
        texts, scores = _read_table(directory, "text"), _read_table(directory, "score")
        scores.check_keys_are_in(texts, texts.path)
        if tables:
            previous_texts = tables[-1][0]
            texts.check_keys_are_in(previous_texts, previous_texts.path)
        tables.append((texts, scores))
    return tables


def _read_table(directory: Path, name: str) -> Table:
    if (path := find_file(directory, [name])) is None:
        raise DataError(f"{directory} has no file called {name}. Is it complete?")
    return Table(path)


def _parse_list(tables: Sequence[tuple[Table, Table]], key: str) -> ListRecord:
    """Return the list of the utterance `key` from `tables`, a (texts, scores) pair per rank.

    Ranks whose texts lack `key` are omitted.
    """
    candidates: list[str | CandidateItem] = [
        CandidateItem(texts[key].value, scores.parse_value(key, _parse_tensor))
        for texts, scores in tables
        if key in texts
    ]
    return ListRecord(RankList(candidates, id=key))


def _parse_tensor(text: str) -> float:
    match = _TENSOR.fullmatch(text)
    return parse_score(match[1] if match else text)
