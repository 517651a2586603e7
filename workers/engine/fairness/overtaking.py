"""Takes callers out of the inbox ahead of their turn, and applies their commands ahead of earlier jobs."""

from collections.abc import Callable
from functools import cached_property
from time import perf_counter
from typing import Protocol

from topology.analysis.commutation import Commutation
from topology.formats.commands import BatchPart, Command, FireDue, InboxRecord, MessageCommand, TableCommand, command_in
from topology.formats.plan import Address
from topology.model.graph import queues_leading_to
from topology.model.home import source_queues
from workers.engine.components.base import Component
from workers.engine.components.pending import Job, PendingQueue
from workers.engine.context import TaskContext
from workers.engine.effects import PendingCommand, TaskEffects
from workers.engine.fairness.index import ConflictIndex, IndexedPlace, queue_of
from workers.engine.fairness.keys import KeyReader
from workers.requests.ids import MARKS

_COMMANDS_IN_A_TURN = 8
_SPARE_INDEX_ENTRIES = 10_000
_RECORD_BYTES = 300
"""Roughly what a stored command takes beside its body."""


class InboxAhead(Protocol):
    """An inbox ahead gives the records that a task should take although it has pending commands."""

    def peek(self) -> InboxRecord | None:
        """The next record, if a caller waits for it or for a later one."""

    def advance(self) -> None:
        """Moves the task's position behind that record."""


class Overtaker(Component):
    """An overtaker gives the jobs of waiting callers turns ahead of earlier jobs, with which they commute."""

    def __init__(self, context: TaskContext, address: Address, pending: PendingQueue) -> None:
        plan, whole = context.plan, context.whole
        self._context = context
        self._address = address
        self._pending = pending
        self._max_pending = context.application.limits.max_backlog
        self._row_queues = queues_leading_to(whole, source_queues(whole)) if address == plan.home else set()
        """The queues that lead to rows in this task."""
        answering = plan.placements if plan.answering_queues is None else plan.answering_queues
        self.awaited_queues = {*answering, *plan.reply_queues, *self._row_queues} if plan.reply_queues else set()
        """The queues whose messages a caller may be waiting for: for its reply, or in a read that follows the reply."""
        self._index: ConflictIndex | None = None
        self._callers: dict[Job, list[IndexedPlace]] = {}
        """The jobs behind the first in which a caller waits, each with its awaited commands."""
        self._writers: dict[Job, list[IndexedPlace]] = {}
        """Likewise, the jobs with commands that can lead to rows."""

    def is_awaited(self, record: InboxRecord) -> bool:
        """Whether a caller may be waiting for the record. A batch counts from its last part, which releases it."""
        command = command_in(record)
        if not (isinstance(command, MessageCommand) and command.message.correlation.endswith(MARKS)):
            return False
        if isinstance(record, BatchPart):
            return record.is_last and bool(self.awaited_queues)
        return command.queue in self.awaited_queues

    def may_lead_to_rows(self, record: InboxRecord) -> bool:
        return record.queue in self._row_queues or isinstance(command_in(record), TableCommand)

    def read_ahead(self, inbox: InboxAhead, receive: Callable[[InboxRecord], None], max_bytes: int) -> None:
        """Makes each record a job of its own. It stops at a command that nothing may pass, such as an erasure."""
        while max_bytes >= 0 and self._pending.size < self._max_pending and (record := inbox.peek()):
            if not _can_be_passed(command_in(record)):
                return
            max_bytes -= record.size + _RECORD_BYTES
            inbox.advance()
            self._pending.open_job()
            receive(record)

    def overtake(self, apply_next: Callable[[], bool], seconds: float) -> None:
        """Gives the callers turns until none can go on. `apply_next` tells whether the transaction had room."""
        pending, callers = self._pending, self._callers
        if not pending.later or not (index := self._complete_index()):
            return
        deadline, has_moved = perf_counter() + seconds, True
        while has_moved:
            has_moved = False
            for job in list(callers):
                for _ in range(_COMMANDS_IN_A_TURN):
                    if job is pending.first or not index.has_pending(callers[job]):
                        del callers[job]
                        break
                    if (place := index.next_place(job, pending.entries(job))) is None:
                        break
                    callers[job] = callers.pop(job)  # The others come first in the next transaction.
                    if place != job.front:
                        index.vacate(place)
                    with pending.taking_from(job, place):
                        has_moved = apply_next()
                    if not has_moved or perf_counter() > deadline:
                        return

    def has_later_rows(self) -> bool:
        """Whether a job behind the first may still change a table."""
        if not self._pending.later:
            return False
        if not (index := self._complete_index()):
            return True
        while self._writers:
            job, places = self._writers.popitem()
            if job is not self._pending.first and index.has_pending(places):
                self._writers[job] = places
                return True
        return False

    def flush(self, effects: TaskEffects) -> None:
        """Drops an index that is mostly of applied commands, or of too many. The next caller has it built again."""
        size = self._pending.size
        if self._index and not (0 < size <= self._max_pending and self._index.size <= 2 * size + _SPARE_INDEX_ENTRIES):
            self._index = self._pending.on_add = None
            self._callers.clear()
            self._writers.clear()

    @cached_property
    def _commutation(self) -> Commutation:
        return Commutation(self._context.whole, self._context.plan, self._address)

    @cached_property
    def _keys(self) -> KeyReader:
        return KeyReader(self._context, self._address.group, self._commutation.keys)

    def _complete_index(self) -> ConflictIndex | None:
        """Builds the index if there is none, unless too many commands are pending."""
        pending = self._pending
        if not self._index and pending.size <= self._max_pending:
            self._index, pending.on_add = ConflictIndex(self._commutation, self._keys), self._note
            for job in (pending.first, *pending.later):
                for place, entry in pending.entries(job):
                    self._note(job, place, entry)
        return self._index

    def _note(self, job: Job, place: int, entry: PendingCommand) -> None:
        assert self._index, "the pending queue reports its additions only while there is an index"
        indexed = self._index.add(job, place, entry)
        if job is not self._pending.first:
            if self.is_awaited(entry.command):
                self._callers.setdefault(job, []).append(indexed)
            if entry.command.queue in self._row_queues:
                self._writers.setdefault(job, []).append(indexed)


def _can_be_passed(command: Command) -> bool:
    return queue_of(command) is not None or isinstance(command, FireDue)
