"""Carries the `Erase` commands that no task has applied yet into the new layout."""

from collections.abc import Iterable, Iterator, Sequence

from topology.erasure.holdings import Location, Removal, StoreKind
from topology.erasure.redaction import Redactor
from topology.formats.commands import Command, Erase
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.state import Timer
from topology.messages.batches import Hop

_AT_ONCE = 1000


class WaitingErasures:
    """Waiting erasures name stored messages by seqno, which a migration changes. So they are written anew, by id."""

    def __init__(self, unprocessed: Iterable[Command]) -> None:
        self._ids, self._closed, self._dynamic_queues = set[str](), set[str](), set[str]()
        for command in unprocessed:
            if isinstance(command, Erase):
                self._ids.update(command.ids)
                self._closed.update(command.closed)
                self._dynamic_queues.update(command.dynamic_queues)
        self._locations: list[Location] = []
        self._redactor = Redactor(self._ids.__contains__)

    def commands(self, commands: Iterable[Command]) -> Iterable[Command]:
        return filter(None, map(self._redactor.command, commands)) if self._ids else commands

    def timers(self, timers: Iterable[Timer]) -> Iterable[Timer]:
        return filter(None, map(self._redactor.timer, timers)) if self._ids else timers

    def note(self, task: Address, message: Message) -> None:
        """Takes note of a message of the new history. Its task is to remove it, which tells the relations."""
        if self._ids and self._redactor.message(message) != message:
            self._locations.append(Location(StoreKind.HISTORY, task, message.queue, b"", message.seqno))

    def hops(self, tasks: Sequence[Address]) -> Iterator[Hop]:
        ids, closed, locations = sorted(self._ids), sorted(self._closed), self._locations
        removals = [
            *(Removal(ids=ids[start : start + _AT_ONCE]) for start in range(0, len(ids), _AT_ONCE)),
            *(Removal(closed=closed[start : start + _AT_ONCE]) for start in range(0, len(closed), _AT_ONCE)),
            *(Removal(removed=locations[start : start + _AT_ONCE]) for start in range(0, len(locations), _AT_ONCE)),
            *([Removal(dynamic_queues=sorted(self._dynamic_queues))] if self._dynamic_queues else []),
        ]
        for removal in removals:
            yield from zip(tasks, removal.commands(tasks), strict=True)
