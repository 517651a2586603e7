"""Makes the messages that a step leads to: those of `changes of` queues, and errors."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dqlang.errors import InvalidMessage, XQueryError
from topology.formats.commands import Enqueue
from topology.formats.messages import Lineage, Message, derived_id
from workers.engine.components.forwarder import Forwarder
from workers.engine.context import TaskContext
from workers.engine.effects import PendingCommand

_FORWARDED_AT_ONCE = 100
"""A message holds its parsed tree until it has been forwarded."""


class Consequences:
    """The consequences of one step. They stem from its trigger or, if it has none, count as external messages."""

    def __init__(
        self, context: TaskContext, forwarder: Forwarder, name: str, trigger: Message | None, now: int
    ) -> None:
        """No other step of the application has the same `name`."""
        self._context = context
        self._forwarder = forwarder
        self._name = name
        self._trigger = trigger
        self._now = now
        self._count = 0

    def enqueue(self, queue: str, bodies: Iterable[bytes]) -> None:
        check, outputs = self._context.validator.check, []
        for message in self._messages(queue, bodies):
            try:
                outputs.append(PendingCommand(Enqueue(message), len(message.body), check(message, trusted=True)))
            except InvalidMessage as refusal:
                self._report(self._context.failures.report(message, refusal).message)
            if len(outputs) == _FORWARDED_AT_ONCE:
                self._forwarder.forward(outputs, message)
                outputs = []
        if outputs:
            self._forwarder.forward(outputs, message)

    def report(self, view: str, problem: XQueryError) -> None:
        """Reports a match that has failed."""
        self._report(self._error(view, problem))

    def report_failed_view(self, view: str, problem: XQueryError) -> None:
        self._forwarder.forward_error(self._error(view, problem))

    def _error(self, view: str, problem: XQueryError) -> Message:
        return self._context.failures.report_view(view, problem, next(self._messages("", [b""])))

    def _report(self, error: Message) -> None:
        """A view may lie over an error queue, so its errors are kept from looping as those of rules are."""
        if self._trigger and self._trigger.is_error:
            if self._trigger.is_silent:
                return
            assert error.error, "it is an error message"
            error = replace(error, error=replace(error.error, is_secondary=True))
        self._forwarder.forward_error(error)

    def _messages(self, queue: str, bodies: Iterable[bytes]) -> Iterator[Message]:
        if parent := self._trigger:
            visited = parent.onward_visited_queues()
            lineage = Lineage(parent.id, parent.queue, "", visited, parent.lineage.loop_count + (queue in visited))
            correlation, cause, sent = parent.correlation, parent.cause, parent.sent
        else:
            correlation = cause = derived_id(self._name)
            lineage, sent = Lineage(), self._now
        for body in bodies:
            self._count += 1
            id = derived_id(f"{self._name} {self._count}")
            yield Message(id, queue, body, {"correlation": correlation}, {}, cause, sent, lineage)
