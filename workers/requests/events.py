"""The events of a request, from which a gateway learns what has become of it."""

from topology.formats.messages import Message
from topology.formats.requests import RequestReport

RequestEvent = Message | RequestReport
"""A message in a reply queue, or a report."""


def request_of(event: RequestEvent) -> str:
    return event.request if isinstance(event, RequestReport) else event.correlation


def erasure_report(reply: Message) -> RequestReport:
    """The report that takes the place of a kept reply."""
    return RequestReport(reply.correlation, erased=[reply.queue])
