"""How an error message remembers the message that failed, and the message that makes up for the failure."""

import base64
from itertools import takewhile

from msgspec.structs import replace

from dqlang.errors import Error
from topology.formats.records import Action, Attempt, Message
from topology.messages.copies import copy_for
from topology.messages.unseen import may_go_unseen, unseen
from topology.messages.validator import Checked, Validator
from topology.model.application import DYNAMIC, Application, Queue, Rule
from topology.model.compiled import CompiledApplication

DELIVERY = "delivery"
"""The step at which a message fails when its partner does not take it."""


class NotRetriable(Error):
    """Nothing can be run again for an error."""


def remember(error: Message, failed: Message, rule: str, step: str, room: int) -> None:
    """Attaches `failed` to its error, set up to repeat the rule or the step that failed.

    The error's text holds the element but not its original bytes, which are kept too if both fit into `room`.
    """
    error.failed = kept = replace(failed, retry=error.id, only_rule=rule or failed.only_rule, once=False, failed=None)
    if step == DELIVERY:
        kept.action = Action.REDELIVER
    elif step:
        kept.retry = ""
    if len(error.body) + len(failed.body) > room or _embedded_body(error) == failed.body:
        kept.body = b""


def failed_message(error: Message) -> Message | None:
    """The message that an error is about. Its body is empty if it was too large to keep."""
    failed = error.failed
    return failed and replace(failed, body=failed.body or _embedded_body(error))


def retry_of(error: Message, compiled: CompiledApplication, validator: Validator, now: int) -> Checked:
    """The message that makes up for `error`. Raises `NotRetriable`, or `InvalidMessage` if it is still refused."""
    message = failed_message(error)
    if message is None:
        raise NotRetriable("it is not an error message")
    if not message.retry:
        raise NotRetriable("`require` failed, which runs again with the slice's next message")
    if not message.body:
        raise NotRetriable("the failed message was empty, or too large to keep")
    message.sent = now
    if message.only_rule and message.action == Action.ENQUEUE:
        return Checked(_for_its_rule(message, compiled.application, validator), None)
    queue = _queue_named(message.queue, compiled.application)
    if message.action == Action.REDELIVER and not queue.has_outbox:
        raise NotRetriable(f"{queue.name} has no partner any more")
    if queue.original or message.packed is not None:
        return Checked(message, None)  # Its keys were computed for another queue.
    # The application may have changed since, and with it the keys that decide which task holds the message.
    message.keys = message.dynamic_key()
    if message.seqno:
        validator.assign_keys(message)
        return Checked(message, None)
    content = validator.check(message, trusted=False)
    if may_go_unseen(queue, compiled.application.reply_queues) and (failure := unseen(message, queue)):
        raise failure
    return Checked(message, content)


def _for_its_rule(failed: Message, application: Application, validator: Validator) -> Message:
    """The message for the queue on which its rule starts today, whichever rewrites were applied then or are now."""
    rule, original = failed.only_rule, _as_enqueued(failed)
    home = _queue_named(original.queue, application)
    for queue in (home, *(application.queues[name] for name in home.copies)):
        for first in queue.rules:
            packed_rule = _packed_rule(first, application)
            if rule in (first.name, packed_rule):
                validator.assign_keys(original)
                message = original if queue is home else copy_for(original, queue)
                attempt = Attempt(failed.retry, packed_rule) if packed_rule else failed.attempt
                return replace(message, seqno=failed.seqno, retry=failed.retry, only_rule=first.name, attempt=attempt)
    packages = application.queues.get(failed.queue) if failed.packed is not None else None
    if packages and any(found.name == rule for found in packages.rules):
        return failed  # The application's own rules made the package, and they have had their turn.
    raise NotRetriable(f"{home.name} has no rule {rule} any more")


def _as_enqueued(failed: Message) -> Message:
    """The original of a copy or of an unpacked message, and any other message itself, without its slice keys."""
    message = replace(failed, keys=failed.dynamic_key(), left=(), packed=None, properties=dict(failed.properties))
    if failed.queue != DYNAMIC and "queue" in message.properties:
        message.queue = message.properties.pop("queue")
        message.visited_queues = tuple(takewhile(message.queue.__ne__, failed.visited_queues))
    return message


def _packed_rule(first: Rule, application: Application) -> str | None:
    """The rule for which `pack` or `ship` has generated this one, which makes or begins its packages."""
    for queue in application.queues.values():
        for rule in queue.rules if queue.declaration.unpacks else ():
            is_generated = all(name.startswith(f"{rule.name}-") for name in (queue.name, *first.queues_fed))
            if is_generated and first.name.rstrip("_") in (f"{rule.name}-pack", f"{rule.name}-fork"):
                return rule.name
    return None


def _queue_named(name: str, application: Application) -> Queue:
    if name not in application.queues:
        raise NotRetriable(f"there is no queue {name} any more")
    return application.queues[name]


def _embedded_body(error: Message) -> bytes:
    """`<` is escaped in all that stands before the `message` element, so the first match is its tag."""
    start_tag, _, content = error.body[error.body.index(b"<message") :].partition(b">")
    content = content.removesuffix(b"</error>").removesuffix(b"</message>")
    return base64.b64decode(content) if b"base64" in start_tag else content
