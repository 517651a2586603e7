"""Declarative XML message processing on Kafka. This package is Demaq's only public Python API."""

from importlib import import_module
from typing import TYPE_CHECKING

from dqlang.errors import Error, InvalidMessage, XQueryError
from dqlang.query import evaluate as xquery

__all__ = ["App", "EmbeddedApp", "Error", "InvalidMessage", "Message", "XQueryError", "connect", "open", "xquery"]

if TYPE_CHECKING:
    from demaq.api import App, EmbeddedApp, Message, connect, open
else:
    # The `planner` command lives in this package too, and starts faster without the engine and its store.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module("demaq.api"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
