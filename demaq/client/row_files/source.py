"""What the readers of CSV and of JSON share: a file's text, and the way in which it names a relation's columns."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator

from demaq.client.row_files.options import FileOptions
from demaq.client.row_files.spellings import Spellings
from demaq.client.tables.batches import BadRow
from demaq.client.tables.names import shown, unknown_column
from dqlang.errors import Error
from dqlang.tables.schema import Column, ColumnType
from topology.payloads.spreadsheets import WORKBOOK_STARTS


def text_of(file: str, content: bytes, encoding: str | None) -> str:
    """Decodes a file that is in UTF-8, UTF-16 or UTF-32, unless `encoding` names another."""
    if content.startswith(WORKBOOK_STARTS):
        raise Error(f"{file} is a workbook or an archive; save the sheet as CSV")
    encoding = encoding or json.detect_encoding(content)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        lines = (error.object[: error.start] + b".").splitlines()
        name = encoding.upper().removesuffix("-SIG")
        raise Error(
            f"{file}, line {len(lines)}, byte {len(lines[-1])}: the text is not {name}; "
            "name its encoding, as in --encoding windows-1252, or save it as UTF-8"
        ) from None
    except (LookupError, ValueError):
        raise Error(f"{shown(encoding)} is no encoding of text") from None


class RowFile(ABC):
    """A row file gives the rows of a relation, each as a mapping from column names to values that can be cast."""

    def __init__(self, file: str, text: str, relation: str, columns: tuple[Column, ...], options: FileOptions) -> None:
        self._file = file
        self._text = text
        self._relation = relation
        self._columns = columns
        self._options = options
        self._ignored = set(map(_folded, options.ignored_columns))
        self._by_name = {column.name: column for column in columns}
        self._by_folded_name: dict[str, Column | None] = {}
        for column in columns:
            folded = _folded(column.name)
            self._by_folded_name[folded] = None if folded in self._by_folded_name else column
        self._line = 0

    def __iter__(self) -> Iterator[dict[str, object]]:
        spellings = Spellings(self._options, self._texts, prefers_point=self._prefers_point)
        for line, values in self._records():
            self._line = line
            yield {column.name: self._standard(spellings, column, value) for column, value in values}

    def place(self, _number: int = 0) -> str:
        """Where the row stands that was read last."""
        return self._place_of(self._line)

    @property
    def _prefers_point(self) -> bool:
        return True

    @abstractmethod
    def _records(self) -> Iterator[tuple[int, list[tuple[Column, object]]]]:
        """Reads the file from its start, and gives each row's line and values."""

    def _place_of(self, line: int) -> str:
        return f"{self._file}, line {line}"

    def _column_named(self, name: str) -> Column | None:
        """Letter case and padding count only where they tell two columns apart."""
        return self._by_name.get(name.strip()) or self._by_folded_name.get(_folded(name))

    def _resolve(self, names: list[str], line: int) -> list[Column | None]:
        """The column that each name stands for, or `None` if it is to be ignored."""
        found: list[Column | None] = []
        for name in names:
            is_ignored = not name.strip() or _folded(name) in self._ignored
            column = None if is_ignored else self._column_named(name)
            if column is None and not is_ignored:
                problem = unknown_column(self._relation, name.strip(), self._columns)
                raise BadRow(self._place_of(line), None, f"{problem} (--ignore-column leaves a column out)")
            if column and column in found:
                raise BadRow(self._place_of(line), column.name, "it is named twice")
            found.append(column)
        return found

    def _standard(self, spellings: Spellings, column: Column, value: object) -> object:
        if column.type is ColumnType.STRING or not isinstance(value, str):
            return value
        try:
            return spellings.standard(column.type, text) if (text := value.strip()) else None
        except ValueError as error:
            raise BadRow(self.place(), column.name, str(error)) from None

    def _texts(self) -> Iterator[tuple[ColumnType, str]]:
        for _, values in self._records():
            yield from ((column.type, value.strip()) for column, value in values if isinstance(value, str))


def _folded(name: str) -> str:
    return name.strip().casefold()
