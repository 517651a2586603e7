"""Reduces each holding to the facts by which an erasure judges it, so that no body has to be kept."""

import enum
import json
from collections.abc import Container, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from demaq.erasure.keys import SliceKey
from demaq.erasure.report import ReportedPlace
from dqlang.functions.packing import Packed
from topology.erasure.holdings import Item, StoreKind
from topology.erasure.notices import is_notice, stems_from_erasure
from topology.erasure.packages import (
    EMPTY_SLICE,
    may_hold_package,
    packed_in_body,
    packed_in_package,
    shipped_for,
    slice_id,
)
from topology.erasure.redaction import echo_id
from topology.formats import commands
from topology.formats.messages import DYNAMIC, FailedEnqueue, FailedRule, Lineage, Message, Package, derived_id
from topology.formats.state import Timer
from topology.messages.attachments import mail_id
from topology.messages.deliveries import answer_id
from topology.messages.retries import failed_message
from topology.model.application import Application
from topology.model.graph import reachable_queues


class Role(enum.IntEnum):
    """A role says what the message of a fact is to its holding."""

    HELD = 0
    """The holding is removed if this message is erased."""
    PACKED = 1
    """The holding is redacted if this message is erased."""
    NAMED = 2
    """The holding only tells of this message, which has failed, is yet to come, or has caused a step."""
    NOTICE = 3
    DYNAMIC_QUEUE = 4


class Fact(NamedTuple):
    """A fact describes one message of a holding."""

    role: int
    place: ReportedPlace
    id: str
    queue: str
    """The queue as users know it: for a copy or an unpacked message, that of the original."""
    parent: str = ""
    source: str = ""
    cause: str = ""
    visited: str = ""
    """The queues of its ancestors since the cause, the last timer or the last answer, separated by spaces."""
    sent: int = 0
    about: str = ""
    """The id of a message without which this one has no meaning, as an error has none without what has failed."""
    is_error: bool = False
    has_key: bool = False
    has_other_key: bool = False
    """It has another key in the slicing, is on its way to get one, or is work that holds one beside this key."""
    holds_key: bool = False
    could_return: bool = False
    """It is work that remains to be done, and that could bring the key back."""
    request: str = ""
    """The id of the request that a kept reply answers."""
    other_values: str = "[]"
    """For work that shows the key and could bring it back: the hashes of its other values, as a JSON array."""
    shows_key: bool = False
    """It holds the key, or is work whose rules lead to the slicing and could take the key out of a longer value."""


