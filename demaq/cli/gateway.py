"""`demaq gateway`, and the options that it shares with `demaq run`."""

import ssl
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.command_line import Assignments, Bootstrap, KafkaConfig, PlanDirectory, cluster_of, variables_of
from demaq.cli.options import on_termination
from demaq.cli.serving import LOOPBACK, Host, LogFormat, LogStyle, MetricsPort, set_up_logging
from demaq.client.kafka.client import KafkaClient
from demaq.gateways.core.config import GatewayConfig
from dqlang.errors import Error
from topology.fingerprints.comparison import require_same_fingerprint
from topology.plans.folder import PlanFolder
from workers.metrics.server import serve_metrics

HTTP_PORT = 8080

HttpPort = Annotated[int, typer.Option("--port", metavar="N", min=1, max=65535, help="The port for HTTP and SOAP.")]
TlsCertificate = Annotated[
    Path | None,
    typer.Option("--tls-cert", metavar="FILE", envvar="DEMAQ_TLS_CERT", help="Serve with this PEM certificate chain."),
]
TlsKey = Annotated[
    Path | None,
    typer.Option("--tls-key", metavar="FILE", envvar="DEMAQ_TLS_KEY", help="Its key, unless that is in the same file."),
]


def gateway(
    directory: PlanDirectory,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    host: Host = LOOPBACK,
    port: HttpPort = HTTP_PORT,
    tls_cert: TlsCertificate = None,
    tls_key: TlsKey = None,
    metrics_port: MetricsPort = None,
    log_format: LogFormat = LogStyle.TEXT,
    assignments: Assignments = None,
) -> None:
    """Connect a deployment on Kafka to HTTP, SOAP, mail and folders, until it is told to stop."""
    from demaq.gateways.service import Gateways

    set_up_logging(log_format)
    site = GatewayConfig(host, port, tls=tls_context(tls_cert, tls_key))
    folder, stopping = PlanFolder(directory), threading.Event()
    with ExitStack() as stack:
        cluster = cluster_of(folder.plan.application, bootstrap, kafka_config)
        client = stack.enter_context(KafkaClient(folder, cluster, variables_of(assignments)))
        require_same_fingerprint(client.catalog.fingerprint, folder.application, client.compiled)
        gateways = Gateways(client, site, on_failure=stopping.set)
        on_termination(stopping.set)
        stack.enter_context(serve_metrics(folder.plan.application, host, metrics_port, gateways.is_ready))
        with gateways:
            stopping.wait()


def tls_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key:
            raise typer.BadParameter("needs --tls-cert", param_hint="--tls-key")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        problem = (
            "they must be PEM, match, and have no pass phrase" if isinstance(error, ssl.SSLError) else error.strerror
        )
        raise Error(f"cannot use the certificate {certificate} and the key {key or 'in it'}: {problem}") from None
    return context
