"""A task applies the commands of one inbox to its history and its state. It is the same on every log."""

import math
from collections import defaultdict
from collections.abc import Collection
from contextlib import nullcontext
from time import perf_counter
from typing import assert_never

from msgspec.structs import replace

from dqlang.xdm.shapes import Content
from topology.erasure.notices import erasure_trigger
from topology.formats.commands import (
    BatchPart,
    CancelTimer,
    Command,
    CreateQueue,
    DefineSchedules,
    DestroyQueue,
    Dismiss,
    Enqueue,
    EnqueueEntry,
    EnqueueOnce,
    Erase,
    FireDue,
    ForgetRetries,
    ForgetRetriesEverywhere,
    InboxRecord,
    LeaveSlices,
    MessageCommand,
    MirrorBatch,
    Redeliver,
    Resubmit,
    RetryRule,
    TableCommand,
)
from topology.formats.plan import Address
from topology.formats.state import Progress, StateKind
from topology.messages.validator import Checked
from topology.units import MEBIBYTE, Clock
from workers.engine.components.agenda import Agenda
from workers.engine.components.base import Component
from workers.engine.components.batches import BatchAssembler
from workers.engine.components.deduplication import Deduplicator
from workers.engine.components.dynamic_queues import DynamicQueues, pending_queue_for
from workers.engine.components.entries import take_entry
from workers.engine.components.erasure import Eraser
from workers.engine.components.expiry import Expiry
from workers.engine.components.forwarder import Forwarder
from workers.engine.components.indexes import IndexCleaner
from workers.engine.components.mirrors import MirrorPublisher, follow
from workers.engine.components.pending import Job
from workers.engine.components.schedules import Scheduler
from workers.engine.components.timers import Timers
from workers.engine.context import TaskContext
from workers.engine.crashes import SINGLE_COMMITS, CrashMarks
from workers.engine.effects import PendingCommand, TaskEffects, Timing
from workers.engine.fairness.overtaking import InboxAhead, Overtaker
from workers.engine.processor import MessageProcessor
from workers.engine.views.coordinator import StepCoordinator
from workers.engine.views.home import Home
from workers.store.database import Store
from workers.store.history import History
from workers.store.state import StateStore
from workers.store.summaries import FormerIndexes
from workers.tables.store import TableStore

TRANSACTION_SECONDS = 0.1
TRANSACTION_BYTES = 8 * MEBIBYTE
"""A transaction closes when the input is idle, or at one of these bounds."""
_CALLERS_SHARE = 2
_JOBS_FOR_READS = 100
"""How far the home reads ahead in its inbox when no caller is in there."""


