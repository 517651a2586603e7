"""Error messages: the XML that stands for a failure, and the error queue that it goes to."""

import base64
import json
from typing import Protocol

from lxml import etree
from msgspec.structs import replace

from dqlang.errors import InvalidMessage, XQueryError
from dqlang.xdm import documents
from dqlang.xdm.characters import NOT_XML_CHARACTER
from dqlang.xdm.markup import escape_text
from topology.formats.messages import ErrorDetails, FailedEnqueue, FailedStep, Lineage, Message, derived_id
from topology.messages.retries import remembered
from topology.messages.validator import Checked, Validator
from topology.model.application import ERRORS, Application, Rule
from topology.model.graph import error_queue

_MAX_DESCRIPTION_CHARACTERS = 10_000
_EXCERPT_BYTES = 2000
_WRAPPING_DEPTH = 2
"""The levels that an error adds around a message. The failed message may be an error itself."""

Problem = XQueryError | InvalidMessage


class Failures:
    """Converts a failure into an error message, which is ready for its error queue."""

    def __init__(self, application: Application, validator: Validator) -> None:
        self._application = application
        self._validator = validator

    def report(self, refused: Message, problem: Problem) -> Checked:
        """The error about a message that its queue has refused."""
        raw_type = problem.raw_type if isinstance(problem, InvalidMessage) else None
        return self.report_step(FailedEnqueue(refused, raw_type=raw_type), problem)

    def report_step(self, step: FailedStep, problem: Problem, rule: Rule | None = None, label: str = "") -> Checked:
        """The error about any step. `rule` is the rule that failed; `label` tells apart a message's other failures."""
        failed = step.message
        attempt = failed.lineage.attempt
        retry = failed.retry or (attempt.error if attempt else "")
        body = self._body(step, problem, rule.name if rule else "")
        kept = remembered(step, body, self._application.limits.max_error_bytes)
        return Checked(self._error_about(failed, body, kept, rule, label + retry), None)

    def report_relation(self, relation: str, problem: XQueryError, message: Message, label: str) -> Message:
        """The error about a row that a message should have given. The message is in the history, and so not in here."""
        attributes = {"relation": relation, "queue": message.queue, "message-id": message.id}
        return self._error_about(message, _error_element(problem, attributes), None, None, f"{relation} {label}")

    def report_view(self, view: str, problem: XQueryError, blank: Message) -> Message:
        """The error about a view or one of its matches. It takes its id and its lineage from `blank`."""
        body = _error_element(problem, {"view": view})
        return self._with_keys(replace(blank, queue=ERRORS, body=body, error=ErrorDetails(None)))

    def _error_about(
        self, failed: Message, body: bytes, step: FailedStep | None, rule: Rule | None, label: str
    ) -> Message:
        name = rule.name if rule else ""
        error = Message(
            id=derived_id(f"{failed.id} {name} error {label}"),
            queue=ERRORS if failed.is_error else error_queue(self._application.queues[failed.queue], rule),
            body=body,
            properties={"correlation": failed.properties["correlation"][:1000]},
            keys={},
            cause=failed.cause,
            sent=failed.sent,
            lineage=Lineage(failed.id, failed.queue, name, failed.onward_visited_queues(), failed.lineage.loop_count),
            error=ErrorDetails(step, is_secondary=failed.is_error),
        )
        return self._with_keys(error)

    def _with_keys(self, error: Message) -> Message:
        try:
            self._validator.assign_keys(error)
        except InvalidMessage:
            # Not finding a key for an error is an error met while handling one.
            return replace(error, queue=ERRORS, keys={}, error=ErrorDetails(error.failed_step, is_secondary=True))
        return error

    def _body(self, step: FailedStep, problem: Problem, rule: str) -> bytes:
        failed, sender_at = step.message, step.rule_at if isinstance(step, FailedEnqueue) else ""
        queue = failed.properties.get("queue", failed.queue)
        error = _error_element(problem, {"rule": rule, "queue": queue, "at": sender_at, "message-id": failed.id})
        # Joined as text, since moving the failed message into this tree would drop prefixes that only values use.
        is_raw = isinstance(step, FailedEnqueue) and step.raw_type is not None
        excerpt = _excerpt(failed.body) if is_raw else b""
        return error.removesuffix(b"</error>") + excerpt + self._content(failed, is_raw=is_raw) + b"</error>"

    def _content(self, failed: Message, *, is_raw: bool) -> bytes:
        limits = self._application.limits
        room = limits.max_error_bytes - 16 * _MAX_DESCRIPTION_CHARACTERS
        too_deep = "/*" * (limits.max_message_depth + _WRAPPING_DEPTH + 1)
        if len(failed.body) <= room and not is_raw:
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


def _excerpt(payload: bytes) -> bytes:
    """The start of a payload for people to read, since the error holds the whole only in base64."""
    text = payload[:_EXCERPT_BYTES].decode(json.detect_encoding(payload), "replace")
    return b"<excerpt>%b</excerpt>" % escape_text(printable(text)).encode()


def _error_element(problem: Problem, attributes: dict[str, str]) -> bytes:
    attributes = {"code": problem.code, **attributes} | ({"at": problem.position.short} if problem.position else {})
    error = etree.Element("error", {name: printable(value) for name, value in attributes.items()})
    etree.SubElement(error, "description").text = printable(problem.description[:_MAX_DESCRIPTION_CHARACTERS])
    if isinstance(problem, InvalidMessage):
        error.extend(finding.element() for finding in problem.findings)
    return etree.tostring(error, encoding="utf-8")


class Admission(Protocol):
    """An admission turns input into a checked message or its error. A task's context is one, and so is a client."""

    @property
    def application(self) -> Application: ...

    @property
    def validator(self) -> Validator: ...

    @property
    def failures(self) -> Failures: ...


def refused(admission: Admission, message: Message, refusal: InvalidMessage, origin: str) -> Checked:
    """The error about a message whose sender cannot be told of the refusal. It names the message's `origin`."""
    refusal.description += f" ({origin})"
    return admission.failures.report(message, refusal)


def printable(text: str) -> str:
    """The text with a replacement for each character that XML cannot hold."""
    return NOT_XML_CHARACTER.sub("\ufffd", text)


def describe_error(message: Message) -> str:
    """An error message in one line, for logs."""
    error = documents.parse(message.body)
    kind = next(filter(error.get, ("rule", "view", "relation")), "queue")
    where = f"{kind} {error.get(kind)}"
    at = f" at {error.get('at')}" if error.get("at") else ""
    return f"{error.get('code')} from {where}{at}: {' '.join((error.findtext('description') or '').split())[:300]}"
