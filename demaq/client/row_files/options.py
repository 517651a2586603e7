"""The options that settle what a file of rows leaves open."""

import enum

import msgspec


class DecimalMark(enum.StrEnum):
    """A decimal mark separates a number's fraction. The other one may group its thousands."""

    POINT = "point"
    COMMA = "comma"


class DateOrder(enum.StrEnum):
    """A date order says how to read `01/02/2026`."""

    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class FileOptions(msgspec.Struct, frozen=True):
    """The options for reading a file. Each that is `None` is left to what the file shows."""

    encoding: str | None = None
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    ignored_columns: tuple[str, ...] = ()
    """The file's columns that are not the relation's."""
