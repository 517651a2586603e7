"""Finds error messages, and reads what they say."""

import logging
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Literal

from demaq.client.interface import ApplicationClient, MessageFilter
from demaq.operations.protocol import ErrorView
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.messages.dismissals import dismissal_of, marked_error
from topology.messages.failures import describe_error
from workers.engine.effects import TaskEffects

ClosedErrors = Mapping[str, Literal["retried", "dismissed"]]
_LOGGED_PER_COMMIT = 10

_log = logging.getLogger("demaq.errors")


def find_errors(client: ApplicationClient, condition: MessageFilter = lambda _: True) -> list[Message]:
    """The error messages in all error queues, oldest first."""
    found = (
        error
        for queue in client.catalog.error_queues
        for error in client.messages(queue, condition=lambda message: message.is_error and condition(message))
    )
    return sorted(found, key=attrgetter("seqno"))


def closed_among(client: ApplicationClient, messages: Iterable[Message]) -> ClosedErrors:
    """How each of the errors among the messages was closed, if it was. A retry after a dismissal counts as a retry."""
    ids = [message.id for message in messages if message.is_error]
    marks = client.retried({*ids, *map(dismissal_of, ids)}) if ids else set()
    return {id: "retried" if id in marks else "dismissed" for id in map(marked_error, marks)}


def origins(error: Message) -> tuple[str, ...]:
    """The ids that an error knows of the failed message's ancestors: its parent, and the external message."""
    return (error.failed.lineage.parent, error.cause) if error.failed and error.failed.lineage.parent else ()


def slice_keys(message: Message | None) -> dict[str, str]:
    return message.slice_keys if message else {}


def error_view(error: Message, closed: ClosedErrors) -> ErrorView:
    element = documents.parse(error.body)
    return ErrorView(
        code=element.get("code", ""),
        description=element.findtext("description", ""),
        rule=element.get("rule") or None,
        queue=element.get("queue", error.lineage.source),
        at=element.get("at") or None,
        message_id=element.get("message-id", error.lineage.parent),
        keys=slice_keys(error.failed),
        retried=closed.get(error.id) == "retried",
        dismissed=closed.get(error.id) == "dismissed",
        view=element.get("view") or None,
        relation=element.get("relation") or None,
    )


def log_errors(_: Address, effects: TaskEffects) -> None:
    """An observer that logs the first few error messages of each commit."""
    errors = [message for message in effects.admitted if message.is_error]
    for error in errors[:_LOGGED_PER_COMMIT]:
        fields = {
            "error_id": error.id,
            "message_id": error.lineage.parent,
            "queue": error.lineage.source,
            "rule": error.lineage.rule,
        }
        _log.warning("error %s: %s", error.id, describe_error(error), extra={"fields": fields})
    if len(errors) > _LOGGED_PER_COMMIT:
        _log.warning("and %d more errors; `demaq status` counts them", len(errors) - _LOGGED_PER_COMMIT)
