"""`demaq up`."""

from contextlib import closing, suppress
from typing import Annotated

import typer

from demaq.cli.command_line import interrupt_once
from demaq.cli.options.common import AppFile, Assignments, Drops, variables_of
from demaq.cli.options.folders import DryRun, OwnDataFolder, Temporary, chosen_folder, data_folder
from demaq.cli.options.serving import HTTP_PORT, KAFKA_PORT, HttpPort
from demaq.cli.output.terminal import echo
from demaq.tools.broker import is_listening
from demaq.tools.up.folder import bootstrap_of_up
from dqlang.errors import Error


def up(
    app: AppFile,
    hosts: Annotated[int, typer.Option(min=1, help="The number of worker processes.")] = 1,
    data: OwnDataFolder = None,
    temporary: Temporary = False,
    port: HttpPort = HTTP_PORT,
    kafka_port: Annotated[int, typer.Option(min=1, max=65535, help="Kafka's port on 127.0.0.1.")] = KAFKA_PORT,
    assignments: Assignments = None,
    drop: Drops = None,
    dry_run: DryRun = False,
) -> None:
    """Start a local Kafka, plan and apply the application, and run its workers and a gateway, until Ctrl-C."""
    from demaq.tools.up.local_deployment import LocalDeployment  # The planner is slow to import.

    interrupt_once()
    variables, data = variables_of(assignments), chosen_folder(app, data, temporary)
    if data and bootstrap_of_up(data) and not dry_run:
        raise Error(f"the data folder {data} is in use by another `demaq up`")
    if is_listening(port) and not dry_run:
        raise Error(f"port {port} is in use; choose another with --port")
    with suppress(KeyboardInterrupt), closing(LocalDeployment(app, hosts, variables, drop or ())) as deployment:
        if not dry_run:
            with data_folder(data, app) as folder:
                deployment.run(folder, kafka_port, port, echo)
        elif data and (changes := deployment.preview(data)):
            echo("\n".join(changes.lines()) or f"{data} is up to date")
            changes.require_consent()
        else:
            echo("nothing is stored yet")
