"""Writes rows as CSV (RFC 4180) in which a spreadsheet finds no formula, and from which they can be read back.

An apostrophe stands before each text that would be a formula. A cell without a value is left blank, and the empty
string is `""`. The `csv` module cannot tell those two apart, so the cells are quoted here.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from operator import call

from dqlang.tables.cells import EMPTY, converter
from dqlang.tables.schema import Column, ColumnType, Row
from topology.payloads.spreadsheets import FORMULA_START, GUARD

_needs_guard = re.compile(rf"'*{FORMULA_START}|'+\Z").match
"""Text that only looks guarded gets a guard too, so that a reader may always take one off."""
_is_guarded = re.compile(rf"'+(?:{FORMULA_START}|\Z)").match
_needs_quotes = re.compile(r'[",;|\t\r\n]|\A\s|\s\Z|\A\Z').search
_NUMBERS = (ColumnType.INTEGER, ColumnType.DECIMAL)


class CsvWriter:
    """A CSV writer gives the lines of a table, each with its line end, for any number of rows at a time."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.header = ",".join(column.name for column in columns) + "\r\n"
        self._writers = [_cell_writer(column.type) for column in columns]
        self._blank = (EMPTY,) * len(columns)

    def lines(self, rows: Iterable[Row]) -> str:
        """A row without any value starts with a lone guard, since readers skip blank rows."""
        writers, blank = self._writers, self._blank
        return "".join([f"{GUARD if row == blank else ''}{','.join(map(call, writers, row))}\r\n" for row in rows])


def unguarded(text: str) -> str:
    """The text of a cell without the apostrophe that keeps it from being a formula."""
    return text[1:] if _is_guarded(text) else text


def _cell_writer(type: ColumnType) -> Callable[[str], str]:
    to_text: Callable[[str], str] = converter(type).to_text

    def write_number(cell: str) -> str:
        return "" if cell == EMPTY else to_text(cell)

    def write_double(cell: str) -> str:
        text = write_number(cell)
        return GUARD + text if text == "-INF" else text

    def write_text(cell: str) -> str:
        if cell == EMPTY:
            return ""
        if _needs_guard(text := to_text(cell)):
            text = GUARD + text
        return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text

    return write_number if type in _NUMBERS else write_double if type is ColumnType.DOUBLE else write_text
