"""What a task's work leads to: commands that are still to be applied, and the effects of a transaction."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from dqlang.xdm.shapes import Content
from topology.formats.commands import Command
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.requests import RequestReport
from topology.formats.tables import TableEntry
from topology.messages.batches import Hop
from workers.store.history import Change


class PendingCommand(msgspec.Struct, gc=False):
    """A pending command is a command in memory, with what is known about it beyond its stored form."""

    command: Command
    size: int
    content: Content | None = None
    """The parsed body of its message, which spares a second parse."""
    goes_ahead: bool = False
    """Its rule reads the queue that it writes to, so it is applied before all that waits."""


@dataclass(slots=True)
class Timing:
    """A timing says how often something ran, and for how long."""

    count: int = 0
    seconds: float = 0.0


class TableReport(NamedTuple):
    """A table report describes the relations and views after a transaction of the home task."""

    steps: int
    """The steps in the transaction."""
    sizes: dict[str, int]
    entries: dict[str, TableEntry]


@dataclass(slots=True)
class TaskEffects:
    """The effects of one transaction of a task. They must become durable together, or not at all."""

    admitted: list[Message] = field(default_factory=list)
    """The messages that have entered their queues, in order."""
    redelivered: list[Message] = field(default_factory=list)
    """The messages that go into their outbox again, and nowhere else."""
    hops: list[Hop] = field(default_factory=list)
    """The records for inboxes, in order."""
    history: list[Change] = field(default_factory=list)
    state: dict[bytes, bytes | None] = field(default_factory=dict)
    """The changed rows of the state store. The progress comes last."""
    rows: list[tuple[bytes, bytes | None]] = field(default_factory=list)
    """In the home task: the changed rows of all tables, as `TableStore.save` gives them. The version comes last."""
    reports: list[RequestReport] = field(default_factory=list)
    """The reports on the requests of HTTP callers."""
    queue_times: defaultdict[str, Timing] = field(default_factory=lambda: defaultdict(Timing))
    rule_times: defaultdict[str, Timing] = field(default_factory=lambda: defaultdict(Timing))
    view_times: defaultdict[str, Timing] = field(default_factory=lambda: defaultdict(Timing))
    """Views that are recursive together count under the first one's name."""
    tables: TableReport | None = None
    size: int = 0
    """Roughly the bytes of the messages that have been admitted or sent."""


Observer = Callable[[Address, TaskEffects], None]
"""An observer is called after each commit."""
