"""Tells Demaq's own records from stray ones, which another program has written to one of its topics."""

from collections.abc import Collection

import msgspec

from topology.formats.records import Action, Codec, Message, Progress, StateKind
from topology.formats.versions import FormatMismatch
from topology.kafka.offsets import Partition
from topology.kafka.reading import Fetched, Reader

_UNREADABLE = (FormatMismatch, msgspec.DecodeError, UnicodeError, RecursionError)


def message_in(record: Fetched, codec: Codec, queues: Collection[str]) -> Message | None:
    """Decodes a record of a topic that holds messages of these queues. Gives `None` for a stray record."""
    try:
        message = codec.envelope(record.value or b"")
    except _UNREADABLE:
        return None
    is_command = message.action >= Action.MIRROR  # It may be for every task.
    return message if is_command or (message.queue in queues and "correlation" in message.properties) else None


def seqno_of(record: Fetched) -> int | None:
    """The seqno in the key of a history's record or tombstone. Gives `None` for a stray key."""
    rest, _, seqno = (record.key or b"").rpartition(b"/")
    return int(seqno) if b"/" in rest and seqno.isdigit() and len(seqno) < 19 else None


def history_change(record: Fetched, codec: Codec, queue: str) -> tuple[int, Message | None] | None:
    """Decodes a history record into a seqno and its message, which a tombstone lacks. Gives `None` for a stray."""
    if (seqno := seqno_of(record)) is None:
        return None
    if record.value is None:
        return seqno, None
    message = message_in(record, codec, (queue,))
    return (seqno, message) if message else None


def is_history(record: Fetched, codec: Codec, queue: str) -> bool:
    return history_change(record, codec, queue) is not None


def is_state(record: Fetched, codec: Codec) -> bool:
    return bool(record.key) and (record.value is None or record.value.startswith(codec.encode(None)[:-1]))


def is_progress(record: Fetched, codec: Codec) -> bool:
    return record.key == StateKind.PROGRESS and is_state(record, codec)


def last_progress(reader: Reader, codec: Codec, state: Partition, end: int) -> Progress | None:
    """What a task last committed below `end` in its partition of the state topic."""
    record = reader.last(state, end, lambda record: is_progress(record, codec))
    return codec.progress(record.value) if record and record.value else None
