"""Answers a request."""

from collections.abc import Generator

from demaq.client.interface import ApplicationClient
from demaq.operations import messages
from demaq.operations.protocol import History, Request, Result, Retry, Send, Status, Tail, Trace
from demaq.operations.retry import retry
from demaq.operations.status import status
from demaq.operations.trace import trace


def perform(client: ApplicationClient, request: Request) -> Generator[Result, None, None]:
    match request:
        case Send():
            yield from messages.send(client, request)
        case Tail():
            yield from messages.tail(client, request)
        case History():
            yield from messages.history(client, request)
        case Trace():
            yield from trace(client, request)
        case Retry():
            yield from retry(client, request)
        case Status():
            yield status(client)
