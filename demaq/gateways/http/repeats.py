"""Decides whether a request that reuses an idempotency key is a repeat of the first."""

from contextlib import suppress

from msgspec.structs import replace

from dqlang.errors import InvalidMessage
from topology.formats.messages import Message
from topology.messages.validator import Checked, Validator
from workers.requests.ledger import digest_of, without_properties


def request_digest(identity: Message, checked: Checked, validator: Validator) -> bytes:
    """Leaves out headers, which clients and proxies change between attempts, unless a slice key is made of them.

    Such a key decides on the message's task, and only the task of the first attempt can recognize a repeat.
    """
    properties = without_properties(identity, "header.").properties
    if keys := checked.message.keys:
        bare = replace(without_properties(checked.message, "header."), keys={})
        with suppress(InvalidMessage):
            validator.assign_keys(bare, checked.content)
        properties.update((f"key {name}", key) for name, key in keys.items() if bare.keys.get(name) != key)
    return digest_of(replace(identity, properties=properties))
