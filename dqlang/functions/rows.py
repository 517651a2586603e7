"""`qs:rows`, through which rules read relations and views."""

from collections.abc import Callable, Iterable

from dqlang.context import Evaluation, StaticContext
from dqlang.errors import XQueryError, suggestion
from dqlang.errors.codes import UNKNOWN_NAME
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency
from dqlang.limits import check_items
from dqlang.tables.cells import EMPTY, column_converter
from dqlang.tables.keys import NO_CELL, key_maker, promoted
from dqlang.tables.schema import Column, ColumnType, Row
from dqlang.xdm.atomic import Atomic, excerpt
from dqlang.xdm.items import Map, atomize_optional

_READS_TABLES = Dependency.HISTORY | Dependency.TABLES
_EXACT_DOUBLES = 2.0**53
"""Below this size, one integer at most equals a double."""
_CHECK_TIME_EVERY = 1024


@function("qs:rows", "xs:string", returns="map(*)*", static=True, depends=_READS_TABLES)
@function("qs:rows", "xs:string", "map(*)", returns="map(*)*", static=True, depends=_READS_TABLES)
def rows(evaluation: Evaluation, static: StaticContext, name: str, where: Map | None = None) -> list[Map]:
    """The rows whose columns equal the entries of `where`, sorted by their columns."""
    if evaluation.tables is None:
        raise XQueryError("XPDY0002", "there are no relations and views here: only a rule reads them")
    if (columns := static.tables.get(name)) is None:
        similar = suggestion(excerpt(name), static.tables)
        raise XQueryError(UNKNOWN_NAME, f"there is no relation or view {excerpt(name)}{similar}")
    cells: dict[int, str] = {}
    doubles: dict[int, float] = {}
    for key, items in where.entries.values() if where else ():
        place = _place(key, name, columns)
        value = atomize_optional(items, f"the value for the column {key}")
        if isinstance(value, float) and _may_equal_several(value, columns[place]):
            doubles[place] = value
        else:
            cells[place] = _key_cell(value, columns[place], name)
    places = tuple(sorted(cells))
    if NO_CELL in cells.values():
        return []
    found = evaluation.tables.rows(name, places, tuple(map(cells.__getitem__, places)))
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
    cell = key_maker(ColumnType.DOUBLE)(value)
    return lambda row: promoted(row[place]) == cell


def _key_cell(value: Atomic | None, column: Column, table: str) -> str:
    try:
        return key_maker(column.type)(value)
    except XQueryError as error:
        problem = f"the column {column.name} of {table} cannot be looked up: {error.description}"
        raise XQueryError(error.code, problem) from None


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

    def as_map(row: Row) -> Map:
        cells = zip(readers, row, strict=True)
        return Map({name: (name, [] if cell == EMPTY else [read(cell)]) for (name, read), cell in cells})

    return [as_map(row) for row in found]
