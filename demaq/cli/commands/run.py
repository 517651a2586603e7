"""`demaq run`."""

import threading
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.command_line import on_termination
from demaq.cli.options.common import (
    AppFile,
    Assignments,
    Drops,
    KafkaConfig,
    ProfileFile,
    cluster_of,
    files_at,
    pairs,
    variables_of,
)
from demaq.cli.options.folders import DryRun, OwnDataFolder, Temporary, chosen_folder, data_folder, default_folder
from demaq.cli.options.serving import (
    LOOPBACK,
    Host,
    LogFormat,
    MetricsPort,
    TlsCertificate,
    TlsClientCa,
    TlsKey,
    mutual_tls_context,
    tls_context,
)
from demaq.cli.output.logs import LogStyle, set_up_logging
from demaq.cli.output.terminal import echo, echo_xml
from demaq.client.embedded.client import EmbeddedClient
from demaq.gateways.core.config import GatewayConfig
from demaq.gateways.kafka.topics import connect_topics
from demaq.gateways.serving import needs_gateways, serve
from demaq.operations.control import serve_control
from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from topology.formats.plan import Address
from topology.messages.failures import describe_error
from topology.model.application import ERRORS
from topology.payloads.choice import formats_named
from topology.units import wall_clock
from workers.embedded.data_folder import FolderChange, Setup
from workers.embedded.opening import migrate_and_open, set_up
from workers.engine.effects import Observer, TaskEffects
from workers.metrics.embedded import EmbeddedMetrics
from workers.metrics.profiling import Profiler
from workers.metrics.server import serve_metrics
from workers.store.database import Database

_Sends = Annotated[
    list[str] | None,
    typer.Option("--send", metavar="QUEUE=PATH", help="Send a file, a folder's files or a pattern's. Repeatable."),
]
_Printed = Annotated[
    list[str] | None, typer.Option("--print", metavar="QUEUE", help="Print the queue's new messages. Repeatable.")
]
_ExitWhenIdle = Annotated[bool, typer.Option("--exit-when-idle", help="End when nothing is left to do now.")]
_Port = Annotated[int | None, typer.Option(metavar="N", min=1, max=65535, help="Serve HTTP and SOAP on this port.")]
_Bootstrap = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Read and write the queues' topics on this Kafka.")
]


def run(
    app: AppFile,
    data: OwnDataFolder = None,
    temporary: Temporary = False,
    port: _Port = None,
    sends: _Sends = None,
    printed: _Printed = None,
    exit_when_idle: _ExitWhenIdle = False,
    profile: ProfileFile = None,
    assignments: Assignments = None,
    drop: Drops = None,
    dry_run: DryRun = False,
    host: Host = LOOPBACK,
    tls_cert: TlsCertificate = None,
    tls_key: TlsKey = None,
    tls_client_ca: TlsClientCa = None,
    bootstrap: _Bootstrap = None,
    kafka_config: KafkaConfig = None,
    metrics_port: MetricsPort = None,
    log_format: LogFormat = LogStyle.TEXT,
) -> None:
    """Run an application and its gateways in this process. It needs no broker."""
    set_up_logging(log_format)
    paths = pairs(sends, "--send", "QUEUE=PATH")
    cluster = cluster_of(app.stem, bootstrap, kafka_config) if bootstrap else None
    tls, mutual_tls = tls_context(tls_cert, tls_key), mutual_tls_context(tls_cert, tls_key, tls_client_ca)
    config = GatewayConfig(
        host, port, app.parent, tls, listens=not exit_when_idle, cluster=cluster, mutual_tls=mutual_tls
    )
    variables, stopping = variables_of(assignments), threading.Event()
    setup = set_up(app, variables)._replace(cluster=cluster)
    application = setup.context.application
    formats = {queue: formats_named(setup.context.compiled, queue).messages for queue, _ in paths}
    files = [(queue, file) for queue, path in paths for file in files_at(path, formats[queue].extension)]
    for queue in printed or ():
        setup.context.application.holder_of(queue)
    is_lasting = needs_gateways(application, config) or bool(application.schedules)
    is_kept = is_lasting or Database.exists_in(default_folder(app))
    data = chosen_folder(app, data, temporary, is_kept=is_kept)
    if dry_run:
        _preview(setup, data, drop or ())
        return
    on_termination(stopping.set)
    with ExitStack() as stack:
        folder = stack.enter_context(data_folder(data, app))
        runtime = stack.enter_context(closing(migrate_and_open(setup, folder, drop=drop or ())))
        client = EmbeddedClient(runtime, completes_fills=False)
        client.observe(_printer(printed or ()))
        if profile:
            client.observe(profiler := Profiler(application, variables))
            stack.callback(profiler.write, profile)
        if data:
            stack.enter_context(serve_control(client, data))
        if cluster:
            connect_topics(client, cluster, is_temporary=data is None)
        is_ready = threading.Event()
        collectors = [EmbeddedMetrics(runtime, folder)] if metrics_port else []
        stack.enter_context(serve_metrics(application.name, host, metrics_port, is_ready.is_set, collectors))
        refused = sum(not _send(client, queue, file) for queue, file in files)
        serve(client, config, is_ready, stopping, until_idle=exit_when_idle)
    raise typer.Exit(1 if refused else 0)


def _preview(setup: Setup, data: Path | None, drop: Collection[str]) -> None:
    if data is None or not Database.exists_in(data):
        echo("nothing is stored yet")
        return
    with closing(Database(data, read_only=True)) as database:
        change = FolderChange(database, setup)
        losses = change.losses(wall_clock())
        lines = [*change.lines(), *(f"discard {loss}" for loss in losses)]
    echo("\n".join(lines) or f"{data} is up to date")
    change.require_consent(losses, drop)


def _send(client: EmbeddedClient, queue: str, file: Path) -> bool:
    try:
        client.submit([client.validate_file(queue, file.read_bytes())])
    except InvalidMessage as refusal:
        echo(f"error: {file}: {refusal}", err=True)
        return False
    return True


def _printer(queues: Collection[str]) -> Observer:
    def show(_: Address, effects: TaskEffects) -> None:
        for message in effects.admitted:
            if message.shown_queue in queues:
                echo_xml(documents.as_text(message.body))
            elif message.is_error and message.queue == ERRORS:
                echo(f"warning: {describe_error(message)}", err=True)

    return show
