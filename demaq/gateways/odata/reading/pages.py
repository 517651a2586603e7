"""Computes one page of a result in JSON, or the whole of it in CSV."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from demaq.client.tables.csv_text import CsvWriter
from demaq.gateways.odata.protocol.model import KEY, KEY_NAME
from demaq.gateways.odata.reading import links
from demaq.gateways.odata.reading.links import PageCursor
from demaq.gateways.odata.reading.query import RowQuery
from demaq.gateways.odata.reading.scans import Chunks, count_matches, find_row, matches, window
from demaq.gateways.odata.reading.slices import Job
from demaq.gateways.odata.reading.snapshots import SnapshotLease
from demaq.gateways.odata.reading.sorting import MAX_FIRST_ROWS, SortedResult, first_rows
from dqlang.tables.schema import Column, ColumnType, Row
from topology.units import MEBIBYTE
from workers.tables.snapshot import TableSnapshot

PAGE_CHARACTERS = 4 * MEBIBYTE
"""A page ends with the row that takes it past this size."""
_PIECE_CHARACTERS = 64 * 1024


@dataclass(slots=True)
class ResultPage:
    """A result page holds rows as JSON objects."""

    members: list[str]
    total: int
    last_row: Row | None
    """`None` unless more rows follow."""
    sorted_result: SortedResult | None


def read_page(
    lease: SnapshotLease,
    query: RowQuery,
    size: int,
    write: Callable[[Row], str],
    cursor: PageCursor | None,
    sorted_result: SortedResult | None,
) -> Job[ResultPage]:
    """`sorted_result` is that of an earlier page, if it has been kept."""
    snapshot, after, skip, limit, total = lease.snapshot, None, query.skip, query.top, 0
    if cursor:
        after = yield from _last_row(lease, query, cursor)
        skip, limit, total = 0, None if limit is None else max(0, limit - cursor.delivered), cursor.total
    elif query.wants_count:
        total = yield from count_matches(snapshot, query)

    chunks: Chunks
    if not query.order or limit == 0:
        chunks = matches(snapshot, query, after)
    elif not cursor and limit and limit <= size and skip + limit <= MAX_FIRST_ROWS:
        chunks = ([row] for row in (yield from first_rows(matches(snapshot, query), query, skip + limit)))
    else:
        if sorted_result is None:
            yield from (sorted_result := SortedResult(query.order)).fill(matches(snapshot, query))
        chunks = sorted_result.chunks(after)

    members: list[str] = []
    characters = 0
    for chunk in window(chunks, skip, limit) if skip or limit is not None else chunks:
        for row in chunk:
            if len(members) >= size or characters >= PAGE_CHARACTERS:
                return ResultPage(members, total, after, sorted_result)
            members.append(member := write(row))
            after, characters = row, characters + len(member)
        yield
    return ResultPage(members, total, None, None)


def _last_row(lease: SnapshotLease, query: RowQuery, cursor: PageCursor) -> Job[Row]:
    row = lease.last_row
    if row is None or query.entities.row_ids.of(row) != cursor.last_id or not query.entities.admits(row):
        row = yield from find_row(lease.snapshot, query.entities, cursor.last_id)
    if row is None:
        raise links.expired()
    return row


class CsvExport:
    """A CSV export gives a whole result in pieces. It has the column `rowId` only if `$select` names it."""

    def __init__(self, snapshot: TableSnapshot, query: RowQuery) -> None:
        entities = query.entities
        self._positions = query.selection or range(len(entities.columns))
        self._row_id = entities.row_ids.of
        columns = (*entities.columns, Column(KEY_NAME, ColumnType.STRING))
        self._writer = CsvWriter([columns[at]._replace(name=entities.property_names[at]) for at in self._positions])
        self._texts = self._lines(snapshot, query)
        self.is_done = False

    def next_piece(self) -> Job[bytes]:
        """Only the last piece may be empty."""
        texts, characters = [], 0
        for text in self._texts:
            if text:
                texts.append(text)
            if (characters := characters + len(text)) >= _PIECE_CHARACTERS:
                break
            yield
        else:
            self.is_done = True
        return "".join(texts).encode()

    def _lines(self, snapshot: TableSnapshot, query: RowQuery) -> Iterator[str]:
        yield self._writer.header
        chunks = matches(snapshot, query)
        if query.order:
            result = SortedResult(query.order)
            yield from ("" for _ in result.fill(chunks))
            chunks = result.chunks()
        for chunk in window(chunks, query.skip, query.top):
            yield self._writer.lines(chunk if query.selection is None else map(self._selected, chunk))

    def _selected(self, row: Row) -> Row:
        return tuple([self._row_id(row) if position == KEY else row[position] for position in self._positions])
