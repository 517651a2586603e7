"""Reads what the data folder of the embedded log has committed. It runs none of the application's code."""

from collections.abc import Callable, Iterable, Iterator

from topology.erasure.holdings import Holding
from topology.formats.codec import ANY_LAYOUT
from topology.formats.commands import HistoryStep, command_in
from topology.formats.manifest import Manifest
from topology.formats.messages import DYNAMIC, Message
from topology.formats.plan import Address
from topology.formats.rows import RowKind
from topology.formats.state import Progress, StateKind, ordered
from workers.embedded.holdings import folder_holdings
from workers.embedded.manifest import catalog_of, filled_outboxes, outbox_size, task_stores
from workers.requests.ledger import FolderRows, Ledger
from workers.store.database import Database, Store
from workers.store.seqnos import Lists
from workers.tables.snapshot import TableSnapshot


class FolderReader:
    """A folder reader shows the histories, tables, retry marks, progress and outboxes of a folder at one moment."""

    def __init__(self, database: Database, manifest: Manifest, now: int) -> None:
        self.catalog = catalog_of(manifest)
        self._own = database.store(None)
        self._stores = task_stores(database, manifest)
        self._now = now

    def messages(
        self,
        name: str,
        key: str | None = None,
        condition: Callable[[Message], bool] | None = None,
        *,
        with_bodies: bool = True,
    ) -> list[Message]:
        """The history of a declared or dynamic queue or, with a key, of a slice of the slicing `name`, oldest first."""
        if key is not None:
            held = self._members(name, key)
        else:
            held = self._held(name, "") if self.catalog.holder_of(name) == name else self._members(DYNAMIC, name)
        selected = filter(condition, held)
        return self.catalog.visible(selected if with_bodies else map(Message.without_body, selected), self._now)

    def retried(self, error_ids: Iterable[str]) -> set[str]:
        """Selects the errors whose retry has run."""
        marks = {id: RowKind.STATE + StateKind.RETRIED + id.encode() for id in error_ids}
        return {id for id, mark in marks.items() if any(store.get(mark) for store in self._stores.values())}

    def kept_replies(self) -> Iterator[Message]:
        return Ledger(FolderRows(self._own)).replies()

    def progress(self) -> dict[Address, tuple[Progress, int]]:
        """Each task's last committed progress, and the number of records in its inbox."""
        return {task: progress_and_backlog(store) for task, store in self._stores.items()}

    def undelivered(self) -> dict[str, int]:
        """The number of messages in each outbox."""
        declared = (name for name, queue in self.catalog.fingerprint.queues.items() if queue.has_outbox)
        queues = (*declared, *filled_outboxes(self._own))
        return {queue: outbox_size(self._own, queue) for queue in dict.fromkeys(queues)}

    def tables(self) -> TableSnapshot:
        """The relations and views. Until the home has committed, there are none."""
        snapshots = [TableSnapshot(store) for store in self._stores.values()]
        return max(snapshots, key=lambda snapshot: snapshot.version)

    def has_waiting_steps(self) -> bool:
        """Whether the home has yet to apply another task's step. A batch that waits has not been acknowledged."""
        prefixes = (RowKind.INBOX, RowKind.STATE + StateKind.WAITING)
        records = (record for store in self._stores.values() for each in prefixes for _, record in store.scan(each))
        return any(isinstance(command_in(ANY_LAYOUT.inbox_record(each)), HistoryStep) for each in records)

    def holdings(self) -> Iterator[Holding]:
        """All that the tasks and the outboxes hold now. Transactions may go on while the result is read."""
        return folder_holdings(self._own, self._stores)

    def _members(self, slicing: str, key: str) -> Iterable[Message]:
        return self._held(slicing, key) if key else ()

    def _held(self, name: str, key: str) -> Iterator[Message]:
        return (message for store in self._stores.values() for message in _messages(store, name, key))


def stored_progress(store: Store) -> Progress:
    saved = store.get(RowKind.STATE + StateKind.PROGRESS)
    return ANY_LAYOUT.progress(saved) if saved else Progress()


def progress_and_backlog(store: Store) -> tuple[Progress, int]:
    progress = stored_progress(store)
    return progress, sum(1 for _ in store.scan(RowKind.INBOX, ordered(progress.inbox)))


def _messages(store: Store, name: str, key: str) -> Iterator[Message]:
    for seqno in Lists(store).get(name, key):
        record = store.get(RowKind.MESSAGE + ordered(seqno))
        assert record, "an index lists only stored messages"
        yield ANY_LAYOUT.message(record)
