"""Reads queues and slices from the history topics, and the retry marks of errors from the state topics."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from demaq.client.interface import MessageFilter
from demaq.client.kafka.connection import DeploymentConnection
from topology.formats.messages import Message
from topology.formats.state import StateKind
from topology.kafka.connection import Partition
from topology.kafka.decoding import history_change, is_state
from topology.messages.dismissals import marked_error
from topology.messages.routing import partition_of


class MessageSelection(NamedTuple):
    """A selection says which messages a read keeps, and how much of each."""

    condition: MessageFilter | None
    with_bodies: bool


def read_queue(connection: DeploymentConnection, queue: str, selection: MessageSelection) -> Iterable[Message]:
    """The messages of a declared or a dynamic queue, in no particular order."""
    return _read(connection, queue, connection.history_partitions(queue), selection)


def read_slice(
    connection: DeploymentConnection, slicing: str, key: str, selection: MessageSelection
) -> Iterator[Message]:
    """The messages of a slice, in no particular order. Of a queue partitioned by that key, it reads one partition."""

    def is_member(message: Message) -> bool:
        is_in_slice = message.keys.get(slicing) == key and slicing not in message.cut_from
        return is_in_slice and (selection.condition is None or selection.condition(message))

    for queue in connection.application.slicings[slicing].queues:
        partitions, placement = connection.history_partitions(queue), connection.context.plan.placements[queue]
        if partitions and (placement.spread, placement.slicing) == ("slicing", slicing):
            partitions = [partitions[partition_of(key, len(partitions))]]
        yield from _read(connection, queue, partitions, selection._replace(condition=is_member))


def retry_marks(connection: DeploymentConnection) -> set[str]:
    """The names of all tasks' retry marks: the ids of retried errors, and the dismissals."""
    states = [(connection.topics.state(group), partition) for group, partition in connection.context.plan.addresses()]
    records = (record for record in connection.replay(states) if is_state(record, connection.context.codec))
    marks = (record for record in records if record.key and record.key.startswith(StateKind.RETRIED))
    is_set = {(record.topic, record.partition, record.key or b""): record.value is not None for record in marks}
    return {key.removeprefix(StateKind.RETRIED).decode() for (_, _, key), is_live in is_set.items() if is_live}


def orphaned_marks(connection: DeploymentConnection, error_queues: Iterable[str]) -> set[str]:
    """The marks whose errors are gone: Kafka drops what expires from a history that no rule reads, and tells no task.

    An error counts for as long as its record is there, since a longer `retain` would show it again. It may be in a
    queue that has ceased to be an error queue.
    """
    orphans = set(map(marked_error, retry_marks(connection)))
    for queue in dict.fromkeys([*error_queues, *connection.application.queues]):
        if orphans and (partitions := connection.history_partitions(queue)):
            is_held: dict[str, bool] = {}
            for record in connection.replay(partitions):
                id = (record.key or b"").rpartition(b"/")[0].rpartition(b"/")[2].decode(errors="replace")
                if id in orphans:
                    is_held[id] = record.value is not None
            orphans.difference_update(id for id, is_there in is_held.items() if is_there)
    return orphans


def _read(
    connection: DeploymentConnection, queue: str, partitions: Iterable[Partition], selection: MessageSelection
) -> Iterable[Message]:
    """Replays the partitions: a later record with the same key replaces or removes a message."""

    def is_wanted(message: Message) -> bool:
        is_original = queue in (holder, message.shown_queue) and not message.is_mirror
        return is_original and (selection.condition is None or selection.condition(message))

    held: dict[bytes | None, Message] = {}
    codec, holder = connection.context.codec, connection.application.holder_of(queue).name
    for record in connection.replay(partitions):
        if (change := history_change(record, codec, holder)) is None:
            continue
        _, message = change
        if message and is_wanted(message):
            held[record.key] = message if selection.with_bodies else message.without_body()
        else:
            held.pop(record.key, None)
    return held.values()
