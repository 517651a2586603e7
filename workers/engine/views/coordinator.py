"""Connects a task to relations and views: it forms the steps of its history, and has the home apply them."""

from msgspec.structs import replace

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from topology.formats.commands import (
    BeginGeneration,
    ChangeRows,
    Command,
    FillRelation,
    HistoryStep,
    MessageRows,
    RecomputeView,
    TableCommand,
)
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.state import Progress
from workers.engine.components.base import PUNCTUATION_BYTES, Component
from workers.engine.components.deduplication import Deduplicator
from workers.engine.components.forwarder import Forwarder
from workers.engine.components.pending import PendingQueue
from workers.engine.context import TaskContext
from workers.engine.effects import PendingCommand, TaskEffects
from workers.engine.views.home import Home
from workers.engine.views.sources import RowSource, in_parts
from workers.store.history import History
from workers.store.state import StateStore

FILL_ROWS = 2000
"""How many rows a fill takes in for each transaction."""
LARGE_JOB = 100
"""From this many pending commands on, a job is too large for fresh reads to wait for."""


class StepCoordinator(Component):
    """A step coordinator stands in every task of an application that has relations. Only one of them has the home."""

    def __init__(
        self,
        context: TaskContext,
        address: Address,
        history: History,
        state: StateStore,
        home: Home | None,
        *,
        pending: PendingQueue,
        forwarder: Forwarder,
        deduplicator: Deduplicator,
        progress: Progress,
    ) -> None:
        assert context.plan.home, "the application has relations"
        self.home = home
        self._home_address = context.plan.home
        self._address = address
        self._failures = context.failures
        self._source = RowSource(context, address, history, state, progress, self._send_fill)
        self._pending = pending
        self._forwarder = forwarder
        self._deduplicator = deduplicator
        self._progress = progress
        self.source_queues = frozenset(self._source.by_queue)
        queues = context.application.queues.values()
        self.reader_queues = frozenset(q.name for q in queues if any(rule.tables_read for rule in q.rules))
        """The queues whose rules call `qs:rows`."""
        self.is_started = False
        self._has_open_step = False
        self.waiting: Command | None = None
        """The command at the front of the pending queue, if it waits for the home's tables."""
        self.may_have_pending = bool(pending.size)
        """Whether a command for the tables has become pending since the pending queue was last empty."""
        self.next_due = 0

    @property
    def can_pass_messages(self) -> bool:
        """Whether the home's version may pass a large job. A read has no claim to a message that is pending."""
        job = self._pending.first
        return bool(self.home) and job.end - job.front >= LARGE_JOB and not (self.may_have_pending or self.is_filling)

    @property
    def is_filling(self) -> bool:
        return not self.is_started or self._source.is_filling or bool(self.home and self.home.is_filling)

    @property
    def is_waiting(self) -> bool:
        """Whether the pending commands have to wait for a fill."""
        if self.waiting and self.home and not self.home.must_wait(self.waiting):
            self.waiting = None
        return self.waiting is not None

    @property
    def wants_input(self) -> bool:
        """Whether the inbox should be read although commands wait, since only other tasks can move the fills on."""
        return self.next_due is None

    def must_wait(self, command: Command) -> bool:
        """Whether the command that is next has to wait. The caller then puts it back."""
        home = self.home
        if home is None or not (home.is_filling or type(command) is ChangeRows) or not home.must_wait(command):
            return False
        self.waiting = command
        self._note_next_due()
        return True

    def punctuate(self, now: int) -> None:
        """The first call adopts the application's definitions, and must come before any command."""
        if not self.is_started:
            self.is_started = True
            if self.home:
                self.home.start()
            self._source.start(now)
        self._source.fill(FILL_ROWS, PUNCTUATION_BYTES)
        if self.home:
            self.home.fill(FILL_ROWS, now)
        if self._forwarder.outgoing:
            self._forwarder.send_batches()
        self._note_next_due()

    def receive(self, command: Command) -> None:
        """Takes a command from the inbox, whose offset the progress has passed.

        A fill never waits, since what waits may need it. Its rows are of older messages than any step adds.
        """
        assert self.home, "only the home task gets these commands"
        self.may_have_pending = True
        match command:
            case FillRelation():
                self._forwarder.effects.size += command.size
                self.home.receive_fill(command)
                if self._forwarder.outgoing:
                    self._forwarder.send_batches()
                self._note_next_due()
            case BeginGeneration(generation):
                self.home.begin_generation(generation)
            case ChangeRows(position=0):
                placed = replace(command, position=self.home.position_at(self._progress.inbox))
                self._pending.receive(PendingCommand(placed, placed.size))
            case _:
                self._pending.receive(PendingCommand(command, command.size))

    def apply(self, command: TableCommand, now: int) -> None:
        """Applies a pending command as a whole step."""
        home, deduplicator = self.home, self._deduplicator
        assert home, "only the home task gets these commands"
        self._forwarder.effects.size += command.size
        match command:
            case HistoryStep():
                home.apply_history(self._parts_from(command))
                home.end_step(command.trigger, now)
            case ChangeRows(id=id) if not (id and deduplicator.has_seen(id)):
                if id:
                    deduplicator.mark_seen(id, now)
                home.apply_batch(command)
                home.end_step(None, now)
            case RecomputeView(name, ""):
                home.recompute(name)
            case RecomputeView(name, error_id) if not deduplicator.was_retried(error_id):
                deduplicator.mark_retried(error_id, now)
                home.recompute(name)
        if home.is_filling:
            self._note_next_due()

    def add_rows(self, message: Message, evaluation: Evaluation) -> None:
        """Adds the rows of a message that has joined the history to the open step."""
        for error in self._source.add(message, evaluation):
            self._forwarder.forward_error(error)

    def refuse_rows(self, message: Message, problem: XQueryError) -> None:
        """Reports that a message gives no rows."""
        if not message.is_silent:
            for relation in self._source.by_queue[message.queue]:
                self._forwarder.forward_error(self._failures.report_relation(relation.name, problem, message, ""))

    def show_step(self, evaluation: Evaluation) -> None:
        """Lets the rules of a trigger read the tables, with all that the open step has changed so far."""
        assert self.home, "rules that read tables run in the home task"
        evaluation.tables = self.home
        if changes := self._source.take_changes():
            self._apply_here(self.home, changes)

    def end_step(self, trigger: Message | None, now: int) -> None:
        """Makes one step of all that has happened to the history since the last."""
        changes, home = self._source.take_changes(), self.home
        if home is None:
            if changes:
                self._send_step(changes, trigger)
            return
        if changes:
            self._apply_here(home, changes)
        if self._has_open_step:
            self._has_open_step = False
            home.end_step(trigger, now)

    def note_readers(self) -> None:
        """Makes the task due if a reader, on any thread, has asked for an index."""
        if self.home and self.home.store.demand.wanted:
            self.next_due = 0

    def flush(self, effects: TaskEffects) -> None:
        self._source.end_transaction()
        self._progress.is_filling = self.is_filling
        if self.home and self.is_started:
            self.note_position()
            self.home.flush(effects, self._progress)
            self._note_next_due()

    def note_position(self) -> None:
        """Call it only between two records of the inbox."""
        if self.home and self.is_started and not self._pending.size:
            self.may_have_pending = False
            self.home.reach(self._progress.inbox)

    def _apply_here(self, home: Home, changes: list[MessageRows]) -> None:
        self._has_open_step = True
        home.apply_history((HistoryStep(self._address, changes, self._source.fill_ids),))

    def _send_step(self, changes: list[MessageRows], trigger: Message | None) -> None:
        """The step goes ahead of the other hops of its turn, and in one batch with those for the home."""
        if trigger:
            error = trigger.error and trigger.error.without_step()
            trigger = replace(trigger, body=b"", properties={"correlation": trigger.correlation}, keys={}, error=error)
        parts = list(in_parts(changes))
        steps = [
            HistoryStep(self._address, part, self._source.fill_ids, None if number else trigger, part is parts[-1])
            for number, part in enumerate(parts)
        ]
        self._forwarder.send_first(self._home_address, steps)

    def _send_fill(self, command: FillRelation) -> None:
        if self.home:
            self.home.receive_fill(command)
        else:
            self._forwarder.send(self._home_address, command)

    def _parts_from(self, first: HistoryStep) -> list[HistoryStep]:
        """The parts of a step have become pending together, and are taken together, so no commit falls between."""
        parts = [first]
        while not parts[-1].is_last:
            part = self._pending.take().command
            assert isinstance(part, HistoryStep), "the parts of a step follow each other"
            parts.append(part)
        return parts

    def _note_next_due(self) -> None:
        self.next_due = 0 if self._source.is_filling or (self.home and self.home.has_work) else None
