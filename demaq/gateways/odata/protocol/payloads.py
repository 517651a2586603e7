"""Rows as JSON. Numbers are read and written as text, so a decimal never passes through a float."""

import json
import re
from collections.abc import Callable, Iterable
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from json.encoder import encode_basestring
from operator import call
from typing import Any, NoReturn
from urllib.parse import quote

from demaq.client.tables.batches import BadRow, RowConverter
from demaq.gateways.content.media_types import media_type
from demaq.gateways.odata.protocol.errors import BAD_ROW, not_supported, quoted
from demaq.gateways.odata.protocol.exchange import ODataRequest
from demaq.gateways.odata.protocol.model import EDM_TYPES, KEY, KEY_NAME, EntitySet
from demaq.gateways.odata.protocol.negotiation import JSON, Representation
from demaq.gateways.web.refusals import Refusal
from dqlang.tables.cells import EMPTY, converter
from dqlang.tables.schema import Column, ColumnType, Row

Selection = tuple[int, ...] | None
"""The positions of the properties that `$select` names. `None` selects all."""

_SPECIAL_DOUBLES = ("INF", "-INF", "NaN")
_SELF_EVIDENT = (ColumnType.STRING, ColumnType.BOOLEAN)
_WITHOUT_SECONDS = re.compile(r"((?:^|T)[0-9]{2}:[0-9]{2})(?![:0-9])")


class JsonRows:
    """Writes the rows of an entity set, for one selection and one representation."""

    def __init__(self, entities: EntitySet, selection: Selection, form: Representation, root: str) -> None:
        self.content_type = form.content_type
        names, columns = entities.property_names, entities.columns
        self._positions = None if selection is None else [position for position in selection if position != KEY]
        positions = range(len(columns)) if self._positions is None else self._positions
        self._writers = [_cell_writer(columns[position], form.quotes_numbers) for position in positions]
        self._row_id = entities.row_ids.of
        self._url = f"{root}{quote(entities.name)}"
        self._context = None
        if form.metadata != "none":
            selected = "" if selection is None else f"({','.join(names[position] for position in selection)})"
            self._context = f"{root}$metadata#{quote(entities.name + selected, safe='(),')}"

        has_key, is_full = selection is None or KEY in selection, form.metadata == "full"
        members = [f'"@odata.type":"#{entities.type_name}"'] if is_full else []
        if is_full or (self._context and not has_key):
            link = encode_basestring(self.url_of("{0}"))  # The URL is escaped, so it has no other braces.
            members += [f'"@odata.id":{link}', *([f'"@odata.readLink":{link}'] if is_full else [])]
            members += [f'"@odata.editLink":{link}'] if is_full and entities.is_writable else []
        members += [f'"{KEY_NAME}":"{{0}}"'] if has_key else []
        for number, position in enumerate(positions, 1):
            if is_full and (column_type := columns[position].type) not in _SELF_EVIDENT:
                members.append(f'"{names[position]}@odata.type":"#{EDM_TYPES[column_type].removeprefix("Edm.")}"')
            members.append(f'"{names[position]}":{{{number}}}')
        self._format = ("{{" + ",".join(members) + "}}").format
        self._count = '"@odata.count":"{}",' if form.quotes_numbers else '"@odata.count":{},'
        self._head = f'{{"@odata.context":{encode_basestring(self._context)},' if self._context else "{"

    def url_of(self, row_id: str) -> str:
        return f"{self._url}('{row_id}')"

    def member(self, row: Row) -> str:
        """The row as a member of a collection."""
        cells = row if self._positions is None else map(row.__getitem__, self._positions)
        return self._format(self._row_id(row), *map(call, self._writers, cells))

    def entity(self, row: Row) -> bytes:
        head = self._head[:-2] + '/$entity",' if self._context else self._head
        return (head + self.member(row)[1:]).encode()

    def collection(self, members: Iterable[str], count: int | None, next_query: str | None) -> bytes:
        head = self._head if count is None else self._head + self._count.format(count)
        tail = "" if next_query is None else f',"@odata.nextLink":{encode_basestring(f"{self._url}?{next_query}")}'
        return f'{head}"value":[{",".join(members)}]{tail}}}'.encode()


