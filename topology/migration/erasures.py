"""Carries the `Erase` commands that no task has applied yet into the new layout."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from topology.erasure.holdings import Location, Removal, StoreKind
from topology.erasure.redaction import Redactor
from topology.formats.commands import Command, Erase
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.state import Timer
from topology.messages.batches import Hop
from topology.portions import portions

_AT_ONCE = 1000


class WaitingErasures:
    """Waiting erasures name stored messages by seqno, which a migration changes. So they are written anew, by id."""

    def __init__(self, unprocessed: Iterable[Command]) -> None:
        self._ids: dict[str, str] = {}
        """The erased ids, each with the cause of its notices."""
        self._closed, self._dynamic_queues = set[str](), set[str]()
        for command in unprocessed:
            if isinstance(command, Erase):
                self._ids |= dict.fromkeys(command.ids, command.cause)
                self._closed.update(command.closed)
                self._dynamic_queues.update(command.dynamic_queues)
        self._locations: defaultdict[str, list[Location]] = defaultdict(list)
        """By the cause of their notices."""
        self._redactor = Redactor(self._ids.__contains__)

    def commands(self, commands: Iterable[Command]) -> Iterable[Command]:
        return filter(None, map(self._redactor.command, commands)) if self._ids else commands

    def timers(self, timers: Iterable[Timer]) -> Iterable[Timer]:
        return filter(None, map(self._redactor.timer, timers)) if self._ids else timers

    def note(self, task: Address, message: Message) -> None:
        """Takes note of a message of the new history. Its task is to remove it, which tells the relations."""
        if self._ids and self._redactor.message(message) != message:
            location = Location(StoreKind.HISTORY, task, message.queue, b"", message.seqno)
            self._locations[self._ids.get(message.id, "")].append(location)

    def hops(self, tasks: Sequence[Address]) -> Iterator[Hop]:
        for removal in self._removals():
            yield from zip(tasks, removal.commands(tasks), strict=True)

    def _removals(self) -> Iterator[Removal]:
        for cause in sorted(set(self._ids.values())):
            ids = sorted(id for id in self._ids if self._ids[id] == cause)
            yield from (Removal(ids=portion, cause=cause) for portion in portions(ids, _AT_ONCE))
        yield from (Removal(closed=portion) for portion in portions(sorted(self._closed), _AT_ONCE))
        for cause, locations in self._locations.items():
            yield from (Removal(removed=portion, cause=cause) for portion in portions(locations, _AT_ONCE))
        if self._dynamic_queues:
            yield Removal(dynamic_queues=sorted(self._dynamic_queues))
