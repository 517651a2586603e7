"""Finds the separator and the header of CSV with unknown columns, and refuses to guess where two readings fit."""

import csv
import re
from collections.abc import Iterator
from itertools import dropwhile, islice
from typing import NamedTuple

from dqlang.errors import InvalidMessage, counted
from topology.messages.validator import MALFORMED
from topology.payloads.spreadsheets import LINES, SEPARATOR_LINE, SEPARATORS, WORKBOOK_STARTS

_MAX_COLUMNS = 50_000
_SAMPLE_ROWS = 50
"""The separator and the header are chosen by so many rows."""
_is_value = re.compile(r"\s*[-+]?[.,]?[0-9][-0-9.,:/ ]*").fullmatch
"""A number, a date or a time, which is hardly a column's name."""
_is_type_line = re.compile(r"#TYPE [\w:]+\.\w").match
"""Windows PowerShell's `Export-Csv` starts with a line such as `#TYPE System.IO.FileInfo`."""


class BrokenCsv(InvalidMessage):
    """A line of CSV cannot be read, or can be read in two ways."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(MALFORMED, f"the message is not valid CSV: line {line}: {cause}")


class _Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


class _Reading(NamedTuple):
    """A reading is the start of a text under one separator."""

    separator: str
    lines: list[_Line]
    error: BrokenCsv | None

    @property
    def first_wide(self) -> int | None:
        """The index of the first line with several values. A title has one."""
        return next((index for index, line in enumerate(self.lines) if line.filled > 1), None)

    @property
    def fit(self) -> tuple[bool, int, int]:
        """Whether the lines from the first wide one on are all alike, how many are, and how early they start."""
        lines = self.lines[self.first_wide :]
        alike = sum(len(line.cells) == len(lines[0].cells) for line in lines)
        return alike == len(lines) > 1 and not self.error, alike, -lines[0].number if lines else 0

    def encloses(self, other: "_Reading") -> bool:
        """Whether the other's table is only a part of this one, as one column with decimal commas is."""
        lines, start = self.lines[self.first_wide :], other.lines[other.first_wide or 0].number
        return lines[0].number < start <= lines[-1].number and all(len(line.cells) > 1 for line in lines)


def refuse_workbook(data: bytes) -> None:
    if data.startswith(WORKBOOK_STARTS):
        raise InvalidMessage(MALFORMED, "the message is a workbook or an archive, and not CSV; save the sheet as CSV")


