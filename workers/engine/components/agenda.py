"""Decides when a task's timers and ticks fire, and in which order."""

from operator import attrgetter

from topology.formats.commands import FireDue
from topology.formats.plan import Address
from topology.formats.state import Progress, Timer
from topology.schedules.ticks import Tick
from workers.engine.components.forwarder import Forwarder
from workers.engine.components.schedules import Scheduler
from workers.engine.components.timers import Timers

_TICKS_AT_ONCE = 1000


class Agenda:
    """An agenda fires the timers and the ticks that are due, a portion at a time and in the order of their times.

    After an outage, the inbox may hold a message that cancels a due timer, or a change to a schedule. So a task where
    that can happen first sends `FireDue` through its own inbox. Any other task fires its timers at once.
    """

    def __init__(
        self, address: Address, progress: Progress, timers: Timers, scheduler: Scheduler, forwarder: Forwarder
    ) -> None:
        self._address = address
        self._progress = progress
        self._timers = timers
        self._scheduler = scheduler
        self._forwarder = forwarder

    @property
    def next_due(self) -> int | None:
        """When `punctuate` next has work."""
        return None if self._progress.is_firing or self._timers.is_indexing else self._progress.next_timer_or_tick

    @property
    def waits_for_input(self) -> bool:
        """Whether the input that waits when something comes due has to be processed first."""
        return bool(self._progress.indexed_timers) or self._progress.next_tick is not None

    def punctuate(self, now: int) -> None:
        if (due := self.next_due) is None or due > now:
            return
        if self.waits_for_input:
            self._forwarder.send(self._address, FireDue(now))
            self._progress.is_firing = True
        else:
            self.fire(now)

    def fire(self, until: int) -> None:
        """Fires the first portion of what is due by that time. At one instant, timers go before ticks."""
        ticks = self._scheduler.due_ticks(until, _TICKS_AT_ONCE)
        timers = self._timers.take_due(ticks[-1].due if len(ticks) == _TICKS_AT_ONCE else until)
        if (first_left := self._progress.next_due) is not None:
            ticks = [tick for tick in ticks if tick.due < first_left]
        portion: list[Timer | Tick] = [*timers, *ticks]
        for due in sorted(portion, key=attrgetter("due")):
            if isinstance(due, Timer):
                self._timers.send(due)
            else:
                self._scheduler.send(due)
        self._scheduler.note_sent(ticks)
        self._progress.is_firing = False
