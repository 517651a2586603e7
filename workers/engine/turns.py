"""A message's turn: it joins the history, its rules run, and their updates go into the line or to other tasks."""

from contextlib import suppress
from dataclasses import dataclass, field

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.xdm.shapes import Content
from topology.formats.plan import Address
from topology.formats.records import Action, Message, Progress, StateKind, ordered
from topology.messages.batches import Hop
from topology.messages.copies import copies_of, is_needed
from topology.messages.failures import Failure
from topology.messages.unseen import may_go_unseen, unseen
from topology.model.application import DYNAMIC, Rule
from topology.units import MEBIBYTE
from workers.engine.context import TaskContext
from workers.engine.crashes import REQUIRE_STEP, SUMMARY_STEP
from workers.engine.dynamic_queues import DynamicLine, DynamicQueues, go_ahead, in_effective_order, missing_queue
from workers.engine.marks import Marks, errors_in
from workers.engine.mirrors import MirrorPublisher
from workers.engine.packages import PackedHistory
from workers.engine.retention import Expiry, Requirements
from workers.engine.rules import Engine, New
from workers.requests.tracking import Tracker
from workers.store.history import History
from workers.store.retry_view import Prefixes, RetryView
from workers.store.state import PendingQueue, StateStore, TimerStore

PUNCTUATION_BYTES = 4 * MEBIBYTE
"""How much of the due timers, of the expired messages or of a destroyed queue is taken at once."""


@dataclass(slots=True)
class Output:
    """What a transaction does beside its changes to the store."""

    admitted: list[Message] = field(default_factory=list)
    redelivered: list[Message] = field(default_factory=list)
    hops: list[Hop] = field(default_factory=list)
    size: int = 0
    """Roughly the bytes of all its effects."""


