"""Computes the rows that the tasks of the new layout start with."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from topology.formats.codec import Codec
from topology.formats.commands import (
    BeginGeneration,
    CancelTimer,
    ChangeRows,
    Command,
    CreateQueue,
    DestroyQueue,
    Dismiss,
    MessageCommand,
    RecomputeView,
)
from topology.formats.messages import Message
from topology.formats.plan import Address, Plan
from topology.formats.rows import RowChange
from topology.formats.state import Progress, StateKind, Timer, ordered
from topology.formats.tables import HomeState
from topology.messages import dismissals
from topology.messages.batches import Hop, batched, whole_batches
from topology.migration.change import Change
from topology.migration.erasures import WaitingErasures
from topology.migration.history import NewHistory
from topology.migration.losses import Loss, losses_of
from topology.migration.placing import Placer
from topology.migration.renames import refuse_merging
from topology.migration.schedules import migrated_schedules
from topology.migration.snapshot import Snapshot
from topology.migration.tables import TableMigration
from topology.model.compiled import CompiledApplication

_MARKS = (StateKind.SEEN, StateKind.FORGET, StateKind.RETRIED, StateKind.ERASED)


class StateRow(NamedTuple):
    """A state row is one key and value in the state of a new task."""

    task: Address
    key: bytes
    value: bytes


class Migration:
    """A migration turns a snapshot of the old tasks into the histories, tables, inboxes and states of the new ones.

    Take `history`, `rows`, `inboxes` and `state`, each once and in this order. The new inboxes start at position 0.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        change: Change,
        compiled: CompiledApplication,
        plan: Plan,
        scratch: sqlite3.Connection,
        now: int,
    ) -> None:
        """Sorts the history in `scratch`, and counts the `losses`."""
        if change.merged:
            refuse_merging(change.merged, snapshot.holders())
        snapshot.renaming = change.renaming
        self._snapshot = snapshot
        self._change = change
        self._plan = plan
        self._codec = Codec(plan.epoch)
        self._placer = Placer(compiled, plan, change.slicings)
        self._last_seqnos = dict.fromkeys(plan.addresses(), 0)
        self._history = NewHistory(scratch, compiled, change.slicings)
        self._tables = TableMigration(snapshot, change, compiled.application.tables, scratch)
        self._erasures = WaitingErasures(snapshot.unprocessed())
        self._progress = {task: Progress() for task in plan.addresses()}
        self._progress[plan.scheduler].schedules, lost_ticks = migrated_schedules(snapshot, compiled, now)
        orphans = Counter(name for _, name in snapshot.dynamic_queues() if not change.keeps_class(name))
        self.losses = [
            *self._sort_history(now),
            *losses_of("dynamic queue{}", orphans, takes_migration=True),
            *losses_of("timer{}", self._lost(snapshot.timers())),
            *losses_of(
                "unprocessed message{}", self._lost(snapshot.unprocessed()), may_drain=True, takes_migration=True
            ),
            *lost_ticks,
            *self._tables.losses,
        ]
        """All in the snapshot that has no place in the new layout."""

    def history(self) -> Iterator[tuple[Address, Message]]:
        """Yields each task's messages in history order.

        Sequence numbers of different old tasks may meet in a new one. The later one then gets a higher
        number, and keeps its timestamp.
        """
        self._placer.warn_of_failed_keys()
        unprocessed = filter(self._change.keeps, self._snapshot.unprocessed())
        under_way = (command.message for command in unprocessed if isinstance(command, MessageCommand))
        copies_under_way = {(m.queue, m.id) for m in under_way if self._change.was_copy(m.queue)}
        for home, original in self._history.remaining():
            seqno = original.seqno
            for task, message in self._placer.with_mirrors_and_copies(home, original):
                if (message.queue, message.id) not in copies_under_way:
                    self._last_seqnos[task] = max(seqno, self._last_seqnos[task] + 1)
                    self._erasures.note(task, placed := replace(message, seqno=self._last_seqnos[task]))
                    yield task, placed

    def rows(self) -> Iterator[RowChange]:
        """Yields the rows of the new home's tables."""
        return self._tables.rows()

    def inboxes(self) -> Iterator[Hop]:
        yield from self._erasures.hops(list(self._progress))
        for number, batch in enumerate(whole_batches(self._snapshot.unread())):
            yield from batched(list(self._placed(batch)), f"migration@{number}")
        if self._plan.home:
            yield self._plan.home, BeginGeneration(self._snapshot.generation + 1)

    def state(self) -> Iterator[StateRow]:
        """The progress of each task comes last."""
        yield from self._timers()
        yield from self._pending_queues()
        yield from self._dynamic_queues()
        yield from self._marks()
        if self._plan.home:
            yield StateRow(self._plan.home, StateKind.HOME, self._codec.encode(HomeState(generation=None)))
        yield from self._final_progress()

    def _placed(self, commands: Iterable[Command]) -> Iterator[tuple[Address, Command]]:
        """The commands that the new tasks still have to apply, each with its task."""
        home = self._plan.home
        for command in self._erasures.commands(commands):
            if self._change.keeps(command):
                yield self._placer.place_waiting(command)
            elif home and isinstance(command, ChangeRows):
                yield home, self._tables.batch(command)
            elif home and isinstance(command, RecomputeView):
                yield home, command

    def _sort_history(self, now: int) -> list[Loss]:
        change, discarded, expired = self._change, Counter[str](), Counter[str]()
        times = (progress.next_expiry for progress in self._snapshot.progress())
        next_expiry = min((time for time in times if time is not None), default=math.inf)
        for message in self._snapshot.history():
            if change.was_copy(message.queue):
                continue
            owner = self._owner(message)
            if not change.keeps_history(message.queue) or (owner != message.queue and not change.keeps_class(owner)):
                discarded[owner] += 1
            elif change.expires_early(message, now, next_expiry):
                expired[owner] += 1
            else:
                held = message.keys.keys() - message.cut_from
                self._history.append(*self._placer.place_admitted(message), held)
        # The parts of a package wait in a transient history for a moment.
        queues = change.old.queues
        passing = {q for q in queues if not queues[q].persistent} if any(q.unpacks for q in queues.values()) else ()
        return [
            *(
                Loss(name, "stored message{}", n, may_drain=name in passing, takes_migration=True)
                for name, n in discarded.items()
            ),
            *losses_of("stored message{}", expired, reason="older than the new retain"),
            *self._history.cut(),
        ]

    def _lost(self, work: Iterable[Command | Timer]) -> Counter[str]:
        change = self._change
        return Counter(self._owner(m) for m in work if not change.keeps(m) and not change.is_derived(m))

    def _owner(self, item: Message | Command | Timer) -> str:
        """The queue that an item is stored under or, for a dynamic queue, the class."""
        if isinstance(item, CreateQueue):
            return item.queue_class
        if isinstance(item, DestroyQueue):
            return self._snapshot.class_of(item.name) or item.queue
        message = item.message if isinstance(item, MessageCommand | Timer) else item
        assert isinstance(message, Message), "derived commands are no losses"
        return (self._snapshot.class_of(name) if (name := message.dynamic_queue) else None) or message.queue

    def _timers(self) -> Iterator[StateRow]:
        """Timers that are due at the same time fire in the order of the number in their keys, which is kept."""
        cancelled = {(each.id, each.time) for each in self._snapshot.unprocessed() if isinstance(each, CancelTimer)}
        for place, timer in enumerate(filter(self._change.keeps, self._erasures.timers(self._snapshot.timers()))):
            if (timer.message.id, timer.message.time) in cancelled:
                continue
            task, message = self._placer.place_admitted(timer.message)
            progress = self._progress[task]
            progress.timers += 1
            if progress.next_due is None:
                progress.next_due = timer.due
            key = StateKind.TIMER + ordered(timer.due) + ordered(place)
            yield StateRow(task, key, self._codec.encode(Timer(message, timer.due)))

    def _pending_queues(self) -> Iterator[StateRow]:
        for task, command in self._placed(self._snapshot.waiting()):
            progress = self._progress[task]
            yield StateRow(task, StateKind.WAITING + ordered(progress.waiting), self._codec.encode(command))
            progress.waiting += 1

    def _dynamic_queues(self) -> Iterator[StateRow]:
        for key, name in self._snapshot.dynamic_queues():
            if self._change.keeps_class(name):
                yield StateRow(self._placer.place_dynamic_queue(key[1:].decode()), key, self._codec.encode(name))

    def _marks(self) -> Iterator[StateRow]:
        """An id does not tell where a repetition of its message will go, so every task remembers it."""
        mark, previous = self._codec.encode(None), None
        for kind in _MARKS:
            for key, _ in self._snapshot.state(kind):
                if key != previous:
                    yield from (StateRow(task, key, mark) for task in self._progress)
                previous = key
        waiting = (command for command in self._snapshot.unprocessed() if isinstance(command, Dismiss))
        for key in sorted({key for command in waiting for key in dismissals.state_keys(command)}):
            yield from (StateRow(task, key, mark) for task in self._progress)

    def _final_progress(self) -> Iterator[StateRow]:
        old = self._snapshot.progress()
        for progress in old:
            self._inherit_input_positions(progress)
        seqno = max([*(progress.seqno for progress in old), *self._last_seqnos.values()])
        for task, progress in self._progress.items():
            progress.seqno = seqno
            yield StateRow(task, StateKind.PROGRESS, self._codec.encode(progress))

    def _inherit_input_positions(self, old: Progress) -> None:
        intake = self._plan.group(self._plan.intake)
        for topic, offsets in old.inputs.items():
            for partition, offset in offsets.items():
                reader = self._progress[Address(intake.name, partition % intake.partitions)]
                reader.inputs.setdefault(topic, {})[partition] = offset
                if last_read := old.last_read.get(topic, {}).get(partition):
                    reader.last_read.setdefault(topic, {})[partition] = last_read
