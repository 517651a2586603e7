"""The interface of an engine, and the loop in which its process answers the driver's calls."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

from benchmarks.views.workloads import Batch


class Engine(ABC):
    """An engine keeps the views of one workload up to date."""

    @abstractmethod
    def prepare(self, batch: Batch) -> Any:
        """Converts a batch to the Python values that a user of the engine would hold. This is not measured."""

    @abstractmethod
    def apply(self, prepared: Any) -> None:
        """Applies a batch as one step, and returns when all views show it."""

    @abstractmethod
    def rows(self, view: str) -> Iterable[tuple]: ...

    def measure(self, batches: list[Batch]) -> tuple[float, float]:
        """Applies the batches, and gives the CPU seconds of all threads and the seconds that have passed."""
        prepared = [self.prepare(batch) for batch in batches]
        cpu_before, started = time.process_time(), time.perf_counter()
        for batch in prepared:
            self.apply(batch)
        return time.process_time() - cpu_before, time.perf_counter() - started

    def listed_rows(self, view: str) -> list[tuple]:
        return list(self.rows(view))


def serve(open_engine: Callable[[str, Path], Engine]) -> None:
    """The program's arguments are a socket's path, the workload's name and a data folder."""
    address, workload, folder = sys.argv[1:]
    engine = open_engine(workload, Path(folder))
    with Listener(address) as listener, listener.accept() as driver, suppress(EOFError):
        while True:
            method, argument = driver.recv()
            driver.send(getattr(engine, method)(argument))
