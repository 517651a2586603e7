"""Dynamic queues: which of them exist, and the order in which their updates take effect."""

import math
from collections import defaultdict
from collections.abc import Iterable

from dqlang.errors import InvalidMessage
from dqlang.xdm.shapes import Content
from topology.formats.records import Action, Codec, Message, StateKind
from topology.model.application import DYNAMIC, Application
from workers.engine.rules import New
from workers.store.history import History
from workers.store.state import Entry, PendingQueue, StateStore

MISSING_QUEUE = "DQDY0004"


class DynamicQueues:
    def __init__(self, application: Application, state: StateStore, codec: Codec, history: History) -> None:
        self._application = application
        self._state = state
        self._codec = codec
        self._history = history

    def class_of(self, name: str) -> str | None:
        """`None` if there is no such queue."""
        stored = self._state.get(StateKind.DYNAMIC_QUEUE + name.encode())
        return self._codec.text(stored) if stored else None

    def create(self, name: str, queue_class: str) -> None:
        if not self.class_of(name):
            self._state.set(StateKind.DYNAMIC_QUEUE + name.encode(), self._codec.encode(queue_class))

    def destroy(self, name: str, max_bytes: int) -> bool:
        """Removes the queue and about `max_bytes` of its messages, and tells whether those were all."""
        self._state.set(StateKind.DYNAMIC_QUEUE + name.encode(), None)
        messages, enough = self._history.dynamic_queue(name), self._history.cut_bytes + max_bytes
        while messages and self._history.cut_bytes <= enough:
            self._history.remove(messages[0].seqno)
        return not messages

    def keeps_history(self, queue_class: str) -> bool:
        classes = self._application.classes
        return (
            queue_class not in classes or classes[queue_class].persistent or self._application.queues[DYNAMIC].is_read
        )


def missing_queue(message: Message) -> InvalidMessage:
    problem = f'there is no dynamic queue "{message.keys[DYNAMIC]}" for the message from {message.rule}'
    return InvalidMessage(MISSING_QUEUE, problem)


def in_effective_order(updates: list[New]) -> list[New]:
    """One trigger's messages find the queues that it creates or destroys, so creations go first and destructions last.

    A queue that it destroys and then creates is emptied at that place in the source.
    """
    ranks: list[float] = list(range(len(updates)))
    destructions: defaultdict[str, list[int]] = defaultdict(list)
    emptied_at: dict[str, int] = {}
    for place, update in enumerate(updates):
        if update.message.action == Action.DESTROY_QUEUE:
            destructions[update.message.keys[DYNAMIC]].append(place)
            ranks[place] = math.inf
        elif update.message.action == Action.CREATE_QUEUE:
            name = update.message.keys[DYNAMIC]
            for destruction in destructions.pop(name, ()):
                ranks[destruction] = emptied_at[name] = destruction
            ranks[place] = emptied_at.get(name, -1)
    return [updates[place] for place in sorted(range(len(updates)), key=ranks.__getitem__)]


def go_ahead(application: Application) -> bool:
    """Whether some updates of dynamic queues go to the front of the line, which must then be a `DynamicLine`."""
    return any(DYNAMIC in rule.queues_read and DYNAMIC in rule.queues_fed for rule in application.rules.values())


class DynamicLine(PendingQueue):
    """A line that knows where the updates of each dynamic queue wait.

    Nothing may overtake the creation or destruction of its queue, and neither of these any update of that queue.
    """

    def __init__(self, state: StateStore, codec: Codec) -> None:
        super().__init__(state, codec)
        self._updates: dict[str, set[int]] = {}
        self._creations_and_destructions: dict[str, set[int]] = {}
        for place, message in self._saved():
            self._note(place, message)

    def join(self, message: Message, content: Content | None) -> None:
        self._note(self._end, message)
        super().join(message, content)

    def jump(self, message: Message, content: Content | None) -> None:
        super().jump(message, content)
        self._note(self._front, message)

    def take(self) -> Entry:
        message, content = super().take()
        self._drop_note(self._front - 1, message)
        return message, content

    def take_predecessors(self, update: Message, trigger: Message) -> Iterable[Entry]:
        """A trigger that is itself in the queue stands before all that waits for it, and so do its updates."""
        if update.queue != DYNAMIC or (name := update.keys[DYNAMIC]) == trigger.keys.get(DYNAMIC):
            return ()
        barriers = self._creations_and_destructions if update.action == Action.ENQUEUE else self._updates
        if name not in barriers:
            return ()
        last = max(barriers[name])
        places = [place for place in sorted(self._updates[name]) if place <= last]
        taken = {place: entry for place in places if (entry := self._take_from(place))}
        for place, (message, _) in taken.items():
            self._drop_note(place, message)
        return taken.values()

    def _note(self, place: int, message: Message) -> None:
        for index in self._indexes_of(message):
            index.setdefault(message.keys[DYNAMIC], set()).add(place)

    def _drop_note(self, place: int, message: Message) -> None:
        for index in self._indexes_of(message):
            places = index[message.keys[DYNAMIC]]
            places.remove(place)
            if not places:
                del index[message.keys[DYNAMIC]]

    def _indexes_of(self, message: Message) -> tuple[dict[str, set[int]], ...]:
        if message.queue != DYNAMIC:
            return ()
        return (
            (self._updates,) if message.action == Action.ENQUEUE else (self._updates, self._creations_and_destructions)
        )
