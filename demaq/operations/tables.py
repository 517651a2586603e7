"""Reads and watches the rows of relations and views, and changes relations by the rows of files."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Literal

from demaq.client.interface import ApplicationClient
from demaq.client.row_files.opening import open_row_file
from demaq.client.tables.batches import BatchBuilder
from demaq.client.tables.names import columns_of, writable_columns
from demaq.client.tables.reader import START_SECONDS, TableReader, await_fills
from demaq.client.tables.values import select_rows
from demaq.client.tables.versions import parse_version, version_text
from demaq.operations.protocol import ChangeRequest, ChangeResult, Listening, RowsHeading, RowsPortion, RowsRequest
from dqlang.errors import Error
from dqlang.tables.schema import Column, Row
from topology.units import MEBIBYTE
from workers.tables.snapshot import TableSnapshot

_PORTION_ROWS = 1000
_PORTION_CHARACTERS = MEBIBYTE
_POLL_SECONDS = 0.5
_PAUSE_PER_COMPARISON = 4
"""A watch rests this many times as long as its last comparison took, so it leaves most of a core to the rules."""


def rows(client: ApplicationClient, request: RowsRequest) -> Iterator[RowsHeading | RowsPortion | Listening]:
    name, application = request.name, client.catalog.application
    columns_of(client.application, name)
    at_least = None if request.at_least is None else parse_version(request.at_least, application)
    with closing(client.open_tables([name])) as reader:
        first = reader.snapshot(stale=request.stale, at_least=at_least)
        with await_fills(reader, first, [name], 0 if request.stale else START_SECONDS) as snapshot:
            columns, selected = _select(snapshot, request)
            yield RowsHeading(columns, version_text(snapshot.version, application))
            yield from _portions(selected, "added")
            if request.watch:
                yield from _watch(reader, snapshot, request)


def change(client: ApplicationClient, request: ChangeRequest) -> ChangeResult:
    application = client.application
    observed = None if request.observed is None else parse_version(request.observed, application.name)
    builder = BatchBuilder(application)
    for documents, collect in ((request.removals, builder.remove), (request.additions, builder.add)):
        for document in documents:
            columns = writable_columns(application, document.relation)
            file = open_row_file(document.file, document.content, document.relation, columns, request.options)
            collect(document.relation, file, file.place)
    batch = builder.build(observed)
    version = None if request.dry_run else version_text(client.change(batch), application.name)
    return ChangeResult(version, sum(map(len, batch.removals.values())), sum(map(len, batch.additions.values())))


def _select(snapshot: TableSnapshot, request: RowsRequest) -> tuple[tuple[Column, ...], Iterator[Row]]:
    optional = {column.name for column in snapshot.entry(request.name).columns if column.is_optional}
    where = {name: text or None if name in optional else text for name, text in request.where.items()}
    return select_rows(snapshot, request.name, where)


def _watch(reader: TableReader, seen: TableSnapshot, request: RowsRequest) -> Iterator[RowsPortion | Listening]:
    """Compares each snapshot with the one before. Both are sorted, so neither has to fit in memory."""
    try:
        while True:
            yield Listening()
            if not reader.wait_for_change(seen.version, _POLL_SECONDS):
                continue
            began, before, seen = time.thread_time(), seen, reader.snapshot(stale=True)
            with before:
                if seen.entry(request.name).columns != before.entry(request.name).columns:
                    raise Error(f"the columns of {request.name} have changed")
                yield from _portions(_only_in(before, seen, request), "removed")
                yield from _portions(_only_in(seen, before, request), "added")
            time.sleep((time.thread_time() - began) * _PAUSE_PER_COMPARISON)
    finally:
        seen.close()


def _only_in(snapshot: TableSnapshot, other: TableSnapshot, request: RowsRequest) -> Iterator[Row]:
    others = _select(other, request)[1]
    following = next(others, None)
    for row in _select(snapshot, request)[1]:
        while following is not None and following < row:
            following = next(others, None)
        if following != row:
            yield row


def _portions(selected: Iterable[Row], change: Literal["added", "removed"]) -> Iterator[RowsPortion]:
    portion, size = [], 0
    for row in selected:
        portion.append(row)
        size += sum(map(len, row))
        if len(portion) == _PORTION_ROWS or size > _PORTION_CHARACTERS:
            yield RowsPortion(portion, change)
            portion, size = [], 0
    if portion:
        yield RowsPortion(portion, change)
