"""`demaq gateway`."""

import threading
from contextlib import ExitStack

from demaq.cli.command_line import on_termination
from demaq.cli.options.common import Assignments, Bootstrap, KafkaConfig, PlanDirectory, cluster_of, variables_of
from demaq.cli.options.serving import (
    HTTP_PORT,
    LOOPBACK,
    Host,
    HttpPort,
    LogFormat,
    MetricsPort,
    TlsCertificate,
    TlsClientCa,
    TlsKey,
    mutual_tls_context,
    tls_context,
)
from demaq.cli.output.logs import LogStyle, set_up_logging
from demaq.client.kafka.client import KafkaClient
from demaq.gateways.core.config import GatewayConfig
from topology.fingerprints.comparison import require_same_fingerprint
from topology.plans.folder import PlanFolder
from topology.plans.secrets import require_option_secrets
from workers.metrics.server import serve_metrics


def gateway(
    directory: PlanDirectory,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    host: Host = LOOPBACK,
    port: HttpPort = HTTP_PORT,
    tls_cert: TlsCertificate = None,
    tls_key: TlsKey = None,
    tls_client_ca: TlsClientCa = None,
    metrics_port: MetricsPort = None,
    log_format: LogFormat = LogStyle.TEXT,
    assignments: Assignments = None,
) -> None:
    """Connect a deployment on Kafka to HTTP, SOAP, OData, mail and folders, until it is told to stop."""
    from demaq.gateways.service import Gateways

    set_up_logging(log_format)
    tls, mutual_tls = tls_context(tls_cert, tls_key), mutual_tls_context(tls_cert, tls_key, tls_client_ca)
    config = GatewayConfig(host, port, tls=tls, mutual_tls=mutual_tls)
    folder, stopping = PlanFolder(directory), threading.Event()
    with ExitStack() as stack:
        cluster = cluster_of(folder.plan.application, bootstrap, kafka_config)
        client = stack.enter_context(KafkaClient(folder, cluster, variables_of(assignments)))
        require_same_fingerprint(client.catalog.fingerprint, folder.application, client.compiled)
        require_option_secrets(client.compiled)
        gateways = Gateways(client, config, on_failure=stopping.set)
        on_termination(stopping.set)
        stack.enter_context(serve_metrics(folder.plan.application, host, metrics_port, gateways.is_ready))
        with gateways:
            stopping.wait()
