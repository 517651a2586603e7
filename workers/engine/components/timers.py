"""The timers of echo queues."""

from msgspec.structs import replace

from dqlang.ast import QueueKind
from dqlang.errors import InvalidMessage
from topology.formats.commands import CancelTimer
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.state import Progress, StateKind, Timer, ordered
from topology.messages.validator import Checked
from topology.model.application import Application
from workers.engine.components.base import PUNCTUATION_BYTES, Component
from workers.engine.components.forwarder import Forwarder
from workers.engine.context import TaskContext
from workers.engine.effects import TaskEffects
from workers.engine.rules.runner import successor
from workers.store.state import StateStore, TimerStore

_INDEXED_AT_ONCE = 4000


class Timers(Component):
    """Timers hold the messages of echo queues, and send a copy to its response queue when the `Agenda` says so.

    Timers are stored by due time. Those of a queue that a rule may delete from also have an index by message, which is
    built in chunks for the timers that were set without it.
    """

    def __init__(
        self, context: TaskContext, address: Address, state: StateStore, progress: Progress, forwarder: Forwarder
    ) -> None:
        self._context = context
        self._address = address
        self._state = state
        self._progress = progress
        self._forwarder = forwarder
        self._store = TimerStore(state, StateKind.TIMER)
        if added := _deletable_echo_queues(context.application).difference(progress.indexed_timers):
            progress.indexed_timers += tuple(sorted(added))
            progress.timer_index_cursor = b"" if progress.timers else None
        self._note_next_due()

    @property
    def is_indexing(self) -> bool:
        """Whether the index is incomplete. Until it is complete, no rule may run and no timer fires."""
        return self._progress.timer_index_cursor is not None

    def schedule(self, timer: Timer) -> None:
        key = self._store.add(timer.due, ordered(timer.message.seqno), self._context.codec.encode(timer))
        self._index(key, timer.message)
        self._progress.timers += 1
        self._note_next_due()
        if self._forwarder.requests:
            self._forwarder.requests.timer_set(timer.message)

    def note_deletion(self, message: Message) -> None:
        """Cancels the timer of a message that a rule has deleted, or that of its original, in whichever task it is."""
        queues = self._context.application.queues
        queue = queues[queues[message.queue].original or message.queue]
        if queue.kind is not QueueKind.ECHO and not queue.interface.is_remote:  # Another group's may be an echo queue.
            return
        command = CancelTimer(queue.name, message.id, message.time)
        if not self.cancel(command):
            for address in self._context.router.possible_addresses(replace(message, queue=queue.name)):
                if address != self._address:
                    self._forwarder.send(address, command)

    def cancel(self, command: CancelTimer) -> bool:
        """Tells whether the task had the timer."""
        if entry := self._state.get(_index_key(command.id, command.time)):
            self.remove(self._context.codec.key(entry))
        return bool(entry)

    def remove(self, key: bytes) -> None:
        """Removes a timer without firing it. `key` is what follows `StateKind.TIMER` in the key of its row."""
        self._end(self._context.codec.timer(self._store.pop(key)).message)

    def take_due(self, until: int) -> list[Timer]:
        """Removes the first portion of the timers that are due by that time, and gives them for `send`."""
        timers = [self._context.codec.timer(record) for _, record in self._store.take_due(until, PUNCTUATION_BYTES)]
        self._note_next_due()
        return timers

    def send(self, timer: Timer) -> None:
        """The copy goes to the tail of its inbox, also if that is the task's own."""
        self._end(timer.message)
        address, command = self._context.router.route(self._checked(self._echo(timer)), self._address)
        if self._forwarder.requests:
            self._forwarder.requests.issued(command)
        self._forwarder.send(address, command)

    def punctuate(self, now: int) -> None:
        assert self._progress.timer_index_cursor is not None, "only the index has work here"
        self._index_chunk(self._progress.timer_index_cursor)
        self._note_next_due()

    def flush(self, effects: TaskEffects) -> None:
        self._store.refresh_next_due()
        self._note_next_due()

    def _index(self, key: bytes, message: Message) -> None:
        if message.queue in self._progress.indexed_timers:
            self._state.set(_index_key(message.id, message.time), self._context.codec.encode(key))

    def _index_chunk(self, start: bytes) -> None:
        self._progress.timer_index_cursor = None
        for number, (key, record) in enumerate(self._state.scan(StateKind.TIMER, start)):
            if number == _INDEXED_AT_ONCE:
                self._progress.timer_index_cursor = key
                break
            self._index(key, self._context.codec.timer(record).message)

    def _end(self, message: Message) -> None:
        """Does the bookkeeping for a timer that has left the store."""
        self._progress.timers -= 1
        if message.queue in self._progress.indexed_timers:
            self._state.set(_index_key(message.id, message.time), None)
        if self._forwarder.requests:
            self._forwarder.requests.timer_ended(message)

    def _echo(self, timer: Timer) -> Message:
        message = timer.message
        response = self._context.application.queues[message.queue].response
        assert response, "an echo queue has a response queue"
        copy = successor(message, response, message.body, "", 0)
        copy.properties.update(message.properties)
        if timer.due <= message.time:
            return copy
        # A chain that waits on its way is periodic work, not a runaway loop.
        return replace(copy, sent=timer.due, lineage=replace(copy.lineage, visited_queues=(), loop_count=0))

    def _checked(self, copy: Message) -> Checked:
        """The copy, or the error that it causes in its queue."""
        try:
            return Checked(copy, self._context.validator.check(copy, trusted=True))
        except InvalidMessage as refusal:
            return self._context.failures.report(copy, refusal)

    def _note_next_due(self) -> None:
        self._progress.next_due = self._store.next_due
        self.next_due = 0 if self.is_indexing else None


def _deletable_echo_queues(application: Application) -> set[str]:
    """The rules for a copy may run in another group, and are then not known here."""
    reached = {
        name for rule in application.rules.values() if rule.deletes for name in (*rule.queues, *rule.queues_read)
    }
    echo_queues = (queue for queue in application.queues.values() if queue.kind is QueueKind.ECHO)
    return {queue.name for queue in echo_queues if queue.copies or queue.name in reached}


def _index_key(message_id: str, time: int) -> bytes:
    """A message keeps its id and its timestamp in a copy and in a migration, but not its seqno."""
    return StateKind.TIMER_INDEX + ordered(time) + message_id.encode()
