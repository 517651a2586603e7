"""The `demaq` processes that `demaq up` starts."""

import os
import re
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import NamedTuple, Self

from demaq.tools.broker import is_listening
from demaq.tools.children import Child
from dqlang.errors import Error

_POLL_SECONDS = 0.1


class GatewayOptions(NamedTuple):
    """The options that `demaq up` passes on to its gateway."""

    port: int
    tls_files: Mapping[str, Path]
    """By their flags."""

    def arguments(self) -> list[str]:
        return ["--port", str(self.port), *(f"{flag}={file}" for flag, file in self.tls_files.items())]


class ProcessEnded(Error):
    """One of the processes has ended without being asked to."""


class Processes:
    """A set of child processes that are watched and stopped together."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        """They get the external variables by their environment, since anyone can read a command line."""
        self._environment = os.environ | {
            f"DEMAQ_VAR_{re.split('[:}]', name)[-1]}": value for name, value in variables.items()
        }
        self._running: dict[str, Child] = {}
        self._stops = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stops them, the last started first."""
        self._stops.close()

    def start(self, name: str, *arguments: str, folder: Path = Path()) -> None:
        """`folder` is its working directory."""
        with chdir(folder):
            child = Child([sys.executable, "-P", "-m", "demaq", *arguments], environment=self._environment)
        self._running[name] = child
        self._stops.callback(child.stop)

    def wait_for_port(self, port: int) -> None:
        while not is_listening(port):
            self._pause()

    def watch(self) -> None:
        """Waits until one of them ends, which is an error."""
        while True:
            self._pause()

    def _pause(self) -> None:
        time.sleep(_POLL_SECONDS)
        for name, child in self._running.items():
            if not child.is_running:
                raise ProcessEnded(f"{name} has ended with status {child.process.returncode}")
