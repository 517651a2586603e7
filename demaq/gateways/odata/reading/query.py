"""A query is what the options of a read ask of an entity set."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from demaq.gateways.odata.expressions import conditions
from demaq.gateways.odata.expressions.parser import FilterParser, OrderItem
from demaq.gateways.odata.expressions.terms import FilterTerm, constant, property_term
from demaq.gateways.odata.protocol.errors import bad_query, quoted
from demaq.gateways.odata.protocol.model import KEY, EdmType, EntitySet
from demaq.gateways.odata.protocol.payloads import Selection

_NUMBER = re.compile("[0-9]{1,19}")


@dataclass(slots=True)
class RowQuery:
    """A row query has been checked against its entity set, and can run on any snapshot."""

    entities: EntitySet
    condition: FilterTerm | None = None
    order: Sequence[OrderItem] = ()
    """Empty if the table's own order will do, which is by its columns from left to right. That order breaks ties."""
    selection: Selection = None
    skip: int = 0
    top: int | None = None
    wants_count: bool = False
    weight: int = 0
    """The length of its expressions, as a measure of what they cost for each row."""


def parse_query(entities: EntitySet, options: Mapping[str, str], now: int) -> RowQuery:
    """Raises `Refusal`."""
    query = RowQuery(entities)
    if (text := options.get("$filter")) is not None:
        query.condition = FilterParser("$filter", text, entities, options, now).condition()
        query.weight = len(text)
    query.condition = _within_own_rows(entities, query.condition)
    if (text := options.get("$orderby")) is not None:
        query.order = _needed(FilterParser("$orderby", text, entities, options, now).order(), query)
        query.weight += len(text)
    if (text := options.get("$select")) is not None:
        query.selection = _selection(entities, text)
    if (text := options.get("$skip")) is not None:
        query.skip = _number("$skip", text)
    if (text := options.get("$top")) is not None:
        query.top = _number("$top", text)
    if (text := options.get("$count")) is not None:
        if text.lower() not in ("true", "false"):
            raise bad_query(f"$count takes true or false, not {quoted(text)}")
        query.wants_count = text.lower() == "true"
    return query


def row_query(entities: EntitySet, row_id: str, selection: Selection = None) -> RowQuery:
    return RowQuery(entities, _within_own_rows(entities, _equals(entities, KEY, row_id)), selection=selection, top=1)


def _within_own_rows(entities: EntitySet, condition: FilterTerm | None) -> FilterTerm | None:
    """The owner is tested first, so the caller's expressions never run, or fail, on the rows of others."""
    if (owner := entities.owner) is None:
        return condition
    is_own = _equals(entities, owner.position, owner.name)
    return conditions.junction("and", [is_own, condition]) if condition else is_own


def _equals(entities: EntitySet, position: int, text: str) -> FilterTerm:
    return conditions.comparison("eq", property_term(entities, position), constant(EdmType.STRING, text))


def _number(option: str, text: str) -> int:
    if not _NUMBER.fullmatch(text):
        raise bad_query(f"{option} takes a whole number of up to 19 digits that is not negative, not {quoted(text)}")
    return int(text)


def _selection(entities: EntitySet, text: str) -> Selection:
    names = dict.fromkeys(name.strip() for name in text.split(","))
    positions = tuple(dict.fromkeys(entities.position(name) for name in names if name != "*"))
    return None if "*" in names else positions


def _needed(order: list[OrderItem], query: RowQuery) -> list[OrderItem]:
    """Drops the columns that the filter fixes, and all of an order that the table has anyway."""
    choices = (query.condition and query.condition.choices) or {}
    fixed = {position for position, cells in choices.items() if len(cells) == 1}
    order = [item for item in order if item.term.column not in fixed]
    free = [(position, False) for position in range(len(query.entities.columns)) if position not in fixed]
    return [] if [(item.term.column, item.is_descending) for item in order] == free[: len(order)] else order
