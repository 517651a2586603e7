"""Declarative XML message processing on Kafka. This package is Demaq's only public Python API."""

from demaq.api import App, AppSnapshot, EmbeddedApp, Message, connect, open
from demaq.erasure.report import Erasure, ErasureEntry
from dqlang.errors import Error, Finding, InvalidMessage, XQueryError
from dqlang.query import evaluate as xquery

__all__ = [
    "App",
    "AppSnapshot",
    "EmbeddedApp",
    "Erasure",
    "ErasureEntry",
    "Error",
    "Finding",
    "InvalidMessage",
    "Message",
    "XQueryError",
    "connect",
    "open",
    "xquery",
]
