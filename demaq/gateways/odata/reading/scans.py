"""Finds the rows of a query in a snapshot, in the table's order, and in chunks that each take little work."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, takewhile

from demaq.gateways.odata.protocol.model import KEY, EntitySet
from demaq.gateways.odata.reading.query import RowQuery, row_query
from demaq.gateways.odata.reading.slices import Job
from dqlang.tables.schema import Row
from workers.tables.snapshot import TableSnapshot

Chunks = Iterator[list[Row]]
"""A chunk may be empty, if none of the rows that were examined for it has matched."""

_CHUNK_COST = 64_000
_ROW_COST = 1000
"""Each character of a row adds 1 to its cost, and each character of the query's expressions adds 10."""


def matches(snapshot: TableSnapshot, query: RowQuery, after: Row | None = None) -> Chunks:
    return chunked(_candidates(snapshot, query, after), query)


def chunked(rows: Iterable[Row], query: RowQuery) -> Chunks:
    """Those of the rows that pass the query's condition."""
    passes = query.condition.evaluate if query.condition else None
    row_cost, budget = _ROW_COST + 10 * query.weight, _CHUNK_COST
    chunk = []
    for row in rows:
        if passes is None or passes(row):
            chunk.append(row)
        budget -= row_cost + sum(map(len, row))
        if budget <= 0:
            yield chunk
            chunk, budget = [], _CHUNK_COST
    yield chunk


def window(chunks: Chunks, skip: int, limit: int | None) -> Chunks:
    """Leaves out the first rows, and ends with the last one that is wanted."""
    if limit == 0:
        return
    for chunk in chunks:
        part = chunk[skip : None if limit is None else skip + limit]
        skip = max(0, skip - len(chunk))
        yield part
        if limit is not None and not (limit := limit - len(part)):
            return


def count_matches(snapshot: TableSnapshot, query: RowQuery) -> Job[int]:
    if query.condition is None:
        return snapshot.count(query.entities.table)
    count = 0
    for chunk in matches(snapshot, query):
        count += len(chunk)
        yield
    return count


def find_row(snapshot: TableSnapshot, entities: EntitySet, row_id: str) -> Job[Row | None]:
    if (locator := entities.row_ids.locate(row_id)) is None:
        return None
    if locator.is_whole:
        row = locator.start
        return row if entities.admits(row) and snapshot.contains(entities.table, row) else None
    for chunk in matches(snapshot, row_query(entities, row_id)):
        if chunk:
            return chunk[0]
        yield
    return None


def _candidates(snapshot: TableSnapshot, query: RowQuery, after: Row | None) -> Iterable[Row]:
    """All rows that may match. They come from an index if the condition allows only some cells in its columns."""
    table = query.entities.table
    if not (choices := query.condition and query.condition.choices):
        return _within_bounds(snapshot, query, {}, after)
    if not all(choices.values()):
        return ()
    if KEY in choices:
        found = heapq.merge(*(_located(snapshot, query.entities, row_id) for row_id in choices[KEY]))
        return (row for row, _ in groupby(found) if after is None or row > after)
    where = {position: cell for position, cells in choices.items() if len(cells) == 1 for cell in cells}
    if len(where) < len(choices):
        varied = min(choices.keys() - where.keys(), key=lambda position: len(choices[position]))
        indexed = (snapshot.indexed(table, {**where, varied: cell}) for cell in choices[varied])
        if len(look_ups := list(takewhile(lambda part: varied in part, indexed))) == len(choices[varied]):
            return heapq.merge(*(_within_bounds(snapshot, query, part, after) for part in look_ups))
    return _within_bounds(snapshot, query, snapshot.indexed(table, where), after)


def _within_bounds(
    snapshot: TableSnapshot, query: RowQuery, where: Mapping[int, str], after: Row | None
) -> Iterable[Row]:
    """The rows of a look-up are sorted by the first column that it leaves open, so its bounds cut them short."""
    table, column = query.entities.table, next(position for position in range(len(where) + 1) if position not in where)
    bounds = [bound for bound in (query.condition.bounds if query.condition else ()) if bound.position == column]
    first: list[Row] = []
    if lowest := max((bound.cell for bound in bounds if not bound.is_upper), default=None):
        start = (*(where[position] for position in range(column)), lowest)
        if after is None or after < start:
            after = start
            if len(start) == len(query.entities.columns) and snapshot.contains(table, start):
                first.append(start)
    rows = chain(first, snapshot.rows(table, where, after))
    if highest := min((bound.cell for bound in bounds if bound.is_upper), default=None):
        return takewhile(lambda row: row[column][: len(highest)] <= highest, rows)
    return rows


def _located(snapshot: TableSnapshot, entities: EntitySet, row_id: str) -> Iterable[Row]:
    if (locator := entities.row_ids.locate(row_id)) is None:
        return ()
    if locator.is_whole:
        return [locator.start] if snapshot.contains(entities.table, locator.start) else ()
    start = "\0".join(locator.start)
    return takewhile(lambda row: "\0".join(row).startswith(start), snapshot.rows(entities.table, after=locator.start))
