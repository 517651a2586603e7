"""Tells a reply from the other messages of a response queue, which are failures and reach no caller."""

from collections.abc import Iterable

from dqlang.ast import QueueKind
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.formats.requests import RequestFailure, RequestReport
from topology.messages.soap_faults import find_fault
from topology.model.application import ERRORS, Application
from workers.requests.events import RequestEvent, request_of
from workers.requests.ids import MARKS
from workers.requests.tracking import failure_of

PARTNER_FAULT = "DQGW0011"


def events_in(
    admitted: Iterable[Message], reports: Iterable[RequestReport], application: Application
) -> list[RequestEvent]:
    """The events of one transaction. Replies come first, or a request would seem to have ended unanswered."""
    replies = (message for message in admitted if message.queue in application.reply_queues)
    return [*(as_event(message, application) for message in replies if request_of(message).endswith(MARKS)), *reports]


def as_event(message: Message, application: Application) -> RequestEvent:
    """The message itself if it may be a reply. Otherwise, the report of a failure."""
    if message.is_error or (message.queue == ERRORS and not _answers_callers(ERRORS, application)):
        return RequestReport(request_of(message), failures={message.id: failure_of(message)})
    source = application.queues.get(message.lineage.source)
    is_response = source is not None and source.has_outbox and not message.lineage.rule
    if is_response and b"Fault" in message.body and find_fault(documents.parse(message.body)) is not None:
        return RequestReport(
            request_of(message), failures={message.id: RequestFailure(PARTNER_FAULT, "", message.lineage.source)}
        )
    return message


def _answers_callers(name: str, application: Application) -> bool:
    return any(queue.kind is QueueKind.INCOMING and queue.response == name for queue in application.queues.values())
