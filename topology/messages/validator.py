"""The checks that a message passes before it is enqueued, wherever it comes from."""

import re
from collections.abc import Mapping

import msgspec
from lxml import etree

from dqlang.ast import QueueKind
from dqlang.context import Evaluation
from dqlang.errors import InvalidMessage, XQueryError
from dqlang.xdm import documents
from dqlang.xdm.shapes import Content
from topology.formats.commands import Command, Enqueue, EnqueueOnce
from topology.formats.messages import Message, new_id
from topology.model.application import no_such_queue
from topology.model.compiled import CompiledApplication
from topology.model.limits import MAX_LABEL_CHARACTERS

MALFORMED = "DQMS0001"
TOO_LARGE = "DQMS0002"
TOO_DEEP = "DQMS0003"
NOT_INCOMING = "DQMS0005"
_DECLARES_UTF_16 = re.compile(rb"<\?xml[^>]*encoding\s*=\s*.utf-16", re.IGNORECASE).match


class Checked(msgspec.Struct, frozen=True, gc=False):
    """A message that may be enqueued, with its content if the checks had to read it."""

    message: Message
    content: Content | None
    is_idempotent: bool = False
    """Its task drops it if it has lately taken a message with the same id."""

    @property
    def command(self) -> Enqueue | EnqueueOnce:
        return EnqueueOnce(self.message) if self.is_idempotent else Enqueue(self.message)

    def idempotent(self, is_idempotent: bool = True) -> "Checked":
        return Checked(self.message, self.content, is_idempotent)

    def without_content(self) -> "Checked":
        """A tree takes many times the room of its bytes, which matters for messages that wait."""
        return Checked(self.message, None, self.is_idempotent)


Submission = Checked | Command
"""What a client may send to an application."""


class Validator:
    """A validator checks a message against the limits and its queue's schemas and rule sets, and computes its keys."""

    def __init__(self, compiled: CompiledApplication) -> None:
        application = self._application = compiled.application
        self._schemas, self._rule_sets = compiled.schemas, compiled.rule_sets
        self._validated = {*self._schemas, *self._rule_sets}
        self._incoming = {name for name, queue in application.queues.items() if queue.kind is QueueKind.INCOMING}
        self._keys = {
            queue.name: [
                (slicing, compiled.code.keys[slicing, member])
                for member in (queue.name, *queue.copies)
                for slicing in application.queues[member].slicings
            ]
            for queue in application.queues.values()
        }
        self._shapes = compiled.code.shapes
        self._max_depth = application.limits.max_message_depth
        self._is_too_deep = etree.XPath(f"boolean({'/*' * (self._max_depth + 1)})")
        self.max_bytes = application.limits.max_message_bytes

    def receive(
        self, queue: str, body: bytes, now: int, properties: Mapping[str, str] | None = None, id: str | None = None
    ) -> Checked:
        """Checks an external message for an incoming queue. Raises `InvalidMessage`."""
        if queue not in self._incoming:
            raise self._not_incoming(queue)
        message = from_outside(queue, body, now, properties, id)
        return Checked(message, self.check(message, trusted=False))

    def check(self, message: Message, *, trusted: bool) -> Content | None:
        """Gives the message its slice keys, or raises `InvalidMessage`. A trusted body is known to be well-formed."""
        body = message.body
        if len(body) > self.max_bytes:
            raise self.too_large(len(body))
        if trusted and not self._has_many_tags(body):
            return self.check_forwarded(message, None)
        shapes = self._shapes[message.queue]
        if matched := shapes.match(body):
            return self.check_forwarded(message, matched)
        root = parse_message(body)
        # Only a DTD's entities can nest deeper than the tags in the bytes suggest.
        if (self._has_many_tags(body) or root.getroottree().docinfo.internalDTD is not None) and self._is_too_deep(
            root
        ):
            raise InvalidMessage(TOO_DEEP, f"the message is nested deeper than {self._max_depth} elements")
        shapes.learn(body, root)
        return self.check_forwarded(message, root)

    def too_large(self, size: int) -> InvalidMessage:
        return InvalidMessage(TOO_LARGE, f"the message has {size:,} bytes, but the limit is {self.max_bytes:,}")

    def check_forwarded(self, message: Message, content: Content | None) -> Content | None:
        """The checks that depend on the queue, for a body that has passed the others."""
        queue = message.queue
        if queue in self._validated:
            evaluation = Evaluation(message, None, message.sent, content)
            content = evaluation.root()
            if queue in self._schemas:
                self._schemas[queue].check(content, len(message.body))
            if queue in self._rule_sets:
                self._rule_sets[queue].check(evaluation)
        if self._keys[queue]:
            content = self.assign_keys(message, content)
        size = 0  # For a label or two, a loop is faster than `sum`.
        for value in message.properties.values():
            size += len(value)
        if message.keys:
            for key in message.keys.values():
                size += len(key)
        if size > MAX_LABEL_CHARACTERS:
            problem = f"the message's properties and slice keys have {size:,} characters"
            raise InvalidMessage(TOO_LARGE, f"{problem}; the limit is {MAX_LABEL_CHARACTERS:,}")
        return content

    def assign_keys(self, message: Message, content: Content | None = None) -> Content | None:
        evaluation = Evaluation(message, None, message.sent, content)
        for slicing, key_of in self._keys[message.queue]:
            try:
                key = key_of(evaluation)
            except XQueryError as error:
                problem = f"the message has no valid key for the slicing {slicing}: {error.code}: {error.description}"
                raise InvalidMessage(error.code, problem, error.position) from None
            if key is not None:
                message.keys[slicing] = key
        return evaluation.content

    def _has_many_tags(self, body: bytes) -> bool:
        return len(body) > 7 * self._max_depth and body.count(b"<") > 2 * self._max_depth

    def _not_incoming(self, name: str) -> InvalidMessage:
        queues = self._application.queues
        if name not in queues:
            problem = str(no_such_queue(self._application.name, name, queues, self._application.former_names))
        else:
            kind = queues[name].kind
            problem = f"the queue {name} is of kind {kind}; only incoming queues take messages from outside"
        return InvalidMessage(NOT_INCOMING, problem)


def from_outside(
    queue: str, body: bytes, now: int, properties: Mapping[str, str] | None = None, id: str | None = None
) -> Message:
    """The start of a chain of messages, not yet checked."""
    id = id or new_id()
    return Message(
        id, queue, body, {"correlation": id, **properties} if properties else {"correlation": id}, {}, id, now
    )


def parse_message(body: bytes) -> etree._Element:
    try:
        return documents.parse_unknown(body)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise InvalidMessage(TOO_DEEP, "the message is nested too deeply") from None
        cause = "it declares UTF-16, but its bytes are not" if _DECLARES_UTF_16(body) else error.msg
        raise InvalidMessage(MALFORMED, f"the message is not well-formed XML: {cause}") from None
