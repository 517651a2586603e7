"""Tells other tasks of the changes to a history that they follow, once a transaction, and applies such news.

The mirrors of a broadcast follow their home task. An original follows its copy out of the copy's slices. A retry
mark follows its error out of the history.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from topology.formats.plan import Address
from topology.formats.records import Action, Message, Progress
from topology.messages.batches import Hop, mark_batches
from topology.units import MEBIBYTE
from workers.engine.context import TaskContext
from workers.engine.marks import departed_errors, notices
from workers.store.history import Change, History

_BUNDLE_BYTES = MEBIBYTE // 2
"""A bundle closes above this size, which leaves the largest message room in its record."""
_CHANGE_BYTES = 300


class MirrorPublisher:
    def __init__(self, host: TaskContext, address: Address, seqno: int) -> None:
        """`seqno` is the task's latest."""
        queues = host.application.queues
        self._host = host
        self._address = address
        self._told_up_to = seqno
        partitions = range(host.plan.group(address.group).partitions)
        self._mirrors = [Address(address.group, number) for number in partitions if number != address.partition]
        self._broadcast = {queue.name for queue in queues.values() if queue.is_broadcast and self._mirrors}
        self.fan_out = dict.fromkeys(self._broadcast, len(self._mirrors))
        """For each broadcast queue, how many tasks get each of its messages."""
        self._originals = {queue.name: queue.original for queue in queues.values() if queue.original and queue.slicings}

    def news(self, changes: Sequence[Change], seqno: int) -> list[Hop]:
        """To go before the transaction's other hops, so that nothing that a change has led to can overtake it."""
        hops: list[Hop] = []
        if self._broadcast:
            own = (change for change in changes if change[0].queue in self._broadcast and not change[0].is_mirror)
            hops += ((mirror, bundle) for bundle in self._bundles(self._net_changes(own)) for mirror in self._mirrors)
            mark_batches(hops)
        if self._originals:
            gone = (message for message, record in changes if record is None and not message.is_mirror)
            hops += (self._departure(copy) for copy in gone if copy.queue in self._originals)
        hops += self.unmarking(departed_errors(changes), seqno)
        self._told_up_to = seqno
        return hops

    def unmarking(self, error_ids: Collection[str], now: int) -> list[Hop]:
        """Goes through the task's own inbox too, and so follows every retry that is already on its way."""
        tasks = self._host.plan.addresses
        return [(task, notice) for notice in notices(error_ids, Action.UNMARK, now) for task in tasks()]

    def follow(self, news: Message, history: History, progress: Progress, now: int) -> None:
        """Makes the changes that another task has sent. They trigger nothing."""
        for change in self._host.codec.envelopes(news.body) if news.action == Action.MIRROR else (news,):
            if change.action == Action.ENQUEUE:
                progress.seqno = change.seqno = max(now, progress.seqno + 1)
                history.append(change)
            elif held := history.with_id(change.queue, change.id):
                if change.action == Action.REMOVE:
                    history.remove(held.seqno)
                else:
                    history.leave(held, change.left)

    def _net_changes(self, changes: Iterable[Change]) -> Iterator[Message]:
        """One for each message, the new ones in their order."""
        for message, record in {change[0].seqno: change for change in changes}.values():
            if message.seqno <= self._told_up_to:
                action = Action.LEAVE if record else Action.REMOVE
                yield Message(message.id, message.queue, b"", {}, {}, "", 0, left=message.left, action=action)
            elif record:
                yield replace(message, is_mirror=True, failed=None)

    def _bundles(self, changes: Iterable[Message]) -> Iterator[Message]:
        bundle: list[Message] = []
        size = 0
        for change in changes:
            bundle.append(change)
            size += (
                len(change.body) + _CHANGE_BYTES + sum(map(len, (*change.properties.values(), *change.keys.values())))
            )
            if size > _BUNDLE_BYTES:
                yield self._sealed(bundle)
                bundle, size = [], 0
        if bundle:
            yield self._sealed(bundle)

    def _sealed(self, bundle: list[Message]) -> Message:
        first, body = bundle[0], self._host.codec.encode(bundle)
        return Message(first.id, first.queue, body, {}, {}, first.cause, first.sent, action=Action.MIRROR)

    def _departure(self, copy: Message) -> Hop:
        """It has the original's body, properties and keys, and so takes the original's way."""
        slicings = self._host.application.queues[copy.queue].slicings
        left = tuple(name for name in slicings if name in copy.keys)
        departure = replace(copy, queue=self._originals[copy.queue], left=left, action=Action.LEAVE)
        return self._host.router.address(departure, None, self._address), departure
