"""Batches: the commands that one trigger sends to one other task, and that join its pending queue together.

Each command is a record of its own, so a batch may be larger than any record. All are written in one transaction, but
records of other writers may stand between them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from topology.formats.commands import BatchPart, Command, InboxRecord
from topology.formats.plan import Address

Hop = tuple[Address, InboxRecord]
"""A record on its way to the inbox of a task."""


def batched(commands: Sequence[tuple[Address, Command]], origin: str) -> Iterator[Hop]:
    """Ties together the commands that go to the same task. No other writer may use the same `origin`."""
    totals = Counter(address for address, _ in commands)
    remaining = totals.copy()
    for address, command in commands:
        remaining[address] -= 1
        if totals[address] == 1:
            yield address, command
        else:
            yield address, BatchPart(command, f"{origin}>{address}", is_last=not remaining[address])


def whole_batches(records: Iterable[InboxRecord]) -> Iterator[list[Command]]:
    """Groups the records of inboxes as their tasks would. A command that is in no batch stands alone."""
    unfinished: defaultdict[str, list[Command]] = defaultdict(list)
    for record in records:
        if not isinstance(record, BatchPart):
            yield [record]
        elif record.is_last:
            yield [*unfinished.pop(record.batch, ()), record.command]
        else:
            unfinished[record.batch].append(record.command)
    yield from unfinished.values()