json_rows = lru_cache(512)(JsonRows)


def _cell_writer(column: Column, quotes_numbers: bool) -> Callable[[str], str]:
    to_text: Callable[[str], str] = converter(column.type).to_text

    def write_text(cell: str) -> str:
        return encode_basestring(to_text(cell))

    def write_double(cell: str) -> str:
        return f'"{text}"' if (text := to_text(cell)) in _SPECIAL_DOUBLES else text

    is_exact = column.type in (ColumnType.INTEGER, ColumnType.DECIMAL)
    is_bare = column.type is ColumnType.BOOLEAN or (is_exact and not quotes_numbers)
    write = to_text if is_bare else write_double if column.type is ColumnType.DOUBLE else write_text
    return (lambda cell: "null" if cell == EMPTY else write(cell)) if column.is_optional else write


def with_seconds(time: str) -> str:
    """OData lets a time lack its seconds, and XML Schema does not."""
    return _WITHOUT_SECONDS.sub(r"\1:00", time)


def require_json(request: ODataRequest) -> None:
    """A web page can post a form or plain text to another site without its consent, but not JSON."""
    given = media_type(request.headers)
    if given.name != JSON or given.charset.lower() not in ("", "utf-8", "utf8"):
        raise Refusal(415, f"the body must have the Content-Type {JSON}, and be UTF-8")


def read_row(entities: EntitySet, body: bytes) -> Row:
    """The row of a POST. Annotations are ignored, and so is `rowId`, since it is computed. Raises `Refusal`."""
    members = _decoded(body)
    if not isinstance(members, dict):
        raise Refusal(400, "the body must be one JSON object; several rows go into a $batch", BAD_ROW)
    values = {}
    for name, value in members.items():
        if name.endswith("@odata.bind"):
            raise not_supported("@odata.bind")
        if "@" in name or name == KEY_NAME:
            continue
        if (position := entities.positions.get(name)) is None:
            raise Refusal(400, entities.unknown_property(name), BAD_ROW)
        if (column := entities.columns[position].name) in values:
            _refuse_repeated(name)
        is_time = entities.columns[position].type is ColumnType.DATE_TIME and isinstance(value, str)
        values[column] = with_seconds(value) if is_time else value
    if owner := entities.owner:
        column = entities.columns[owner.position].name
        if values.get(column) not in (None, owner.name):
            raise Refusal(403, f"the {column} of a row must be the caller's name, {quoted(owner.name)}", BAD_ROW)
        values[column] = owner.name
    try:
        return _converter(entities).row(values, lambda: f"cannot add the row to {entities.name}")
    except BadRow as error:
        raise Refusal(400, str(error), BAD_ROW) from None


@lru_cache(512)
def _converter(entities: EntitySet) -> RowConverter:
    return RowConverter(entities.table, entities.columns)


def _refuse_repeated(name: str) -> NoReturn:
    raise Refusal(400, f"the property {quoted(name)} is given twice", BAD_ROW)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            _refuse_repeated(name)
        members[name] = value
    return members


def _refuse_constant(name: str) -> NoReturn:
    raise Refusal(400, f'{name} is not JSON; a double may be the string "INF", "-INF" or "NaN"', BAD_ROW)


_decoder = json.JSONDecoder(
    parse_float=Decimal, parse_int=Decimal, parse_constant=_refuse_constant, object_pairs_hook=_object
)


def _decoded(body: bytes) -> object:
    try:
        return _decoder.decode(body.decode("utf-8-sig"))
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON in UTF-8: {error}", BAD_ROW) from None
    except (RecursionError, InvalidOperation):
        raise Refusal(400, "the body is nested too deeply, or has a number that is out of range", BAD_ROW) from None
