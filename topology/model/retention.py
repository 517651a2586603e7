"""The retention period of a queue."""

from typing import NamedTuple

from dqlang.xdm.temporal import DateTime
from topology.durations import longest_length, parse_duration


class Retention(NamedTuple):
    """A retention is how long a queue's `retain` keeps a message. Its fields are stored in outlines."""

    months: int
    microseconds: int

    @classmethod
    def parse(cls, text: str) -> "Retention":
        """Reads an `xs:duration`. Raises `ValueError`."""
        return cls(*parse_duration(text))

    @property
    def at_most(self) -> int:
        return longest_length(*self)

    def expiry(self, time: int) -> int:
        """The time at which a message with this timestamp leaves the history."""
        if self.months:
            time = DateTime(time * 1000, 0).plus_months(self.months).local // 1000
        return time + self.microseconds
