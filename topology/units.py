"""Units of time and size. A time is a number of microseconds since 1970."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from time import time_ns

SECOND = 1_000_000
DAY = 86_400 * SECOND
MEBIBYTE = 1024 * 1024
_START_OF_1970 = datetime(1970, 1, 1, tzinfo=UTC)

Clock = Callable[[], int]


def wall_clock() -> int:
    return time_ns() // 1000


def as_datetime(time: int) -> datetime:
    return _START_OF_1970 + timedelta(microseconds=time)
