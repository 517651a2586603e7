"""Upgrades the envelope of format 1, in which one array stood for a message, any command, a timer or reports.

The steps write format 2 with the present structs. Tests hold the bytes that they give.
"""

import enum

import msgspec
from msgspec import msgpack

from topology.formats import commands, messages
from topology.formats.messages import DYNAMIC, Attempt, ErrorDetails, Lineage, Message, Package
from topology.formats.requests import Reports, RequestReport
from topology.formats.state import Timer
from topology.formats.versions import LaterFormat

_HEADER_BYTES = 7
_REPORTS = "demaq.reports"
"""The queue of an envelope whose body is a list of reports."""


class _Action(enum.IntEnum):
    ENQUEUE = 0
    CREATE_QUEUE = 1
    DESTROY_QUEUE = 2
    REDELIVER = 3
    MIRROR = 4
    LEAVE = 5
    REMOVE = 6
    UNMARK = 7
    UNMARK_EVERYWHERE = 8


class _Envelope(msgspec.Struct, array_like=True, gc=False):
    """Some envelopes end after `packed`."""

    id: str
    queue: str
    body: bytes
    properties: dict[str, str]
    keys: dict[str, str]
    cause: str
    sent: int
    time: int = 0
    seqno: int = 0
    parent: str = ""
    source: str = ""
    rule: str = ""
    visited_queues: tuple[str, ...] = ()
    loop_count: int = 0
    due: int | None = None
    left: tuple[str, ...] = ()
    action: int = _Action.ENQUEUE
    is_error: bool = False
    silent: bool = False
    once: bool = False
    retry: str = ""
    only_rule: str = ""
    failed: "_Envelope | None" = None
    is_mirror: bool = False
    packed: Package | None = None
    batch: tuple[str, bool] | None = None
    former_cuts: tuple[tuple[str, str], ...] = ()
    is_answer: bool = False
    attempt: Attempt | None = None
    rule_at: str = ""


_decode = msgpack.Decoder(_Envelope).decode


def message_from_1(data: bytes) -> bytes:
    """For histories, outboxes and replies. The topics of replies and of requests hold reports too."""
    old = _decode(data)
    if old.queue == _REPORTS:
        return msgpack.encode(Reports(msgpack.decode(old.body, type=list[RequestReport])))
    return msgpack.encode(_message(old))


def command_from_1(data: bytes) -> bytes:
    """For inboxes, the pending queue and incomplete batches."""
    old = _decode(data)
    return msgpack.encode(commands.BatchPart(_command(old), *old.batch) if old.batch else _command(old))


def timer_from_1(data: bytes) -> bytes:
    old = _decode(data)
    return msgpack.encode(Timer(_message(old), old.due or 0))


def _message(old: _Envelope) -> Message:
    return Message(
        id=old.id,
        queue=old.queue,
        body=old.body,
        properties=old.properties,
        keys=old.keys,
        cause=old.cause,
        sent=old.sent,
        lineage=Lineage(
            parent=old.parent,
            source=old.source,
            rule=old.rule,
            visited_queues=old.visited_queues,
            loop_count=old.loop_count,
            attempt=old.attempt,
            is_answer=old.is_answer,
        ),
        time=old.time,
        seqno=old.seqno,
        cut_from=old.left,
        former_cuts=old.former_cuts,
        retry=old.retry,
        error=ErrorDetails(_failed_step(old.failed) if old.failed else None, old.silent) if old.is_error else None,
        is_mirror=old.is_mirror,
    )


def _failed_step(old: _Envelope) -> messages.FailedStep:
    """An error held the envelope that a retry was to send."""
    if not old.retry:
        return messages.FailedRequire(_message(old))
    if old.action == _Action.REDELIVER:
        return messages.FailedDelivery(_message(old))
    if old.only_rule:
        return messages.FailedRule(_message(old), old.only_rule, old.packed)
    return messages.FailedEnqueue(_message(old), old.due, old.packed, old.rule_at)


def _command(old: _Envelope) -> commands.Command:
    name, correlation = old.keys.get(DYNAMIC, ""), old.properties.get("correlation", "")
    match old.action:
        case _Action.ENQUEUE if old.once:
            return commands.EnqueueOnce(_message(old))
        case _Action.ENQUEUE if old.only_rule:
            return commands.RetryRule(_message(old), old.only_rule, old.packed)
        case _Action.ENQUEUE:
            kind = commands.Resubmit if old.retry else commands.Enqueue
            return kind(_message(old), old.due, old.packed, old.rule_at)
        case _Action.REDELIVER:
            return commands.Redeliver(_message(old))
        case _Action.CREATE_QUEUE:
            return commands.CreateQueue(name, correlation, old.sent, old.properties.get("class", ""))
        case _Action.DESTROY_QUEUE:
            return commands.DestroyQueue(name, correlation, old.sent)
        case _Action.MIRROR:
            changes = msgpack.decode(old.body[_HEADER_BYTES:], type=list[_Envelope])
            return commands.MirrorBatch(tuple(map(_mirror_change, changes)))
        case _Action.LEAVE:
            return commands.LeaveSlices(old.queue, old.id, old.left)
        case _Action.UNMARK:
            return commands.ForgetRetries(_error_ids(old))
        case _Action.UNMARK_EVERYWHERE:
            return commands.ForgetRetriesEverywhere(_error_ids(old))
    raise LaterFormat(f"a record holds the unknown command {old.action}")


def _mirror_change(old: _Envelope) -> commands.MirrorChange:
    if old.action == _Action.LEAVE:
        return commands.LeaveSlices(old.queue, old.id, old.left)
    if old.action == _Action.REMOVE:
        return commands.RemoveMirror(old.queue, old.id)
    return commands.AddMirror(_message(old))


def _error_ids(old: _Envelope) -> tuple[str, ...]:
    return tuple(old.body.removeprefix(b"<ids>").removesuffix(b"</ids>").decode().split())
