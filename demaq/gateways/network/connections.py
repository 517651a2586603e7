"""Accepts a bounded number of connections, and cuts those that are idle.

asyncio's own server accepts until the process has no file descriptor left, which takes its store down with it.
"""

import asyncio
import errno
import ipaddress
import logging
import math
import resource
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from operator import attrgetter
from time import monotonic

from demaq.gateways.network.errors import explain
from dqlang.errors import Error

log = logging.getLogger("demaq.gateway")

MAX_CONNECTIONS = 2048
GREETING_SECONDS = 20
"""The time for a new connection to send its first request's head, TLS handshake included."""
IDLE_SECONDS = 75
"""The time between requests. Proxies keep a connection for 60 s, and must be the ones to close it."""
_FILES_PER_CONNECTION = 3
"""A connection takes its socket, the file of its upload, and as much again left to the rest of the process."""
_PENDING_CONNECTIONS = 4096
_SPARED_SECONDS = 1.0
"""A connection that has been idle for less is about to send, and is not cut to make room for another."""
_SWEEP_SECONDS = 1.0
_FULL_SECONDS = 0.02


class Connection(socket.socket):
    """A socket that knows since when it has been waiting for its peer."""

    def __init__(self, accepted: socket.socket, register: dict[int, "Connection"]) -> None:
        super().__init__(fileno=accepted.detach())
        self.idle_since = monotonic()
        """Infinite while the idle timer is stopped."""
        self.idle_limit: float = GREETING_SECONDS
        self.is_unused = True
        """Whether it has yet to make a request."""
        self._on_close: Callable[[], None] | None = None
        self._register = register
        register[self.fileno()] = self

    def stop_idle_timer(self) -> None:
        """Marks the connection as waiting for this process, which has a request to serve."""
        self.idle_since, self.is_unused = math.inf, False

    def start_idle_timer(self, seconds: float | None = None) -> None:
        """Marks the connection as waiting for its peer, for at most `seconds` or else `IDLE_SECONDS`."""
        self.idle_since, self.idle_limit = monotonic(), seconds or IDLE_SECONDS

    @contextmanager
    def on_close(self, callback: Callable[[], None]) -> Iterator[None]:
        if self.fileno() < 0:
            callback()
        self._on_close = callback
        try:
            yield
        finally:
            self._on_close = None

    def cut(self) -> None:
        """Shuts the socket down. The transport notices, whatever it is doing, and closes it."""
        self.idle_since = math.inf
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._register.pop(self.fileno(), None)
        super().close()
        if self._on_close:
            self._on_close()


class Listener:
    """A listener accepts a bounded number of connections. When it is full, it cuts idle ones, or else new ones wait."""

    def __init__(self, protocol: str, host: str, port: int) -> None:
        """Raises `Error` if the host is unknown. `protocol` is for error messages."""
        self.address = f"{host}:{port}"
        self._protocol = protocol
        self._limit = min(MAX_CONNECTIONS, _allowed_files() // _FILES_PER_CONNECTION)
        self._connections: dict[int, Connection] = {}
        self._handshakes: set[asyncio.Task[None]] = set()
        with self._explaining_errors():
            found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        self._addresses = list(dict.fromkeys((family, address) for family, _, _, _, address in found))
        self.is_loopback = all(ipaddress.ip_address(address[0]).is_loopback for _, address in self._addresses)

    def connection_of(self, transport: asyncio.BaseTransport | None) -> Connection | None:
        """The connection under a transport, unless it has been closed."""
        raw = transport and transport.get_extra_info("socket")
        return self._connections.get(raw.fileno()) if raw else None

    @asynccontextmanager
    async def accepting(
        self, factory: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> AsyncIterator[None]:
        """Raises `Error` if the port cannot be opened. At its end the port closes, and the connections stay."""
        with ExitStack() as stack:
            with self._explaining_errors():
                ports = [stack.enter_context(port) for port in self._bind()]
            jobs = [self._sweep(), *(self._accept(port, factory, tls) for port in ports)]
            tasks = [asyncio.create_task(job) for job in jobs]
            try:
                yield
            finally:
                for task in (*tasks, *self._handshakes):
                    task.cancel()
                await asyncio.wait(tasks)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Error(f"cannot serve {self._protocol} on {self.address}: {explain(error)}") from None

    def _bind(self) -> Iterator[socket.socket]:
        """A name may stand for an address of a family that this machine lacks."""
        for family, address in self._addresses:
            try:
                yield socket.create_server(address, family=family, backlog=_PENDING_CONNECTIONS)
            except OSError as error:
                is_spare = family == socket.AF_INET6 and len({family for family, _ in self._addresses}) > 1
                if not (is_spare and error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)):
                    raise

    async def _accept(
        self, port: socket.socket, factory: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> None:
        port.setblocking(False)
        while True:
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(port)
            except ConnectionAbortedError:
                continue
            except OSError as error:
                log.warning("cannot accept a connection: %s", explain(error))
                self._make_room()
                await asyncio.sleep(_SWEEP_SECONDS)
                continue
            with accepted:
                while len(self._connections) >= self._limit:
                    self._make_room()
                    await asyncio.sleep(_FULL_SECONDS)
                connection = Connection(accepted, self._connections)
            handshake = asyncio.create_task(_connect(connection, factory, tls))
            self._handshakes.add(handshake)
            handshake.add_done_callback(self._handshakes.discard)

    def _make_room(self) -> None:
        """Cuts the connections that have been idle for longest, and first those that have never made a request."""
        everyone, spared = self._connections.values(), monotonic() - _SPARED_SECONDS
        candidates = [connection for connection in everyone if connection.is_unused] or everyone
        idle = sorted((each for each in candidates if each.idle_since < spared), key=attrgetter("idle_since"))
        for connection in idle[: 1 + self._limit // 16]:
            connection.cut()

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            now = monotonic()
            for connection in list(self._connections.values()):
                if now - connection.idle_since > connection.idle_limit:
                    connection.cut()


async def _connect(connection: Connection, factory: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None) -> None:
    with suppress(OSError):  # A failed handshake has closed the socket.
        await asyncio.get_running_loop().connect_accepted_socket(factory, connection, ssl=tls)


def _allowed_files() -> int:
    """Raises the soft limit first, which is commonly 1,024 for the sake of programs that use `select`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(65_536, hard)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return wanted
    return wanted if soft == resource.RLIM_INFINITY else soft
