"""Applies `Erase` commands, and keeps erased messages from coming back."""

from collections.abc import Collection

from topology.erasure.redaction import Redactor, with_command
from topology.formats.codec import Codec
from topology.formats.commands import Command, Erase, InboxRecord, QueueCommand, command_in
from topology.formats.messages import derived_id
from topology.formats.state import ErasureRow, StateKind, unordered
from workers.engine.components.base import PUNCTUATION_BYTES, Component
from workers.engine.components.deduplication import REMEMBER_IDS, Deduplicator
from workers.engine.components.dynamic_queues import DynamicQueues
from workers.engine.components.pending import PendingQueue
from workers.engine.components.timers import Timers
from workers.store.history import History
from workers.store.state import StateStore, TimerStore


class Eraser(Component):
    """An eraser marks ids as erased, and removes their messages from the task.

    A mark outlasts the erasure, for as long as an idempotency key does. So the task drops what was still under way:
    a hop, a retry, the answer to a delivery, or a repetition of the message.
    """

    def __init__(
        self,
        codec: Codec,
        state: StateStore,
        history: History,
        *,
        pending: PendingQueue,
        timers: Timers,
        dynamic_queues: DynamicQueues,
        deduplicator: Deduplicator,
    ) -> None:
        self._codec = codec
        self._state = state
        self._history = history
        self._pending = pending
        self._timers = timers
        self._dynamic_queues = dynamic_queues
        self._deduplicator = deduplicator
        self._expiries = TimerStore(state, ErasureRow.EXPIRY)
        self.next_due = self._expiries.next_due
        """It is `None` exactly if there are no marks."""
        self.redactor = Redactor(self._is_marked)

    def apply(self, command: Erase, now: int) -> None:
        """Goes by the marks, so a seqno or a key that has come to stand for another message does no harm."""
        empty = self._codec.encode(None)
        for id in command.ids:
            if not self._is_marked(id):
                self._state.set(ErasureRow.MARK + id.encode(), empty)
                self._expiries.add(now + REMEMBER_IDS, id.encode(), empty)
        self.next_due = self._expiries.next_due
        for error_id in command.closed:
            self._deduplicator.mark_retried(error_id, now)
        for seqno in command.seqnos:
            self._redact_message(seqno)
        for key in command.state_keys:
            self._redact_state(key, command.dynamic_queues)
        if command.dynamic_queues:
            names = (name.decode() for name, _ in self._state.scan(StateKind.DYNAMIC_QUEUE))
            for name in [name for name in names if derived_id(name) in command.dynamic_queues]:
                if not self._dynamic_queues.has_messages(name):
                    self._dynamic_queues.destroy(name)

    def redacted(self, record: InboxRecord, dynamic_queues: Collection[str]) -> InboxRecord:
        """What is left of a record that waits, if the dynamic queues with these digests are destroyed."""
        command: Command = command_in(record)
        if isinstance(command, QueueCommand) and derived_id(command.name) in dynamic_queues:
            return with_command(record, None)
        return self.redactor.record(record)

    def punctuate(self, now: int) -> None:
        for id, _ in self._expiries.take_due(now, PUNCTUATION_BYTES):
            self._state.set(ErasureRow.MARK + id, None)
        self.next_due = self._expiries.next_due

    def _is_marked(self, id: str) -> bool:
        return self._state.get(ErasureRow.MARK + id.encode()) is not None

    def _redact_message(self, seqno: int) -> None:
        if message := self._history.find(seqno):
            if (left := self.redactor.message(message)) is None:
                self._history.remove(seqno)
            elif left != message:
                self._history.put(left)

    def _redact_state(self, key: bytes, dynamic_queues: Collection[str]) -> None:
        codec, kind, name = self._codec, key[:1], key[1:]
        if (value := self._state.get(key)) is None:
            return
        if kind == StateKind.WAITING:
            self._pending.replace(unordered(name), command_in(self.redacted(codec.command(value), dynamic_queues)))
        elif kind == StateKind.ARRIVING:
            self._state.set(key, codec.encode(self.redacted(codec.inbox_record(value), dynamic_queues)))
        elif timer := self.redactor.timer(codec.timer(value)):
            self._state.set(key, codec.encode(timer))
        else:
            self._timers.remove(name)
