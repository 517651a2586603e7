"""The control socket in a data folder. `demaq run` holds the store's lock, so other commands ask it through this.

A connection carries lines of JSON: the application's name with a request, then the results, then an `_End`.
"""

import socket
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer
from tempfile import TemporaryDirectory

import msgspec

from demaq.client.interface import ApplicationClient
from demaq.operations.perform import perform
from demaq.operations.protocol import OperationRequest, OperationResult
from dqlang.errors import Error

_SOCKET = "control.sock"
_MAX_ADDRESS_BYTES = 100
_STOP_POLL_SECONDS = 0.05


class _End(msgspec.Struct, tag="end"):
    error: str | None = None


_read_call = msgspec.json.Decoder(tuple[str, OperationRequest]).decode
_read_answer = msgspec.json.Decoder(OperationResult | _End).decode


@contextmanager
def serve_control(client: ApplicationClient, data: Path) -> Iterator[None]:
    """Answers requests, each in a thread of its own, until the block ends."""

    class Handler(StreamRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):
                try:
                    application, request = _read_call(self.rfile.readline())
                    if application != (running := client.application.name):
                        raise Error(f"{data} holds the application {running}, not {application}")
                    with closing(perform(client, request)) as results:
                        for result in results:
                            self.wfile.write(_line(result))
                    self.wfile.write(_line(_End()))
                except (Error, msgspec.DecodeError) as error:
                    self.wfile.write(_line(_End(str(error))))

    path = data / _SOCKET
    path.unlink(missing_ok=True)  # This process holds the store's lock, so a socket that exists is stale.
    with _address(data) as address, ThreadingUnixStreamServer(address, Handler, bind_and_activate=False) as server:
        server.daemon_threads = True
        server.server_bind()
        path.chmod(0o600)
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[_STOP_POLL_SECONDS], name="control", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            path.unlink(missing_ok=True)


def connect(data: Path) -> socket.socket | None:
    """A connection to the process that runs on the folder, if there is one."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        with _address(data) as address:
            connection.connect(address)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    return connection


def ask(
    connection: socket.socket, application: str, request: OperationRequest
) -> Generator[OperationResult, None, None]:
    with connection, connection.makefile("rb") as answers:
        connection.sendall(_line((application, request)))
        for line in answers:
            if not line.endswith(b"\n"):
                break
            answer = _read_answer(line)
            if not isinstance(answer, _End):
                yield answer
            elif answer.error:
                raise Error(answer.error)
            else:
                return
    raise Error("`demaq run` has stopped")


@contextmanager
def _address(data: Path) -> Iterator[str]:
    """A socket's address is short, so a deep folder is reached through a symbolic link."""
    if len(bytes(data / _SOCKET)) <= _MAX_ADDRESS_BYTES:
        yield str(data / _SOCKET)
        return
    with TemporaryDirectory(prefix="demaq-", dir="/tmp") as near:
        (Path(near) / "data").symlink_to(data.resolve())
        yield f"{near}/data/{_SOCKET}"


def _line(value: object) -> bytes:
    return msgspec.json.encode(value) + b"\n"
