"""Serves Prometheus and the probes, with prometheus_client's handler on the standard library's server.

prometheus_client's own server has no probes and no limit on connections. aiohttp has no such limit either, and would
add to every worker's start-up time and memory.
"""

import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from time import monotonic
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Metric, MetricsHandler
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.registry import Collector

from dqlang.errors import Error

MAX_CONNECTIONS = 32
CONNECTION_SECONDS = 30
_STOP_POLL_SECONDS = 0.05


class _Server(ThreadingHTTPServer):
    """Each connection has one request and a thread. The oldest makes room for a new one, so a probe always gets in."""

    request_queue_size = 1024

    def __init__(self, host: str, port: int, handler: type[MetricsHandler]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._opened: dict[socket.socket, float] = {}
        self._threads_left = threading.Semaphore(MAX_CONNECTIONS)
        super().__init__((host, port), handler)

    def verify_request(self, request: Any, client_address: object) -> bool:
        if not self._threads_left.acquire(blocking=False):
            self._cut(list(self._opened)[:1])
            if not self._threads_left.acquire(timeout=1):
                return False
        self._opened[request] = monotonic()
        return True

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._opened.pop(request, None)
            self._threads_left.release()

    def service_actions(self) -> None:
        self._cut([each for each, opened in self._opened.copy().items() if monotonic() - opened > CONNECTION_SECONDS])

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def _cut(self, connections: list[socket.socket]) -> None:
        for connection in connections:
            self._opened.pop(connection, None)
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _OfApplication(Collector):
    """Labels every sample with the application, so that several can share a Prometheus and a dashboard."""

    def __init__(self, application: str, collectors: Iterable[Collector]) -> None:
        self._label = {"application": application}
        self._collectors = list(collectors)

    def collect(self) -> Iterator[Metric]:
        for collector in self._collectors:
            for metric in collector.collect():
                metric.samples = [sample._replace(labels=self._label | sample.labels) for sample in metric.samples]
                yield metric


@contextmanager
def serve_metrics(
    application: str, host: str, port: int | None, is_ready: Callable[[], bool], collectors: Iterable[Collector] = ()
) -> Iterator[None]:
    """Serves `/metrics`, `/healthz` and `/readyz`, if there is a port."""
    if port is None:
        yield
        return
    disable_created_metrics()  # type: ignore[no-untyped-call]
    own = CollectorRegistry()
    own.register(_OfApplication(application, [REGISTRY, *collectors]))

    class Handler(MetricsHandler):
        registry = own
        timeout = 10

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    super().do_GET()
                case "/readyz" if not is_ready():
                    self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, "not ready")
                case "/healthz" | "/readyz":
                    self.send_response(HTTPStatus.OK)
                    self.end_headers()
                case _:
                    self.send_error(HTTPStatus.NOT_FOUND)

    try:
        server = _Server(host, port, Handler)
    except OSError as error:
        raise Error(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[_STOP_POLL_SECONDS], name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
