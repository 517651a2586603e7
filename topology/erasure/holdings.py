"""Holdings: the messages, timers and commands that an application stores, each with its location."""

import enum
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from topology.formats.codec import Codec
from topology.formats.commands import Erase, InboxRecord
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.state import StateKind, Timer

Item = Message | Timer | InboxRecord | str
"""A text is the name of a dynamic queue."""


class StoreKind(enum.Enum):
    """A store kind says in which sort of store an item lies."""

    HISTORY = enum.auto()
    STATE = enum.auto()
    INBOX = enum.auto()
    OUTBOX = enum.auto()
    DELIVERED = enum.auto()
    """The part of an outbox on Kafka that has been settled, but not yet trimmed."""
    REPLIES = enum.auto()


class Location(NamedTuple):
    """A location says where an item is stored. Items with the same kind, task, queue and key replace each other."""

    kind: StoreKind
    task: Address | None
    queue: str
    """Empty in a task's state and in an inbox."""
    key: bytes
    number: int = 0
    """The seqno in a history, and the position in an inbox or an outbox."""


Holding = tuple[Location, Item | None]
"""`None` is a tombstone, which voids the earlier holding of its location."""


class Removal(NamedTuple):
    """A removal is as much of an erasure as fits into one transaction of each task."""

    ids: Sequence[str] = ()
    """The ids to be marked as erased."""
    removed: Sequence[Location] = ()
    """The locations of messages with marked ids."""
    redacted: Sequence[Location] = ()
    """The locations of messages that stay, but whose packages hold marked ones."""
    closed: Sequence[str] = ()
    """The ids of errors that stay, but must never be retried."""
    dynamic_queues: Sequence[str] = ()
    """The digests of the names of dynamic queues to destroy."""
    cause: str = ""
    """The cause of the notices about the removed messages."""

    def commands(self, tasks: Iterable[Address]) -> Iterator[Erase]:
        """A command for each task, since any of them may yet receive a message with one of the ids."""
        seqnos: defaultdict[Address | None, list[int]] = defaultdict(list)
        state_keys: defaultdict[Address | None, list[bytes]] = defaultdict(list)
        for location in (*self.removed, *self.redacted):
            if location.kind is StoreKind.HISTORY:
                seqnos[location.task].append(location.number)
            elif location.kind is StoreKind.STATE and not location.key.startswith(StateKind.DYNAMIC_QUEUE):
                state_keys[location.task].append(location.key)
        for task in tasks:
            yield Erase(task, self.ids, seqnos[task], state_keys[task], self.closed, self.dynamic_queues, self.cause)

    def positions(self, task: Address) -> list[int]:
        """The positions that it names in a task's inbox."""
        locations = (*self.removed, *self.redacted)
        return [each.number for each in locations if each.kind is StoreKind.INBOX and each.task == task]


HOLDING_KINDS = (StateKind.TIMER, StateKind.WAITING, StateKind.ARRIVING, StateKind.DYNAMIC_QUEUE)
"""The kinds of state that can hold users' data. All others hold ids and numbers."""


def state_holding(task: Address, key: bytes, value: bytes | None, codec: Codec) -> Holding:
    """Decodes a row of one of the `HOLDING_KINDS`."""
    location = Location(StoreKind.STATE, task, "", key)
    if value is None:
        return location, None
    if key.startswith(StateKind.DYNAMIC_QUEUE):
        return location, key.removeprefix(StateKind.DYNAMIC_QUEUE).decode()
    return location, codec.timer(value) if key.startswith(StateKind.TIMER) else codec.inbox_record(value)
