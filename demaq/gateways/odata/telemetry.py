"""The metrics of services."""

from collections.abc import Callable

from prometheus_client import Counter, Gauge, Histogram

_requests = Counter("demaq_odata_requests", "Requests to a service.", ["service", "outcome"])
_request_time = Histogram("demaq_odata_request_duration_seconds", "How long a service takes to answer.", ["service"])
_held_snapshots = Gauge("demaq_odata_held_snapshots", "Snapshots that next links hold.")
_replica_lag = Gauge("demaq_replica_lag_records", "Records of the rows topic that the replica has yet to apply.")


class ServiceMetrics:
    """Counts the requests to one service. Every series starts at zero, so the first failure is an increase."""

    def __init__(self, service: str) -> None:
        self._answered = _requests.labels(service, "answered")
        self._refused = _requests.labels(service, "refused")
        self._unavailable = _requests.labels(service, "unavailable")
        self._failed = _requests.labels(service, "failed")
        self._time = _request_time.labels(service)

    def count(self, status: int, seconds: float) -> None:
        if status < 400:
            self._answered.inc()
        else:
            {500: self._failed, 503: self._unavailable}.get(status, self._refused).inc()
        self._time.observe(seconds)


def watch_tables(replica_lag: Callable[[], int], held_snapshots: Callable[[], int]) -> None:
    _replica_lag.set_function(replica_lag)
    _held_snapshots.set_function(held_snapshots)
