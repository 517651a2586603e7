"""Passes each request to its operation."""

from collections.abc import Generator

from demaq.client.interface import ApplicationClient
from demaq.erasure.report import EraseRequest
from demaq.erasure.rounds import erase
from demaq.operations import messages, tables
from demaq.operations.dismiss import dismiss
from demaq.operations.export import export
from demaq.operations.protocol import (
    ChangeRequest,
    DismissRequest,
    ExportRequest,
    FormatRequest,
    FormatResult,
    HistoryRequest,
    OperationRequest,
    OperationResult,
    RetryRequest,
    RowsRequest,
    SendRequest,
    StatusRequest,
    TailRequest,
    TraceRequest,
)
from demaq.operations.retry import retry
from demaq.operations.status import status
from demaq.operations.trace import trace


def perform(client: ApplicationClient, request: OperationRequest) -> Generator[OperationResult, None, None]:
    match request:
        case SendRequest():
            yield from messages.send(client, request)
        case FormatRequest():
            yield FormatResult(client.formats(request.queue).messages.extension)
        case TailRequest():
            yield from messages.tail(client, request)
        case HistoryRequest():
            yield from messages.history(client, request)
        case TraceRequest():
            yield from trace(client, request)
        case RetryRequest():
            yield from retry(client, request)
        case DismissRequest():
            yield from dismiss(client, request)
        case ExportRequest():
            yield from export(client, request)
        case StatusRequest():
            yield status(client)
        case RowsRequest():
            yield from tables.rows(client, request)
        case ChangeRequest():
            yield tables.change(client, request)
        case EraseRequest():
            yield erase(client, request)
