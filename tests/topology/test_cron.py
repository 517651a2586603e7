"""The occurrences of cron patterns, against a clock that is read every minute."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest

from topology.schedules.cron import local_time, occurrences, parse_pattern
from topology.units import SECOND

MINUTE = timedelta(minutes=1)
CHANGES = [
    ("Europe/Berlin", "2030-03-31"),
    ("Europe/Berlin", "2030-10-27"),
    ("Australia/Lord_Howe", "2024-10-05"),  # By half an hour.
    ("Australia/Lord_Howe", "2024-04-06"),
    ("Pacific/Apia", "2011-12-30"),  # The whole day was skipped.
    ("America/Sao_Paulo", "2017-10-15"),  # At midnight.
    ("America/Sao_Paulo", "2018-02-18"),
    ("Antarctica/Troll", "2024-10-27"),  # By two hours.
    ("Europe/Dublin", "2024-03-31"),  # Its winter time is the exception.
    ("Asia/Kathmandu", "2024-02-29"),
]


def micros(time):
    return int(time.timestamp()) * SECOND


def random_field(rng, values, wildcard_chance):
    """Its text, and the values that match."""
    if rng.random() < wildcard_chance:
        return "*", set(values)
    first, last = sorted(rng.choices(values, k=2))
    step, some = rng.randint(2, 5), rng.sample(values, 3)
    return rng.choice(
        [
            (f"{first}", {first}),
            (f"{first}-{last}", set(range(first, last + 1))),
            (f"{first}-{last}/{step}", set(range(first, last + 1, step))),
            (",".join(map(str, some)), set(some)),
        ]
    )


def random_pattern(rng):
    """Its text, and a test of a local time."""
    (minute, minutes), (weekday, weekdays) = random_field(rng, range(60), 0.15), random_field(rng, range(7), 0.7)
    hour, hours = random_field(rng, rng.choice([range(24), range(4), range(21, 24)]), 0)
    hour, hours = ("*", set(range(24))) if rng.random() < 0.3 else (hour, hours)

    def matches(local):
        return local.minute in minutes and local.hour in hours and local.isoweekday() % 7 in weekdays

    return f"{minute} {hour} * * {weekday}", matches


def newly_reached(zone, start, end):
    """For each minute: the local times that the clock has reached or passed for the first time."""
    reached, now = start.astimezone(ZoneInfo(zone)).replace(tzinfo=None), start
    while (now := now + MINUTE) <= end:
        shown = now.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
        yield micros(now), [reached + step * MINUTE for step in range(1, (shown - reached) // MINUTE + 1)]
        reached = max(reached, shown)


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_a_pattern_occurs_when_the_clock_first_reaches_a_time_that_matches(zone, day):
    rng, change = random.Random(zone + day), datetime.fromisoformat(day).replace(tzinfo=UTC)
    start, end = change - timedelta(days=1), change + timedelta(days=2)
    minutes = list(newly_reached(zone, start, end))
    assert any(len(times) != 1 for _, times in minutes) == (zone != "Asia/Kathmandu")
    odd = [instant for instant, times in minutes if len(times) != 1] or [micros(change)]
    for _ in range(12):
        pattern, matches = random_pattern(rng)
        expected = [instant for instant, times in minutes if any(map(matches, times))]
        for after in (micros(start), rng.choice(odd), rng.choice(odd) - 1):
            found = takewhile(micros(end).__ge__, occurrences(pattern, zone, after))
            assert list(found) == [instant for instant in expected if instant > after], (pattern, after)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("0 18 L * *", ["01-31T18:00:00", "02-28T18:00:00"]),
        ("0 0 LW mar-apr *", ["03-29T00:00:00", "04-30T00:00:00"]),
        ("0 9 * * MON#2", ["01-14T09:00:00", "02-11T09:00:00"]),
        ("0 9 * * 5L", ["01-25T09:00:00", "02-22T09:00:00"]),
        ("0 0 3 * SUN", ["01-03T00:00:00", "01-06T00:00:00"]),
        ("*/20 * * * * *", ["01-01T00:00:20", "01-01T00:00:40"]),
        (" @Monthly\n", ["02-01T00:00:00", "03-01T00:00:00"]),
    ],
)
def test_the_further_forms(pattern, expected):
    found = occurrences(parse_pattern(pattern), "UTC", micros(datetime(2030, 1, 1, tzinfo=UTC)))
    assert [local_time(due, "UTC").isoformat() for due in islice(found, 2)] == [f"2030-{at}+00:00" for at in expected]
