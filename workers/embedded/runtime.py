"""The embedded log: every task of a plan in one process, with inboxes in RocksDB and one write batch a transaction."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from dqlang.ast import QueueKind
from dqlang.errors import Error
from topology.erasure.holdings import Removal, StoreKind
from topology.fingerprints.catalog import Catalog
from topology.formats.codec import ANY_LAYOUT
from topology.formats.commands import ChangeRows
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.rows import RowKind
from topology.formats.state import Progress, ordered, unordered
from topology.formats.tables import Version, position_of
from topology.kafka.progress import NotDrained
from topology.messages.validator import Checked, Submission
from topology.units import SECOND, Clock, wall_clock
from workers.embedded.data_folder import Setup, open_folder
from workers.embedded.folder_reader import FolderReader
from workers.embedded.manifest import catalog_of, outbox_prefix, read_manifest, save_manifest, task_stores
from workers.embedded.tasks import EmbeddedTask, HomeProgress
from workers.engine.components.deduplication import remove_orphaned_marks
from workers.engine.crashes import CrashMarks
from workers.engine.effects import Observer
from workers.engine.task import TRANSACTION_BYTES, TRANSACTION_SECONDS
from workers.requests.ledger import FolderRows, Ledger
from workers.requests.replies import events_in
from workers.requests.tracking import retries_among
from workers.store.database import Database
from workers.tables.snapshot import TableSnapshot

_READ_AHEAD = 256


class Embedded:
    """The embedded runtime runs an application on a data folder, without Kafka.

    Any thread may call it. Messages are processed only inside `step`, `step_home` and `drain`.
    """

    def __init__(self, setup: Setup, folder: Path, clock: Clock = wall_clock, lent: Database | None = None) -> None:
        """Opens a folder that fits the application, and refuses any other; see `migrate_folder`.

        A caller that has opened and checked the folder may lend its database, and then closes that itself.
        """
        self.context = setup.context
        queues = setup.context.application.queues.values()
        self.observers: list[Observer] = []
        self.outbox_queues = frozenset(queue.name for queue in queues if queue.has_outbox)
        """The queues whose outboxes this process can deliver."""
        topic_queues = {queue.name for queue in queues if queue.kind is QueueKind.OUTGOING and queue.has_plain_topic}
        if setup.cluster:
            self.outbox_queues |= topic_queues
        self._setup = setup
        self._base_clock = clock
        self._lock = threading.RLock()
        self._arrived = threading.Event()
        self._database: Database | None = lent or open_folder(setup, folder)
        self._owns_database = lent is None
        self._home_progress: HomeProgress | None = None
        self._crash_marks = CrashMarks(folder)
        self._has_stepped = False
        try:
            self._load()
            # A folder that has been connected to Kafka keeps what is for a topic until it is connected again.
            self._kept_queues = self.outbox_queues | (set() if self._manifest.inputs is None else topic_queues)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._crash_marks.close()
                if self._owns_database:
                    self._database.close()
                self._database = None

    def now(self) -> int:
        return self._base_clock() + self._manifest.clock_offset

    @property
    def catalog(self) -> Catalog:
        return catalog_of(self._manifest)

    @property
    def has_topics(self) -> bool:
        """Whether the folder is or has been connected to input and output topics."""
        return self._manifest.inputs is not None

    @property
    def backlog(self) -> int:
        return sum(each.backlog + each.task.progress.waiting for each in self._tasks.values())

    @property
    def next_due(self) -> int | None:
        """When the next timer, tick or expiry is due."""
        return min((due for each in self._tasks.values() if (due := each.task.next_due) is not None), default=None)

    @property
    def home_progress(self) -> HomeProgress:
        """How far the tables have come. Each commit replaces it, so reading it waits for no transaction."""
        self._home()
        assert self._home_progress, "loading has published it"
        return self._home_progress

    @property
    def has_index_work(self) -> bool:
        """Whether an index is being built, or a look-up has asked for one. It waits for no transaction."""
        return self.home_progress.has_index_work or bool(self._home().tables.demand.wanted)

    def submit(self, messages: Iterable[Submission], notes: Mapping[bytes, bytes | None] | None = None) -> None:
        """Enqueues checked messages durably, in one transaction with the `notes`. `None` removes a note."""
        with self._transaction():
            self._post(messages := list(messages))
            self._ledger.record(retries_among(messages), self.now())
            self._own.overlay.update((RowKind.NOTE + key, value) for key, value in (notes or {}).items())

    def notes(self, prefix: bytes, limit: int | None = None) -> dict[bytes, bytes]:
        """The first notes whose keys start with `prefix`, by their whole keys, in order.

        A gateway stores notes with `submit`. They belong to no task, and no migration touches them.
        """
        with self._lock:
            self._require_open()
            return {prefix + key: value for key, value in islice(self._own.scan(RowKind.NOTE + prefix), limit)}

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        """The idempotency keys of HTTP callers, in a transaction that the next one syncs."""
        with self._transaction(sync=False):
            yield self._ledger

    def step(self) -> bool:
        """Gives each task one transaction, and tells whether any had something to do."""
        if not self._has_stepped:
            with self._transaction(sync=False):
                tasks = [(each.task.deduplicator, each.task.history) for each in self._tasks.values()]
                remove_orphaned_marks(tasks, self.now())
            self._has_stepped = True
        self._require_open().purger.start_if_due(self.context.application.limits.erase_seconds)
        worked = False
        for address in self.context.plan.addresses():
            with self._lock:
                worked |= self._step(address)
        return worked

    def purge(self) -> None:
        """Removes the bytes of all that has been deleted from the folder's files. Transactions go on meanwhile."""
        self._require_open().purge()

    def post_batch(self, batch: ChangeRows) -> Version:
        """Puts a batch into the home's inbox, and gives its version. The home's next transaction syncs it."""
        with self._transaction(sync=False):
            home = self._home()
            home.post(batch)
            self._arrived.set()
            return Version(position_of(self._manifest.generation, home.inbox_end))

    def step_home(self) -> None:
        """Gives the home one transaction, and each other task one for the fills that the home may be waiting for."""
        with self._lock:
            self._fill_sources()
            self._step(self._home().task.address)

    def step_tables(self, position: int = 0) -> bool:
        """Gives each task one transaction in which no rule runs and no timer fires. Tells whether any had work.

        The tasks go on with their fills, and the home applies the steps before `position`. Messages that stand before
        those in its inbox become pending, and keep their order.
        """
        with self._lock:
            have_filled = self._fill_sources()
            return self._step_tables(self._home(), position) or have_filled

    def snapshot(self) -> TableSnapshot:
        """The tables as they are committed. It waits for no transaction."""
        return self._home().tables.snapshot()

    def drain(self, timeout: float | None = None) -> None:
        deadline = None if timeout is None else time.monotonic() + timeout
        while self.step():
            if deadline is not None and time.monotonic() > deadline:
                if self.backlog:
                    raise NotDrained(f"not drained after {timeout:g} s: {self.backlog} messages are waiting")
                if self._home_progress and self._home_progress.is_filling:
                    raise NotDrained(f"not drained after {timeout:g} s: relations or views are being filled")

    def wait_for_work(self, timeout: float) -> None:
        """Returns when a message arrives or a timer is due, or after `timeout`."""
        due = self.next_due
        self._arrived.wait(timeout if due is None else min(timeout, (due - self.now()) / SECOND))
        self._arrived.clear()

    def advance(self, seconds: float) -> None:
        """Makes the clock jump, as over an outage."""
        self._shift_clock(_span(seconds))

    def pass_time(self, seconds: float) -> None:
        """Moves the clock from one due time to the next, and drains at each, and also before and after."""
        left = _span(seconds)
        self.drain()
        while left:
            due = self.next_due
            step = left if due is None else max(0, min(left, due - self.now()))
            self._shift_clock(step, sync=step == left)
            self.drain()
            left -= step

    @contextmanager
    def reading(self) -> Iterator[FolderReader]:
        """No transaction runs meanwhile."""
        with self._lock:
            yield FolderReader(self._require_open(), self._manifest, self.now())

    def messages(self, queue: str, condition: Callable[[Message], bool] | None = None) -> list[Message]:
        with self.reading() as folder:
            return folder.messages(queue, condition=condition)

    def slice(self, slicing: str, key: str) -> list[Message]:
        with self.reading() as folder:
            return folder.messages(slicing, key)

    def progress(self) -> dict[Address, tuple[Progress, int]]:
        """What each task last committed, and how many records wait in its inbox."""
        with self._lock:
            return {address: (each.task.progress, each.backlog) for address, each in self._tasks.items()}

    def outbox(self, queue: str, after: int = 0) -> list[tuple[int, Message]]:
        """The first unsettled messages of an outgoing queue whose numbers lie above `after`, with these numbers."""
        with self._lock:
            self._require_open()
            rows = islice(self._own.scan(outbox_prefix(queue), ordered(after + 1)), _READ_AHEAD)
            return [(unordered(key), ANY_LAYOUT.message(record)) for key, record in rows]

    def settle(self, queue: str, number: int, consequences: Iterable[Checked]) -> None:
        """Takes a message out of its outbox and, in the same transaction, enqueues the response or an error."""
        with self._transaction(sync=False):  # At worst, the message is delivered again.
            self._own.overlay[outbox_prefix(queue) + ordered(number)] = None
            self._post(consequences)

    def amend(self, queue: str, number: int, properties: Mapping[str, str]) -> None:
        """Gives a message in an outbox these properties."""
        with self._transaction():
            key = outbox_prefix(queue) + ordered(number)
            if record := self._own.get(key):
                message = ANY_LAYOUT.message(record)
                message.properties.update(properties)
                self._own.overlay[key] = ANY_LAYOUT.encode(message)

    def erase(self, removal: Removal) -> None:
        """Applies a removal ahead of all that waits. No rule runs."""
        with self._lock:
            for command in removal.commands(self.context.plan.addresses()):
                assert command.task, "it is addressed"
                embedded, positions = self._tasks[command.task], removal.positions(command.task)
                self._commit(embedded, partial(embedded.erase, command, positions))
            with self._transaction():
                for place, _, queue, _, number in removal.removed:
                    if place is StoreKind.OUTBOX:
                        self._own.overlay[outbox_prefix(queue) + ordered(number)] = None
            self._arrived.set()

    def _shift_clock(self, span: int, *, sync: bool = True) -> None:
        with self._transaction(sync=sync):
            self._manifest.clock_offset += span
            save_manifest(self._manifest, self._own)

    def _step(self, address: Address) -> bool:
        self._require_open()
        embedded = self._tasks[address]
        if not embedded.has_work(self.now):
            return False
        self._commit(embedded, lambda: embedded.work(TRANSACTION_SECONDS, TRANSACTION_BYTES))
        return True

    def _fill_sources(self) -> bool:
        home = self._home()
        worked = [self._step_tables(each, 0) for each in self._tasks.values() if each is not home]
        return any(worked)

    def _step_tables(self, embedded: EmbeddedTask, position: int) -> bool:
        if not embedded.has_table_work(position):
            return False
        self._commit(embedded, lambda: embedded.work_on_tables(position, TRANSACTION_BYTES))
        self._arrived.set()
        return True

    def _commit(self, embedded: EmbeddedTask, work: Callable[[], None]) -> None:
        with self._transaction():
            work()
            effects = embedded.task.take_effects()
            for target, record in effects.hops:
                self._tasks[target].post_hop(record)
            if self.context.plan.reply_queues:
                self._ledger.record(events_in(effects.admitted, effects.reports, self.context.application), self.now())
            if self._kept_queues:
                self._fill_outboxes([*effects.admitted, *effects.redelivered])
        for observe in self.observers:
            observe(embedded.task.address, effects)

    def _home(self) -> EmbeddedTask:
        self._require_open()
        if self.context.plan.home is None:
            raise Error(f"{self.context.application.name} has no relations")
        return self._tasks[self.context.plan.home]

    def _publish(self) -> None:
        if self.context.plan.home:
            is_filling = any(each.task.is_filling for each in self._tasks.values())
            self._home_progress = self._home().home_progress(is_filling)

    def _post(self, submissions: Iterable[Submission]) -> None:
        for address, command in map(self.context.router.route, submissions):
            self._tasks[address].post(command)
        self._arrived.set()

    def _fill_outboxes(self, admitted: Iterable[Message]) -> None:
        for message in admitted:
            if message.queue in self._kept_queues:
                self._manifest.outbox_number += 1
                key = outbox_prefix(message.queue) + ordered(self._manifest.outbox_number)
                self._own.overlay[key] = ANY_LAYOUT.encode(message)
        save_manifest(self._manifest, self._own)

    @contextmanager
    def _transaction(self, *, sync: bool = True) -> Iterator[None]:
        """Nobody learns of a result before it is synced, so a power cut cannot take back what was delivered."""
        with self._lock:
            database = self._require_open()
            try:
                yield
                database.commit([self._own, *(each.store for each in self._tasks.values())], sync=sync)
            except BaseException:
                self._load()  # Whatever is in memory may be ahead of the disk.
                raise
            self._publish()

    def _require_open(self) -> Database:
        if self._database is None:
            raise Error("the application has been closed")
        return self._database

    def _load(self) -> None:
        database, manifest = self._require_open(), read_manifest(self._require_open(), self.context.plan.application)
        assert manifest, "the folder has been prepared"
        self._own, self._manifest = database.store(None), manifest
        self._ledger = Ledger(FolderRows(self._own))
        stores = task_stores(database, manifest)
        self._tasks = {
            task: EmbeddedTask(self._setup, task, store, self.now, self._crash_marks, manifest.generation)
            for task, store in stores.items()
        }
        if self.context.plan.home:
            self._home().tables.demand.on_request = self._arrived.set
        self._publish()


def _span(seconds: float) -> int:
    if not 0 <= seconds < 1e10:
        raise Error(f"the clock moves forward only, by less than 300 years, and not by {seconds} seconds")
    return round(seconds * SECOND)