class Task:
    """A task runs one partition of a group: it takes commands, applies them, and hands over their effects.

    All its writes go to the store's overlay. To undo them, drop the task and make a new one on a fresh store.
    """

    def __init__(
        self,
        context: TaskContext,
        address: Address,
        store: Store,
        stored: Collection[str],
        clock: Clock,
        crash_marks: CrashMarks | None = None,
        input_context: TaskContext | None = None,
    ) -> None:
        """Keeps the history of the queues in `stored`. `input_context` is the whole application, for schedules."""
        application, codec, derived = context.application, context.codec, context.compiled.code.derived
        self.address = address
        self._codec = codec
        self._validator = context.validator
        self._store = store
        self._clock = clock
        self._crash_marks = crash_marks
        self._is_watched = crash_marks is not None
        self.history = history = History(store, codec, application, stored, derived)
        self._committed_cut_bytes = 0
        self._state = state = StateStore(store)
        saved = state.get(StateKind.PROGRESS)
        self.progress = progress = codec.progress(saved) if saved else Progress()
        """Whoever feeds the task keeps the offsets in here up to date, and the components keep the rest."""
        self._committed_progress = codec.encode(progress)

        self._pending = pending_queue_for(application, state, codec, progress)
        self._batches = BatchAssembler(state, codec, progress)
        self._forwarder = forwarder = Forwarder(context, address, self._pending, progress)
        self._dynamic_queues = DynamicQueues(application, state, codec, history)
        self._expiry = Expiry(context.compiled, history, progress, self._end_expiry)
        self.deduplicator = Deduplicator(context, state)
        self._timers = timers = Timers(context, address, state, progress, forwarder)
        self.eraser = Eraser(
            codec,
            state,
            history,
            pending=self._pending,
            timers=timers,
            dynamic_queues=self._dynamic_queues,
            deduplicator=self.deduplicator,
        )
        self._scheduler = Scheduler(input_context or context, progress, forwarder)
        self.agenda = Agenda(address, progress, timers, self._scheduler, forwarder)
        mirrors = MirrorPublisher(context, address, progress)
        self.home = Home(context, TableStore(store), state, forwarder) if address == context.plan.home else None
        self._steps = context.plan.home and StepCoordinator(
            context,
            address,
            history,
            state,
            self.home,
            pending=self._pending,
            forwarder=forwarder,
            deduplicator=self.deduplicator,
            progress=progress,
        )
        self.overtaker = Overtaker(context, address, self._pending)
        self._components: tuple[Component, ...] = (
            *filter(None, [self._steps]),
            self._pending,
            self.overtaker,
            self._batches,
            self._dynamic_queues,
            self._expiry,
            self.deduplicator,
            self.eraser,
            timers,
            IndexCleaner(FormerIndexes(store, stored, derived)),
            mirrors,
            forwarder,
        )
        """They are punctuated and flushed in this order."""
        self._processor = MessageProcessor(
            context,
            history,
            progress,
            forwarder,
            dynamic_queues=self._dynamic_queues,
            timers=timers,
            expiry=self._expiry,
            fan_out=mirrors.fan_out,
            steps=self._steps,
        )

    @property
    def next_due(self) -> int | None:
        """When `punctuate` next has work."""
        if self._steps:
            self._steps.note_readers()
        dues = (self.agenda.next_due, *(each.next_due for each in self._components))
        return min((due for due in dues if due is not None), default=None)

    @property
    def is_busy(self) -> bool:
        """Whether pending commands can be applied. They go before the next record of the inbox."""
        return bool(self._pending.size) and not (self._steps and self._steps.is_waiting)

    @property
    def first_job(self) -> Job:
        """The job that the task is working on, or has last worked on."""
        return self._pending.first

    @property
    def holds_up_reads(self) -> bool:
        """Whether it is the home, and has a large job. Fresh reads then wait for it to take the rest of its inbox."""
        return bool(self._steps and self._steps.can_pass_messages) and len(self._pending.later) < _JOBS_FOR_READS

    @property
    def is_filling(self) -> bool:
        """Whether it has relations or views to fill, or has yet to find that out."""
        return bool(self._steps and self._steps.is_filling)

    @property
    def has_effects(self) -> bool:
        """Whether a commit would change anything."""
        has_written = bool(self._store.overlay or self._forwarder.effects.hops or self._pending.has_unsaved)
        has_written |= bool(self.home and self.home.has_unsaved)
        return has_written or self._codec.encode(self.progress) != self._committed_progress

    def receive(self, record: InboxRecord) -> None:
        """Takes the next record of the task's inbox."""
        if type(record) is Enqueue and not self._pending.later:  # The usual case, which is spared three calls.
            self._pending.append(PendingCommand(record, len(record.message.body)))
        elif isinstance(record, BatchPart):
            self._forwarder.effects.size += record.size
            commands = self._batches.add(record)
            if self._steps and any(isinstance(command, TableCommand) for command in commands):
                self._steps.may_have_pending = True
            self._pending.receive(*(PendingCommand(command, command.size) for command in commands))
        elif self._steps and isinstance(record, TableCommand):
            self._steps.receive(record)
        elif isinstance(record, Erase):
            self._receive_erasure(record)
        else:
            self._pending.receive(PendingCommand(record, record.size))

    def _receive_erasure(self, command: Erase) -> None:
        """Messages stay until the home has refilled its tables, or their rows would leave them without notices."""
        if self.home and self.home.is_filling and command.seqnos:
            rest = Erase(command.task, command.ids, command.seqnos, cause=command.cause)
            self.erase(replace(command, seqnos=()))
            self._pending.receive(PendingCommand(rest, rest.size))
        else:
            self.erase(command)

    def erase(self, command: Erase) -> None:
        """Applies the command at once, as one step for the relations. No rule runs."""
        steps, now = self._steps, self._clock()
        if steps and not steps.is_started:
            steps.punctuate(now)
        self.eraser.apply(command, now)
        self._forwarder.effects.size += command.size
        if steps:
            steps.end_step(erasure_trigger(f"{self.address} {now} {command.seqnos[:1]}", command.cause, now), now)
            if self._forwarder.outgoing:
                self._forwarder.send_batches()

    def enqueue(self, checked: Checked, address: Address) -> None:
        """Takes a message that has come through no inbox. If `address` is another task's, it is sent there."""
        if address == self.address:
            add = self._pending.receive if self._pending.later else self._pending.append
            add(PendingCommand(checked.command, len(checked.message.body), checked.content))
        else:
            self._forwarder.send(address, checked.command)

    def work(self, deadline: float, max_bytes: int, *, is_ahead: bool = False) -> bool:
        """Applies pending commands. Tells whether the transaction has room for more, by `perf_counter` and by size.

        If it `is_ahead` of earlier jobs, it applies one command at most, and no expiry.
        """
        if self._timers.is_indexing:
            return False
        pending, forwarder, expiry, history = self._pending, self._forwarder, self._expiry, self.history
        effects, limit, started = forwarder.effects, max_bytes + self._committed_cut_bytes, perf_counter()
        if (steps := self._steps) and not steps.is_started:
            steps.punctuate(self._clock())
        while started <= deadline and effects.size + history.cut_bytes <= limit:
            if not pending.size:
                if steps:
                    steps.note_position()
                return True
            if steps and steps.waiting and steps.is_waiting:
                return steps.wants_input and pending.unsaved_bytes <= max_bytes
            now = self._clock()
            if expiry.next_due is not None and expiry.next_due <= now:  # No rule may see an expired message.
                if not is_ahead:
                    expiry.punctuate(now)
                if expiry.next_due is not None and expiry.next_due <= now:
                    break
            entry = pending.take()
            command = entry.command
            if steps and steps.must_wait(command):
                pending.prepend(entry)
                continue
            try:
                if not self._is_watched:
                    self._apply(command, entry.content, now)
                elif self._apply_watched(command, entry.content, now):
                    deadline = -math.inf  # The transaction closes after this command.
            except Exception:
                if self._crash_marks:
                    self._crash_marks.abandon()
                raise
            if steps:
                steps.end_step(command.message if isinstance(command, MessageCommand) else None, now)
            if forwarder.outgoing:
                forwarder.send_batches()
            ended = perf_counter()
            if queue := command.message.queue if type(command) is Enqueue else command.queue:  # Spares a call.
                timing = effects.queue_times[queue]
                timing.count += 1
                timing.seconds += ended - started
            started = ended
            if pending.unsaved_bytes > max_bytes:
                break
            if is_ahead:
                return started <= deadline
        return False

    def serve_callers(self, inbox: InboxAhead, seconds: float, max_bytes: int) -> None:
        """Ends a transaction that `work` has filled: callers get as much time again, and a share of its bytes."""
        if self.is_filling or self._timers.is_indexing:
            return
        room = max_bytes // _CALLERS_SHARE
        self.overtaker.read_ahead(inbox, self.receive, room)
        used = self._forwarder.effects.size + self.history.cut_bytes - self._committed_cut_bytes
        limit = max(used, self._pending.unsaved_bytes) + room
        self.overtaker.overtake(lambda: self.work(math.inf, limit, is_ahead=True), seconds)

    def punctuate(self, watermark: int | None = None) -> None:
        """Has each component do the work that is due. No timer or tick fires that is due after the `watermark`."""
        now = self._clock()
        for component in self._components:
            if component.next_due is not None and component.next_due <= now:
                component.punctuate(now)
        self.agenda.punctuate(now if watermark is None else min(now, watermark))

    def fill(self) -> None:
        """Does one chunk of the fills. It runs no rule and fires no timer."""
        if self._steps:
            self._steps.punctuate(self._clock())

    def apply_steps(self, max_bytes: int) -> None:
        """Applies the pending steps ahead of the pending messages, for a folder in which no rule may run.

        It stops early when the transaction is full, or when a step has to wait for a fill or an index.
        """
        steps, pending, forwarder = self._steps, self._pending, self._forwarder
        assert steps and self.home, "this is the home"
        pending.bring_forward(lambda command: isinstance(command, TableCommand))
        while pending.size:
            if not isinstance((entry := pending.take()).command, TableCommand):
                pending.prepend(entry)
                break
            if forwarder.effects.size > max_bytes or steps.must_wait(entry.command):
                pending.prepend(entry)
                return
            self._apply(entry.command, None, self._clock())
            if forwarder.outgoing:
                forwarder.send_batches()
        self.home.reach(self.progress.inbox)

    def take_effects(self) -> TaskEffects:
        """Closes the transaction. The store's overlay then holds all of it."""
        if self.home and self._steps and self._steps.can_pass_messages and not self.overtaker.has_later_rows():
            self.home.reach(self.progress.inbox)
        effects, rules = self._forwarder.effects, self._processor.rules
        effects.history, self._committed_cut_bytes = self.history.save(), self.history.cut_bytes
        effects.rule_times, rules.times = rules.times, defaultdict(Timing)
        for component in self._components:
            component.flush(effects)
        self._committed_progress = self._codec.encode(self.progress)
        self._state.set(StateKind.PROGRESS, self._committed_progress)
        effects.state = self._state.take_changes()
        return effects

    def _apply(self, command: Command, content: Content | None, now: int) -> None:
        if requests := self._forwarder.requests:
            requests.taken(command)
        if self.eraser.next_due is not None:
            if (left := self.eraser.redactor.command(command)) is None:
                return
            command, content = left, content if left == command else None
        match command:
            case Enqueue():
                self._processor.admit(command, content, now)
            case EnqueueEntry():
                take_entry(command, self._validator, self.deduplicator, self._forwarder)
            case EnqueueOnce(message) if self.deduplicator.has_seen(message.id):
                pass
            case EnqueueOnce(message):
                self.deduplicator.mark_seen(message.id, now)
                self._apply(Enqueue(message), content, now)
            case Resubmit() | RetryRule() | Redeliver() if self.deduplicator.was_retried(command.message.retry):
                pass
            case Resubmit(message):
                self.deduplicator.mark_retried(message.retry, now)
                self._processor.admit(command, content, now)
            case RetryRule(message):
                if rule := self._processor.rule_of(command):  # If the rule has been removed, its error stays open.
                    self.deduplicator.mark_retried(message.retry, now)
                    self._processor.retry_rule(command, rule, content, now)
            case Redeliver(message):
                self.deduplicator.mark_retried(message.retry, now)
                self._processor.redeliver(command)
            case CreateQueue(name):
                self._dynamic_queues.create(name, command.queue_class)
            case DestroyQueue(name):
                self._dynamic_queues.destroy(name)
                if self._dynamic_queues.has_messages(name):
                    self._forwarder.resume(command)
            case MirrorBatch(changes):
                follow(changes, self.history, self.progress, now)
                self._forwarder.effects.size += command.size
            case LeaveSlices():
                follow((command,), self.history, self.progress, now)
            case CancelTimer():
                self._timers.cancel(command)
            case ForgetRetries(error_ids):
                self.deduplicator.forget_retries(error_ids, now)
                self._forwarder.effects.size += command.size
            case Dismiss(error_ids):
                self.deduplicator.mark_dismissed(error_ids, now)
                self._forwarder.effects.size += command.size
            case ForgetRetriesEverywhere(error_ids):
                for address, announcement in self.deduplicator.announcements(error_ids):
                    self._forwarder.send(address, announcement)
            case Erase(None):
                pass  # It stands in the place of an erased command.
            case Erase():
                self.erase(command)
            case DefineSchedules():
                self._scheduler.define(command)
            case FireDue(until):
                self.agenda.fire(min(until, now))
            case TableCommand():
                assert self._steps, "the application has relations"
                self._steps.apply(command, now)
            case _:
                assert_never(command)

    def _end_expiry(self, now: int) -> None:
        if self._steps:
            self._steps.end_step(None, now)
            if self._forwarder.outgoing:
                self._forwarder.send_batches()

    def _apply_watched(self, command: Command, content: Content | None, now: int) -> bool:
        """Marks each step if the last run ended uncleanly. Tells whether the command needs a transaction of its own."""
        marks = self._crash_marks
        assert marks, "it is watched"
        number = marks.count_command(self.address)
        self._is_watched = number is not None
        self._processor.rules.before_step = marks.mark if self._is_watched else None
        with marks.watching(command.message) if isinstance(command, MessageCommand) else nullcontext():
            self._apply(command, content, now)
        return number is not None and number < SINGLE_COMMITS
