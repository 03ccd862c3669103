"""Batches of records, and the attribution of an error to the record that caused it."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from ngramd.errors import DataError, InputError, NgramdWarning
from ngramd.io.text_files import get_display_name

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


class ErrorLog:
    """The invalid records of one file."""

    def __init__(self, path: Path, skip: bool = False, unit: str = "line") -> None:
        """Create the log of `path`. If `skip` is true, errors are counted and not raised.

        `unit` is what record numbers count: "line", "record" or "row".
        """
        self.path, self.skip, self.unit = path, skip, unit
        self.skipped_count, self.first_error = 0, ""

    def report_record(self, line_number: int, error: Exception) -> None:
        """Count the record at `line_number` if `skip` is set, else raise `error` as a DataError."""
        message = f"{get_display_name(self.path)}, {self.unit} {line_number}: {error}"
        if not self.skip:
            raise DataError(message) from error
        self.skipped_count += 1
        self.first_error = self.first_error or message

    def warn_if_skipped(self) -> None:
        """Issue one NgramdWarning with the number of records skipped since the last call."""
        if self.skipped_count:
            message = describe_skipped_records(self.skipped_count, self.first_error)
            warnings.warn(message, NgramdWarning, stacklevel=2)
            self.skipped_count, self.first_error = 0, ""


def describe_skipped_records(skipped_count: int, first_error: str) -> str:
    """Return the warning for `skipped_count` invalid records, quoting `first_error`."""
    noun = "record" if skipped_count == 1 else "records"
    return f"Skipped {skipped_count:,} invalid {noun}, such as {first_error}"


@dataclass(frozen=True)
class Batch(Generic[ItemT]):
    """Consecutive records of one file, with the number of the line on which each starts."""

    errors: ErrorLog
    line_numbers: Sequence[int]
    items: Sequence[ItemT]

    def replace_items(self, items: Sequence[ResultT]) -> "Batch[ResultT]":
        """Return a batch with the same line numbers and one of `items` for each."""
        return Batch(self.errors, self.line_numbers, items)

    def apply_function(
        self, function: Callable[[Sequence[Any]], ResultT]
    ) -> Iterator[tuple["Batch[ItemT]", ResultT]]:
        """Yield this batch and `function(items)`.

        If `function` raises InputError, the batch is bisected: each valid slice is yielded with
        its result, in order, and each invalid record is reported to `errors`.
        """
        try:
            result = function(self.items)
        except InputError as error:
            function(self.items[:0])  # raises if an option is invalid, and not a record
            if len(self.items) == 1:
                self.errors.report_record(self.line_numbers[0], error)
                return
        else:
            yield self, result
            return
        middle = len(self.items) // 2
        for half in slice(middle), slice(middle, None):
            batch = Batch(self.errors, self.line_numbers[half], self.items[half])
            yield from batch.apply_function(function)
