"""Fires the schedules of an application."""

from itertools import islice, takewhile

from dqlang.errors import InvalidMessage
from topology.formats.commands import DefineSchedules, FireSchedules
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.state import Progress
from topology.messages.validator import Checked
from topology.schedules.ticks import after_tick, owed_ticks, redefined
from workers.engine.components.base import Component
from workers.engine.components.forwarder import Forwarder
from workers.engine.context import TaskContext

_TICKS_AT_ONCE = 1000


class Scheduler(Component):
    """A scheduler sends a tick for each occurrence of the schedules in its task's progress.

    It takes their definitions from there and not from the program, so workers with different plans agree. It does not
    fire as soon as a tick is due, but sends `FireSchedules` through its own inbox. So it has seen every change that was
    made in an outage before it catches up, and it has processed one portion of ticks before it sends the next.
    """

    def __init__(self, context: TaskContext, address: Address, progress: Progress, forwarder: Forwarder) -> None:
        """`context` is that of the whole application, since a tick may be for any queue."""
        self._context = context
        self._address = address
        self._progress = progress
        self._forwarder = forwarder
        self._note_next_due()

    def punctuate(self, now: int) -> None:
        self._forwarder.send(self._address, FireSchedules(now))
        self._progress.is_firing_schedules = True
        self._note_next_due()

    def define(self, command: DefineSchedules) -> None:
        self._progress.schedules = redefined(self._progress.schedules, command.definitions, command.time)
        self._note_next_due()

    def fire(self, command: FireSchedules) -> None:
        """A tick goes to the tail of its inbox, as an external message does."""
        states, context = self._progress.schedules, self._context
        due = {name: state for name, state in states.items() if state.next_due and state.next_due <= command.time}
        latest = {}
        for tick in islice(takewhile(lambda tick: tick.due <= command.time, owed_ticks(due)), _TICKS_AT_ONCE):
            self._forwarder.send(*context.router.route(self._checked(tick.message(context.plan.application))))
            latest[tick.schedule] = tick.due
        # The metrics read the states from another thread, so they are replaced and not changed.
        self._progress.schedules = states | {name: after_tick(states[name], time) for name, time in latest.items()}
        self._progress.is_firing_schedules = False
        self._note_next_due()

    def _checked(self, tick: Message) -> Checked:
        """The tick, or the error that it causes in its queue."""
        try:
            return Checked(tick, self._context.validator.check(tick, trusted=True))
        except InvalidMessage as refusal:
            return self._context.failures.report(tick, refusal)

    def _note_next_due(self) -> None:
        self.next_due = None if self._progress.is_firing_schedules else self._progress.next_tick
