"""Batches: the hops of one trigger to one task, which join that task's line together.

Each hop is a record of its own, so a batch may be larger than any record. All are written in one transaction, but
records of other writers may stand between them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from topology.formats.plan import Address
from topology.formats.records import BatchMark, Message, derived_id

Hop = tuple[Address, Message]


def mark_batches(hops: Iterable[Hop]) -> None:
    """Ties together those of one trigger's hops that go to the same task."""
    by_task: defaultdict[Address, list[Message]] = defaultdict(list)
    for address, message in hops:
        by_task[address].append(message)
    for *others, last in by_task.values():
        if others:
            id = derived_id(f"{last.id} {last.queue}")
            last.batch, continued = BatchMark(id, is_last=True), BatchMark(id, is_last=False)
            for message in others:
                message.batch = continued


def whole_batches(records: Iterable[Message]) -> Iterator[list[Message]]:
    """Groups the records of inboxes as their tasks would, and removes their marks. Any other record is alone."""
    unfinished: defaultdict[str, list[Message]] = defaultdict(list)
    for message in records:
        mark, message.batch = message.batch, None
        if mark is None:
            yield [message]
        elif mark.is_last:
            yield [*unfinished.pop(mark.id, ()), message]
        else:
            unfinished[mark.id].append(message)
    yield from unfinished.values()
