"""Starts an engine's process, and calls it."""

import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from benchmarks.contenders import python_with
from benchmarks.rounds import Rates
from benchmarks.views.workloads import Batch, size_of
from demaq.tools.children import Child
from dqlang.errors import Error


class EngineProcess:
    """An engine's process stands still between calls, so that its background threads work in its own time."""

    def __init__(self, title: str, child: Child, connection: Connection) -> None:
        self.title = title
        self.child = child
        self._connection = connection

    def apply(self, batches: list[Batch]) -> Rates:
        cpu_seconds, seconds = self._call("measure", batches)
        return Rates(size_of(batches) / cpu_seconds, size_of(batches) / seconds)

    def rows(self, view: str) -> list[tuple]:
        return self._call("listed_rows", view)

    def _call(self, method: str, argument: object) -> Any:
        self.child.resume()
        try:
            self._connection.send((method, argument))
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            raise Error(f"the process of {self.title} has ended") from None
        self.child.pause()
        return answer


@contextmanager
def start_engine(title: str, workload: str, folder: Path) -> Iterator[EngineProcess]:
    """`title` is Demaq, Pathway or DuckDB. The peers run in an environment of their own."""
    python = sys.executable if title == "Demaq" else python_with(Path(__file__).with_name("requirements.txt"))
    data = folder / uuid.uuid4().hex[:8]
    address = f"{data}.socket"
    child = Child([python, "-m", f"{__package__}.with_{title.lower()}", address, workload, str(data)])
    try:
        with closing(_connect(title, child, address)) as connection:
            yield EngineProcess(title, child, connection)
    finally:
        child.kill()


def _connect(title: str, child: Child, address: str) -> Connection:
    while child.is_running:
        with suppress(FileNotFoundError, ConnectionRefusedError):
            return Client(address)
        time.sleep(0.1)
    raise Error(f"{title} has not started")
