"""Dates, times and durations, to the nanosecond, on the proleptic Gregorian calendar with a year zero."""

import re
from datetime import date
from decimal import Decimal
from functools import cache
from typing import ClassVar, NamedTuple, Self

from dqlang.errors import XQueryError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MAX_YEAR = 999_999_999
MAX_TIMEZONE = 14 * 60

_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097  # The calendar repeats, which lets `datetime.date` serve any year.
_EPOCH = date(1970, 1, 1).toordinal()
_MAX_MONTHS = 2**63 - 1
_MAX_NANOSECONDS = 2**63 * SECOND
_MAX_FIELD_DIGITS = 30


def days_since_epoch(year: int, month: int, day: int) -> int:
    """The number of a day, 1970-01-01 being 0. Raises ValueError if there is no such day."""
    cycles, year_in_cycle = divmod(year - 1, _CYCLE_YEARS)
    return cycles * _CYCLE_DAYS + date(year_in_cycle + 1, month, day).toordinal() - _EPOCH


def calendar_day(days: int) -> tuple[int, date]:
    """The year of a numbered day, and the same day in the calendar's first cycle, which has the same weekday."""
    cycles, day_in_cycle = divmod(days + _EPOCH - 1, _CYCLE_DAYS)
    day = date.fromordinal(day_in_cycle + 1)
    return cycles * _CYCLE_YEARS + day.year, day


_EARLIEST = days_since_epoch(-MAX_YEAR, 1, 1) * DAY
_LATEST = days_since_epoch(MAX_YEAR + 1, 1, 1) * DAY


def _nanoseconds(fraction: str | None) -> int:
    return int(fraction[:9].ljust(9, "0")) if fraction else 0


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".rstrip("0") if nanoseconds else ""


def as_seconds(nanoseconds: int) -> Decimal:
    return Decimal(f"{nanoseconds}E-9")


class Fields(NamedTuple):
    """The components of a date and time. The defaults fill in what a type lacks, as in F&O 9.4."""

    year: int = 1972
    month: int = 1
    day: int = 1
    hour: int = 0
    minute: int = 0
    second: int = 0
    nanosecond: int = 0


_FIELD_PATTERNS = {
    "year": "(?P<year>-?(?:[1-9][0-9]{4,}|[0-9]{4}))",
    "month": "(?P<month>[0-9]{2})",
    "day": "(?P<day>[0-9]{2})",
    "time": r"(?P<hour>[0-9]{2}):(?P<minute>[0-5][0-9]):(?P<second>[0-5][0-9])(?:\.(?P<fraction>[0-9]+))?",
}
_TIMEZONE_PATTERN = "(?P<timezone>Z|[+-](?:(?:0[0-9]|1[0-3]):[0-5][0-9]|14:00))?"


@cache
def _layout_pattern(layout: str) -> re.Pattern[str]:
    return re.compile(layout.format_map(_FIELD_PATTERNS) + _TIMEZONE_PATTERN)


