"""The perplexity and unknown-token rate of each record, in memory and in a score file."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from ngramd.common.arrays import Float64Array
from ngramd.filtering.text_scorer import TextScorer
from ngramd.formats.records.base import RecordFile
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.scoring.perplexity import TextStatistics

# Scores are float64[records, 2]. Both columns are NaN for a record that has no perplexity.
PERPLEXITY, OOV_RATE = 0, 1
INVALID = -1.0  # in both columns, for an invalid record
NO_RECORD = -2.0  # in both columns, for an empty row or a repeated header of a table
BYTES_PER_RECORD = 16
RECORDS_PER_READ = 1 << 18


def score_rows(
    score_texts: TextScorer, file: RecordFile[Any], rows: Batch[Any]
) -> tuple[Float64Array, str]:
    """Return the scores of `rows` of `file` under `score_texts`, and the first error or ""."""

    def compute_statistics(some_rows: Sequence[Any]) -> TextStatistics:
        records = file.parse_rows(some_rows)
        texts = records if file.format == "text" else [record.text for record in records]
        return score_texts(texts)

    errors = ErrorLog(rows.errors.path, rows.errors.skip, rows.errors.unit)  # one per thread
    records = file.select_records(rows)
    batch, line_numbers = Batch(errors, records.line_numbers, records.items), rows.line_numbers

    def find_indices(some_rows: Batch[Any]) -> Any:
        if len(some_rows.items) == len(line_numbers):
            return slice(None)
        return [bisect_left(line_numbers, number) for number in some_rows.line_numbers]

    scores = np.full((len(rows.items), 2), NO_RECORD)
    scores[find_indices(batch)] = INVALID
    for valid_rows, statistics in batch.apply_function(compute_statistics) if batch.items else ():
        indices = find_indices(valid_rows)
        with np.errstate(all="ignore"):
            scores[indices, PERPLEXITY] = np.exp(-statistics.log_probs / statistics.token_counts)
            scores[indices, OOV_RATE] = statistics.oov_counts / statistics.token_counts
    return scores, errors.first_error


def read_scores(stream: IO[bytes], record_count: int) -> Float64Array:
    """Return the next `record_count` scores of the score file `stream`, or fewer at its end."""
    return np.frombuffer(stream.read(record_count * BYTES_PER_RECORD), np.float64).reshape(-1, 2)


def read_perplexities(path: Path) -> Iterator[Float64Array]:
    """Yield the perplexities in the score file `path`, RECORDS_PER_READ at a time."""
    with path.open("rb") as stream:
        while len(scores := read_scores(stream, RECORDS_PER_READ)):
            yield np.ascontiguousarray(scores[:, PERPLEXITY])
