"""A task of the embedded log, with its inbox."""

from collections.abc import Iterable
from contextlib import closing
from time import perf_counter
from typing import NamedTuple

from topology.formats.commands import BatchPart, Erase, InboxRecord, TableCommand
from topology.formats.plan import Address
from topology.formats.rows import RowKind
from topology.formats.state import ordered, unordered
from topology.formats.tables import Version, position_of
from topology.units import Clock
from workers.embedded.data_folder import Setup
from workers.embedded.folder_reader import progress_and_backlog
from workers.engine.crashes import CrashMarks
from workers.engine.task import Task
from workers.store.database import Store
from workers.tables.store import TableStore

_FOR_TABLES = (TableCommand, BatchPart)
"""The records that may change a table with no rule running. A batch's last part releases the steps among its others."""


class HomeProgress(NamedTuple):
    """The home's progress tells readers whether its committed tables will do."""

    version: Version
    fresh_from: int
    """The position from which a version holds every step whose effects anybody may have seen."""
    end: int
    """The position behind the inbox."""
    is_filling: bool
    """Whether any task has a fill to do."""
    has_index_work: bool
    has_started: bool
    """Before the home's first transaction, its catalog may be that of earlier definitions."""


class EmbeddedTask:
    """An embedded task is a task with its store, which also holds its inbox."""

    def __init__(
        self, setup: Setup, address: Address, store: Store, clock: Clock, marks: CrashMarks, generation: int
    ) -> None:
        context = setup.group_contexts[address.group]
        self._codec = context.codec
        self._generation = generation
        self.store = store
        self.task = Task(context, address, store, context.histories(address.group), clock, marks, setup.context)
        self.inbox_end = self.task.progress.inbox + progress_and_backlog(store)[1]
        self._steps_end = self._stored_steps_end() if self.task.home else 0
        """Behind this offset, the inbox holds no step but batches that have yet to be acknowledged."""
        self._awaited_end = 0
        """Behind this offset, the inbox holds no record that a caller waits for."""
        self._has_started = False

    @property
    def backlog(self) -> int:
        return self.inbox_end - self.task.progress.inbox

    @property
    def tables(self) -> TableStore:
        assert self.task.home, "this is the home"
        return self.task.home.store

    def has_work(self, clock: Clock) -> bool:
        task, due = self.task, self.task.next_due
        is_asked = task.home and task.home.store.demand.wanted
        return bool(self.backlog or task.is_busy or is_asked or (due is not None and due <= clock()))

    def has_table_work(self, position: int) -> bool:
        """Whether it has a fill or an index to do or, as the home, has yet to apply a step before the position."""
        home = self.task.home
        return self.task.is_filling or bool(home and (home.store.has_index_work or home.version.position < position))

    def home_progress(self, is_filling: bool) -> HomeProgress:
        assert self.task.home, "this is the home"
        fresh_from, end = (position_of(self._generation, offset) for offset in (self._steps_end, self.inbox_end))
        return HomeProgress(
            self.task.home.version, fresh_from, end, is_filling, self.tables.has_index_work, self._has_started
        )

    def post(self, record: InboxRecord) -> None:
        self.store.overlay[RowKind.INBOX + ordered(self.inbox_end)] = self._codec.encode(record)
        self.inbox_end += 1
        if self.task.overtaker.awaited_queues and self.task.overtaker.is_awaited(record):
            self._awaited_end = self.inbox_end

    def post_hop(self, record: InboxRecord) -> None:
        self.post(record)
        if self.task.home and isinstance(record, _FOR_TABLES):
            self._steps_end = self.inbox_end

    def work(self, seconds: float, max_bytes: int) -> None:
        """Does as much as fits into one transaction."""
        task, progress, deadline = self.task, self.task.progress, perf_counter() + seconds
        with closing(self.store.scan(RowKind.INBOX, ordered(progress.inbox))) as inbox:
            while (has_room := task.work(deadline, max_bytes)) and progress.inbox < self.inbox_end:
                self._receive(*next(inbox))
        if not has_room:
            task.serve_callers(self, seconds, max_bytes)
        task.punctuate()
        self._has_started = True

    def peek(self) -> InboxRecord | None:
        """With `advance`, it makes this an `InboxAhead`."""
        offset = self.task.progress.inbox
        record = self.store.get(RowKind.INBOX + ordered(offset)) if offset < self._awaited_end else None
        return self._codec.inbox_record(record) if record else None

    def advance(self) -> None:
        self.store.overlay[RowKind.INBOX + ordered(self.task.progress.inbox)] = None
        self.task.progress.inbox += 1

    def work_on_tables(self, position: int, max_bytes: int) -> None:
        """Does one transaction's worth of the fills, the indexes and the steps before the position. No rule runs."""
        task, progress, room = self.task, self.task.progress, max_bytes
        if task.home and not self._has_started:
            task.fill()  # The home adopts the definitions before it takes a record.
        end = max(position, position_of(self._generation, self._steps_end))
        with closing(self.store.scan(RowKind.INBOX, ordered(progress.inbox))) as inbox:
            while room > 0 and position_of(self._generation, progress.inbox) < end:
                room -= self._receive(*next(inbox))
        task.fill()
        if task.home and not task.is_filling and task.home.version.position < end:
            task.apply_steps(max_bytes)
        self._has_started = True

    def erase(self, command: Erase, positions: Iterable[int]) -> None:
        """Applies the command ahead of the inbox, and also to the records at these positions in there."""
        self.task.erase(command)
        for key in (RowKind.INBOX + ordered(position) for position in positions):
            if record := self.store.get(key):
                left = self.task.eraser.redacted(self._codec.inbox_record(record), command.dynamic_queues)
                self.store.overlay[key] = self._codec.encode(left)

    def _receive(self, key: bytes, record: bytes) -> int:
        """Hands the task the next record of its inbox, and gives the record's size."""
        self.store.overlay[RowKind.INBOX + key] = None
        self.task.progress.inbox += 1
        self.task.receive(self._codec.inbox_record(record))
        return len(record)

    def _stored_steps_end(self) -> int:
        end = self.task.progress.inbox
        for key, record in self.store.scan(RowKind.INBOX, ordered(end)):
            if isinstance(self._codec.inbox_record(record), _FOR_TABLES):
                end = unordered(key) + 1
        return end
