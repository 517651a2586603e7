"""Notices: the `changes of` messages that an erasure causes, and all that rules make of them.

They hold the removed rows. So they are processed and delivered like any message, but no history keeps them.
"""

from topology.erasure.packages import shipped_for
from topology.formats.messages import Message, derived_id

ERASURE = derived_id("erasure")
"""The cause of every notice."""


def erasure_trigger(origin: str, now: int) -> Message:
    """The trigger of the step in which erased messages leave the relations. No other step has the same `origin`."""
    id = derived_id(origin)
    return Message(id, "", b"", {"correlation": id}, {}, ERASURE, now)


def is_notice(message: Message) -> bool:
    """An error has to stay until someone has seen it, and the parts of a package until all of them have arrived."""
    return message.cause == ERASURE and not message.is_error and not shipped_for(message.body)
