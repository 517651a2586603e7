"""Converts the outcome of a delivery into messages: the remote system's response, or an error message."""

from collections.abc import Mapping

from dqlang.errors import InvalidMessage
from topology.formats.messages import FailedDelivery, Lineage, Message, derived_id
from topology.messages.failures import Admission, refused
from topology.messages.validator import Checked

UNDELIVERED = "DQGW0001"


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
    lineage = Lineage(parent=request.id, source=request.queue, is_answer=True)
    answer = Message(answer_id(request), response, body, labels, {}, request.cause, now, lineage)
    if refusal is None:
        try:
            return [Checked(answer, admission.validator.check(answer, trusted=False))]
        except InvalidMessage as invalid:
            refusal = invalid
    return [refused(admission, answer, refusal, f"the answer to {request.queue}")]


def answer_id(request: Message) -> str:
    return derived_id(f"{request.id} answer{request.retry}")


def undelivered(admission: Admission, request: Message, reason: str) -> list[Checked]:
    """The error for a delivery that has failed for good."""
    if request.is_silent:
        return []  # `errors` itself is outgoing, and each further error would fail too.
    declared_at = admission.application.queues[request.queue].declaration.position
    problem = InvalidMessage(UNDELIVERED, reason, declared_at)
    return [admission.failures.report_step(FailedDelivery(request), problem, label="delivery")]
