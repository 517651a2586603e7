"""The operations: `send`, `tail`, `history`, `trace` and `status`."""

import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.options.common import AsJson, Assignments, Bootstrap, KafkaConfig, files_at, pairs
from demaq.cli.options.target import ApplicationLocator, Data, TargetPath
from demaq.cli.output.operations import report
from demaq.cli.output.terminal import echo
from demaq.operations.protocol import (
    FormatRequest,
    FormatResult,
    HistoryRequest,
    Listening,
    OperationResult,
    SendRequest,
    SendResult,
    StatusRequest,
    TailRequest,
    TraceRequest,
)
from topology.messages.failures import printable
from topology.units import MEBIBYTE

_SENT_AT_ONCE_BYTES = 64 * MEBIBYTE


def send(
    target: TargetPath,
    queue: Annotated[str, typer.Argument(metavar="QUEUE", help="An incoming queue.")],
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Files, folders or patterns; standard input if none, or -."),
    ] = None,
    properties: Annotated[
        list[str] | None, typer.Option("--property", metavar="NAME=VALUE", help="Set a property. Repeatable.")
    ] = None,
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Send messages in order, and print their ids."""
    labels = dict(pairs(properties, "--property", "NAME=VALUE"))
    if "queue" in labels:
        raise typer.BadParameter("the property queue cannot be set", param_hint="--property")
    if any(printable(text) != text for text in properties or ()):
        raise typer.BadParameter("takes UTF-8 text without control characters", param_hint="--property")
    application, refused = ApplicationLocator(target, data, bootstrap, kafka_config, assignments), False
    extension = _extension(application, queue) if any(Path(path).is_dir() for path in paths or ()) else "xml"
    files = [file for path in paths or ["-"] for file in ([None] if path == "-" else files_at(path, extension))]
    for documents in _batches(files):
        for result in application.ask(SendRequest(queue, documents, labels)):
            report(result, as_json)
            refused |= isinstance(result, SendResult) and result.id is None
    raise typer.Exit(1 if refused else 0)


def tail(
    target: TargetPath,
    queues: Annotated[list[str], typer.Argument(metavar="QUEUE")],
    count: Annotated[int | None, typer.Option(metavar="N", min=1, help="End after this many messages.")] = None,
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Print messages as they arrive, until Ctrl-C."""
    application = ApplicationLocator(target, data, bootstrap, kafka_config, assignments)
    with suppress(KeyboardInterrupt), closing(application.ask(TailRequest(queues))) as results:
        next(results)
        echo(f"following {', '.join(queues)}", err=True)
        for message in islice((result for result in results if not isinstance(result, Listening)), count):
            report(message, as_json)


def history(
    target: TargetPath,
    name: Annotated[str, typer.Argument(metavar="QUEUE|SLICING")],
    key: Annotated[str | None, typer.Argument(metavar="KEY", help="The key of the slice.")] = None,
    containing: Annotated[str | None, typer.Option(metavar="TEXT", help="Only messages whose XML holds this.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only the open errors about it.")] = False,
    last: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the newest N.")] = None,
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Print a queue's history, or a slice with the errors about its key, oldest first."""
    application = ApplicationLocator(target, data, bootstrap, kafka_config, assignments)
    if not _report_all(application.ask(HistoryRequest(name, key, containing, last, failed)), as_json):
        echo("no messages", err=True)


def trace(
    target: TargetPath,
    id: Annotated[str, typer.Argument(metavar="ID", help="A message's id, or its first 6 or more digits.")],
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Print the tree of messages and rules that led to a message and followed from it."""
    _report_all(ApplicationLocator(target, data, bootstrap, kafka_config, assignments).ask(TraceRequest(id)), as_json)


def status(
    target: TargetPath,
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Print workers, lag, timers, undelivered messages, relations and views, and open errors."""
    _report_all(ApplicationLocator(target, data, bootstrap, kafka_config, assignments).ask(StatusRequest()), as_json)


def _extension(application: ApplicationLocator, queue: str) -> str:
    [result] = application.ask(FormatRequest(queue))
    assert isinstance(result, FormatResult)
    return result.extension


def _report_all(results: Iterator[OperationResult], as_json: bool) -> int:
    count = 0
    for result in results:
        report(result, as_json)
        count += 1
    return count


def _batches(files: list[Path | None]) -> Iterator[list[tuple[str, bytes]]]:
    """`None` is standard input."""
    batch, size = [], 0
    for file in files:
        batch.append((printable(str(file)), file.read_bytes()) if file else ("-", sys.stdin.buffer.read()))
        size += len(batch[-1][1])
        if size > _SENT_AT_ONCE_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
