"""Sorts the rows of a query: the first few in memory, and any number in a temporary file."""

import heapq
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from demaq.gateways.core.telemetry import log
from demaq.gateways.odata.expressions.parser import OrderItem
from demaq.gateways.odata.expressions.terms import sorting_cell
from demaq.gateways.odata.reading.query import RowQuery
from demaq.gateways.odata.reading.scans import Chunks
from demaq.gateways.odata.reading.slices import Job
from demaq.gateways.web.refusals import UNAVAILABLE, Refusal
from dqlang.tables.schema import Row

MAX_FIRST_ROWS = 1000
_CHUNK_ROWS = 64
_CHUNK_BYTES = 64 * 1024
_INVERTED = bytes(range(255, -1, -1))
_SETUP = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -2048;
CREATE TABLE rows (key BLOB PRIMARY KEY, row_start INTEGER) WITHOUT ROWID;
"""


def _sort_key(order: Sequence[OrderItem]) -> Callable[[Row], bytes]:
    """Makes bytes that sort as the order says. No key is the start of another."""
    parts = [(sorting_cell(item.term), _INVERTED if item.is_descending else None) for item in order]
    return lambda row: b"".join([f"{cell(row)}\0".encode().translate(table) for cell, table in parts])


def first_rows(chunks: Chunks, query: RowQuery, count: int) -> Job[list[Row]]:
    key = _sort_key(query.order)
    best: list[tuple[bytes, Row]] = []
    for chunk in chunks:
        best += [(key(row), row) for row in chunk]
        if len(best) > 2 * count:
            best = heapq.nsmallest(count, best)
        yield
    return [row for _, row in heapq.nsmallest(count, best)]


class SortedResult:
    """A sorted result keeps rows in a B-tree, so each page starts with a seek. Its file goes with its last reference.

    The caller's expressions only make the keys, and are no part of a statement.
    """

    def __init__(self, order: Sequence[OrderItem]) -> None:
        self._key = _sort_key(order)
        self._lock = threading.Lock()
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        with self._using() as database:
            database.executescript(_SETUP)

    def fill(self, chunks: Chunks) -> Job[None]:
        for chunk in chunks:
            entries = [self._entry(row) for row in chunk]
            with self._using() as database:
                database.executemany("INSERT INTO rows VALUES (?, ?)", entries)
            yield

    def chunks(self, after: Row | None = None) -> Chunks:
        last = b"" if after is None else self._entry(after)[0]
        while True:
            chunk, size = [], 0
            with self._using() as database:
                found = database.execute("SELECT * FROM rows WHERE key > ? ORDER BY key LIMIT ?", (last, _CHUNK_ROWS))
                for last, row_start in found:
                    chunk.append(tuple(last[row_start:].decode().split("\0")))
                    if (size := size + len(last)) >= _CHUNK_BYTES:
                        break
            if not chunk:
                return
            yield chunk

    def _entry(self, row: Row) -> tuple[bytes, int]:
        key = self._key(row)
        return key + "\0".join(row).encode(), len(key)

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._database
        except sqlite3.OperationalError as error:
            log.warning("cannot sort a result in a temporary file: %s; TMPDIR needs room", error)
            raise Refusal(503, "there is no room to sort the result; try again later", UNAVAILABLE) from None
