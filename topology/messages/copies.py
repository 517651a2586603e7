"""The copies of a message: those for the queues that are declared a `copy of` its own, and mirrors."""

from msgspec.structs import replace

from topology.formats.messages import Lineage, Message
from topology.model.application import Application, Queue


def copies_of(message: Message, application: Application) -> list[Message]:
    """The copies of an admitted message. They have no seqno yet."""
    copies = (copy_for(message, application.queues[name]) for name in application.queues[message.queue].copies)
    return [copy for copy in copies if is_needed(copy, application.queues[copy.queue])]


def copy_for(message: Message, queue: Queue) -> Message:
    """A copy has all the keys of its original, for `qs:slicekey`, but is in the slices of its own queue only."""
    return Message(
        id=message.id,
        queue=queue.name,
        body=message.body,
        properties={**message.properties, "queue": message.queue},
        keys=message.keys,
        cause=message.cause,
        sent=message.sent,
        lineage=Lineage(
            parent=message.lineage.parent,
            source=message.queue,
            visited_queues=message.onward_visited_queues(),
            loop_count=message.lineage.loop_count,
        ),
        time=message.time,
        cut_from=message.cut_from,
        error=message.error and message.error.without_step(),
    )


def mirror_of(message: Message) -> Message:
    """What stands for a broadcast message in the history of another task."""
    return replace(message, is_mirror=True, error=message.error and message.error.without_step())


def is_needed(copy: Message, queue: Queue) -> bool:
    """A queue that is there for its slicings does without the messages that are in none, and would never leave.

    The rules of another group's queue are not known here, so its own task decides.
    """
    if queue.interface.is_remote:
        return True
    is_in_a_slice = any(name in copy.keys and name not in copy.cut_from for name in queue.slicings)
    return is_in_a_slice or not queue.slicings or any(not rule.slicing for rule in queue.rules)
