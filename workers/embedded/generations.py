"""Reads the stores of one generation of a data folder into a snapshot, and fills those of the next."""

from collections import defaultdict
from collections.abc import Mapping

from topology.formats.plan import Address
from topology.formats.rows import RowKind
from topology.formats.state import ordered, unordered
from topology.migration.migration import Migration
from topology.migration.snapshot import Snapshot
from workers.engine.context import TaskContext
from workers.engine.task import TRANSACTION_BYTES
from workers.store.database import Database, Store
from workers.store.history import History
from workers.tables.store import TableStore

_ROW_OVERHEAD_BYTES = 1000


def read_store(task: Address, store: Store, snapshot: Snapshot) -> None:
    for key, record in store.scan(RowKind.MESSAGE):
        snapshot.put_history(task, unordered(key), record)
    for key, value in store.scan(RowKind.STATE):
        snapshot.put_state(task, key, value)
    for key, record in store.scan(RowKind.INBOX):
        snapshot.put_unread(task, unordered(key), record)
    for key, value in store.scan(RowKind.TABLE):
        snapshot.put_row(key, value)


class NewStores:
    """The new stores are those of the next generation. They take a migration's rows, a bounded batch at a time."""

    def __init__(self, database: Database, stores: Mapping[Address, Store], context: TaskContext) -> None:
        self._database = database
        self._stores = stores
        self._context = context
        self._histories: dict[Address, History] = {}
        self._tables = TableStore(stores[context.plan.home]) if context.plan.home else None
        self._unwritten_bytes = 0

    def fill(self, migration: Migration) -> None:
        for task, message in migration.history():
            self._history(task).put(message)
            self._grow(len(message.body))
        if self._tables:
            for key, stored in migration.rows():
                self._tables.restore(key, stored)
                self._grow(len(key) + len(stored or b""))
        places: defaultdict[Address, int] = defaultdict(int)
        for task, record in migration.inboxes():
            self._put(task, RowKind.INBOX + ordered(places[task]), self._context.codec.encode(record))
            places[task] += 1
        for task, key, value in migration.state():
            self._put(task, RowKind.STATE + key, value)
        self._write()

    def _history(self, task: Address) -> History:
        if task not in self._histories:
            context = self._context
            self._histories[task] = History(
                self._stores[task], context.codec, context.application, context.histories(task.group)
            )
        return self._histories[task]

    def _put(self, task: Address, key: bytes, value: bytes) -> None:
        self._stores[task].overlay[key] = value
        self._grow(len(value))

    def _grow(self, size: int) -> None:
        self._unwritten_bytes += size + _ROW_OVERHEAD_BYTES
        if self._unwritten_bytes > TRANSACTION_BYTES:
            self._write()

    def _write(self) -> None:
        for history in self._histories.values():
            history.save()
        if self._tables:
            self._tables.save()
        self._database.commit(self._stores.values())
        self._histories, self._unwritten_bytes = {}, 0
