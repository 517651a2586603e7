"""Keeps messages in step across tasks: mirrors follow their broadcast original, and an original follows its copy."""

from collections.abc import Iterable, Iterator
from typing import assert_never

from msgspec.structs import replace

from topology.formats.commands import AddMirror, LeaveSlices, MirrorBatch, MirrorChange, RemoveMirror
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.state import Progress
from topology.messages.batches import Hop, batched
from topology.messages.copies import mirror_of
from topology.units import MEBIBYTE
from workers.engine.components.base import Component
from workers.engine.context import TaskContext
from workers.engine.effects import TaskEffects
from workers.store.history import Change, History

_BATCH_BYTES = MEBIBYTE // 2
"""A mirror batch closes above this size, which leaves the largest message room in its record."""


class MirrorPublisher(Component):
    """A mirror publisher tells other tasks, once a transaction, of the changes to the histories that they follow."""

    def __init__(self, context: TaskContext, address: Address, progress: Progress) -> None:
        queues = context.application.queues
        self._context = context
        self._address = address
        self._progress = progress
        self._published_up_to = progress.seqno
        partitions = range(context.plan.group(address.group).partitions)
        self._mirrors = [Address(address.group, number) for number in partitions if number != address.partition]
        self.fan_out = {q.name: len(self._mirrors) for q in queues.values() if q.is_broadcast and self._mirrors}
        """For each broadcast queue, how many tasks get each of its messages."""
        self._originals = {queue.name: queue.original for queue in queues.values() if queue.original and queue.slicings}

    def flush(self, effects: TaskEffects) -> None:
        """Its hops go before all others, so that nothing that a change has led to can overtake the change."""
        hops: list[Hop] = []
        if self.fan_out:
            own = (change for change in effects.history if change[0].queue in self.fan_out and not change[0].is_mirror)
            commands = [(mirror, batch) for batch in _batches(self._net_changes(own)) for mirror in self._mirrors]
            hops += batched(commands, f"{self._address}@{self._progress.seqno}")
        if self._originals:
            gone = (message for message, record in effects.history if record is None and not message.is_mirror)
            hops += (self._departure(copy) for copy in gone if copy.queue in self._originals)
        effects.hops[:0] = hops
        self._published_up_to = self._progress.seqno

    def _net_changes(self, changes: Iterable[Change]) -> Iterator[MirrorChange]:
        """One for each message, the new ones in their order."""
        for message, record in {change[0].seqno: change for change in changes}.values():
            if message.seqno > self._published_up_to:
                if record:
                    yield AddMirror(mirror_of(message))
            elif record:
                yield LeaveSlices(message.queue, message.id, message.cut_from)
            else:
                yield RemoveMirror(message.queue, message.id)

    def _departure(self, copy: Message) -> Hop:
        """A copy has the body, properties and keys of its original, by which the router finds the original's task."""
        original = replace(copy, queue=self._originals[copy.queue])
        slicings = tuple(name for name in self._context.application.queues[copy.queue].slicings if name in copy.keys)
        address = self._context.router.address(original, None, self._address)
        return address, LeaveSlices(original.queue, copy.id, slicings)


def follow(changes: Iterable[MirrorChange], history: History, progress: Progress, now: int) -> None:
    """Applies the changes that another task has published. They trigger no rule."""
    for change in changes:
        match change:
            case AddMirror():
                progress.seqno = max(now, progress.seqno + 1)
                history.append(replace(change.message, seqno=progress.seqno))
            case LeaveSlices():
                if held := history.with_id(change.queue, change.id):
                    history.leave(held, change.slicings)
            case RemoveMirror():
                if held := history.with_id(change.queue, change.id):
                    history.remove(held.seqno)
            case _:
                assert_never(change)


def _batches(changes: Iterable[MirrorChange]) -> Iterator[MirrorBatch]:
    batch: list[MirrorChange] = []
    size = 0
    for change in changes:
        batch.append(change)
        size += change.size
        if size > _BATCH_BYTES:
            yield MirrorBatch(tuple(batch))
            batch, size = [], 0
    if batch:
        yield MirrorBatch(tuple(batch))
