"""Figures on requests and lists for Prometheus, in memory that the workers share."""

import threading
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

_ROUTES = "recommend predict similar audience explain match items events users other".split()  # noqa: SIM905
_PLACES = {route: place for place, route in enumerate(_ROUTES)}
_BOUNDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0]
_STATUSES = ["2xx", "3xx", "4xx", "5xx"]
_WIDTH = len(_STATUSES) + len(_BOUNDS) + 2  # a route's statuses, its buckets with +Inf, and its seconds

_LIST_COUNTERS = {
    "lists": "Lists given.",
    "list_rows": "Rows in those lists.",
    "fallback_rows": "Rows that came from a fallback.",
    "unknown_user_lists": "Lists for a user of whom nothing is known.",
    "short_lists": "Lists with fewer rows than were asked for.",
}
_SHARES = {
    "fallback_share": ("fallback_rows", "list_rows"),
    "unknown_user_share": ("unknown_user_lists", "lists"),
    "short_list_share": ("short_lists", "lists"),
}
_RECENT_LISTS = 1000  # a share is over about this many of each worker's latest lists

# A worker's numbers are those of the routes, then the lists' totals, then the same for recent lists.
_TOTALS = len(_ROUTES) * _WIDTH
_RECENT = _TOTALS + len(_LIST_COUNTERS)
NUMBERS_PER_WORKER = _RECENT + len(_LIST_COUNTERS)


class Metrics:
    """Each worker writes only its own part of `shared`, so workers never wait for each other."""

    def __init__(self, shared: Any, worker: int) -> None:
        self._shared = memoryview(shared).cast("B").cast("d")  # which is quicker to index than ctypes is
        self._start = worker * NUMBERS_PER_WORKER
        self._counting_lists = threading.Lock()
        self._gauges: Mapping[str, tuple[str, float]] = {}

    def count(self, path: str, status: int, seconds: float) -> None:
        """Count one request. Call it on the event loop."""
        row = self._start + _WIDTH * _PLACES.get(path[1:].partition("/")[0], _PLACES["other"])
        self._shared[row + status // 100 - 2] += 1
        self._shared[row + len(_STATUSES) + bisect_left(_BOUNDS, seconds)] += 1
        self._shared[row + _WIDTH - 1] += seconds

    def count_list(self, *, rows: int, fallback_rows: int, unknown_user: bool, short: bool) -> None:
        """Count one list, from any thread."""
        shared, totals, recent = self._shared, self._start + _TOTALS, self._start + _RECENT
        with self._counting_lists:
            for place, amount in enumerate((1, rows, fallback_rows, unknown_user, short)):
                shared[totals + place] += amount
                shared[recent + place] += amount - shared[recent + place] / _RECENT_LISTS

    def text(self, gauges: Mapping[str, tuple[str, float]]) -> bytes:
        """`gauges` gives each name its description and its value."""
        self._gauges = gauges
        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        numbers = np.asarray(self._shared).reshape(-1, NUMBERS_PER_WORKER).sum(axis=0)
        requests = CounterMetricFamily("simfuse_requests", "Requests answered.", labels=["route", "status"])
        times = HistogramMetricFamily("simfuse_request_seconds", "Time to answer.", labels=["route"])
        for route, row in zip(_ROUTES, numbers[:_TOTALS].reshape(-1, _WIDTH), strict=True):
            for status, count in zip(_STATUSES, row, strict=False):
                requests.add_metric([route, status], count)
            buckets = zip([*map(str, _BOUNDS), "+Inf"], row[len(_STATUSES) : -1].cumsum(), strict=True)
            times.add_metric([route], list(buckets), row[-1])
        yield from (requests, times)
        for (name, description), total in zip(_LIST_COUNTERS.items(), numbers[_TOTALS:_RECENT], strict=True):
            yield CounterMetricFamily(f"simfuse_{name}", description, total)
        recent = dict(zip(_LIST_COUNTERS, numbers[_RECENT:], strict=True))
        for name, (part, whole) in _SHARES.items():
            share = recent[part] / recent[whole] if recent[whole] else 0
            yield GaugeMetricFamily(f"simfuse_{name}", f"{part} over {whole}, among recent lists.", share)
        for name, (description, value) in self._gauges.items():
            yield GaugeMetricFamily(f"simfuse_{name}", description, value)
