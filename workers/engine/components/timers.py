"""The timers of echo queues."""

from msgspec.structs import replace

from dqlang.errors import InvalidMessage
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.state import Progress, StateKind, Timer, ordered
from topology.messages.validator import Checked
from workers.engine.components.base import PUNCTUATION_BYTES, Component
from workers.engine.components.forwarder import Forwarder
from workers.engine.context import TaskContext
from workers.engine.rules.runner import successor
from workers.store.state import StateStore, TimerStore


class Timers(Component):
    """Timers hold the messages of echo queues, and send a copy of each to its response queue when it is due."""

    def __init__(
        self, context: TaskContext, address: Address, state: StateStore, progress: Progress, forwarder: Forwarder
    ) -> None:
        self._context = context
        self._address = address
        self._progress = progress
        self._forwarder = forwarder
        self._store = TimerStore(state, StateKind.TIMER)
        self._note_next_due()

    def schedule(self, timer: Timer) -> None:
        self._store.add(timer.due, ordered(timer.message.seqno), self._context.codec.encode(timer))
        self._progress.timers += 1
        self._note_next_due()
        if self._forwarder.requests:
            self._forwarder.requests.timer_set(timer.message)

    def punctuate(self, now: int) -> None:
        """A copy goes to the tail of its inbox, also if that is the task's own."""
        context, forwarder = self._context, self._forwarder
        for _, record in self._store.take_due(now, PUNCTUATION_BYTES):
            self._progress.timers -= 1
            timer = context.codec.timer(record)
            address, command = context.router.route(self._checked(self._echo(timer)), self._address)
            if forwarder.requests:
                forwarder.requests.timer_fired(timer.message)
                forwarder.requests.issued(command)
            forwarder.send(address, command)
        self._note_next_due()

    def _echo(self, timer: Timer) -> Message:
        message = timer.message
        response = self._context.application.queues[message.queue].response
        assert response, "an echo queue has a response queue"
        copy = successor(message, response, message.body, "", 0)
        copy.properties.update(message.properties)
        if timer.due <= message.time:
            return copy
        # A chain that waits on its way is a schedule, not a runaway loop.
        return replace(copy, sent=timer.due, lineage=replace(copy.lineage, visited_queues=(), loop_count=0))

    def _checked(self, copy: Message) -> Checked:
        """The copy, or the error that it causes in its queue."""
        try:
            return Checked(copy, self._context.validator.check(copy, trusted=True))
        except InvalidMessage as refusal:
            return self._context.failures.report(copy, refusal)

    def _note_next_due(self) -> None:
        self.next_due = self._progress.next_due = self._store.next_due
