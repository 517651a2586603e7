"""What comes of dealing with a partner that cannot be told of a refusal: a message, or the error in its place."""

from collections.abc import Mapping

from dqlang.errors import InvalidMessage
from topology.formats.records import FailedDelivery, Lineage, Message, derived_id
from topology.messages.failures import Admission
from topology.messages.validator import Checked

UNDELIVERED = "DQGW0001"


def checked_or_error(admission: Admission, message: Message, origin: str) -> Checked:
    """The message if its queue takes it, and otherwise an error that names its `origin`."""
    try:
        return Checked(message, admission.validator.check(message, trusted=False))
    except InvalidMessage as refusal:
        return refused(admission, message, refusal, origin)


def refused(admission: Admission, message: Message, refusal: InvalidMessage, origin: str) -> Checked:
    refusal.description += f" ({origin})"
    return admission.failures.report(message, refusal)


def answered(
    admission: Admission,
    request: Message,
    body: bytes,
    properties: Mapping[str, str],
    now: int,
    refusal: InvalidMessage | None = None,
) -> list[Checked]:
    """The answer as a message for the request's response queue, if it has one, or the error that refuses it.

    `refusal` is a fault that the gateway has found already.
    """
    response = admission.application.queues[request.queue].response
    if response is None:
        return []
    labels = {**properties, "correlation": request.properties["correlation"]}
    id = derived_id(f"{request.id} answer{request.retry}")
    lineage = Lineage(parent=request.id, source=request.queue, is_answer=True)
    answer = Message(id, response, body, labels, {}, request.cause, now, lineage)
    origin = f"the answer to {request.queue}"
    return [refused(admission, answer, refusal, origin) if refusal else checked_or_error(admission, answer, origin)]


def undelivered(admission: Admission, request: Message, reason: str) -> list[Checked]:
    """The error for a delivery that has failed for good."""
    if request.is_silent:
        return []  # `errors` itself is outgoing, and each further error would fail in its turn.
    declared_at = admission.application.queues[request.queue].declaration.position
    problem = InvalidMessage(UNDELIVERED, reason, declared_at)
    return [admission.failures.report_step(FailedDelivery(request), problem, label="delivery")]
