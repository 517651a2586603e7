"""Reports the failures of each request, and counts its messages that can still lead to a reply.

A request starts with a count of one. Each transaction reports its change, so the sum reaches zero when the last such
message has been processed. From then on, a failure is known to stay unanswered.
"""

import re
from collections.abc import Iterable, Sequence

from topology.formats.commands import Command, Enqueue, HistoryStep, QueueCommand, RetryCommand
from topology.formats.messages import Message
from topology.formats.plan import Plan
from topology.formats.requests import MAX_FAILURES, RequestFailure, RequestReport
from topology.messages.validator import Checked, Submission
from topology.model.application import ERRORS, Application
from workers.requests.ids import MARKS

FAILED = "DQGW0010"
_CODE = re.compile(rb"""<error\s[^>]{0,1000}?(?<=\s)code="([^"&<]{1,200})\"""")


class Tracker:
    """A tracker collects the reports of one transaction."""

    def __init__(self, application: Application, plan: Plan) -> None:
        answering = plan.answering_queues
        self._counted = frozenset(plan.placements if answering is None else answering)
        self._outboxes = frozenset(name for name, queue in application.queues.items() if queue.has_outbox)
        self._reports: dict[str, RequestReport] = {}

    def issued(self, command: Command) -> None:
        """Notes a new command."""
        self._count_command(command, 1)

    def taken(self, command: Command) -> None:
        """Notes that a task applies a command. A retry comes from an operator, so no task has counted it."""
        if not isinstance(command, RetryCommand):
            self._count_command(command, -1)
        elif (report := self._report(command.message.correlation)) and len(report.retried) < MAX_FAILURES:
            report.retried.append(command.message.retry)

    def timer_set(self, message: Message) -> None:
        self._count(message, 1)

    def timer_ended(self, message: Message) -> None:
        """Notes a timer that has fired or been cancelled."""
        self._count(message, -1)

    def take_reports(
        self, admitted: Iterable[Message] = (), redelivered: Iterable[Message] = ()
    ) -> list[RequestReport]:
        """Closes the transaction. Its deliveries count until they have been settled."""
        for message in admitted:
            if message.queue in self._outboxes:
                self._count(message, 1)
            report = self._report(message.correlation) if is_failure(message) else None
            if report and len(report.failures) < MAX_FAILURES:
                report.failures[message.id] = failure_of(message)
        for message in redelivered:
            if message.queue in self._outboxes:
                self._count(message, 1)
        reports, self._reports = self._reports, {}
        return [report for report in reports.values() if report.pending or report.failures or report.retried]

    def settled(self, queue: str, correlation: str, consequences: Sequence[Checked]) -> None:
        """Notes the end of a delivery, with the remote system's response or the error."""
        if queue in self._outboxes and queue in self._counted and (report := self._report(correlation)):
            report.pending -= 1
        for checked in consequences:
            self._count(checked.message, 1)

    def _count_command(self, command: Command, change: int) -> None:
        if isinstance(command, Enqueue):
            self._count(command.message, change)
        elif isinstance(command, QueueCommand):
            self._count(command, change)
        elif isinstance(command, HistoryStep) and command.trigger:
            self._count(command.trigger, change)

    def _count(self, work: Message | QueueCommand, change: int) -> None:
        if work.queue in self._counted and (report := self._report(work.correlation)):
            report.pending += change

    def _report(self, request: str) -> RequestReport | None:
        if not request.endswith(MARKS):
            return None
        if request not in self._reports:
            self._reports[request] = RequestReport(request)
        return self._reports[request]


def retries_among(submissions: Iterable[Submission]) -> list[RequestReport]:
    """Closes errors as soon as their retries are enqueued, so that no caller is told of them in the meantime."""
    retried = (each.message for each in submissions if isinstance(each, RetryCommand))
    return [RequestReport(m.correlation, retried=[m.retry]) for m in retried if m.correlation.endswith(MARKS)]


def is_failure(message: Message) -> bool:
    """An error in any error queue, or whatever a rule has put into `errors`."""
    return message.is_error or message.queue == ERRORS


def failure_of(message: Message) -> RequestFailure:
    match = _CODE.match(message.body)
    code = match[1].decode(errors="replace") if match else FAILED
    return RequestFailure(code, message.lineage.rule, message.lineage.source)