class CsvTable:
    """A CSV table is a text without its title, its blank rows, and the blank columns that have no name."""

    def __init__(self, text: str, separator: str | None, header: bool | int) -> None:
        """`header` says whether there is one, or in which line. Raises `BrokenCsv`."""
        declared = SEPARATOR_LINE.match(text)
        self._text = text
        self._first_line = max(int(header), 2 if declared or _is_type_line(text) else 1)
        self._is_padded = False
        """Whether a space follows each separator of the header. Otherwise spaces are part of a value."""
        self._separator = declared[1] if declared else separator or self._evident_separator()
        self._header = self._find_header(is_located=header is not True) if header else None
        names = [name.strip() for name in self._header.cells] if self._header else []
        self._named = [number for number, name in enumerate(names) if name]
        self.names = [name for name in names if name]

    def rows(self) -> Iterator[list[str]]:
        """Each row has a cell for each name or, without a header, for each column that is not blank throughout."""
        if self._header is None:
            return self._unnamed_rows()
        return map(self._row, islice(self._lines(self._separator, self._header.number), 1, None))

    def _unnamed_rows(self) -> Iterator[list[str]]:
        width = max((_used_width(line.cells) for line in self._lines(self._separator, self._first_line)), default=0)
        return (line.cells[:width] for line in self._lines(self._separator, self._first_line))

    def _row(self, line: _Line) -> list[str]:
        cells, named = [cell.strip() for cell in line.cells] if self._is_padded else line.cells, self._named
        if len(cells) == len(named) == named[-1] + 1:
            return cells
        assert self._header
        if len(cells) <= named[-1]:
            problem = f"the row has {counted(len(cells), 'cell')}, but the header in line {self._header.number} has"
            raise BrokenCsv(line.number, f"{problem} {named[-1] + 1}")
        row = [cells[number] for number in named]
        if line.filled > _Line(line.number, row).filled:
            raise BrokenCsv(
                line.number,
                f"the row has more cells than the header in line {self._header.number} has names; a value that holds "
                f'{self._separator!r} needs quotes, and header "N" says that the header is in line N',
            )
        return row

    def _evident_separator(self) -> str:
        readings = [self._reading(separator) for separator in SEPARATORS if separator in self._text]
        wide = sorted((each for each in readings if each.first_wide is not None), key=lambda each: each.fit)
        if not wide:  # There is one column, perhaps with blank ones beside it.
            return min(readings, key=lambda each: (bool(each.error), -each.fit[1]), default=_Reading(",", [], None))[0]
        wide = [each for each in wide if not any(other.encloses(each) for other in wide)]
        if len(wide) > 1 and wide[-1].fit == wide[-2].fit:
            both = " or ".join(repr(each.separator) for each in wide[-2:])
            line = wide[-1].lines[wide[-1].first_wide or 0].number
            raise BrokenCsv(line, f"the separator may be {both}; say which with the queue's option separator")
        return wide[-1].separator

    def _find_header(self, *, is_located: bool) -> _Line | None:
        reading = self._reading(self._separator)
        if not reading.lines:
            raise reading.error or BrokenCsv(self._first_line, "there is no header")
        index = 0 if is_located else reading.first_wide or 0
        header = reading.lines[index]
        if index and not _follows_title(reading.lines[:index], header, reading.lines[index + 1 :]):
            raise BrokenCsv(
                header.number,
                f"the row has more cells than line {reading.lines[0].number}, which may be the header or a title; a "
                f"value that holds {self._separator!r} needs quotes or another separator, and "
                f'header "{header.number}" says that the header is here',
            )
        self._is_padded = header.filled > 1 and all(name.startswith(" ") for name in header.cells[1:])
        return next(self._lines(self._separator, header.number))  # Quotes after padding count only now.

    def _reading(self, separator: str) -> _Reading:
        lines: list[_Line] = []
        try:
            lines.extend(islice(self._lines(separator, self._first_line), _SAMPLE_ROWS))
        except BrokenCsv as error:
            return _Reading(separator, lines, error.with_traceback(None))
        return _Reading(separator, lines, None)

    def _lines(self, separator: str, first: int) -> Iterator[_Line]:
        """The records from this line on that are not blank."""
        csv.field_size_limit(max(csv.field_size_limit(), len(self._text)))
        source = (line[0] for line in islice(LINES.finditer(self._text), first - 1, None))
        reader = csv.reader(source, delimiter=separator, skipinitialspace=self._is_padded, strict=True)
        number = first
        try:
            for cells in reader:
                if len(cells) > _MAX_COLUMNS:
                    raise BrokenCsv(number, f"the row has more than {_MAX_COLUMNS:,} cells")
                if "".join(cells).strip():
                    yield _Line(number, cells)
                number = first + reader.line_num
        except csv.Error:
            problem = 'a quote is not closed, or is followed by more text; a quote within quotes is ""'
            raise BrokenCsv(number, problem) from None


def _follows_title(titles: list[_Line], header: _Line, rows: list[_Line]) -> bool:
    """Whether a line is evidently a header, and not a row that has more cells than the line above."""
    may_be_one_column = all(row.filled == 1 for row in rows) and len(titles) + len(rows) > 1
    if may_be_one_column or any(map(_is_value, header.cells)):
        return False
    is_set_apart = len(titles[-1].cells) > 1 or header.number > titles[-1].number + 1
    return is_set_apart or any(_is_value(cell) for row in rows for cell in row.cells)


def _used_width(cells: list[str]) -> int:
    return len(list(dropwhile(lambda cell: not cell.strip(), reversed(cells))))
