"""Reports the failures of each request, and counts its messages that can still lead to a reply.

A request starts with a count of one. Each transaction reports its change, so the sum reaches zero when the last such
message has been processed. From then on, a failure is known to stay unanswered.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from topology.formats.records import Action, Message
from topology.messages.validator import Checked
from topology.model.application import ERRORS
from workers.engine.context import TaskContext
from workers.requests.ids import MARKS

MAX_FAILURES = 100
"""How many open errors of one request are kept track of."""
FAILED = "DQGW0010"
_CODE = re.compile(rb"""<error\s[^>]{0,1000}?(?<=\s)code="([^"&<]{1,200})\"""")


class RequestFailure(NamedTuple):
    code: str
    rule: str
    queue: str
    """That of the message that failed."""


class RequestReport(msgspec.Struct, array_like=True, omit_defaults=True):
    """What one transaction has done for one request. It is stored, so fields are added at the end."""

    request: str
    pending: int = 0
    """The change in the count."""
    failures: dict[str, RequestFailure] = {}
    """The new errors, by their ids."""
    retried: list[str] = []
    """The ids of the errors that a retry has closed."""


class Tracker:
    """Collects the reports of one transaction."""

    def __init__(self, host: TaskContext) -> None:
        queues, answering = host.application.queues, host.plan.answering_queues
        self._counted = frozenset(host.plan.placements if answering is None else answering)
        self._outboxes = frozenset(name for name, queue in queues.items() if queue.has_outbox)
        self._reports: dict[str, RequestReport] = {}

    def opened(self, message: Message) -> None:
        """Notes a new message."""
        self._count(message, 1)

    def closed(self, message: Message) -> None:
        """Notes a timer that has fired."""
        self._count(message, -1)

    def taken(self, message: Message) -> None:
        """Notes that a message's turn has come. A retry comes from outside, where nobody has counted it."""
        if message.retry:
            self._retried(message)
        elif message.action < Action.MIRROR:
            self._count(message, -1)

    def take_reports(
        self, admitted: Iterable[Message] = (), redelivered: Iterable[Message] = ()
    ) -> list[RequestReport]:
        """Closes the transaction. Its timers and its deliveries count until they have fired or have been settled."""
        for message in admitted:
            if message.due is not None or message.queue in self._outboxes:
                self._count(message, 1)
            if is_failure(message) and (report := self._report(message)) and len(report.failures) < MAX_FAILURES:
                report.failures[message.id] = failure_of(message)
        for message in redelivered:
            if message.queue in self._outboxes:
                self._count(message, 1)
        reports, self._reports = self._reports, {}
        return [report for report in reports.values() if report.pending or report.failures or report.retried]

    def settled(self, queue: str, correlation: str, consequences: Sequence[Checked]) -> None:
        """Notes the end of a delivery, with the partner's answer or the error."""
        if queue in self._outboxes and queue in self._counted and correlation.endswith(MARKS):
            self._reports.setdefault(correlation, RequestReport(correlation)).pending -= 1
        for message, _ in consequences:
            self._count(message, 1)

    def _retried(self, message: Message) -> None:
        if (report := self._report(message)) and len(report.retried) < MAX_FAILURES:
            report.retried.append(message.retry)

    def _count(self, message: Message, change: int) -> None:
        if message.queue in self._counted and (report := self._report(message)):
            report.pending += change

    def _report(self, message: Message) -> RequestReport | None:
        request = message.properties.get("correlation", "")
        if not request.endswith(MARKS):
            return None
        if request not in self._reports:
            self._reports[request] = RequestReport(request)
        return self._reports[request]


def retries_among(messages: Iterable[Checked]) -> list[RequestReport]:
    """Closes errors as soon as their retries are enqueued, so that no caller is told of them in the meantime."""
    retries = ((message.properties.get("correlation", ""), message.retry) for message, _ in messages if message.retry)
    return [RequestReport(request, retried=[error]) for request, error in retries if request.endswith(MARKS)]


def is_failure(message: Message) -> bool:
    """An error in any error queue, or whatever a rule has put into `errors`."""
    return message.is_error or message.queue == ERRORS


def failure_of(message: Message) -> RequestFailure:
    match = _CODE.match(message.body)
    return RequestFailure(match[1].decode(errors="replace") if match else FAILED, message.rule, message.source)
