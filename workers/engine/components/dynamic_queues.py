"""Dynamic queues: which of them exist, and the order in which the commands for them take effect."""

import math
from collections import defaultdict
from collections.abc import Iterable

from dqlang.errors import InvalidMessage
from topology.formats.codec import Codec
from topology.formats.commands import Command, CreateQueue, DestroyQueue, MessageCommand, QueueCommand
from topology.formats.messages import DYNAMIC, Message
from topology.formats.state import Progress, StateKind, ordered
from topology.model.application import Application
from workers.engine.components.base import PUNCTUATION_BYTES, Component
from workers.engine.components.pending import PendingQueue
from workers.engine.effects import PendingCommand
from workers.store.history import History
from workers.store.state import StateStore

MISSING_QUEUE = "DQDY0004"


class DynamicQueues(Component):
    """The dynamic queues of a task, each with its class. Their messages are in the history of one hidden queue."""

    def __init__(self, application: Application, state: StateStore, codec: Codec, history: History) -> None:
        self._application = application
        self._state = state
        self._codec = codec
        self._history = history

    def class_of(self, name: str) -> str | None:
        """`None` if there is no such queue."""
        stored = self._state.get(StateKind.DYNAMIC_QUEUE + name.encode())
        return self._codec.text(stored) if stored else None

    def has_messages(self, name: str) -> bool:
        return bool(self._history.dynamic_queue(name))

    def keeps_history(self, queue_class: str) -> bool:
        classes = self._application.classes
        return (
            queue_class not in classes or classes[queue_class].persistent or self._application.queues[DYNAMIC].is_read
        )

    def create(self, name: str, queue_class: str) -> None:
        if not self.class_of(name):
            self._state.set(StateKind.DYNAMIC_QUEUE + name.encode(), self._codec.encode(queue_class))

    def destroy(self, name: str) -> None:
        """Removes the queue and a bounded share of its messages. It is to be called again while it `has_messages`."""
        self._state.set(StateKind.DYNAMIC_QUEUE + name.encode(), None)
        messages, enough = self._history.dynamic_queue(name), self._history.cut_bytes + PUNCTUATION_BYTES
        while messages and self._history.cut_bytes <= enough:
            self._history.remove(messages[0].seqno)


def missing_queue(message: Message) -> InvalidMessage:
    problem = f'there is no dynamic queue "{message.dynamic_queue}" for the message from {message.lineage.rule}'
    return InvalidMessage(MISSING_QUEUE, problem)


def in_effective_order(outputs: list[PendingCommand]) -> list[PendingCommand]:
    """One trigger's messages find the queues that it creates or destroys, so creations go first and destructions last.

    A queue that it destroys and then creates is emptied at that place in the source.
    """
    ranks: list[float] = list(range(len(outputs)))
    destructions: defaultdict[str, list[int]] = defaultdict(list)
    emptied_at: dict[str, int] = {}
    for place, output in enumerate(outputs):
        match output.command:
            case DestroyQueue(name):
                destructions[name].append(place)
                ranks[place] = math.inf
            case CreateQueue(name):
                for destruction in destructions.pop(name, ()):
                    ranks[destruction] = emptied_at[name] = destruction
                ranks[place] = emptied_at.get(name, -1)
    return [outputs[place] for place in sorted(range(len(outputs)), key=ranks.__getitem__)]


def pending_queue_for(application: Application, state: StateStore, codec: Codec, progress: Progress) -> PendingQueue:
    """Gives an indexed queue if a rule both reads and writes dynamic queues, since its commands go ahead."""
    goes_ahead = any(rule.reads_dynamic_queues and rule.writes_dynamic_queues for rule in application.rules.values())
    return (IndexedPendingQueue if goes_ahead else PendingQueue)(state, codec, progress)


class IndexedPendingQueue(PendingQueue):
    """A pending queue that knows where the commands for each dynamic queue wait.

    Nothing may overtake the creation or destruction of its queue, and neither of these any command for that queue.
    """

    def __init__(self, state: StateStore, codec: Codec, progress: Progress) -> None:
        super().__init__(state, codec, progress)
        self._all: dict[str, set[int]] = {}
        self._creations_and_destructions: dict[str, set[int]] = {}
        for place, command in self._saved():
            self._index(place, command)

    def append(self, entry: PendingCommand) -> None:
        self._index(self._job.end, entry.command)
        super().append(entry)

    def prepend(self, entry: PendingCommand) -> None:
        super().prepend(entry)
        self._index(self._job.front, entry.command)

    def take(self) -> PendingCommand:
        entry = super().take()
        self._unindex(self._job.front - 1, entry.command)
        return entry

    def replace(self, place: int, command: Command) -> None:
        self._unindex(place, self._codec.command(self._state.pop(StateKind.WAITING + ordered(place))))
        super().replace(place, command)
        self._index(place, command)

    def take_predecessors(self, command: Command, trigger: Message) -> Iterable[PendingCommand]:
        """A trigger that is itself in the dynamic queue stands before all that waits for it, and so does its output."""
        name = _dynamic_queue_of(command)
        barriers = self._all if isinstance(command, QueueCommand) else self._creations_and_destructions
        if name is None or name not in barriers or name == trigger.dynamic_queue:
            return ()
        job = self._job
        last = max((place for place in barriers[name] if job.front <= place < job.end), default=job.front - 1)
        places = [place for place in sorted(self._all[name]) if job.front <= place <= last]
        taken = {place: entry for place in places if (entry := self._take_from(place))}
        for place, entry in taken.items():
            self._unindex(place, entry.command)
        return taken.values()

    def _index(self, place: int, command: Command) -> None:
        if name := _dynamic_queue_of(command):
            for index in self._indexes_of(command):
                index.setdefault(name, set()).add(place)

    def _unindex(self, place: int, command: Command) -> None:
        if name := _dynamic_queue_of(command):
            for index in self._indexes_of(command):
                index[name].remove(place)
                if not index[name]:
                    del index[name]

    def _indexes_of(self, command: Command) -> tuple[dict[str, set[int]], ...]:
        return (self._all, self._creations_and_destructions) if isinstance(command, QueueCommand) else (self._all,)


def _dynamic_queue_of(command: Command) -> str | None:
    if isinstance(command, MessageCommand):
        return command.message.dynamic_queue
    return command.name if isinstance(command, QueueCommand) else None
