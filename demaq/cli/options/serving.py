"""The options of the commands that keep running: where they listen, and how they log."""

import ssl
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.output.logs import LogStyle
from dqlang.errors import Error

LOOPBACK = "127.0.0.1"
HTTP_PORT = 8080
KAFKA_PORT = 9092


def _checked_host(host: str) -> str:
    try:
        host.encode("idna")
    except UnicodeError:
        raise typer.BadParameter("is neither an address nor a host name") from None
    return host


Host = Annotated[
    str, typer.Option("--host", metavar="ADDRESS", callback=_checked_host, help="The address to listen on.")
]
HttpPort = Annotated[int, typer.Option("--port", metavar="N", min=1, max=65535, help="The port for HTTP and SOAP.")]
TlsCertificate = Annotated[
    Path | None,
    typer.Option("--tls-cert", metavar="FILE", envvar="DEMAQ_TLS_CERT", help="Serve with this PEM certificate chain."),
]
TlsKey = Annotated[
    Path | None,
    typer.Option("--tls-key", metavar="FILE", envvar="DEMAQ_TLS_KEY", help="Its key, unless that is in the same file."),
]
TlsClientCa = Annotated[
    Path | None,
    typer.Option(
        "--tls-client-ca",
        metavar="FILE",
        envvar="DEMAQ_TLS_CLIENT_CA",
        help="Accept callers' certificates that these PEM certificates have issued.",
    ),
]
MetricsPort = Annotated[
    int | None,
    typer.Option("--metrics-port", metavar="N", min=1, max=65535, help="Serve /metrics, /healthz and /readyz."),
]
LogFormat = Annotated[
    LogStyle, typer.Option("--log-format", envvar="DEMAQ_LOG_FORMAT", help="With json, one object a line.")
]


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


def mutual_tls_context(certificate: Path | None, key: Path | None, client_ca: Path | None) -> ssl.SSLContext | None:
    """A certificate is optional, so that callers with secrets can use the same port."""
    if client_ca is None:
        return None
    if (context := tls_context(certificate, key)) is None:
        raise typer.BadParameter("needs --tls-cert", param_hint="--tls-client-ca")
    try:
        context.load_verify_locations(client_ca)
    except OSError as error:
        problem = "it must hold certificates in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise Error(f"cannot use the client CA {client_ca}: {problem}") from None
    context.verify_mode = ssl.CERT_OPTIONAL
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # An issuing CA will do, without its root.
    return context
