"""The error message that stands for a failure."""

import base64
import re
from typing import Protocol

from lxml import etree

from dqlang.errors import InvalidMessage, XQueryError
from dqlang.xdm import documents
from topology.formats.records import Message, derived_id
from topology.messages.retries import remember
from topology.messages.validator import Checked, Validator
from topology.model.application import ERRORS, Application, Rule
from topology.model.graph import error_queue

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_MAX_DESCRIPTION_CHARACTERS = 10_000
_WRAPPING_DEPTH = 2
"""The levels that an error adds around a message. The failed message may be an error itself."""

Failure = XQueryError | InvalidMessage


class Failures:
    def __init__(self, application: Application, validator: Validator) -> None:
        self._application = application
        self._validator = validator

    def report(self, failed: Message, failure: Failure, rule: Rule | None = None, step: str = "") -> Checked:
        """The error message about `failed`, ready for its error queue.

        `step` tells apart the failures of one message that are no rule's.
        """
        name = rule.name if rule else ""
        retry = failed.retry or (failed.attempt.error if failed.attempt else "")
        error = Message(
            id=derived_id(f"{failed.id} {name} error {step}{retry}"),
            queue=ERRORS if failed.is_error else error_queue(self._application.queues[failed.queue], rule),
            body=self._body(failed, failure, name),
            properties={"correlation": failed.properties["correlation"][:1000]},
            keys={},
            cause=failed.cause,
            sent=failed.sent,
            parent=failed.id,
            source=failed.queue,
            rule=name,
            visited_queues=failed.onward_visited_queues(),
            loop_count=failed.loop_count,
            is_error=True,
            silent=failed.is_error,
        )
        remember(error, failed, name, step, self._application.limits.max_error_bytes)
        try:
            self._validator.assign_keys(error)
        except InvalidMessage:
            # Not finding a key for an error is an error met while handling one.
            error.queue, error.keys, error.silent = ERRORS, {}, True
        return Checked(error, None)

    def _body(self, failed: Message, failure: Failure, rule: str) -> bytes:
        position = failure.position.short if failure.position else failed.rule_at
        queue = failed.properties.get("queue", failed.queue)
        attributes = {"code": failure.code, "rule": rule, "queue": queue, "at": position}
        error = etree.Element("error", {name: printable(value) for name, value in attributes.items()})
        error.set("message-id", failed.id)
        etree.SubElement(error, "description").text = printable(failure.description[:_MAX_DESCRIPTION_CHARACTERS])
        # Joined as text, since moving the failed message into this tree would drop prefixes that only values use.
        return etree.tostring(error, encoding="utf-8").removesuffix(b"</error>") + self._content(failed) + b"</error>"

    def _content(self, failed: Message) -> bytes:
        limits = self._application.limits
        room = limits.max_error_bytes - 16 * _MAX_DESCRIPTION_CHARACTERS
        too_deep = "/*" * (limits.max_message_depth + _WRAPPING_DEPTH + 1)
        if len(failed.body) <= room:
            try:
                root = documents.parse_unknown(failed.body)
                content = b"<message>%b</message>" % etree.tostring(root, encoding="utf-8")
                if len(content) <= room and not root.xpath(f"boolean({too_deep})"):
                    return content
            except etree.XMLSyntaxError:
                pass
        if len(failed.body) * 4 // 3 <= room:
            return b'<message encoding="base64">%b</message>' % base64.b64encode(failed.body)
        return b'<message omitted-bytes="%d"/>' % len(failed.body)


class Admission(Protocol):
    """The means to turn outside input into a checked message or its error. A task's context and a client have them."""

    @property
    def application(self) -> Application: ...

    @property
    def validator(self) -> Validator: ...

    @property
    def failures(self) -> Failures: ...


def printable(text: str) -> str:
    """The text with a replacement for each character that XML cannot hold."""
    return _NOT_XML.sub("\ufffd", text)


def describe_error(message: Message) -> str:
    """An error message in one line, for logs."""
    error = documents.parse(message.body)
    where = f"rule {error.get('rule')}" if error.get("rule") else f"queue {error.get('queue')}"
    at = f" at {error.get('at')}" if error.get("at") else ""
    return f"{error.get('code')} from {where}{at}: {' '.join((error.findtext('description') or '').split())[:300]}"
