"""Kafka records, and the keys of those in a history topic or an outbox."""

import msgspec

from topology.formats.messages import Message

EPOCH_DIGITS = 12
"""The length of the layout's fingerprint, which every stored value starts with after its version."""


class Record(msgspec.Struct, gc=False):
    """A record to be written to Kafka. A negative partition leaves the choice to the key."""

    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, str | bytes | None]] | None = None
    timestamp: int = 0
    """In milliseconds since 1970. Zero stands for the time of writing."""


def history_key(message: Message) -> bytes:
    """Unique for each message, so that compaction drops only what has left the history."""
    for slice_key in message.keys.values():
        return f"{slice_key[:200]}/{message.id}/{message.seqno}".encode()
    return f"/{message.id}/{message.seqno}".encode()


def outbox_key(message: Message) -> bytes:
    """The key of a message in an outbox topic. A tombstone with this key withdraws the message."""
    return f"{message.id}/{message.seqno}".encode()
