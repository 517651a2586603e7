"""The commands for relations and views: `rows` and `change`."""

import sys
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.options.common import AsJson, Assignments, Bootstrap, KafkaConfig, pairs
from demaq.cli.options.target import ApplicationLocator, Data, TargetPath
from demaq.cli.output.operations import report
from demaq.cli.output.rows import RowsFormat, printer_for
from demaq.cli.output.terminal import echo
from demaq.client.row_files.options import DateOrder, DecimalMark, FileOptions
from demaq.operations.protocol import ChangeRequest, RowsDocument, RowsHeading, RowsPortion, RowsRequest
from dqlang.errors import Error
from topology.messages.failures import printable
from topology.units import MEBIBYTE

_MAX_FILE_BYTES = 256 * MEBIBYTE
"""The limit on the files of one batch. No application can raise `qs:max-message-bytes` beyond it."""
_STANDARD_INPUT = "-"


def rows(
    target: TargetPath,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A relation or a view.")],
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Only the rows with this value. Repeatable.")
    ] = None,
    format: Annotated[RowsFormat, typer.Option(help="json is one object a line.")] = RowsFormat.TABLE,
    watch: Annotated[bool, typer.Option("--watch", help="Then print each change, until Ctrl-C.")] = False,
    stale: Annotated[bool, typer.Option("--stale", help="Do not wait for the latest changes.")] = False,
    at_least: Annotated[str | None, typer.Option(metavar="VERSION", help="Wait for this version.")] = None,
    show_version: Annotated[
        bool, typer.Option("--show-version", help="Print the version of the rows on standard error.")
    ] = False,
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
) -> None:
    """Print the rows of a relation or a view, sorted by their columns."""
    conditions = dict(pairs(where, "--where", "COLUMN=VALUE"))
    if len(conditions) < len(where or ()):
        raise typer.BadParameter("names a column twice, but a row has to meet all conditions", param_hint="--where")
    _require_text(name, at_least, *(where or ()))
    application = ApplicationLocator(target, data, bootstrap, kafka_config, assignments)
    request = RowsRequest(name, conditions, stale, at_least, watch)
    with suppress(KeyboardInterrupt) if watch else nullcontext(), closing(application.ask(request)) as results:
        heading = next(results)
        assert isinstance(heading, RowsHeading)
        if show_version:
            echo(heading.version, err=True)
        printer = printer_for(format, heading.columns, marks_changes=watch)
        for result in results:
            printer.print(result if isinstance(result, RowsPortion) else RowsPortion([]))
        printer.print(RowsPortion([]))


def change(
    target: TargetPath,
    add: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE", help="Add the rows of a CSV or JSON Lines file, or of -. Repeatable."),
    ] = None,
    remove: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE", help="First remove the rows that match one of the file's. Repeatable."),
    ] = None,
    observed: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Remove only the additions that this version held.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="For files that are not Unicode, such as windows-1252.")
    ] = None,
    decimal_mark: Annotated[DecimalMark | None, typer.Option(help="How to read 1,234 and 1.234.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read 01/02/2026.")] = None,
    ignored: Annotated[
        list[str] | None, typer.Option("--ignore-column", metavar="NAME", help="Leave out this column. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the files.")] = False,
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Remove and add rows as one atomic batch, and print its version."""
    removed, added = pairs(remove, "--remove", "NAME=FILE"), pairs(add, "--add", "NAME=FILE")
    if not (removed or added):
        raise typer.BadParameter("say what to change: --add or --remove")
    _require_text(observed, encoding, *(ignored or ()), *(relation for relation, _ in (*removed, *added)))
    documents = _read([*removed, *added])
    options = FileOptions(encoding, decimal_mark, date_order, tuple(ignored or ()))
    request = ChangeRequest(documents[: len(removed)], documents[len(removed) :], options, observed, dry_run)
    for result in ApplicationLocator(target, data, bootstrap, kafka_config, assignments).ask(request):
        report(result, as_json)


def _require_text(*arguments: str | None) -> None:
    if any(printable(text) != text for text in arguments if text):
        raise typer.BadParameter("names and values are UTF-8 text without control characters")


def _read(files: list[tuple[str, str]]) -> list[RowsDocument]:
    if sum(path == _STANDARD_INPUT for _, path in files) > 1:
        raise typer.BadParameter("standard input can be read only once")
    documents, room = [], _MAX_FILE_BYTES
    for relation, path in files:
        is_piped = path == _STANDARD_INPUT
        name = "standard input" if is_piped else printable(path)
        try:
            with nullcontext(sys.stdin.buffer) if is_piped else Path(path).expanduser().open("rb") as file:
                content = file.read(room + 1)
        except OSError as error:
            raise Error(f"cannot read {name}: {error.strerror}") from None
        if (room := room - len(content)) < 0:
            raise Error(f"{name}: the files of one batch may have {_MAX_FILE_BYTES:,} bytes; split them")
        documents.append(RowsDocument(relation, name, content))
    return documents
