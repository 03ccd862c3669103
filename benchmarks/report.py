"""The rows that a benchmark reports, and their Markdown form."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

import click

HEADINGS = ("Measurement", "Unit", "ngramd", "Baseline", "Its value", "Speedup", "Target", "Met")
SIGNIFICANT_DIGITS = 3
NGRAMD = "ngramd"  # the name of the implementation that is compared with the baselines


class BenchmarkError(click.ClickException):
    """A step failed, or the implementations' results differ, so a measurement is invalid."""


@dataclass(frozen=True)
class Row:
    """One measurement. `name` and `baseline` identify it across runs."""

    name: str
    unit: str
    value: float
    baseline: str = ""
    baseline_value: float | None = None
    decimals: int | None = None  # None: SIGNIFICANT_DIGITS
    speedups: Sequence[float] = ()  # by round
    target: str = ""
    met: bool | None = None

    def require_below(self, limit: float) -> "Row":
        """Return this row with the target that `value` is at most `limit`."""
        return replace(self, target=f"at most {limit:g}", met=bool(self.value <= limit))

    def require_above(self, limit: float) -> "Row":
        """Return this row with the target that `value` is at least `limit`."""
        return replace(self, target=f"at least {limit:g}", met=bool(self.value >= limit))

    def require_equal(self) -> "Row":
        """Return this row with the target that both values are equal as printed."""
        met = self.format_value(self.value) == self.format_value(self.baseline_value)
        return replace(self, target="equal", met=met)

    def require_speedup(self, speedup: float | None) -> "Row":
        """Return this row with the target that its median speedup is at least `speedup`."""
        if speedup is None or not self.speedups:
            return self
        return replace(self, target=f"{speedup:g}x", met=bool(median(self.speedups) >= speedup))

    def format_value(self, value: float | None) -> str:
        """Return `value` with this row's precision, or "" for None."""
        if value is None:
            return ""
        decimals = self.decimals
        if decimals is None:
            is_whole = isinstance(value, int) or not value or not math.isfinite(value)
            exponent = SIGNIFICANT_DIGITS if is_whole else math.floor(math.log10(abs(value)))
            decimals = max(SIGNIFICANT_DIGITS - 1 - exponent, 0)
        return f"{value:,.{decimals}f}"

    def format_markdown(self) -> str:
        """Return this row as a line of a table with HEADINGS."""
        speedup = f"{median(self.speedups):.2f}x" if self.speedups else ""
        if len(self.speedups) > 1:
            speedup += f" ({min(self.speedups):.2f} to {max(self.speedups):.2f})"
        value, baseline_value = map(self.format_value, (self.value, self.baseline_value))
        met = {True: "yes", False: "**no**", None: ""}[self.met]
        return _format_line(
            [self.name, self.unit, value, self.baseline, baseline_value, speedup, self.target, met]
        )


def compare_rates(name: str, unit: str, rates: Mapping[str, Sequence[float]]) -> Row:
    """Return the median of `rates[NGRAMD]`, against the fastest other implementation in `rates`."""
    baseline = max(rates.keys() - {NGRAMD}, key=lambda key: median(rates[key]))
    speedups = [a / b for a, b in zip(rates[NGRAMD], rates[baseline], strict=True)]
    value, baseline_value = median(rates[NGRAMD]), median(rates[baseline])
    return Row(name, unit, value, baseline, baseline_value, speedups=speedups)


def compare_durations(
    name: str, unit: str, durations: Mapping[str, Sequence[float]], baseline: str
) -> Row:
    """Return the median of `durations[NGRAMD]`, against `baseline` if `durations` has it."""
    value = median(durations[NGRAMD])
    if baseline not in durations:
        return Row(name, unit, value)
    speedups = [b / a for a, b in zip(durations[NGRAMD], durations[baseline], strict=True)]
    return Row(name, unit, value, baseline, median(durations[baseline]), speedups=speedups)


def format_table_header() -> str:
    """Return the first two lines of the Markdown table."""
    return f"{_format_line(HEADINGS)}\n{_format_line(['---'] * len(HEADINGS))}"


def log_progress(message: str) -> None:
    """Print `message` to standard error, so that standard output has only the table."""
    click.echo(message, err=True)


def _format_line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