class Moment:
    """A value of any date or time type.

    `local` counts nanoseconds from 1970 on the value's own clock; `timezone` is in minutes east of UTC.
    """

    __slots__ = ("local", "timezone")
    layout: ClassVar[str]

    def __init__(self, local: int, timezone: int | None) -> None:
        if not _EARLIEST <= local < _LATEST:
            raise _year_overflow()
        self.local = local
        self.timezone = timezone

    @classmethod
    def of(cls, fields: Fields, timezone: int | None) -> Self:
        """Raises ValueError if the fields name no day."""
        year, month, day, hour, minute, second, nanosecond = fields
        time = hour * HOUR + minute * MINUTE + second * SECOND + nanosecond
        return cls(days_since_epoch(year, month, day) * DAY + time, timezone)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError if `text` is no lexical form of this type."""
        match = _layout_pattern(cls.layout).fullmatch(text)
        if match is None:
            raise ValueError(text)
        parts = match.groupdict()
        zone, fraction = parts.pop("timezone"), parts.pop("fraction", None)
        if len(parts.get("year", "")) > _MAX_FIELD_DIGITS:
            raise _year_overflow()
        fields = Fields(**{name: int(digits) for name, digits in parts.items()}, nanosecond=_nanoseconds(fraction))
        if fields.hour > 23 and fields[3:] != (24, 0, 0, 0):
            raise ValueError(text)
        return cls.of(fields, _parse_timezone(zone))

    @classmethod
    def part_of(cls, moment: "Moment") -> Self:
        """The components of `moment` that this type has."""
        fields = moment.fields
        kept = {name: getattr(fields, name) for name in ("year", "month", "day") if name in cls.layout}
        time = moment.local % DAY if "time" in cls.layout else 0
        return cls(cls.of(Fields(**kept), None).local + time, moment.timezone)

    @property
    def instant(self) -> int:
        """Nanoseconds since 1970 in UTC, which is the implicit timezone."""
        return self.local - self.timezone * MINUTE if self.timezone else self.local

    @property
    def fields(self) -> Fields:
        days, time = divmod(self.local, DAY)
        year, day = calendar_day(days)
        seconds, nanosecond = divmod(time, SECOND)
        return Fields(year, day.month, day.day, seconds // 3600, seconds // 60 % 60, seconds % 60, nanosecond)

    def plus_months(self, months: int) -> Self:
        """A day that the new month lacks becomes its last."""
        fields = self.fields
        year, month = divmod(fields.year * 12 + fields.month - 1 + months, 12)
        first = days_since_epoch(year, month + 1, 1)
        next_first = days_since_epoch(year + month // 11, (month + 1) % 12 + 1, 1)
        return type(self)(min(first + fields.day - 1, next_first - 1) * DAY + self.local % DAY, self.timezone)

    def __str__(self) -> str:
        year, month, day, hour, minute, second, nanosecond = self.fields
        return self.layout.format(
            year=f"{year:04}" if year >= 0 else f"{year:05}",
            month=f"{month:02}",
            day=f"{day:02}",
            time=f"{hour:02}:{minute:02}:{second:02}{_fraction(nanosecond)}",
        ) + _format_timezone(self.timezone)

    def __repr__(self) -> str:
        return f"{type(self).__name__}.parse({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Moment) and self.layout == other.layout and self.instant == other.instant

    def __hash__(self) -> int:
        return hash(self.instant)


def _year_overflow() -> XQueryError:
    return XQueryError("FODT0001", f"a year must lie between -{MAX_YEAR} and {MAX_YEAR}")


def _parse_timezone(text: str | None) -> int | None:
    if text is None:
        return None
    return 0 if text == "Z" else int(text[:3]) * 60 + int(text[0] + text[4:])


def _format_timezone(minutes: int | None) -> str:
    if minutes is None:
        return ""
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else "Z"


class DateTime(Moment):
    """An xs:dateTime."""

    __slots__ = ()
    layout = "{year}-{month}-{day}T{time}"


class DateTimeStamp(DateTime):
    """An xs:dateTimeStamp."""

    __slots__ = ()


class Date(Moment):
    """An xs:date."""

    __slots__ = ()
    layout = "{year}-{month}-{day}"

    def __init__(self, local: int, timezone: int | None) -> None:
        super().__init__(local - local % DAY, timezone)


class Time(Moment):
    """An xs:time."""

    __slots__ = ()
    layout = "{time}"

    def __init__(self, local: int, timezone: int | None) -> None:
        super().__init__(local % DAY, timezone)


class GYearMonth(Moment):
    """An xs:gYearMonth."""

    __slots__ = ()
    layout = "{year}-{month}"


class GYear(Moment):
    """An xs:gYear."""

    __slots__ = ()
    layout = "{year}"


class GMonthDay(Moment):
    """An xs:gMonthDay."""

    __slots__ = ()
    layout = "--{month}-{day}"


class GMonth(Moment):
    """An xs:gMonth."""

    __slots__ = ()
    layout = "--{month}"


class GDay(Moment):
    """An xs:gDay."""

    __slots__ = ()
    layout = "---{day}"


_YEARS_MONTHS = "(?:(?P<years>[0-9]+)Y)?(?:(?P<months>[0-9]+)M)?"
_DAYS_TIME = (
    "(?:(?P<days>[0-9]+)D)?(?:T(?=.)(?:(?P<hours>[0-9]+)H)?(?:(?P<minutes>[0-9]+)M)?"
    r"(?:(?P<seconds>[0-9]+)(?:\.(?P<fraction>[0-9]+))?S)?)?"
)
_UNITS = {"days": DAY, "hours": HOUR, "minutes": MINUTE, "seconds": SECOND}


class Duration:
    """An xs:duration. `months` and `nanoseconds` never differ in sign."""

    __slots__ = ("months", "nanoseconds")
    _pattern: ClassVar[str] = _YEARS_MONTHS + _DAYS_TIME
    _zero: ClassVar[str] = "PT0S"

    def __init__(self, months: int = 0, nanoseconds: int = 0) -> None:
        if abs(months) > _MAX_MONTHS or abs(nanoseconds) > _MAX_NANOSECONDS:
            raise duration_overflow()
        self.months = months
        self.nanoseconds = nanoseconds

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError if `text` is no lexical form of this type."""
        match = re.fullmatch("-?P(?=.)" + cls._pattern, text)
        if match is None:
            raise ValueError(text)
        parts = match.groupdict("0")
        fraction = _nanoseconds(parts.pop("fraction", None))
        if any(len(digits) > _MAX_FIELD_DIGITS for digits in parts.values()):
            raise duration_overflow()
        months = int(parts.get("years", 0)) * 12 + int(parts.get("months", 0))
        nanoseconds = sum(int(parts.get(name, 0)) * unit for name, unit in _UNITS.items()) + fraction
        return cls(-months, -nanoseconds) if text[0] == "-" else cls(months, nanoseconds)

    @property
    def negative(self) -> bool:
        return self.months < 0 or self.nanoseconds < 0

    @property
    def fields(self) -> Fields:
        """The normalized components, without the sign."""
        seconds, nanosecond = divmod(abs(self.nanoseconds), SECOND)
        days, seconds = divmod(seconds, 86_400)
        return Fields(
            *divmod(abs(self.months), 12), days, seconds // 3600, seconds // 60 % 60, seconds % 60, nanosecond
        )

    def __str__(self) -> str:
        years, months, days, hours, minutes, seconds, nanosecond = self.fields
        day = "".join(f"{count}{unit}" for count, unit in ((years, "Y"), (months, "M"), (days, "D")) if count)
        time = "".join(f"{count}{unit}" for count, unit in ((hours, "H"), (minutes, "M")) if count)
        if seconds or nanosecond:
            time += f"{seconds}{_fraction(nanosecond)}S"
        if not day and not time:
            return self._zero
        return f"{'-' if self.negative else ''}P{day}{'T' if time else ''}{time}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}.parse({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Duration) and self.months == other.months and self.nanoseconds == other.nanoseconds

    def __hash__(self) -> int:
        return hash((self.months, self.nanoseconds))


def duration_overflow() -> XQueryError:
    return XQueryError("FODT0002", "a duration must stay below 2^63 months and 2^63 seconds")


class YearMonthDuration(Duration):
    """An xs:yearMonthDuration."""

    __slots__ = ()
    _pattern = _YEARS_MONTHS
    _zero = "P0M"


class DayTimeDuration(Duration):
    """An xs:dayTimeDuration."""

    __slots__ = ()
    _pattern = _DAYS_TIME
