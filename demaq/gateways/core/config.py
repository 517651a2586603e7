"""What configures gateways: the site where they run, and the options of each queue's interface."""

import re
import ssl
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from dqlang import ast
from dqlang.errors import XQueryError
from topology.files.syncing import make_folder
from topology.kafka.connection import Cluster
from topology.model.application import Queue
from topology.model.compiled import CompiledApplication
from topology.model.declarations import BAD_SETTING
from topology.model.retention import Retention
from topology.units import SECOND

_TOKEN = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class GatewayConfig:
    host: str
    port: int | None
    """Without one, HTTP is not served."""
    base: Path = Path()
    """Where a relative `folder` lies."""
    tls: ssl.SSLContext | None = None
    takes_mail: bool = True
    cluster: Cluster | None = None
    """Holds the foreign topics of an embedded application."""


class Settings:
    """A value may hold a secret, so no error repeats one."""

    def __init__(self, compiled: CompiledApplication, queue: Queue, base: Path) -> None:
        self.queue = queue
        self._compiled = compiled
        self._base = base
        self._options: dict[str, ast.Option] = {option.name: option for option in queue.declaration.options}

    def text(self, name: str, default: str = "") -> str:
        return (self._compiled.code.setting(self._options[name].value) if name in self._options else "") or default

    def choice(self, name: str, choices: Collection[str], default: str) -> str:
        if (text := self.text(name, default).strip()) not in choices:
            raise self.mistake(name, f"takes {' or '.join(choices)}")
        return text

    def port(self, default: int) -> int:
        text = self.text("port", str(default)).strip()
        if not (re.fullmatch(r"[0-9]{1,5}", text) and 0 < int(text) < 65_536):
            raise self.mistake("port", "takes a number from 1 to 65535")
        return int(text)

    def timeout(self, default: int) -> float:
        """In seconds."""
        text = self.text("timeout", str(default)).strip()
        try:
            return Retention.parse(text if text.startswith("P") else f"PT{text}S").at_most / SECOND
        except (ValueError, ArithmeticError):
            raise self.mistake("timeout", 'takes a positive number of seconds, or a duration such as "PT5M"') from None

    def token(self) -> str | None:
        """An empty one is a mistake: a secret that failed to load must not open the door."""
        if "token" not in self._options:
            return None
        if not _TOKEN.fullmatch(token := self.text("token").strip()):
            raise self.mistake("token", "takes one or more ASCII characters, and no white space")
        return token

    def folder(self) -> Path:
        """It is made if it is missing."""
        if not (text := self.text("folder")):
            raise self.mistake("folder", "is empty")
        folder = self._base / text
        try:
            make_folder(folder)
        except OSError as error:
            raise self.mistake("folder", f"cannot be made at {folder}: {error.strerror}") from None
        return folder.resolve()

    def file(self, name: str) -> Path | None:
        return self._compiled.file(self._options[name].value) if name in self._options else None

    def mistake(self, name: str, problem: str) -> XQueryError:
        position = self._options.get(name, self.queue.declaration).position
        return XQueryError(BAD_SETTING, f"the {name} of {self.queue.name} {problem}", position)


def is_this_machine(host: str) -> bool:
    """By the text alone, since any other name may resolve differently when it is used."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
