"""Reads numbers, dates and booleans as people and spreadsheets spell them, and refuses those that are ambiguous."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property

from demaq.client.row_files.options import DateOrder, DecimalMark, FileOptions
from demaq.client.tables.values import NUMBER_TYPES
from dqlang.tables.schema import ColumnType

_DATES = (ColumnType.DATE, ColumnType.DATE_TIME)

_MAX_CHARACTERS = 100
"""A longer value is nothing that a person or a spreadsheet has spelled."""

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai"), "true"),
    **dict.fromkeys(("false", "no", "falsch", "faux"), "false"),
}
_SPECIAL_DOUBLES = {"nan": "NaN", "inf": "INF", "-inf": "-INF", "infinity": "INF", "-infinity": "-INF"}
_MINUS_SIGNS = ("-", "\u2212")
_SPACERS = re.compile("[ '\u00a0\u2019\u202f]")
_UNSIGNED = re.compile(r"(?P<digits>[0-9.,][0-9.,\s'\u2019]*)(?P<exponent>[eE][-+]?[0-9]{1,3})?")
_PLAIN_FRACTION = re.compile(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})")
_GROUPED = r"[0-9]*|[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+|[1-9][0-9]?(?:{0}[0-9]{{2}})+{0}[0-9]{{3}}"
_BY_MARK = {
    DecimalMark.POINT: re.compile(rf"({_GROUPED.format('[, ]')})(?:\.([0-9]*))?"),
    DecimalMark.COMMA: re.compile(rf"({_GROUPED.format('[. ]')})(?:,([0-9]*))?"),
}
_ROUNDED_FROM_DIGITS = 12
"""A spreadsheet saves a number of this many digits as `1.23457E+11`."""

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, None)}
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?(?: ?(?P<half>[AP])M)?"
    r" ?(?:(?P<utc>Z|UTC|GMT)|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_EITHER_ORDER, *_ONE_ORDER = (
    re.compile(day + _TIME, re.ASCII | re.IGNORECASE)
    for day in (
        r"(?P<first>\d\d?)(?P<by>[-/.]) ?(?P<next>\d\d?)(?P=by) ?(?P<year>\d{4}|\d\d)",
        r"(?P<year>\d{4})(?P<by>[-/.])(?P<month>\d\d?)(?P=by)(?P<day>\d\d?)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<day>\d\d?)\.?[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
)
_IS_PLAIN_DATE = {
    ColumnType.DATE: re.compile(r"\d{4}-\d\d-\d\d").fullmatch,
    ColumnType.DATE_TIME: re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z?").fullmatch,
}
_IS_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?").fullmatch


class Spellings:
    """The spellings of one file. Where a value has two readings, the options or the file's other values decide."""

    def __init__(
        self, options: FileOptions, values: Callable[[], Iterable[tuple[ColumnType, str]]], *, prefers_point: bool
    ) -> None:
        """`values` reads the file anew. With `prefers_point`, `1.234` has a decimal point unless others disagree."""
        self._options = options
        self._values = values
        self._prefers_point = prefers_point

    def standard(self, type: ColumnType, text: str) -> str:
        """The text as a cast takes it, or unchanged if it has no known spelling. Raises `ValueError`."""
        if len(text) > _MAX_CHARACTERS:
            return text
        if type in NUMBER_TYPES:
            is_plain = text.isdigit() or (type is not ColumnType.INTEGER and self._has_plain_fraction(text))
            return text if is_plain else self._number(type, text)
        if type in _DATES:
            return text if _IS_PLAIN_DATE[type](text) else self._date(type, text)
        return _BOOLEANS.get(text.lower(), text) if type is ColumnType.BOOLEAN else text

    def _has_plain_fraction(self, text: str) -> bool:
        return self._options.decimal_mark is not DecimalMark.COMMA and _PLAIN_FRACTION.fullmatch(text) is not None

    def _number(self, type: ColumnType, text: str) -> str:
        readings = _readings(text)
        if not readings:
            return _SPECIAL_DOUBLES.get(text.lower(), text) if type is ColumnType.DOUBLE else text
        if mark := self._options.decimal_mark:
            if mark not in readings:
                raise ValueError(f"{text!r} is no number with a decimal {mark}")
            number = readings[mark]
        elif len(set(readings.values())) == 1:
            number = next(iter(readings.values()))
        elif len(self._marks) == 1:
            number = readings[next(iter(self._marks))]
        elif self._prefers_point and "." in text and not self._marks:
            number = readings[DecimalMark.POINT]
        else:
            both = " or ".join(f"{reading:f}" for reading in readings.values())
            raise ValueError(f"{text!r} is ambiguous: it may be {both}; say which with --decimal-mark point or comma")
        if type is ColumnType.DOUBLE:
            return str(number)
        if number.adjusted() + 1 >= max(_ROUNDED_FROM_DIGITS, len(number.as_tuple().digits) + 1):
            raise ValueError(f"{text!r} may have been rounded by a spreadsheet; write all its digits")
        digits = f"{number:f}"
        return digits.partition(".")[0] if number == number.to_integral_value() else digits

    def _date(self, type: ColumnType, text: str) -> str:
        if match := next(filter(None, (pattern.fullmatch(text) for pattern in _ONE_ORDER)), None):
            day, month = int(match["day"]), _MONTH_NUMBERS.get(match["month"].lower(), match["month"])
        elif match := _EITHER_ORDER.fullmatch(text):
            day, month = self._day_and_month(match)
        elif _IS_SERIAL(text):
            raise ValueError(f"{text!r} looks like a spreadsheet's number for a date; format the column as a date")
        else:
            return text
        if len(match["year"]) < 4:
            raise ValueError(f"{text!r} is ambiguous: write the year with four digits")
        if str(month).isalpha():
            raise ValueError(f"{text!r} has no English month; write the date as in 2026-01-31")
        date, time = f"{match['year']}-{int(month):02}-{day:02}", _time(match)
        if type is ColumnType.DATE_TIME:
            return f"{date}T{time}"
        if time.strip("0:.Z"):
            raise ValueError(f"{text!r} has a time of day, but the column holds dates")
        return date

    def _day_and_month(self, match: re.Match[str]) -> tuple[int, int]:
        first, second = int(match["first"]), int(match["next"])
        order = self._options.date_order or _evident_order(match)
        if order is None and first != second and len(match["year"]) == 4:
            orders = self._orders or ({DateOrder.DAY_FIRST} if match["by"] == "." else set())
            if len(orders) != 1:
                raise ValueError(
                    f"{match[0]!r} is ambiguous: the day or the month may come first; say which with "
                    "--date-order day-first or month-first"
                )
            [order] = orders
        return (second, first) if order is DateOrder.MONTH_FIRST else (first, second)

    @cached_property
    def _marks(self) -> set[DecimalMark]:
        """The decimal marks of the file's numbers that can have only one."""
        readings = (_readings(text) for type, text in self._values() if type in NUMBER_TYPES and not text.isdigit())
        return {mark for found in readings if len(found) == 1 for mark in found}

    @cached_property
    def _orders(self) -> set[DateOrder]:
        """The orders of the file's dates that can have only one."""
        matches = (_EITHER_ORDER.fullmatch(text) for type, text in self._values() if type in _DATES)
        return {order for match in matches if match and (order := _evident_order(match))}


