"""Reads the durations that settings give, such as a retention period or a time-out."""

from dqlang.errors import XQueryError
from dqlang.xdm.temporal import Duration
from topology.units import DAY, SECOND

_LONGEST = 1000 * 366 * DAY


def parse_duration(text: str) -> tuple[int, int]:
    """Reads a positive `xs:duration` of up to 1000 years as months and microseconds. Raises `ValueError`."""
    try:
        duration = Duration.parse(text.strip())
    except XQueryError:
        raise ValueError(text) from None
    months, microseconds = duration.months, round(duration.nanoseconds, -3) // 1000
    if not 0 < longest_length(months, microseconds) <= _LONGEST:
        raise ValueError(text)
    return months, microseconds


def longest_length(months: int, microseconds: int) -> int:
    """The most microseconds that a duration can last, which is with months of 31 days."""
    return months * 31 * DAY + microseconds


def parse_seconds(text: str) -> float:
    """Reads a time-out, which is an `xs:duration` or a number of seconds. Raises `ValueError`."""
    return longest_length(*parse_duration(text if text.startswith("P") else f"PT{text}S")) / SECOND
