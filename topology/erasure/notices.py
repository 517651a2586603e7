"""Notices: the `changes of` messages that an erasure causes, and all that rules make of them.

They hold the removed rows. So they are processed and delivered like any message, but no history keeps them. A message
with another key in the erased slicing is no notice, and nor is what stems from it.
"""

from topology.erasure.packages import shipped_for, slice_id
from topology.formats.messages import Message, derived_id

ERASURE = derived_id("erasure")
"""The cause of every notice starts with this."""


def erasure_cause(slicing: str, key: str) -> str:
    """The cause of the notices about a slice. It holds the slicing's name, and only a digest of the key."""
    return f"{ERASURE} {slicing} {slice_id(slicing, key)}"


def erasure_trigger(origin: str, cause: str, now: int) -> Message:
    """The trigger of the step in which erased messages leave the relations. No other step has the same `origin`."""
    id = derived_id(origin)
    return Message(id, "", b"", {"correlation": id}, {}, cause or ERASURE, now)


def stems_from_erasure(message: Message) -> bool:
    return message.cause.startswith(ERASURE)


def is_for_another_key(message: Message) -> bool:
    """Whether a message that stems from an erasure has another key in the erased slicing."""
    slicing = message.cause.removeprefix(f"{ERASURE} ").partition(" ")[0]
    return slicing in message.keys and message.cause != erasure_cause(slicing, message.keys[slicing])


def is_notice(message: Message) -> bool:
    """An error has to stay until someone has seen it, and the parts of a package until all of them have arrived."""
    if not stems_from_erasure(message):
        return False
    return not (message.is_error or shipped_for(message.body) or is_for_another_key(message))
