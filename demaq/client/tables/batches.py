"""Builds a batch from users' rows, and refuses it as a whole if one of them is bad."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from msgspec import msgpack

from demaq.client.tables.names import shown, unknown_column, writable_columns
from dqlang.errors import Error, XQueryError
from dqlang.tables.cells import column_converter
from dqlang.tables.schema import MAX_ROW_CHARACTERS, Column, Row
from topology.formats.commands import ChangeRows, Pattern
from topology.formats.tables import Version
from topology.messages.failures import printable
from topology.model.application import Application

_Converted = TypeVar("_Converted", Row, Pattern)
_encode = msgpack.Encoder().encode


class BadRow(Error):
    """A row does not fit its relation."""

    def __init__(self, place: str, column: str | None, problem: str) -> None:
        super().__init__(printable(f"{place}, column {column}: {problem}" if column else f"{place}: {problem}"))
        self.column = column


class BatchTooLarge(Error):
    """A batch exceeds `qs:max-message-bytes`."""


class RowConverter:
    """A row converter turns mappings of Python values or text into the cells of a relation.

    Its methods raise `BadRow`, and call `place` only then, for the words that say which row it is.
    """

    def __init__(self, relation: str, columns: tuple[Column, ...]) -> None:
        self._relation = relation
        self._columns = columns
        self._names = frozenset(column.name for column in columns)
        self._converters = [(column.name, column_converter(column).from_python) for column in columns]

    def row(self, values: Any, place: Callable[[], str]) -> Row:
        """The row to add. An optional column that it does not name is empty."""
        try:
            if (type(values) is dict or isinstance(values, Mapping)) and self._names.issuperset(values):
                return tuple([convert(values.get(name)) for name, convert in self._converters])
        except XQueryError:
            pass
        raise self._refusal(values, place(), needs_all=True)

    def pattern(self, values: Any, place: Callable[[], str]) -> Pattern:
        """The rows to remove: those that have these values in the columns named."""
        try:
            if isinstance(values, Mapping) and values and self._names.issuperset(values):
                return tuple([convert(values[name]) if name in values else None for name, convert in self._converters])
        except XQueryError:
            pass
        raise self._refusal(values, place(), needs_all=False)

    def check_length(self, row: Row | Pattern, place: str) -> None:
        """Refuses a row that is too long, by the name of its longest column."""
        lengths = [len(cell or "") for cell in row]
        if sum(lengths) > MAX_ROW_CHARACTERS:
            problem = f"the row has {sum(lengths):,} characters, but the limit is {MAX_ROW_CHARACTERS:,}"
            raise BadRow(place, self._columns[lengths.index(max(lengths))].name, problem)

    def _refusal(self, values: object, place: str, *, needs_all: bool) -> BadRow:
        if not isinstance(values, Mapping):
            return BadRow(
                place, None, f"a row maps column names to values, but this is of type {type(values).__name__}"
            )
        for name in values:
            if name not in self._names:
                return BadRow(place, shown(name), unknown_column(self._relation, name, self._columns))
        for column in self._columns:
            if needs_all or column.name in values:
                if values.get(column.name) is None and not column.is_optional:
                    return BadRow(place, column.name, f"it has no value, but needs an {column.type}")
                try:
                    column_converter(column).from_python(values.get(column.name))
                except XQueryError as error:
                    return BadRow(place, column.name, error.description)
        return BadRow(place, None, "a row to remove names one column or more")


class BatchBuilder:
    """A batch builder collects the removals and additions of one batch. After an error, it is of no further use.

    It takes one row at a time, so it refuses an oversized batch without reading all of it. `place` says where the row
    with a number stands in the caller's input; the rows of each call count from 1.
    """

    def __init__(self, application: Application) -> None:
        self._application = application
        self._removals: dict[str, list[Pattern]] = {}
        self._additions: dict[str, list[Row]] = {}
        self._converters: dict[str, RowConverter] = {}
        self._room = application.limits.max_message_bytes

    def add(self, relation: str, rows: Iterable[object], place: Callable[[int], str] | None = None) -> None:
        place = place or (lambda number: f"cannot add to {relation}: row {number}")
        convert = self._converter(relation).row
        self._collect(relation, rows, convert, self._additions, place)

    def remove(self, relation: str, rows: Iterable[object], place: Callable[[int], str] | None = None) -> None:
        place = place or (lambda number: f"cannot remove from {relation}: row {number}")
        convert = self._converter(relation).pattern
        self._collect(relation, rows, convert, self._removals, place)

    def build(self, observed: Version | None = None, id: str = "") -> ChangeRows:
        return ChangeRows(self._removals, self._additions, None if observed is None else observed.position, id)

    def _converter(self, relation: str) -> RowConverter:
        if relation not in self._converters:
            self._converters[relation] = RowConverter(relation, writable_columns(self._application, relation))
        return self._converters[relation]

    def _collect(
        self,
        relation: str,
        rows: Iterable[object],
        convert: Callable[[object, Callable[[], str]], _Converted],
        collected: dict[str, list[_Converted]],
        place: Callable[[int], str],
    ) -> None:
        if isinstance(rows, Mapping | str | bytes) or not isinstance(rows, Iterable):
            raise Error(f"the rows of {relation} must be a list of rows, not of type {type(rows).__name__}")
        number, converted = 0, list[_Converted]()

        def current_place() -> str:
            return place(number)

        for number, values in enumerate(rows, 1):
            converted.append(row := convert(values, current_place))
            size = len(_encode(row))
            if size > MAX_ROW_CHARACTERS:
                self._converters[relation].check_length(row, place(number))
            self._room -= size
            if self._room < 0:
                raise BatchTooLarge(
                    f"{place(number)}: the batch is too large with this row; the limit is "
                    f"{self._application.limits.max_message_bytes:,} bytes (qs:max-message-bytes)"
                )
        if converted:
            collected.setdefault(relation, []).extend(converted)
