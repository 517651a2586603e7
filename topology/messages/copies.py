"""The copies that a message sends to the queues that are declared a `copy of` its own."""

from topology.formats.records import Message
from topology.model.application import Application, Queue


def copies_of(message: Message, application: Application) -> list[Message]:
    """Of a message whose turn has come. They have no seqno yet."""
    copies = (copy_for(message, application.queues[name]) for name in application.queues[message.queue].copies)
    return [copy for copy in copies if is_needed(copy, application.queues[copy.queue])]


def copy_for(message: Message, queue: Queue) -> Message:
    """It has all the keys of its original, for `qs:slicekey`, but is in the slices of its own queue only."""
    return Message(
        message.id,
        queue.name,
        message.body,
        {**message.properties, "queue": message.queue},
        message.keys,
        message.cause,
        message.sent,
        time=message.time,
        parent=message.parent,
        source=message.queue,
        visited_queues=message.onward_visited_queues(),
        loop_count=message.loop_count,
        left=tuple(name for name in message.keys if name in message.left or name not in queue.slicings),
        is_error=message.is_error,
        silent=message.silent,
    )


def is_needed(copy: Message, queue: Queue) -> bool:
    """A queue that is there for its slicings does without the messages that are in none, and would never leave.

    The rules of another group's queue are not known here, so its own task decides.
    """
    if queue.interface.is_remote:
        return True
    return not queue.slicings or len(copy.left) < len(copy.keys) or any(not rule.slicing for rule in queue.rules)
