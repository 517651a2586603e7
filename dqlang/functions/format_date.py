"""fn:format-dateTime, fn:format-date and fn:format-time (Functions and Operators 9.8), in English."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from dqlang.context import StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.digit_patterns import digit_pattern
from dqlang.functions.format_integer import format_natural, in_case_of
from dqlang.functions.registry import Traits, function
from dqlang.functions.traits import Dependency
from dqlang.xdm.atomic import excerpt
from dqlang.xdm.casting import collapse_whitespace, expanded_name
from dqlang.xdm.temporal import DAY, MINUTE, SECOND, Date, Moment, Time, calendar_day

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SHORT_DAY_NAMES = dict(zip(DAY_NAMES, ("Mon", "Tues", "Weds", "Thurs", "Fri", "Sat", "Sun"), strict=True))

_DATE_COMPONENTS, _TIME_COMPONENTS = "YMDdFWwE", "HhPmsf"
_DEFAULT_TOKENS = {"F": "n", "P": "n", "C": "n", "E": "n", "m": "01", "s": "01", "Z": "01:01", "z": "01:01"}
_NAME_TOKENS = ("n", "N", "Nn")
_MILITARY_ZONES = "YXWVUTSRQPONZABCDEFGHIKLM"  # From -12 to +12 hours.
_CALENDARS = re.compile("A[DHMPS]|AME|BE|C[BELS]|[EFJKNV]E|ISO|M[ES]|OS|RS|S[EHS]|TE|VS")
_PIECE = re.compile(r"\[\[|]]|\[[^\]]*]|[^\[\]]+|.")
_WIDTH = re.compile(r"(?:\*|([0-9]{1,4}))(?:-(?:\*|([0-9]{1,4})))?")


@dataclass(frozen=True, slots=True)
class _Marker:
    """A variable marker such as `[D1o,2-4]`: the component, the two presentation modifiers and the width."""

    component: str
    token: str
    modifier: str
    least: int
    most: int | None


def _parse_marker(text: str) -> _Marker:
    """Parses a variable marker. Raises `ValueError` if it is malformed."""
    component, rest = text[:1], text[1:]
    token, _, width = rest.rpartition(",") if "," in rest else (rest, "", "*")
    match = _WIDTH.fullmatch(width)
    if not component or component not in _DATE_COMPONENTS + _TIME_COMPONENTS + "ZzC" or match is None:
        raise ValueError(text)
    least, most = int(match[1] or 1), int(match[2]) if match[2] else None
    if least < 1 or (most is not None and most < least):
        raise ValueError(text)
    modifier = token[-1] if token.endswith(("a", "t", "c", "o")) and token != "a" else ""
    token = token.removesuffix(modifier) or _DEFAULT_TOKENS.get(component, "1")
    digit_pattern(token[::-1] if component == "f" else token)
    return _Marker(component, token, modifier, least, most)


@lru_cache(maxsize=256)
def _parse_picture(picture: str) -> tuple[str | _Marker, ...]:
    pieces: list[str | _Marker] = []
    for piece in _PIECE.findall(picture):
        try:
            if piece in ("[[", "]]"):
                pieces.append(piece[0])
            elif piece[0] in "[]":
                pieces.append(_parse_marker(collapse_whitespace(piece[1:-1]).replace(" ", "")))
            else:
                pieces.append(piece)
        except ValueError:
            raise XQueryError("FOFD1340", f'"{excerpt(piece)}" is not valid in a picture for a date or time') from None
    return tuple(pieces)


def _numbers(value: Moment) -> dict[str, int]:
    """The components that are integers. A week belongs to the month and year of its Thursday, as in ISO 8601."""
    year, month, day, hour, minute, second, _ = value.fields
    days = value.local // DAY
    date = calendar_day(days)[1]
    thursday = calendar_day(days + 3 - date.weekday())[1]
    return {
        "Y": abs(year),
        "M": month,
        "D": day,
        "d": date.timetuple().tm_yday,
        "F": date.isoweekday(),
        "W": thursday.isocalendar().week,
        "w": (thursday.day + 6) // 7,
        "H": hour,
        "h": hour % 12 or 12,
        "m": minute,
        "s": second,
    }


def _format_name(name: str, marker: _Marker) -> str:
    if marker.most is not None and len(name) > marker.most:
        name = _SHORT_DAY_NAMES.get(name, name)[: marker.most]
    return (in_case_of(marker.token, name) if marker.token in _NAME_TOKENS else name).ljust(marker.least)


def _format_integer(number: int, marker: _Marker) -> str:
    if marker.token in _NAME_TOKENS:
        if marker.component in "MF":
            return _format_name((MONTH_NAMES if marker.component == "M" else DAY_NAMES)[number - 1], marker)
        return format_natural(number, _DEFAULT_TOKENS.get(marker.component, "1"), False, marker.least)
    if marker.component == "Y":  # 9.8.4.4: only the year loses its leading digits.
        pattern = digit_pattern(marker.token)
        if digits := marker.most or (pattern and pattern.size > 1 and max(pattern.size, marker.least)):
            number %= 10**digits
    return format_natural(number, marker.token, marker.modifier == "o", marker.least)


def _format_fraction(nanosecond: int, marker: _Marker) -> str:
    """Formats fractional seconds (9.8.4.5): cut, not rounded, and as the mirror image of an integer."""
    digits = f"{nanosecond:09}"
    pattern = digit_pattern(marker.token[::-1])
    if pattern is None:
        return digits[: marker.most].rstrip("0").ljust(marker.least, "0")
    if pattern.size > 1 or marker.most:
        digits = digits[: max(pattern.size, marker.least, marker.most or 0)]
    return pattern.format_digits(digits.rstrip("0")[::-1], marker.least)[::-1]


def _format_timezone(offset: int | None, marker: _Marker, zone_name: str | None) -> str:
    """Formats a timezone (9.8.4.6)."""
    if offset is None:
        return "J" if marker.token == "Z" else ""
    hours, minutes = divmod(abs(offset), 60)
    if marker.token == "Z" and not minutes and hours <= 12:
        return _MILITARY_ZONES[offset // 60 + 12]
    if marker.token in _NAME_TOKENS and (name := zone_name or ("" if offset else "GMT")):
        return in_case_of(marker.token, name)
    if marker.modifier == "t" and not offset:
        return "Z"
    sign = ("GMT" if marker.component == "z" else "") + ("-" if offset < 0 else "+")
    pattern = digit_pattern(marker.token)
    if pattern is None:
        return f"{sign}{hours:02}:{minutes:02}"
    if pattern.size > 2 or pattern.grouping.separators:
        return sign + pattern.format(hours * 100 + minutes, 3)
    return sign + pattern.format(hours) + (f":{pattern.format(minutes, 2)}" if minutes else "")


def _at_place(value: Moment, place: str | None) -> tuple[Moment, str | None]:
    """The value on the clock of an IANA timezone such as Europe/Berlin, and that clock's name."""
    if place is None or "/" not in place or value.timezone is None or isinstance(value, Time):
        return value, None
    try:
        there = datetime.fromtimestamp(value.instant // SECOND, UTC).astimezone(ZoneInfo(place))
    except (KeyError, ValueError, OSError, OverflowError):
        return value, None
    offset = round((there.replace(tzinfo=UTC) - there).total_seconds() / 60)
    return type(value)(value.instant + offset * MINUTE, offset), there.tzname()


def _calendar(static: StaticContext, name: str | None) -> str | None:
    """The designator of a supported calendar; None for any other."""
    if not name:
        return "AD"
    expanded = expanded_name(name, static.namespaces)
    if expanded is None or not (expanded[0] or _CALENDARS.fullmatch(expanded[1])):
        raise XQueryError("FOFD1340", f'"{excerpt(name)}" is not the name of a calendar')
    return expanded[1] if expanded in (("", "AD"), ("", "ISO")) else None


def _format_marker(
    marker: _Marker, value: Moment, numbers: dict[str, int], calendar: str, zone_name: str | None
) -> str:
    component = marker.component
    if component in (
        _TIME_COMPONENTS if isinstance(value, Date) else _DATE_COMPONENTS if isinstance(value, Time) else ""
    ):
        raise XQueryError("FOFD1350", f"{value} has no component [{component}]")
    if component in numbers:
        return _format_integer(numbers[component], marker)
    if component == "f":
        return _format_fraction(value.local % SECOND, marker)
    if component == "P":
        return _format_name("am" if numbers["H"] < 12 else "pm", marker)
    if component == "E":
        before = value.fields.year <= 0
        return ("-" if before else "") if calendar == "ISO" else _format_name("BC" if before else "AD", marker)
    return calendar if component == "C" else _format_timezone(value.timezone, marker, zone_name)


_OPTIONS = ("xs:string?",) * 3
_WITH_CALENDAR = Traits(static=True, depends=Dependency.PREFIXES, qname_place=3)


@function("fn:format-dateTime", "xs:dateTime?", "xs:string", returns="xs:string?", static=True)
@function("fn:format-dateTime", "xs:dateTime?", "xs:string", *_OPTIONS, returns="xs:string?", **_WITH_CALENDAR)
@function("fn:format-date", "xs:date?", "xs:string", returns="xs:string?", static=True)
@function("fn:format-date", "xs:date?", "xs:string", *_OPTIONS, returns="xs:string?", **_WITH_CALENDAR)
@function("fn:format-time", "xs:time?", "xs:string", returns="xs:string?", static=True)
@function("fn:format-time", "xs:time?", "xs:string", *_OPTIONS, returns="xs:string?", **_WITH_CALENDAR)
def format_moment(
    static: StaticContext,
    value: Moment | None,
    picture: str,
    language: str | None = None,
    calendar_name: str | None = None,
    place: str | None = None,
) -> str | None:
    if value is None:
        return None
    pieces = _parse_picture(picture)
    calendar = _calendar(static, calendar_name)
    value, zone_name = _at_place(value, place)
    numbers = _numbers(value)
    text = "".join(
        piece if isinstance(piece, str) else _format_marker(piece, value, numbers, calendar or "AD", zone_name)
        for piece in pieces
    )
    # 9.8.4.8: the output must say so when it falls back on another language or calendar.
    if language and language.lower().partition("-")[0] != "en":
        text = "[Language: en]" + text
    return text if calendar else "[Calendar: AD]" + text
