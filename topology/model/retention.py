"""How long a queue's `retain` keeps a message."""

import calendar
from typing import NamedTuple

from elementpath.datatypes import Duration

from topology.units import DAY, SECOND, as_datetime

_LONGEST = 1000 * 366 * DAY


class Retention(NamedTuple):
    months: int
    microseconds: int

    @classmethod
    def parse(cls, text: str) -> "Retention":
        """Reads an `xs:duration`; raises `ValueError`."""
        duration = Duration.fromstring(text.strip())
        retention = cls(duration.months, int(duration.seconds * SECOND))
        if not 0 < retention.at_most <= _LONGEST:
            raise ValueError(text)
        return retention

    @property
    def at_most(self) -> int:
        return self.months * 31 * DAY + self.microseconds

    def expiry(self, time: int) -> int:
        """When a message with this timestamp leaves the history."""
        if self.months:
            start = as_datetime(time)
            year, month = divmod(start.year * 12 + start.month - 1 + self.months, 12)
            day = min(start.day, calendar.monthrange(year, month + 1)[1])
            time += (start.replace(year, month + 1, day) - start).days * DAY
        return time + self.microseconds
