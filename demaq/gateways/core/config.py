"""The settings of a process that runs gateways."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from topology.kafka.connection import Cluster


@dataclass(frozen=True)
class GatewayConfig:
    """A gateway configuration holds what the command line says, as opposed to the options of the queues."""

    host: str
    port: int | None
    """The port of the web server. Without one, there is no web server."""
    base: Path = Path()
    """The folder against which a relative `folder` is resolved."""
    tls: ssl.SSLContext | None = None
    listens: bool = True
    """Whether the interfaces that have ports of their own open them."""
    cluster: Cluster | None = None
    """The cluster that holds the input and output topics of an embedded application."""
    mutual_tls: ssl.SSLContext | None = None
    """Takes the place of `tls` for the web server, and asks for certificates. A mail relay's would fail its check."""
