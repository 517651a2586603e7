"""An index of the pending commands, which tells whether a command conflicts with an earlier job."""

from collections import defaultdict
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import islice
from typing import NamedTuple

from topology.analysis.commutation import Commutation
from topology.formats.commands import (
    ChangeRows,
    Command,
    Enqueue,
    EnqueueEntry,
    EnqueueOnce,
    FireDue,
    HistoryStep,
    MessageCommand,
    QueueCommand,
)
from topology.formats.messages import DYNAMIC, Message
from topology.model.home import HOME
from workers.engine.components.pending import Job
from workers.engine.effects import PendingCommand
from workers.engine.fairness.keys import ANY_KEY, KeyReader
from workers.requests.ids import MARKS

_PASSED_TIMERS = 4


class IndexedPlace(NamedTuple):
    """An indexed place stands for one command. It is out of date once that has left the place."""

    place: int
    serial: int
    job: Job


def queue_of(command: Command) -> str | None:
    """The queue by which `Commutation` judges the command. Nothing passes a command that has none."""
    if isinstance(command, MessageCommand):
        return command.message.queue
    if isinstance(command, QueueCommand):
        return DYNAMIC
    return HOME if isinstance(command, HistoryStep | ChangeRows) else None


class ConflictIndex:
    """A conflict index files the places of commands in heaps: by queue, by key and by request.

    A place stays in its heaps until it comes to the top, so applying a command costs nothing here.
    """

    def __init__(self, commutation: Commutation, keys: KeyReader) -> None:
        self._commutation = commutation
        self._keys = keys
        self._latest: dict[int, IndexedPlace] = {}
        self._by_queue = defaultdict[str | None, list[IndexedPlace]](list)
        self._by_key = defaultdict[tuple[str | None, str, str], list[IndexedPlace]](list)
        self._by_request = defaultdict[str, list[IndexedPlace]](list)
        self.size = 0
        """How many commands have been added, including those that have been applied since."""

    def add(self, job: Job, place: int, entry: PendingCommand) -> IndexedPlace:
        self.size += 1
        indexed = self._latest[place] = IndexedPlace(place, self.size, job)
        if isinstance(entry.command, FireDue):  # What it fires joins the end of the inbox, behind every caller.
            return indexed
        queue, message = queue_of(entry.command), _message_of(entry.command)
        heappush(self._by_queue[queue], indexed)
        if message and message.correlation.endswith(MARKS):
            heappush(self._by_request[message.cause], indexed)
        for name in self._commutation.keys_used(queue) if queue else ():
            if (key := self._key(name, entry)) is not None:
                heappush(self._by_key[queue, name, key], indexed)
        return indexed

    def vacate(self, place: int) -> None:
        """Notes that a command has been taken from the middle of its job."""
        del self._latest[place]

    def has_pending(self, places: list[IndexedPlace]) -> bool:
        """Whether one of the commands is still pending. It drops from the end of the list those that are not."""
        while places and not self._is_pending(places[-1]):
            places.pop()
        return bool(places)

    def next_place(self, job: Job, entries: Iterable[tuple[int, PendingCommand]]) -> int | None:
        """The place of the job's command that can be applied now: its first or, if timers wait, the one behind them.

        Timers keep their order, which decides between those of one instant. A reply need not wait for that.
        """
        passed: set[str] = set()
        for place, entry in islice(entries, _PASSED_TIMERS + 1):
            if not (queue := queue_of(entry.command)):
                break
            may_pass = all(self._commutation.may_pass_timer(queue, echo) for echo in passed)
            if may_pass and not self._must_wait(entry, queue, job.front):
                return place
            if not self._commutation.sets_timer(queue):
                break
            passed.add(queue)
        return None

    def _must_wait(self, entry: PendingCommand, queue: str, front: int) -> bool:
        """Whether the command has to wait for one before this place."""
        command, message = entry.command, _message_of(entry.command)
        if not isinstance(command, Enqueue | EnqueueOnce | QueueCommand | HistoryStep):
            return True
        if not self._commutation.may_go_ahead(queue):
            return True
        if message and self._has_earlier(self._by_request.get(message.cause), front):
            return True
        return any(
            self._has_earlier(heap, front) and (earlier is None or self._conflicts(entry, queue, earlier, front))
            for earlier, heap in self._by_queue.items()
        )

    def _conflicts(self, entry: PendingCommand, queue: str, earlier: str, front: int) -> bool:
        if (pairs := self._commutation.conflict(queue, earlier)) is None:
            return True
        for own_name, name in pairs:
            if (key := self._key(own_name, entry)) == ANY_KEY:
                return True
            heaps = [self._by_key.get((earlier, name, each)) for each in (key, ANY_KEY)] if key else []
            if any(self._has_earlier(heap, front) for heap in heaps):
                return True
        return False

    def _key(self, name: str, entry: PendingCommand) -> str | None:
        """A feed's entry has no keys before it has been checked."""
        if isinstance(entry.command, MessageCommand) and not isinstance(entry.command, EnqueueEntry):
            return self._keys.value(name, entry.command.message, entry.content)
        return ANY_KEY

    def _has_earlier(self, heap: list[IndexedPlace] | None, front: int) -> bool:
        while heap and not self._is_pending(heap[0]):
            heappop(heap)
        return bool(heap and heap[0].place < front)

    def _is_pending(self, indexed: IndexedPlace) -> bool:
        return indexed.place >= indexed.job.front and self._latest.get(indexed.place) is indexed


def _message_of(command: Command) -> Message | None:
    if isinstance(command, HistoryStep):
        return command.trigger
    return command.message if isinstance(command, MessageCommand) else None
