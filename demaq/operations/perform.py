"""Answers a request."""

from collections.abc import Generator

from demaq.operations import messages
from demaq.operations.protocol import History, Request, Result, Retry, Send, Status, Tail, Trace
from demaq.operations.retry import retry
from demaq.operations.site import Site
from demaq.operations.status import status
from demaq.operations.trace import trace


def perform(site: Site, request: Request) -> Generator[Result, None, None]:
    match request:
        case Send():
            yield from messages.send(site, request)
        case Tail():
            yield from messages.tail(site, request)
        case History():
            yield from messages.history(site, request)
        case Trace():
            yield from trace(site, request)
        case Retry():
            yield from retry(site, request)
        case Status():
            yield status(site)
