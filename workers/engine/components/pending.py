"""The pending queue: the commands that a task has taken from its inbox or given to itself, and not yet applied."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from topology.formats.codec import Codec
from topology.formats.commands import Command
from topology.formats.messages import Message
from topology.formats.state import Progress, StateKind, ordered, unordered
from topology.units import MEBIBYTE
from workers.engine.components.base import Component
from workers.engine.effects import PendingCommand, TaskEffects
from workers.store.state import StateStore

_KEPT_TREES = 1000
_KEPT_TREE_BYTES = 4 * MEBIBYTE
"""Counts the text. A tree takes several times as much."""


class PendingQueue(Component):
    """A pending queue holds commands at numbered places, and gives them out from the front.

    Most come and go within one transaction. Those that are left at a commit move from memory into the state store.
    """

    def __init__(self, state: StateStore, codec: Codec, progress: Progress) -> None:
        self._state = state
        self._codec = codec
        self._progress = progress
        self._unsaved: dict[int, PendingCommand] = {}
        self.unsaved_bytes = 0
        self.size = self._front = self._end = 0
        for key, _ in state.scan(StateKind.WAITING):
            self._front = self._front if self.size else unordered(key)
            self._end = unordered(key) + 1
            self.size += 1
        self._saved_size = self.size

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def append(self, entry: PendingCommand) -> None:
        if entry.content is not None and self._is_crowded():
            entry.content = None
        self._unsaved[self._end] = entry
        self._end += 1
        self.size += 1
        self.unsaved_bytes += entry.size

    def prepend(self, entry: PendingCommand) -> None:
        if entry.content is not None and self._is_crowded():
            entry.content = None
        self._front -= 1
        self._unsaved[self._front] = entry
        self.size += 1
        self.unsaved_bytes += entry.size

    def take(self) -> PendingCommand:
        if entry := self._unsaved.pop(self._front, None):  # The usual case, which is spared a call.
            self._front += 1
            self.size -= 1
            self.unsaved_bytes -= entry.size
            return entry
        while not (entry := self._take_from(self._front)):
            assert self._front < self._end, "the queue is not empty"
            self._front += 1
        self._front += 1
        return entry

    def take_predecessors(self, command: Command, trigger: Message) -> Iterable[PendingCommand]:
        """Takes out the entries that a command from this trigger must not overtake when it goes to the front."""
        return ()

    def replace(self, place: int, command: Command) -> None:
        """Puts another command in the place of one that has been saved."""
        self._state.set(StateKind.WAITING + ordered(place), self._codec.encode(command))

    def bring_forward(self, is_urgent: Callable[[Command], bool]) -> None:
        """Moves these commands, none of which concerns a dynamic queue, to the front. They keep their order."""
        unsaved = ((place, entry.command) for place, entry in self._unsaved.items())
        places = sorted(place for place, command in chain(self._saved(), unsaved) if is_urgent(command))
        for entry in filter(None, map(self._take_from, reversed(places))):
            self.prepend(entry)

    def flush(self, effects: TaskEffects) -> None:
        """Lets go of each command as it is encoded, so that a large output is not in memory twice."""
        for place in list(self._unsaved):
            self._state.set(StateKind.WAITING + ordered(place), self._codec.encode(self._unsaved.pop(place).command))
        self._unsaved, self.unsaved_bytes = {}, 0
        self._progress.waiting += self.size - self._saved_size
        self._saved_size = self.size

    def _is_crowded(self) -> bool:
        """Whether a further message has to wait without its tree."""
        return self.unsaved_bytes >= _KEPT_TREE_BYTES or len(self._unsaved) >= _KEPT_TREES

    def _take_from(self, place: int) -> PendingCommand | None:
        """`None` if the place is a gap, whose entry has gone to the front."""
        if entry := self._unsaved.pop(place, None):
            self.unsaved_bytes -= entry.size
        elif record := self._state.get(key := StateKind.WAITING + ordered(place)):
            self._state.set(key, None)
            command = self._codec.command(record)
            entry = PendingCommand(command, command.size)
        else:
            return None
        self.size -= 1
        return entry

    def _saved(self) -> Iterator[tuple[int, Command]]:
        return ((unordered(key), self._codec.command(value)) for key, value in self._state.scan(StateKind.WAITING))
