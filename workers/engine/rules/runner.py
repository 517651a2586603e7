"""Runs the rules for one message, and turns their updates into commands."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter

from dqlang import host
from dqlang.context import Evaluation
from dqlang.errors import InvalidMessage, Position, XQueryError
from dqlang.limits import UPDATE_BYTES, too_much_output
from topology.formats.commands import CreateQueue, DestroyQueue, Enqueue
from topology.formats.messages import DYNAMIC, FailedRule, Lineage, Message, Package, derived_id
from topology.model.application import Rule
from topology.payloads.framing import pass_on_schema_id, takes_ids_from_messages
from workers.engine.context import TaskContext
from workers.engine.effects import PendingCommand, Timing
from workers.engine.rules.loops import LoopGuard
from workers.engine.rules.packages import unpack
from workers.store.history import History

BAD_QUEUE_NAME = "DQDY0003"
_MAX_QUEUE_NAME_CHARACTERS = 1000
_MAX_PARSED_OUTPUT_BYTES = 16 * 1024 * 1024
"""A larger output of one trigger does not keep its trees, which take ten times the room of their bytes."""


class RuleRunner:
    """A rule runner evaluates the rules of a trigger against one snapshot of the history."""

    def __init__(self, context: TaskContext, history: History, on_deletion: Callable[[Message], None]) -> None:
        """`on_deletion` is given each message that a rule has deleted, also a trigger that no history keeps."""
        application, compiled = context.application, context.compiled
        self._validator = context.validator
        self._failures = context.failures
        self._history = history
        self._on_deletion = on_deletion
        self._max_output_bytes = application.limits.max_output_bytes
        self._rules: Mapping[str, list[tuple[Rule, Callable[[Evaluation], Sequence[host.Update]]]]] = {
            queue.name: [(rule, compiled.code.rules[rule.name]) for rule in queue.rules]
            for queue in application.queues.values()
        }
        self._unpacked_slicings = {
            queue.name: [slicing.name for slicing in queue.declaration.unpacks]
            for queue in application.queues.values()
            if queue.declaration.unpacks
        }
        self._framed = {queue.name for queue in application.queues.values() if takes_ids_from_messages(queue)}
        self._loops = LoopGuard(application.limits)
        self.times: defaultdict[str, Timing] = defaultdict(Timing)
        self.before_step: Callable[[Message, str], None] | None = None
        """Is given the trigger and the name of a rule or another step, and may raise an error in its stead."""

    def run(
        self,
        trigger: Message,
        evaluation: Evaluation,
        queue_class: str | None,
        package: Package | None,
        only: Rule | None = None,
    ) -> list[PendingCommand]:
        """Gives the commands of all rules, or of `only` one, and then deletes the messages that they have deleted.

        A rule that fails has no effect but its error message. `queue_class` is that of the trigger's dynamic queue.
        """
        outputs: list[PendingCommand] = []
        deleted: list[host.HostMessage] = []
        for rule, body in self._rules[trigger.queue]:
            if only and rule is not only:
                continue
            if rule.slicing and rule.slicing not in trigger.keys:
                continue
            if queue_class and rule.queue_class != queue_class:
                continue
            started = perf_counter()
            outputs_before, deleted_before, bytes_before = len(outputs), len(deleted), evaluation.output_bytes
            try:
                if self.before_step:
                    self.before_step(trigger, rule.name)
                for index, update in enumerate(body(evaluation)):
                    if isinstance(update, host.EnqueueUpdate):
                        outputs.append(self._enqueue(update, trigger, rule, index, evaluation))
                    elif isinstance(update, host.DeleteUpdate):
                        deleted.append(update.message)
                    else:
                        outputs.append(_queue_command(update, trigger, rule))
            except (XQueryError, InvalidMessage) as problem:
                del outputs[outputs_before:], deleted[deleted_before:]
                evaluation.output_bytes = bytes_before
                problem.position = problem.position or rule.declaration.position
                if self._loops.should_report(problem.code, trigger):
                    error = self._failures.report_step(FailedRule(trigger, rule.name, package), problem, rule).message
                    outputs.append(PendingCommand(Enqueue(error), len(error.body)))
            timing = self.times[rule.name]
            timing.count += 1
            timing.seconds += perf_counter() - started
        if trigger.lineage.loop_count:
            self._loops.count_side_output(trigger, [output.command for output in outputs])
        for message in deleted:
            assert isinstance(message, Message), "no rule that reads a package deletes"
            self._history.remove(message.seqno)
            self._on_deletion(message)
        return outputs

    def _enqueue(
        self, update: host.EnqueueUpdate, trigger: Message, rule: Rule, index: int, evaluation: Evaluation
    ) -> PendingCommand:
        queue, rule_at, package = DYNAMIC if update.dynamic else update.queue, "", None
        message = successor(trigger, queue, update.body, rule.name, index)
        if update.properties:
            message.properties.update(update.properties)
        if queue in self._framed:
            pass_on_schema_id(trigger, message)
        if update.dynamic:
            message.properties["queue"] = message.keys[DYNAMIC] = _queue_name(update.queue, update.position)
            rule_at = rule.declaration.position.short if rule.declaration.position else ""
        if message.lineage.loop_count > trigger.lineage.loop_count:
            self._loops.admit(message, update.position)
        try:
            if update.body is trigger.body and not trigger.error:
                content = self._validator.check_forwarded(message, evaluation.content)
            else:
                content = self._validator.check(message, trusted=True)
                if evaluation.output_bytes > _MAX_PARSED_OUTPUT_BYTES:
                    content = None
            if queue in self._unpacked_slicings:
                (message, package), content = unpack(message, self._unpacked_slicings[queue]), None
        except InvalidMessage as refusal:
            raise InvalidMessage(
                refusal.code, f"{update.queue} refuses the new message: {refusal}", update.position, refusal.findings
            ) from None
        if index:  # The validator's limit on labels is enough for a single message.
            self._count_labels(message, trigger, evaluation)
        command = Enqueue(message, update.due, package, rule_at)
        return PendingCommand(command, len(message.body), content, queue in rule.queues_read)

    def _count_labels(self, message: Message, trigger: Message, evaluation: Evaluation) -> None:
        """A rule counts the bodies and properties that it makes, but knows nothing of keys and the correlation."""
        size = len(trigger.properties["correlation"]) + sum(map(len, message.keys.values()))
        if size > UPDATE_BYTES:
            evaluation.output_bytes += size
            if evaluation.output_bytes > self._max_output_bytes:
                raise too_much_output(self._max_output_bytes)


def successor(parent: Message, queue: str, body: bytes, rule: str, index: int) -> Message:
    """The message that an update makes, with its place among the rule's updates. A timer's copy has no rule."""
    id, properties = derived_id(f"{parent.id} {rule} {index}"), {"correlation": parent.properties["correlation"]}
    earlier = parent.lineage
    visited, attempt = earlier.visited_queues, earlier.attempt
    if parent.queue not in visited:  # As in `onward_visited_queues`, whose call every message is spared.
        visited += (parent.queue,)
    if attempt and rule in (attempt.rule, ""):  # The attempt ends with the rule that it retries.
        attempt = None
    lineage = Lineage(parent.id, parent.queue, rule, visited, earlier.loop_count + (queue in visited), attempt)
    return Message(id, queue, body, properties, {}, parent.cause, parent.sent, lineage)


def _queue_command(
    update: host.CreateQueueUpdate | host.DestroyQueueUpdate, trigger: Message, rule: Rule
) -> PendingCommand:
    name = _queue_name(update.name, None)
    command: CreateQueue | DestroyQueue
    if isinstance(update, host.CreateQueueUpdate):
        command = CreateQueue(name, trigger.correlation, trigger.sent, update.queue_class)
    else:
        command = DestroyQueue(name, trigger.correlation, trigger.sent)
    return PendingCommand(command, command.size, goes_ahead=rule.reads_dynamic_queues)


def _queue_name(name: str, position: Position | None) -> str:
    if not 0 < len(name) <= _MAX_QUEUE_NAME_CHARACTERS:
        raise XQueryError(BAD_QUEUE_NAME, f"a queue's name has 1 to {_MAX_QUEUE_NAME_CHARACTERS} characters", position)
    return name
