"""Request counts and times for Prometheus, in memory that the workers share."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

_ROUTES = ["recommend", "predict", "similar", "explain", "match", "items", "events", "users", "other"]
_PLACES = {route: place for place, route in enumerate(_ROUTES)}
_BOUNDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0]
_STATUSES = ["2xx", "3xx", "4xx", "5xx"]
_WIDTH = len(_STATUSES) + len(_BOUNDS) + 2  # a route's statuses, its buckets with +Inf, and its seconds

NUMBERS_PER_WORKER = len(_ROUTES) * _WIDTH


class Metrics:
    """Each worker's event loop writes only its own part of `shared`, so there is no lock."""

    def __init__(self, shared: Any, worker: int) -> None:
        self._shared, self._start = shared, worker * NUMBERS_PER_WORKER
        self._gauges: Mapping[str, tuple[str, float]] = {}

    def count(self, path: str, status: int, seconds: float) -> None:
        row = self._start + _WIDTH * _PLACES.get(path[1:].partition("/")[0], len(_ROUTES) - 1)
        self._shared[row + status // 100 - 2] += 1
        self._shared[row + len(_STATUSES) + bisect_left(_BOUNDS, seconds)] += 1
        self._shared[row + _WIDTH - 1] += seconds

    def text(self, gauges: Mapping[str, tuple[str, float]]) -> bytes:
        """`gauges` gives each name its description and its value."""
        self._gauges = gauges
        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        table = np.frombuffer(self._shared).reshape(-1, len(_ROUTES), _WIDTH).sum(axis=0)
        requests = CounterMetricFamily("simfuse_requests", "Requests answered.", labels=["route", "status"])
        times = HistogramMetricFamily("simfuse_request_seconds", "Time to answer.", labels=["route"])
        for route, row in zip(_ROUTES, table, strict=True):
            for status, count in zip(_STATUSES, row, strict=False):
                requests.add_metric([route, status], count)
            buckets = zip([*map(str, _BOUNDS), "+Inf"], row[len(_STATUSES) : -1].cumsum(), strict=True)
            times.add_metric([route], list(buckets), row[-1])
        yield from (requests, times)
        for name, (description, value) in self._gauges.items():
            yield GaugeMetricFamily(f"simfuse_{name}", description, value)
