"""The commands that take stored records out of an application: `export` and `backup`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.options.common import Assignments, Bootstrap, KafkaConfig
from demaq.cli.options.folders import default_folder
from demaq.cli.options.target import ApplicationLocator, Data, TargetPath
from demaq.cli.output.archive import write_archive
from demaq.cli.output.terminal import echo
from demaq.operations.protocol import ExportedMessage, ExportRequest
from demaq.tools.up.folder import UP_KAFKA
from dqlang.errors import Error, counted
from topology.units import parse_datetime
from workers.embedded.backup import back_up
from workers.store.database import Database

Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="A new or empty folder.")]


def _time(text: str) -> datetime:
    try:
        return parse_datetime(text)
    except ValueError:
        raise typer.BadParameter("takes a date or a time, such as 2026-01-31 or 2026-01-31T18:00+01:00") from None


def export(
    target: TargetPath,
    name: Annotated[str, typer.Argument(metavar="QUEUE|SLICING")],
    out: Out,
    key: Annotated[str | None, typer.Argument(metavar="KEY", help="The key of the slice.")] = None,
    since: Annotated[
        datetime | None, typer.Option(metavar="T", parser=_time, help="From this time on; UTC unless it has an offset.")
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(metavar="T", parser=_time, help="Before this time; a date means its start.")
    ] = None,
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
) -> None:
    """Write the stored messages of a queue or a slice into a folder, byte for byte, with an index."""
    if since and until and until <= since:
        raise typer.BadParameter("must be later than --since; a date means its start", param_hint="--until")
    application = ApplicationLocator(target, data, bootstrap, kafka_config, assignments)
    results = application.ask(ExportRequest(name, key, since, until))
    count = write_archive((result for result in results if isinstance(result, ExportedMessage)), out)
    bounds = [f"{word} {time.isoformat()}" for word, time in (("since", since), ("before", until)) if time]
    period = f" ({', '.join(bounds)})" if bounds else ""
    echo(f"exported {counted(count, 'message')} into {out}{period}")


def backup(
    app: Annotated[Path, typer.Argument(metavar="APP.dq", help="The application.")], out: Out, data: Data = None
) -> None:
    """Copy a data folder as it is at one moment, also while it is in use."""
    if app.is_dir():
        raise Error(f"{app} is a folder; name APP.dq. A deployment's data are in Kafka, and are backed up there")
    data = data or default_folder(app)
    if (data / UP_KAFKA).is_dir() and not Database.exists_in(data):
        raise Error(f"{data} belongs to `demaq up`, whose data are in its Kafka; stop it, and copy the folder")
    back_up(app.stem, data, out)
    echo(f"copied {data} to {out}")
