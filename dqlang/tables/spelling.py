"""How values are spelled as cells. The spelling is a stored format.

Equal values have one spelling, and the spellings of a type sort by code point as its values do. No cell is empty or
holds a NUL, so cells that are joined by NUL sort as their rows do.

| Type | Spelling | Examples, in order |
|---|---|---|
| string | itself | `Lamp` |
| boolean | its text | `false`, `true` |
| integer, decimal | a letter for the number of digits before the point, and its text | `a0`, `a1.5`, `b10` |
| the same, below zero | a capital that counts down, the nines' complement of its text, and `~` | `Y89~`, `Z8.4~` |
| double | `n` and its inverted bits, or `p` and its bits | `nc007ffffffffffff`, `p3ff8000000000000` |
| date | its text, without a timezone | `2030-01-31` |
| dateTime | its text in UTC, without the `Z` | `2030-01-31T12:00:00`, `2030-01-31T12:00:00.5` |
| dayTimeDuration | its nanoseconds, as an integer | `j1000000000` |
"""

import struct
from datetime import date, datetime, timedelta
from decimal import Decimal

from dqlang.errors import XQueryError
from dqlang.xdm.characters import NOT_XML_CHARACTER
from dqlang.xdm.numbers import MAX_DIGITS, decimal_text, integer_text, too_large
from dqlang.xdm.temporal import DAY, SECOND

EMPTY = "\x01"
"""The cell of an optional column that has no value. It sorts first."""
EMPTY_STRING = "\x02"
NAN = "\x03"
"""The cell of every NaN. It sorts before all other doubles."""

_POSITIVE = ord("a") - 1
_NEGATIVE = ord("Z") + 1
_SHORT_DIGITS = 26
_LONG_NEGATIVE = "@"
"""Starts a negative number with more than `_SHORT_DIGITS` digits. Five digits follow, which count down."""
HEADS = tuple(chr(_POSITIVE + digits) for digits in range(_SHORT_DIGITS + 1))
"""The first letter of a short number that is not negative, by the number of its digits before the point."""
_SHORT_INTEGERS = 10**_SHORT_DIGITS
_NINES_COMPLEMENT = str.maketrans("0123456789", "9876543210")
_INVERTED_BITS = str.maketrans("0123456789abcdef", "fedcba9876543210")
_DOUBLE = struct.Struct(">d")
_EPOCH = datetime(1970, 1, 1)
_EPOCH_DAY = _EPOCH.toordinal()
_ONE_SECOND = timedelta(seconds=1)
_LONGEST_DURATION = timedelta.max.days * DAY


def string_cell(text: str) -> str:
    if not text.isprintable() and (found := NOT_XML_CHARACTER.search(text)):
        raise XQueryError("FOCH0001", f"expected text, but found U+{ord(found[0]):04X}, which XML does not allow")
    return text or EMPTY_STRING


def string_value(cell: str) -> str:
    return "" if cell == EMPTY_STRING else cell


def number_cell(text: str) -> str:
    """The cell of an integer or a decimal, from its canonical text."""
    if len(text) > MAX_DIGITS:
        raise too_large()
    digits = text.find(".")
    if digits < 0:
        digits = len(text)
    if text[0] != "-":
        return chr(_POSITIVE + digits) + text
    digits -= 1
    head = chr(_NEGATIVE - digits) if digits <= _SHORT_DIGITS else f"{_LONG_NEGATIVE}{MAX_DIGITS - digits:05}"
    return f"{head}{text[1:].translate(_NINES_COMPLEMENT)}~"


def number_text(cell: str) -> str:
    if cell >= "a":
        return cell[1:]
    return "-" + cell[6 if cell[0] == _LONG_NEGATIVE else 1 : -1].translate(_NINES_COMPLEMENT)


def integer_cell(value: int) -> str:
    if 0 <= value < _SHORT_INTEGERS:
        text = str(value)
        return HEADS[len(text)] + text
    return number_cell(integer_text(value))


def integer_value(cell: str) -> int:
    if "a" <= cell < "z":
        return int(cell[1:])
    text = number_text(cell)
    return int(text) if len(text) <= _SHORT_DIGITS else int(Decimal(text))  # `int` reads at most 4300 digits.


def decimal_cell(value: Decimal) -> str:
    """The cell of a finite decimal."""
    if not value:
        return "a0"
    if not -MAX_DIGITS < value.adjusted() < MAX_DIGITS:
        raise too_large()
    return number_cell(decimal_text(value))


def decimal_value(cell: str) -> Decimal:
    return Decimal(cell[1:] if cell >= "a" else number_text(cell))


def double_cell(value: float) -> str:
    if value >= 0:
        return "p" + _DOUBLE.pack(value or 0.0).hex()
    return "n" + _DOUBLE.pack(-value).hex().translate(_INVERTED_BITS) if value < 0 else NAN


def double_value(cell: str) -> float:
    if cell == NAN:
        return float("nan")
    is_negative = cell[0] == "n"
    value: float = _DOUBLE.unpack(bytes.fromhex(cell[1:].translate(_INVERTED_BITS) if is_negative else cell[1:]))[0]
    return -value if is_negative else value


def day_cell(nanoseconds: int) -> str:
    """The cell of the day in which a time lies, which is counted from 1970."""
    try:
        return date.fromordinal(nanoseconds // DAY + _EPOCH_DAY).isoformat()
    except (OverflowError, ValueError):
        raise year_out_of_range() from None


def day_start(cell: str) -> int:
    return (date.fromisoformat(cell).toordinal() - _EPOCH_DAY) * DAY


def instant_cell(nanoseconds: int) -> str:
    """The cell of an instant, which is counted from 1970 in UTC."""
    seconds, fraction = divmod(nanoseconds, SECOND)
    try:
        text = (_EPOCH + timedelta(0, seconds)).isoformat()
    except OverflowError:
        raise year_out_of_range() from None
    return f"{text}.{str(SECOND + fraction)[1:].rstrip('0')}" if fraction else text


def instant_value(cell: str) -> int:
    whole, _, fraction = cell.partition(".")
    nanoseconds = (datetime.fromisoformat(whole) - _EPOCH) // _ONE_SECOND * SECOND
    return nanoseconds + int(fraction.ljust(9, "0")) if fraction else nanoseconds


def duration_cell(nanoseconds: int) -> str:
    if abs(nanoseconds) > _LONGEST_DURATION:
        raise XQueryError("FODT0002", f"expected a duration of at most {timedelta.max.days:,} days")
    return integer_cell(nanoseconds)


def year_out_of_range() -> XQueryError:
    return XQueryError("FODT0001", f"expected a year from {date.min.year} to {date.max.year}")
