"""Reads CSV whose header names the columns. It finds the header and the delimiter by those names."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile, islice, pairwise
from typing import NamedTuple

from demaq.client.row_files.source import RowFile
from demaq.client.tables.batches import BadRow
from demaq.client.tables.csv_text import unguarded
from demaq.client.tables.values import NUMBER_TYPES
from dqlang.errors import Error, counted
from dqlang.tables.schema import Column
from topology.payloads.spreadsheets import LINES, SEPARATOR_LINE, SEPARATORS

_HEADER_WITHIN_ROWS = 30
_SPACES = re.compile(" *")


class _Record(NamedTuple):
    line: int
    cells: list[str | None]
    """Spaces around a cell count only inside quotes. A blank cell without quotes is `None`."""


class _Header(NamedTuple):
    line: int
    names: list[str]
    delimiter: str
    is_quoted: bool
    """A program that quotes the header quotes every cell, so its `""` is no more than a blank cell."""


class CsvFile(RowFile):
    """A CSV file may have a title above its header, and blank rows and columns anywhere."""

    @property
    def _prefers_point(self) -> bool:
        """Spreadsheets choose another delimiter than the comma where that is the decimal mark."""
        return self._header.delimiter == ","

    def _records(self) -> Iterator[tuple[int, list[tuple[Column, object]]]]:
        header = self._header
        columns = self._resolve(header.names, header.line)
        unnamed = [number for number, name in enumerate(header.names) if not name.strip()]
        for line, cells in dropwhile(lambda record: record.line <= header.line, self._split(header.delimiter)):
            if header.is_quoted:
                cells = [cell or None for cell in cells]
            if cells.count(None) == len(cells):
                continue
            if unnamed or len(cells) != len(columns):
                self._check_width(_Record(line, cells), columns, unnamed)
            yield line, [(column, _value(column, cell)) for column, cell in zip(columns, cells, strict=False) if column]

    @cached_property
    def _header(self) -> _Header:
        """The first of the rows that name the most columns."""
        declared = SEPARATOR_LINE.match(self._text)
        best, most = None, 0
        for delimiter in declared[1] if declared else SEPARATORS:
            with suppress(Error):  # The quotes of a file are out of place under any delimiter but its own.
                for line, cells in islice(self._split(delimiter), _HEADER_WITHIN_ROWS):
                    named = len({self._column_named(cell) for cell in cells if cell} - {None})
                    if named > most:
                        best, most = (line, cells, delimiter), named
        if best is None:
            names = ", ".join(column.name for column in self._columns)
            raise Error(f"{self._file} has no header that names the columns of {self._relation}: {names}")
        line, cells, delimiter = best
        source = next(islice(LINES.finditer(self._text), line - 1, None))[0]
        header = _Header(line, [cell or "" for cell in cells], delimiter, '"' in source)
        self._check_title(header)
        return header

    def _check_title(self, header: _Header) -> None:
        """Sorting a sheet can move its header down among the rows, which must not be taken for a title."""
        required = sum(not column.is_optional for column in filter(None, map(self._column_named, header.names)))
        for line, cells in self._split(header.delimiter):
            if line >= header.line:
                return
            if sum(map(bool, cells)) >= max(required, 2):
                problem = f"this may be a row, but it stands above the header in line {header.line}; move or delete it"
                raise BadRow(self._place_of(line), None, problem)

    def _check_width(self, record: _Record, columns: list[Column | None], unnamed: list[int]) -> None:
        line, cells = record
        place, delimiter = self._place_of(line), self._header.delimiter
        if missing := [column.name for column in columns[len(cells) :] if column]:
            raise BadRow(place, missing[0], f"the row ends before this column, after {counted(len(cells), 'cell')}")
        stray = [number for number in (*unnamed, *range(len(columns), len(cells))) if any(cells[number : number + 1])]
        if delimiter == "," and (stray or len(cells) > len(columns)):
            for column, (cell, following) in zip(columns, pairwise(cells), strict=False):
                if column and column.type in NUMBER_TYPES and cell and following and _is_split_number(cell, following):
                    problem = f"the row has more cells than the header; if {cell},{following} is one number, quote it"
                    raise BadRow(place, column.name, problem)
        if stray:
            problem = f"the header has no name for it; a value that holds {delimiter!r} needs quotes"
            raise BadRow(place, str(stray[0] + 1), problem)

    def _split(self, delimiter: str) -> Iterator[_Record]:
        """All records but the blank ones."""
        source: list[str] = []

        def lines() -> Iterator[str]:
            for match in LINES.finditer(self._text):
                source.append(match[0])
                yield match[0]

        csv.field_size_limit(max(csv.field_size_limit(), len(self._text)))
        reader, line = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True), 1
        try:
            for fields in reader:
                cells = _cells(fields, "".join(source))
                if cells.count(None) < len(cells):
                    yield _Record(line, cells)
                source.clear()
                line = reader.line_num + 1
        except csv.Error as error:
            problem = f'a quote is not closed, or is followed by more text ({error}); a quote within quotes is ""'
            raise BadRow(self._place_of(line), None, problem) from None


def _cells(fields: list[str], source: str) -> list[str | None]:
    """The `csv` module does not tell which fields had quotes, so they are traced through their record's source."""
    if '"' not in source:
        return [field.strip() or None for field in fields]
    cells: list[str | None] = []
    position = 0
    for field in fields:
        spaces = _SPACES.match(source, position)
        position = spaces.end() if spaces else position
        is_quoted = source.startswith('"', position)
        cells.append(field if is_quoted else field.strip() or None)
        position += len(field) + (field.count('"') + 2 if is_quoted else 0) + 1
    return cells


def _value(column: Column, cell: str | None) -> str | None:
    """A blank cell is the empty string where its column needs a value."""
    if cell:
        cell = unguarded(cell) or None
    return "" if cell is None and not column.is_optional else cell


def _is_split_number(cell: str, following: str) -> bool:
    return cell[-1].isdigit() and following.replace(".", "", 1).isdigit()
