"""A task: the engine with a history, a line of waiting messages and timers. The same on every log."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from time import perf_counter

from dqlang.xdm.shapes import Content
from topology.formats.plan import Address
from topology.formats.records import Message, Progress, StateKind
from topology.messages.batches import mark_batches
from topology.units import MEBIBYTE, Clock
from workers.engine.context import TaskContext
from workers.engine.crashes import SINGLE_TURNS, CrashMarks
from workers.engine.rules import Tally
from workers.engine.turns import PUNCTUATION_BYTES, Turns
from workers.requests.tracking import RequestReport
from workers.store.arrivals import Arrivals
from workers.store.database import Store
from workers.store.history import Change, History
from workers.store.state import StateStore
from workers.store.summaries import FormerIndexes

TRANSACTION_SECONDS = 0.1
TRANSACTION_BYTES = 8 * MEBIBYTE
"""A transaction closes when the input is idle, or at one of these bounds."""
_PUNCTUATION_LISTS = 2000


@dataclass(frozen=True)
class Effects:
    """All that a task has done since its last commit. It must become durable together, or not at all."""

    admitted: list[Message]
    """The messages whose turn came, in order."""
    redelivered: list[Message]
    """The messages that go into their outbox again, and nowhere else."""
    hops: list[tuple[Address, Message]]
    """For inboxes, in order."""
    history: list[Change]
    state: dict[bytes, bytes | None]
    """The progress comes last."""
    queue_times: dict[str, Tally]
    rule_times: dict[str, Tally]
    reports: list[RequestReport]
    """On the requests of HTTP callers."""


Observer = Callable[[Address, Effects], None]
"""Called after each commit."""


class Task:
    """All its writes go to the store's overlay. To undo them, drop the task and make a new one on a fresh store."""

    def __init__(
        self,
        host: TaskContext,
        address: Address,
        store: Store,
        stored: Collection[str],
        clock: Clock,
        crash_marks: CrashMarks | None = None,
    ) -> None:
        """Keeps the history of the queues in `stored`."""
        derived = host.compiled.code.derived
        self.address = address
        self.history = History(store, host.codec, host.application, stored, derived)
        self._codec = host.codec
        self._store = store
        self._clock = clock
        self._crash_marks = crash_marks
        self._is_watched = crash_marks is not None
        self._former_indexes = FormerIndexes(store, stored, derived)
        self._state = StateStore(store)
        saved = self._state.get(StateKind.PROGRESS)
        self.progress = host.codec.progress(saved) if saved else Progress()
        """Whoever feeds the task keeps the offsets in here up to date."""
        self._committed_progress = host.codec.encode(self.progress)
        self._turns = Turns(host, address, self.history, self._state, self.progress)
        self._line, self.marks = self._turns.line, self._turns.marks
        self._arrivals = Arrivals(self._state, host.codec)
        self._queue_times: defaultdict[str, Tally] = defaultdict(Tally)

    @property
    def next_due(self) -> int | None:
        """When `punctuate` next has something to do."""
        turns = self._turns
        times = (turns.timers.next_due, turns.expiry.next_due, self.marks.next_due, 0 if self._former_indexes else None)
        return min((time for time in times if time is not None), default=None)

    @property
    def is_busy(self) -> bool:
        """Whether local work is left, which goes before the next record of the inbox."""
        return bool(self._line.size)

    @property
    def has_effects(self) -> bool:
        """Whether a commit would change anything."""
        output = self._turns.output
        has_written = bool(output.admitted or output.redelivered or output.hops or self._store.overlay)
        return has_written or self._encoded_progress() != self._committed_progress

    def enqueue(self, message: Message, content: Content | None, address: Address) -> None:
        """Puts a message into this task's line, or on its way to another's inbox."""
        if address != self.address:
            self._turns.hop(address, message)
        elif message.batch is None:
            self._line.join(message, content)
        else:
            self._turns.output.size += len(message.body)
            for hop in self._arrivals.add(message):
                self._line.join(hop, None)

    def work(self, deadline: float, max_bytes: int) -> bool:
        """Processes waiting messages. Tells whether there is room for more, by `perf_counter` and by its effects."""
        turns, line, started = self._turns, self._line, perf_counter()
        output, expiry = turns.output, turns.expiry
        hops = output.hops
        while started <= deadline and output.size <= max_bytes:
            if not line.size:
                return True
            now = self._clock()
            if expiry.next_due is not None and expiry.next_due <= now and not expiry.expire(now, PUNCTUATION_BYTES):
                break
            message, content = line.take()
            first_hop = len(hops) if hops else 0
            try:
                if not self._is_watched:
                    turns.process(message, content, now)
                elif self._process_watched(message, content, now):
                    deadline = -math.inf  # The transaction closes after this message.
            except Exception:
                if self._crash_marks:
                    self._crash_marks.abandon()
                raise
            if hops and len(hops) > first_hop + 1:
                mark_batches(hops[first_hop:])
            tally, ended = self._queue_times[message.queue], perf_counter()
            tally.count += 1
            tally.seconds += ended - started
            started = ended
            if line.unsaved_bytes > max_bytes:
                break
        return False

    def punctuate(self) -> None:
        """Sends due timers to the tails of their inboxes, and drops what has expired or is of no further use."""
        now, expiry = self._clock(), self._turns.expiry
        if expiry.next_due is not None and expiry.next_due <= now:
            expiry.expire(now, PUNCTUATION_BYTES)
        self.marks.forget(now, PUNCTUATION_BYTES)
        self._turns.fire_timers(now)
        if self._former_indexes:
            self._former_indexes.remove(_PUNCTUATION_LISTS)

    def take_effects(self) -> Effects:
        """Closes the transaction. The store's overlay then holds all of it."""
        turns = self._turns
        self._line.save()
        self._arrivals.save()
        state = self._state.take_changes()
        self._committed_progress = self._encoded_progress()
        self._state.set(StateKind.PROGRESS, self._committed_progress)
        state |= self._state.take_changes()
        changes, output = self.history.save(), turns.take_output()
        effects = Effects(
            admitted=output.admitted,
            redelivered=output.redelivered,
            hops=turns.followers.news(changes, self.progress.seqno) + output.hops,
            history=changes,
            state=state,
            queue_times=self._queue_times,
            rule_times=turns.engine.rule_times,
            reports=turns.requests.take_reports(output.admitted, output.redelivered) if turns.requests else [],
        )
        self._queue_times, turns.engine.rule_times = defaultdict(Tally), defaultdict(Tally)
        return effects

    def _encoded_progress(self) -> bytes:
        progress = self.progress
        progress.waiting = self._line.size + len(self._arrivals)
        progress.next_due, progress.next_expiry = self._turns.timers.next_due, self._turns.expiry.next_due
        return self._codec.encode(progress)

    def _process_watched(self, message: Message, content: Content | None, now: int) -> bool:
        """Marks the message if the last run ended uncleanly, and tells whether it needs a transaction of its own."""
        marks = self._crash_marks
        assert marks, "it is watched"
        turn = marks.begin_turn(self.address)
        self._is_watched = turn is not None
        self._turns.engine.before_step = marks.mark if self._is_watched else None
        with marks.watching(message):
            self._turns.process(message, content, now)
        return turn is not None and turn < SINGLE_TURNS
