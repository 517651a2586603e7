"""`demaq up`."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.command_line import interrupt_once
from demaq.cli.options.common import AppFile, Assignments, Drops, variables_of
from demaq.cli.options.folders import DryRun, OwnDataFolder, Temporary, chosen_folder, data_folder
from demaq.cli.options.serving import (
    HTTP_PORT,
    KAFKA_PORT,
    HttpPort,
    TlsCertificate,
    TlsClientCa,
    TlsKey,
    mutual_tls_context,
    tls_context,
)
from demaq.cli.output.terminal import echo
from demaq.tools.broker import is_listening
from demaq.tools.up.folder import bootstrap_of_up
from demaq.tools.up.processes import GatewayOptions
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
    tls_cert: TlsCertificate = None,
    tls_key: TlsKey = None,
    tls_client_ca: TlsClientCa = None,
) -> None:
    """Start a local Kafka, plan and apply the application, and run its workers and a gateway, until Ctrl-C."""
    from demaq.tools.up.local_deployment import LocalDeployment  # The planner is slow to import.

    interrupt_once()
    variables, data = variables_of(assignments), chosen_folder(app, data, temporary)
    tls_files = _tls_files(tls_cert, tls_key, tls_client_ca)
    if data and bootstrap_of_up(data) and not dry_run:
        raise Error(f"the data folder {data} is in use by another `demaq up`")
    if is_listening(port) and not dry_run:
        raise Error(f"port {port} is in use; choose another with --port")
    with suppress(KeyboardInterrupt), closing(LocalDeployment(app, hosts, variables, drop or ())) as deployment:
        if not dry_run:
            with data_folder(data, app) as folder:
                deployment.run(folder, kafka_port, GatewayOptions(port, tls_files), echo)
        elif data and (changes := deployment.preview(data)):
            echo("\n".join(changes.lines()) or f"{data} is up to date")
            changes.require_consent()
        else:
            echo("nothing is stored yet")


def _tls_files(certificate: Path | None, key: Path | None, client_ca: Path | None) -> dict[str, Path]:
    """Tries the files first, since the gateway would find a bad one only after Kafka has started."""
    tls_context(certificate, key)
    mutual_tls_context(certificate, key, client_ca)
    files = {"--tls-cert": certificate, "--tls-key": key, "--tls-client-ca": client_ca}
    return {flag: file.absolute() for flag, file in files.items() if file}