class Inspector:
    """An inspector gives the facts about a holding."""

    def __init__(self, application: Application, key: SliceKey, kept: frozenset[str]) -> None:
        self._queues = application.queues
        self._key = key
        self._kept = kept
        reached = {name: key.queues & reachable_queues(application, [name]) for name in self._queues}
        self._upstream = {name: queues for name, queues in reached.items() if queues}
        """The queues whose messages can lead to a message of the slicing, each with the queues where that can be."""

    def is_unrelated(self, message: Message, leads: Container[str]) -> bool:
        """Whether no verdict can depend on a message of a history, given the leads of the `Census`."""
        key = self._key
        return not (
            message.cause in leads
            or message.id in leads
            or message.lineage.parent in leads
            or message.error
            or stems_from_erasure(message)
            or message.queue == DYNAMIC
            or may_hold_package(message.body)
            or key.is_on(message)
            or key.is_held_by(message)
        )

    def facts(self, kind: StoreKind, item: Item) -> Iterator[Fact]:
        match item:
            case Message() if kind is StoreKind.HISTORY:
                declared = self._queues.get(item.queue)
                is_copy = declared is not None and declared.original is not None
                return self._message(item, "mirror" if item.is_mirror else "copy" if is_copy else "history")
            case Message() if kind is StoreKind.OUTBOX:
                return self._undelivered(item)
            case Message():
                return self._message(item, "reply" if kind is StoreKind.REPLIES else "sent")
            case Timer():
                return self._timer(item.message, "timer")
            case str():
                return self._dynamic_queue(item)
            case _:
                return self._command(commands.command_in(item))

    def _command(self, command: commands.Command) -> Iterator[Fact]:
        match command:
            case commands.Resubmit(message) | commands.RetryRule(message) | commands.Redeliver(message):
                yield from self._retry(message)
            case commands.Enqueue(message) if command.due is not None:
                yield from self._timer(message, "waiting")
            case commands.Enqueue(message) | commands.EnqueueOnce(message):
                yield from self._message(message, "waiting", could_return=message.queue in self._upstream)
            case commands.MirrorBatch(changes):
                for change in changes:
                    if isinstance(change, commands.AddMirror):
                        yield from self._message(change.message, "mirror")
            case commands.CreateQueue(name) | commands.DestroyQueue(name):
                yield from self._dynamic_queue(name)
            case commands.HistoryStep(trigger=Message() as trigger) if not stems_from_erasure(trigger):
                yield self._fact(Role.NAMED, "waiting", trigger)
        if isinstance(command, commands.AdmitCommand | commands.RetryRule):
            yield from self._packed_in_package(command.package)

    def _message(self, message: Message, place: ReportedPlace, *, could_return: bool = False) -> Iterator[Fact]:
        fact = self._fact(Role.HELD, place, message, leads_back=could_return)
        if could_return:
            has_other_key = self._on_its_way(fact, message).has_other_key
            fact = self._as_work(fact._replace(has_other_key=has_other_key, could_return=True), message)
        if message.error:
            yield from self._error(message, fact)
        else:
            yield fact._replace(role=Role.NOTICE, has_key=False) if is_notice(message) else fact
        yield from self._mail(message, place)
        yield from self._packed_in_body(message)

    def _mail(self, message: Message, place: ReportedPlace) -> Iterator[Fact]:
        """A mail's attachments count as derived from each of its documents."""
        queue = self._queues.get(_user_queue(message))
        if queue and queue.attachments and message.id == message.cause:
            mail = mail_id(message.correlation)
            yield Fact(Role.NAMED, place, mail, queue.attachments, message.id, queue.name, cause=mail)

    def _error(self, error: Message, fact: Fact) -> Iterator[Fact]:
        """An error about a notice has no slice to be found by, but holds the removed row."""
        step, failed = error.failed_step, failed_message(error)
        holds_row = stems_from_erasure(error) and fact.holds_key
        if step is None or failed is None:
            yield fact._replace(has_key=fact.has_key or holds_row)
            return
        leads_back = _user_queue(failed) in self._upstream
        named = self._fact(Role.NAMED, fact.place, failed, leads_back=leads_back)
        if isinstance(step, FailedEnqueue):
            named = self._entering(named, failed)
        ahead = self._on_its_way(named, failed)
        holds_key = fact.holds_key or named.holds_key
        fact = fact._replace(
            has_key=fact.has_key or ahead.has_key or (holds_row and not named.has_other_key),
            has_other_key=fact.has_other_key or ahead.has_other_key,
            holds_key=holds_key,
            shows_key=holds_key or named.shows_key,
            could_return=holds_key or leads_back,
        )
        yield from (self._as_work(fact, failed), named)
        if isinstance(step, FailedEnqueue | FailedRule):
            yield from self._packed_in_package(step.package)
            slicing, key = self._key.slicing, self._key.text
            if (step.package or {}).get(slicing, {}).get(key) == EMPTY_SLICE:
                yield Fact(Role.PACKED, "package", slice_id(slicing, key), slicing, has_key=True)

    def _retry(self, message: Message) -> Iterator[Fact]:
        """A retry goes by the id of its error, since the message that it runs again may have to stay."""
        leads_back = _user_queue(message) in self._upstream
        yield (named := self._fact(Role.NAMED, "waiting", message, leads_back=leads_back))
        retry = named._replace(
            role=Role.HELD,
            id=message.retry,
            parent=message.id,
            about=message.id,
            has_other_key=self._on_its_way(named, message).has_other_key,
            could_return=named.holds_key or leads_back,
        )
        yield self._as_work(retry, message)
        yield from self._packed_in_body(message)

    def _timer(self, message: Message, place: ReportedPlace) -> Iterator[Fact]:
        """A kept echo queue keeps its message, but the timer is judged by the message that it would send."""
        response = self._response(message)
        leads_back = response in self._upstream
        fact = self._fact(Role.HELD, place, message, leads_back=leads_back)
        if is_notice(message):
            yield fact._replace(role=Role.NOTICE, has_key=False)
            return
        echo = replace(message, id=echo_id(message), queue=response, lineage=Lineage(message.id, message.queue))
        fact = self._on_its_way(self._entering(fact, echo), echo)
        fact = self._as_work(fact._replace(could_return=fact.holds_key or leads_back), message)
        future = fact._replace(id=echo.id, queue=response, parent=message.id, source=message.queue, about=message.id)
        if fact.queue in self._kept and place == "timer":
            yield from (fact._replace(role=Role.NAMED), future)
        else:
            yield from (fact, future._replace(role=Role.NAMED))
        yield from self._packed_in_body(message)

    def _undelivered(self, message: Message) -> Iterator[Fact]:
        """A delivery may be under way, so its answer is named too."""
        response = self._response(message)
        yield from self._message(message, "outbox", could_return=response in self._upstream)
        if response:
            yield Fact(Role.NAMED, "outbox", answer_id(message), response, message.id, message.queue, about=message.id)

    def _dynamic_queue(self, name: str) -> Iterator[Fact]:
        if self._key.is_in_name(name):
            yield Fact(Role.DYNAMIC_QUEUE, "dynamic-queue", derived_id(name), name)

    def _packed_in_body(self, message: Message) -> Iterator[Fact]:
        """A package has no meaning without its trigger."""
        for packed, is_trigger in packed_in_body(message.body):
            yield self._packed(packed)
            if is_trigger:
                yield Fact(Role.NAMED, "package", message.id, _user_queue(message), about=packed.id)

    def _packed_in_package(self, package: Package | None) -> Iterator[Fact]:
        return map(self._packed, packed_in_package(package))

    def _packed(self, packed: Packed) -> Fact:
        has_key = packed.keys.get(self._key.slicing) == self._key.text
        return Fact(Role.PACKED, "package", packed.id, _user_queue(packed), has_key=has_key)

    def _fact(self, role: Role, place: ReportedPlace, message: Message, *, leads_back: bool = False) -> Fact:
        """`leads_back` says that the message is work whose rules lead to the slicing."""
        key, lineage, is_error = self._key, message.lineage, message.error is not None
        has_key, holds_key = key.is_on(message), key.is_held_by(message)
        return Fact(
            role,
            place,
            message.id,
            _user_queue(message),
            lineage.parent,
            lineage.source,
            message.cause,
            " ".join(lineage.visited_queues),
            message.sent,
            lineage.parent if is_error else shipped_for(message.body),
            is_error,
            has_key,
            not has_key and key.slicing in message.keys,
            holds_key,
            request=message.correlation if place == "reply" else "",
            shows_key=holds_key or (leads_back and key.is_part_of_value(message)),
        )

    def _as_work(self, fact: Fact, message: Message) -> Fact:
        """Work that holds the key may be for others too, as a collective shipment is. Its other values tell."""
        if fact.has_key or fact.has_other_key or not fact.shows_key:
            return fact
        return fact._replace(other_values=json.dumps([*map(hash, self._key.other_values(message))]))

    def _entering(self, fact: Fact, message: Message) -> Fact:
        """The fact with the key that the message, which has yet to enter its queue, would get there."""
        return fact if fact.has_key else self._with_keys(fact, {self._key.key_in(message, message.queue)})

    def _on_its_way(self, fact: Fact, message: Message) -> Fact:
        """The fact with the key that the message would get if rules forwarded it unchanged to the slicing."""
        if fact.has_key or fact.has_other_key or not fact.shows_key:
            return fact
        queues = self._upstream.get(_user_queue(message), ())
        return self._with_keys(fact, {self._key.key_in(message, queue) for queue in queues})

    def _with_keys(self, fact: Fact, keys: set[str | None]) -> Fact:
        has_key = self._key.text in keys
        return fact._replace(has_key=has_key, has_other_key=not has_key and (fact.has_other_key or any(keys)))

    def _response(self, message: Message) -> str:
        queue = self._queues.get(message.queue)
        return (queue and queue.response) or ""


def _user_queue(message: Message | Packed) -> str:
    return message.properties.get("queue", message.queue)
