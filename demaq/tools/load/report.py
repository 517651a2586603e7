"""The figures of a load test."""

import math
from collections import Counter
from dataclasses import dataclass, field

import msgspec

_BUCKETS_PER_E = 200
"""Neighbouring buckets lie half a percent apart."""
_SHORTEST_SECONDS = 1e-6


class RequestStatistics(msgspec.Struct):
    """The counts of some requests, and the latencies of those that were answered, if any were."""

    sent: int
    answered: int
    failed: int
    unanswered: int
    p50_ms: float | None
    p99_ms: float | None
    max_ms: float | None


class LoadReport(msgspec.Struct):
    """The result of a load test. `--json` prints it, so its fields are public."""

    setup_messages: int
    setup_seconds: float
    seconds: float
    """The time from the first request until the application was drained."""
    throughput: float
    """Requests a second."""
    errors: int
    """The messages that reached `errors`, whether or not their request had been answered."""
    total: RequestStatistics
    kinds: dict[str, RequestStatistics]


@dataclass
class RequestCounter:
    """Counts requests. It keeps a histogram of their times, so that a test of any length fits in memory."""

    sent: int = 0
    failed: int = 0
    buckets: Counter[int] = field(default_factory=Counter)

    def __add__(self, other: "RequestCounter") -> "RequestCounter":
        return RequestCounter(self.sent + other.sent, self.failed + other.failed, self.buckets + other.buckets)

    def answer(self, seconds: float) -> None:
        self.buckets[round(math.log(max(seconds, _SHORTEST_SECONDS)) * _BUCKETS_PER_E)] += 1

    def statistics(self) -> RequestStatistics:
        answered = self.buckets.total()
        times = (self._percentile_ms(percent) for percent in (50, 99, 100))
        return RequestStatistics(self.sent, answered, self.failed, self.sent - answered - self.failed, *times)

    def _percentile_ms(self, percent: int) -> float | None:
        """A percentile by the nearest-rank method."""
        left = math.ceil(self.buckets.total() * percent / 100)
        for bucket, count in sorted(self.buckets.items()):
            left -= count
            if left <= 0:
                return round(math.exp(bucket / _BUCKETS_PER_E) * 1000, 3)
        return None
