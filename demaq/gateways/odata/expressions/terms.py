"""Typed expressions, and the values that they compute.

A string is a `str`, a Boolean a `bool`, a double a `float`, any other number an `int` or a `Decimal`, and null is
`None`. A date, a time or a duration is an `int` of nanoseconds; dates and instants count from 1970 in UTC.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from demaq.gateways.odata.protocol.errors import bad_query
from demaq.gateways.odata.protocol.model import EDM_TYPES, KEY, EdmType, EntitySet
from dqlang.errors import XQueryError
from dqlang.tables import spelling
from dqlang.tables.schema import Row
from dqlang.xdm.numbers import as_double
from dqlang.xdm.temporal import DAY

MAX_DEPTH = 64
EXACT_TYPES = (EdmType.INTEGER, EdmType.DECIMAL)
NUMERIC_TYPES = (*EXACT_TYPES, EdmType.DOUBLE)

Choices = Mapping[int, Set[str]]
"""By the position of a column, the cells of which a row must have one. For `KEY`, they are row ids."""

_VALUES: dict[EdmType, Callable[[str], Any]] = {
    EdmType.STRING: spelling.string_value,
    EdmType.BOOLEAN: "true".__eq__,
    EdmType.INTEGER: spelling.decimal_value,
    EdmType.DECIMAL: spelling.decimal_value,
    EdmType.DOUBLE: spelling.double_value,
    EdmType.DATE: spelling.day_start,
    EdmType.DATE_TIME: spelling.instant_value,
    EdmType.DURATION: spelling.integer_value,
}


class CellBound(NamedTuple):
    """A cell bound is the lowest or the highest cell that a row may have in a column.

    An upper bound also admits the cells that start with it.
    """

    position: int
    cell: str
    is_upper: bool


@dataclass(slots=True)
class FilterTerm:
    """A filter term is an expression whose type has been checked."""

    type: EdmType
    evaluate: Callable[[Row], Any]
    is_constant: bool = False
    column: int | None = None
    """The position of the property, if it is just that."""
    depth: int = 0
    choices: Choices | None = None
    """For a condition, the cells without which it cannot be true. They select an index."""
    bounds: Sequence[CellBound] = ()
    """For a condition, the bounds outside which it cannot be true. They shorten a scan."""

    @property
    def value(self) -> Any:
        """The value of a constant."""
        return self.evaluate(())


def constant(edm_type: EdmType, value: object) -> FilterTerm:
    return FilterTerm(edm_type, lambda _: value, True)


@lru_cache(1024)
def property_term(entities: EntitySet, position: int) -> FilterTerm:
    if position == KEY:
        return FilterTerm(EdmType.STRING, entities.row_ids.of, False, KEY)
    edm_type = EDM_TYPES[entities.columns[position].type]
    value_of, empty = _VALUES[edm_type], spelling.EMPTY

    def evaluate(row: Row) -> Any:
        return None if (cell := row[position]) == empty else value_of(cell)

    return FilterTerm(edm_type, evaluate, False, position)


def derived(edm_type: EdmType, evaluate: Callable[[Row], Any], operands: Sequence[FilterTerm]) -> FilterTerm:
    """The term of an operator or a function. That of constants is computed at once."""
    if (depth := 1 + max(operand.depth for operand in operands)) > MAX_DEPTH:
        raise too_deep()
    if all(operand.is_constant for operand in operands):
        return constant(edm_type, evaluate(()))
    return FilterTerm(edm_type, evaluate, depth=depth)


def strict(edm_type: EdmType, function: Callable[..., Any], operands: Sequence[FilterTerm]) -> FilterTerm:
    """Applies a function to the values of the operands. The result is null if one of them is."""
    evaluators = [operand.evaluate for operand in operands]

    def evaluate(row: Row) -> Any:
        values = [each(row) for each in evaluators]
        return None if None in values else function(*values)

    return derived(edm_type, evaluate, operands)


def promoted(term: FilterTerm) -> FilterTerm:
    """Converts a number to a double."""
    return strict(EdmType.DOUBLE, as_double, [term]) if term.type in EXACT_TYPES else term


def too_deep() -> Exception:
    return bad_query(f"the expression is nested deeper than {MAX_DEPTH}")


def cell_of(edm_type: EdmType, value: Any) -> str | None:
    """The cell that equals the value in a column of this type, or `None` if no cell can."""
    if value is None:
        return spelling.EMPTY
    try:
        if edm_type is EdmType.STRING:
            return spelling.string_cell(value)
        if edm_type is EdmType.DATE:
            return cell if spelling.day_start(cell := spelling.day_cell(value)) == value else None
        if edm_type is EdmType.DATE_TIME:
            return spelling.instant_cell(value)
        return _sorting_text(value) if value == value else None
    except XQueryError:
        return None


def bounds_of(term: FilterTerm, limit: FilterTerm, *, is_upper: bool) -> list[CellBound]:
    """The bound that a constant sets to a column. There is none for other terms, or for null."""
    if term.column is None or term.column == KEY or not limit.is_constant or limit.value is None:
        return []
    cell = cell_of(term.type, limit.value - limit.value % DAY if term.type is EdmType.DATE else limit.value)
    return [CellBound(term.column, cell, is_upper)] if cell else []


def sorting_cell(term: FilterTerm) -> Callable[[Row], str]:
    """Gives a text without NUL that sorts as the term's value does, with null first."""
    if term.column is not None and term.column != KEY:
        return itemgetter(term.column)
    evaluate = term.evaluate
    return lambda row: _sorting_text(evaluate(row))


def _sorting_text(value: object) -> str:
    if isinstance(value, str):
        return spelling.EMPTY_STRING + value.replace("\0", spelling.EMPTY)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return spelling.double_cell(value)
    if isinstance(value, int):
        return spelling.integer_cell(value)
    return spelling.decimal_cell(value) if isinstance(value, Decimal) else spelling.EMPTY
