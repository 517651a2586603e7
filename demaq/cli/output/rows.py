"""Prints the rows of a relation or a view as they arrive: as a table for people, as JSON Lines, or as CSV."""

import enum
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from operator import call

import msgspec
from rich.cells import cell_len

from demaq.cli.output.terminal import escaped, escaped_json
from demaq.client.tables.csv_text import CsvWriter
from demaq.client.tables.values import NUMBER_TYPES
from demaq.operations.protocol import RowsPortion
from dqlang.tables.cells import EMPTY, EMPTY_STRING, converter
from dqlang.tables.schema import Column, ColumnType

_MAX_PADDED_WIDTH = 60
"""One long text does not widen its column for all other rows."""
_SIGNS = {"added": "+", "removed": "-"}
_NOT_IN_JSON = ("NaN", "INF", "-INF")


class RowsFormat(enum.StrEnum):
    """The format in which `demaq rows` prints."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"


class RowsPrinter(ABC):
    """A rows printer writes one result. If it `marks_changes`, each row says whether it was added or removed."""

    def __init__(self, columns: Sequence[Column], *, marks_changes: bool) -> None:
        self._columns = columns
        self._marks_changes = marks_changes
        self._has_begun = False

    def print(self, portion: RowsPortion) -> None:
        """The first call also prints the heading, even if the portion is empty."""
        lines = self._lines(portion)
        self._write(lines if self._has_begun else self._heading() + lines)
        self._has_begun = True

    def _heading(self) -> str:
        return ""

    @abstractmethod
    def _lines(self, portion: RowsPortion) -> str: ...

    def _write(self, text: str) -> None:
        """A file is UTF-8 whatever the locale, so that it can be read back."""
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


class _TablePrinter(RowsPrinter):
    """Columns are as wide as their cells so far, so later portions may widen them."""

    def __init__(self, columns: Sequence[Column], *, marks_changes: bool) -> None:
        super().__init__(columns, marks_changes=marks_changes)
        self._writers = [_shown_cell(column.type) for column in columns]
        self._widths = [cell_len(column.name) for column in columns]

    def _heading(self) -> str:
        return self._line(" ", [column.name for column in self._columns])

    def _lines(self, portion: RowsPortion) -> str:
        rows = [list(map(call, self._writers, row)) for row in portion.rows]
        for number, texts in enumerate(zip(*rows, strict=True)):
            self._widths[number] = max(self._widths[number], min(max(map(cell_len, texts)), _MAX_PADDED_WIDTH))
        return "".join([self._line(_SIGNS[portion.change], texts) for texts in rows])

    def _line(self, sign: str, texts: list[str]) -> str:
        cells = [sign] if self._marks_changes else []
        for column, width, text in zip(self._columns, self._widths, texts, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if column.type in NUMBER_TYPES else text + padding)
        return "  ".join(cells).rstrip() + "\n"


class _JsonPrinter(RowsPrinter):
    def _lines(self, portion: RowsPortion) -> str:
        names, writers = [column.name for column in self._columns], [_json_cell(each.type) for each in self._columns]
        rows = [dict(zip(names, map(call, writers, row), strict=True)) for row in portion.rows]
        lines = [{portion.change: row} for row in rows] if self._marks_changes else rows
        return escaped_json(msgspec.json.Encoder().encode_lines(lines))


class _CsvPrinter(RowsPrinter):
    def __init__(self, columns: Sequence[Column], *, marks_changes: bool) -> None:
        super().__init__(columns, marks_changes=marks_changes)
        self._writer = CsvWriter([Column("(change)", ColumnType.STRING), *columns] if marks_changes else columns)

    def _heading(self) -> str:
        return self._writer.header

    def _lines(self, portion: RowsPortion) -> str:
        rows = [(portion.change, *row) for row in portion.rows] if self._marks_changes else portion.rows
        text = self._writer.lines(rows)
        if sys.stdout.isatty():  # CSV has no escapes, so a file gets the characters as they are.
            return escaped(text.replace("\r\n", "\n"), keeps_layout=True)
        return text


def printer_for(format: RowsFormat, columns: Sequence[Column], *, marks_changes: bool) -> RowsPrinter:
    printers: dict[RowsFormat, type[_TablePrinter | _JsonPrinter | _CsvPrinter]] = {
        RowsFormat.TABLE: _TablePrinter,
        RowsFormat.JSON: _JsonPrinter,
        RowsFormat.CSV: _CsvPrinter,
    }
    return printers[format](columns, marks_changes=marks_changes)


def _shown_cell(type: ColumnType) -> Callable[[str], str]:
    to_text, blanks = converter(type).to_text, {EMPTY: "", EMPTY_STRING: '""'}
    return lambda cell: blanks[cell] if cell in blanks else escaped(to_text(cell))


def _json_cell(type: ColumnType) -> Callable[[str], object]:
    """Numbers are written with all their digits, and times with all their nanoseconds."""
    to_text = converter(type, is_optional=True).to_text
    if type not in (*NUMBER_TYPES, ColumnType.BOOLEAN):
        return to_text
    return lambda cell: text if (text := to_text(cell)) is None or text in _NOT_IN_JSON else msgspec.Raw(text)
