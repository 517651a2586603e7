"""Recognizes an external message that would vanish: no rule sees it, and no history keeps it."""

from collections.abc import Collection

from lxml import etree

from dqlang.ast import QueueKind
from dqlang.errors import InvalidMessage
from topology.formats.messages import Message
from topology.messages.validator import parse_message
from topology.model.application import Queue

UNCONSUMED = "DQMS0007"


def may_go_unconsumed(queue: Queue, reply_queues: Collection[str]) -> bool:
    """Whether the queue has rules, all for slicings, and no other use for a message. Any plan finds the same."""
    is_passed_on = queue.copies or queue.kind not in (QueueKind.INCOMING, QueueKind.BASIC) or queue.name in reply_queues
    return bool(queue.rules) and all(rule.slicing for rule in queue.rules) and not (queue.keeps_history or is_passed_on)


def unconsumed_error(message: Message, queue: Queue) -> InvalidMessage | None:
    """The refusal of a message that nothing consumes, for a queue whose messages `may_go_unconsumed`."""
    # A batch's changes have no parent either, but unlike a tick they are not their own cause.
    is_change = queue.kind is QueueKind.BASIC and not message.is_error and message.id != message.cause
    is_external = message.lineage.is_answer or not (message.lineage.parent or is_change)
    if not is_external or any(rule.slicing in message.keys for rule in queue.rules):
        return None
    slicings = ", ".join(dict.fromkeys(rule.slicing or "" for rule in queue.rules))
    name = etree.QName(parse_message(message.body))
    root = f"<{name.localname}> in " + (f'the namespace "{name.namespace}"' if name.namespace else "no namespace")
    problem = (
        f"no rule sees the message and no history keeps it, since it has no key in {slicings}. Its root is {root}: "
        "does the slicing's value use that namespace, and does the message hold the key? "
        f"If such messages may be dropped, say so with `create rule NAME for {queue.name} ();`"
    )
    return InvalidMessage(UNCONSUMED, problem, queue.declaration.position)
