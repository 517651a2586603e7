"""What a load test has measured."""

import math
from collections import Counter
from dataclasses import dataclass, field

import msgspec

_BUCKETS_PER_E = 200
"""Neighbouring buckets lie half a percent apart."""
_SHORTEST_SECONDS = 1e-6


class Figures(msgspec.Struct):
    """The times are those of the answered requests, and absent if there is none."""

    sent: int
    answered: int
    failed: int
    unanswered: int
    p50_ms: float | None
    p99_ms: float | None
    max_ms: float | None


class Report(msgspec.Struct):
    setup_messages: int
    setup_seconds: float
    seconds: float
    """From the first request until the application was drained."""
    throughput: float
    """Requests a second."""
    errors: int
    """The messages that reached `errors`, whether or not their request had been answered."""
    total: Figures
    kinds: dict[str, Figures]


@dataclass
class Tally:
    """Counts requests. It keeps a histogram of their times, so that a test of any length fits in memory."""

    sent: int = 0
    failed: int = 0
    buckets: Counter[int] = field(default_factory=Counter)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.sent + other.sent, self.failed + other.failed, self.buckets + other.buckets)

    def answer(self, seconds: float) -> None:
        self.buckets[round(math.log(max(seconds, _SHORTEST_SECONDS)) * _BUCKETS_PER_E)] += 1

    def figures(self) -> Figures:
        answered = self.buckets.total()
        times = (self._percentile_ms(percent) for percent in (50, 99, 100))
        return Figures(self.sent, answered, self.failed, self.sent - answered - self.failed, *times)

    def _percentile_ms(self, percent: int) -> float | None:
        """By nearest rank."""
        left = math.ceil(self.buckets.total() * percent / 100)
        for bucket, count in sorted(self.buckets.items()):
            left -= count
            if left <= 0:
                return round(math.exp(bucket / _BUCKETS_PER_E) * 1000, 3)
        return None