class Turns:
    def __init__(
        self, host: TaskContext, address: Address, history: History, state: StateStore, progress: Progress
    ) -> None:
        application, queues = host.application, host.application.queues.values()
        self._host = host
        self._address = address
        self._history = history
        self._progress = progress
        self.output = Output()
        self.engine = Engine(host.compiled, host.validator, host.failures)
        self.line = (DynamicLine if go_ahead(application) else PendingQueue)(state, host.codec)
        self.timers = TimerStore(state, StateKind.TIMER)
        self.marks = Marks(state, host.codec)
        self.expiry = Expiry(host.compiled, history)
        self.followers = MirrorPublisher(host, address, progress.seqno)
        self.requests = Tracker(host) if host.plan.reply_queues else None
        self._requirements = Requirements(host.compiled, history)
        self._dynamic = DynamicQueues(application, state, host.codec, history)
        self._prefixes: Prefixes = {}
        self._originals = frozenset(queue.name for queue in queues if queue.copies)
        self._screened = {q.name: q for q in queues if q.original or may_go_unseen(q, host.plan.reply_queues)}
        """The queues that have no use for some messages."""
        self._dead_ends = frozenset(
            q.name for q in queues if not (q.rules or q.copies or q.kind == "echo" or q.name in history.stored)
        )
        """The queues whose messages the task only admits."""

    def take_output(self) -> Output:
        output, self.output = self.output, Output()
        return output

    def hop(self, address: Address, message: Message) -> None:
        self.output.hops.append((address, message))
        self.output.size += len(message.body)

    def process(self, message: Message, content: Content | None, now: int) -> None:
        if message.once and self.marks.is_repeated(message, now):
            return
        if self.requests:
            self.requests.taken(message)
        if message.retry and self._settles_retry(message, content, now):
            return
        if message.action:
            self._obey(message, now)
            return
        dynamic_class = None
        queue = message.queue
        if queue == DYNAMIC and not (dynamic_class := self._class_of_queue(message)):
            return
        if queue in self._screened and self._turns_away(message):
            return
        progress, output = self._progress, self.output
        seqno = progress.seqno = message.seqno = now if now > progress.seqno else progress.seqno + 1
        message.time = message.time or seqno
        output.admitted.append(message)
        output.size += len(message.body)
        if queue in self._dead_ends:
            return
        history = PackedHistory(message, self._history) if message.packed else self._history
        evaluation = Evaluation(message, history, message.time, content)
        if queue in self._originals:
            self._dispatch([New(copy, content) for copy in copies_of(message, self._host.application)], message)
        if queue in self._history.stored and (dynamic_class is None or self._dynamic.keeps_history(dynamic_class)):
            self._join_history(message, evaluation)
        if message.due is not None:
            self.timers.add(message.due, ordered(seqno), self._host.codec.encode(message))
            progress.timers += 1
        if not message.silent:
            self._react(message, evaluation, dynamic_class)

    def fire_timers(self, now: int) -> None:
        host = self._host
        for _, record in self.timers.take_due(now, PUNCTUATION_BYTES):
            self._progress.timers -= 1
            timer = host.codec.envelope(record)
            response = host.application.queues[timer.queue].response
            assert response, "an echo queue has a response queue"
            message, content = self.engine.echo(timer, response)
            if self.requests:
                self.requests.closed(timer)
                self.requests.opened(message)
            self.hop(host.router.address(message, content, self._address), message)

    def _react(self, message: Message, evaluation: Evaluation, dynamic_class: str | None) -> None:
        new, deleted = self.engine.react(message, evaluation, dynamic_class)
        if deleted:
            before = self._history.cut_bytes
            for seqno in deleted:
                self._history.remove(seqno)
            self.output.size += self._history.cut_bytes - before
        if new:
            self._dispatch(new, message)

    def _settles_retry(self, message: Message, content: Content | None, now: int) -> bool:
        """Repeats the step that failed. False for a message that was refused, whose turn is still to come."""
        rules = self._host.application.queues[message.queue].rules
        rule = next((rule for rule in rules if rule.name == message.only_rule), None)
        if self.marks.was_retried(message.retry) or (message.only_rule and not rule):
            return True  # A rule may be removed while its retry waits. Its error then stays open.
        self.marks.mark_retried(message.retry, now)
        if message.action == Action.REDELIVER:
            self.output.redelivered.append(message)
        elif rule:
            self._run_again(message, rule, content, now)
        else:
            return False
        self.output.size += len(message.body)
        return True

    def _run_again(self, trigger: Message, rule: Rule, content: Content | None, now: int) -> None:
        application, dynamic_class = self._host.application, None
        if trigger.queue == DYNAMIC and not (dynamic_class := self._class_of_queue(trigger)):
            return
        history: PackedHistory | RetryView
        if trigger.packed:
            history = PackedHistory(trigger, self._history)
        else:
            history = RetryView(self._history, application, trigger, rule, self._dynamic.class_of, self._prefixes)
        self._react(trigger, Evaluation(trigger, history, now, content), dynamic_class)

    def _obey(self, command: Message, now: int) -> None:
        """Carries out a record that is no message, and so triggers nothing."""
        before = self._history.cut_bytes
        match command.action:
            case Action.CREATE_QUEUE:
                self._dynamic.create(command.keys[DYNAMIC], command.properties["class"])
            case Action.DESTROY_QUEUE:
                if not self._dynamic.destroy(command.keys[DYNAMIC], PUNCTUATION_BYTES):
                    self._dispatch([New(command, None, goes_ahead=True)], command)
            case Action.UNMARK:
                self.marks.unmark(errors_in(command), now)
            case Action.UNMARK_EVERYWHERE:
                self.output.hops += self.followers.unmarking(errors_in(command), now)
            case _:
                self.followers.follow(command, self._history, self._progress, now)
        self.output.size += len(command.body) + self._history.cut_bytes - before

    def _class_of_queue(self, message: Message) -> str | None:
        """The class of the dynamic queue that the message enters. If there is no such queue, it becomes an error."""
        queue_class = self._dynamic.class_of(message.keys[DYNAMIC])
        if queue_class:
            message.rule_at = ""
        else:
            self._report(message, missing_queue(message))
        return queue_class

    def _turns_away(self, message: Message) -> bool:
        queue = self._screened[message.queue]
        if queue.original:
            return not is_needed(message, queue)
        if failure := unseen(message, queue):
            self._report(message, failure)
        return failure is not None

    def _join_history(self, message: Message, evaluation: Evaluation) -> None:
        history, queue = self._history, message.queue
        history.append(message)
        if queue in self.followers.fan_out:
            self.output.size += len(message.body) * self.followers.fan_out[queue]
        if queue in self.expiry.retentions:
            self.expiry.note(message)
        if queue in self._requirements.queues:
            self._enforce_requirements(message, evaluation)
        if queue in history.digested:
            if not self.engine.before_step:
                history.digest(message, evaluation)
                return
            with suppress(XQueryError):  # The rule that asks for a summary then makes it, and is blamed.
                self.engine.before_step(message, SUMMARY_STEP)
                history.digest(message, evaluation)

    def _enforce_requirements(self, message: Message, evaluation: Evaluation) -> None:
        before = self._history.cut_bytes
        try:
            if self.engine.before_step:
                self.engine.before_step(message, REQUIRE_STEP)
            failures = list(self._requirements.enforce(message, evaluation))
        except XQueryError as blame:
            failures = [(REQUIRE_STEP, blame)]
        self.output.size += self._history.cut_bytes - before
        for step, error in () if message.silent else failures:
            self._report(message, error, step)

    def _report(self, message: Message, failure: Failure, step: str = "") -> None:
        self._dispatch([New(*self._host.failures.report(message, failure, step=step))], message)

    def _dispatch(self, new: list[New], trigger: Message) -> None:
        if len(new) > 1 and DYNAMIC in self._host.application.queues:
            new = in_effective_order(new)
        router, own, line = self._host.router, self._address, self.line
        ahead: list[tuple[Message, Content | None]] = []
        for each in new:
            message = each.message
            if self.requests:
                self.requests.opened(message)
            address = router.address(message, each.content, own)
            if address != own:
                self.hop(address, message)
            elif each.goes_ahead:
                ahead += (*line.take_predecessors(message, trigger), (message, each.content))
            else:
                line.join(message, each.content)
        while ahead:
            line.jump(*ahead.pop())
