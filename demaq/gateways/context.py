"""The context in which each interface's connector sets up its queues."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from demaq.client.interface import ApplicationClient
from demaq.gateways.core.config import GatewayConfig
from demaq.gateways.core.ingress import Ingress
from demaq.gateways.core.sink import Sink
from demaq.gateways.core.status import StatusPoller
from demaq.gateways.web.server import WebServer
from dqlang.errors import Diagnostics
from topology.interfaces.description import BadValue, Interface, OptionsT
from topology.interfaces.options.endpoints import ServiceOptions
from topology.interfaces.options.file_or_text import FileOrText
from topology.interfaces.registry import ODATA, Configured
from topology.interfaces.validation import bad_option
from topology.model.application import Queue, Service


class Watcher(Protocol):
    """A watcher polls a source of messages, such as a folder, and hands what it finds to the ingress."""

    idle_at: float
    """The `monotonic` time at which the last poll that found nothing to do began."""

    async def run(self) -> None:
        """Polls until it is cancelled."""


class GatewayContext:
    """A gateway context gives connectors their queues with typed options, and collects the parts that they make."""

    def __init__(self, client: ApplicationClient, config: GatewayConfig, poller: StatusPoller) -> None:
        self.client = client
        self.config = config
        self.ingress = Ingress(client, poller)
        self.diagnostics = Diagnostics()
        """The errors that keep the gateways from starting."""
        self._reader = client.compiled.option_reader(self.diagnostics)

        tls = config.mutual_tls or config.tls
        self.web = None if config.port is None else WebServer(client, config.host, config.port, tls, config.base)
        """The web server, to which a connector may add routes."""
        self.servers: list[AbstractAsyncContextManager[None]] = []
        """Further servers, each of which listens for as long as it is entered."""
        self.watchers: list[Watcher] = []
        self.sinks: dict[str, Sink] = {}
        """By queue. Each gets a dispatcher, which works through the queue's outbox."""

    def queues(self, *interfaces: Interface[OptionsT]) -> Iterator[tuple[Queue, OptionsT]]:
        """The queues to connect for these interfaces, with their options. Those with bad ones are reported instead."""
        wanted = [interface for interface in interfaces if self.config.listens or not interface.listens]
        for queue in self.client.application.queues.values():
            for interface in wanted:
                if queue.interface is interface and (options := self._reader.read(queue.declaration, interface)):
                    yield queue, options

    def read(self, declaration: Configured, option: str, value: FileOrText) -> bytes:
        """The content of an option that may name a file. Raises `XQueryError`."""
        try:
            return value.read(self.config.base)
        except BadValue as problem:
            raise bad_option(declaration, option, str(problem)) from None

    def services(self) -> Iterator[tuple[Service, ServiceOptions]]:
        """The services with their options. Those with bad ones are reported instead."""
        for service in self.client.application.services.values():
            if options := self._reader.read(service.declaration, ODATA):
                yield service, options
