"""Takes each entry of a feed once, however often and however late the gateways offer it."""

from dqlang.errors import InvalidMessage
from topology.formats.commands import Enqueue, EnqueueEntry
from topology.formats.messages import FailedEnqueue
from topology.messages.validator import Validator
from workers.engine.components.deduplication import Deduplicator
from workers.engine.components.forwarder import Forwarder
from workers.engine.effects import PendingCommand


def take_entry(command: EnqueueEntry, validator: Validator, deduplicator: Deduplicator, forwarder: Forwarder) -> None:
    """Checks a new entry, and forwards it or its error to the task that it belongs to."""
    message = command.message
    if deduplicator.has_seen(message.id):
        return
    deduplicator.mark_seen_for_good(message.id)
    try:
        if command.omitted_bytes:
            raise validator.too_large(command.omitted_bytes)
        content = validator.check(message, trusted=False)
    except InvalidMessage as refusal:
        forwarder.report(FailedEnqueue(message.without_body() if command.omitted_bytes else message), refusal)
    else:
        forwarder.forward([PendingCommand(Enqueue(message), len(message.body), content)], message)
