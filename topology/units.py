"""Units of time and size. A time is a number of microseconds since 1970."""

import re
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


def as_time(moment: datetime) -> int:
    return (moment - _START_OF_1970) // timedelta(microseconds=1)


def parse_datetime(text: str) -> datetime:
    """Reads ISO 8601 into UTC, which is also the default zone. A date means its start. Raises `ValueError`."""
    # Python would take the offset of a date for a time of day.
    text = re.sub(r"^([\d-]{10})(?=Z$|[+-]\d\d:\d\d$)", r"\1T00:00", text.strip().upper())
    moment = datetime.fromisoformat(text)
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError as error:
        raise ValueError(text) from error
