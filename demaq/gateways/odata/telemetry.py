"""The metrics of services. Requests are counted in plain numbers, which cost a look-up less than locks do."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0)
_FAILURES = {500: "failed", 503: "unavailable"}


class RequestCounts:
    """Counts the requests to one service. Only the event loop changes it."""

    def __init__(self) -> None:
        self.outcomes = dict.fromkeys(("answered", "refused", *_FAILURES.values()), 0)
        self.buckets = [0] * (len(_BOUNDS) + 1)
        self.seconds = 0.0

    def count(self, status: int, seconds: float) -> None:
        self.outcomes["answered" if status < 400 else _FAILURES.get(status, "refused")] += 1
        self.buckets[bisect_left(_BOUNDS, seconds)] += 1
        self.seconds += seconds


class ServiceMetrics(Collector):
    """Exports the counts of a gateway's services, the lag of its replica, and the snapshots that links hold."""

    def __init__(self, counts: Mapping[str, RequestCounts], lag: Callable[[], int], held: Callable[[], int]) -> None:
        self._counts = counts
        self._lag = lag
        self._held = held

    def describe(self) -> list[Metric]:
        """Claims no names, so the gateways of several applications can run in one process."""
        return []

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("demaq_odata_requests", "Requests to a service.", labels=["service", "outcome"])
        times = HistogramMetricFamily(
            "demaq_odata_request_duration_seconds", "How long a service takes to answer.", labels=["service"]
        )
        for service, counts in self._counts.items():
            for outcome, count in counts.outcomes.items():
                requests.add_metric([service, outcome], count)
            buckets = zip((*map(str, _BOUNDS), "+Inf"), accumulate(counts.buckets), strict=True)
            times.add_metric([service], list(buckets), counts.seconds)
        yield requests
        yield times
        yield GaugeMetricFamily("demaq_odata_held_snapshots", "Snapshots that next links hold.", self._held())
        yield GaugeMetricFamily("demaq_replica_lag_records", "Records that the replica has yet to apply.", self._lag())
