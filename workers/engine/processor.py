"""Processes one message: gives it a seqno, appends it to the history, and runs its rules."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from dqlang.ast import QueueKind
from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.xdm.shapes import Content
from topology.erasure.notices import is_for_another_key, is_notice, stems_from_erasure
from topology.formats.commands import Enqueue, Redeliver, Resubmit, RetryRule
from topology.formats.messages import DYNAMIC, FailedRequire, Message
from topology.formats.state import Progress, Timer
from topology.messages.copies import copies_of, is_needed
from topology.messages.retries import failed_step
from topology.messages.unconsumed import may_go_unconsumed, unconsumed_error
from topology.model.application import Rule
from workers.engine.components.dynamic_queues import DynamicQueues, missing_queue
from workers.engine.components.expiry import Expiry
from workers.engine.components.forwarder import Forwarder
from workers.engine.components.timers import Timers
from workers.engine.context import TaskContext
from workers.engine.crashes import REQUIRE_STEP, ROWS_STEP, SUMMARY_STEP
from workers.engine.effects import PendingCommand
from workers.engine.rules.packages import PackedHistory
from workers.engine.rules.requirements import Requirements
from workers.engine.rules.runner import RuleRunner
from workers.engine.views.coordinator import StepCoordinator
from workers.store.history import History
from workers.store.retry_view import Prefixes, RetryView


class MessageProcessor:
    """A message processor applies the commands that carry a message."""

    def __init__(
        self,
        context: TaskContext,
        history: History,
        progress: Progress,
        forwarder: Forwarder,
        *,
        dynamic_queues: DynamicQueues,
        timers: Timers,
        expiry: Expiry,
        fan_out: Mapping[str, int],
        steps: StepCoordinator | None,
    ) -> None:
        """`fan_out` says for each broadcast queue how many tasks get a mirror of each of its messages."""
        self._application = context.application
        self._history = history
        self._progress = progress
        self._forwarder = forwarder
        self._dynamic_queues = dynamic_queues
        self._timers = timers
        self._expiry = expiry
        self._fan_out = fan_out
        self._steps = steps
        self.rules = RuleRunner(context, history, timers.note_deletion)
        self._requirements = Requirements(context.compiled, history)
        self._prefixes: Prefixes = {}
        queues = context.application.queues.values()
        self._originals = frozenset(queue.name for queue in queues if queue.copies)
        self._filtered = {q.name: q for q in queues if q.original or may_go_unconsumed(q, context.plan.reply_queues)}
        """The queues that have no use for some messages."""
        self._dead_ends = frozenset(
            q.name for q in queues if not (q.rules or q.copies or q.kind is QueueKind.ECHO or q.name in history.stored)
        )
        """The queues whose messages the task only admits."""

    def admit(self, command: Enqueue | Resubmit, content: Content | None, now: int) -> None:
        message, forwarder, history = command.message, self._forwarder, self._history
        queue, queue_class = message.queue, None
        if queue == DYNAMIC and not (queue_class := self._dynamic_queues.class_of(message.keys[DYNAMIC])):
            forwarder.report(failed_step(command), missing_queue(message))
            return
        if queue in self._filtered:
            declared = self._filtered[queue]
            if declared.original and not is_needed(message, declared):
                return
            if not declared.original and (problem := unconsumed_error(message, declared)):
                forwarder.report(failed_step(command), problem)
                return
        progress, effects = self._progress, forwarder.effects
        seqno = progress.seqno = now if now > progress.seqno else progress.seqno + 1
        message = replace(message, seqno=seqno, time=message.time or seqno)
        if (is_from_erasure := stems_from_erasure(message)) and is_for_another_key(message):
            message = replace(message, cause=message.id)  # What stems from it is no notice either.
        effects.admitted.append(message)
        effects.size += len(message.body)
        if queue in self._dead_ends:
            return
        view = PackedHistory(message, command.package, history) if command.package else history
        evaluation = Evaluation(message, view, message.time, content)
        if queue in self._originals:
            copies = copies_of(message, self._application)
            forwarder.forward([PendingCommand(Enqueue(copy), len(copy.body), content) for copy in copies], message)
        if queue in history.stored and (queue_class is None or self._dynamic_queues.keeps_history(queue_class)):
            self._join_history(message, evaluation)
        if command.due is not None:
            self._timers.schedule(Timer(message, command.due))
        if message.error and message.error.is_secondary:
            return
        if self._steps and queue in self._steps.reader_queues:
            self._steps.show_step(evaluation)
        if outputs := self.rules.run(message, evaluation, queue_class, command.package):
            forwarder.forward(outputs, message)
        if is_from_erasure and is_notice(message):
            history.remove(seqno)

    def rule_of(self, command: RetryRule) -> Rule | None:
        """`None` if the rule has been removed while its retry was waiting."""
        return next((r for r in self._application.queues[command.queue].rules if r.name == command.rule), None)

    def retry_rule(self, command: RetryRule, rule: Rule, content: Content | None, now: int) -> None:
        trigger, class_of, queue_class = command.message, self._dynamic_queues.class_of, None
        self._forwarder.effects.size += command.size
        if (name := trigger.dynamic_queue) and not (queue_class := class_of(name)):
            self._forwarder.report(failed_step(command), missing_queue(trigger))
            return
        view: PackedHistory | RetryView
        if command.package:
            view = PackedHistory(trigger, command.package, self._history)
        else:
            view = RetryView(self._history, self._application, trigger, rule, class_of, self._prefixes)
            trigger = view.trigger
        evaluation = Evaluation(trigger, view, now, content)
        if self._steps and rule.tables_read:
            self._steps.show_step(evaluation)
        self._forwarder.forward(self.rules.run(trigger, evaluation, queue_class, command.package, rule), trigger)

    def redeliver(self, command: Redeliver) -> None:
        self._forwarder.effects.redelivered.append(command.message)
        self._forwarder.effects.size += command.size

    def _join_history(self, message: Message, evaluation: Evaluation) -> None:
        history, queue = self._history, message.queue
        history.append(message)
        if queue in self._fan_out:
            self._forwarder.effects.size += len(message.body) * self._fan_out[queue]
        if queue in self._expiry.retentions:
            self._expiry.note(message)
        if self._steps and queue in self._steps.source_queues:
            self._add_rows(self._steps, message, evaluation)
        if queue in self._requirements.queues:
            self._enforce_requirements(message, evaluation)
        if queue in history.digested:
            if not self.rules.before_step:
                history.digest(message, evaluation)
                return
            with suppress(XQueryError):  # The rule that asks for a summary then makes it, and is blamed.
                self.rules.before_step(message, SUMMARY_STEP)
                history.digest(message, evaluation)

    def _add_rows(self, steps: StepCoordinator, message: Message, evaluation: Evaluation) -> None:
        try:
            if self.rules.before_step:
                self.rules.before_step(message, ROWS_STEP)
        except XQueryError as blame:
            steps.refuse_rows(message, blame)
        else:
            steps.add_rows(message, evaluation)

    def _enforce_requirements(self, message: Message, evaluation: Evaluation) -> None:
        try:
            if self.rules.before_step:
                self.rules.before_step(message, REQUIRE_STEP)
            problems = list(self._requirements.enforce(message, evaluation))
        except XQueryError as blame:
            problems = [(REQUIRE_STEP, blame)]
        for label, problem in problems:
            if not message.is_silent:
                self._forwarder.report(FailedRequire(message), problem, label)
