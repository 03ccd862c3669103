"""Prometheus metrics, summed over the workers.

Every series is known at start-up, so each is a column of a table in shared memory that has one row
per worker. Counting is an addition without a lock, whereas the client library's labelled calls
would take a quarter of a small request's time. Counts are exact, and survive a killed worker.
"""

import itertools
import mmap
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any, get_args

import numpy as np
from flask import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from ngramd.api.registry import ModelRegistry
from ngramd.api.usage import MIXTURE_NAME, Usage
from ngramd.cache.cached_model import CacheStatus
from ngramd.server.reloader import SwapResult

# Any other status is counted as the first of its class, such as 400 for 418.
STATUSES = (
    *(200, 300, 304, 400, 401, 403, 404, 405, 408),
    *(413, 414, 415, 422, 431, 499, 500, 501, 503),
)
BUCKETS_S = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
CELL_BYTES = 8


class Metrics:
    """The metric values shared by the worker processes.

    It is constructed before the fork. Each cell has one writer: a worker's loop or its reloader.
    """

    def __init__(self, routes: Iterable[str], registry: ModelRegistry, row_count: int) -> None:
        self._registry = registry
        routes, model_names = list(routes), list(registry.infos)
        columns = itertools.count()

        def allocate_columns(names: Iterable[str], labels: Iterable[Any]) -> dict[str, Any]:
            return {name: {label: next(columns) for label in labels} for name in names}

        self._request_columns = allocate_columns(routes, STATUSES)
        self._cache_columns = allocate_columns(routes, get_args(CacheStatus))
        self._swap_columns = allocate_columns(model_names, get_args(SwapResult))
        self._token_columns = allocate_columns([*model_names, MIXTURE_NAME], ["tokens", "oov"])
        # For each route: the sum of the durations, then the buckets including +Inf.
        self._duration_columns = {
            route: list(itertools.islice(columns, len(BUCKETS_S) + 2)) for route in routes
        }
        shared_memory = mmap.mmap(-1, row_count * next(columns) * CELL_BYTES)
        self._table = np.frombuffer(shared_memory).reshape(row_count, -1)

    def select_row(self, index: int) -> None:
        """Make this process write its counters to row `index`, modulo the row count."""
        self._row: Any = self._table[index % len(self._table)].data  # faster to index than an array

    def count_request(self, route: str, status: int, duration_s: float) -> None:
        row, by_status = self._row, self._request_columns[route]
        row[by_status[status if status in by_status else status // 100 * 100]] += 1
        histogram = self._duration_columns[route]
        row[histogram[0]] += duration_s
        row[histogram[1 + bisect_left(BUCKETS_S, duration_s)]] += 1

    def count_usage(self, route: str, usage: Usage) -> None:
        row, columns = self._row, self._token_columns[usage.model_name]
        row[columns["tokens"]] += usage.token_count
        row[columns["oov"]] += usage.oov_count
        row[self._cache_columns[route][usage.cache_status]] += 1

    def count_swap(self, model_name: str, result: SwapResult) -> None:
        self._row[self._swap_columns[model_name][result]] += 1

    def render_response(self) -> Response:
        return Response(generate_latest(self), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    def collect(self) -> Iterator[Metric]:
        """Yield every metric family. This is the collector interface of `prometheus_client`."""
        totals: list[float] = self._table.sum(axis=0).tolist()
        for name, description, labels, columns in (
            ("requests", "Requests by status.", ["route", "status"], self._request_columns),
            ("cache_requests", "Responses by X-Cache.", ["route", "result"], self._cache_columns),
            ("model_swaps", "Files loaded by workers.", ["model", "result"], self._swap_columns),
        ):
            counter = CounterMetricFamily(f"ngramd_{name}", description, labels=labels)
            for first_label, group in columns.items():
                # All of a route's series appear on its first use, so that rate() sees each start.
                if name == "model_swaps" or any(totals[column] for column in group.values()):
                    for second_label, column in group.items():
                        counter.add_metric([first_label, str(second_label)], totals[column])
            yield counter
        yield self._build_histogram(totals)
        for name, description, label in (
            ("tokens", "Tokens scored.", "tokens"),
            ("oov_tokens", "Unknown words among the tokens scored.", "oov"),
        ):
            counter = CounterMetricFamily(f"ngramd_{name}", description, labels=["model"])
            for model_name, group in self._token_columns.items():
                counter.add_metric([model_name], totals[group[label]])
            yield counter
        info = GaugeMetricFamily(
            "ngramd_model_info", "The files being served.", labels=["model", "fingerprint"]
        )
        for model in self._registry.infos.values():
            info.add_metric([model.name, model.fingerprint], 1)
        yield info

    def _build_histogram(self, totals: list[float]) -> Metric:
        histogram = HistogramMetricFamily(
            "ngramd_request_duration_seconds",
            "The time from a request's headers to its response.",
            labels=["route"],
        )
        bounds = [*(str(float(bound)) for bound in BUCKETS_S), "+Inf"]
        for route, (sum_column, *bucket_columns) in self._duration_columns.items():
            counts = list(itertools.accumulate(totals[column] for column in bucket_columns))
            if counts[-1]:
                buckets = list(zip(bounds, counts, strict=True))
                histogram.add_metric([route], buckets, totals[sum_column])
        return histogram
