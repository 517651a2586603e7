"""Comparisons, `in`, and the logical operators.

Null equals only null, is neither less nor greater than anything, and counts as unknown in `and`, `or` and `not`.
"""

import operator
from collections.abc import Callable, Sequence, Set
from typing import Any

from demaq.gateways.odata.expressions.literals import adapted
from demaq.gateways.odata.expressions.terms import (
    EXACT_TYPES,
    Choices,
    FilterTerm,
    bounds_of,
    cell_of,
    derived,
    promoted,
    strict,
)
from demaq.gateways.odata.protocol.errors import bad_query
from demaq.gateways.odata.protocol.model import KEY, EdmType
from dqlang.tables.schema import Row

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_INSTANTS = (EdmType.DATE, EdmType.DATE_TIME)


def comparison(name: str, left: FilterTerm, right: FilterTerm) -> FilterTerm:
    if left.type is not right.type:
        left, right = _comparable(name, left, right)
    if name == "eq":
        return _equality(left, right)
    if name == "ne":
        return negation(_equality(left, right))
    is_ordered, first, second = _ORDERINGS[name], left.evaluate, right.evaluate
    holds_for_nulls = name in ("le", "ge")

    def evaluate(row: Row) -> bool:
        one, other = first(row), second(row)
        if one is None or other is None:
            return holds_for_nulls and one is other
        return is_ordered(one, other)

    test = derived(EdmType.BOOLEAN, evaluate, [left, right])
    lower, higher = (left, right) if name in ("lt", "le") else (right, left)
    test.bounds = bounds_of(lower, higher, is_upper=True) + bounds_of(higher, lower, is_upper=False)
    return test


def membership(term: FilterTerm, members: Sequence[FilterTerm]) -> FilterTerm:
    if not all(member.is_constant for member in members):
        raise bad_query("in takes a list of literals")
    pairs = [_comparable("in", term, member) for member in members]
    if any(left is not term for left, _ in pairs):
        return junction("or", [_equality(*pair) for pair in pairs])
    return _one_of(term, [member.value for _, member in pairs])


def negation(term: FilterTerm) -> FilterTerm:
    return strict(EdmType.BOOLEAN, operator.not_, [condition("not", term)])


def junction(name: str, terms: Sequence[FilterTerm]) -> FilterTerm:
    """Joins any number of conditions by `and` or `or`. The first that decides ends the evaluation."""
    evaluators = [condition(name, term).evaluate for term in terms]
    deciding = name == "or"

    def evaluate(row: Row) -> bool | None:
        result: bool | None = not deciding
        for each in evaluators:
            if (value := each(row)) == deciding:
                return deciding
            if value is None:
                result = None
        return result

    joined = derived(EdmType.BOOLEAN, evaluate, terms)
    joined.choices = (_either if deciding else _both)([term.choices or {} for term in terms])
    joined.bounds = () if deciding else [bound for term in terms for bound in term.bounds]
    return joined


def condition(user: str, term: FilterTerm) -> FilterTerm:
    if term.type is not EdmType.BOOLEAN and term.type is not EdmType.NULL:
        raise bad_query(f"{user} takes a condition, not an {term.type}")
    return term


def _comparable(name: str, left: FilterTerm, right: FilterTerm) -> tuple[FilterTerm, FilterTerm]:
    """Gives both a type in which they compare. A date stands for its midnight in UTC."""
    left, right = adapted(left, right.type), adapted(right, left.type)
    if EdmType.DOUBLE in (left.type, right.type):
        given, left, right = (left.type, right.type), promoted(left), promoted(right)
    else:
        given = left.type, right.type
    types = {left.type, right.type} - {EdmType.NULL}
    if len(types) > 1 and not (types.issubset(EXACT_TYPES) or types.issubset(_INSTANTS)):
        raise bad_query(f"{name} cannot compare an {given[0]} with an {given[1]}")
    return left, right


def _equality(left: FilterTerm, right: FilterTerm) -> FilterTerm:
    if right.is_constant:
        return _one_of(left, [right.value])
    if left.is_constant:
        return _one_of(right, [left.value])
    first, second = left.evaluate, right.evaluate
    return derived(EdmType.BOOLEAN, lambda row: first(row) == second(row), [left, right])


def _one_of(term: FilterTerm, values: Sequence[object]) -> FilterTerm:
    """Tests a column by its cell, which needs no decoding and can select an index."""
    position = term.column
    if position is None or position == KEY:
        wanted: Set[Any] = {value for value in values if value == value}
        evaluate = term.evaluate
        test = derived(EdmType.BOOLEAN, lambda row: evaluate(row) in wanted, [term])
        test.choices = {KEY: wanted - {None}} if position == KEY else None
        return test
    cells = {cell for value in values if (cell := cell_of(term.type, value))}
    return FilterTerm(EdmType.BOOLEAN, lambda row: row[position] in cells, False, None, 1, {position: cells})


def _both(parts: Sequence[Choices]) -> Choices:
    choices: dict[int, Set[str]] = {}
    for position, cells in (item for part in parts for item in part.items()):
        choices[position] = choices.get(position, cells) & cells
    return choices


def _either(parts: Sequence[Choices]) -> Choices:
    shared = (position for position in parts[0] if all(position in part for part in parts))
    return {position: {cell for part in parts for cell in part[position]} for position in shared}
