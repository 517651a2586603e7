"""Moves the undelivered messages of a renamed queue to the outbox of its new name."""

import time
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain

from topology.formats.codec import ANY_LAYOUT
from topology.formats.messages import Message
from topology.formats.outboxes import OutboxPosition
from topology.formats.records import Record, outbox_key
from topology.kafka.connection import Cluster
from topology.kafka.decoding import message_in
from topology.kafka.outboxes import being_delivered, position_key, read_position, tombstones_among
from topology.kafka.reading import Reader
from topology.migration.change import Change
from topology.plans.topics import Topics

_EXIT_SECONDS = 20.0
"""Within this time, a gateway that runs has noticed the seal and ended. A killed one stays in its group for longer."""
_POLL_SECONDS = 0.2


def new_outbox_records(cluster: Cluster, topics: Topics, change: Change) -> Iterator[Record]:
    """The records that the new outboxes start with. The old layout must be sealed.

    Each position lies behind all that an interrupted `apply` may have copied there, even for another plan.
    """
    moved = change.moved_outboxes()
    ends = cluster.ends((topics.outbox(queue), 0) for queue in change.opened_outboxes())
    for queue in change.opened_outboxes():
        if queue not in moved.values() and (end := ends[topics.outbox(queue), 0]):
            yield position_key(cluster, topics, queue).record(OutboxPosition(end))
    if not moved:
        return
    with Reader(cluster, topics.reader_group) as reader:
        _await_gateways(cluster, reader, topics, moved)
        for old, new in moved.items():
            target = (topics.outbox(new), 0)
            position = read_position(cluster, reader, position_key(cluster, topics, old))
            start = OutboxPosition(ends[target], has_begun=position != OutboxPosition())
            yield position_key(cluster, topics, new).record(start)
            for message in _undelivered(cluster, reader, topics, old, position):
                yield Record(*target, outbox_key(message), ANY_LAYOUT.encode(change.renaming.message(message)))


def _await_gateways(cluster: Cluster, reader: Reader, topics: Topics, queues: Collection[str]) -> None:
    """Waits for the old gateways to end. Whatever they settled after the copy would be delivered again."""
    deadline = time.monotonic() + _EXIT_SECONDS
    while being_delivered(cluster, reader, topics, queues) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _undelivered(
    cluster: Cluster, reader: Reader, topics: Topics, queue: str, position: OutboxPosition
) -> Iterator[Message]:
    """The unsettled messages with the properties that they have gained, except for those that have been withdrawn."""
    outbox = (topics.outbox(queue), 0)
    read = partial(reader.between, {outbox: position.first_unsettled}, cluster.stable_ends([outbox]))
    withdrawn = tombstones_among(chain.from_iterable(read()))
    for record in chain.from_iterable(read()):
        message = None if position.is_settled(record.offset) else message_in(record, ANY_LAYOUT, (queue,))
        if message and outbox_key(message) not in withdrawn:
            message.properties.update(position.amendments.get(record.offset, ()))
            yield message
