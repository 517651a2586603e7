"""Cron patterns, and the instants at which they occur in a time zone.

cronsim lists the local times that match. It is given no zone, since it follows Debian's cron at a clock change, which
skips or repeats the times of a pattern with a wildcard hour.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from cronsim.cronsim import Field

from dqlang.errors import suggestion
from topology.units import SECOND

_MAX_PATTERN_CHARACTERS = 500
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_FIELDS = {
    Field.SECOND: ("second", 60, "0-59"),
    Field.MINUTE: ("minute", 60, "0-59"),
    Field.HOUR: ("hour", 24, "0-23"),
    Field.DAY: ("day of the month", 31, "1-31, L and LW"),
    Field.MONTH: ("month", 12, "1-12 and JAN-DEC"),
    Field.DOW: ("day of the week", 7, "0-7, SUN-SAT, and forms such as 5L and MON#2"),
}
"""For each field: its name, the length of its cycle, and its values."""
_REFERENCE_TIME = datetime(2000, 1, 1)
"""cronsim searches 50 years, and the calendar repeats after 28."""


def parse_pattern(text: str) -> str:
    """The pattern with single blanks between its five or six fields. Raises `ValueError` with a sentence for users."""
    if len(text) > _MAX_PATTERN_CHARACTERS:
        raise ValueError(f"a cron pattern has at most {_MAX_PATTERN_CHARACTERS} characters")
    parts = _SHORTHANDS.get(text.strip().lower(), text).split()
    if len(parts) not in (5, 6):
        raise ValueError(
            f'the cron pattern "{text}" needs five fields: minute, hour, day of the month, month and day of the week. '
            "A sixth, in front, is the second" + (suggestion(text, _SHORTHANDS) if "@" in text else "")
        )
    for field, part in zip(list(_FIELDS)[-len(parts) :], parts, strict=True):
        _check_field(field, part)
    pattern = " ".join(parts)
    try:
        next(CronSim(pattern, _REFERENCE_TIME))
    except (CronSimError, StopIteration):
        raise ValueError(f'the cron pattern "{text}" never occurs: no date has such a day in such a month') from None
    return pattern


def _check_field(field: Field, text: str) -> None:
    name, cycle, values = _FIELDS[field]
    try:
        field.parse(text.upper())
    except CronSimError:
        hint = "write * for any" if "?" in text else f"it takes {values}, with * , - and /"
        raise ValueError(f'"{text}" is no {name} in a cron pattern; {hint}') from None
    if any(int(step) > cycle for step in re.findall(r"/([0-9]+)", text)):
        raise ValueError(f'"{text}" is no {name} in a cron pattern; a step counts within its field, so up to {cycle}')


def parse_zone(text: str) -> str:
    """The name of a zone of the IANA database. Raises `ValueError` with a sentence for users."""
    if text in (zones := _zones()):
        return text
    city = f"/{text.strip().replace(' ', '_').casefold()}"
    of_city = next((f"; did you mean {zone}?" for zone in zones if zone.casefold().endswith(city)), "")
    hint = of_city or suggestion(text, zones) or "; a zone has a name such as Europe/Berlin or UTC"
    raise ValueError(f'there is no time zone "{text}"{hint}')


@cache
def _zones() -> list[str]:
    return sorted(available_timezones() - {"localtime"})  # That one differs from machine to machine.


def occurrences(pattern: str, zone: str, after: int) -> Iterator[int]:
    """The instants after a time at which the pattern occurs, in order and each once, in microseconds since 1970."""
    clock, latest = ZoneInfo(zone), after // SECOND
    for local in CronSim(pattern, _reading(latest, clock)):
        if (instant := _first_reached(local, clock)) > latest:
            latest = instant
            yield instant * SECOND


def local_time(instant: int, zone: str) -> datetime:
    """An occurrence as the zone's clocks show it, with their offset."""
    return datetime.fromtimestamp(instant // SECOND, ZoneInfo(zone))


def _reading(second: int, clock: ZoneInfo) -> datetime:
    return datetime.fromtimestamp(second, clock).replace(tzinfo=None, fold=0)


def _first_reached(local: datetime, clock: ZoneInfo) -> int:
    """The first second at which the clock shows this time or, if a change skips it, a later one."""
    by_old_offset, by_new_offset = (int(local.replace(tzinfo=clock, fold=fold).timestamp()) for fold in (0, 1))
    if by_old_offset <= by_new_offset:
        return by_old_offset
    around_the_change = range(by_new_offset, by_old_offset + 1)
    return around_the_change[bisect_left(around_the_change, local, key=lambda second: _reading(second, clock))]
