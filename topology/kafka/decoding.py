"""Decodes the records of Demaq's own topics, for tasks, migrations and clients alike.

A stray record is one that another program has written there, and decodes as `None`. A record of a later release is no
stray: it raises `LaterFormat`, since skipping it would lose a message.
"""

import logging
from collections.abc import Callable, Collection
from typing import TypeVar

import msgspec

from topology.formats.codec import ANY_LAYOUT, Codec
from topology.formats.commands import BatchPart, InboxRecord, MessageCommand, TableCommand
from topology.formats.messages import Message
from topology.formats.requests import Reports
from topology.formats.state import Progress, StateKind
from topology.formats.versions import FormatMismatch, LaterFormat
from topology.kafka.offsets import Partition
from topology.kafka.reading import Fetched, Reader

_Value = TypeVar("_Value")

_log = logging.getLogger("demaq.worker")


def warn_of_stray(record: Fetched) -> None:
    _log.warning("another program has written to %s at offset %d; that record is ignored", record.topic, record.offset)


def message_in(record: Fetched, codec: Codec, queues: Collection[str]) -> Message | None:
    """Decodes a record of a topic that holds messages of these queues. Gives `None` for a stray record."""
    message = _decoded(record, codec.message)
    return message if message and _belongs(message, queues) else None


def reply_in(record: Fetched, queues: Collection[str]) -> Message | Reports | None:
    """Like `message_in`, for the topics in which reports stand between the replies."""
    found = _decoded(record, ANY_LAYOUT.reply)
    return None if isinstance(found, Message) and not _belongs(found, queues) else found


def inbox_record_in(
    record: Fetched, codec: Codec, queues: Collection[str], *, is_home: bool = True
) -> InboxRecord | None:
    """Like `message_in`, for the inbox of a group that has these queues. Only the home task takes table commands."""
    found = _decoded(record, codec.inbox_record)
    command = found.command if isinstance(found, BatchPart) else found
    if isinstance(command, MessageCommand):
        return found if _belongs(command.message, queues) else None
    return found if is_home or not isinstance(command, TableCommand) else None


def _decoded(record: Fetched, decode: Callable[[bytes], _Value]) -> _Value | None:
    try:
        return decode(record.value or b"")
    except LaterFormat:
        raise
    except (FormatMismatch, msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _belongs(message: Message, queues: Collection[str]) -> bool:
    return message.queue in queues and "correlation" in message.properties


def history_change(record: Fetched, codec: Codec, queue: str) -> tuple[int, Message | None] | None:
    """Decodes a history record into a seqno and its message, which a tombstone lacks. Gives `None` for a stray."""
    message = None
    if record.value is not None and (message := message_in(record, codec, (queue,))) is None:
        return None
    rest, _, seqno = (record.key or b"").rpartition(b"/")
    return (int(seqno), message) if b"/" in rest and seqno.isdigit() and len(seqno) < 19 else None


def is_state(record: Fetched, codec: Codec) -> bool:
    """Whether a record of a state topic is a row or a tombstone, and not a stray."""
    return (record.value is None or codec.owns(record.value)) and bool(record.key)


def is_progress(record: Fetched, codec: Codec) -> bool:
    return record.key == StateKind.PROGRESS and is_state(record, codec)


def last_progress(reader: Reader, codec: Codec, state: Partition, end: int) -> Progress | None:
    """The progress that a task last committed below `end` in its partition of the state topic."""
    record = reader.last(state, end, lambda record: is_progress(record, codec))
    return codec.progress(record.value) if record and record.value else None