def _readings(text: str) -> dict[DecimalMark, Decimal]:
    """The value of a number under each decimal mark with which it is one."""
    if text.startswith("(") and text.endswith(")"):
        sign, text = "-", text[1:-1]
    elif text.startswith(_MINUS_SIGNS):
        sign, text = "-", text[1:]
    elif text.endswith(_MINUS_SIGNS):
        sign, text = "-", text[:-1]
    else:
        sign, text = "", text.removeprefix("+")
    if not (number := _UNSIGNED.fullmatch(text)):
        return {}
    digits, exponent, readings = _SPACERS.sub(" ", number["digits"]), number["exponent"] or "", {}
    for mark, pattern in _BY_MARK.items():
        if (match := pattern.fullmatch(digits)) and any(match.groups()) and (match[1].isdigit() or not exponent):
            readings[mark] = Decimal(f"{sign}{re.sub('[ .,]', '', match[1])}.{match[2] or ''}{exponent}")
    return readings


def _evident_order(match: re.Match[str]) -> DateOrder | None:
    if int(match["first"]) > len(_MONTHS):
        return DateOrder.DAY_FIRST
    return DateOrder.MONTH_FIRST if int(match["next"]) > len(_MONTHS) else None


def _time(match: re.Match[str]) -> str:
    """The time of a date with its zone. A spreadsheet leaves out midnight."""
    hour = int(match["hour"] or 0)
    if half := match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(f"{match[0]!r} has no such hour")
        hour = hour % 12 + (12 if half in "Pp" else 0)
    zone = f"{match['zone']}:{match['zone_minute'] or '00'}" if match["zone"] else "Z"
    return f"{hour:02}:{match['minute'] or '00'}:{(match['second'] or '00').replace(',', '.')}{zone}"
