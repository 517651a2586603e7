"""How an error message remembers the step that failed, and the command that repeats that step."""

import base64
from itertools import takewhile
from typing import assert_never

from msgspec.structs import replace

from dqlang.ast import QueueKind
from dqlang.errors import Error
from topology.formats.commands import Enqueue, EnqueueOnce, Redeliver, Resubmit, RetryCommand, RetryRule
from topology.formats.messages import (
    Attempt,
    FailedDelivery,
    FailedEnqueue,
    FailedRequire,
    FailedRule,
    FailedStep,
    Message,
)
from topology.messages.attachments import as_attachment
from topology.messages.copies import copy_for
from topology.messages.unconsumed import may_go_unconsumed, unconsumed_error
from topology.messages.validator import Validator
from topology.model.application import Application, Queue, Rule
from topology.model.compiled import CompiledApplication


class NotRetriable(Error):
    """Nothing can be run again for an error."""


def failed_step(command: Enqueue | EnqueueOnce | RetryCommand) -> FailedStep:
    """The step that has failed if a task cannot apply the command."""
    match command:
        case Enqueue() | Resubmit():
            return FailedEnqueue(command.message, command.due, command.package, command.rule_at)
        case EnqueueOnce():
            return FailedEnqueue(command.message)
        case RetryRule():
            return FailedRule(command.message, command.rule, command.package)
        case Redeliver():
            return FailedDelivery(command.message)
        case _:
            assert_never(command)


def remembered(step: FailedStep, error_body: bytes, room: int) -> FailedStep:
    """The step as its error keeps it.

    The error's text holds the failed element but not its original bytes, which are kept too if both fit into `room`.
    """
    failed = step.message
    keeps_body = len(error_body) + len(failed.body) <= room and _embedded_body(error_body) != failed.body
    details = failed.error and failed.error.without_step()
    return replace(step, message=replace(failed, body=failed.body if keeps_body else b"", error=details))


def failed_message(error: Message) -> Message | None:
    """The message that an error is about. Its body is empty if it was too large to keep."""
    failed = error.failed
    return failed and replace(failed, body=failed.body or _embedded_body(error.body))


def with_failed_message(error: Message, failed: Message) -> Message:
    """The error with another form of the message that it is about."""
    assert error.failed_step, "it remembers a step"
    return with_failed_step(error, replace(error.failed_step, message=failed))


def with_failed_step(error: Message, step: FailedStep) -> Message:
    assert error.error, "it is an error"
    return replace(error, error=replace(error.error, step=step))


def retry_of(error: Message, compiled: CompiledApplication, validator: Validator, now: int) -> RetryCommand:
    """The command that makes up for `error`. Raises `NotRetriable`, or `InvalidMessage` if it is still refused."""
    step, failed = error.failed_step, failed_message(error)
    if step is None or failed is None:
        raise NotRetriable("it is not an error message")
    if isinstance(step, FailedRequire):
        raise NotRetriable("`require` failed, which runs again with the slice's next message")
    if not failed.body:
        raise NotRetriable("the failed message was empty, or too large to keep")
    message, application = replace(failed, sent=now, retry=error.id), compiled.application
    match step:
        case FailedRule():
            return _rule_retry(replace(step, message=message), application, validator)
        case FailedDelivery():
            return _redelivery(message, application, validator)
        case FailedEnqueue():
            message = as_attachment(error, message, application.queues.get(message.queue))
            return _resubmission(replace(step, message=message), application, validator)
        case _:
            assert_never(step)


def _redelivery(failed: Message, application: Application, validator: Validator) -> Redeliver:
    queue = queue_named(failed.queue, application)
    if not (queue.has_outbox or (queue.has_plain_topic and queue.kind is QueueKind.OUTGOING)):
        raise NotRetriable(f"{queue.name} has no partner any more")
    # The application may have changed since, and with it the keys that decide which task holds the message.
    validator.assign_keys(message := replace(failed, keys=failed.dynamic_key()))
    return Redeliver(message)


def _resubmission(step: FailedEnqueue, application: Application, validator: Validator) -> Resubmit:
    assert step.raw_type is None, "`decoded_again` has come first"
    message, queue = step.message, queue_named(step.message.queue, application)
    if not queue.original and step.package is None:  # The keys of those two were computed for another queue.
        validator.check(message := replace(message, keys=message.dynamic_key()), trusted=False)
        if may_go_unconsumed(queue, application.reply_queues) and (problem := unconsumed_error(message, queue)):
            raise problem
    return Resubmit(message, step.due, step.package, step.rule_at)


def _rule_retry(step: FailedRule, application: Application, validator: Validator) -> RetryRule:
    """Addresses the queue on which the rule starts today, whichever rewrites were applied then or are now."""
    failed, original = step.message, _as_enqueued(step.message)
    home = queue_named(original.queue, application)
    for queue in (home, *(application.queues[name] for name in home.copies)):
        for first in queue.rules:
            packed_rule = _packed_rule(first, application)
            if step.rule in (first.name, packed_rule):
                validator.assign_keys(original)
                message = original if queue is home else copy_for(original, queue)
                attempt = Attempt(failed.retry, packed_rule) if packed_rule else failed.lineage.attempt
                lineage = replace(message.lineage, attempt=attempt)
                return RetryRule(replace(message, seqno=failed.seqno, retry=failed.retry, lineage=lineage), first.name)
    packages = application.queues.get(failed.queue) if step.package is not None else None
    if packages and any(found.name == step.rule for found in packages.rules):
        return RetryRule(failed, step.rule, step.package)  # The application's own rules made the package.
    raise NotRetriable(f"{home.name} has no rule {step.rule} any more")


def _as_enqueued(failed: Message) -> Message:
    """The original of a copy or of an unpacked message, and any other message itself, without its slice keys."""
    message = replace(failed, keys=failed.dynamic_key(), cut_from=(), properties=dict(failed.properties))
    if failed.dynamic_queue or "queue" not in message.properties:
        return message
    queue = message.properties.pop("queue")
    visited = tuple(takewhile(queue.__ne__, failed.lineage.visited_queues))
    return replace(message, queue=queue, lineage=replace(failed.lineage, visited_queues=visited))


def _packed_rule(first: Rule, application: Application) -> str | None:
    """The rule for which `pack` or `ship` has generated this one, which makes or begins its packages."""
    for queue in application.queues.values():
        for rule in queue.rules if queue.declaration.unpacks else ():
            is_generated = all(name.startswith(f"{rule.name}-") for name in (queue.name, *first.queues_fed))
            if is_generated and first.name.rstrip("_") in (f"{rule.name}-pack", f"{rule.name}-fork"):
                return rule.name
    return None


def queue_named(name: str, application: Application) -> Queue:
    if name not in application.queues:
        raise NotRetriable(f"there is no queue {name} any more")
    return application.queues[name]


def _embedded_body(error_body: bytes) -> bytes:
    """`<` is escaped in all that stands before the `message` element, so the first match is its tag."""
    start_tag, _, content = error_body[error_body.index(b"<message") :].partition(b">")
    content = content.removesuffix(b"</error>").removesuffix(b"</message>")
    return base64.b64decode(content) if b"base64" in start_tag else content
