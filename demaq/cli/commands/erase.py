"""`demaq erase`."""

from typing import Annotated

import typer

from demaq.cli.options.common import AsJson, Assignments, Bootstrap, KafkaConfig
from demaq.cli.options.target import ApplicationLocator, Data, TargetPath
from demaq.cli.output.operations import report
from demaq.erasure.report import EraseRequest
from topology.messages.failures import printable


def erase(
    target: TargetPath,
    slicing: Annotated[str, typer.Argument(metavar="SLICING")],
    key: Annotated[str, typer.Argument(metavar="KEY", help="The key of the slice.")],
    derived: Annotated[bool, typer.Option("--derived", help="Also all that stems from its messages.")] = False,
    keep: Annotated[list[str] | None, typer.Option(metavar="QUEUE", help="Spare this queue. Repeatable.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be erased.")] = False,
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Remove a slice's messages for good, wherever they stand, and print what is removed and what stays."""
    if any(printable(text) != text for text in (slicing, key, *(keep or ()))):
        raise typer.BadParameter("names and keys are UTF-8 text without control characters")
    application = ApplicationLocator(target, data, bootstrap, kafka_config, assignments)
    for result in application.ask(EraseRequest(slicing, key, derived, keep or [], dry_run)):
        report(result, as_json)
