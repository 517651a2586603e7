"""The pending queue: the commands that a task has taken from its inbox or given to itself, and not yet applied."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

from topology.formats.codec import Codec
from topology.formats.commands import Command
from topology.formats.messages import Message
from topology.formats.state import JOB_SPACING, Progress, StateKind, begins_job, ordered, unordered
from topology.units import MEBIBYTE
from workers.engine.components.base import Component
from workers.engine.effects import PendingCommand, TaskEffects
from workers.store.state import StateStore

_KEPT_TREES = 1000
_KEPT_TREE_BYTES = 4 * MEBIBYTE
"""Counts the text. A tree takes several times as much."""


class Job:
    """A job is a record of the inbox, or a batch, with all that it leads to in the task. It has a range of places."""

    __slots__ = ("end", "front")

    def __init__(self, place: int) -> None:
        self.front = self.end = place


class PendingQueue(Component):
    """A pending queue holds commands at numbered places, and gives them out from the front, one job after the other.

    Most come and go within one transaction. Those that are left at a commit move from memory into the state store.
    There is one job, unless the task has read ahead in its inbox; see `workers.engine.fairness`.
    """

    def __init__(self, state: StateStore, codec: Codec, progress: Progress) -> None:
        self._state = state
        self._codec = codec
        self._progress = progress
        self._unsaved: dict[int, PendingCommand] = {}
        self.unsaved_bytes = self.size = 0
        self.later: deque[Job] = deque()
        """The jobs behind the first."""
        for key, _ in state.scan(StateKind.WAITING):
            place = unordered(key)
            if not self.later or begins_job(place, self.later[-1].end):
                self.later.append(Job(place))
            self.later[-1].end = place + 1
            self.size += 1
        self._newest = self.later[-1] if self.later else Job(0)
        self.first = self._job = self.later.popleft() if self.later else self._newest
        """`_job` gives and takes the commands. It is the first, except in `taking_from`."""
        self._saved_size = self.size
        self.on_add: Callable[[Job, int, PendingCommand], None] | None = None

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def append(self, entry: PendingCommand) -> None:
        job = self._job
        if self.on_add:
            self.on_add(job, job.end, entry)
        if entry.content is not None and self._is_crowded():
            entry.content = None
        self._unsaved[job.end] = entry
        job.end += 1
        self.size += 1
        self.unsaved_bytes += entry.size

    def prepend(self, entry: PendingCommand) -> None:
        job = self._job
        job.front -= 1
        if self.on_add:
            self.on_add(job, job.front, entry)
        if entry.content is not None and self._is_crowded():
            entry.content = None
        self._unsaved[job.front] = entry
        self.size += 1
        self.unsaved_bytes += entry.size

    def receive(self, *entries: PendingCommand) -> None:
        """Puts the commands of a record or a batch from the inbox behind all that waits."""
        if self.later:
            self.open_job()
            self._job = self.later[-1]
        for entry in entries:
            self.append(entry)
        self._job = self.first

    def open_job(self) -> None:
        """Has `receive` begin a new job, and not add to the first."""
        if not (self.later and self.later[-1] is self._newest and self._newest.end % JOB_SPACING == 0):
            self._newest = Job((self._newest.end // JOB_SPACING + 2) * JOB_SPACING)
            self.later.append(self._newest)

    def take(self) -> PendingCommand:
        job = self._job
        if entry := self._unsaved.pop(job.front, None):  # The usual case, which is spared a call.
            job.front += 1
            self.size -= 1
            self.unsaved_bytes -= entry.size
            return entry
        while not entry:
            while job.front == job.end:
                job = self.first = self._job = self.later.popleft()
            entry = self._take_from(job.front)
            job.front += 1
        return entry

    def entries(self, job: Job) -> Iterator[tuple[int, PendingCommand]]:
        """The job's commands with their places. They stay where they are."""
        for place in range(job.front, job.end):
            if entry := self._unsaved.get(place) or self._stored(place):
                yield place, entry
            elif place == job.front:
                job.front += 1

    @contextmanager
    def taking_from(self, job: Job, place: int) -> Iterator[None]:
        """Meanwhile the next command is the one at this place, and its outputs join its job."""
        self._job = job
        try:
            if place != job.front:
                self._move_to_front([place])
            yield
        finally:
            self._job = self.first

    def take_predecessors(self, command: Command, trigger: Message) -> Iterable[PendingCommand]:
        """Takes out the entries that a command from this trigger must not overtake when it goes to the front."""
        return ()

    def replace(self, place: int, command: Command) -> None:
        """Puts another command in the place of one that has been saved."""
        self._state.set(StateKind.WAITING + ordered(place), self._codec.encode(command))

    def bring_forward(self, is_urgent: Callable[[Command], bool]) -> None:
        """Moves these commands, none of which concerns a dynamic queue, to the front. They keep their order."""
        unsaved = ((place, entry.command) for place, entry in self._unsaved.items())
        self._move_to_front(sorted(place for place, command in chain(self._saved(), unsaved) if is_urgent(command)))

    def flush(self, effects: TaskEffects) -> None:
        """Lets go of each command as it is encoded, so that a large output is not in memory twice."""
        for place in list(self._unsaved):
            self._state.set(StateKind.WAITING + ordered(place), self._codec.encode(self._unsaved.pop(place).command))
        self._unsaved, self.unsaved_bytes = {}, 0
        self._progress.waiting += self.size - self._saved_size
        self._saved_size = self.size
        while self.later and self.later[-1].front == self.later[-1].end:
            self.later.pop()
        if not self.size and self._newest.end > JOB_SPACING:  # The places start anew, so that they never run out.
            self.later.clear()
            self.first = self._job = self._newest = Job(0)

    def _move_to_front(self, places: list[int]) -> None:
        for entry in filter(None, map(self._take_from, reversed(places))):
            self.prepend(entry)

    def _is_crowded(self) -> bool:
        """Whether a further message has to wait without its tree."""
        return self.unsaved_bytes >= _KEPT_TREE_BYTES or len(self._unsaved) >= _KEPT_TREES

    def _take_from(self, place: int) -> PendingCommand | None:
        """`None` if the place is a gap, whose entry has gone to the front."""
        if entry := self._unsaved.pop(place, None):
            self.unsaved_bytes -= entry.size
        elif entry := self._stored(place):
            self._state.set(StateKind.WAITING + ordered(place), None)
        else:
            return None
        self.size -= 1
        return entry

    def _stored(self, place: int) -> PendingCommand | None:
        if record := self._state.get(StateKind.WAITING + ordered(place)):
            command = self._codec.command(record)
            return PendingCommand(command, command.size)
        return None

    def _saved(self) -> Iterator[tuple[int, Command]]:
        return ((unordered(key), self._codec.command(value)) for key, value in self._state.scan(StateKind.WAITING))
