"""The options that each gateway interface takes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from dqlang import ast
from dqlang.errors import Position


class Options(NamedTuple):
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


REMOTE = "inbox"
"""The interface of a queue that a host program feeds and another group holds."""

INTERFACES: dict[tuple[str, str], Options] = {
    ("incoming", "kafka"): Options(optional=("topic",)),
    ("incoming", "http"): Options(optional=("path", "timeout", "token")),
    ("incoming", "soap"): Options(optional=("path", "timeout", "token", "wsdl")),
    ("incoming", "smtp"): Options(optional=("port", "recipient")),
    ("incoming", "file"): Options(("folder",), ("pattern",)),
    ("outgoing", "kafka"): Options(optional=("topic",)),
    ("outgoing", "http"): Options(("url",), ("timeout", "token", "tls")),
    ("outgoing", "soap"): Options(("url",), ("timeout", "token", "tls", "action", "version")),
    ("outgoing", "smtp"): Options(optional=("host", "port", "from", "to", "user", "password")),
    ("outgoing", "file"): Options(("folder",)),
    ("outgoing", REMOTE): Options(("group",)),
}

_SECRET_OPTIONS = ("token", "password")


def literal_secrets(program: ast.Program) -> Iterator[tuple[Position | None, str]]:
    """A warning for each secret that stands in the source."""
    for queue in program.declarations:
        for option in queue.options if isinstance(queue, ast.QueueDecl) else ():
            if option.name in _SECRET_OPTIONS and isinstance(option.value, ast.Literal):
                # Without its source line, which holds the secret.
                position = option.position and replace(option.position, source_line="")
                yield position, f"this {option.name} stands in the source; use an external variable"
