"""Moves the undelivered messages of a renamed queue to the outbox of its new name."""

import time
from collections.abc import Iterator

from topology.formats.codec import ANY_LAYOUT
from topology.formats.outboxes import OutboxPosition
from topology.formats.records import Record
from topology.kafka.connection import Cluster
from topology.kafka.decoding import message_in
from topology.kafka.outboxes import being_delivered, position_key, read_position
from topology.kafka.reading import Reader
from topology.migration.change import Change
from topology.plans.topics import Topics

_EXIT_SECONDS = 20.0
"""Within this time, a gateway that runs has noticed the seal and ended. A killed one stays in its group for longer."""
_POLL_SECONDS = 0.2


def moved_outbox_records(cluster: Cluster, topics: Topics, change: Change) -> Iterator[Record]:
    """The records that fill the new outboxes. The old layout must be sealed.

    It waits for the old gateways to end, since whatever they settled afterwards would be delivered again.
    """
    if not (moved := change.moved_outboxes()):
        return
    with Reader(cluster, topics.reader_group) as reader:
        deadline = time.monotonic() + _EXIT_SECONDS
        while being_delivered(cluster, reader, topics, moved) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        for old, new in moved.items():
            source, target = (topics.outbox(old), 0), (topics.outbox(new), 0)
            position = read_position(cluster, reader, position_key(cluster, topics, old))
            # The new position lies behind all that an interrupted `apply` has copied.
            start = OutboxPosition(cluster.ends([target])[target], has_begun=position != OutboxPosition())
            yield position_key(cluster, topics, new).record(start)
            for batch in reader.between({source: position.first_unsettled}, cluster.stable_ends([source])):
                for record in batch:
                    if not position.is_settled(record.offset) and (message := message_in(record, ANY_LAYOUT, (old,))):
                        message.properties.update(position.amendments.get(record.offset, ()))
                        yield Record(*target, None, ANY_LAYOUT.encode(change.renaming.message(message)))
