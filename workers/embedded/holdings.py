"""Lists all that a data folder holds, for an erasure."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice

from topology.erasure.holdings import HOLDING_KINDS, Holding, Location, StoreKind, state_holding
from topology.formats.codec import ANY_LAYOUT
from topology.formats.plan import Address
from topology.formats.rows import RowKind
from topology.formats.state import unordered
from workers.store.database import Store

_Rows = Iterator[tuple[bytes, bytes]]


def folder_holdings(own: Store, stores: Mapping[Address, Store]) -> Iterator[Holding]:
    """The holdings at the time of the call, which has to be made between two transactions."""
    parts = [_outboxes(_snapshot(own, RowKind.OUTBOX))]
    for task, store in stores.items():
        parts += [_history(task, _snapshot(store, RowKind.MESSAGE)), _inbox(task, _snapshot(store, RowKind.INBOX))]
        parts += [_state(task, kind, _snapshot(store, RowKind.STATE + kind)) for kind in HOLDING_KINDS]
    return chain.from_iterable(parts)


def _snapshot(store: Store, prefix: bytes) -> _Rows:
    """An iterator of RocksDB shows the rows as they were when it read the first."""
    rows = store.scan(prefix)
    return chain(list(islice(rows, 1)), rows)


def _outboxes(rows: _Rows) -> Iterator[Holding]:
    for key, record in rows:
        queue, _, number = key.partition(b"\0")
        yield Location(StoreKind.OUTBOX, None, queue.decode(), number, unordered(number)), ANY_LAYOUT.message(record)


def _history(task: Address, rows: _Rows) -> Iterator[Holding]:
    for key, record in rows:
        message = ANY_LAYOUT.message(record)
        yield Location(StoreKind.HISTORY, task, message.queue, key, unordered(key)), message


def _inbox(task: Address, rows: _Rows) -> Iterator[Holding]:
    for key, record in rows:
        yield Location(StoreKind.INBOX, task, "", key, unordered(key)), ANY_LAYOUT.inbox_record(record)


def _state(task: Address, kind: bytes, rows: _Rows) -> Iterator[Holding]:
    return (state_holding(task, kind + key, value, ANY_LAYOUT) for key, value in rows)
