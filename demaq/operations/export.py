"""Selects the messages to export."""

from collections.abc import Iterator
from datetime import datetime
from tempfile import TemporaryFile

from demaq.client.interface import ApplicationClient
from demaq.operations.errors import slice_keys
from demaq.operations.messages import require_history, slice_with_errors
from demaq.operations.protocol import ExportedMessage, ExportRequest
from topology.formats.messages import Message
from topology.units import as_datetime


def export(client: ApplicationClient, request: ExportRequest) -> Iterator[ExportedMessage]:
    """The messages that `demaq history` would print, oldest first. A queue's bodies wait in a file, not in memory."""

    def is_wanted(message: Message) -> bool:
        return _is_within(as_datetime(message.time), request.since, request.until)

    if request.key is not None:
        found = filter(is_wanted, slice_with_errors(client, request.name, request.key))
        yield from (_exported(message, message.body) for message in found)
        return
    require_history(client, request.name)
    with TemporaryFile(prefix="demaq-") as spool:
        places: dict[tuple[str, int], tuple[int, int]] = {}

        def spools(message: Message) -> bool:
            if wanted := is_wanted(message):
                places[message.id, message.seqno] = spool.tell(), spool.write(message.body)
            return wanted

        for message in client.messages(request.name, condition=spools, with_bodies=False):
            start, size = places[message.id, message.seqno]
            spool.seek(start)
            yield _exported(message, spool.read(size))


def _is_within(time: datetime, since: datetime | None, until: datetime | None) -> bool:
    return (since is None or since <= time) and (until is None or time < until)


def _exported(message: Message, body: bytes) -> ExportedMessage:
    return ExportedMessage(
        id=message.id,
        queue=message.shown_queue,
        time=as_datetime(message.time),
        parent=message.lineage.parent or None,
        rule=message.lineage.rule or None,
        keys=slice_keys(message),
        properties=message.properties,
        body=body,
    )
