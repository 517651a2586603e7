"""Runs the rules for one message. Deterministic, and without I/O: it only says what should happen."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter

from msgspec import Struct

from dqlang import host
from dqlang.context import Evaluation
from dqlang.errors import InvalidMessage, Position, XQueryError
from dqlang.limits import UPDATE_BYTES, too_much_output
from dqlang.xdm.shapes import Content
from topology.formats.records import Action, Message, derived_id
from topology.messages.failures import Failures
from topology.messages.validator import Checked, Validator
from topology.model.application import DYNAMIC, Rule
from topology.model.compiled import CompiledApplication
from workers.engine.loops import Loops
from workers.engine.packages import unpack

BAD_QUEUE_NAME = "DQDY0003"
_MAX_QUEUE_NAME_CHARACTERS = 1000
_MAX_PARSED_OUTPUT_BYTES = 16 * 1024 * 1024
"""A larger output of one trigger does not keep its trees, which take ten times the room of their bytes."""


class New(Struct, gc=False):
    message: Message
    content: Content | None
    goes_ahead: bool = False


Outcome = tuple[list[New], list[int]]
"""The updates of all rules of one trigger: the new messages, and the seqnos of the deleted ones."""


class Tally:
    """How often something ran, and for how long."""

    __slots__ = ("count", "seconds")

    def __init__(self) -> None:
        self.count = 0
        self.seconds = 0.0


class Engine:
    def __init__(self, compiled: CompiledApplication, validator: Validator, failures: Failures) -> None:
        application = compiled.application
        self._validator = validator
        self._failures = failures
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
        self._loops = Loops(application.limits)
        self.rule_times: defaultdict[str, Tally] = defaultdict(Tally)
        self.before_step: Callable[[Message, str], None] | None = None
        """Is given the trigger and the name of a rule or another step, and may raise an error in its stead."""

    def react(self, trigger: Message, evaluation: Evaluation, dynamic_class: str | None = None) -> Outcome:
        """`dynamic_class` is the class of the trigger's queue, if that is dynamic."""
        new: list[New] = []
        deleted: list[int] = []
        for rule, body in self._rules[trigger.queue]:
            if trigger.only_rule and rule.name != trigger.only_rule:
                continue
            if rule.slicing and rule.slicing not in trigger.keys:
                continue
            if dynamic_class and rule.queue_class != dynamic_class:
                continue
            started = perf_counter()
            new_before, deleted_before, bytes_before = len(new), len(deleted), evaluation.output_bytes
            try:
                if self.before_step:
                    self.before_step(trigger, rule.name)
                for index, update in enumerate(body(evaluation)):
                    if isinstance(update, host.Enqueue):
                        new.append(self._enqueued(update, trigger, rule, index, evaluation))
                    elif isinstance(update, host.Delete):
                        deleted.append(update.message.seqno)
                    else:
                        new.append(self._queue_change(update, trigger, rule, index))
            except (XQueryError, InvalidMessage) as failure:
                del new[new_before:], deleted[deleted_before:]
                evaluation.output_bytes = bytes_before
                failure.position = failure.position or rule.declaration.position
                if self._loops.is_news(failure.code, trigger):
                    new.append(New(*self._failures.report(trigger, failure, rule)))
            tally = self.rule_times[rule.name]
            tally.count += 1
            tally.seconds += perf_counter() - started
        if trigger.loop_count:
            self._loops.count_side_output(trigger, [each.message for each in new])
        return new, deleted

    def echo(self, timer: Message, response: str) -> Checked:
        """The copy that a due timer sends to its response queue, or the error that it causes there."""
        assert timer.due is not None
        copy = successor(timer, response, timer.body, "", 0)
        copy.properties.update(timer.properties)
        if timer.due > timer.time:  # A chain that waits on its way is a schedule, not a runaway.
            copy.visited_queues, copy.loop_count, copy.sent = (), 0, timer.due
        try:
            return Checked(copy, self._validator.check(copy, trusted=True))
        except InvalidMessage as refusal:
            return self._failures.report(copy, refusal)

    def _enqueued(self, update: host.Enqueue, trigger: Message, rule: Rule, index: int, evaluation: Evaluation) -> New:
        queue = DYNAMIC if update.dynamic else update.queue
        message = successor(trigger, queue, update.body, rule.name, index)
        if update.properties:
            message.properties.update(update.properties)
            message.due = update.due
        if update.dynamic:
            _name_dynamic_queue(message, update.queue, update.position)
            message.rule_at = rule.declaration.position.short if rule.declaration.position else ""
        if trigger.attempt and rule.name != trigger.attempt.rule:
            message.attempt = trigger.attempt
        if message.loop_count > trigger.loop_count:
            self._loops.admit(message, update.position)
        try:
            if update.body is trigger.body and not trigger.is_error:
                content = self._validator.check_forwarded(message, evaluation.content)
            else:
                content = self._validator.check(message, trusted=True)
                if evaluation.output_bytes > _MAX_PARSED_OUTPUT_BYTES:
                    content = None
            if queue in self._unpacked_slicings:
                unpack(message, self._unpacked_slicings[queue])
                content = None
        except InvalidMessage as refusal:
            raise InvalidMessage(
                refusal.code, f"{update.queue} refuses the new message: {refusal}", update.position
            ) from None
        if index:  # The validator's limit on labels is enough for a single message.
            self._count_labels(message, trigger, evaluation)
        return New(message, content, queue in rule.queues_read)

    def _queue_change(
        self, update: host.CreateQueue | host.DestroyQueue, trigger: Message, rule: Rule, index: int
    ) -> New:
        message = successor(trigger, DYNAMIC, b"", rule.name, index)
        _name_dynamic_queue(message, update.name, None)
        if isinstance(update, host.DestroyQueue):
            message.action = Action.DESTROY_QUEUE
        else:
            message.action, message.properties["class"] = Action.CREATE_QUEUE, update.queue_class
        return New(message, None, DYNAMIC in rule.queues_read)

    def _count_labels(self, message: Message, trigger: Message, evaluation: Evaluation) -> None:
        """A rule counts the bodies and properties that it makes, but knows nothing of keys and the correlation."""
        size = len(trigger.properties["correlation"]) + sum(map(len, message.keys.values()))
        if size > UPDATE_BYTES:
            evaluation.output_bytes += size
            if evaluation.output_bytes > self._max_output_bytes:
                raise too_much_output(self._max_output_bytes)


def successor(parent: Message, queue: str, body: bytes, rule: str, index: int) -> Message:
    """The message that an update makes, with its place among the rule's updates. A timer's copy has no rule."""
    id, labels = derived_id(f"{parent.id} {rule} {index}"), {"correlation": parent.properties["correlation"]}
    trail = parent.onward_visited_queues()
    loop_count = parent.loop_count + (queue in trail)
    return Message(
        id, queue, body, labels, {}, parent.cause, parent.sent, 0, 0, parent.id, parent.queue, rule, trail, loop_count
    )


def _name_dynamic_queue(message: Message, name: str, position: Position | None) -> None:
    if not 0 < len(name) <= _MAX_QUEUE_NAME_CHARACTERS:
        raise XQueryError(BAD_QUEUE_NAME, f"a queue's name has 1 to {_MAX_QUEUE_NAME_CHARACTERS} characters", position)
    message.properties["queue"] = message.keys[DYNAMIC] = name
