"""Sends, follows and looks up messages."""

from collections.abc import Iterator
from contextlib import closing
from operator import attrgetter

from lxml import etree

from demaq.client.interface import ApplicationClient
from demaq.operations.errors import ClosedErrors, closed_among, error_view, find_errors, origins, slice_keys
from demaq.operations.protocol import HistoryRequest, Listening, MessageView, SendRequest, SendResult, TailRequest
from dqlang.errors import Error, InvalidMessage, suggestion
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.messages.retries import failed_message
from topology.units import as_datetime

_LISTENING_SECONDS = 0.25


def send(client: ApplicationClient, request: SendRequest) -> list[SendResult]:
    """Submits the valid documents. One that is refused does not hold up the others."""
    accepted, results = [], []
    for file, body in request.documents:
        try:
            accepted.append(client.validate_file(request.queue, body, request.properties))
            results.append(SendResult(file, accepted[-1].message.id))
        except InvalidMessage as refusal:
            results.append(SendResult(file, None, str(refusal)))
    client.submit(accepted)
    return results


def tail(client: ApplicationClient, request: TailRequest) -> Iterator[MessageView | Listening]:
    for queue in request.queues:
        client.catalog.holder_of(queue)
    with closing(client.subscribe(request.queues, may_skip=True)) as subscription:
        if transient := next(iter(subscription.unobservable), None):
            raise Error(
                f"{transient} is transient, so its messages are in no topic; make it persistent to follow it on Kafka"
            )
        yield Listening()
        while True:
            arrivals = subscription.poll(_LISTENING_SECONDS)
            yield from (message_view(message, {}) for message, _ in arrivals) if arrivals else [Listening()]


def history(client: ApplicationClient, request: HistoryRequest) -> Iterator[MessageView]:
    def is_wanted(message: Message) -> bool:
        if request.failed_only and not message.is_error:
            return False
        return request.containing is None or _contains(message, request.containing)

    name = request.name
    if request.key is not None:
        found = list(filter(is_wanted, slice_with_errors(client, name, request.key)))
    elif request.failed_only:
        _holder_of(client, name)
        found = find_errors(client, lambda error: is_wanted(error) and _concerns(error, name))
    else:
        require_history(client, name)
        found = client.messages(name, condition=is_wanted)
    closed = closed_among(client, found)
    if request.failed_only:
        found = [error for error in found if error.id not in closed]
    return (message_view(message, closed) for message in found[-(request.last or len(found)) :])


def require_history(client: ApplicationClient, queue: str) -> None:
    if _holder_of(client, queue) not in client.catalog.histories:
        raise Error(f"{queue} is transient and keeps no history; `demaq tail` shows what arrives")


def _holder_of(client: ApplicationClient, queue: str) -> str:
    if queue in client.catalog.fingerprint.slicings:
        raise Error(f"{queue} is a slicing; give the key of the slice after it")
    return client.catalog.holder_of(queue)


def message_view(message: Message, closed: ClosedErrors) -> MessageView:
    return MessageView(
        id=message.id or None,
        queue=message.shown_queue,
        time=as_datetime(message.time),
        parent=message.lineage.parent or None,
        rule=message.lineage.rule or None,
        keys=slice_keys(message),
        properties=message.properties if message.id else {},
        xml=_text(message.body),
        error=error_view(message, closed) if message.is_error else None,
    )


def _contains(message: Message, text: str) -> bool:
    """An error shows a failed message that is not well-formed only in base64, so that is searched too."""
    return any(text in _text(each.body) for each in (message, failed_message(message)) if each)


def _concerns(error: Message, queue: str) -> bool:
    source = error.failed.shown_queue if error.failed else error.lineage.source
    return queue in (error.shown_queue, source)


def slice_with_errors(client: ApplicationClient, slicing: str, key: str) -> list[Message]:
    """The slice, the errors about messages with its key, and the errors that its messages have led to."""
    application, fingerprint = client.catalog.application, client.catalog.fingerprint
    if slicing in fingerprint.queues:
        queue = client.application.queues.get(slicing)
        slicings = " or ".join(queue.slicings if queue else ())
        advice = f"name its slicing {slicings}, or use" if slicings else "use"
        raise Error(f"{slicing} is a queue, which has no keys; {advice} --containing TEXT")
    if slicing not in fingerprint.slicings:
        raise Error(f"{application} has no slicing {slicing}{suggestion(slicing, fingerprint.slicings)}")
    members = {message.id: message for message in client.messages(slicing, key)}

    def is_related(error: Message) -> bool:
        return slice_keys(error.failed).get(slicing) == key or not members.keys().isdisjoint(origins(error))

    errors = {error.id: error for error in find_errors(client, is_related)}
    return sorted((members | errors).values(), key=attrgetter("seqno"))


def _text(body: bytes) -> str:
    try:
        return documents.as_text(body)
    except etree.XMLSyntaxError:  # Anyone can write to an output topic.
        return body.decode(errors="replace")
