"""Sends the ticks of an application's schedules."""

from collections.abc import Iterable
from itertools import islice, takewhile

from dqlang.errors import InvalidMessage
from topology.formats.commands import DefineSchedules
from topology.formats.messages import Message
from topology.formats.state import Progress
from topology.messages.validator import Checked
from topology.schedules.ticks import Tick, after_tick, owed_ticks, redefined
from workers.engine.components.forwarder import Forwarder
from workers.engine.context import TaskContext


class Scheduler:
    """A scheduler keeps the schedules in its task's progress, and sends their ticks when the `Agenda` says so.

    It takes their definitions from there and not from the program, so workers with different plans agree.
    """

    def __init__(self, context: TaskContext, progress: Progress, forwarder: Forwarder) -> None:
        """`context` is that of the whole application, since a tick may be for any queue."""
        self._context = context
        self._progress = progress
        self._forwarder = forwarder

    def define(self, command: DefineSchedules) -> None:
        self._progress.schedules = redefined(self._progress.schedules, command.definitions, command.time)

    def due_ticks(self, until: int, limit: int) -> list[Tick]:
        """The first ticks that are due by that time and have not been sent."""
        states = self._progress.schedules
        due = {name: state for name, state in states.items() if state.next_due and state.next_due <= until}
        return list(islice(takewhile(lambda tick: tick.due <= until, owed_ticks(due)), limit))

    def send(self, tick: Tick) -> None:
        """A tick goes to the tail of its inbox, as an external message does."""
        context = self._context
        self._forwarder.send(*context.router.route(self._checked(tick.message(context.plan.application))))

    def note_sent(self, ticks: Iterable[Tick]) -> None:
        """The metrics read the states from another thread, so they are replaced and not changed."""
        states, latest = self._progress.schedules, {tick.schedule: tick.due for tick in ticks}
        self._progress.schedules = states | {name: after_tick(states[name], due) for name, due in latest.items()}

    def _checked(self, tick: Message) -> Checked:
        """The tick, or the error that it causes in its queue."""
        try:
            return Checked(tick, self._context.validator.check(tick, trusted=True))
        except InvalidMessage as refusal:
            return self._context.failures.report(tick, refusal)
