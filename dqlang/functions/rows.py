"""`qs:rows`, through which rules read relations and views."""

from collections.abc import Callable, Iterable
from decimal import Decimal

from dqlang.context import Evaluation, StaticContext
from dqlang.errors import XQueryError, suggestion
from dqlang.errors.codes import TYPE_MISMATCH, UNKNOWN_NAME
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency
from dqlang.limits import check_items
from dqlang.tables.cells import EMPTY, column_converter, converter
from dqlang.tables.schema import Column, ColumnType, Row
from dqlang.xdm import casting
from dqlang.xdm.atomic import ATOMIC_TYPES, NUMERIC_CLASSES, STRING_CLASSES, AnyURI, Atomic, Untyped, excerpt, type_of
from dqlang.xdm.items import Map, atomize_optional
from dqlang.xdm.temporal import Duration

_READS_TABLES = Dependency.HISTORY | Dependency.TABLES
_EXACT = (ColumnType.INTEGER, ColumnType.DECIMAL)
_EXACT_DOUBLES = 2.0**53
"""Below this size, one integer at most equals a double."""
_COMPARABLE = {
    ColumnType.STRING: STRING_CLASSES | {AnyURI},
    ColumnType.BOOLEAN: {bool},
    **dict.fromkeys((*_EXACT, ColumnType.DOUBLE), NUMERIC_CLASSES),
    ColumnType.DATE: ATOMIC_TYPES["date"].classes,
    ColumnType.DATE_TIME: ATOMIC_TYPES["dateTime"].classes,
    ColumnType.DURATION: ATOMIC_TYPES["duration"].classes,
}
"""The classes of the values that `eq` compares with a column."""
_CHECK_TIME_EVERY = 1024


@function("qs:rows", "xs:string", returns="map(*)*", static=True, depends=_READS_TABLES)
@function("qs:rows", "xs:string", "map(*)", returns="map(*)*", static=True, depends=_READS_TABLES)
def rows(evaluation: Evaluation, static: StaticContext, name: str, where: Map | None = None) -> list[Map]:
    """The rows whose columns equal the entries of `where`, sorted by their columns."""
    if evaluation.tables is None:
        raise XQueryError("XPDY0002", "there are no relations and views here: only a rule reads them")
    if (columns := static.tables.get(name)) is None:
        raise XQueryError(
            UNKNOWN_NAME, f"there is no relation or view {excerpt(name)}{suggestion(name, static.tables)}"
        )
    cells: dict[int, str | None] = {}
    doubles: dict[int, float] = {}
    for key, items in where.entries.values() if where else ():
        place = _place(key, name, columns)
        value = atomize_optional(items, f"the value for the column {key}")
        if isinstance(value, float) and _may_equal_several(value, columns[place]):
            doubles[place] = value
        else:
            cells[place] = None if value is None else _key_cell(value, columns[place], name)
    places = tuple(sorted(cells))
    key_cells = tuple(cell for place in places if (cell := cells[place]) is not None)
    if len(key_cells) < len(places):
        return []
    found = evaluation.tables.rows(name, places, key_cells)
    for place, double in doubles.items():
        found = filter(_equals_double(place, double), found)
    return _maps(sorted(_bounded(evaluation, found)), columns)


def _place(key: Atomic, table: str, columns: tuple[Column, ...]) -> int:
    for place, column in enumerate(columns):
        if column.name == key:
            return place
    similar = suggestion(excerpt(key), (column.name for column in columns))
    raise XQueryError(UNKNOWN_NAME, f"{table} has no column {excerpt(key)}{similar}")


def _may_equal_several(value: float, column: Column) -> bool:
    """`eq` rounds an exact number to a double, so an index cannot find all that equal one."""
    return column.type is ColumnType.DECIMAL or (column.type is ColumnType.INTEGER and abs(value) >= _EXACT_DOUBLES)


def _equals_double(place: int, value: float) -> Callable[[Row], bool]:
    number = converter(ColumnType.DECIMAL).to_atomic
    return lambda row: row[place] != EMPTY and casting.to_double(number(row[place])) == value


def _key_cell(value: Atomic, column: Column, table: str) -> str | None:
    """The cell that equals a value, or `None` if no cell of the column can."""
    to_cell = converter(ColumnType.DECIMAL if column.type in _EXACT else column.type).from_atomic
    if type(value) is Untyped:
        if column.type is not ColumnType.DOUBLE:
            return to_cell(value)
        value = casting.to_double(value)
    if type(value) not in _COMPARABLE[column.type]:
        problem = f"the column {column.name} of {table} is an {column.type}, and cannot be compared with an"
        raise XQueryError(TYPE_MISMATCH, f"{problem} {type_of(value)}")
    if value != value or (isinstance(value, Duration) and value.months):
        return None
    try:
        return to_cell(Decimal(value) if isinstance(value, float) and column.type in _EXACT else value)
    except XQueryError:  # The value lies outside the column's range.
        return None


def _bounded(evaluation: Evaluation, found: Iterable[Row]) -> list[Row]:
    """Reads rows within the rule's limits. The watchdog cannot interrupt the store that gives them."""
    listed: list[Row] = []
    for row in found:
        listed.append(row)
        if not len(listed) % _CHECK_TIME_EVERY:
            evaluation.check_time()
            check_items(len(listed))
    return listed


def _maps(found: list[Row], columns: tuple[Column, ...]) -> list[Map]:
    readers = [(column.name, column_converter(column).to_atomic) for column in columns]
    return [
        Map(
            {
                name: (name, [] if cell == EMPTY else [read(cell)])
                for (name, read), cell in zip(readers, row, strict=True)
            }
        )
        for row in found
    ]
