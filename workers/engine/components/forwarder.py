"""Sends new commands to the task's own pending queue, or to the inboxes of other tasks."""

from collections.abc import Sequence

from topology.formats.commands import Command, Enqueue
from topology.formats.messages import FailedStep, Message
from topology.formats.plan import Address
from topology.formats.state import Progress
from topology.messages.batches import batched
from topology.messages.failures import Problem
from workers.engine.components.base import Component
from workers.engine.components.dynamic_queues import in_effective_order
from workers.engine.components.pending import PendingQueue
from workers.engine.context import TaskContext
from workers.engine.effects import PendingCommand, TaskEffects
from workers.requests.tracking import Tracker


class Forwarder(Component):
    """A forwarder routes what a task produces, and collects the effects of the open transaction."""

    def __init__(self, context: TaskContext, address: Address, pending: PendingQueue, progress: Progress) -> None:
        self._router = context.router
        self._failures = context.failures
        self._has_dynamic_queues = context.application.has_dynamic_queues
        self._address = address
        self._pending = pending
        self._progress = progress
        self.effects = TaskEffects()
        self.outgoing: list[tuple[Address, Command]] = []
        """What the command that is being applied has for other tasks, until `send_batches`."""
        self.requests = Tracker(context.application, context.plan) if context.plan.reply_queues else None

    def forward(self, outputs: list[PendingCommand], trigger: Message) -> None:
        if self._has_dynamic_queues and len(outputs) > 1:
            outputs = in_effective_order(outputs)
        router, own, pending = self._router, self._address, self._pending
        ahead: list[PendingCommand] = []
        address: Address | None
        for output in outputs:
            command = output.command
            if self.requests:
                self.requests.issued(command)
            if not isinstance(command, Enqueue):
                address, _ = router.route(command, own)
            elif not (address := router.fixed.get(command.message.queue)):
                address = router.address(command.message, output.content, own)
            if address != own:
                self.outgoing.append((address, command))
                self.effects.size += output.size
            elif output.goes_ahead:
                ahead += (*pending.take_predecessors(command, trigger), output)
            else:
                pending.append(output)
        while ahead:
            pending.prepend(ahead.pop())

    def report(self, step: FailedStep, problem: Problem, label: str = "") -> None:
        """Forwards the error message for a failure that is no rule's."""
        self.forward_error(self._failures.report_step(step, problem, label=label).message)

    def forward_error(self, error: Message) -> None:
        self.forward([PendingCommand(Enqueue(error), len(error.body))], error)

    def resume(self, command: Command) -> None:
        """Has a command that is not finished go on before any other, perhaps in the next transaction."""
        if self.requests:
            self.requests.issued(command)
        self._pending.prepend(PendingCommand(command, command.size))

    def send(self, address: Address, command: Command) -> None:
        """Sends a command to the tail of an inbox, which may be the task's own. It is part of no batch."""
        self.effects.hops.append((address, command))
        self.effects.size += command.size

    def send_first(self, address: Address, commands: Sequence[Command]) -> None:
        """Puts commands for another task before all that is `outgoing`."""
        for command in commands:
            if self.requests:
                self.requests.issued(command)
            self.effects.size += command.size
        self.outgoing[:0] = [(address, command) for command in commands]

    def send_batches(self) -> None:
        """Sends what is `outgoing`, as one batch for each task."""
        if len(self.outgoing) == 1:
            self.effects.hops += self.outgoing
        else:
            self.effects.hops += batched(self.outgoing, f"{self._address}@{self._progress.seqno}")
        self.outgoing.clear()

    def flush(self, effects: TaskEffects) -> None:
        if self.requests:
            effects.reports = self.requests.take_reports(effects.admitted, effects.redelivered)
        self.effects = TaskEffects()
